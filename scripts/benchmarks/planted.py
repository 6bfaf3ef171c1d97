"""Cohorts whose true genes are known: real matrices with new labels and planted shifts, and hard cases of no signal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.arrays import Array, generator, standardised

BACKGROUNDS = ("lenz", "hatzis", "singh", "tox171", "all_leukemia", "gse150693")
_UNLOGGED = ("singh", "tox171")
_SAMPLES, _FEATURES, _PLANTED = 160, 4000, 80
_LEAN = 0.4


@dataclass(frozen=True)
class Planted:
    """Values of shape (samples, features), labels of 0 and 1, and each feature's true direction or zero."""

    values: Array
    y: Array
    truth: Array


@cache
def _matrix(data: Path, name: str) -> Array:
    values = pd.read_csv(data / name / "X.csv.gz", index_col=0, dtype={0: str}).to_numpy(float)
    return np.arcsinh(values / 10) / np.log(2) if name in _UNLOGGED else values


def _directions(rng: np.random.Generator, features: int, planted: int) -> Array:
    return rng.permutation(np.r_[rng.choice([-1, 1], planted), np.zeros(features - planted)])


def on_background(data: Path, name: str, seed: int, leaning: bool = False, planted: int = _PLANTED) -> Planted:
    """Part of a real matrix, with shifts of 0.3 to 0.7 SD. `leaning` labels follow one of three leading components."""
    rng, values = generator(seed, name), _matrix(data, name)
    values = values[rng.permutation(len(values))[:_SAMPLES]]
    values = values[:, rng.permutation(np.flatnonzero(values.std(axis=0) > 0))[:_FEATURES]]
    liability = rng.normal(size=len(values))
    if leaning:
        component = np.linalg.svd(standardised(values), full_matrices=False)[0][:, seed % 3]
        liability = _LEAN * component / component.std() + np.sqrt(1 - _LEAN**2) * liability
    y, truth = (liability > np.median(liability)).astype(int), _directions(rng, values.shape[1], planted)
    return Planted(values + np.outer(y, truth * rng.uniform(0.3, 0.7, len(truth)) * values.std(axis=0)), y, truth)


def thinned_counts(data: Path, seed: int, planted: int = _PLANTED, depth: float = 1.0) -> Planted:
    """Real counts with random labels. Reads are dropped to plant threefold changes, and to give cases a `depth`."""
    rng, counts = generator(seed, "platelets"), _matrix(data, "platelets").astype(int)
    counts = counts[:, rng.permutation(np.flatnonzero((counts >= 5).sum(axis=0) >= 10))[:_FEATURES]]
    y, truth = rng.permutation(len(counts)) % 2, _directions(rng, counts.shape[1], planted)
    kept = np.where(np.outer(2 * y - 1, truth) < 0, 1 / 3, 1) * np.where(y, depth, 1)[:, None]
    return Planted(rng.binomial(counts, kept), y, truth)


def _normal(rng: np.random.Generator, y: Array) -> Array:
    return rng.normal(size=(len(y), _FEATURES))


def _sparse_counts(rng: np.random.Generator, y: Array) -> Array:
    return rng.poisson(np.exp(rng.normal(0, 2.5, _FEATURES)) * rng.gamma(0.5, 2, (len(y), _FEATURES)))


def _spikes(rng: np.random.Generator, y: Array) -> Array:
    values = _normal(rng, y)
    return values + (rng.random(values.shape) < 0.005) * rng.uniform(4, 15, values.shape)


def _hidden_batch(rng: np.random.Generator, y: Array) -> Array:
    batch = rng.random(len(y)) < np.where(y, 0.65, 0.35)
    return _normal(rng, y) + np.outer(batch, rng.normal(size=_FEATURES))


def _hidden_factor(rng: np.random.Generator, y: Array) -> Array:
    return _normal(rng, y) + np.outer(0.4 * y + 0.98 * rng.normal(size=len(y)), rng.normal(size=_FEATURES))


def _deeper_cases(rng: np.random.Generator, y: Array) -> Array:
    depth = rng.uniform(0.8, 1.25, len(y)) * (1 + y)
    return rng.poisson(np.outer(depth, np.exp(rng.normal(3, 2, _FEATURES))) * rng.gamma(10, 0.1, (len(y), _FEATURES)))


NULL_CASES: dict[str, tuple[int, int, Callable[[np.random.Generator, Array], Array]]] = {
    "sparse counts, 80 against 6": (80, 6, _sparse_counts),
    "single spikes, 80 against 6": (80, 6, _spikes),
    "twice the spread, 80 against 10": (80, 10, lambda rng, y: _normal(rng, y) * (1 + y[:, None])),
    "an unrecorded batch, 65% against 35%": (80, 80, _hidden_batch),
    "a hidden factor correlated 0.2": (80, 80, _hidden_factor),
    "cases sequenced twice as deep": (30, 30, _deeper_cases),
    "brighter arrays in cases": (30, 30, lambda rng, y: _normal(rng, y) + rng.normal(8 + y, 0.3)[:, None]),
}


def null_case(name: str, seed: int) -> Planted:
    """A simulated cohort with no true gene."""
    controls, cases, draw = NULL_CASES[name]
    y = np.repeat([0, 1], [controls, cases])
    return Planted(draw(generator(seed, name), y), y, np.zeros(_FEATURES))
