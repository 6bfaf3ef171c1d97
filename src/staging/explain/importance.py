"""Which features a model leans on, and which way."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, correlations, generator
from staging.core.statistics import ranks
from staging.data.preprocess.transform import Transform
from staging.evaluation.metrics import brier_losses
from staging.models.predictors import Classifier

_ENOUGH_SWAPS, _MOST_REPEATS = 500, 3
_MOST_ROWS, _ROWS_TO_RANK = 300, 60
_MOST_CURVES, _GRID_POINTS = 12, 15


def permutation_importance(
    classifier: Classifier, x: Array, y: Array, donors: Array, input_features: Sequence[str], seed: int
) -> dict[str, float]:
    """The rise in held-out Brier score when a feature takes other people's values.

    The values come from training rows (`donors`), so that it works on a fold of two people.
    """
    rng = generator(seed, "importance")
    before = brier_losses(y, classifier.probabilities(x)).mean()
    repeats = min(ceil(_ENOUGH_SWAPS / len(x)), _MOST_REPEATS)
    x, y = np.tile(x, (repeats, 1)), np.tile(y, repeats)
    others, names = donors[rng.integers(len(donors), size=len(x))], np.array(input_features, dtype=object)
    features, after = list(dict.fromkeys(input_features)), []
    for chunk in column_chunks(x.size // 4, len(features), least=1):
        # A row's variants lie together, which trees walk faster.
        swapped = np.stack([np.where(names == name, others, x) for name in features[chunk]], axis=1)
        probabilities = classifier.probabilities(swapped.reshape(-1, x.shape[1])).reshape(*swapped.shape[:2], -1)
        after += brier_losses(y, probabilities.swapaxes(0, 1)).mean(axis=1).tolist()
    return {name: loss - float(before) for name, loss in zip(features, after, strict=True)}


def partial_dependence(classifier: Classifier, x: Array, column: int, grid: Array) -> Array:
    """The mean probability of each class when everyone is given each value of one input."""
    x = x[:: max(1, len(x) // _MOST_ROWS)]
    varied = np.tile(x, (len(grid), 1))
    varied[:, column] = np.repeat(grid, len(x))
    return classifier.probabilities(varied).reshape(len(grid), len(x), -1).mean(axis=1)


def dependence_curves(classifier: Classifier, transform: Transform, x: Array) -> dict[str, Array]:
    """For the numeric inputs that matter most: values in their own units, beside the mean probabilities at them."""
    swapped = permutation_importance(classifier, *_own_labels(classifier, x), x, transform.inputs, 0)
    curves = {}
    for name in sorted(swapped, key=swapped.__getitem__, reverse=True)[:_MOST_CURVES]:
        column = transform.inputs.index(name)
        values = x[:, column]
        low, high = values.mean() + np.array([-2, 2]) * values.std()
        grid = np.unique(values) if transform.discrete[column] else np.linspace(low, high, _GRID_POINTS)
        shown = grid = grid[(grid >= values.min()) & (grid <= values.max())]
        if name in transform.features:
            shown = transform.in_own_units(transform.features.index(name), grid)
        curves[name] = np.column_stack([shown, partial_dependence(classifier, x, column, grid)])
    return curves


def _own_labels(classifier: Classifier, x: Array) -> tuple[Array, Array]:
    """A few rows, with the classes that the model gives them."""
    some = x[:: max(1, len(x) // _ROWS_TO_RANK)]
    return some, classifier.probabilities(some).argmax(axis=1)


def consistency(by_split: pd.DataFrame) -> float:
    """The mean Spearman correlation between the importances of two resplits (columns)."""
    count = by_split.shape[1]
    if count < 2 or len(by_split) < 3:
        return np.nan
    ranked = ranks(by_split.fillna(0).to_numpy())
    return float((correlations(ranked, ranked).sum() - count) / (count * (count - 1)))
