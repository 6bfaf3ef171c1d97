"""What the checks report, and how they stop a run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from staging.core.errors import InputError, option, some
from staging.core.settings import Data
from staging.data.cohort import Cohort

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """One thing noticed. The message names nobody, so it can be shared; `samples` cannot."""

    check: str
    message: str
    samples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PeopleFound:
    """How many people there are and how that is known. Unless `checked`, rows may be repeats that nothing shows."""

    statement: str
    checked: bool


@dataclass(frozen=True)
class Inspection:
    """The cohort with repeats counted as one person, the findings, a sketch of each sample, and its scale in words."""

    cohort: Cohort
    findings: list[Finding]
    sketch: pd.DataFrame
    people: PeopleFound
    scale: str = ""

    def logged(self) -> Inspection:
        """Tell the user what was read and found."""
        cohort, counts = self.cohort, self.cohort.samples["label"].value_counts()
        classes = ", ".join(f"{counts[name]:,} {name}" for name in cohort.classes)
        left_out = len(cohort.excluded) + len(cohort.y) - len(cohort.labelled)
        sizes = f"{len(cohort.features.names):,} features; {left_out:,} samples excluded or censored"
        log.info("%s: %s; %s", cohort.origin.name, classes, sizes)
        for note in filter(None, (self.people.statement, *cohort.origin.notes, self.scale)):
            log.info(note)
        for finding in self.findings:
            log.warning("Check: %s%s", finding.message, f" ({some(finding.samples, 4)})" if finding.samples else "")
        return self


def not_a_feature(names: Sequence[str], problem: str, data: Data) -> InputError:
    """The error for features that would leak. Its options add to what the user has already given."""
    return InputError(
        f"The feature {some(repr(name) for name in names)} {problem}. Remove it with "
        f"{option('data.exclude', [*data.exclude, *names])}. If it is a measurement that is known when predicting, "
        f"add {option('data.keep', [*data.keep, *names])} instead."
    )
