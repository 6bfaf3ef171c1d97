"""Putting two cohorts' features under the same names and on the same scale."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, column_means, take
from staging.data.cohort import Features
from staging.data.cohort.symbols import JOINER, positions_of
from staging.data.preprocess.scale import Scale
from staging.run.folder import Run
from staging.run.saved_model import SavedModel

# Over the shared features, a typical mean this many SDs away, or a typical SD this many times off, is another scale.
_SHIFT, _STRETCH = 1.0, 2.0


@dataclass(frozen=True)
class Match:
    """For each wanted feature, its column in another cohort or -1; and what they were matched `by`."""

    columns: Array
    by: str


@dataclass(frozen=True)
class Alignment:
    """What was done to make a test cohort comparable."""

    matched_by: str
    shared_features: int
    harmonised: bool

    def notes(self) -> list[str]:
        """The same in words, for the report."""
        notes = [f"{self.shared_features:,} features were matched by {self.matched_by}."]
        if self.matched_by != "name":
            notes.append(
                "A gene is represented by its probe with the highest mean expression; probes shared by genes are not "
                "used."
            )
        if self.harmonised:
            notes.append(
                "Scales were harmonised: each feature of the test cohort was given the training mean and SD, using "
                "that cohort's unlabelled values."
            )
        return notes


def logged(features: Features, kind: str, trained: Run) -> Features:
    """A cohort's features with its expression on the log scale, treated as far as possible like a run's own."""
    rows, theirs = np.arange(len(features.values)), SavedModel.load(trained.path)[0].transform.scale
    scale = Scale.fit(features, rows, kind)
    if theirs.library_genes and not scale.library_genes and kind != "normalised":
        scale = scale.normalising(features, rows)
    if scale.kind == theirs.kind == "counts":
        scale = replace(scale, offset=theirs.offset)
    if not scale.changes_values:
        return features
    values, factors = features.values.copy(order="F"), scale.row_factors(features, rows)
    for chunk in column_chunks(len(rows), features.gene_count):
        values[:, chunk] = scale.logged(values[:, chunk], factors)
    return Features(values, features.table, features.levels)


def best_probes(features: Features, by: str) -> pd.Series:
    """The column of each gene's probe with the highest mean expression, among probes of that gene alone."""
    keys = _gene_keys(features.table, by).iloc[: features.gene_count]
    chunks = column_chunks(len(features.values), features.gene_count)
    order = np.argsort(-np.concatenate([column_means(features.values[:, chunk]) for chunk in chunks]), kind="stable")
    columns = pd.Series(order, keys.to_numpy()[order])
    return columns[columns.index.notna() & ~columns.index.duplicated()]


def match_features(wanted: pd.DataFrame, other: Features) -> Match:
    """Match by name if that finds most features; otherwise by Entrez id or symbol, whichever finds more."""
    matches = [Match(positions_of(wanted.index, other.table.index), "name")]
    if other.gene_count and (matches[0].columns[wanted["gene"].to_numpy(bool)] < 0).sum() > 0.5 * wanted["gene"].sum():
        for by in ("entrez", "symbol"):
            columns = _gene_keys(wanted, by).map(best_probes(other, by)).fillna(-1).to_numpy(int)
            matches.append(Match(np.where(wanted["gene"], columns, matches[0].columns), by))
    return max(matches, key=lambda match: (match.columns >= 0).sum())


def renamed(wanted: pd.DataFrame, other: Features, match: Match) -> Features:
    """The other cohort's matched columns under the wanted names."""
    found = match.columns >= 0
    table = wanted[found].assign(control=False)
    return Features(take(other.values, np.arange(len(other.values)), match.columns[found]), table, other.levels)


def moments(values: Array) -> tuple[Array, Array]:
    """Each column's mean and SD, skipping missing values."""
    mean = column_means(values)
    return mean, np.sqrt(column_means((values - mean) ** 2))


def harmonised(
    values: Array, continuous: Array, training: tuple[Array, Array], match: Match, harmonise: str
) -> tuple[Array, bool]:
    """Give columns the `training` moments, if asked or needed. Only this step learns from the test cohort."""
    (mean, spread), (own_mean, own_spread) = training, moments(values)
    judged = continuous & (own_spread > 0) & (spread > 0)
    shift = np.abs(own_mean - mean)[judged] / spread[judged]
    stretch = np.abs(np.log(own_spread[judged] / spread[judged]))
    differs = judged.any() and (np.median(shift) > _SHIFT or np.median(stretch) > np.log(_STRETCH))
    if harmonise == "never" or (harmonise == "auto" and match.by == "name" and not differs):
        return values, False
    return np.where(continuous, mean + (values - own_mean) / np.maximum(own_spread, 1e-6) * spread, values), True


def _gene_keys(table: pd.DataFrame, by: str) -> pd.Series:
    keys = table[by].astype(object).str.upper()
    return keys.mask((keys == "") | keys.str.contains(JOINER, regex=False))
