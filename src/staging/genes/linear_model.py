"""One linear model for all probes, reduced in a single pass to the sums that their tests need."""

from dataclasses import dataclass, fields

import numpy as np

from staging.core.arrays import Array, one_hot
from staging.core.statistics import orthonormal

_OUTLYING_SDS = 3.5
_FILLING_ROUNDS = 4


@dataclass(frozen=True)
class Sums:
    """What is known of each probe, which is the last axis throughout.

    Attributes
    ----------
    counts, means
        For each class, how many samples have a value, and their mean.
    effects
        The estimate of each contrast.
    squares, squares_left
        Each class's sum of squared residuals, before and after the hidden factors are removed.
    skew
        The skewness of the residuals.
    """

    counts: Array
    means: Array
    effects: Array
    loadings: Array
    squares: Array
    squares_left: Array
    skew: Array

    @classmethod
    def joined(cls, parts: list[Sums], kept: Array | None = None) -> Sums:
        """The `kept` probes of several chunks, in double precision."""
        blocks = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        whole = (np.concatenate(block, axis=-1, dtype=float) for block in blocks)
        # A mask on the last axis would put the probes first in memory, and slow every sum over classes.
        return cls(*(values if kept is None else values.compress(kept, axis=-1) for values in whole))


class LinearModel:
    """Values as class means plus the effects of a `design`, which includes an intercept.

    A contrast is a row of `weights`, one for each sample, that sees nothing of the design.
    """

    def __init__(self, design: Array, y: Array, classes: int) -> None:
        self.classes = one_hot(y, classes)
        self.adjusted = orthonormal(design)
        self.basis = orthonormal(np.hstack([design, self.classes[:, 1:]]))
        self.degrees = len(y) - self.basis.shape[1]
        # False where the classes cannot be told apart from the design, as when each batch is one class.
        self.identified = self.basis.shape[1] == self.adjusted.shape[1] + classes - 1 and self.degrees > 0

    def weights(self, tested: Array) -> Array:
        """What gives the coefficients of some columns, of shape (columns, samples)."""
        return np.linalg.pinv(tested - self.adjusted @ (self.adjusted.T @ tested))

    def class_degrees(self, factors: Array) -> Array:
        """Each class's share of the residual degrees of freedom."""
        return self.classes.T @ (1 - (self.basis**2).sum(axis=1) - (factors**2).sum(axis=1))

    def cleaned(self, values: Array) -> tuple[Array, Array]:
        """The values with gaps set to their fitted values and outliers pulled in, and their residuals."""
        missing, known = np.isnan(values), np.full(values.shape[1], len(values))
        if missing.any():
            counts, means = self.class_means(values)
            known = counts.sum(axis=0)
            overall = np.nansum(means * counts, axis=0) / np.maximum(known, 1)
            start = self.classes.astype(np.float32) @ np.where(counts > 0, means, overall).astype(np.float32)
            values = np.where(missing, start, values)
            for _ in range(_FILLING_ROUNDS * (self.adjusted.shape[1] > 1)):
                values -= self._residuals(values) * missing
        values = values - values.mean(axis=0)
        residuals = self._residuals(values)
        size, degrees = np.abs(residuals), np.maximum(known - self.basis.shape[1], 1)
        limit = (_OUTLYING_SDS * np.sqrt(np.pi / 2 / known.clip(1) / degrees) * size.sum(axis=0)).astype(np.float32)
        if (at := np.flatnonzero(size.max(axis=0) > limit)).size:
            values[:, at] -= residuals[:, at] - residuals[:, at].clip(-limit[at], limit[at])
            residuals[:, at] = self._residuals(values[:, at])
        return values, residuals

    def class_means(self, values: Array) -> tuple[Array, Array]:
        """How many values each class has, and their mean."""
        members, missing = self.classes.T.astype(np.float32), np.isnan(values)
        counts = members.sum(axis=1, keepdims=True) + np.zeros(values.shape[1], np.float32)
        if missing.any():
            counts, values = counts - members @ missing, np.where(missing, 0, values)
        return counts, members @ values / np.where(counts > 0, counts, np.nan)

    def sums(self, values: Array, contrasts: Array, factors: Array) -> Sums:
        """Fit some probes, of shape (samples, probes)."""
        members, factors = self.classes.T.astype(np.float32), factors.astype(np.float32)
        cleaned, residuals = self.cleaned(values)
        loadings, squared = factors.T @ residuals, residuals * residuals
        squares = members @ squared
        skew = np.einsum("ij,ij->j", squared, residuals) / np.maximum(squares.sum(axis=0, dtype=float), 1e-20) ** 1.5
        left = residuals - (loadings.T @ factors.T).T
        effects = contrasts.astype(np.float32) @ cleaned
        return Sums(
            *self.class_means(values), effects, loadings, squares, members @ (left * left), skew * len(values) ** 0.5
        )

    def _residuals(self, values: Array) -> Array:
        basis = self.basis.astype(np.float32)
        return values - ((values.T @ basis) @ basis.T).T
