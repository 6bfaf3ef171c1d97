"""Telling logged expression from intensities and counts, and a zero that is a value from one that marks a gap."""

import numpy as np

from staging.core.arrays import Array, column_means

# No log2 array or log-CPM value comes near this.
_LARGEST_LOG = 50
# How fast the SD grows with the mean: not at all on a log scale, and in proportion on a linear one.
_LOGGED_GROWTH, _UNLOGGED_GROWTH = 0.45, 0.7
_LEAST_ROWS, _LEAST_COLUMNS = 5, 20


def kind_of(sample: Array) -> tuple[str, bool]:
    """Whether values of shape (samples, features) are `log`, `intensity` or `counts`, and whether that is sure."""
    values = np.sort(sample[~np.isnan(sample)])
    if not (positive := values[values > 0]).size:
        return "log", True
    low, middle, upper, high = _quantiles(values, 0.01, 0.5, 0.95, 0.995)
    if low < 0:
        skewed = high - middle > 2 * (middle - low)
        return "intensity" if upper > _LARGEST_LOG and skewed else "log", True
    # Estimated counts are whole for genes with one transcript, and filtering removes the lowest.
    whole, least = np.mean(positive == np.floor(positive)), _quantiles(positive, 0.01)[0]
    if (whole > 0.9 and least <= 5 and high > 20) or (whole > 0.2 and least <= 20 and high > 2 * _LARGEST_LOG):
        return "counts", True
    if high > _LARGEST_LOG:
        return "intensity", True
    growth = _growth_of_spread(sample)
    kind = "intensity" if growth > (_LOGGED_GROWTH + _UNLOGGED_GROWTH) / 2 else "log"
    return kind, not _LOGGED_GROWTH < growth < _UNLOGGED_GROWTH


def zeros_are_gaps(sample: Array, kind: str) -> bool:
    """Whether zeros stand for "not quantified": they lie far below all else, or turn up in abundant features."""
    zero = sample == 0
    if kind == "counts" or not zero.any() or (sample < 0).any() or not (sample > 0).any():
        return False
    if sample[sample > 0].min() > (5 if kind == "log" else 100):
        return True
    usual = zero.mean(axis=0) < 0.5
    if kind == "log" or usual.sum() < _LEAST_COLUMNS:
        return False
    level = column_means(np.where(zero, np.nan, sample))
    return bool(zero[:, usual & (level >= np.quantile(level[usual], 0.75))].mean() > 0.02)


def _quantiles(ordered: Array, *shares: float) -> Array:
    """One sort is several times faster than `np.quantile`'s partitions."""
    return ordered[np.round(np.multiply(shares, len(ordered) - 1)).astype(int)]


def _growth_of_spread(sample: Array) -> float:
    """The slope of log SD on log mean among the higher features; zero where their means are too alike to tell."""
    mean = column_means(sample)
    spread = np.sqrt(column_means((sample - mean) ** 2))
    mean, spread = mean[spread > 0], spread[spread > 0]
    if len(sample) < _LEAST_ROWS or len(mean) < _LEAST_COLUMNS:
        return 0
    middle, upper, top = np.quantile(mean, (0.5, 0.7, 0.9))
    if middle <= 0 or top < 3 * middle:
        return 0
    bands = ((mean >= middle) & (mean <= upper), mean >= top)
    lower, higher = (np.log([np.median(spread[band]), np.median(mean[band])]) for band in bands)
    return float((higher[0] - lower[0]) / (higher[1] - lower[1]))
