"""Gene symbols and Entrez ids of probes, and files of gene sets."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.core.errors import InputError
from staging.data.files.cells import text_cells
from staging.data.files.file import File
from staging.data.files.names import find
from staging.data.files.text import text_lines

JOINER = " || "
SYMBOL_COLUMNS = (
    *("gene_symbol", "symbol", "hgnc_symbol", "gene_symbols", "Hugo_Symbol", "ILMN_Gene", "EntrezGeneSymbol"),
    *("gene_name", "gene_names", "external_gene_name", "feature_name", "PG.Genes", "gene", "genes"),
)
ENTREZ_COLUMNS = (
    *("entrez", "entrez_id", "entrez_gene_id", "entrez_gene", "LocusLink", "LocusLink_ID", "gene_id"),
    "gene",  # as Agilent's platforms have it
)
# Affymetrix's `transcript // symbol // title // band // Entrez id`, with `///` between transcripts.
ASSIGNMENT = "gene_assignment"

# A few well-established marker genes for each cell type of whole blood, and for sex. The choice is ours.
MARKER_GENES = {
    "neutrophils": ["FCGR3B", "CSF3R", "CXCR1", "CXCR2", "MME", "ALPL", "FPR2"],
    "monocytes": ["CD14", "CSF1R", "CD163", "VCAN", "CD68", "MS4A7"],
    "T cells": ["CD3D", "CD3E", "CD3G", "CD2", "IL7R", "CD28", "LCK"],
    "B cells": ["CD19", "MS4A1", "CD79A", "CD79B", "CD22", "BANK1"],
    "NK cells": ["KLRF1", "KLRD1", "NCR1", "GNLY", "SH2D1B", "PRF1"],
    "eosinophils": ["CLC", "SIGLEC8", "IL5RA", "PRSS33", "ALOX15"],
    "platelets": ["PPBP", "PF4", "ITGA2B", "GP9", "TUBB1"],
    "red cells": ["ALAS2", "SLC4A1", "CA1", "AHSP", "EPB42"],
    "female": ["XIST"],
    "male": ["RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y"],
}
SEXES = ("female", "male")

_DATE_STEMS = {"sep": "SEPT", "mar": "MARCH", "dec": "DEC", "oct": "OCT"}
_MONTHS = {"03": "mar", "09": "sep", "10": "oct", "12": "dec"}
_MARCH_BY_ENTREZ = {"64757": "MARC1", "54996": "MARC2", "55016": "MARCH1", "51257": "MARCH2"}
_CONTROL = r"(?i)AFFX|ERCC-\d|DarkCorner|GE_BrightCorner|\([+-]\)|(NEG|POS)_[A-H]\b"
_CONTROL_TYPES = {"control_type": r"(?i)(pos|neg|ignore|true|-?1)$", "category": r"(control|normgene)->"}
_VERSION = re.compile(r"^(ENS[A-Z]*\d{6,})\.\d+")


def annotate(columns: pd.DataFrame) -> pd.DataFrame:
    """The feature table of some probes, from whichever annotation columns came with them."""
    ids, found = pd.Series(columns.index, columns.index, dtype=object), gene_columns(columns)
    symbols, entrez, description = found["symbol"], found["entrez"], _column(columns, "description")
    if not entrez.any():
        entrez = ids.str.extract(r"\|(\d+)$")[0].fillna("")
    if not symbols.any():
        stems = ids.str.replace(r"[|#]\d+$", "", regex=True)
        candidates = (stems, description, _column(columns, "assay"))
        symbols = next((cells for cells in candidates if _look_like_symbols(cells, cells is stems)), symbols)
    numbers = list(map(cache(_entrez_ids), entrez.tolist()))
    cleaned = list(map(_clean, symbols.tolist(), numbers, description.tolist(), strict=True))
    control = ids.str.match(_CONTROL).to_numpy(bool) | (found["control_type"] != "").to_numpy()
    return pd.DataFrame({"symbol": cleaned, "entrez": numbers, "gene": True, "control": control}, columns.index)


def gene_columns(table: pd.DataFrame) -> pd.DataFrame:
    """`symbol`, `entrez` and `control_type` as text, blank where unknown, from however an annotation names them."""
    symbols = _column(table, *SYMBOL_COLUMNS, numbers=False)
    entrez = _column(table, *ENTREZ_COLUMNS, numbers=True)
    if find(table, ASSIGNMENT):
        fields = [[part.split("//") for part in cell.split("///")] for cell in _column(table, ASSIGNMENT)]
        symbols, entrez = (
            given if given.any() else pd.Series([_field(parts, at) for parts in fields], table.index, dtype=object)
            for given, at in ((symbols, 1), (entrez, 4))
        )
    marker = next((name for name in _CONTROL_TYPES if find(table, name)), "control_type")
    kind = _column(table, marker)
    is_control = kind.isin([word for word in kind.unique() if re.match(_CONTROL_TYPES[marker], word)])
    return pd.DataFrame(
        {"symbol": symbols.array, "entrez": entrez.array, "control_type": np.where(is_control, "true", "")}, table.index
    )


def without_version(ids: Iterable[str]) -> pd.Index:
    """Ids, of which Ensembl's lose the version that changes between releases."""
    return pd.Index([_VERSION.sub(r"\1", name) if name[:3] == "ENS" else name for name in ids], dtype=object)


def positions_of(wanted: Collection[str], names: pd.Index) -> Array:
    """Where each wanted name is among distinct names, or -1. Ensembl ids match in any version, if only one does."""
    exact = names.get_indexer(pd.Index(list(wanted), dtype=object))
    if (exact >= 0).all():
        return exact
    ours, theirs = without_version(wanted), without_version(names)
    position = pd.Series(np.arange(len(names)), theirs)[~theirs.duplicated(keep=False)]
    loose = position.reindex(ours, fill_value=-1).to_numpy()
    return np.where((exact >= 0) | ours.duplicated(keep=False), exact, loose)


def genes_of(table: pd.DataFrame, column: str = "symbol") -> pd.Series:
    """One row for each gene of each probe, indexed by probe. Blanks and control probes name no gene."""
    named = table.loc[~table["control"] & (table[column] != ""), column].astype(object)
    return named.map(lambda cell: cell.split(JOINER)).explode().astype(object)


def probes_of(table: pd.DataFrame, sets: dict[str, list[str]]) -> dict[str, list[str]]:
    """The probes of each set of symbols, whatever their case."""
    genes = genes_of(table).str.upper()
    return {name: genes.index[genes.isin([g.upper() for g in found])].unique().tolist() for name, found in sets.items()}


def read_gene_sets(path: str) -> dict[str, list[str]]:
    """Read a GMT file: a name, a description and then genes on each line, separated by tabs."""
    file = File.at(path)
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(text_lines(file), start=1):
        name, *cells = (cell.strip().strip('"') for cell in line.split("\t"))
        if name and not cells:
            raise InputError(f"{file.name}, line {number}: a GMT line is a name, a description and genes, with tabs.")
        if genes := [gene for gene in cells[1:] if gene]:
            sets.setdefault(name, []).extend(map(repair_date, genes))
    if not sets:
        raise InputError(f"{file.name} holds no gene sets.")
    return sets


def repair_date(symbol: str, entrez: str = "", description: str = "") -> str:
    """Undo a spreadsheet's reading of a symbol such as SEPT2 as a date."""
    if date := re.fullmatch(r"(\d{1,2})-([A-Za-z]{3})(?:-\d\d)?|([A-Za-z]{3})-(\d\d)", symbol):
        number, month = int(date[1] or date[4]), (date[2] or date[3]).lower()
    elif date := re.fullmatch(r"\d{4}-(\d\d)-(\d\d)(?: 00:00:00)?", symbol):
        number, month = int(date[2]), _MONTHS.get(date[1], "")
    if not date or month not in _DATE_STEMS:
        return symbol
    if described := re.match(r"\[([A-Z]+\d+)\]", description):
        return described[1]
    if month == "mar" and number <= 2:
        return _MARCH_BY_ENTREZ.get(entrez, f"MARC{number}{JOINER}MARCH{number}")
    return "SEP15" if (month, number) == ("sep", 15) else f"{_DATE_STEMS[month]}{number}"


def _entrez_ids(cell: str) -> str:
    """The ids in `LOC4735`, `1 /// 2`, or R's `1e+05`."""
    found = re.findall(r"(?:^|[^\w.+]|LOC)(\d+(?:\.\d+)?(?:[eE]\+?\d\d?)?)\b", cell)
    return JOINER.join(f"{float(number):.0f}" for number in found)


def _clean(cell: str, entrez: str, description: str) -> str:
    if not cell or cell.isalnum():
        return cell
    parts = (part.strip() for part in re.split(r"\|\||///|;", cell))
    return JOINER.join(dict.fromkeys(repair_date(part, entrez, description) for part in parts if part.strip("-?")))


def _column(table: pd.DataFrame, *names: str, numbers: bool | None = None) -> pd.Series:
    """The first of some columns that has values, and whose values are mostly `numbers`, or mostly not."""
    for name in filter(None, (find(table, name) for name in names)):
        cells = text_cells(table[name]).fillna("")
        given = pd.Series(list(islice((cell for cell in cells.array if cell.strip("-")), 2000)), dtype=object)
        if len(given) and numbers in (None, given.str.match(r"(LOC)?\d[\d.e+]*(\s*[,;/|]|$)").mean() > 0.5):
            return cells
    return pd.Series("", table.index, dtype=object)


def _field(transcripts: list[list[str]], at: int) -> str:
    found = (fields[at].strip() for fields in transcripts if len(fields) > at)
    return JOINER.join(dict.fromkeys(field for field in found if field.strip("-")))


def _look_like_symbols(names: pd.Series, are_ids: bool) -> bool:
    """Symbols have many different stems; probe ids are numbers after one or two. A description has spaces."""
    stems = {stem[0] for name in names.unique() if (stem := re.match(r"[A-Z]{2,}", name))}
    return len(stems) > max(3, min(len(names) / 10, 500)) and (are_ids or names.str.contains(" ").mean() < 0.1)
