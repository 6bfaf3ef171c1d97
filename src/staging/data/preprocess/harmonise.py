"""Putting another cohort on the training scale, without its labels and without assuming its mix of classes.

Giving each feature the training mean is wrong by the difference in mix times the difference between classes. So the mix
is estimated first: from the shape of the cohort's scores, and from its means if they can be compared at all.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from staging.core.arrays import Array, column_means, generator, one_hot, softmax
from staging.core.storage import storable

type Mode = Literal["auto", "always", "never"]
LEAST_SAMPLES = 20
# A typical mean this many SDs from where any mix puts it, or a typical SD this many times off, is another scale.
# Markers have units, and differ between populations in earnest.
_GENE_SHIFT, _MARKER_SHIFT, _STRETCH = 0.4, 1.0, 2.0
# Closer classes than this (an AUC of 0.86) leave less mark on the shape of the scores than anything else may.
_LEAST_SEPARATION = 1.5
_MOST_DOUBT = 0.15
# Real scores are not quite normal, nor offsets independent, so more rows or features than these add no certainty.
_MOST_ROWS, _MOST_FEATURES = 400, 20
_MIXES = 300
# How far another cohort's effects, and the SD of its scores, may differ from ours, as SDs of their logs.
_EFFECT_DOUBT, _SPREAD_DOUBT = 0.15, 0.1
# The least density, so that one wild sample is not taken for a rare class.
_STRAYS = 1e-4


@storable
@dataclass(frozen=True)
class ClassModel:
    """What the training rows say of each class. Without `weights` the mix is taken to be theirs.

    Attributes
    ----------
    means, spread
        Each encoded column's mean in each class, shrunk to what unseen rows support, and its SD within classes.
    weights, score_means
        From columns to scores that have unit variance within classes; and those scores' mean in each class.
    """

    prevalence: Array
    means: Array
    spread: Array
    weights: Array | None = None
    score_means: Array | None = None

    def moments(self, mixes: Array) -> tuple[Array, Array]:
        """Each column's mean and SD under some mixes of classes."""
        differences = self.means - self.means[0]
        between = mixes @ differences**2 - (mixes @ differences) ** 2
        return mixes @ self.means, np.sqrt(self.spread**2 + between.clip(0))


@dataclass(frozen=True)
class Harmonised:
    """The values, whether they were `changed`, and the cohort's `mix` of classes if that could be estimated."""

    values: Array
    changed: bool = False
    mix: Array | None = None


def moments(values: Array) -> tuple[Array, Array]:
    """Each column's mean and SD, skipping missing values."""
    mean = column_means(values)
    return mean, np.sqrt(column_means((values - mean) ** 2))


def harmonised(
    values: Array, continuous: Array, model: ClassModel, mode: Mode, comparable: bool, genes: bool
) -> Harmonised:
    """Give `continuous` columns the moments of training rows with the same mix, if asked or needed.

    Values are `comparable` if they claim to be on the training scale, as the same probe's are.
    """
    own_mean, own_spread = moments(values)
    judged = continuous & (own_spread > 0) & (model.spread > 0)
    if mode == "never" or not judged.any():
        return Harmonised(values)
    classes = len(model.prevalence)
    mixes = (
        generator(0, "mixes").dirichlet(np.ones(classes), _MIXES)
        if model.weights is not None
        else model.prevalence[None]
    )
    means, spreads = model.moments(mixes)
    offsets = (own_mean - means)[:, judged] / spreads[:, judged]
    best = int((shifts := np.median(np.abs(offsets), axis=1)).argmin())
    stretch = np.median(np.abs(np.log(own_spread[judged] / spreads[best, judged])))
    limit = max(_GENE_SHIFT, 2 / len(values) ** 0.5) if genes else _MARKER_SHIFT
    if mode == "auto" and comparable and shifts[best] <= limit and stretch <= np.log(_STRETCH):
        return Harmonised(values)
    z, mix, sure = (values - own_mean) / np.maximum(own_spread, 1e-6), model.prevalence, False
    if (
        model.weights is not None
        and model.score_means is not None
        and _separation(model.score_means) >= _LEAST_SEPARATION
    ):
        scales = np.where(continuous, spreads, own_spread)
        evidence = _shape_evidence(np.nan_to_num(z), scales, mixes, model.weights, model.score_means)
        if comparable and judged.sum() > classes + 1:
            evidence -= (
                min(int(judged.sum()) - 1, _MOST_FEATURES)
                / 2
                * np.log(_unexplained(offsets * spreads[:, judged], model.spread[judged]))
            )
        mix = (posterior := softmax(evidence)) @ mixes
        sure = bool(np.sqrt(posterior @ (mixes - mix) ** 2).max() <= _MOST_DOUBT)
    mean, spread = model.moments(mix)
    return Harmonised(np.where(continuous, mean + z * spread, values).astype(values.dtype), True, mix if sure else None)


def at_prevalence(probabilities: Array, trained: Array, mix: Array) -> Array:
    """Probabilities for people among whom the classes have another mix."""
    return softmax(np.log(probabilities * mix / trained + 1e-300))


def class_differences(values: Array, y: Array, basis: Array) -> tuple[Array, Array]:
    """Each class's mean less the overall one, judged within cohorts; and each row's cohort's mix less the overall one.

    `basis` is orthonormal, and spans the cohorts and a constant.
    """
    members = one_hot(y, y.max() + 1)
    within = members - (mixes := basis @ (basis.T @ members))
    differences = np.linalg.pinv(within, rtol=1e-6) @ values
    return differences - members.mean(axis=0) @ differences, mixes - members.mean(axis=0)


def harmonising_note(whose: str, mix: dict[str, float] | None) -> str:
    """What harmonising used, and what it assumed."""
    done = f"The scale of {whose} was harmonised from its own values, with none of its labels."
    if mix is None:
        return f"{done} Its mix of classes could not be estimated, so trust its AUC more than its probabilities."
    shares = ", ".join(f"{share:.0%} {name}" for name, share in mix.items())
    return f"{done} Its mix was estimated as {shares}, and its probabilities are for that mix."


def _separation(score_means: Array) -> float:
    return float(np.linalg.norm(score_means - score_means[:, None], axis=2).max())


def _unexplained(offsets: Array, spread: Array) -> Array:
    """The variance of the offsets, less any that all features share."""
    return ((offsets - offsets.mean(axis=1, keepdims=True)) ** 2 / spread**2).mean(axis=1) + 1e-9


def _shape_evidence(z: Array, scales: Array, mixes: Array, weights: Array, score_means: Array) -> Array:
    """For each mix, the log likelihood of the shape and SD of the scores that harmonising for it would give."""
    evidence, identity = np.empty(len(mixes)), np.eye(weights.shape[1])
    doubts = np.linspace(-2, 2, 7)
    for at, (scale, mix) in enumerate(zip(scales, mixes, strict=True)):
        scores = z @ (scale[:, None] * weights).astype(z.dtype)
        seen = np.linalg.cholesky(scores.T @ scores / len(z) + 1e-9 * identity)
        means = np.exp(_EFFECT_DOUBT * doubts)[:, None, None] * (score_means - mix @ score_means)
        expected = np.linalg.cholesky(identity + means.transpose(0, 2, 1) * mix @ means)
        stretched = scores @ np.linalg.inv(seen).T @ expected.transpose(0, 2, 1)
        densities = np.exp(-((stretched[:, :, None] - means[:, None]) ** 2).sum(axis=3) / 2) @ mix
        volume = np.linalg.slogdet(expected)[1]
        shape = (np.log(densities + _STRAYS).mean(axis=1) + volume) * min(len(z), _MOST_ROWS)
        excess = (np.linalg.slogdet(seen)[1] - volume) / _SPREAD_DOUBT
        evidence[at] = np.logaddexp.reduce(shape - (doubts**2 + excess**2) / 2)
    return evidence
