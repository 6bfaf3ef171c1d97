"""Small statistics shared by the checks, the comparisons and the gene lists."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from staging.core.arrays import Array, one_hot

CONFOUNDED_P = 0.01


def q_values(p: Array) -> Array:
    """Benjamini-Hochberg adjusted p values; an undefined test counts as p = 1."""
    p = np.nan_to_num(np.asarray(p, dtype=float), nan=1)
    falling, q = np.argsort(-p), np.empty(len(p))
    q[falling] = np.minimum.accumulate(p[falling] * len(p) / np.arange(len(p), 0, -1))
    return q


def ranks(values: Array) -> Array:
    """Ranks down the first axis, with ties averaged. `scipy.stats` would add most of a second to a command."""
    return pd.DataFrame(values).rank().to_numpy().reshape(values.shape)


def differs_by_class(column: pd.Series, y: Array) -> tuple[str, float]:
    """The name and p value of a t test, ANOVA or chi-square test of one variable across classes."""
    known = column.notna().to_numpy()
    column, y = column[known], pd.factorize(y[known])[0]
    if column.nunique() < 2 or y.max() < 1:
        return "", np.nan
    if not pd.api.types.is_numeric_dtype(column):
        codes, levels = pd.factorize(column)
        width = y.max() + 1
        return "chi-square", chi_square(
            np.bincount(codes * width + y, minlength=len(levels) * width).reshape(-1, width)
        )
    test = Regression(np.ones((len(y), 1)), one_hot(y, y.max() + 1)[:, 1:])
    return "t test" if y.max() == 1 else "ANOVA", float(test.fit(column.to_numpy(float)[:, None])["p"][0])


def chi_square(counts: Array) -> float:
    """The p value of Pearson's test of independence in a table with no empty row or column."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(chdtrc(np.prod(np.subtract(counts.shape, 1)), ((counts - expected) ** 2 / expected).sum()))


def nogueira_stability(times_selected: Array, resplits: int, candidates: int) -> float:
    """One for identical panels, about zero for random ones (Nogueira et al. 2018)."""
    share, density = times_selected / resplits, times_selected.sum() / resplits / candidates
    if resplits < 2 or not 0 < density < 1:
        return np.nan
    return float(1 - resplits / (resplits - 1) * (share * (1 - share)).sum() / candidates / (density * (1 - density)))


def orthonormal(design: Array) -> Array:
    """A basis of a design's columns, whatever their collinearity."""
    basis, singular, _ = np.linalg.svd(design, full_matrices=False)
    return basis[:, singular > 1e-6 * np.sqrt(len(design))]


class Regression:
    """Least squares of many responses on some `tested` columns, adjusted for others that include an intercept."""

    def __init__(self, adjusted: Array, tested: Array) -> None:
        self._adjusted = orthonormal(adjusted)
        residual = tested - self._adjusted @ (self._adjusted.T @ tested)
        self._tested = orthonormal(residual)
        self._degrees = len(tested) - self._adjusted.shape[1] - self._tested.shape[1]
        # False where the tested columns cannot be told apart from the adjustment, as when each batch is one class.
        self.identified = self._tested.shape[1] == tested.shape[1] and self._degrees > 0
        self._solver = np.linalg.pinv(residual) if self.identified else np.full((1, len(tested)), np.nan)
        self._last = self._solver[-1]

    def slopes(self, responses: Array) -> Array:
        """The coefficients of the tested columns, of shape (tested, responses)."""
        return self._solver @ responses

    def fit(self, responses: Array, missing: Array | int = 0) -> dict[str, Array]:
        """For each response: `p` of the F test and, for the last tested column, its `slope`, `error` and `correlation`.

        `spread` is the residual SD. Each `missing` value, filled with the mean, costs a degree of freedom.
        """
        centred = responses - responses.mean(axis=0)
        total = np.einsum("ij,ij->j", centred, centred)
        explained = ((self._tested.T @ centred) ** 2).sum(axis=0)
        left = total - ((self._adjusted.T @ centred) ** 2).sum(axis=0)
        degrees = self._degrees - missing + np.zeros(len(total))
        usable = (degrees > 0) & (left > 1e-9 * total + 1e-12) & (self._tested.shape[1] > 0)
        degrees = np.where(usable, degrees, np.nan)
        variance = np.maximum(left - explained, 1e-12 * left) / degrees
        slope = np.where(usable, self._last @ centred, np.nan)
        terms = max(self._tested.shape[1], 1)
        return {
            "p": fdtrc(terms, degrees, explained / terms / variance),
            "slope": slope,
            "error": np.sqrt(variance * (self._last @ self._last)),
            "spread": np.sqrt(variance),
            "degrees": degrees,
            "correlation": np.sign(slope) * np.sqrt(explained / np.where(usable, left, np.nan)),
        }
