"""Cutting a linear score over many features down to a panel."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array
from staging.core.device import batched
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
    def each(cls, fits: Iterable[tuple[Array, Array, Array]], least: int = 1) -> list[Distillation]:
        """Search down to some size, for each of: standardised rows, weights (columns, classes), and a shortlist."""
        posed = [(shortlist, *_moments(x, weights, shortlist)) for x, weights, shortlist in fits]
        problems = [(covariance, cross / total**0.5, np.array(least)) for _, covariance, cross, total in posed]
        return [cls(*one[:3], path) for one, path in zip(posed, batched(quadratic_sfbs, problems), strict=True)]

    def sufficient_size(self, least: int, most: int) -> int:
        """The smallest size that matches the score all but as well as the largest allowed."""
        held = self.path.scores[:most]
        return min(max(int(np.argmax(held >= _ENOUGH * held.max())) + 1, least), len(held))

    def panel(self, size: int) -> tuple[Array, Array]:
        """The best columns of some size, most useful first, and their weights."""
        at = self.path.best(size, size)
        return self.shortlist[at], np.linalg.solve(self.covariance[np.ix_(at, at)], self.cross[at])


def _moments(x: Array, weights: Array, shortlist: Array) -> tuple[Array, Array, float]:
    """The shrunken covariance of the shortlist, that with the score, and the score's variance."""
    shrinkage = min(_MOST_SHRINKAGE, max(int(weights.any(axis=1).sum()), 1) / len(x))
    score, listed = x @ weights, x[:, shortlist].astype(float)
    score, listed = score - score.mean(axis=0), listed - listed.mean(axis=0)
    covariance = listed.T @ listed / len(x) + shrinkage * np.eye(len(shortlist))
    cross = listed.T @ score / len(x) + shrinkage * weights[shortlist]
    return covariance, cross, max(float((score**2).sum() / len(x) + shrinkage * (weights**2).sum()), 1e-30)
