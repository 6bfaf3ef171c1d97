"""Variation that many probes share and no known variable explains, and the part of each effect that follows it.

Factors come from residuals, and so know nothing of the classes. How far the classes differ along them is then found by
a robust regression of all probes' effects on their loadings, as in LEAPP (Sun 2012) and CATE (Wang 2017).
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtri

from staging.core.arrays import Array

LEAST_PROBES = 300
_MOST_FACTORS = 50
_MOST_FOR_EXACT = 1500
_PROBES_A_FACTOR = 25
_FITTED_PROBES = 10_000
_HUBER, _BISQUARE = 1.345, 4.685
_ROUNDS = 5


def factors(residuals: Array, degrees: int) -> Array:
    """Orthonormal scores, of shape (samples, factors), of the components that stand clear of noise."""
    size = np.linalg.norm(residuals, axis=0)
    scaled = residuals[:, size > 0] / size[size > 0]
    samples, probes = scaled.shape
    most = min(_MOST_FACTORS, degrees // 4, probes // _PROBES_A_FACTOR)
    if most < 1:
        return np.empty((samples, 0))
    scores, strengths = _leading(scaled, most)
    taken = np.arange(most)
    # The Marchenko-Pastur edge of what is left once the stronger components are gone. Each probe has length one.
    noise = (probes - np.cumsum(strengths) + strengths) / (degrees - taken) / (probes - taken)
    clear = strengths > 1.05 * noise * (np.sqrt(degrees - taken) + np.sqrt(probes - taken)) ** 2
    return scores[:, : int(np.logical_and.accumulate(clear).sum())]


def _leading(x: Array, count: int) -> tuple[Array, Array]:
    """The first left singular vectors, and their squared singular values."""
    if (size := min(x.shape)) > _MOST_FOR_EXACT:
        from sklearn.utils.extmath import randomized_svd

        scores, singular, _ = randomized_svd(x, count, n_oversamples=30, n_iter=8, random_state=0)
        return scores.astype(float), singular.astype(float) ** 2
    wide = size == len(x)
    strengths, axes = eigh((x @ x.T if wide else x.T @ x).astype(float), subset_by_index=(size - count, size - 1))
    strengths, axes = strengths[::-1].clip(1e-12), axes[:, ::-1]
    return axes if wide else x @ axes / np.sqrt(strengths), strengths


def shared_shift(effects: Array, loadings: Array, errors: Array) -> tuple[Array, Array]:
    """The coefficients of effects on loadings that most probes agree on, and their covariance."""
    step = -(-len(effects) // _FITTED_PROBES)
    effects, loadings = (
        (effects / errors)[::step].astype(np.float32),
        loadings[::step] / errors[::step, None].astype(np.float32),
    )
    weights = np.ones_like(effects)
    for number in range(2 * _ROUNDS):
        weighted = loadings.T * weights
        inverse = np.linalg.pinv((weighted @ loadings).astype(float), hermitian=True)
        coefficients = inverse @ (weighted @ effects)
        left = np.abs(effects - loadings @ coefficients.astype(np.float32))
        distance = left / (spread := max(null_spread(left), 1e-12))
        # Huber's weights have one optimum; from there the bisquare lets go of true genes altogether.
        if number < _ROUNDS:
            weights = _HUBER / np.maximum(distance, _HUBER)
        else:
            weights = np.maximum(1 - (distance / _BISQUARE) ** 2, 0) ** 2
    return coefficients, inverse * spread**2


def null_spread(z: Array) -> float:
    """The SD of the bulk of some z-scores, taken to be centred on zero."""
    return float(np.median(np.abs(z)) / ndtri(0.75))
