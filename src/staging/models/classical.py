"""LDA, the SVM, a self-organising map and the Cox model, fitted on real rows and reduced to arrays."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from staging.arrays import one_hot, squared_distances
from staging.models.logistic import linear_of, per_class
from staging.models.predictors import Hazard, Kernel, Linear, Map
from staging.models.training import Training


def fit_constant(training: Training) -> Linear:
    """The prevalence, for everyone."""
    return Linear(np.zeros((training.x.shape[1], training.classes)), np.log(np.bincount(training.y) / len(training.y)))


def fit_lda(training: Training, **params: Any) -> Linear:
    """Linear discriminant analysis."""
    return linear_of(LinearDiscriminantAnalysis(**params).fit(training.x.astype(float), training.y))


def fit_svm(training: Training, gamma: float | str, **params: Any) -> Kernel:
    """One RBF machine for each class against the rest."""
    x, classes = training.x.astype(float), training.classes
    width = 1 / max(x.shape[1] * x.var(), 1e-12) if gamma == "scale" else float(gamma)
    machines = [
        SVC(kernel="rbf", gamma=width, **params).fit(x, training.y == label) for label in range(classes == 2, classes)
    ]
    weights = np.zeros((len(x), len(machines)))
    for column, machine in zip(weights.T, machines, strict=True):
        column[machine.support_] = machine.dual_coef_[0]
    support = weights.any(axis=1)
    bias = np.concatenate([machine.intercept_ for machine in machines])
    return Kernel(x[support], per_class(weights[support]), per_class(bias), width)


def fit_som(training: Training, side: int | None, epochs: int) -> Map:
    """Kohonen's batch algorithm on a square grid, started along the two leading principal axes."""
    x = training.x.astype(float)
    side = side or int(np.clip(round(len(x) ** 0.25 * 1.2), 2, 12))
    grid = np.indices((side, side)).reshape(2, -1).T.astype(float)
    between = squared_distances(grid, grid)
    _, singular, axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    plane = (singular[:2, None] * axes[:2]) / np.sqrt(len(x))
    codebook = x.mean(axis=0) + (2 * grid / (side - 1) - 1)[:, : len(plane)] @ plane
    for radius in np.geomspace(side / 2, 0.7, epochs):
        pull = np.exp(-between / (2 * radius**2))[:, squared_distances(x, codebook).argmin(axis=1)] + 1e-12
        codebook = pull @ x / pull.sum(axis=1, keepdims=True)
    counts = pull @ one_hot(training.y, training.classes) + np.bincount(training.y) / len(x)
    return Map(codebook, counts / counts.sum(axis=1, keepdims=True))


def fit_cox(training: Training, penalty: float | str) -> Hazard:
    """Ridge-penalised proportional hazards by Newton's method, with Breslow's ties and baseline hazard."""
    if (survival := training.survival) is None:
        raise ValueError("times to an event are needed")
    latest_first = np.argsort(-survival.time, kind="stable")
    x, time, event = survival.x[latest_first].astype(float), survival.time[latest_first], survival.event[latest_first]
    at_risk = np.searchsorted(-time, -time[event], side="right") - 1
    ridge = 0.1 * training.penalty * len(x) if penalty == "auto" else float(penalty)
    beta = np.zeros(x.shape[1])
    for _ in range(100):
        risk = np.exp(x @ beta)
        total = np.cumsum(risk)[at_risk]
        mean = np.cumsum(risk[:, None] * x, axis=0)[at_risk] / total[:, None]
        exposure = risk * np.cumsum(np.bincount(at_risk, 1 / total, len(x))[::-1])[::-1]
        information = (x.T * exposure) @ x - mean.T @ mean + ridge * np.eye(len(beta))
        step = np.linalg.lstsq(information, (x[event] - mean).sum(axis=0) - ridge * beta)[0]
        beta += step / max(1, np.abs(x @ step).max() / 2)
        if np.abs(step).max() < 1e-8:
            break
    baseline = (1 / total)[time[event] <= survival.horizon].sum()
    return Hazard(np.column_stack([np.zeros_like(beta), beta]), np.array([0, np.log(max(baseline, 1e-12))]))
