"""scikit-learn's trees, forests and boosting, reduced to arrays."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

from staging.arrays import Array
from staging.models.logistic import per_class
from staging.models.predictors import BoostedTrees, Forest
from staging.models.training import Fitted, Training


def fit_cart(training: Training, **params: Any) -> Fitted:
    """One classification tree."""
    tree = DecisionTreeClassifier(random_state=training.seed, **params).fit(training.x, training.y).tree_
    # One row's worth of the prevalence in each leaf keeps a pure leaf from claiming certainty.
    rows = tree.weighted_n_node_samples[:, None]
    shares = (rows * tree.value[:, 0] + np.bincount(training.y) / len(training.y)) / (rows + 1)
    return Fitted(_joined(Forest, [tree], [shares], np.zeros(training.classes)), tree.compute_feature_importances())


def fit_random_forest(training: Training, n_estimators: int, **params: Any) -> Fitted:
    """Bagged scikit-learn trees. `RandomForestClassifier` spends longer cloning and checking each than growing it."""
    x, y = np.asfortranarray(training.x, dtype=np.float32), training.y
    if isinstance(params["max_features"], int):
        params["max_features"] = min(params["max_features"], x.shape[1])
    state = np.random.RandomState(training.seed)
    grower = DecisionTreeClassifier(random_state=state, **params).fit(x[:2], y[:2])  # checks the parameters, once
    trees = []
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for _ in range(n_estimators):
            times_drawn = np.bincount(state.randint(len(y), size=len(y)), minlength=len(y)).astype(float)
            trees.append(grower.fit(x, y, sample_weight=times_drawn, check_input=False).tree_)
    forest = _joined(Forest, trees, [tree.value[:, 0] / len(trees) for tree in trees], np.zeros(training.classes))
    return Fitted(forest, np.mean([tree.compute_feature_importances() for tree in trees], axis=0))


def fit_gradient_boosting(training: Training, **params: Any) -> Fitted:
    """Boosted trees, whose leaves hold each class's share of the log-odds."""
    model = GradientBoostingClassifier(random_state=training.seed, **params).fit(training.x, training.y)
    outputs = model.estimators_.shape[1]
    trees = [estimator.tree_ for estimator in model.estimators_.ravel()]
    unit = per_class(np.eye(outputs)) * model.learning_rate
    values = [tree.value[:, 0] * unit[at % outputs] for at, tree in enumerate(trees)]
    row = training.x[:1]
    trees_alone = _joined(BoostedTrees, trees, values, np.zeros(training.classes)).output(row)
    bias = per_class(model.decision_function(row).reshape(1, -1)) - trees_alone
    return Fitted(_joined(BoostedTrees, trees, values, bias[0]), np.nan_to_num(model.feature_importances_))


def _joined(kind: type[Forest], trees: list[Any], values: list[Array], bias: Array) -> Forest:
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, threshold = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold")
    )
    leaf = left < 0
    children = np.where(leaf, np.arange(len(leaf)), np.stack([left, right]) + np.repeat(roots, sizes)).T
    return kind(
        roots, np.ascontiguousarray(children), np.where(leaf, 0, feature), threshold, np.concatenate(values), bias
    )
