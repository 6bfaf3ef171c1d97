"""Telling logged expression from intensities and counts, and putting all three on a log scale."""

from dataclasses import dataclass, field

import numpy as np

from staging.core.arrays import Array, column_chunks, take
from staging.core.storage import storable
from staging.data.cohort import Features

DESCRIPTIONS = {
    "log": "already on a log scale, and used as they are",
    "intensity": "unlogged intensities, and given a generalised log2",
    "counts": "counts, and scaled to the median library size before a generalised log2",
}
# No log2 array or log-CPM value comes near this; nearly every unlogged data set passes it.
_LARGEST_LOG = 50
_SAMPLED_COLUMNS = 2000


@storable
@dataclass(frozen=True)
class Scale:
    """How expression becomes log2: `log2((x + sqrt(x^2 + offset^2)) / 2)`, which is defined at and below zero."""

    kind: str = "log"
    offset: float = 0.0
    depth: float = 0.0
    library_genes: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, features: Features, rows: Array, kind: str = "auto") -> "Scale":
        """Judge the scale from some rows."""
        count = features.gene_count
        sample = take(features.values, rows, slice(0, count, max(1, count // _SAMPLED_COLUMNS)))
        sample = sample[~np.isnan(sample)]
        if kind == "auto":
            kind = _kind_of(sample)
        if kind == "log" or not (sample > 0).any():
            return cls()
        if kind == "intensity":
            return cls(kind, float(np.quantile(sample[sample > 0], 0.1)))
        return cls(kind, 2.0, float(np.median(_library_sizes(features, rows, features.genes))), features.genes)

    def row_factors(self, features: Features, rows: Array) -> Array | None:
        """What brings each row of counts to the usual depth."""
        if self.kind != "counts":
            return None
        return (self.depth / _library_sizes(features, rows, self.library_genes))[:, None].astype(np.float32)

    def logged(self, values: Array, row_factors: Array | None) -> Array:
        """Expression values on the log scale."""
        if self.kind == "log":
            return values
        values = values if row_factors is None else values * row_factors
        at_zero = np.float32(np.log2(self.offset / 2))
        return np.arcsinh(values / np.float32(self.offset)) / np.float32(np.log(2)) + at_zero


def _kind_of(sample: Array) -> str:
    if not sample.size:
        return "log"
    low, middle, high = np.quantile(sample, (0.01, 0.5, 0.995))
    if low >= 0 and low <= 5 and high > 20 and np.mean(sample == np.round(sample)) > 0.9:
        return "counts"
    skewed = high - middle > 2 * (middle - low)
    return "intensity" if high > _LARGEST_LOG and (skewed or low >= 0) else "log"


def _library_sizes(features: Features, rows: Array, genes: list[str]) -> Array:
    columns = features.positions(genes)
    columns = columns[columns >= 0]
    total = np.zeros(len(rows))
    for chunk in column_chunks(len(features.values), len(columns)):
        total += np.nansum(take(features.values, rows, columns[chunk]), axis=1, dtype=np.float64)
    return np.maximum(total, 1)
