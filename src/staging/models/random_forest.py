"""A random forest."""

from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from staging.data.training import Training
from staging.models.base import Fitted, RowsLearner
from staging.models.predictors import Forest
from staging.models.predictors.forest import GrownForest, joined

_LEAST_VOTES = 20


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
        grower = DecisionTreeClassifier(random_state=state, **params).fit(x[:2], y[:2])  # checks the parameters, once
        people, trees = np.unique(training.groups, return_inverse=True)[1], []
        count, votes = people.max() + 1, np.zeros((len(y), training.classes))
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for _ in range(n_estimators):
                times_drawn = np.bincount(state.randint(count, size=count), minlength=count)[people].astype(float)
                trees.append(tree := grower.fit(x, y, sample_weight=times_drawn, check_input=False).tree_)
                left_out = np.flatnonzero(times_drawn == 0)
                votes[left_out] += tree.predict(x[left_out])
        forest = joined(Forest, trees, [tree.value[:, 0] / len(trees) for tree in trees], np.zeros(training.classes))
        impurity = np.mean([tree.compute_feature_importances() for tree in trees], axis=0)
        enough = not self.oversample and (totals := votes.sum(axis=1, keepdims=True)).min() >= _LEAST_VOTES
        unseen = forest.as_logits(votes / totals) if enough else None
        return Fitted(GrownForest(**vars(forest), trees=trees), impurity, out_of_bag=unseen)
