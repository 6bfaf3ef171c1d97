"""Putting expression on a log scale, with every sample at the same level."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, column_means, take
from staging.core.device import Block, namespace
from staging.core.errors import InputError, option
from staging.core.statistics import differs_by_class
from staging.core.storage import storable
from staging.data.cohort import Features
from staging.data.preprocess.value_kinds import kind_of, zeros_are_gaps

_DESCRIPTIONS = {
    "log": "already on a log scale",
    "intensity": "unlogged intensities, and given a generalised log2",
    "counts": "counts, and given a generalised log2",
}
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 100, 2000
_LEVEL_GENES, _LEVEL_GENES_OF_COUNTS = 1000, 10_000
# In a smaller panel, what most features share may be the signal itself.
_LEAST_TO_NORMALISE = 100
_UNEVEN_SDS = 0.5
_OFFSET_AGAINST_DEPTH = 30.0


@storable
@dataclass(frozen=True)
class Scale:
    """How expression becomes log2: `log2((x + sqrt(x^2 + offset^2)) / 2)`, which is defined at and below zero.

    Attributes
    ----------
    library_genes, reference
        The genes that give a sample's level, and their mean log2 in training. The level is the median difference.
    depth
        In place of a reference, in models of format 1: the total to which a sample's counts are scaled.
    """

    kind: str = "log"
    offset: float = 0.0
    depth: float = 0.0
    library_genes: list[str] = field(default_factory=list)
    reference: Array | None = None
    zeros_missing: bool = False

    @classmethod
    def fit(cls, features: Features, rows: Array, kind: str = "auto", y: Array | None = None) -> Scale:
        """Judge the scale from some rows. Their classes `y` can reveal a small difference in level."""
        sample = _sample(features, rows)
        if kind == "normalised" or not sample.size:
            return cls()
        kind = kind_of(sample)[0] if kind == "auto" else kind
        if not (positive := sample[sample > 0]).size:
            return cls()
        gaps = zeros_are_gaps(sample, kind)
        offset = 0.0 if kind == "log" else 2.0 if kind == "counts" else float(np.quantile(positive, 0.1))
        scale = cls(kind, offset, zeros_missing=gaps)
        return scale.normalising(features, rows, lambda ratios: kind == "counts" or _uneven(ratios, y))

    def normalising(self, features: Features, rows: Array, needed: Callable[[Array], bool] | None = None) -> Scale:
        """Add a reference from some rows, unless their log ratios to it show that none is `needed`."""
        if self.kind != "counts" and features.gene_count < _LEAST_TO_NORMALISE:
            return self
        columns, values = self._well_measured(features, rows)
        reference = column_means(values)
        if not len(columns) or (needed and not needed(values - reference)):
            return self
        return replace(self, library_genes=features.names[columns].tolist(), reference=reference)

    def blind_to_depth(self, row_factors: Array | None, y: Array) -> Scale:
        """Flatten the log at low counts if depth differs by class, since there its mean depends on depth."""
        if self.kind != "counts" or row_factors is None or not _differs(np.log(row_factors[:, 0]), y):
            return self
        return replace(self, offset=_OFFSET_AGAINST_DEPTH)

    @property
    def changes_values(self) -> bool:
        """Whether `logged` does anything."""
        return self.kind != "log" or self.zeros_missing or bool(self.library_genes)

    @property
    def statement(self) -> str:
        """What is done, in words."""
        return (
            f"Expression values are {_DESCRIPTIONS[self.kind]}."
            + " Zeros are taken as not quantified." * self.zeros_missing
            + " Samples differ in overall level, so each is normalised by its median ratio." * bool(self.library_genes)
        )

    def row_factors(self, features: Features, rows: Array) -> Array | None:
        """What brings each row to the usual level, by multiplying its unlogged values."""
        if not self.library_genes:
            return None
        columns = features.positions(self.library_genes)
        if self.reference is None:
            return (self.depth / _totals(features, rows, columns[columns >= 0]))[:, None].astype(np.float32)
        ratios = self._plain_log(take(features.values, rows, columns[columns >= 0])) - self.reference[columns >= 0]
        return np.exp2(-_row_medians(ratios))[:, None]

    def logged(self, values: Block, row_factors: Block | None) -> Block:
        """Expression values on the log scale."""
        xp = namespace(values)
        if self.zeros_missing:
            values = xp.where(values == 0, xp.nan, values)
        if self.kind == "log":
            return values if row_factors is None else values + xp.log2(row_factors)
        values = values if row_factors is None else values * row_factors
        return xp.asinh(values / self.offset) / math.log(2) + math.log2(self.offset / 2)

    def applied(self, features: Features) -> Features:
        """A whole cohort's features with their expression `logged`."""
        if not self.changes_values:
            return features
        values, rows = features.values.copy(order="F"), np.arange(len(features.values))
        factors = self.row_factors(features, rows)
        for chunk in column_chunks(len(rows), features.gene_count):
            values[:, chunk] = self.logged(values[:, chunk], factors)
        return replace(features, values=values)

    def unlogged(self, values: Array) -> Array:
        """The reverse of `logged`, for a sample at the usual level."""
        return values if self.kind == "log" else self.offset * np.sinh(np.log(2) * (values - np.log2(self.offset / 2)))

    def _plain_log(self, values: Array) -> Array:
        if self.kind == "log":
            return self.logged(values, None)
        # A count of zero is still lower than any other, which is all that a median needs.
        least = np.where(values == 0, 0.5, np.nan).astype(np.float32) if self.kind == "counts" else np.nan
        return np.log2(np.where(values > 0, values, least))

    def _well_measured(self, features: Features, rows: Array) -> tuple[Array, Array]:
        """Evenly spaced columns among those that nearly every row has, and their log2 values."""
        most = _LEVEL_GENES_OF_COUNTS if self.kind == "counts" else _LEVEL_GENES
        columns = np.arange(0, features.gene_count, -(-features.gene_count // most))
        values = take(features.values, rows, columns)
        found = ~np.isnan(self.logged(values, None)) if self.kind == "log" else values > 0
        share = found.mean(axis=0)
        enough = np.sort(share)[-min(len(share), max(_LEAST_TO_NORMALISE, len(share) // 20))]
        kept = np.flatnonzero((share >= max(enough, min(0.5, share.max()))) & (share > 0))
        return columns[kept], self._plain_log(values[:, kept])


def refuse_unsure_scale(features: Features, kind: str) -> None:
    """Stop if the values could as well be logged as not."""
    if kind == "auto" and not kind_of(_sample(features, np.arange(len(features.values))))[1]:
        raise InputError(
            "The expression values are small, and their spread grows with their mean too fast for logged values and "
            f"too slowly for unlogged ones. Add {option('data.scale', 'log')} or {option('data.scale', 'intensity')}."
        )


def _sample(features: Features, rows: Array) -> Array:
    count, rows = features.gene_count, rows[:: -(-len(rows) // _SAMPLED_ROWS)]
    return take(features.values, rows, slice(0, count, max(1, count // _SAMPLED_COLUMNS)))


def _row_medians(values: Array) -> Array:
    """Medians that skip missing values; zero for an empty row."""
    ordered, known = np.sort(np.ascontiguousarray(values), axis=1), (~np.isnan(values)).sum(axis=1)
    middle = np.take_along_axis(ordered, np.column_stack([(known - 1) // 2, known // 2]), axis=1)
    return np.nan_to_num(middle.mean(axis=1))


def _uneven(ratios: Array, y: Array | None) -> bool:
    """Whether samples differ in level by more than chance, and either greatly or by class."""
    levels, spread = _row_medians(ratios), np.median(np.sqrt(column_means(ratios**2)))
    if levels.std() <= 1.5 * 1.25 * spread / np.sqrt(ratios.shape[1]):
        return False
    return bool(levels.std() > _UNEVEN_SDS * spread) or (y is not None and _differs(levels, y))


def _differs(levels: Array, y: Array) -> bool:
    return differs_by_class(pd.Series(levels[y >= 0]), y[y >= 0])[1] < 0.05


def _totals(features: Features, rows: Array, columns: Array) -> Array:
    total = np.zeros(len(rows))
    for chunk in column_chunks(len(features.values), len(columns)):
        total += np.nansum(take(features.values, rows, columns[chunk]), axis=1, dtype=np.float64)
    return np.maximum(total, 1)
