"""The constant prediction."""

from typing import ClassVar

import numpy as np

from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Linear


class Constant(RowsLearner):
    """The prevalence, for everyone."""

    title: ClassVar[str] = "the constant prediction"

    def fit_rows(self, training: Training) -> Linear:  # type: ignore[override]
        return Linear(
            np.zeros((training.x.shape[1], training.classes)), np.log(np.bincount(training.y) / len(training.y))
        )
