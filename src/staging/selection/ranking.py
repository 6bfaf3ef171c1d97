"""Three ways to rank features: the F test, XGBoost's gain, and ridge elimination."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby, pairwise
from math import ceil

import numpy as np
from pydantic import Field
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_matrix

from staging.core.arrays import Array, generator, one_hot, take, top
from staging.core.device import Block, namespace, to_device, to_host
from staging.core.settings import Count, Section

MOST_SCREENED = 1000
_COLUMNS_A_BLOCK = 200


class Trees(Section):
    """The XGBoost ranker."""

    rounds: Count = 20
    depth: int = Field(default=2, ge=1, le=20)
    bins: int = Field(default=16, ge=2, le=1024)
    column_share: float = Field(default=0.1, gt=0, le=1)
    learning_rate: float = Field(default=0.2, gt=0, le=1)


def f_statistics(x: Array, y: Array, fold: Array) -> Array:
    """One-way ANOVA F of each column: first on all rows, then leaving out each fold. Shape (1 + folds, columns)."""
    order = np.argsort(fold, kind="stable")
    return f_statistics_of_blocks([to_device(take(x, order, slice(None)).T)], y[order], fold[order])


def f_statistics_of_blocks(blocks: Iterable[Block], y: Array, fold: Array) -> Array:
    """`f_statistics` from blocks of shape (columns, rows) on the device, with the rows in the order of their folds."""
    classes, folds = int(y.max()) + 1, int(fold.max()) + 1
    # Spare columns up to a multiple of eight make the product faster.
    by_cell, totals = to_device(one_hot(cell := fold * classes + y, 8 * ceil(folds * classes / 8))), []
    spans = [slice(*pair) for pair in pairwise(np.searchsorted(fold, range(folds + 1)).tolist())]
    for block in blocks:
        xp = namespace(block)
        by_cell = xp.asarray(by_cell, dtype=block.dtype)
        by_fold = xp.stack([xp.linalg.vecdot(block[:, span], block[:, span]) for span in spans])
        totals.append((to_host(block @ by_cell).T[: folds * classes], to_host(by_fold)))
    sums, squares = (np.concatenate(parts, axis=1) for parts in zip(*totals, strict=True))
    # Which folds each fit has.
    fits = np.vstack([np.ones(folds), 1 - np.eye(folds)]).astype(sums.dtype)
    cells = np.kron(fits, np.eye(classes, dtype=sums.dtype))
    sums, squares = (cells @ sums).reshape(folds + 1, classes, -1), fits @ squares
    counts = (cells @ np.bincount(cell, minlength=folds * classes).astype(sums.dtype)).reshape(-1, classes, 1)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    rows = counts.sum(axis=1)
    between = explained - sums.sum(axis=1) ** 2 / rows
    within = np.maximum(squares - explained, 1e-6 * squares + 1e-12)
    return np.maximum(between, 0) / within * (rows - classes) / (classes - 1)


def xgboost_gain(x: Array, y: Array, trees: Trees, seed: int) -> Array:
    """Each column's share of the total gain of a boosted classifier.

    XGBoost builds histograms of every column, sampled or not. So many columns are dealt into random blocks, which
    take the rounds in turn. Each column is still offered to `column_share` of the trees.
    """
    import xgboost

    classes = int(y.max()) + 1
    count = min(ceil(x.shape[1] / _COLUMNS_A_BLOCK), int(1 / trees.column_share), trees.rounds)
    blocks = list(map(np.sort, np.array_split(generator(seed, "blocks").permutation(x.shape[1]), count)))
    params = {
        **({"objective": "multi:softprob", "num_class": classes} if classes > 2 else {"objective": "binary:logistic"}),
        "max_depth": trees.depth,
        "max_bin": trees.bins,
        "colsample_bytree": min(trees.column_share * count, 1),
        "eta": trees.learning_rate,
        "min_child_weight": min(1, len(y) / 100),  # the default of 1 allows no split in a tiny cohort
        "nthread": 1,  # resplits run side by side, and a second OpenMP team beside torch's crashes macOS
        "verbosity": 0,
    }
    # XGBoost's own search for quantiles takes longer than its trees, so it is shown only those.
    places = np.unique(np.linspace(0, len(y) - 1, trees.bins, endpoint=False).astype(int))
    binned = partial(xgboost.QuantileDMatrix, max_bin=trees.bins, nthread=1)
    quantiles = np.sort(np.ascontiguousarray(x.T))[:, places].T
    matrices = [binned(_sparse(x[:, columns]), y, ref=binned(quantiles[:, columns])) for columns in blocks]
    gain, margin = np.zeros(x.shape[1]), None
    for turn, (at, rounds) in enumerate(groupby(number % count for number in range(trees.rounds))):
        matrices[at].set_info(base_margin=margin)
        booster = xgboost.Booster(params | {"seed": seed + turn}, [matrices[at]])
        for number, _ in enumerate(rounds):
            booster.update(matrices[at], number)
        margin = booster.predict(matrices[at], output_margin=True)
        found = booster.get_score(importance_type="total_gain")
        gain[blocks[at][[int(name[1:]) for name in found]]] += list(found.values())
    return gain / max(gain.sum(), 1e-12)


def _sparse(x: Array) -> csr_matrix:
    """Every value, zeros too, in the format that XGBoost bins a third faster than a plain array."""
    rows, columns = x.shape
    return csr_matrix((x.ravel(), np.tile(np.arange(columns), rows), np.arange(rows + 1) * columns), x.shape)


def class_targets(y: Array) -> Array:
    """Centred one-hot labels, scaled so that a rare class counts as much as a common one."""
    targets = one_hot(y, y.max() + 1)
    share = np.maximum(targets.mean(axis=0), 1 / len(y))
    return (targets - share) / np.sqrt(share)


def ridge_weights(x: Array, targets: Array, penalties: tuple[float, ...]) -> list[Array]:
    """Ridge coefficients of centred columns, for each penalty given per row."""
    wide = x.shape[1] > len(x)
    gram = (x @ x.T if wide else x.T @ x).astype(np.float64)
    right = targets if wide else x.T @ targets.astype(x.dtype)
    factors = (cho_factor(gram + penalty * len(x) * np.eye(len(gram)), check_finite=False) for penalty in penalties)
    solved = (cho_solve(factor, right, check_finite=False) for factor in factors)
    return [x.T @ solution.astype(x.dtype) if wide else solution for solution in solved]


def ridge_elimination(x: Array, targets: Array, penalty: float, size: int) -> Array:
    """Refit and drop the smaller half of the weights, down to some size; best first."""
    columns = np.arange(x.shape[1])
    while len(columns) > size:
        weights = ridge_weights(x[:, columns], targets, (penalty,))[0]
        columns = columns[top((weights**2).sum(axis=1), max(size, len(columns) // 2))]
    return columns
