"""Temperature scaling: turning scores into log-odds that mean what they say."""

import numpy as np
from scipy.optimize import minimize_scalar

from staging.core.arrays import Array, one_hot, softmax

# Bounds on the SD of calibrated log-odds. The lower keeps the order of scores that carry no signal.
_SPREADS = (0.02, 20.0)
# This keeps perfectly separated classes finite, as in Platt scaling. His whole row makes a good model timid.
_ROWS_OF_DOUBT = 0.25


def fit_temperature(scores: Array, y: Array, weights: Array) -> float:
    """The factor on held-out scores that minimises the log loss."""
    return _best_fit(scores, y, weights)[0]


def calibrated_loss(scores: Array, y: Array) -> float:
    """The class-balanced log loss of held-out scores at their best temperature."""
    return _best_fit(scores, y, 1 / np.bincount(y)[y])[1]


def matching_bias(logits: Array, weights: Array, prevalence: Array) -> Array:
    """The offsets at which the mean probability of each class is its prevalence."""
    bias = np.log(prevalence) - logits.mean(axis=0)
    start, factors = softmax(np.asfortranarray(logits + bias)), np.ones(len(bias))
    for _ in range(50):
        means = factors * ((weights / (start @ factors)) @ start) / weights.sum()
        factors *= (step := prevalence / np.maximum(means, 1e-12))
        if np.abs(step - 1).max() < 1e-3:
            break
    return bias + np.log(factors)


def within_class_spread(logits: Array, y: Array) -> float:
    """The SD of log-odds about their class means."""
    members = one_hot(y, logits.shape[1])
    residuals = logits - members @ (members.T @ logits / np.maximum(members.sum(axis=0), 1)[:, None])
    return float((residuals - residuals.mean(axis=1, keepdims=True)).std())


def _best_fit(scores: Array, y: Array, weights: Array) -> tuple[float, float]:
    members = one_hot(y, scores.shape[1])
    weights = weights / weights.sum()
    prevalence = np.maximum(weights @ members, 1e-6)
    targets = (len(y) * members + _ROWS_OF_DOUBT * prevalence) / (len(y) + _ROWS_OF_DOUBT)
    centred = np.asfortranarray(scores - scores.mean(axis=0))  # sums over the few classes then run down columns
    spread = max(float((centred - centred.mean(axis=1, keepdims=True)).std()), 1e-12)

    def loss(log_spread: float) -> float:
        logits = centred * np.exp(log_spread) / spread
        fitted = softmax(logits + matching_bias(logits, weights, prevalence))
        return -float(weights @ (targets * np.log(fitted + 1e-300)).sum(axis=1))

    best = minimize_scalar(loss, bounds=np.log(_SPREADS), method="bounded", options={"xatol": 0.02})
    return float(np.exp(best.x) / spread), float(best.fun)
