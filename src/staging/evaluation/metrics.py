"""Every score, for many weightings of the same rows at once, so that a bootstrap is one call."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from staging.core.arrays import Array, one_hot

type Name = tuple[str, ...]
MACRO_AUC: Name = ("auc", "macro")


def class_key(name: str) -> str:
    """A class's key among the metrics, where its own name could be taken for an average or a pair."""
    return f"class {name}" if name in ("macro", "micro") or "_vs_" in name or name.startswith("class ") else name


def pair_key(high: str, low: str) -> str:
    """The key of the AUC of one class against another."""
    return f"{class_key(high)}_vs_{class_key(low)}"


def ranked_totals(positive: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of positives and of negatives at each distinct score, highest first."""
    order = np.argsort(-score, kind="stable")
    starts = np.flatnonzero(np.r_[True, np.diff(score[order]) != 0])
    ordered = weights.take(order, axis=1)
    hits = ordered * positive[order]
    if len(starts) < len(score):
        hits, ordered = (np.add.reduceat(values, starts, axis=1) for values in (hits, ordered))
    return hits, ordered - hits


def roc_area(hits: Array, misses: Array) -> Array:
    """The AUC of each row of `ranked_totals`; NaN where a side is empty."""
    above = np.einsum("ij,ij->i", misses, hits.cumsum(axis=1)) - np.einsum("ij,ij->i", misses, hits) / 2
    return _ratio(above, hits.sum(axis=1) * misses.sum(axis=1))


def areas(positive: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """ROC AUC and average precision for each row of `weights`; NaN where a side is empty."""
    if not len(score):
        return np.full(len(weights), np.nan), np.full(len(weights), np.nan)
    hits, misses = ranked_totals(positive, score, weights)
    found, called = hits.cumsum(axis=1), (hits + misses).cumsum(axis=1)
    return roc_area(hits, misses), _ratio((hits * found / np.maximum(called, 1e-300)).sum(axis=1), found[:, -1])


def macro_auc(y: Array, probabilities: Array, weights: Array) -> Array:
    """The mean of the one-against-rest AUCs."""
    totals = (ranked_totals(y == code, score, weights) for code, score in enumerate(probabilities.T))
    return mean_of_known([roc_area(*found) for found in totals]) if len(y) else np.full(len(weights), np.nan)


def all_metrics(
    y: Array,
    probabilities: Array,
    predicted: Array,
    weights: Array,
    classes: Sequence[str],
    counts: Array | None = None,
) -> dict[Name, Array]:
    """Each metric, for each row of `weights` (weightings, samples). The confusion matrix adds up plain `counts`."""
    count, keys = len(classes), list(map(class_key, classes))
    truth = one_hot(y, count)
    roc, precision = zip(*(areas(y == code, probabilities[:, code], weights) for code in range(count)), strict=True)
    found: dict[Name, Array] = {MACRO_AUC: mean_of_known(roc)}
    found["auc", "micro"] = areas(truth.ravel(), probabilities.ravel(), np.repeat(weights, count, axis=1))[0]
    found |= {("auc", name): area for name, area in zip(keys, roc, strict=True)}
    for low, high in combinations(range(count), 2):
        pair = (y == low) | (y == high)
        share = probabilities[pair, high] / np.maximum(probabilities[pair][:, [low, high]].sum(axis=1), 1e-300)
        found["auc", pair_key(classes[high], classes[low])] = areas(y[pair] == high, share, weights[:, pair])[0]
    found["pr_auc", "macro"] = mean_of_known(precision)
    found |= {("pr_auc", name): area for name, area in zip(keys, precision, strict=True)}

    cells = one_hot(y * count + predicted, count**2)
    confusion = (weights @ cells).reshape(-1, count, count)
    counted = confusion if counts is None else (counts @ cells).reshape(confusion.shape)
    right, actual, called = (np.diagonal(confusion, axis1=1, axis2=2), confusion.sum(axis=2), confusion.sum(axis=1))
    total = weights.sum(axis=1)
    f1, sensitivity = _ratio(2 * right, actual + called), _ratio(right, actual)
    specificity = 1 - _ratio(called - right, total[:, None] - actual)
    found["accuracy",] = found["f1_micro",] = _ratio(right.sum(axis=1), total)
    found["f1_weighted",] = _ratio(np.nansum(f1 * actual, axis=1), total)
    found["f1_macro",] = mean_of_known(f1.T)
    found["balanced_accuracy",] = np.where((actual > 0).sum(axis=1) > 1, mean_of_known(sensitivity.T), np.nan)
    found["brier",] = _ratio(weights @ brier_losses(y, probabilities), total)
    for code, name in enumerate(keys):
        found["sensitivity", name], found["specificity", name] = sensitivity[:, code], specificity[:, code]
        found |= {("confusion", name, other): counted[:, code, at] for at, other in enumerate(keys)}
    return found


def brier_losses(y: Array, probabilities: Array) -> Array:
    """Each row's squared error, summed over classes; halved for two, as is the custom."""
    count = probabilities.shape[-1]
    return ((probabilities - one_hot(y, count)) ** 2).sum(axis=-1) / (2 if count == 2 else 1)


def concordance(time: Array, event: Array, risk: Array, weights: Array) -> Array:
    """Harrell's C: how often, of two people, the one known to convert first has the higher risk."""
    comparable = (time[event, None] < time) | ((time[event, None] == time) & ~event)
    agreeing = comparable * (np.sign(risk[event, None] - risk).astype(np.float32) + 1) / 2
    return _ratio(*(((weights[:, event] @ pairs) * weights).sum(axis=1) for pairs in (agreeing, comparable)))


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.full(np.broadcast(above, below).shape, np.nan), where=below > 1e-12)


def mean_of_known(values: Sequence[Array] | Array) -> Array:
    """The mean along the first axis of the values that are defined."""
    stacked = np.array(values)
    return _ratio(np.nansum(stacked, axis=0), (~np.isnan(stacked)).sum(axis=0))
