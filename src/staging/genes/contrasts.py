"""Tests of differences between classes that hold with hidden factors, unequal spread and skewed values."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtri, ndtr, ndtri, stdtr, stdtrit

from staging.core.arrays import Array
from staging.core.statistics import orthonormal
from staging.genes.hidden_factors import null_spread, shared_shift
from staging.genes.linear_model import LinearModel, Sums
from staging.genes.moderation import level_curves, moderated, prior

_PROBES_FOR_A_TREND = 50
_OWN_SPREAD_P = 0.01
_SMALLEST_P = 1e-300
_DEGREES_TO_EXPAND, _MOST_EXPANDED = 5, 3


class Tested(NamedTuple):
    """One contrast in every probe."""

    estimate: Array
    error: Array
    degrees: Array
    p: Array


class ModeratedTests:
    """Moderated t tests of fitted probes.

    With `factors`, even if there are none, what most probes share is taken out of each effect. That assumes that
    most probes do not differ.
    """

    def __init__(self, model: LinearModel, sums: Sums, counted: bool, factors: Array | None = None) -> None:
        self._model, self._sums, self._allow = model, sums, factors is not None
        squares = sums.squares_left if self._allow else sums.squares
        sizes = model.classes.sum(axis=0)[:, None]
        self._scarcity = sizes / np.maximum(sums.counts, 1)
        degrees = model.class_degrees(np.empty((len(model.classes), 0)) if factors is None else factors)[:, None]
        degrees = np.maximum(degrees * (sums.counts - 1) / np.maximum(sizes - 1, 1), 1e-3)
        pooled = np.maximum(squares.sum(axis=0) / degrees.sum(axis=0), 1e-12)
        trend = self._curves if counted and len(pooled) >= _PROBES_FOR_A_TREND else None
        self._variance, self._degrees = moderated(pooled, degrees.sum(axis=0).clip(0.5), trend)
        self._ratios, self._ratio_degrees = _class_ratios(squares, degrees)

    def test(self, number: int, weights: Array) -> Tested:
        """Test one of the fitted contrasts."""
        sums = self._sums
        shares = (self._model.classes.T @ weights**2)[:, None] * self._scarcity
        parts = shares * self._ratios
        unit, estimate = np.maximum(parts.sum(axis=0), shares.sum(axis=0)), sums.effects[number]
        # Satterthwaite's rule: ratios add uncertainty as far as the contrast leans on classes out of their proportion.
        lean = parts / parts.sum(axis=0) - sums.counts / sums.counts.sum(axis=0)
        degrees = 1 / (1 / self._degrees + (lean**2 / self._ratio_degrees).sum(axis=0))
        variance = unit * self._variance
        if self._allow:
            estimate, variance = self._without_shared_shift(estimate, variance)
        z = _normal_scores(estimate / np.sqrt(variance), degrees)
        widening = self._widening(z) if self._allow else 1.0
        z = unskewed(z / widening, sums.skew, weights)
        error = np.sqrt(variance) * widening
        compared = np.abs(self._model.classes.T @ weights) > 0.2
        unseen = (sums.counts[compared] < 2).any(axis=0)
        estimate, p = np.where(unseen, np.nan, estimate), np.where(unseen, np.nan, 2 * ndtr(-np.abs(z)))
        return Tested(estimate, error, degrees, p)

    @cached_property
    def _curves(self) -> Array:
        return level_curves(np.nansum(self._sums.means * self._sums.counts, axis=0) / self._sums.counts.sum(axis=0))

    def _widening(self, z: Array) -> float:
        """How much wider than theory the null is, give or take a standard error.

        Where factors were found, weaker ones lie below them, so the doubt counts against the probes.
        """
        spread, doubt = null_spread(z), 1.2 / float(np.sqrt(len(z)))
        return max(1, spread) + doubt if len(self._sums.loadings) else max(1, spread - doubt)

    def _without_shared_shift(self, estimate: Array, variance: Array) -> tuple[Array, Array]:
        # The curves stand for depth or brightness, which shift low and high probes differently.
        loadings, error = np.vstack([self._sums.loadings, self._curves.T], dtype=np.float32), np.sqrt(variance)
        shift, covariance = shared_shift(estimate, loadings.T, error)
        from_loadings = self._variance * (shift[: len(self._sums.loadings)] ** 2).sum()
        from_shift = np.einsum("ij,ij->j", covariance.astype(np.float32) @ loadings, loadings)
        return estimate - shift.astype(np.float32) @ loadings, variance + from_loadings + from_shift


def presence_test(present: Array, design: Array, weights: Array) -> pd.DataFrame:
    """A score test of whether a contrast's classes differ in having a value at all; `effect` is in SDs."""
    basis = orthonormal(design)
    left = present - basis @ (basis.T @ present)
    weights = weights - basis @ (basis.T @ weights)
    spread = np.sqrt((left**2).sum(axis=0) / (len(left) - basis.shape[1]))
    effect = weights @ left / (spread := np.where(spread > 1e-6, spread, np.nan))
    z = effect / np.linalg.norm(weights)
    p = 2 * ndtr(-np.abs(unskewed(z, ((left / spread) ** 3).mean(axis=0), weights)))
    return pd.DataFrame({"effect": effect, "t": z, "p": p})


def t_quantiles(degrees: Array) -> Array:
    """Half the width of a 95% interval, in standard errors."""
    which, distinct = pd.factorize(degrees.round(1), use_na_sentinel=False)
    return stdtrit(distinct, 0.975)[which]


def unskewed(z: Array, skew: Array, weights: Array) -> Array:
    """Shrink z-scores in the long tail that skewed values give an unbalanced contrast (Wilson and Hilferty)."""
    beyond_chance = np.sign(skew) * np.maximum(np.abs(skew) - np.sqrt(6 / len(weights)), 0)
    tail = np.maximum(np.sign(z) * beyond_chance * (weights**3).sum() / (weights @ weights) ** 1.5, 1e-6)
    return np.sign(z) * np.minimum(np.abs(z), 6 / tail * (np.cbrt(1 + tail * np.abs(z) / 2) - 1) + tail / 6)


def _normal_scores(t: Array, degrees: Array) -> Array:
    """The z with the same tail as t. Hill's expansion (1970) is faster, and within 0.0001 where it is used."""
    a = np.maximum(degrees, _DEGREES_TO_EXPAND) - 0.5
    b, y = 48 * a**2, a * np.log1p(t**2 / degrees)
    z = np.sqrt(y) * (1 + ((((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y**2 + 100 + b) + y + 3) / b)
    exact = (degrees < _DEGREES_TO_EXPAND) | (z > _MOST_EXPANDED)
    z[exact] = -ndtri(np.maximum(stdtr(degrees[exact], -np.abs(t[exact])), _SMALLEST_P))
    return np.sign(t) * z


def _class_ratios(squares: Array, degrees: Array) -> tuple[Array, Array]:
    """Each class's variance over the pooled one, shrunk towards its usual value; and its degrees of freedom."""
    ratios, certainty = [], []
    for own_squares, own in zip(squares, degrees.clip(0.5), strict=True):
        others = np.maximum(degrees.sum(axis=0) - own, 0.5)
        seen = np.clip((own_squares / own + 1e-12) / ((squares.sum(axis=0) - own_squares) / others + 1e-12), 1e-2, 1e3)
        usual, strength = prior(seen, own, known=others)
        # A probe far beyond the usual is an exception that the others say nothing about.
        exceptional = seen > usual * fdtri(_usual(own), _usual(others), 1 - _OWN_SPREAD_P)
        ratio = np.where(exceptional, seen, (strength * usual + own * seen) / (strength + own))
        ratios.append(ratio * (own + others) / (ratio * own + others))
        certainty.append(np.where(exceptional, own, own + strength))
    return np.array(ratios), np.array(certainty)


def _usual(degrees: Array) -> float:
    return float(degrees[0] if np.ptp(degrees) == 0 else np.median(degrees))  # without gaps all are alike
