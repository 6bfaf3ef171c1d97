"""A classification tree."""

from typing import Any, ClassVar

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from staging.data.training import Training
from staging.models.base import Fitted, RowsLearner
from staging.models.predictors import Forest
from staging.models.predictors.forest import joined


class Cart(RowsLearner):
    """One classification tree."""

    title: ClassVar[str] = "a classification tree"
    defaults: ClassVar[dict[str, Any]] = {"min_samples_leaf": 5}
    grid: ClassVar[dict[str, list[Any]]] = {"max_depth": [2, 3, 5, None]}

    def fit_rows(self, training: Training, **params: Any) -> Fitted:
        tree = DecisionTreeClassifier(random_state=training.seed, **params).fit(training.x, training.y).tree_
        # One row's worth of the prevalence in each leaf keeps a pure leaf from claiming certainty.
        rows = tree.weighted_n_node_samples[:, None]
        shares = (rows * tree.value[:, 0] + np.bincount(training.y) / len(training.y)) / (rows + 1)
        return Fitted(joined(Forest, [tree], [shares], np.zeros(training.classes)), tree.compute_feature_importances())
