"""The array type, seeded generators, and the small numerical steps that every layer needs."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

type Array = npt.NDArray[Any]

# About 2 MB of float32, so that a chunk stays in cache over several passes.
_CHUNK_CELLS = 500_000


def generator(seed: int, *steps: int | str) -> np.random.Generator:
    """A generator for one step of one split, independent of the order in which steps run."""
    return np.random.default_rng([seed, *(zlib.crc32(str(step).encode()) for step in steps)])


def derive_seed(seed: int, *steps: int | str) -> int:
    """An integer seed for one step, for libraries that take no generator."""
    return int(generator(seed, *steps).integers(2**31))


def column_chunks(rows: int, columns: int, least: int = 256) -> Iterator[slice]:
    """Slices that walk over a wide matrix in bounded memory."""
    width = max(least, _CHUNK_CELLS // max(rows, 1))
    return (slice(start, min(start + width, columns)) for start in range(0, columns, width))


def take(values: Array, rows: Array, columns: slice | Array) -> Array:
    """Copy a block out of a column-major matrix, keeping that layout."""
    return values.T[columns].take(rows, axis=1, mode="wrap").T  # which skips the check of bounds


def one_hot(codes: Array, count: int) -> Array:
    """Indicators of shape (rows, count); a negative code gives a row of zeros."""
    return (codes[:, None] == np.arange(count)).astype(np.float64)


def softmax(logits: Array) -> Array:
    """Probabilities along the last axis."""
    exponent = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    return exponent / exponent.sum(axis=-1, keepdims=True)


def top(scores: Array, count: int) -> Array:
    """Positions of the highest scores, best first; ties keep their order."""
    if 0 < 4 * count < len(scores) and not np.isnan(least := -np.partition(-scores, count - 1)[count - 1]):
        high = np.flatnonzero(scores >= least)
        return high[np.argsort(-scores[high], kind="stable")[:count]]
    return np.argsort(-scores, kind="stable")[:count]


def squared_distances(a: Array, b: Array) -> Array:
    """Squared Euclidean distance from each row of `a` to each row of `b`."""
    distances = a @ (-2 * b.T)
    distances += (a * a).sum(axis=1)[:, None]
    distances += (b * b).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def correlations(a: Array, b: Array) -> Array:
    """Pearson correlation of each column of `a` with each of `b`; zero for a constant column."""
    return unit_columns(a).T @ unit_columns(b)


def unit_columns(values: Array) -> Array:
    """Centre each column and give it length one."""
    centred = values - values.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)


def column_means(values: Array) -> Array:
    """Means that skip missing values; zero for an empty column."""
    known = ~np.isnan(values)
    return (np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)).astype(values.dtype)


def mean_filled(values: Array) -> Array:
    """Replace missing values by their column's mean."""
    missing = np.isnan(values)
    return np.where(missing, column_means(values), values) if missing.any() else values


def standardised(values: Array) -> Array:
    """Z-scores, with zero for a missing value."""
    values = mean_filled(values)
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)
