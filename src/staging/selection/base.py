"""The interface of a selector, what it is handed, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from staging.core.arrays import Array, generator, top
from staging.core.components import Component, estimator_with, seeded
from staging.core.errors import InputError
from staging.data.cohort import Origin
from staging.data.splits import fold_indices, group_folds
from staging.selection.inner_cv import InnerChoice, cross_validate
from staging.selection.ranking import f_statistics

# With fewer rows than this for each candidate, selection flatters the training rows enough to matter.
_ROWS_A_CANDIDATE = 4


@dataclass(frozen=True)
class Candidates:
    """The training rows of one split, imputed, corrected and scaled.

    Attributes
    ----------
    x, y
        Of shapes (rows, columns) and (rows,), with classes numbered from least to most affected.
    fold
        An inner fold for each row. Rows of one person share it.
    names
        The name of each column.
    unscreened
        Columns that should be considered whatever their rank, such as a fusion's few markers.
    score
        The values of `Selector.score_column`, if it chose one.
    """

    x: Array
    y: Array
    fold: Array
    seed: int
    names: list[str] = field(default_factory=list)
    unscreened: Array | None = None
    score: Array | None = None
    device: str = "cpu"

    @cached_property
    def f(self) -> Array:
        """F statistics on all rows, then leaving out each fold."""
        return f_statistics(self.x, self.y, self.fold)

    def cross_validate(self, sizes: list[int], *penalties: tuple[float, ...]) -> InnerChoice:
        """The best of some panel sizes, and the penalty and confidence that go with it."""
        return cross_validate(self.x, self.y, self.fold, self.f[1:], sizes, *penalties)


@dataclass(frozen=True)
class Selection:
    """The chosen columns, most useful first, and how they were arrived at.

    Attributes
    ----------
    inner
        What cross-validating a selection of this size found. Models take their penalty and confidence from it.
    gain
        XGBoost's share of gain for every candidate column.
    curve
        SFBS's inner score at each size from one up. It is optimistic, and never a measure of performance.
    survivors
        How many columns were left after each step.
    """

    columns: Array
    inner: InnerChoice | None = None
    gain: Array | None = None
    curve: Array | None = None
    survivors: dict[str, int] = field(default_factory=dict)


class Selector(Component):
    """Chooses a panel from training rows. Its fields are its `selection.` options.

    Attributes
    ----------
    learns
        Whether its choice depends on the rows, so that it flatters them and is worth caching.
    """

    group: ClassVar[str] = "selection"
    learns: ClassVar[bool] = True

    folds: int = Field(default=5, ge=2, le=20)

    def select(self, candidates: Candidates) -> Selection | Array:
        """The columns to keep: their positions, most useful first, or a mask."""
        raise NotImplementedError

    def describe(self, done: Mapping[str, Any]) -> str:
        """What it did, for the methods paragraph. `done` has the median `panel`, and what each step left at most."""
        return f"Within each training set, {type(self).__name__} chose a median of {done['panel']:.0f} features."

    @property
    def screened(self) -> int | None:
        """How many of the genes with the highest F statistic it needs to see; None for all."""
        return None

    @property
    def missing_allowed(self) -> float:
        """The largest share of missing values in a candidate."""
        return 1.0

    def eligible(self, features: pd.DataFrame, origin: Origin) -> list[str] | None:
        """From their names and symbols alone, the features that may be chosen; None for all."""
        return None

    def score_column(self, columns: list[str]) -> str | None:
        """A column of the sheet that it predicts in place of the label."""
        return None

    def inner_folds(self, y: Array, groups: Array, seed: int) -> Array:
        """The inner fold of each training row."""
        return group_folds(y, groups, self.folds, generator(seed, "inner"))

    def choose(self, candidates: Candidates) -> tuple[Selection, float, float | None]:
        """Run `select`. Also return the penalty for the model, and a limit on its confidence if it needs one."""
        found, count = self.select(candidates), candidates.x.shape[1]
        found = found if isinstance(found, Selection) else Selection(np.asarray(found))
        columns = np.flatnonzero(found.columns) if found.columns.dtype == bool else found.columns
        if not len(columns):  # as when nothing is significant
            columns = top(candidates.f[0], 1)
        if not np.isin(columns, np.arange(count)).all() or len(np.unique(columns)) < len(columns):
            raise InputError(f"{type(self).__name__} must return different positions among its {count:,} columns.")
        inner = found.inner or candidates.cross_validate([len(columns)])
        flattered = self.learns and _ROWS_A_CANDIDATE * count > len(candidates.y)
        return replace(found, columns=columns), inner.penalty, inner.logit_spread if flattered else None

    @classmethod
    def adapt(cls, target: Any, options: dict[str, Any]) -> Any:
        if not hasattr(target, "get_support"):
            return super().adapt(target, options)
        return ScikitLearnSelector(estimator=estimator_with(target, options, cls.group))


class ScikitLearnSelector(Selector):
    """Any selector with `fit` and `get_support`. One that cross-validates is given folds that keep people whole."""

    estimator: Any

    def select(self, candidates: Candidates) -> Array:
        estimator = seeded(self.estimator, candidates.seed)
        if isinstance(estimator.get_params().get("cv", ()), int | None):
            estimator.set_params(cv=fold_indices(candidates.fold))
        columns = estimator.fit(candidates.x, candidates.y).get_support(indices=True)
        return columns[top(candidates.f[0][columns], len(columns))]

    def describe(self, done: Mapping[str, Any]) -> str:
        return super().describe(done).replace(type(self).__name__, type(self.estimator).__name__)
