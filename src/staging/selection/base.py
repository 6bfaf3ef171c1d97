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
from staging.data.preprocess.harmonise import class_differences
from staging.data.splits import fold_indices, group_folds
from staging.data.training import LinearScore
from staging.selection.inner_cv import PENALTIES, InnerChoice, cross_validate
from staging.selection.ranking import class_targets, f_statistics, ridge_weights

# With fewer rows than this for each candidate, selection flatters the training rows enough to matter.
_ROWS_A_CANDIDATE = 4
PANEL_SIZES = (1, 2, 5, 10, 20, 50, 100)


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
    weights
        Inverse probabilities of censoring, if anyone was censored.
    cohorts
        If the means of cohorts were removed from `x`, an orthonormal basis of those cohorts.
    """

    x: Array
    y: Array
    fold: Array
    seed: int
    names: list[str] = field(default_factory=list)
    unscreened: Array | None = None
    score: Array | None = None
    weights: Array | None = None
    cohorts: Array | None = None

    @cached_property
    def f(self) -> Array:
        """F statistics on all rows, then leaving out each fold."""
        return f_statistics(self.x, self.y, self.fold)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each column's mean and SD."""
        return self.x.mean(axis=0), np.maximum(self.x.std(axis=0), 1e-6)

    def standardised(self, columns: Array | slice = slice(None)) -> Array:
        """Some columns as z-scores."""
        return (self.x[:, columns] - self.moments[0][columns]) / self.moments[1][columns]

    def cross_validate(self, size: int, penalties: tuple[float, ...] = PENALTIES) -> InnerChoice:
        """The penalty and confidence that go with a panel of some size."""
        return self.calibrated(*cross_validate(self.x, self.y, self.fold, self.f[1:], size, penalties))

    def calibrated(self, penalty: float, unseen: Array) -> InnerChoice:
        """From each row's scores by an inner fit that left it out."""
        if self.cohorts is not None:  # with a cohort's mean went what its mix of classes adds to the score
            differences, mixes = class_differences(unseen, self.y, self.cohorts)
            unseen = unseen + mixes @ differences
        return InnerChoice.of(penalty, unseen, self.y, np.ones(len(self.y)) if self.weights is None else self.weights)

    def ridge_panel(self, columns: Array, inner: InnerChoice) -> LinearPanel:
        """Ridge regression on some columns, with the penalty and confidence of the inner folds."""
        weights = ridge_weights(self.standardised(columns), class_targets(self.y), (inner.penalty,))[0]
        return self.linear_panel(columns, weights / np.sqrt(np.bincount(self.y)), inner)

    def linear_panel(self, columns: Array, weights: Array, inner: InnerChoice) -> LinearPanel:
        """Calibrate weights on z-scores, and put them in terms of `x`."""
        mean, spread = (values[columns] for values in self.moments)
        weights = inner.temperature * weights / spread[:, None]
        return LinearPanel(columns, LinearScore(weights, inner.bias - mean @ weights))


@dataclass(frozen=True)
class LinearPanel:
    """Some columns, and a linear model of them."""

    columns: Array
    score: LinearScore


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
        SFBS's score at each size from one up. It is optimistic, and never a measure of performance.
    survivors
        How many columns were left after each step.
    guide
        The selection's own model of the chosen columns, if it has one.
    by_size
        A linear model for each of PANEL_SIZES. Unless given, they are ridge fits of the leading columns.
    """

    columns: Array
    inner: InnerChoice | None = None
    gain: Array | None = None
    curve: Array | None = None
    survivors: dict[str, int] = field(default_factory=dict)
    guide: LinearScore | None = None
    by_size: tuple[LinearPanel, ...] = ()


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
    def batches_products(self) -> bool:
        """Whether most of its work is products that several splits can solve as one batch."""
        return False

    @property
    def most_chosen(self) -> int | None:
        """The largest panel that it can choose; None if there is no limit."""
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

    def choose(self, candidates: Candidates) -> tuple[Selection, InnerChoice, bool]:
        """Run `select`. Also return its inner cross-validation, and whether it flatters the training rows."""
        found, count = self.select(candidates), candidates.x.shape[1]
        found = found if isinstance(found, Selection) else Selection(np.asarray(found))
        columns = np.flatnonzero(found.columns) if found.columns.dtype == bool else found.columns
        if not len(columns):  # as when nothing is significant
            columns = top(candidates.f[0], 1)
        if not np.isin(columns, np.arange(count)).all() or len(np.unique(columns)) < len(columns):
            raise InputError(f"{type(self).__name__} must return different positions among its {count:,} columns.")
        inner = found.inner or candidates.cross_validate(len(columns))
        flattered = self.learns and _ROWS_A_CANDIDATE * count > len(candidates.y)
        by_size = found.by_size or tuple(
            candidates.ridge_panel(columns[:size], inner) for size in PANEL_SIZES if size <= len(columns)
        )
        return replace(found, columns=columns, by_size=by_size), inner, flattered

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
