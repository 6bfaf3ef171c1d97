"""What a model may learn from, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from staging.arrays import Array
from staging.models.predictors import Predictor


@dataclass(frozen=True)
class Survival:
    """The inputs and follow-up of all training people, the censored included."""

    x: Array
    time: Array
    event: Array
    people: Array
    horizon: float

    def without(self, people: Array) -> "Survival":
        """All but some people."""
        kept = ~np.isin(self.people, people)
        return Survival(self.x[kept], self.time[kept], self.event[kept], self.people[kept], self.horizon)


@dataclass(frozen=True)
class Training:
    """The real training rows of one split, after preprocessing and selection.

    Attributes
    ----------
    weights
        Inverse probabilities of censoring; ones for other tasks.
    categories
        For each discrete input a number that those of one feature share; -1 for the others.
    penalty, sharpness
        From the selection's rehearsal.
    """

    x: Array
    y: Array
    people: Array
    weights: Array
    categories: Array
    seed: int
    penalty: float = 0.3
    sharpness: float | None = None
    survival: Survival | None = None

    @property
    def classes(self) -> int:
        """The number of classes."""
        return int(self.y.max()) + 1

    @property
    def prevalence(self) -> Array:
        """The weighted share of each class."""
        return np.bincount(self.y, self.weights) / self.weights.sum()

    def rows(self, at: Array) -> "Training":
        """Some of the rows, for an inner fold."""
        survival = self.survival.without(np.setdiff1d(self.people, self.people[at])) if self.survival else None
        return replace(
            self, x=self.x[at], y=self.y[at], people=self.people[at], weights=self.weights[at], survival=survival
        )


@dataclass(frozen=True)
class Fitted:
    """A predictor before calibration, with whatever else its fit found.

    Attributes
    ----------
    impurity
        Each input's Gini importance.
    unseen
        Some training rows, and their logits from fits that left them out.
    record
        What the fit chose or fell back on.
    """

    predictor: Predictor
    impurity: Array | None = None
    unseen: tuple[Array, Array] | None = None
    record: dict[str, Any] = field(default_factory=dict)
