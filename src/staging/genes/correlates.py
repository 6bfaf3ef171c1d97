"""For each listed probe, the others that follow it closely enough to take its place in a panel."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, mean_filled, unit_columns
from staging.core.statistics import orthonormal
from staging.genes.association import Association

_HIGH_CORRELATION, _CORRELATES = 0.7, 5
# Along this many random directions, a high correlation falls below this in fewer than one pair in a million.
_DIRECTIONS, _HIGH_WHEN_PROJECTED = 128, 0.4


def correlated_probes(association: Association, probes: Sequence[str], threads: int = 1) -> pd.Series:
    """For each probe, the few others most correlated with it once the adjusted variables are removed."""
    features, people = association.cohort.features, len(association.rows)
    basis, at = orthonormal(association.design), features.positions(probes)
    directions, basis = _random_directions(basis), basis.astype(np.float32)

    def residuals(values: Array) -> Array:
        return unit_columns(values - basis @ (basis.T @ values))

    own = residuals(mean_filled(association.values(at)))
    projected = None if directions is None else unit_columns(directions @ own)

    def closest(chunk: slice) -> pd.DataFrame:
        values, others = mean_filled(association.values(chunk)), np.arange(chunk.start, chunk.stop)
        if directions is not None and projected is not None:
            near = (projected.T @ unit_columns(directions @ values)).max(axis=0, initial=0) >= _HIGH_WHEN_PROJECTED
            values, others = values[:, near], others[near]
        correlation = own.T @ residuals(values)
        probe = np.flatnonzero(correlation.max(axis=1, initial=0) >= _HIGH_CORRELATION)
        most = min(_CORRELATES + 1, len(others))
        other = np.argpartition(correlation[probe], -most, axis=1)[:, -most:].ravel()
        probe = np.repeat(probe, most)
        return pd.DataFrame({"probe": at[probe], "other": others[other], "r": correlation[probe, other]})

    with ThreadPoolExecutor(threads) as pool:
        found = pd.concat(pool.map(closest, column_chunks(max(people, len(at)), features.gene_count)))
    found = found[(found["probe"] != found["other"]) & (found["r"] >= _HIGH_CORRELATION)]
    found = found.sort_values("r", ascending=False, kind="stable").groupby("probe").head(_CORRELATES)
    text = [f"{features.names[other]} ({r:.2f})" for other, r in zip(found["other"], found["r"], strict=True)]
    return pd.Series(text, dtype=object).groupby(features.names[found["probe"]]).agg("; ".join)


def _random_directions(basis: Array) -> Array | None:
    """Shape (directions, people), at right angles to a basis; None where people are too few for that to save time."""
    if len(basis) - basis.shape[1] < 2 * _DIRECTIONS:
        return None
    drawn = np.random.default_rng(0).normal(size=(len(basis), _DIRECTIONS))
    return np.linalg.qr(drawn - basis @ (basis.T @ drawn))[0].T.astype(np.float32)
