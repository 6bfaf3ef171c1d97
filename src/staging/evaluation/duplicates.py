"""Finding samples that are the same person, within a cohort or across two."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from staging.arrays import Array, column_chunks, mean_filled, take, top
from staging.cohort import Cohort
from staging.preprocess.scale import Scale

_SKETCH_FEATURES = 1000
_NEIGHBOUR = 5
_MANY_FEATURES = 100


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


def standardised(values: Array) -> Array:
    """Z-scores, with zero for a missing value."""
    values = mean_filled(values)
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)


def near_duplicates(values: Array) -> Array:
    """Pairs of rows that are far closer to each other than either is to its fifth neighbour.

    With few features, chance makes close pairs too, so only copies count, and only among varied values.
    """
    usable = np.flatnonzero(np.isnan(values).mean(axis=1) < 0.5)
    varied = sum(
        len(np.unique(column[~np.isnan(column)])) > min(15, len(column) / 2) for column in values.T[:_MANY_FEATURES]
    )
    if varied < 4 or len(usable) <= _NEIGHBOUR:
        return np.empty((0, 2), dtype=int)
    z = standardised(values[usable])
    with threadpool_limits(1, "openmp"):  # a team of OpenMP threads would make the later forks unsafe
        distance, near = NearestNeighbors(n_neighbors=_NEIGHBOUR, algorithm="brute").fit(z).kneighbors()
    usual = np.maximum(distance.max(axis=1), np.quantile(distance, 0.05))
    ratio = 0.5 if z.shape[1] >= _MANY_FEATURES else 0.15 if z.shape[1] >= 12 else 0.01
    rows, ranks = np.nonzero(distance < ratio * np.minimum(usual[:, None], usual[near]))
    return np.unique(np.sort(usable[np.column_stack([rows, near[rows, ranks]])], axis=1), axis=0)


def merged_people(people: Array, pairs: Array) -> Array:
    """A number for each row, shared by rows of one person and by duplicates."""
    count = people.max() + 1
    links = coo_array((np.ones(len(pairs)), (people[pairs[:, 0]], people[pairs[:, 1]])), shape=(count, count))
    return connected_components(links, directed=False)[1][people]
