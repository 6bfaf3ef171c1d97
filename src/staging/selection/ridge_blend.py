"""A weighted average of ridge regressions on the best 1, 3, 10, ... features.

Nobody knows beforehand whether a signal lies in one gene or in thousands, and inner cross-validation on a few hundred
people is too noisy to choose. Averaging the candidates by their inner likelihood does better than choosing.
"""

from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array, take, top
from staging.core.device import Block, batched, inverted, namespace, solve_positive, to_host, whitened
from staging.data.splits import fold_indices
from staging.selection.ranking import MOST_SCREENED, class_targets

_SIZES = (1, 3, 10, 30, 100, 300)
# The ratio of noise to signal that each penalty expects.
_NOISE_RATIOS = (0.3, 3.0)
# The power of the likelihood. Candidates share their errors, so the full likelihood would trust the luckiest.
_TEMPERING = 0.2


@dataclass(frozen=True)
class Ridges:
    """The candidates of one fit: `weights` of shape (columns, candidates, classes) on some centred `columns`."""

    columns: Array
    mean: Array
    weights: Array

    def scores(self, x: Array, rows: Array) -> Array:
        """Shape (candidates, rows, classes)."""
        scores = (take(x, rows, self.columns) - self.mean) @ self.weights.reshape(len(self.columns), -1)
        return scores.reshape(len(rows), *self.weights.shape[1:]).transpose(1, 0, 2)

    def blended(self, shares: Array, width: int) -> Array:
        """The weights of the average, for all `width` columns."""
        weights = np.zeros((width, self.weights.shape[2]), dtype=np.float32)
        weights[self.columns] = shares.astype(self.weights.dtype) @ self.weights
        return weights


def cross_fitted(x: Array, y: Array, fold: Array, f: Array) -> tuple[list[Ridges], Array]:
    """The fit on all standardised rows, then those without each fold; and each row's scores from the latter.

    `f` holds the F statistics of the same fits, by which each screens the columns.
    """
    x, folds = np.asfortranarray(x), fold_indices(fold)
    screens, problems = [], []
    for rows, own in zip([np.arange(len(y)), *(fit for fit, _ in folds)], f, strict=True):
        known = take(x, rows, columns := top(own, MOST_SCREENED))
        known -= (mean := known.mean(axis=0))
        screens.append((columns, mean))
        problems.append((known.T, *(part.astype(x.dtype) for part in _targets(y[rows], y.max() + 1))))
    fits = [Ridges(*screen, weights) for screen, weights in zip(screens, batched(_candidates, problems), strict=True)]
    unseen = np.zeros((fits[0].weights.shape[1], len(y), y.max() + 1))
    for (_, validation), fit in zip(folds, fits[1:], strict=True):
        unseen[:, validation] = fit.scores(x, validation)
    return fits, unseen


def blend_shares(unseen: Array, y: Array, prior: Array | float = 1.0) -> Array:
    """The factor of each candidate in the average, from their scores (candidates, rows, classes) on unseen rows."""
    truth = _as_contrasts(class_targets(y), y)
    scores = unseen - unseen.mean(axis=2, keepdims=True)
    scores = (scores - scores.mean(axis=1, keepdims=True)).reshape(len(scores), -1)
    lengths = np.maximum(np.linalg.norm(scores, axis=1), 1e-9)
    r = scores @ truth.ravel() / lengths / np.linalg.norm(truth)
    likelihood = -len(y) * y.max() / 2 * np.log(np.maximum(1 - r * np.abs(r), 1e-6))
    shares = prior * np.exp(_TEMPERING * (likelihood - likelihood.max())) * (lengths > 1e-9)
    return shares / max(shares.sum(), 1e-300) * np.sqrt(scores.shape[1]) / lengths


def discriminants(x: Array, y: Array) -> Array:
    """Ridge weights of centred columns, of shape (penalties, columns, classes)."""
    contrasts = _as_contrasts(class_targets(y), y).astype(x.dtype)
    return _ridges(x.T[None], _gram(x.T[None]), contrasts[None])[0].transpose(1, 0, 2)


def mixed_model_statistics(x: Block, gram: Block, targets: Block) -> Block:
    """Each centred column's score test, given the samples' overall similarity (Kang et al. 2010).

    A gene that merely follows a large module loses rank, and one that adds something of its own gains.
    """
    xp, (_, columns, rows) = namespace(x), x.shape
    penalty = _variance(gram, rows)
    if columns > rows:
        both = whitened(gram, xp.concat([x, targets.mT], axis=1), penalty)
        x, targets = both[:, :columns], both[:, columns:].mT
        effects, information = x @ targets, xp.linalg.vecdot(x, x)
    else:
        inverse = inverted(gram, penalty)
        effects, information = inverse @ (x @ targets), 1 - penalty[:, None] * xp.einsum("bii->bi", inverse)
    return (effects**2).sum(axis=2) / information.clip(min=1e-6)


def _candidates(x: Block, targets: Block, contrasts: Block) -> Array:
    """The `Ridges.weights` of a batch, from `x` of shape (fits, columns, rows) in order of F, and `_targets`."""
    xp, gram, (fits, count, _) = namespace(x), _gram(x), x.shape
    each, by_f = xp.arange(fits, device=x.device)[:, None], xp.arange(count, device=x.device)[None]
    rankings = [(by_f, 0), (xp.argsort(-mixed_model_statistics(x, gram, targets), stable=True), 0)]
    if contrasts.shape[1] > 1:
        rankings.append((xp.argsort(-abs(x @ contrasts[:, 1, :, -1:])[..., 0], stable=True), 1))
    shape = (fits, count, len(_SIZES) * len(rankings) + 1, len(_NOISE_RATIOS) + 1, targets.shape[2])
    weights = xp.zeros(shape, dtype=x.dtype, device=x.device)
    whole = [_ridges(x, gram, contrasts[:, kind]) for kind in range(1 + (len(rankings) > 2 and count <= _SIZES[-1]))]
    for number, (ranking, kind) in enumerate(rankings):
        ranked = x[each, ranking[:, : max([0, *(size for size in _SIZES if size < count)])]]
        nested = ranked @ ranked.mT if ranked.shape[1] <= ranked.shape[2] else None
        for at, size in zip(range(number, shape[2], len(rankings)), _SIZES, strict=False):
            if size < count:
                panel = ranked[:, :size]
                own = _gram(panel) if nested is None else nested[:, :size, :size]
                weights[:, :, at][each, ranking[:, :size]] = _ridges(panel, own, contrasts[:, kind])
            else:
                weights[:, :, at] = whole[kind]
    weights[:, :, -1] = whole[0]
    return to_host(weights).reshape(fits, count, -1, shape[-1])


def _ridges(x: Block, gram: Block, contrasts: Block) -> Block:
    """Weights of shape (fits, columns, penalties, classes)."""
    (_, columns, rows), products = x.shape, x @ contrasts
    step, right = _variance(gram, rows), contrasts if columns > rows else products
    solved = [solve_positive(gram, right, ratio * step) for ratio in _NOISE_RATIOS]
    # The last has an infinite penalty: each feature counts alone, which suits those chosen for counting alone.
    return namespace(x).stack([*(x @ one if columns > rows else one for one in solved), products / rows], axis=2)


def _gram(x: Block) -> Block:
    """Inner products of the rows or of the columns, whichever are fewer."""
    return x.mT @ x if x.shape[1] > x.shape[2] else x @ x.mT


def _variance(gram: Block, rows: int) -> Block:
    return (namespace(gram).einsum("bii->b", gram) / rows).clip(min=1e-6)


def _targets(y: Array, classes: int) -> tuple[Array, Array]:
    """`class_targets`; and as contrasts, those and the trend's. Rows that lack a class say nothing.

    Stages that lie along a line need half the coefficients. If they do not, the trend gets no weight.
    """
    if len(np.unique(y)) < classes:
        return np.zeros((len(y), classes)), np.zeros((1 + (classes > 2), len(y), classes))
    kinds = [class_targets(y), *([_trend_targets(y)] if classes > 2 else [])]
    return kinds[0], _as_contrasts(np.array(kinds), y)


def _trend_targets(y: Array) -> Array:
    """`class_targets` for classes whose means are evenly spaced along a line."""
    return np.outer(y - y.mean(), (np.arange(y.max() + 1) - y.mean()) * np.sqrt(np.bincount(y) / len(y)))


def _as_contrasts(values: Array, y: Array) -> Array:
    """From regression on `class_targets` to scores that differ between classes as log-odds do."""
    values = values / np.sqrt(np.maximum(np.bincount(y), 1))
    return values - values.mean(axis=-1, keepdims=True)
