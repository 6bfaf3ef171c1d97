"""Curves of one class against the rest: ROC, precision-recall, calibration and net benefit."""

import numpy as np
from scipy.special import expit, logit

from staging.arrays import Array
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

    def newton(design: Array, offset: Array | float) -> Array:
        beta = np.zeros(design.shape[1])
        for _ in range(50):
            fitted = expit(design @ beta + offset)
            information = (design.T * weights * fitted * (1 - fitted)) @ design
            step = np.linalg.lstsq(information, design.T @ (weights * (positive - fitted)))[0]
            beta += step.clip(-2, 2)
            if np.abs(step).max() < 1e-8:
                return beta
        return beta * np.nan  # the classes are perfectly separated

    return {
        "slope": float(newton(np.column_stack([ones, odds]), 0.0)[1]),
        "intercept": float(newton(ones[:, None], odds)[0]),
    }


def reliability(positive: Array, probability: Array, weights: Array, bins: int) -> tuple[Array, Array]:
    """Mean prediction and observed share in bins of equal size."""
    parts = np.array_split(np.argsort(probability, kind="stable"), bins)
    predicted, observed = (
        [np.average(values[part], weights=weights[part]) for part in parts] for values in (probability, positive)
    )
    return np.array(predicted), np.array(observed)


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
