"""Finding one cohort's features among another's, by name or by gene."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, column_means, take
from staging.data.cohort.symbols import JOINER, positions_of
from staging.data.cohort.value import Features

ONE_PROBE_A_GENE = (
    "A gene is represented by its probe with the highest mean expression; probes shared by genes are not used."
)


@dataclass(frozen=True)
class Match:
    """For each wanted feature, its column in another cohort or -1; and what they were matched `by`."""

    columns: Array
    by: str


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


def _gene_keys(table: pd.DataFrame, by: str) -> pd.Series:
    unannotated = by == "symbol" and not table[by].astype(bool).any()  # then the names may be symbols
    keys = (table.index.to_series() if unannotated else table[by]).astype(object).str.upper()
    return keys.mask((keys == "") | keys.str.contains(JOINER, regex=False))


def recode_categories(theirs: Features, ours: Features) -> None:
    """Give their categories our codes, in place. One that we never saw becomes missing."""
    for at, name in enumerate(ours.names):
        if name in ours.levels or name in theirs.levels:
            codes = {level.casefold(): code for code, level in enumerate(ours.levels.get(name, []))}
            theirs.values[:, at] = theirs.column(name).astype(str).str.casefold().map(codes)
