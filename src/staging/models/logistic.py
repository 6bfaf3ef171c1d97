"""Ridge logistic regression, which as a baseline must cope with every probe at once."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from staging.core.arrays import Array, column_chunks, generator, one_hot, softmax
from staging.data.splits import group_folds
from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Linear

_ROWS_TO_CHOOSE_PENALTY = 1200
_ROWS_FOR_THE_UNIT = 50
_CELLS_BEYOND_CACHE, _WIDE = 50_000_000, 200


class Logistic(RowsLearner):
    """With `C="auto"`, the penalty with the lowest log loss over three inner folds."""

    title: ClassVar[str] = "ridge logistic regression"
    defaults: ClassVar[dict[str, Any]] = {"C": "auto"}

    def fit_rows(self, training: Training, C: float | str, **params: Any) -> Linear:  # type: ignore[override]
        x, y = training.x, training.y
        large = x.dtype == np.int8 or ((x.size > _CELLS_BEYOND_CACHE or x.shape[1] > _WIDE) and not params)
        strength = _best_strength(training, params) if C == "auto" else float(C)
        if large:
            return next(_ridge_path(x, y, np.ones((1, len(y)), dtype=bool), [strength], 1e-3))[0]
        return Linear.of(_estimator(x, params).set_params(C=strength).fit(x, y))


def _estimator(x: Array, params: dict[str, Any]) -> LogisticRegression:
    tolerance = 1e-3 if x.shape[1] > _WIDE else 1e-4
    return LogisticRegression(**{"max_iter": 300, "tol": tolerance, "warm_start": True, "random_state": 0} | params)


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
    fold = group_folds(y, training.groups, 3, rng)
    known = np.array([rows for number in np.unique(fold) if len(set(y[rows := fold != number])) > y.max()])
    best, least = grid[0], np.inf
    if not len(known):
        return float(best)
    path = _estimator_path(x, y, known, grid, params) if params else _ridge_path(x, y, known, grid, 1e-4)
    for strength, fits in zip(grid, path, strict=True):
        pairs = ((softmax(fit.output(x[rows])), y[rows]) for fit, rows in zip(fits, ~known, strict=True))
        loss = -sum(np.log(fitted[np.arange(len(own)), own] + 1e-12).sum() for fitted, own in pairs)
        if loss >= least:  # lighter penalties would only overfit more, and they take the longest
            break
        best, least = strength, loss
    return float(best)


def span_coordinates(gram: Array) -> Array:
    """Rows in a basis of their own span, from their inner products. A ridge model on them is the same model."""
    # Centred rows span one dimension too few; the ridge on the diagonal fills it.
    return np.linalg.cholesky(gram + np.eye(len(gram), dtype=gram.dtype) * 1e-3 * max(gram.diagonal().mean(), 1))


def _estimator_path(
    x: Array, y: Array, known: Array, strengths: Iterable[float], params: dict[str, Any]
) -> Iterator[list[Linear]]:
    """For each strength, a fit on the rows of each mask in `known`."""
    folds = [(_estimator(x, params), x[rows], y[rows]) for rows in known]
    for strength in strengths:
        yield [Linear.of(model.set_params(C=strength).fit(*rows)) for model, *rows in folds]


def _ridge_path(
    x: Array, y: Array, known: Array, strengths: Iterable[float], tolerance: float
) -> Iterator[list[Linear]]:
    """`_estimator_path` with no parameters, as one search, with no copy of `x` and one pass over it for each step."""
    unit = max(float(x[:_ROWS_FOR_THE_UNIT].std()), 1e-6)  # so that the tolerance means the same on any scale
    contrasts, truth = helmert(y.max() + 1), one_hot(y, y.max() + 1).T
    counts = known.sum(axis=1)[:, None, None]
    shares = known[:, None] / counts
    # Shape (fits, contrasts, 1 + columns), with the bias first.
    found = np.pad(contrasts @ np.log((shares * truth).sum(axis=2, keepdims=True)), ((0, 0), (0, 0), (0, x.shape[1])))

    def loss(flat: Array, penalty: Array) -> tuple[float, Array]:
        bias, weights = np.split(flat.reshape(found.shape), [1], axis=2)
        value, gradient = (penalty / 2 * weights**2).sum(), np.concatenate([0 * bias, penalty * weights], axis=2)
        weights = (weights / unit).astype(np.float32).reshape(-1, x.shape[1])
        for rows in column_chunks(x.shape[1], len(x), least=16):
            block = x[rows].astype(np.float32, copy=False)
            # BLAS multiplies a wide matrix by a few columns slower than by each in turn.
            logits = contrasts.T @ (np.reshape([block @ row for row in weights], (*bias.shape[:2], -1)) + bias)
            logits -= logits.max(axis=1, keepdims=True)
            logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
            value -= (logits * truth[:, rows] * shares[..., rows]).sum()
            errors = contrasts @ (np.exp(logits) - truth[:, rows]) * shares[..., rows]
            gradient[..., 0] += errors.sum(axis=2)
            errors = (errors / unit).astype(np.float32).reshape(len(weights), -1)
            gradient[..., 1:] += np.reshape([row @ block for row in errors], (*bias.shape[:2], -1))
        return value, gradient.ravel()

    for strength in strengths:
        # Two classes share one set of weights in scikit-learn.
        penalty = (2 if len(contrasts) == 1 else 1) / float(strength) / counts / unit**2
        limits = {"gtol": tolerance, "maxiter": 300}
        found = minimize(loss, found.ravel(), (penalty,), "L-BFGS-B", jac=True, options=limits).x.reshape(found.shape)
        yield [Linear(own[:, 1:].T @ contrasts / unit, own[:, 0] @ contrasts) for own in found]
