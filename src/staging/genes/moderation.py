"""Empirical Bayes for variances: each probe's estimate borrows from all the others (Smyth 2004)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, polygamma

from staging.core.arrays import Array

# As good as infinite, and still safe to compute with.
_MOST_DEGREES = 1e6
_LEAST_PROBES = 10


def prior(
    variances: Array, degrees: Array, trend: Array | None = None, known: Array | None = None
) -> tuple[Array, float]:
    """The scale and degrees of freedom of the true variances, by the moments of their logs.

    The log scale is linear in the columns of `trend`. Where the variances are ratios, `known` holds the degrees of
    freedom of the denominators.
    """
    if len(variances) < _LEAST_PROBES:
        return variances, 0
    logs, noise = np.log(variances) - _log_bias(degrees), _log_variance(degrees)
    if known is not None:
        logs, noise = logs + _log_bias(known), noise + _log_variance(known)
    trend = np.ones((len(logs), 1)) if trend is None else trend.astype(float)
    coefficients, _, rank, _ = np.linalg.lstsq(trend.T @ trend, trend.T @ logs)
    expected = trend @ coefficients
    excess = ((logs - expected) ** 2).sum() / (len(logs) - rank) - noise
    if excess <= polygamma(1, _MOST_DEGREES / 2):
        return np.exp(expected), _MOST_DEGREES
    strength = 2 * brentq(lambda half: polygamma(1, half) - excess, 1e-6, _MOST_DEGREES)
    return np.exp(expected + _log_bias(strength)), strength


def moderated(variances: Array, degrees: Array, trend: Array | None = None) -> tuple[Array, Array]:
    """The posterior variances, and their degrees of freedom."""
    scale, strength = prior(variances, degrees, trend)
    return (strength * scale + degrees * variances) / (strength + degrees), np.minimum(
        degrees + strength, degrees.sum()
    )


def level_curves(means: Array, knots: int = 5) -> Array:
    """A basis, of shape (probes, curves), of broken lines in the rank of each probe's mean."""
    place = np.empty(len(means), np.float32)
    # Ties keep their order, at a fifth of the time of a stable sort.
    order = np.argsort(means + 1e-13 * np.arange(len(means)))
    place[order] = (np.arange(len(means)) + 0.5) / len(means) * (knots - 1)
    return (1 - np.abs(place - np.arange(knots, dtype=np.float32)[:, None])).clip(0).T


def _log_bias(degrees: Array | float) -> Array:
    half = np.max(degrees) / 2 if np.ptp(degrees) == 0 else degrees / 2  # without gaps all are alike
    return digamma(half) - np.log(half)


def _log_variance(degrees: Array) -> float:
    distinct, counts = np.unique((degrees[:1] if np.ptp(degrees) == 0 else degrees).round(2), return_counts=True)
    return float(np.average(polygamma(1, distinct / 2), weights=counts))
