"""Inner products between people over all genes. Most of the work is the same in every split, and is done once.

A split weights each gene by its variance in the training rows, rounded to a few steps an octave. Most genes then
have the same weight in every split, so a split starts from a common sum and adds the terms in which it differs. The
common sum's own weights cancel, so held-out people leave no trace in a split's result but rounding error.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from staging.core.arrays import Array
from staging.data.cohort import Cohort
from staging.data.preprocess.transform import Preprocessor

_STEPS_AN_OCTAVE = 3
# Larger terms would not cancel in single precision.
_MOST_SDS = 100
_GENES_A_PRODUCT = 2000
_KEPT: WeakKeyDictionary[Cohort, CommonSum] = WeakKeyDictionary()


def rounded_weights(spread: Array) -> Array:
    """One over each variance, with the SD rounded by at most an eighth."""
    return np.exp2(-2 * np.rint(_STEPS_AN_OCTAVE * np.log2(spread)) / _STEPS_AN_OCTAVE)


class InnerProducts:
    """A running sum over features: of the training rows with each other, and of the other rows with them."""

    def __init__(self, start: Array) -> None:
        """`start` has shape (training rows and then others, training rows)."""
        self._sum, self._rows = start, start.shape[1]
        self._waiting: dict[int, list[Array]] = {1: [], -1: []}

    def add(self, values: Array, weights: Array | None = None) -> None:
        """Add the terms of some features, of shape (features, rows). Weights may be negative."""
        for sign, waiting in self._waiting.items():
            if weights is not None:
                waiting.append(values[own := sign * weights > 0] * np.sqrt(sign * weights[own, None]))
            elif sign > 0:
                waiting.append(values)
            if sum(map(len, waiting)) >= _GENES_A_PRODUCT:
                self._multiply(sign)

    def total(self) -> Array:
        """The sum so far, in the shape of `start`."""
        for sign in (sign for sign, waiting in self._waiting.items() if waiting):
            self._multiply(sign)
        return self._sum

    def _multiply(self, sign: int) -> None:
        training, others = np.hsplit(np.concatenate(self._waiting[sign]), [self._rows])
        self._waiting[sign].clear()
        for part, left in zip(np.vsplit(self._sum, [self._rows]), (training, others), strict=True):
            (np.add if sign > 0 else np.subtract)(part, left.T @ training, out=part)


@dataclass(frozen=True)
class CommonSum:
    """The `products` of all people's uncorrected genes, under some `weights`. A gene with gaps has none."""

    weights: Array
    products: Array

    @classmethod
    def of(cls, cohort: Cohort) -> CommonSum:
        """It is made once in each process, from values that are already on their final scale."""
        if cohort not in _KEPT:
            total, weights = InnerProducts(np.zeros((len(cohort.y),) * 2, np.float32)), []
            for genes, _, effects, spread in Preprocessor(cohort, cohort.labelled, "normalised").corrected_genes():
                values = cohort.features.values.T[genes] - effects[:, :1]
                weights.append(rounded_weights(spread) * (np.abs(values).max(axis=1) <= _MOST_SDS * spread))
                total.add(values, weights[-1])
            _KEPT[cohort] = cls(np.concatenate(weights), total.total())
        return _KEPT[cohort]

    def corrected(self, preprocessor: Preprocessor, rows: Array, design: Array) -> Array:
        """The products of some `rows` with their leading, training ones, as if the genes had been corrected first."""
        solver = preprocessor.solver.astype(float)
        count = solver.shape[1]
        products = self.products[rows][:, rows[:count]].astype(float)
        products -= design @ (solver @ products[:count])
        products -= products @ solver.T @ design[:count].T
        return products.astype(np.float32)
