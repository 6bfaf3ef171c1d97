"""Features as tools list them: with decoys among them, or under a name that repeats."""

from dataclasses import replace

import pandas as pd

from staging.core.errors import some
from staging.data.cohort.symbols import gene_columns
from staging.data.files.cells import MISSING, text_cells
from staging.data.files.matrix import Matrix
from staging.data.files.names import plain

FLAG_COLUMNS = (
    *("Reverse", "Potential contaminant", "Contaminant", "Only identified by site"),
    *("Decoy", "IsDecoy", "EG.IsDecoy", "AssayType"),
)
_RAISED = r"(?i)\+|1|true|yes|\w+_ctrl"
_DECOY_ID = r"(?i)(REV|CON)__|(decoy|contam)_|(rev|cont)_(sp\||tr\||[A-Z]\d)"


def without_decoys(genes: Matrix, notes: list[str]) -> Matrix:
    """The features that no column flags, and no prefix marks, as decoys, contaminants or controls."""
    table, flags = genes.columns, set(map(plain, FLAG_COLUMNS))
    found = table.index.str.match(_DECOY_ID)
    for name in table:
        if plain(name) in flags:
            found |= text_cells(table[name]).fillna("").str.fullmatch(_RAISED).to_numpy(bool)
    if not found.any():
        return genes
    notes.append(f"Left out, being flagged as decoys, contaminants or controls: {some(table.index[found], 4)}.")
    return replace(genes, values=genes.values[:, ~found], columns=table[~found])


def with_distinct_names(genes: Matrix, notes: list[str]) -> Matrix:
    """Features that share a name stay apart: by Entrez id where that differs, or else by their order."""
    names = pd.Series(genes.columns.index, dtype=object)
    repeats = names.duplicated(keep=False)
    names[repeats] = names[repeats].mask(names[repeats].str.lower().isin([*MISSING, "---"]), "")
    if nameless := int((names == "").sum()):
        notes.append(f"{nameless} features have no name, and were left out.")
    if (repeats := repeats & (names != "")).any():
        shared = names[repeats]
        entrez = gene_columns(genes.columns[repeats.to_numpy()])["entrez"].set_axis(shared.index)
        by_entrez = shared + "|" + entrez
        numbered = shared + "#" + (shared.groupby(shared).cumcount() + 1).astype(str)
        names[repeats] = by_entrez.where(entrez.str.isdigit() & ~by_entrez.duplicated(keep=False), numbered)
        by_order = " A number after # is the order in the file, which new samples must share."
        notes.append(
            f"Repeated feature names were kept as separate features: {some(names[repeats].sort_values(), 6)}."
            + by_order * bool((names[repeats] == numbered).any())
        )
    return replace(genes, columns=genes.columns.set_axis(pd.Index(names, dtype=object)))
