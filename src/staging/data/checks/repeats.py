"""Finding samples of one person from their values alone, within a cohort or across two."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from staging.core.arrays import Array, column_chunks, mean_filled, standardised, take, top
from staging.core.neighbours import MOST_COMPARED, nearest, roughly_nearest
from staging.core.statistics import orthonormal
from staging.data.cohort import Cohort
from staging.data.preprocess.nuisance import Nuisance
from staging.data.preprocess.scale import Scale

_SKETCH_FEATURES = 1000
_NEIGHBOURS, _MOST_REPEATS, _LEAST_OUTSIDERS = 36, 24, 5
# Chance puts a tenth of the rows in clusters that look clear. Repeats by design add a fifth or more.
_SAMPLED_ROWS, _OFTEN = 500, 0.2
_MANY_FEATURES = 100
_LEAST_VARIED_FEATURES = 4
# With fewer features than this, finding no repeats says little.
FEATURES_TO_RULE_OUT = 10
# Of unrelated rows in any dimension, at most about these shares have 1, 2, 3 or more nearest that form a closed circle.
_CLOSED_BY_CHANCE = (0.62, 0.2, 0.08, 0.04)


class _Clusters(NamedTuple):
    """For each row: its `neighbours`, how many of them lie before the widest gap, and that gap's `p` and `ratio`."""

    neighbours: Array
    size: Array
    p: Array
    ratio: Array


def sketch(cohort: Cohort, scale: Scale) -> pd.DataFrame:
    """The most variable genes on the log scale, or the markers: enough to recognise a sample by."""
    features, rows = cohort.features, np.arange(len(cohort.samples))
    factors = scale.row_factors(features, rows)
    chunks = column_chunks(len(rows), features.gene_count or len(features.names))
    variances = [mean_filled(scale.logged(features.values[:, chunk], factors)).var(axis=0) for chunk in chunks]
    columns = np.sort(top(np.concatenate(variances), _SKETCH_FEATURES))
    return pd.DataFrame(
        scale.logged(take(features.values, rows, columns), factors), cohort.samples.index, features.names[columns]
    )


def residuals(values: Array, known: pd.DataFrame) -> Array:
    """Z-scores of what some `known` variables leave unexplained."""
    basis = orthonormal(Nuisance.fit(known, known.columns, least=2).design(known)).astype(np.float32)
    z = standardised(values).astype(np.float32)
    z -= basis @ (basis.T @ z)
    return standardised(z[:, z.std(axis=0) > 1e-3]).clip(-4, 4)


def copies(values: Array) -> Array:
    """Pairs of identical rows. People can give the same few answers, but then others nearly do too."""
    usable = np.flatnonzero(np.isnan(values).mean(axis=1) < 0.5)
    rows = np.nan_to_num(values[usable], nan=np.inf)
    codes = _row_codes(rows)
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    distinct, alone = rows[first], np.zeros(len(first), dtype=bool)
    compared = np.arange(0, len(first), -(-len(first) // MOST_COMPARED) or 1)
    others = distinct[compared, :_MANY_FEATURES]
    for code in np.flatnonzero(counts > 1):
        differences = (others != distinct[code, :_MANY_FEATURES]).sum(axis=1)[compared != code]
        alone[code] = differences.min(initial=_MANY_FEATURES) >= max(3, min(rows.shape[1], _MANY_FEATURES) / 8)
    later = np.flatnonzero(alone[codes] & (first[codes] != np.arange(len(codes))))
    return usable[np.column_stack([first[codes[later]], later])]


def searchable(values: Array) -> bool:
    """Whether rows are varied enough for near repeats to stand out from chance."""
    distinct = np.array([len(np.unique(column)) for column in values.T[:_MANY_FEATURES]])
    varied = (distinct > min(15, len(values) / 2)).sum() >= _LEAST_VARIED_FEATURES or (distinct >= 4).sum() >= 25
    return bool(varied and len(values) > 2 * _LEAST_OUTSIDERS)


def repeats(values: Array, known: pd.DataFrame, by_design: bool = True) -> Array:
    """Pairs of rows that are copies, or lie in a small cluster of their own once `known` variables are allowed for.

    A cluster counts if it is very tight or, with `by_design`, if so many rows lie in clusters that it cannot be chance.
    """
    pairs = [copies(values)]
    usable = np.flatnonzero((np.isnan(values).mean(axis=1) < 0.5) & ~pd.Index(_row_codes(values)).duplicated())
    if searchable(values[usable]):
        views = list(_views(residuals(values[usable], known.iloc[usable])))
        # Among many rows, only repeats by design need every pair compared, and a sample shows whether there are any.
        if len(usable) <= MOST_COMPARED or (by_design and any(map(_often_repeated, views))):
            clusters = [_clusters(*nearest(z, _NEIGHBOURS)) for z in views]
            if by_design:
                pairs.append(usable[max(map(_by_design, clusters), key=lambda found: found[0])[1]])
        else:
            clusters = [_clusters(*roughly_nearest(views[0], _NEIGHBOURS))]
        pairs.append(usable[_tight(clusters[0], values.shape[1])])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def merged(numbers: Array, pairs: Array) -> Array:
    """A number for each row, shared by rows that shared one before and by each pair."""
    count = numbers.max() + 1
    links = coo_array((np.ones(len(pairs)), (numbers[pairs[:, 0]], numbers[pairs[:, 1]])), shape=(count, count))
    return connected_components(links, directed=False)[1][numbers]


def _row_codes(values: Array) -> Array:
    """A number for each row, shared by identical ones. Adding zero makes minus zero like zero."""
    rows = np.where(np.isnan(values), np.inf, values + 0)
    return pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]


def _views(z: Array) -> Iterator[Array]:
    """The rows as they are and, with many features, with the broad programmes that strangers share turned down."""
    if z.shape[1] < _MANY_FEATURES:
        yield z
        return
    yield (z := _unit_rows(z))
    some = z[:: -(-len(z) // 400)]
    variances, directions = np.linalg.eigh(some @ some.T)
    count = max(min(len(some) // 4, z.shape[1] // 10), 2)
    sizes = np.sqrt(variances[-count:].clip(1e-9))
    axes = some.T @ directions[:, -count:] / sizes
    yield _unit_rows(z - ((z @ axes) * (1 - sizes[0] / sizes)) @ axes.T)


def _unit_rows(z: Array) -> Array:
    return z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-6)


def _often_repeated(z: Array) -> bool:
    some = np.random.default_rng(0).choice(len(z), _SAMPLED_ROWS, replace=False)
    return bool((_clusters(*nearest(z, _NEIGHBOURS, some)).p < 0.01).mean() >= _OFTEN)


def _clusters(neighbours: Array, distances: Array) -> _Clusters:
    """Among unrelated rows the jth gap in log distance, times j, is exponential, whatever the dimension."""
    count, distances = neighbours.shape[1], distances.astype(float)
    gaps = np.diff(np.log(np.maximum(distances, 1e-6 * distances.max() + 1e-30)), axis=1) / 2
    scaled = gaps * np.arange(1, count)
    sizes = min(_MOST_REPEATS, count - _LEAST_OUTSIDERS)
    beyond = (scaled[:, ::-1].cumsum(axis=1)[:, ::-1] - scaled)[:, :sizes]
    log_p = -(count - 2 - np.arange(sizes)) * np.log1p(scaled[:, :sizes] / np.maximum(beyond, 1e-12))
    # The nearest cluster that clearly ends is the person; a wider one may be their batch.
    clear = log_p < np.maximum(log_p.min(axis=1, keepdims=True) / 2, np.log(1e-4))
    best = clear.argmax(axis=1)[:, None]
    p, gap = (np.take_along_axis(found, best, axis=1)[:, 0] for found in (np.exp(log_p), gaps))
    return _Clusters(neighbours, best[:, 0] + 1, p, np.exp(-gap))


def _tight(clusters: _Clusters, features: int) -> Array:
    """With few features, chance makes close pairs too, so they must be closer."""
    neighbours, size, p, ratio = clusters
    tight = ratio < (0.5 if features >= _MANY_FEATURES else 0.15 if features >= 12 else 0.01)
    lone_pair = (size == 1) & (p < 1e-6 / len(size)) & (features >= _MANY_FEATURES)
    return _mutual(neighbours, size * (_closed(neighbours, size) & (tight | lone_pair)))


def _by_design(clusters: _Clusters) -> tuple[float, Array]:
    """The share of rows in clear clusters, and the pairs in all clusters; none unless repeats are common."""
    neighbours, size, p, _ = clusters
    closed = _closed(neighbours, size)
    apart = closed & (p < 0.01)
    if usual := _usual_size(neighbours):
        circles = _closed(neighbours, np.full(len(size), usual))
        # Those whose visits are looser, or not of the usual number, are paired among themselves.
        rest = np.where(apart, size, usual) * ~circles
        return (circles | apart).mean(), np.r_[_mutual(neighbours, usual * circles), _mutual(neighbours, rest)]
    common = apart.mean() >= 0.2 and (apart / (size + 1)).sum() >= 4
    return apart.mean() * common, _mutual(neighbours, size * (closed & (p < 0.05) & common))


def _usual_size(neighbours: Array) -> int:
    """The number of repeats, if far more rows than by chance form closed circles of that many nearest neighbours."""
    count, chances = len(neighbours), {}
    for size in range(1, min(_MOST_REPEATS, neighbours.shape[1] - _LEAST_OUTSIDERS, count // 6)):
        closed = _closed(neighbours, np.full(count, size))
        by_chance = _CLOSED_BY_CHANCE[min(size, len(_CLOSED_BY_CHANCE)) - 1]
        if closed.mean() >= 1 / 3:
            chances[size] = bdtrc(closed.sum() // (size + 1) - 1, count // (size + 1), by_chance)
    return min((size for size in chances if chances[size] < 1e-3), key=chances.__getitem__, default=0)


def _mutual(neighbours: Array, size: Array) -> Array:
    """Pairs of rows, both ways round, that each have the other among their `size` nearest."""
    rows, ranks = np.nonzero(np.arange(neighbours.shape[1]) < size[:, None])
    others, count = neighbours[rows, ranks], len(size)
    found = np.isin(rows * count + others, others * count + rows)
    return np.column_stack([rows[found], others[found]])


def _closed(neighbours: Array, size: Array) -> Array:
    """Which rows form a circle with their `size` nearest, in which everyone's nearest are the others."""
    inside = np.arange(neighbours.shape[1]) < size[:, None]
    # Circles are compared by the sums of random tags.
    tags = np.random.default_rng(0).integers(2**40, size=len(size))
    circle = tags + (tags[neighbours] * inside).sum(axis=1)
    return np.all((circle[neighbours] == circle[:, None]) | ~inside, axis=1) & (size > 0)
