"""Which table supplies each marker, and the markers at the visits that a study starts from."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

import pandas as pd

from staging.data.files.names import matching, plain
from staging.data.sources.adni import assessments, fluids, freesurfer, pet
from staging.data.sources.adni.adnimerge import filled_from
from staging.data.sources.adni.download import Download
from staging.data.sources.adni.people import LIFELONG, PERSON_TABLES
from staging.data.sources.adni.table import KEYS, VISIT_DAYS, Table, months_of
from staging.data.sources.adni.visits import Visits

_LOOK_BACK_DAYS = 365
_STALE_DAYS = 550
_RAVLT = ("RAVLT_immediate", "RAVLT_learning", "RAVLT_forgetting", "RAVLT_perc_forgetting")
# Tables of one row a visit: their markers, and how to derive them. A name that ends in a slash is a family.
_VISIT_TABLES: dict[str, tuple[tuple[str, ...], Callable[[Table], dict[str, pd.Series]]]] = {
    "MMSE": (("MMSE",), assessments.mmse),
    "CDR": (("CDRSB", "CDGLOBAL"), assessments.cdr),
    "ADAS": (("ADAS11", "ADAS13"), assessments.adas),
    "FAQ": (("FAQ",), assessments.faq),
    "MOCA": (("MOCA",), assessments.moca),
    "NEUROBAT": (("LIMMTOTAL", "LDELTOTAL", *_RAVLT, "DIGITSCOR", "TRABSCOR"), assessments.battery),
    "PACC": (("ADASQ4", "mPACCdigit", "mPACCtrailsB"), assessments.pacc),
    "UWNPSYCHSUM": (assessments.COMPOSITES, assessments.composites),
    "VITALS": (("BMI", "VSBPSYS", "VSBPDIA", "VSPULSE"), assessments.vitals),
    "UPENNBIOMK_ROCHE_ELECSYS": (("ABETA", "TAU", "PTAU"), fluids.csf),
    "adni_plasma_qc_multiplex": (("plasma/",), fluids.multiplex),
    **{table: (names, partial(fluids.concentrations, names)) for table, names in fluids.PLASMA_ASSAYS.items()},
}
_MRI, _AMYLOID = freesurfer.TABLES[0], pet.AMYLOID_TABLES[0]
_SUPPLIES = {
    **PERSON_TABLES,
    **{table: names for table, (names, _) in _VISIT_TABLES.items()},
    pet.FDG_TABLE: ("FDG",),
    _AMYLOID: pet.AMYLOID_MARKERS,
    _MRI: (*freesurfer.VOLUMES, "ICV", "hippocampus_icv", *freesurfer.FAMILIES),
}
_TABLE_OF = {name if name.endswith("/") else plain(name): table for table, names in _SUPPLIES.items() for name in names}


def suppliers(patterns: Iterable[str]) -> dict[str, list[str]]:
    """The tables that could supply some markers, each with the names or patterns that it answers."""
    found: dict[str, list[str]] = {}
    for pattern in dict.fromkeys(patterns):
        if "/" in pattern and (table := _TABLE_OF.get(_family(pattern))):
            tables = [table]
        elif "*" in pattern:
            tables = [table for table, names in _SUPPLIES.items() if matching(names, pattern)]
        else:
            tables = [table] if (table := _TABLE_OF.get(plain(pattern))) else []
        for table in tables:
            found.setdefault(table, []).append(pattern)
    return found


def is_downloaded(download: Download, table: str) -> bool:
    """Whether a supplier is there, or an older table that stands in for it."""
    return any(map(download.has, {_MRI: freesurfer.TABLES, _AMYLOID: pet.AMYLOID_TABLES}.get(table, (table,))))


def visit_markers(
    download: Download, visits: Visits, rows: pd.DataFrame, wanted: dict[str, list[str]], beside: Collection[str] = ()
) -> pd.DataFrame:
    """For rows of `rid, code, date`, the markers of the tables `wanted` and `beside`, and the rest of ADNIMERGE's.

    `measured` is the date from which all but those `beside` are known. Atrophy rates come with that of their
    `second_scan`.
    """
    merged = visits.merged.drop(columns=list(LIFELONG), errors="ignore")
    tables: dict[str, pd.DataFrame] = {}
    for name, (_, derive) in _VISIT_TABLES.items():
        if (name in wanted or name in beside) and download.has(name):
            table = download.table(name)
            values = pd.DataFrame(derive(table), table.cells.index).dropna(axis=1, how="all")
            tables[name] = filled_from(merged, _one_a_day(pd.concat([visits.place(table.keys), values], axis=1)))
    if _AMYLOID in wanted:
        tables[_AMYLOID] = pet.read_amyloid(download, visits)
    # FDG and MRI were processed anew, and differ from ADNIMERGE's, so a study takes them from one or the other.
    if pet.FDG_TABLE in wanted and download.has(pet.FDG_TABLE):
        tables[pet.FDG_TABLE] = pet.read_fdg(download, visits)
    parts: list[pd.DataFrame] = []
    dates = [rows["date"]]
    families = set(map(_family, wanted.get(_MRI, ()))) & set(freesurfer.FAMILIES)
    needs_volumes = any("/" not in pattern for pattern in wanted.get(_MRI, ()))
    needs_volumes = needs_volumes and (download.has(_MRI) or "Hippocampus" not in merged)
    if (families or needs_volumes) and is_downloaded(download, _MRI):
        scans = freesurfer.read_scans(download, visits)
        if needs_volumes:
            tables[_MRI] = pd.concat([scans[KEYS], freesurfer.classic_volumes(scans)], axis=1)
        parts, scanned = _regional_markers(rows, scans, families)
        dates += scanned
    supplied = {name for table in tables.values() for name in table} - set(KEYS)
    tables["ADNIMERGE"] = merged.drop(columns=merged.columns.intersection(list(supplied)))
    for name, rows_of_table in tables.items():
        found = at_visits(rows, rows_of_table)
        dates += [found["date"]] * (name in wanted or name not in beside)
        parts.append(found.drop(columns=KEYS).dropna(axis=1, how="all"))
    measured = pd.concat([column.astype("datetime64[ns]") for column in dates], axis=1).max(axis=1)
    return pd.concat([*parts, measured.rename("measured")], axis=1)


def at_visits(rows: pd.DataFrame, table: pd.DataFrame, whole: bool = False) -> pd.DataFrame:
    """A table's values for each visit: those of its own rows or, failing that, the latest in the year before.

    Each column is filled by itself, since screening and baseline each hold some, unless one row is taken `whole`.
    """
    table = table.dropna(subset=table.columns.difference(KEYS), how="all").reset_index(drop=True)
    asked = rows[KEYS].assign(months=months_of(rows["code"])).dropna(subset="rid").reset_index(names="wanted")
    held = table[KEYS].assign(months=months_of(table["code"])).reset_index(names="row")
    pairs = asked.merge(held, on="rid", suffixes=("_wanted", ""))
    days, months = (pairs["date"] - pairs["date_wanted"]).dt.days, pairs["months"] - pairs["months_wanted"]
    own = ((months == 0) & ~(days > VISIT_DAYS)) | (months.isna() & (days.abs() <= VISIT_DAYS))
    earlier = days.between(-_LOOK_BACK_DAYS, 0) | (months.between(-12, 0) & (days <= 0))
    pairs = pairs.assign(own=own)[(own | earlier) & ~(days < -_STALE_DAYS)]
    pairs = pairs.sort_values(["own", "date"], ascending=False, kind="stable")
    pairs = pairs.drop_duplicates("wanted") if whole else pairs
    return table.iloc[pairs["row"]].groupby(pairs["wanted"].to_numpy()).first().reindex(rows.index)


def _family(pattern: str) -> str:
    return pattern.partition("/")[0].lower() + "/"


def _one_a_day(rows: pd.DataFrame) -> pd.DataFrame:
    """Repeats of a measurement give their mean, so that the order of a file's rows decides nothing."""
    return rows.groupby(KEYS, dropna=False, as_index=False).mean().astype({"code": object})


def _regional_markers(
    rows: pd.DataFrame, scans: pd.DataFrame, families: Collection[str]
) -> tuple[list[pd.DataFrame], list[pd.Series]]:
    """The measures of each visit's scan, and the dates of the scans that they come from."""
    first = at_visits(rows, scans if families else scans[[*KEYS, "table"]], whole=True)
    parts, dates = [freesurfer.measures(first).dropna(axis=1, how="all")] if families else [], [first["date"]]
    if first["table"].nunique() > 1:
        parts.append(first["table"].to_frame("FreeSurfer batch"))
    if "mri_change/" in families:
        change, second_scan = freesurfer.annual_change(first, scans)
        parts += [change, second_scan.to_frame("second_scan")]
        dates.append(second_scan)
    return parts, dates
