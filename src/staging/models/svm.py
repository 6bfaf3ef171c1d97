"""An RBF support vector machine."""

from typing import Any, ClassVar

import numpy as np
from sklearn.svm import SVC

from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Kernel, per_class


class Svm(RowsLearner):
    """One RBF machine for each class against the rest."""

    title: ClassVar[str] = "an RBF support vector machine"
    defaults: ClassVar[dict[str, Any]] = {"gamma": "scale"}
    grid: ClassVar[dict[str, list[Any]]] = {"C": [0.1, 1.0, 10.0]}
    needs_calibration: ClassVar[bool] = True

    def fit_rows(self, training: Training, gamma: float | str, **params: Any) -> Kernel:  # type: ignore[override]
        x, classes = training.x.astype(float), training.classes
        width = 1 / max(x.shape[1] * x.var(), 1e-12) if gamma == "scale" else float(gamma)
        machines = [
            SVC(kernel="rbf", gamma=width, **params).fit(x, training.y == label)
            for label in range(classes == 2, classes)
        ]
        weights = np.zeros((len(x), len(machines)))
        for column, machine in zip(weights.T, machines, strict=True):
            column[machine.support_] = machine.dual_coef_[0]
        support = weights.any(axis=1)
        bias = np.concatenate([machine.intercept_ for machine in machines])
        return Kernel(x[support], per_class(weights[support]), per_class(bias), width)
