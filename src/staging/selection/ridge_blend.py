"""A weighted average of ridge regressions on the best 1, 3, 10, ... features.

Nobody knows beforehand whether a signal lies in one gene or in thousands, and inner cross-validation on a few hundred
people is too noisy to choose. Averaging the candidates by their inner likelihood does better than choosing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from staging.core.arrays import Array, top
from staging.data.splits import fold_indices
from staging.selection.ranking import MOST_SCREENED, class_targets, ridge_weights

_SIZES = (1, 3, 10, 30, 100, 300, 1000)
# The ratio of noise to signal that each penalty expects.
_NOISE_RATIOS = (0.3, 3.0)
# The power of the likelihood. Candidates share their errors, so the full likelihood would trust the luckiest.
_TEMPERING = 0.2


@dataclass(frozen=True)
class Ridges:
    """The candidates of one fit: `weights` of shape (candidates, columns, classes) on some centred `columns`."""

    columns: Array
    mean: Array
    weights: Array

    @classmethod
    def fit(cls, x: Array, y: Array, f: Array) -> "Ridges":
        """Rank by the F statistics `f`, and by a mixed model, and fit the best of each ranking."""
        columns = top(f, MOST_SCREENED)
        x = x[:, columns]
        x -= (mean := x.mean(axis=0))
        count, targets = len(columns), class_targets(y)
        rankings = [(np.arange(count), targets), (top(mixed_model_statistics(x, targets), count), targets)]
        if y.max() > 1:  # stages that lie along a line need half the coefficients; if they do not, these get no weight
            trend = _trend_targets(y)
            rankings.append((top(np.abs(x.T @ trend[:, -1].astype(x.dtype)), count), trend))
        panels = [(ranking[:size], own) for size in _SIZES for ranking, own in rankings] + rankings[:1]
        weights = np.zeros((len(panels), len(_NOISE_RATIOS) + 1, count, y.max() + 1), dtype=np.float32)
        whole = discriminants(x, y)
        for found, (panel, own) in zip(weights, panels, strict=True):
            known = len(panel) == count and own is targets
            found[:, panel] = whole[:, panel] if known else discriminants(x[:, panel], y, own)
        return cls(columns, mean, weights.reshape(-1, *weights.shape[2:]))

    def scores(self, x: Array) -> Array:
        """Shape (candidates, rows, classes)."""
        return (x[:, self.columns] - self.mean) @ self.weights

    def blended(self, shares: Array, width: int) -> Array:
        """The weights of the average, for all `width` columns."""
        weights = np.zeros((width, self.weights.shape[2]), dtype=np.float32)
        weights[self.columns] = np.tensordot(shares, self.weights, 1)
        return weights


def cross_fitted(x: Array, y: Array, fold: Array, f: Array) -> tuple[list[Ridges], Array]:
    """The fit on all standardised rows, then those without each fold; and each row's scores from the latter.

    `f` holds the F statistics of the same fits.
    """
    fits, folds = [Ridges.fit(x, y, f[0])], fold_indices(fold)
    unseen = np.zeros((len(fits[0].weights), len(y), y.max() + 1))
    for (fit, validation), own in zip(folds, f[1:], strict=True):
        if len(np.unique(y[fit])) > y.max():
            fits.append(Ridges.fit(x[fit], y[fit], own))
        else:  # a fold that holds a whole class says nothing
            fits.append(Ridges(fits[0].columns, fits[0].mean, np.zeros_like(fits[0].weights)))
        unseen[:, validation] = fits[-1].scores(x[validation])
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


def discriminants(x: Array, y: Array, targets: Array | None = None) -> Array:
    """Ridge weights of centred columns, of shape (penalties, columns, classes)."""
    variance = max(float(np.einsum("ij,ij->", x, x)) / len(x), 1e-6)
    penalties = tuple(ratio * variance / len(x) for ratio in _NOISE_RATIOS)
    targets = class_targets(y) if targets is None else targets
    # The last has an infinite penalty: each feature counts alone, which suits those chosen for counting alone.
    return _as_contrasts(np.array([*ridge_weights(x, targets, penalties), x.T @ targets.astype(x.dtype) / len(x)]), y)


def mixed_model_statistics(x: Array, targets: Array) -> Array:
    """Each centred column's score test, given the samples' overall similarity (Kang et al. 2010).

    A gene that merely follows a large module loses rank, and one that adds something of its own gains.
    """
    wide = x.shape[1] > len(x)
    gram = x @ x.T if wide else x.T @ x
    penalty = max(float(np.trace(gram)) / len(x), 1e-6)
    gram[np.diag_indices_from(gram)] += penalty
    if wide:
        whitening = solve_triangular(np.linalg.cholesky(gram), np.eye(len(x), dtype=x.dtype), lower=True)
        x = whitening @ x
        effects, information = x.T @ (whitening @ targets.astype(x.dtype)), np.einsum("ij,ij->j", x, x)
    else:
        inverse = cho_solve(cho_factor(gram.astype(float)), np.eye(len(gram)))
        effects, information = inverse @ (x.T @ targets.astype(x.dtype)), 1 - penalty * inverse.diagonal()
    return (effects**2).sum(axis=1) / np.maximum(information, 1e-6)


def _trend_targets(y: Array) -> Array:
    """`class_targets` for classes whose means are evenly spaced along a line."""
    return np.outer(y - y.mean(), (np.arange(y.max() + 1) - y.mean()) * np.sqrt(np.bincount(y) / len(y)))


def _as_contrasts(values: Array, y: Array) -> Array:
    """From regression on `class_targets` to scores that differ between classes as log-odds do."""
    values = values / np.sqrt(np.maximum(np.bincount(y), 1))
    return values - values.mean(axis=-1, keepdims=True)
