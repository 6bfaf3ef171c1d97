"""Gradient-boosted trees."""

from typing import Any, ClassVar

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier

from staging.data.training import Training
from staging.models.base import Fitted, RowsLearner
from staging.models.predictors import BoostedTrees, per_class
from staging.models.predictors.forest import joined


class GradientBoosting(RowsLearner):
    """Boosted trees, whose leaves hold each class's share of the log-odds."""

    title: ClassVar[str] = "gradient-boosted trees"
    defaults: ClassVar[dict[str, Any]] = {
        "learning_rate": 0.05,
        "max_depth": 2,
        "subsample": 0.7,
        "max_features": "sqrt",
        "min_samples_leaf": 5,
    }
    grid: ClassVar[dict[str, list[Any]]] = {"max_depth": [1, 2, 3], "learning_rate": [0.02, 0.1]}

    def fit_rows(self, training: Training, **params: Any) -> Fitted:
        model = GradientBoostingClassifier(random_state=training.seed, **params).fit(training.x, training.y)
        outputs = model.estimators_.shape[1]
        trees = [estimator.tree_ for estimator in model.estimators_.ravel()]
        unit = per_class(np.eye(outputs)) * model.learning_rate
        values = [tree.value[:, 0] * unit[at % outputs] for at, tree in enumerate(trees)]
        row = training.x[:1]
        trees_alone = joined(BoostedTrees, trees, values, np.zeros(training.classes)).output(row)
        bias = per_class(model.decision_function(row).reshape(1, -1)) - trees_alone
        return Fitted(joined(BoostedTrees, trees, values, bias[0]), np.nan_to_num(model.feature_importances_))
