"""Curves of one class against the rest: ROC, precision-recall, calibration and net benefit."""

from functools import partial

import numpy as np
from scipy.optimize import root
from scipy.special import expit, logit

from staging.core.arrays import Array
from staging.evaluation.intervals import within_binomial_limits
from staging.evaluation.metrics import ranked_totals

GRID = np.linspace(0, 1, 101)


def roc_and_precision(positive: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """Sensitivity at each false-positive rate of GRID, and precision at each recall."""
    hits, misses = (np.r_[0, totals[0].cumsum()] for totals in ranked_totals(positive, score, weights[None]))
    recall = hits / hits[-1]
    reached = np.maximum(np.searchsorted(recall, np.maximum(GRID - 1e-12, 1e-12)), 1)
    return np.interp(GRID, misses / misses[-1], recall), hits[reached] / (hits + misses)[reached]


def calibration_line(positive: Array, probability: Array, weights: Array) -> dict[str, float]:
    """The slope of a logistic regression on the predicted log-odds, and the intercept with that slope fixed at one."""
    odds, ones = logit(probability.clip(1e-6, 1 - 1e-6)), np.ones(len(positive))
    fit = partial(_logistic_fit, positive=positive, weights=weights)
    if not 0 < weights @ positive < weights.sum() * (1 - 1e-12):
        return {"slope": np.nan, "intercept": np.nan}
    inside, outside = odds[positive & (weights > 0)], odds[~positive & (weights > 0)]
    separated = inside.min() >= outside.max() or inside.max() <= outside.min()
    return {
        "slope": np.nan if separated else float(fit(np.column_stack([ones, odds - odds.mean()]), 0.0)[1]),
        "intercept": float(fit(ones[:, None], odds)[0]),
    }


def _logistic_fit(design: Array, offset: Array | float, positive: Array, weights: Array) -> Array:
    def score(beta: Array) -> Array:
        return design.T @ (weights * (positive - expit(design @ beta + offset))) / weights.sum()

    def slope(beta: Array) -> Array:
        fitted = expit(design @ beta + offset)
        return -(design.T * weights * fitted * (1 - fitted)) @ design / weights.sum()

    with np.errstate(over="ignore", invalid="ignore"):  # predictions of all but 0 and 1 have no finite fit
        found = root(score, np.zeros(design.shape[1]), jac=slope, method="lm")
        return found.x if np.abs(score(found.x)).max() < 1e-6 else found.x * np.nan


def calibration_errors(positive: Array, probability: Array, weights: Array, people: Array) -> dict[str, float]:
    """The standard errors of `calibration_line`: sandwich estimates, in which a person's predictions count once."""
    line, odds = calibration_line(positive, probability, weights), logit(probability.clip(1e-6, 1 - 1e-6))
    ones = np.ones((len(odds), 1))

    def error(design: Array, offset: Array | float) -> float:
        fitted = expit(design @ _logistic_fit(design, offset, positive, weights) + offset)
        scores = np.array([np.bincount(people, column * weights * (positive - fitted)) for column in design.T])
        inverse = np.linalg.pinv((design.T * weights * fitted * (1 - fitted)) @ design)
        return float(np.linalg.norm(inverse[-1] @ scores))

    designs = {"slope": (np.column_stack([ones, odds - odds.mean()]), 0.0), "intercept": (ones, odds)}
    return {name: np.nan if np.isnan(line[name]) else error(*designs[name]) for name in line}


def reliability(positive: Array, probability: Array, weights: Array, people: Array, bins: int) -> Array:
    """For bins of equal size: the mean prediction, the observed share and its Wilson limits; shape (4, bins).

    A person who is in a bin several times is still one person, so the limits are for Kish's effective number.
    """
    found = []
    for part in np.array_split(np.argsort(probability, kind="stable"), bins):
        predicted, observed = (np.average(values[part], weights=weights[part]) for values in (probability, positive))
        each = np.bincount(people[part], weights[part])
        share = within_binomial_limits(
            dict.fromkeys(("mean", "low", "high"), observed), each.sum() ** 2 / (each @ each)
        )
        found.append((predicted, *share.values()))
    return np.array(found).T


def net_benefit(positive: Array, probability: Array, weights: Array, thresholds: Array) -> Array:
    """True positives less false ones at each threshold's odds, for each person (Vickers and Elkin 2006)."""
    called = (probability >= thresholds[:, None]) * weights / weights.sum()
    return called @ positive - (called @ ~positive) * thresholds / (1 - thresholds)


def predictive_values(sensitivity: float, specificity: float, prevalence: float) -> tuple[float, float]:
    """The positive and negative predictive values at a prevalence."""
    found, missed = sensitivity * prevalence, (1 - sensitivity) * prevalence
    cleared, alarmed = specificity * (1 - prevalence), (1 - specificity) * (1 - prevalence)
    positive = found / (found + alarmed) if found + alarmed else np.nan
    negative = cleared / (cleared + missed) if cleared + missed else np.nan
    return positive, negative
