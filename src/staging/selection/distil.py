"""Cutting a linear score over many features down to a panel."""

from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array
from staging.selection.floating import Path, quadratic_sfbs

# Correlations among more features than rows are mostly noise, so they are shrunk by up to this many parts in one more.
_MOST_SHRINKAGE = 3.0
# A panel is large enough once it holds this share of what the largest allowed holds.
_ENOUGH = 0.99


@dataclass(frozen=True)
class Distillation:
    """The least-squares problem of matching a score from a `shortlist`, and SFBS's `path` through it.

    With w the score's weights and C the shrunken covariance, a panel's weights v minimise (w - v)' C (w - v).
    """

    shortlist: Array
    covariance: Array
    cross: Array
    path: Path

    @classmethod
    def of(cls, x: Array, weights: Array, shortlist: Array) -> "Distillation":
        """From standardised rows, and weights of shape (columns, classes)."""
        used = np.flatnonzero(weights.any(axis=1))
        shrinkage = min(_MOST_SHRINKAGE, max(len(used), 1) / len(x))
        score, listed = x[:, used] @ weights[used], x[:, shortlist].astype(float)
        score, listed = score - score.mean(axis=0), listed - listed.mean(axis=0)
        covariance = listed.T @ listed / len(x) + shrinkage * np.eye(len(shortlist))
        cross = listed.T @ score / len(x) + shrinkage * weights[shortlist]
        total = max(float((score**2).sum() / len(x) + shrinkage * (weights**2).sum()), 1e-30)
        return cls(shortlist, covariance, cross, quadratic_sfbs(covariance, cross / total**0.5))

    def sufficient_size(self, least: int, most: int) -> int:
        """The smallest size that matches the score all but as well as the largest allowed."""
        held = self.path.scores[:most]
        return min(max(int(np.argmax(held >= _ENOUGH * held.max())) + 1, least), len(held))

    def panel(self, size: int) -> tuple[Array, Array]:
        """The best columns of some size, most useful first, and their weights."""
        at = self.path.best(size, size)
        return self.shortlist[at], np.linalg.solve(self.covariance[np.ix_(at, at)], self.cross[at])
