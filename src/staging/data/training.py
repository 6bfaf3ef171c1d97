"""What a model may learn from."""

from dataclasses import dataclass, replace

import numpy as np

from staging.core.arrays import Array
from staging.core.storage import storable


@storable
@dataclass(frozen=True)
class LinearScore:
    """Calibrated log-odds, with `weights` of shape (inputs, classes)."""

    weights: Array
    bias: Array

    def logits(self, x: Array) -> Array:
        """Shape (rows, classes)."""
        return x @ self.weights + self.bias


@dataclass(frozen=True)
class Survival:
    """The inputs and follow-up of all training people, the censored included."""

    x: Array
    time: Array
    event: Array
    groups: Array
    horizon: float

    def without(self, groups: Array) -> Survival:
        """All but some people."""
        kept = ~np.isin(self.groups, groups)
        return Survival(self.x[kept], self.time[kept], self.event[kept], self.groups[kept], self.horizon)


@dataclass(frozen=True)
class Training:
    """The real training rows of one split, after preprocessing and selection.

    Attributes
    ----------
    groups
        Rows with one number are of one person, and stay together in any fold.
    weights
        Inverse probabilities of censoring; ones for other tasks.
    categories
        For each discrete input a number that those of one feature share; -1 for the others.
    penalty, logit_spread
        The ridge penalty and the confidence that cross-validating the selection supports.
    guide
        The selection's own model. It learnt from all features, which a fit to the panel alone cannot recover.
    unseen
        Each row's log-odds from an inner fold, in which the selection was repeated without it.
    """

    x: Array
    y: Array
    groups: Array
    weights: Array
    categories: Array
    seed: int
    penalty: float = 0.3
    logit_spread: float | None = None
    survival: Survival | None = None
    guide: LinearScore | None = None
    unseen: Array | None = None

    @property
    def classes(self) -> int:
        """The number of classes."""
        return int(self.y.max()) + 1

    @property
    def prevalence(self) -> Array:
        """The weighted share of each class."""
        return np.bincount(self.y, self.weights) / self.weights.sum()

    def rows(self, at: Array) -> Training:
        """Some of the rows, for an inner fold."""
        survival = self.survival.without(np.setdiff1d(self.groups, self.groups[at])) if self.survival else None
        own = {name: getattr(self, name)[at] for name in ("x", "y", "groups", "weights")}
        return replace(self, **own, survival=survival, unseen=None)
