"""ADNIMERGE, the merged table of earlier downloads."""

import re

import pandas as pd

from staging.data.files.cells import categories, try_numbers
from staging.data.files.names import plain
from staging.data.sources.adni.table import KEYS, Table, stacked

_SPELT = (
    *("AGE", "PTGENDER", "PTEDUCAT", "PTETHCAT", "PTRACCAT", "PTMARRY", "APOE4", "SITE", "DX_bl"),
    *("MMSE", "CDRSB", "ADAS11", "ADAS13", "ADASQ4", "FAQ", "MOCA", "LDELTOTAL", "DIGITSCOR", "TRABSCOR"),
    *("RAVLT_immediate", "RAVLT_learning", "RAVLT_forgetting", "RAVLT_perc_forgetting", "mPACCdigit", "mPACCtrailsB"),
    *("ABETA", "TAU", "PTAU", "FDG", "AV45", "FBB"),
    *("Hippocampus", "Entorhinal", "Fusiform", "MidTemp", "Ventricles", "ICV"),
)
_TEXT = ("PTGENDER", "PTETHCAT", "PTRACCAT", "PTMARRY", "SITE", "DX_bl", "FLDSTRENG", "FSVERSION")
_SIGNED = r"ravlt(learning|forgetting|percforgetting)|mpacc.*"
_NOT_MARKERS = r"rid|ptid|viscode|examdate|colprot|origprot|dx|m|month|updatestamp|imageuid|(?!dxbl$).*bl|"


def merged_markers(table: Table | None) -> pd.DataFrame:
    """`rid, code, date` and the markers of each visit, in order of time; no rows where there is no such table."""
    if table is None:
        return pd.DataFrame(columns=KEYS).astype({"rid": float, "date": "datetime64[ns]"})
    spelling = {plain(name): name for name in _SPELT}
    columns = {}
    for column in table.cells:
        name = spelling.get(plain(column), column.replace(".", "_"))
        if re.fullmatch(_NOT_MARKERS, plain(name)):
            continue
        if name in _TEXT:
            columns[name] = categories(table.cells[column], missing=("unknown", "-4", "-1"))
        elif try_numbers(table.cells[column].dropna().head(200))[0].notna().any():
            columns[name] = table.numbers(name, signed=bool(re.fullmatch(_SIGNED, plain(name))))
    merged = pd.concat([table.keys[KEYS], pd.DataFrame(columns, table.cells.index)], axis=1)
    if {"Hippocampus", "ICV"} <= set(merged):
        merged["hippocampus_icv"] = merged["Hippocampus"] / merged["ICV"]
    merged = merged.dropna(subset=["rid", "code"]).sort_values(["rid", "date", "code"])
    return merged.drop_duplicates(["rid", "code"]).reset_index(drop=True)


def filled_from(merged: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """A source table's rows, and ADNIMERGE's for the visits that it does not list.

    Where the source lists a visit its word is final: ADNIMERGE's copy has neither the true date nor the QC.
    """
    shared = merged[merged.columns.intersection(rows.columns)]
    listed = pd.MultiIndex.from_frame(shared[["rid", "code"]]).isin(pd.MultiIndex.from_frame(rows[["rid", "code"]]))
    return stacked(rows, shared[~listed])
