"""What a model may learn from."""

from dataclasses import dataclass, replace

import numpy as np

from staging.arrays import Array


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
    survival
        Inputs, times and events of all training people, the censored included, and the horizon.
    """

    x: Array
    y: Array
    people: Array
    weights: Array
    categories: Array
    seed: int
    penalty: float = 0.3
    sharpness: float | None = None
    survival: tuple[Array, Array, Array, float] | None = None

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
        return replace(self, x=self.x[at], y=self.y[at], people=self.people[at], weights=self.weights[at])
