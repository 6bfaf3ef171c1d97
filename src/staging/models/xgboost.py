"""XGBoost as the classifier."""

import json
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from staging.core.components import estimator_with
from staging.data.training import Training
from staging.models.base import Fitted, RowsLearner
from staging.models.predictors import BoostedTrees, per_class
from staging.models.predictors.forest import joined


class Xgboost(RowsLearner):
    """`params` are those of `XGBClassifier`. The trees are stored as arrays, so predicting needs no XGBoost."""

    title: ClassVar[str] = "gradient-boosted trees (XGBoost)"
    defaults: ClassVar[dict[str, Any]] = {
        "n_estimators": 150,
        "learning_rate": 0.05,
        "max_depth": 2,
        "subsample": 0.7,
        "colsample_bytree": 0.3,
        "max_bin": 64,
    }
    grid: ClassVar[dict[str, list[Any]]] = {"max_depth": [1, 2, 4], "learning_rate": [0.03, 0.1]}
    needs_calibration: ClassVar[bool] = True

    def fit_rows(self, training: Training, **params: Any) -> Fitted:
        from xgboost import XGBClassifier

        fixed = {"random_state": training.seed, "n_jobs": 1, "booster": "gbtree", "importance_type": "total_gain"}
        # The default of 1 allows no split in a tiny cohort.
        params = {"min_child_weight": min(1, len(training.y) / 100), **params, **fixed}
        model = estimator_with(XGBClassifier, params, "model.params").fit(training.x, training.y)
        stored = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]
        unit = per_class(np.eye(training.classes if training.classes > 2 else 1))
        trees = list(map(_nodes, stored["trees"]))
        values = [tree.leaf[:, None] * unit[output] for tree, output in zip(trees, stored["tree_info"], strict=True)]
        row = training.x[:1]
        trees_alone = joined(BoostedTrees, trees, values, np.zeros(training.classes)).output(row)
        bias = per_class(model.predict(row, output_margin=True).reshape(1, -1)) - trees_alone
        return Fitted(joined(BoostedTrees, trees, values, bias[0]))


def _nodes(tree: dict[str, Any]) -> SimpleNamespace:
    """XGBoost goes left below a condition, and keeps a leaf's value in that condition's place."""
    conditions = np.array(tree["split_conditions"], dtype=np.float32)
    left = np.array(tree["left_children"])
    return SimpleNamespace(
        node_count=len(left),
        children_left=left,
        children_right=np.array(tree["right_children"]),
        feature=np.array(tree["split_indices"]),
        threshold=np.nextafter(conditions, np.float32(-np.inf)).astype(float),
        leaf=np.where(left < 0, conditions, 0).astype(float),
    )
