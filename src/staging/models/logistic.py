"""Ridge logistic regression, which as a baseline must cope with every probe at once."""

from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from staging.core.arrays import Array, column_chunks, generator, one_hot, softmax
from staging.data.splits import fold_indices, group_folds
from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Linear

_ROWS_TO_CHOOSE_PENALTY = 1200
_ROWS_FOR_THE_UNIT = 50
_CELLS_BEYOND_CACHE = 50_000_000


class Logistic(RowsLearner):
    """With `C="auto"`, the penalty with the lowest log loss over three inner folds."""

    title: ClassVar[str] = "ridge logistic regression"
    defaults: ClassVar[dict[str, Any]] = {"C": "auto"}

    def fit_rows(self, training: Training, C: float | str, **params: Any) -> Linear:  # type: ignore[override]
        x, y = training.x, training.y
        large = x.dtype == np.int8 or (x.size > _CELLS_BEYOND_CACHE and not params)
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
    if x.shape[1] > len(x) or x.dtype == np.int8:
        blocks = (x[:, chunk].astype(np.float32) for chunk in column_chunks(len(x), x.shape[1], least=len(x)))
        x = span_coordinates(reduce(np.add, (block @ block.T for block in blocks)))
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
    """The fit of `LogisticRegression`, with no copy of `x`, and one pass over it for each step."""
    unit = max(float(x[:_ROWS_FOR_THE_UNIT].std()), 1e-6)  # so that the tolerance means the same on any scale
    contrasts, truth = helmert(y.max() + 1), one_hot(y, y.max() + 1)
    # Two classes share one set of weights there.
    penalty = (2 if len(contrasts) == 1 else 1) / float(strength) / len(y) / unit**2

    def loss(flat: Array) -> tuple[float, Array]:
        bias, weights = flat[: len(contrasts)], flat[len(contrasts) :].reshape(len(contrasts), -1)
        value, gradient, sums = penalty / 2 * (weights**2).sum(), penalty * weights.astype(np.float32), 0 * bias
        weights = weights.astype(np.float32) / unit
        for rows in column_chunks(x.shape[1], len(x), least=16):
            block = x[rows].astype(np.float32, copy=False)
            # BLAS multiplies a wide matrix by a few columns slower than by each in turn.
            fitted = softmax((np.column_stack([block @ row for row in weights]) + bias) @ contrasts)
            errors = contrasts @ (fitted - truth[rows]).T / len(y)
            for own, row in zip(gradient, errors.astype(np.float32) / unit, strict=True):
                own += row @ block
            sums += errors.sum(axis=1)
            value -= np.log((fitted * truth[rows]).sum(axis=1) + 1e-300).sum() / len(y)
        return value, np.r_[sums, gradient.ravel()]

    start = np.r_[contrasts @ np.log(truth.mean(axis=0)), np.zeros(len(contrasts) * x.shape[1])]
    flat = minimize(loss, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-3, "maxiter": 300}).x
    weights = flat[len(contrasts) :].reshape(len(contrasts), -1) / unit
    return Linear(weights.T @ contrasts, flat[: len(contrasts)] @ contrasts)
