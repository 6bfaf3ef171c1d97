"""Each row's nearest others: exactly, or in time that grows only with the number of rows."""

import numpy as np

from staging.core.arrays import Array, column_chunks, squared_distances

_DIVISIONS, _ROWS_A_CELL = 8, 1000
MOST_COMPARED = _DIVISIONS * _ROWS_A_CELL


def nearest(x: Array, count: int, rows: Array | None = None) -> tuple[Array, Array]:
    """For all rows, or some: the positions of the `count` nearest others, in order, and their squared distances."""
    rows, found = np.arange(len(x)) if rows is None else rows, []
    for chunk in column_chunks(len(x) // 8, len(rows), least=16):
        squared = squared_distances(x[rows[chunk]], x)
        squared[np.arange(len(squared)), rows[chunk]] = np.inf
        found.append(_least(squared, min(count, len(x) - 1)))
    return np.vstack([at for at, _ in found]), np.vstack([distances for _, distances in found])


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
    at = np.argpartition(values, count - 1, axis=1)[:, :count]
    at = np.take_along_axis(at, np.take_along_axis(values, at, axis=1).argsort(axis=1, kind="stable"), axis=1)
    return at, np.take_along_axis(values, at, axis=1)
