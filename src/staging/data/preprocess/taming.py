"""Taking the log of skewed markers, and limiting wild values."""

import numpy as np

from staging.core.arrays import Array

_LIMIT_SDS, _SDS_TO_THE_95TH = 3.0, 1.645
# On a scale from -1 to 1, on which a log-normal marker with a CV of a quarter has 0.2.
_SKEWED = 0.2
UNTAMED = (-np.inf, np.inf, np.nan)


def taming_of(values: Array) -> tuple[float, float, float]:
    """The lowest and highest value to allow a marker, after any log; and the offset of that log, or NaN for none.

    All three come from percentiles, so that the wild values have no say in them.
    """
    values = values[~np.isnan(values)].astype(float)
    if not len(values):
        return UNTAMED
    marks, offset = np.quantile(values, (0.05, 0.5, 0.95)), np.nan
    if marks[0] >= 0 and _skew(marks) > _SKEWED:
        proposed = 0.0 if marks[0] > 0 else float(np.quantile(values[values > 0], 0.1))
        if abs(_skew(np.log(marks + proposed))) < _skew(marks) - 1e-6:
            marks, offset = np.log(marks + proposed), proposed
    # Each side has its own SD. One without any, as below a score that is mostly zero, borrows the other's.
    sides = np.diff(marks) / _SDS_TO_THE_95TH
    below, above = np.where(sides > 0, sides, sides.max() or np.inf)
    return marks[1] - _LIMIT_SDS * below, marks[1] + _LIMIT_SDS * above, offset


def take_logs(values: Array, offsets: Array) -> None:
    """Log, in place, the columns that have an offset."""
    at = np.flatnonzero(~np.isnan(offsets))
    values[:, at] = np.log(np.maximum(values[:, at] + offsets[at], 1e-30))


def undo_log(values: Array, offset: float) -> Array:
    """One column's values in the marker's own units."""
    return values if np.isnan(offset) else np.exp(values) - offset


def _skew(marks: Array) -> float:
    return float((marks[0] + marks[2] - 2 * marks[1]) / max(marks[2] - marks[0], 1e-30))
