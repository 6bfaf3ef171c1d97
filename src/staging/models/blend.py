"""The most accurate model: an average of diverse learners over all features."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from staging.core.arrays import Array, generator, top
from staging.data.splits import fold_indices, group_folds
from staging.data.training import Training
from staging.models.base import Fitted, RowsLearner
from staging.models.logistic import span_coordinates
from staging.models.predictors import Blended, Forest
from staging.models.predictors.blend import shapes
from staging.models.random_forest import RandomForest
from staging.models.xgboost import Xgboost
from staging.selection.ranking import f_statistics
from staging.selection.ridge_blend import blend_shares, cross_fitted, discriminants

_FOLDS, _TREE_INPUTS = 5, 300
# Each kind of trees is one candidate beside dozens of ridge regressions, so it starts with the weight of several.
_TREE_PRIOR = 5.0
_TREES: tuple[tuple[RowsLearner, dict[str, Any]], ...] = (
    (Xgboost(), {"learning_rate": 0.1, "colsample_bytree": 0.2, "max_bin": 16}),
    (RandomForest(), {"min_samples_leaf": 2}),
)


class Blend(RowsLearner):
    """Every candidate is weighted by its likelihood on inner folds, in which all ranking is repeated."""

    title: ClassVar[str] = (
        "an average of ridge regressions on all features and on the best 1 to 1,000, additive models of all "
        "features, gradient-boosted trees and a random forest, weighted by cross-validation within the training rows"
    )
    defaults: ClassVar[dict[str, Any]] = {"trees": 60}

    def fit_rows(self, training: Training, trees: int) -> Fitted:  # type: ignore[override]
        mean, spread = training.x.mean(axis=0), np.maximum(training.x.std(axis=0), 1e-6)
        z, y = ((training.x - mean) / spread).astype(np.float32, copy=False), training.y
        fold = group_folds(y, training.groups, _FOLDS, generator(training.seed, "blend"))
        folds = [pair for pair in fold_indices(fold) if len(np.unique(y[pair[0]])) == training.classes]
        f = f_statistics(z, y, fold)
        (ridges, *_), sparse = cross_fitted(z, y, fold, f)
        dense, centres, dense_unseen = map(
            np.array, zip(*(_dense(shape, y, folds) for shape in shapes(z)), strict=True)
        )
        standardised, grown = replace(training, x=z), np.zeros((len(_TREES), *sparse.shape[1:]))
        for fit, validation in folds:
            at = top(f[1 + fold[validation[0]]], _TREE_INPUTS)
            for scores, forest in zip(grown, _grown(standardised, fit, at, trees), strict=True):
                scores[validation] = forest.output(z[np.ix_(validation, at)])

        unseen = np.concatenate([sparse, *dense_unseen, grown])
        shares = blend_shares(unseen, y, np.r_[np.ones(len(unseen) - len(grown)), np.full(len(grown), _TREE_PRIOR)])
        of_sparse, of_dense, of_trees = np.split(shares, [len(sparse), -len(grown)])
        weights = np.einsum("sk,skic->sic", of_dense.reshape(dense.shape[:2]), dense).astype(np.float32)
        weights[0] += ridges.blended(of_sparse, z.shape[1])
        at, bias = top(f[0], _TREE_INPUTS), -np.einsum("si,sic->c", centres, weights)
        forests = _grown(standardised, np.arange(len(y)), at, trees)
        predictor = Blended(mean, spread, weights, bias, at, forests, of_trees.tolist())
        return Fitted(predictor, unseen=(np.tensordot(shares, unseen, 1), y, training.weights))


def _dense(shape: Array, y: Array, folds: list[tuple[Array, Array]]) -> tuple[Array, Array, Array]:
    """Ridge regressions on one shape of every feature: their weights, its mean, and the scores of unseen rows."""
    centre = shape.mean(axis=0)
    shape = shape - centre
    weights = discriminants(shape, y)
    rows = span_coordinates(shape @ shape.T) if shape.shape[1] > len(shape) else shape
    unseen = np.zeros((len(weights), len(y), weights.shape[2]))
    for fit, validation in folds:
        mean = rows[fit].mean(axis=0)
        unseen[:, validation] = (rows[validation] - mean) @ discriminants(rows[fit] - mean, y[fit])
    return weights, centre, unseen


def _grown(training: Training, rows: Array, columns: Array, trees: int) -> list[Forest]:
    part = replace(training, x=training.x[:, columns]).rows(rows)
    fits: list[Any] = [kind.fit_rows(part, **kind.defaults | own | {"n_estimators": trees}) for kind, own in _TREES]
    return [fit.predictor.for_storage() for fit in fits]
