"""Models that compare a sample with stored points."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from staging.core.arrays import Array, column_chunks, squared_distances
from staging.core.storage import storable
from staging.models.predictors.base import Predictor


@storable
@dataclass(frozen=True)
class Kernel(Predictor):
    """An RBF support vector machine. Its support vectors are training rows."""

    stores_rows: ClassVar[bool] = True

    support: Array
    weights: Array
    bias: Array
    gamma: float

    def output(self, x: Array) -> Array:
        support, weights, outputs = self.support.astype(x.dtype), self.weights.astype(x.dtype), []
        for rows in column_chunks(4 * len(support), len(x), least=16):
            similarity = squared_distances(x[rows], support)
            similarity *= x.dtype.type(-self.gamma)
            outputs.append(np.exp(similarity, out=similarity) @ weights)
        return np.concatenate(outputs) + self.bias


@storable
@dataclass(frozen=True)
class Map(Predictor):
    """A self-organising map: a row gets the class shares of its nearest unit."""

    units = "probability"

    codebook: Array
    shares: Array

    def output(self, x: Array) -> Array:
        return self.shares[squared_distances(x, self.codebook.astype(x.dtype)).argmin(axis=1)]
