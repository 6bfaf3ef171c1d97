"""An additive model of every input, plus trees on a few."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from staging.core.arrays import Array, top
from staging.core.storage import storable
from staging.models.predictors.base import Predictor
from staging.models.predictors.forest import Forest

_MAIN_ADDITIVE_INPUTS, _FEW_INPUTS = 100, 500


def shapes(z: Array) -> Iterator[Array]:
    """Z-scores as they are, as a distance from the mean, and as a soft step at it."""
    yield z
    yield np.abs(z)
    yield np.tanh(2 * z)


@storable
@dataclass(frozen=True)
class Blended(Predictor):
    """`weights` has shape (shapes, inputs, classes). Each of `forests` reads `tree_inputs`, and has a factor."""

    mean: Array
    spread: Array
    weights: Array
    bias: Array
    tree_inputs: Array
    forests: list[Forest]
    factors: list[float]

    def output(self, x: Array) -> Array:
        z = self._standardised(x)
        additive = sum(shape @ weights for shape, weights in zip(shapes(z), self.weights, strict=True))
        grown = zip(self.factors, self.forests, strict=True)
        return additive + sum(factor * forest.output(z[:, self.tree_inputs]) for factor, forest in grown) + self.bias

    def attributions(self, x: Array, background: Array, seed: int) -> Array:
        z, usual, at = self._standardised(x), self._standardised(background), self.tree_inputs
        values = np.zeros((*x.shape, len(self.bias)))
        for own, others, weights in zip(shapes(z), shapes(usual), self.weights, strict=True):
            values += (own - others.mean(axis=0))[:, :, None] * weights
        for factor, forest in zip(self.factors, self.forests, strict=True):
            values[:, at] += factor * forest.attributions(z[:, at], usual[:, at], seed)
        return values

    def main_part(self) -> tuple[Array, Predictor] | None:
        if len(self.mean) <= _FEW_INPUTS:
            return None
        kept = np.union1d(self.tree_inputs, top((self.weights**2).sum(axis=(0, 2)), _MAIN_ADDITIVE_INPUTS))
        own: dict[str, Any] = {"mean": self.mean[kept], "spread": self.spread[kept], "weights": self.weights[:, kept]}
        return kept, replace(self, tree_inputs=np.searchsorted(kept, self.tree_inputs), **own)

    def _standardised(self, x: Array) -> Array:
        return (x.astype(np.float32) - self.mean) / self.spread
