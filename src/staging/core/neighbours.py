"""Each row's nearest others: exactly, or in time that grows only with the number of rows."""

import numpy as np

from staging.core.arrays import Array, column_chunks

_DIVISIONS, _ROWS_A_CELL = 8, 1000
MOST_COMPARED = _DIVISIONS * _ROWS_A_CELL


def nearest(x: Array, count: int, rows: Array | None = None) -> tuple[Array, Array]:
    """For all rows, or some: the positions of the `count` nearest others, in order, and their squared distances."""
    rows, found = np.arange(len(x)) if rows is None else rows, []
    lengths = np.vecdot(x, x)
    # One product gives the squared distances, less the row's own length.
    left, right = np.column_stack([x[rows], np.ones(len(rows), x.dtype)]), np.vstack([-2 * x.T, lengths])
    for chunk in column_chunks(len(x), len(rows), least=64):
        squared = left[chunk] @ right
        squared[np.arange(len(squared)), rows[chunk]] = np.inf
        found.append(_least(squared, min(count, len(x) - 1)))
    positions, distances = map(np.vstack, zip(*found, strict=True))
    return positions, np.maximum(distances + lengths[rows, None], 0)


def roughly_nearest(x: Array, count: int) -> tuple[Array, Array]:
    """As `nearest`, among rows that share a cell in any of several random divisions. Close rows nearly always do."""
    rng, others, distances = np.random.default_rng(0), np.empty((len(x), 0), int), np.empty((len(x), 0), x.dtype)
    for _ in range(_DIVISIONS):
        found, squared = np.empty((len(x), count), int), np.empty((len(x), count), x.dtype)
        for cell in _cells(x, rng):
            at, squared[cell] = nearest(x[cell], count)
            found[cell] = cell[at]
        both, squared = np.hstack([others, found]), np.hstack([distances, squared])
        order = both.argsort(axis=1)
        both, squared = (np.take_along_axis(values, order, axis=1) for values in (both, squared))
        squared[:, 1:][both[:, 1:] == both[:, :-1]] = np.inf  # met before
        at, distances = _least(squared, count)
        others = np.take_along_axis(both, at, axis=1)
    return others, distances


def _cells(x: Array, rng: np.random.Generator) -> list[Array]:
    cells = [np.arange(len(x))]
    while len(cells[0]) > _ROWS_A_CELL:
        along = x @ np.asarray(rng.normal(size=x.shape[1]), x.dtype)
        cells = [half for cell in cells for half in np.array_split(cell[along[cell].argsort()], 2)]
    return cells


def _least(values: Array, count: int) -> tuple[Array, Array]:
    """The positions of each row's smallest values, in order, and those values. It overwrites them.

    For a few, one `argmin` after another is faster than partitioning.
    """
    each, shape = np.arange(len(values)), (count, len(values))
    at, found = np.empty(shape, int), np.empty(shape, values.dtype)
    for rank in range(count):
        at[rank] = values.argmin(axis=1)
        found[rank], values[each, at[rank]] = values[each, at[rank]], np.inf
    return at.T, found.T
