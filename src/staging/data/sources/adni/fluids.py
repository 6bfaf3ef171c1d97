"""Markers in cerebrospinal fluid and plasma. Each assay keeps a name of its own, as their scales differ."""

import pandas as pd

from staging.data.sources.adni.table import Table

PLASMA_ASSAYS = {
    "UPENN_PLASMA_FUJIREBIO_QUANTERIX": (
        *("pT217_F", "AB42_F", "AB40_F", "AB42_AB40_F", "pT217_AB42_F", "NfL_F", "GFAP_F", "NfL_Q", "GFAP_Q"),
    ),
    "C2N_PRECIVITYAD2_PLASMA": (
        *("pT217_C2N", "npT217_C2N", "pT217_npT217_C2N", "AB42_C2N", "AB40_C2N", "AB42_AB40_C2N", "APS2_C2N"),
    ),
    "UGOTPTAU181": ("PLASMAPTAU181",),
    "BLENNOWPLASMANFLLONG": ("PLASMA_NFL",),
}
_ABETA_LIMIT = 1700


def csf(table: Table) -> dict[str, pd.Series]:
    """The Elecsys assays. A value beyond an assay's range is blank, and takes the limit that the comment gives."""
    comment = table.text("COMMENT")

    def with_limits(name: str) -> pd.Series:
        limit = comment.str.extract(rf"(?i)(?<![\w-]){name} *[<>] *(\d+)", expand=False)
        return table.amounts(name).fillna(limit.astype(float))

    abeta = with_limits("ABETA42").clip(upper=_ABETA_LIMIT)
    return {"ABETA": abeta, "TAU": with_limits("TAU"), "PTAU": with_limits("PTAU")}


def concentrations(names: tuple[str, ...], table: Table) -> dict[str, pd.Series]:
    """Some assays' results."""
    return {name: table.amounts(name) for name in names}


def multiplex(table: Table) -> dict[str, pd.Series]:
    """The Rules-Based Medicine panel, which is mostly on a log scale."""
    return {f"plasma/{name}": table.numbers(name, signed=True) for name in table.cells if "(" in name}
