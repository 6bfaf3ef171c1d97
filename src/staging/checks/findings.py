"""What the checks report, and how they stop a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from staging.cohort import Cohort
from staging.errors import InputError, option, some
from staging.settings import Data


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
    """The cohort with repeats counted as one person, the findings, and a sketch of each sample."""

    cohort: Cohort
    findings: list[Finding]
    sketch: pd.DataFrame
    people: PeopleFound


def not_a_feature(names: Sequence[str], problem: str, data: Data) -> InputError:
    """The error for features that would leak. Its options add to what the user has already given."""
    return InputError(
        f"The feature {some(repr(name) for name in names)} {problem}. Remove it with "
        f"{option('data.exclude', [*data.exclude, *names])}. If it is a measurement that is known when predicting, "
        f"add {option('data.keep', [*data.keep, *names])} instead."
    )
