"""Gene symbols and Entrez ids of probes, and files of gene sets."""

import re
from collections.abc import Iterable

import pandas as pd

from staging.core.errors import InputError
from staging.data.files.cells import text_cells
from staging.data.files.file import File
from staging.data.files.names import find
from staging.data.files.text import text_lines

JOINER = " || "
SYMBOL_COLUMNS = ("gene_symbol", "symbol", "hgnc_symbol", "gene_symbols", "ILMN_Gene", "gene_name", "gene")
ENTREZ_COLUMNS = ("entrez", "entrez_id", "entrez_gene_id", "LocusLink", "gene_id")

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


def annotate(columns: pd.DataFrame) -> pd.DataFrame:
    """The feature table of some probes, from whichever annotation columns came with them."""

    def column(*names: str) -> pd.Series:
        name = find(columns, *names)
        return text_cells(columns[name]).fillna("") if name else pd.Series("", columns.index, dtype=object)

    ids = pd.Series(columns.index, columns.index, dtype=object)
    symbols = column(*SYMBOL_COLUMNS)
    if not symbols.any() and _look_like_symbols(ids):
        symbols = ids
    entrez = [_entrez_ids(cell) for cell in column(*ENTREZ_COLUMNS)]
    cleaned = [_clean(*probe) for probe in zip(symbols, entrez, column("description"), strict=True)]
    control = ids.str.match(_CONTROL).to_numpy(bool)
    return pd.DataFrame({"symbol": cleaned, "entrez": entrez, "gene": True, "control": control}, columns.index)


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
    if cell.isalnum():
        return cell
    parts = (part.strip() for part in re.split(r"\|\||///", cell))
    return JOINER.join(dict.fromkeys(repair_date(part, entrez, description) for part in parts if part.strip("-")))


def _look_like_symbols(ids: Iterable[str]) -> bool:
    """Symbols have many different stems; probe ids are numbers after one or two."""
    ids = list(ids)
    stems = {stem[0] for name in ids if (stem := re.match(r"[A-Z]{2,}", name))}
    return len(stems) > max(3, min(len(ids) / 10, 500))
