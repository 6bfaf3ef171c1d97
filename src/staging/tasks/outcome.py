"""What every task returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Outcome:
    """A task's verdict on each sample.

    Attributes
    ----------
    table
        Indexed by sample id: `label` and `label_source`, and `time` and `event` if the task has them.
    excluded
        The reason for each sample that takes no part.
    outcome_columns
        Columns of the sheet that tell the outcome, and so are never features.
    """

    table: pd.DataFrame
    excluded: pd.Series
    classes: Sequence[str]
    outcome_columns: Sequence[str]
    ordered: bool = True


def first_reason(conditions: dict[str, pd.Series]) -> pd.Series:
    """For each sample that meets any condition, the name of the first that it meets."""
    if not conditions:
        return pd.Series(dtype=object)
    met = pd.DataFrame(conditions).astype(bool)
    return met[met.any(axis=1)].idxmax(axis=1).astype(object)
