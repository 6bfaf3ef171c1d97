"""The selection's own linear model."""

from typing import Any, ClassVar

from staging.data.training import Training
from staging.models.logistic import Logistic
from staging.models.predictors import Linear


class LinearModel(Logistic):
    """The guide as it is. After a selection that has none, or with `params`, it is `Logistic`."""

    title: ClassVar[str] = "a logistic model with ridge-shrunken coefficients"

    def fit_rows(self, training: Training, C: float | str, **params: Any) -> Linear:  # type: ignore[override]
        if training.guide is None or self.params:
            return super().fit_rows(training, C, **params)
        return Linear(training.guide.weights, training.guide.bias)
