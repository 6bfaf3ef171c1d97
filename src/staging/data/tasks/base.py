"""The interface of a task, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import pandas as pd

from staging.core.components import Component
from staging.core.settings import Data
from staging.data.cohort import Records


@dataclass(frozen=True)
class FollowUp:
    """Each sample's `time`, `event` and last time `free` of it, in years, and the horizon that sets the labels."""

    course: pd.DataFrame
    horizon: float


@dataclass(frozen=True)
class Target:
    """What a task makes of each sample.

    Attributes
    ----------
    labels
        By sample id. A sample with none is censored if there is `follow_up`, and otherwise left out.
    classes
        From least to most affected, where `ordered`.
    outcome_columns
        Columns of the sheet that tell the outcome, and so are never features.
    excluded
        The reason for each sample that takes no part.
    source
        Where the labels came from, for all samples or for each.
    """

    labels: pd.Series
    classes: Sequence[str]
    outcome_columns: Sequence[str]
    excluded: pd.Series = field(default_factory=lambda: pd.Series(dtype=object))
    source: str | pd.Series = "the task"
    ordered: bool = True
    follow_up: FollowUp | None = None


class Task(Component):
    """Which people are studied, and with which label. Its fields are its `task.` options.

    Attributes
    ----------
    follows_visits
        Whether it reads later visits, which `data.where` then must not hide from it.
    predicts_diagnosis
        Whether the labels are diagnoses, so that the scores which define them deserve an arm without them.
    has_follow_up
        Whether its targets carry times to an event.
    reads_classes
        Whether `data.classes` and `data.exclude_classes` choose its classes.
    """

    group: ClassVar[str] = "task"
    follows_visits: ClassVar[bool] = False
    predicts_diagnosis: ClassVar[bool] = False
    has_follow_up: ClassVar[bool] = False
    reads_classes: ClassVar[bool] = False

    def label(self, records: Records, data: Data) -> Target:
        """Label the rows of `records.sheet`."""
        raise NotImplementedError

    @property
    def needs(self) -> tuple[str, ...]:
        """What a source must read for it beyond the diagnosis: markers by name, `tau PET` or `amyloid PET`."""
        return ()

    @property
    def further_horizons(self) -> tuple[float, ...]:
        """The horizons that get an arm of their own."""
        return ()

    def title(self, classes: Sequence[str]) -> str:
        """The question, for the report's heading."""
        return " / ".join(classes)

    def describe(self, censored: int) -> str:
        """How the labels were defined, for the methods paragraph."""
        return f"Labels were defined by {type(self).__name__}."

    def audit(self) -> list[tuple[str, bool, str]]:
        """Design rules of its own: each with whether it is met, and the evidence."""
        return []


def first_reason(conditions: dict[str, pd.Series]) -> pd.Series:
    """For each sample that meets any condition, the name of the first that it meets."""
    if not conditions:
        return pd.Series(dtype=object)
    met = pd.DataFrame(conditions).astype(bool)
    return met[met.any(axis=1)].idxmax(axis=1).astype(object)
