"""scikit-learn's classifiers, a self-organising map and a Cox model, fitted on real rows and reduced to arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from staging.arrays import Array, one_hot, squared_distances
from staging.models.logistic import fit_logistic, linear_of, per_class
from staging.models.predictors import BoostedTrees, Forest, Hazard, Kernel, Linear, Map, Predictor
from staging.models.training import Training

Fit = tuple[Predictor, Array | None]


@dataclass(frozen=True)
class Recipe:
    """How to fit one kind of model, with its default `params` and the grid of `model.search=true`."""

    fit: Callable[..., Fit]
    defaults: dict[str, Any]
    grid: dict[str, list[Any]]


def _constant(training: Training) -> Fit:
    return Linear(
        np.zeros((training.x.shape[1], training.classes)), np.log(np.bincount(training.y) / len(training.y))
    ), None


def _lda(training: Training, **params: Any) -> Fit:
    return linear_of(LinearDiscriminantAnalysis(**params).fit(training.x.astype(float), training.y)), None


def _cart(training: Training, **params: Any) -> Fit:
    tree = DecisionTreeClassifier(random_state=training.seed, **params).fit(training.x, training.y).tree_
    # One row's worth of the prevalence in each leaf keeps a pure leaf from claiming certainty.
    rows = tree.weighted_n_node_samples[:, None]
    shares = (rows * tree.value[:, 0] + np.bincount(training.y) / len(training.y)) / (rows + 1)
    return _joined(Forest, [tree], [shares], np.zeros(training.classes)), tree.compute_feature_importances()


def _random_forest(training: Training, n_estimators: int, **params: Any) -> Fit:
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
    importance = np.mean([tree.compute_feature_importances() for tree in trees], axis=0)
    return _joined(
        Forest, trees, [tree.value[:, 0] / len(trees) for tree in trees], np.zeros(training.classes)
    ), importance


def _gradient_boosting(training: Training, **params: Any) -> Fit:
    model = GradientBoostingClassifier(random_state=training.seed, **params).fit(training.x, training.y)
    outputs = model.estimators_.shape[1]
    trees = [estimator.tree_ for estimator in model.estimators_.ravel()]
    unit = per_class(np.eye(outputs)) * model.learning_rate
    values = [tree.value[:, 0] * unit[at % outputs] for at, tree in enumerate(trees)]
    row = training.x[:1]
    trees_alone = _joined(BoostedTrees, trees, values, np.zeros(training.classes)).output(row)
    bias = per_class(model.decision_function(row).reshape(1, -1)) - trees_alone
    return _joined(BoostedTrees, trees, values, bias[0]), np.nan_to_num(model.feature_importances_)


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


def _svm(training: Training, gamma: float | str, **params: Any) -> Fit:
    """One RBF machine for each class against the rest."""
    x, classes = training.x.astype(float), training.classes
    width = 1 / max(x.shape[1] * x.var(), 1e-12) if gamma == "scale" else float(gamma)
    machines = [
        SVC(kernel="rbf", gamma=width, **params).fit(x, training.y == label) for label in range(classes == 2, classes)
    ]
    weights = np.zeros((len(x), len(machines)))
    for column, machine in zip(weights.T, machines, strict=True):
        column[machine.support_] = machine.dual_coef_[0]
    support = weights.any(axis=1)
    bias = np.concatenate([machine.intercept_ for machine in machines])
    return Kernel(x[support], per_class(weights[support]), per_class(bias), width), None


def _som(training: Training, side: int | None, epochs: int) -> Fit:
    """Kohonen's batch algorithm on a square grid, started along the two leading principal axes."""
    x = training.x.astype(float)
    side = side or int(np.clip(round(len(x) ** 0.25 * 1.2), 2, 12))
    grid = np.indices((side, side)).reshape(2, -1).T.astype(float)
    between = squared_distances(grid, grid)
    _, singular, axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    plane = (singular[:2, None] * axes[:2]) / np.sqrt(len(x))
    codebook = x.mean(axis=0) + (2 * grid / (side - 1) - 1)[:, : len(plane)] @ plane
    for radius in np.geomspace(side / 2, 0.7, epochs):
        pull = np.exp(-between / (2 * radius**2))[:, squared_distances(x, codebook).argmin(axis=1)] + 1e-12
        codebook = pull @ x / pull.sum(axis=1, keepdims=True)
    counts = pull @ one_hot(training.y, training.classes) + np.bincount(training.y) / len(x)
    return Map(codebook, counts / counts.sum(axis=1, keepdims=True)), None


def _cox(training: Training, penalty: float | str) -> Fit:
    """Ridge-penalised proportional hazards by Newton's method, with Breslow's ties and baseline hazard."""
    if training.survival is None:
        raise ValueError("times to an event are needed")
    x, time, event, horizon = training.survival
    latest_first = np.argsort(-time, kind="stable")
    x, time, event = x[latest_first].astype(float), time[latest_first], event[latest_first]
    at_risk = np.searchsorted(-time, -time[event], side="right") - 1
    ridge = 0.1 * training.penalty * len(x) if penalty == "auto" else float(penalty)
    beta = np.zeros(x.shape[1])
    for _ in range(100):
        risk = np.exp(x @ beta)
        total = np.cumsum(risk)[at_risk]
        mean = np.cumsum(risk[:, None] * x, axis=0)[at_risk] / total[:, None]
        exposure = risk * np.cumsum(np.bincount(at_risk, 1 / total, len(x))[::-1])[::-1]
        information = (x.T * exposure) @ x - mean.T @ mean + ridge * np.eye(len(beta))
        step = np.linalg.lstsq(information, (x[event] - mean).sum(axis=0) - ridge * beta)[0]
        beta += step / max(1, np.abs(x @ step).max() / 2)
        if np.abs(step).max() < 1e-8:
            break
    baseline = (1 / total)[time[event] <= horizon].sum()
    return Hazard(np.column_stack([np.zeros_like(beta), beta]), np.array([0, np.log(max(baseline, 1e-12))])), None


RECIPES = {
    "constant": Recipe(_constant, {}, {}),
    "logistic": Recipe(fit_logistic, {"C": "auto"}, {}),
    "lda": Recipe(_lda, {"solver": "lsqr", "shrinkage": "auto"}, {"shrinkage": [0.01, 0.1, 0.5, 0.9]}),
    "cart": Recipe(_cart, {"min_samples_leaf": 5}, {"max_depth": [2, 3, 5, None]}),
    "random_forest": Recipe(
        _random_forest,
        {"n_estimators": 200, "max_features": "sqrt", "min_samples_leaf": 3},
        {"min_samples_leaf": [1, 5, 15]},
    ),
    "gradient_boosting": Recipe(
        _gradient_boosting,
        {"learning_rate": 0.05, "max_depth": 2, "subsample": 0.7, "max_features": "sqrt", "min_samples_leaf": 5},
        {"max_depth": [1, 2, 3], "learning_rate": [0.02, 0.1]},
    ),
    "svm": Recipe(_svm, {"gamma": "scale"}, {"C": [0.1, 1.0, 10.0]}),
    "som": Recipe(_som, {"side": None, "epochs": 20}, {"side": [3, 5, 7]}),
    "cox": Recipe(_cox, {"penalty": "auto"}, {}),
}
