"""Ridge logistic regression, which as a baseline must cope with every probe at once."""

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from staging.core.arrays import Array, generator, one_hot, softmax
from staging.data.splits import fold_indices, group_folds
from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Linear

_ROWS_TO_CHOOSE_PENALTY = 1200
_CELLS_BEYOND_CACHE = 50_000_000


class Logistic(RowsLearner):
    """With `C="auto"`, the penalty with the lowest log loss over three inner folds."""

    title: ClassVar[str] = "ridge logistic regression"
    defaults: ClassVar[dict[str, Any]] = {"C": "auto"}

    def fit_rows(self, training: Training, C: float | str, **params: Any) -> Linear:  # type: ignore[override]
        x, y = training.x, training.y
        large = x.size > _CELLS_BEYOND_CACHE and not params
        tolerance = 1e-3 if x.shape[1] > 200 else 1e-4
        params = {"max_iter": 300, "tol": tolerance, "warm_start": True, "random_state": 0} | params
        strength = _best_strength(training, params) if C == "auto" else float(C)
        if large:
            return _large_ridge(x, y, strength)
        return Linear.of(LogisticRegression(C=strength, **params).fit(x, y))


def _best_strength(training: Training, params: dict[str, Any]) -> float:
    """C is a prior on the weights, so on wide data a sample of the people can choose it."""
    rng, rows = generator(training.seed, "logistic"), len(training.y)
    if training.x.shape[1] > rows > _ROWS_TO_CHOOSE_PENALTY:
        training = training.rows(
            group_folds(training.y, training.groups, -(-rows // _ROWS_TO_CHOOSE_PENALTY), rng) == 0
        )
    x, y = training.x, training.y
    x = span_coordinates(x @ x.T) if x.shape[1] > len(x) else x
    grid = np.logspace(-1.5, 3.5, 6) * 30 / max(float((x * x).sum()), 1e-6) ** 0.5 / len(y) ** 0.5
    pairs = fold_indices(group_folds(y, training.groups, 3, rng))
    folds = [(LogisticRegression(**params), x[fit], y[fit], rest) for fit, rest in pairs if len(set(y[fit])) > y.max()]
    best, least = grid[0], np.inf
    for strength in grid:
        loss = 0.0
        for model, known, classes, validation in folds:
            logits = Linear.of(model.set_params(C=strength).fit(known, classes)).output(x[validation])
            loss -= np.log(softmax(logits)[np.arange(len(validation)), y[validation]] + 1e-12).sum()
        if loss >= least:  # lighter penalties would only overfit more, and they take the longest
            break
        best, least = strength, loss
    return float(best)


def span_coordinates(gram: Array) -> Array:
    """Rows in a basis of their own span, from their inner products. A ridge model on them is the same model."""
    # Centred rows span one dimension too few; the ridge on the diagonal fills it.
    return np.linalg.cholesky(gram + np.eye(len(gram), dtype=gram.dtype) * 1e-3 * max(gram.diagonal().mean(), 1))


def _large_ridge(x: Array, y: Array, strength: float) -> Linear:
    """The fit of `LogisticRegression`, with no copy of `x` and one matrix-vector product for each class contrast.

    BLAS multiplies a huge matrix by a few columns several times slower than by each in turn.
    """
    contrasts, truth = helmert(y.max() + 1), one_hot(y, y.max() + 1)
    penalty = (2 if len(contrasts) == 1 else 1) / strength / len(y)  # two classes share one set of weights there

    def loss(flat: Array) -> tuple[float, Array]:
        bias, weights = flat[: len(contrasts)], flat[len(contrasts) :].reshape(len(contrasts), -1)
        fitted = softmax((np.column_stack([x @ row for row in weights.astype(x.dtype)]) + bias) @ contrasts)
        errors = contrasts @ (fitted - truth).T / len(y)
        gradient = np.array([row @ x for row in errors.astype(x.dtype)]) + penalty * weights
        value = penalty / 2 * (weights**2).sum() - np.log((fitted * truth).sum(axis=1) + 1e-300).mean()
        return value, np.r_[errors.sum(axis=1), gradient.ravel()]

    start = np.r_[contrasts @ np.log(truth.mean(axis=0)), np.zeros(len(contrasts) * x.shape[1])]
    flat = minimize(loss, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-3, "maxiter": 300}).x
    return Linear(flat[len(contrasts) :].reshape(len(contrasts), -1).T @ contrasts, flat[: len(contrasts)] @ contrasts)
