"""A random forest."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from staging.core.arrays import one_hot
from staging.data.training import Training
from staging.models.base import Fitted, RowsLearner
from staging.models.predictors import Forest
from staging.models.predictors.forest import GrownForest, joined

_LEAST_VOTES = 20
_SAME_FOR_REGRESSION = {"max_features", "max_depth", "max_leaf_nodes", "min_samples_leaf", "min_samples_split"}


class RandomForest(RowsLearner):
    """scikit-learn trees on bootstrap samples of people. `RandomForestClassifier` spends longer on checks."""

    title: ClassVar[str] = "a random forest"
    defaults: ClassVar[dict[str, Any]] = {"n_estimators": 200, "max_features": "sqrt", "min_samples_leaf": 3}
    grid: ClassVar[dict[str, list[Any]]] = {"min_samples_leaf": [1, 5, 15]}

    def fit_rows(self, training: Training, n_estimators: int, **params: Any) -> Fitted:  # type: ignore[override]
        x, y = np.asfortranarray(training.x, dtype=np.float32), training.y
        if isinstance(params["max_features"], int):
            params["max_features"] = min(params["max_features"], x.shape[1])
        state = np.random.RandomState(training.seed)
        # The variance of the classes' indicators is Gini impurity, and a regression tree grows a quarter faster.
        regresses = params.keys() <= _SAME_FOR_REGRESSION
        targets = one_hot(y, training.classes) if regresses else y
        grower = (DecisionTreeRegressor if regresses else DecisionTreeClassifier)(random_state=state, **params)
        grower.fit(x[:2], targets[:2])  # checks the parameters, once
        people, trees, left_out = np.unique(training.groups, return_inverse=True)[1], [], []
        count = people.max() + 1
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for _ in range(n_estimators):
                times_drawn = np.bincount(state.randint(count, size=count), minlength=count)[people].astype(float)
                trees.append(grower.fit(x, targets, sample_weight=times_drawn, check_input=False).tree_)
                left_out.append(times_drawn == 0)
        shares = [tree.value.reshape(tree.node_count, -1) / len(trees) for tree in trees]
        forest = GrownForest(**vars(joined(Forest, trees, shares, np.zeros(training.classes))), trees=trees)
        impurity = np.mean([tree.compute_feature_importances() for tree in trees], axis=0)
        enough = not self.oversample and np.sum(left_out, axis=0).min() >= _LEAST_VOTES
        return Fitted(forest, impurity, out_of_bag=partial(forest.logits_by, left_out, x) if enough else None)
