"""Linear discriminant analysis."""

from typing import Any, ClassVar

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Linear


class Lda(RowsLearner):
    """Linear discriminant analysis."""

    title: ClassVar[str] = "linear discriminant analysis"
    defaults: ClassVar[dict[str, Any]] = {"solver": "lsqr", "shrinkage": "auto"}
    grid: ClassVar[dict[str, list[Any]]] = {"shrinkage": [0.01, 0.1, 0.5, 0.9]}

    def fit_rows(self, training: Training, **params: Any) -> Linear:
        return Linear.of(LinearDiscriminantAnalysis(**params).fit(training.x.astype(float), training.y))
