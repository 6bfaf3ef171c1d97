"""Linear models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from staging.core.arrays import Array
from staging.core.storage import storable
from staging.models.predictors.base import Predictor, per_class


@storable
@dataclass(frozen=True)
class Linear(Predictor):
    """Logistic regression, LDA and the constant prediction."""

    weights: Array
    bias: Array

    def output(self, x: Array) -> Array:
        return x @ self.weights + self.bias

    def attributions(self, x: Array, background: Array, seed: int) -> Array:
        return (x - background.mean(axis=0))[:, :, None] * self.weights

    @classmethod
    def of(cls, model: Any) -> Linear:
        """From a fitted scikit-learn classifier."""
        return cls(per_class(model.coef_.T), per_class(model.intercept_))


@storable
@dataclass(frozen=True)
class Hazard(Linear):
    """A Cox model. The second output is the log cumulative hazard at the horizon, and the first is zero."""

    units = "log hazard"

    def logits(self, x: Array) -> Array:
        hazard = np.exp(self.output(x)[:, 1].clip(-30, 30))
        return np.column_stack([-hazard, np.log(-np.expm1(-hazard))])
