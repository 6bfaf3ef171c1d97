"""What a split learns so that its model carries over to other cohorts."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from staging.core.arrays import Array, one_hot
from staging.core.statistics import orthonormal
from staging.data.preprocess.harmonise import ClassModel, class_differences
from staging.data.preprocess.transform import Transform
from staging.data.training import LinearScore

_DISAGREEMENT_P = 0.01
# Of the disagreement that an effect in the largest cohort alone would give. Effects of 1 and 3 give a quarter.
_MOST_DISAGREEMENT = 0.3


def agreeing(x: Array, y: Array, cohorts: Array) -> Array:
    """Which columns have no clear difference between cohorts that rivals their common effect."""
    indicators, classes = one_hot(cohorts, cohorts.max() + 1), one_hot(y, y.max() + 1)
    cells = np.unique(cohorts * classes.shape[1] + y, return_inverse=True)[1]
    bases = [
        orthonormal(design)
        for design in (indicators, np.hstack([indicators, classes]), one_hot(cells, cells.max() + 1))
    ]
    offsets, additive, crossed = (((basis.T.astype(x.dtype) @ x) ** 2).sum(axis=0) for basis in bases)
    if not (degrees := bases[2].shape[1] - bases[1].shape[1]):
        return np.ones(x.shape[1], dtype=bool)
    variance = np.maximum(np.einsum("ij,ij->j", x, x) - crossed, 1e-6) / max(len(x) - bases[2].shape[1], 1)
    disagreement = (crossed - additive).clip(0)
    counts = indicators.T @ classes
    information = counts.sum(axis=1) - (counts**2).sum(axis=1) / counts.sum(axis=1)
    alone = min(information.sum() / information.max() - 1, 1)
    rivals = disagreement - degrees * variance > _MOST_DISAGREEMENT * alone * (additive - offsets)
    return ~(rivals & (chdtrc(degrees, disagreement / variance) < _DISAGREEMENT_P))


def class_model(
    transform: Transform, columns: Array, y: Array, basis: Array, score: LinearScore, unseen: Array
) -> ClassModel:
    """From the training rows' scaled `columns`, a linear `score` of the inputs, and its logits on `unseen` rows."""
    weights = score.weights if transform.projection is None else transform.projection @ score.weights
    differences, unseen_differences = (class_differences(found, y, basis)[0] for found in (columns, unseen))
    residuals = [
        (within := values - means[y]) - basis @ (basis.T @ within)
        for values, means in ((columns, differences), (unseen, unseen_differences))
    ]
    contrasts = np.eye(y.max() + 1) - 1 / (y.max() + 1)
    variances, axes = np.linalg.eigh(contrasts @ residuals[1].T @ residuals[1] @ contrasts / len(y))
    kept = variances > max(0.01 * variances[-1], 1e-12)
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    seen, supported = differences @ weights @ whitening, unseen_differences @ whitening
    # Selection exaggerates the differences between classes, and the inner folds say by how much.
    shrinkage = np.clip((seen * supported).sum() / max((seen**2).sum(), 1e-12), 0, 1)
    mean = transform.effects[0] + (transform.shift + columns.mean(axis=0) * transform.spread)
    means, spread = mean + shrinkage * differences * transform.spread, residuals[0].std(axis=0) * transform.spread
    return ClassModel(
        np.bincount(y) / len(y), means, spread, weights @ whitening / transform.spread[:, None], supported
    )


def with_mix_restored(transform: Transform, design: Array, y: Array, model: ClassModel) -> Transform:
    """Removing a cohort's mean also removes what its mix of classes adds to it. Put that back."""
    mixes = np.linalg.lstsq(design, one_hot(y, y.max() + 1) - model.prevalence, rcond=1e-8)[0]
    corrected = transform.effects[1:].any(axis=0)
    return replace(transform, effects=(transform.effects - mixes @ model.means * corrected).astype(np.float32))
