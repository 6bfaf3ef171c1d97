"""Matching two cohorts: their features across platforms, and the people who are in both."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from staging.arrays import Array, column_chunks, column_means, take
from staging.cohort import Cohort, Features
from staging.cohort.symbols import JOINER
from staging.evaluation.duplicates import near_duplicates, standardised
from staging.preprocess.scale import Scale

# Ids that only count rows, which unrelated cohorts share by chance.
_COUNTING_ID = r"(?i)(row|sample|subject|patient|id|[sp])?[ _-]?\d{1,6}"


@dataclass(frozen=True)
class Match:
    """For each wanted feature, its column in another cohort or -1; and what they were matched `by`."""

    columns: Array
    by: str


def logged(features: Features, kind: str) -> Features:
    """A cohort's features with its expression on the log scale."""
    rows = np.arange(len(features.values))
    scale = Scale.fit(features, rows, kind)
    if scale.kind == "log":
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
    matches = [Match(other.positions(wanted.index), "name")]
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


def in_both(sketch: pd.DataFrame, annotation: pd.DataFrame, subjects: pd.Series, other: Cohort) -> Array:
    """Which of the other cohort's samples belong to a training person, by id or by their values."""
    known = {name for name in (*sketch.index, *subjects) if not re.fullmatch(_COUNTING_ID, name)}
    shared = other.samples.index.isin(known) | other.samples["subject_id"].isin(known).to_numpy()
    match = match_features(annotation, other.features)
    if (found := match.columns >= 0).any():
        ours, theirs = sketch.to_numpy()[:, found], other.features.values[:, match.columns[found]]
        # Once as they are, for copies; once with each cohort standardised, for the same people on another scale.
        for stacked in (np.vstack([ours, theirs]), np.vstack([standardised(ours), standardised(theirs)])):
            first, second = near_duplicates(stacked).T
            shared[second[(first < len(ours)) & (second >= len(ours))] - len(ours)] = True
    return np.isin(other.people, other.people[shared])


def _gene_keys(table: pd.DataFrame, by: str) -> pd.Series:
    keys = table[by].astype(object).str.upper()
    return keys.mask((keys == "") | keys.str.contains(JOINER, regex=False))
