"""MRI measures from the UCSF FreeSurfer tables."""

import re

import numpy as np
import pandas as pd

from staging.data.sources.adni.download import Download
from staging.data.sources.adni.table import KEYS, Table, nearest, stacked, years_between
from staging.data.sources.adni.visits import Visits

TABLES = ("UCSFFSX7", "UCSFFSX", "UCSFFSX51", "UCSFFSX6")
FAMILIES = ("mri/", "mri_icv/", "mri_change/", "thickness/")
ICV = "ST10CV"
RIGHT = 59  # a right-hemisphere region's number is its left twin's plus this
LOBES = {
    "frontal": (15, 25, 36, 39, 43, 45, 46, 47, 51, 55, 56),
    "temporal": (13, 24, 26, 32, 40, 44, 58, 60, 62),
    "parietal": (31, 49, 52, 57, 59),
    "occipital": (23, 35, 38, 48),
    "cingulate": (14, 34, 50, 54),
}
# ADNIMERGE's volumes, each the sum of some regions.
VOLUMES = {
    "Hippocampus": ("ST29SV", "ST88SV"),
    "Entorhinal": ("ST24CV", "ST83CV"),
    "Fusiform": ("ST26CV", "ST85CV"),
    "MidTemp": ("ST40CV", "ST99CV"),
    "Ventricles": ("ST37SV", "ST96SV", "ST30SV", "ST89SV"),
}
# The regions that each rating governs. ADNI's lists omit the hippocampus itself (29 and 88), which we add.
REGIONAL_QC = {
    "TEMPQC": (26, 32, 40, 58, 60, 85, 91, 99, 117, 119),
    "HIPPOQC": (12, 24, 26, 29, 44, 71, 83, 85, 88, 103),
    "LHIPQC": (29,),
    "RHIPQC": (88,),
    "FRONTQC": (15, 25, 39, 51, 55, 56, 74, 84, 98, 110, 114, 115),
    "PARQC": (31, 43, 49, 57, 59, 90, 102, 108, 116, 118),
    "OCCQC": (23, 35, 38, 48, 82, 94, 97, 107),
    "INSULAQC": (129, 130),
    "BGQC": (16, 42, 53, 75, 101, 112),
    "CWMQC": (20, 28, 79, 87, 150, 151, 152),
    "VENTQC": (8, 9, 21, 30, 37, 80, 89, 96, 127),
}
SECOND_SCAN_DAYS = (120, 550)
_MEASURE = r"(?i)ST(\d+)(SV|CV|SA|TA|TS)"
_PLAUSIBLE_ICV = (0.9e6, 2.4e6)
_QUALITY = {"pass": 0, "partial": 1, "hippocampus only": 3, "fail": 4}  # a scan not yet rated counts 2


def read_scans(download: Download, visits: Visits) -> pd.DataFrame:
    """The best scan of each visit: `rid, code, date`, its `table`, and the `ST` measures."""
    present = [name for name in TABLES if download.has(name)]
    present = present[:1] if present[0] == "UCSFFSX7" else present  # version 7 covers every phase
    if len(present) > 1:
        download.origin.notes.append(
            f"MRI measures pool FreeSurfer versions ({', '.join(present)}), each taken as a batch."
        )
    tables = {name: download.table(name) for name in present}
    return best_scans(
        stacked(*(rated_scans(table, visits.place(table.keys)).assign(table=name) for name, table in tables.items()))
    )


def rated_scans(table: Table, keys: pd.DataFrame) -> pd.DataFrame:
    """The scans that did not fail, without the regions that did, and with what ranks them."""
    regions = {name: int(match[1]) for name in table.cells if (match := re.fullmatch(_MEASURE, name))}
    values = pd.DataFrame({name.upper(): table.amounts(name) for name in regions}, table.cells.index)
    quality = table.text("OVERALLQC").str.lower().map(_QUALITY).fillna(2)
    values.loc[quality == 3, values.columns.difference([*VOLUMES["Hippocampus"], ICV])] = np.nan
    for rating, governed in REGIONAL_QC.items():
        failed = table.text(rating).str.lower() == "fail"
        values.loc[failed, [name.upper() for name, number in regions.items() if number in governed]] = np.nan
    if ICV in values:
        values[ICV] = values[ICV].where(values[ICV].between(*_PLAUSIBLE_ICV))
    order = {"quality": quality, "run": table.dates("RUNDATE"), "image": table.numbers("IMAGEUID")}
    return pd.concat([keys[KEYS].assign(**order), values], axis=1)[quality < 4]


def best_scans(scans: pd.DataFrame) -> pd.DataFrame:
    """Of each visit's scans, that of the best quality, and then of the latest run."""
    scans = scans.sort_values(["quality", "run", "image"], ascending=[True, False, False], kind="stable")
    repeated = scans.duplicated(["rid", "code"]) & (scans["code"].notna() | scans.duplicated(KEYS))
    best = scans[~repeated].drop(columns=["quality", "run", "image"]).reset_index(drop=True)
    return best.copy()  # which joins single columns into blocks


def classic_volumes(scans: pd.DataFrame) -> pd.DataFrame:
    """The volumes under ADNIMERGE's names."""
    sums = {name: scans.reindex(columns=regions).sum(axis=1, skipna=False) for name, regions in VOLUMES.items()}
    volumes = pd.DataFrame(sums).assign(ICV=scans.get(ICV, np.nan))
    return volumes.assign(hippocampus_icv=volumes["Hippocampus"] / volumes["ICV"])


def measures(scans: pd.DataFrame) -> pd.DataFrame:
    """Raw measures, volumes over intracranial volume, and the mean thickness of each lobe."""
    raw = scans.filter(regex=r"^ST\d+")
    volumes = _volumes(scans).div(scans.get(ICV, np.nan), axis=0)
    lobes = {
        f"thickness/{lobe}": raw.reindex(columns=[f"ST{n + side}TA" for n in numbers for side in (0, RIGHT)])
        .dropna(axis=1, how="all")
        .mean(axis=1, skipna=False)  # regions differ in thickness, so a mean of the rest would be another measure
        for lobe, numbers in LOBES.items()
    }
    return pd.concat([raw.add_prefix("mri/"), volumes.add_prefix("mri_icv/"), pd.DataFrame(lobes)], axis=1)


def annual_change(first: pd.DataFrame, scans: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Percent change a year up to each person's next scan of the same version, and the date of that scan."""
    soonest, latest = SECOND_SCAN_DAYS
    parts = [nearest(first[first["table"] == name], later, -soonest, latest) for name, later in scans.groupby("table")]
    second = pd.concat([part for part in parts if len(part)] or [first.iloc[:0]]).reindex(first.index)
    before = _volumes(first)
    change = (100 * (_volumes(second) - before) / before).div(years_between(first["date"], second["date"]), axis=0)
    return change.add_prefix("mri_change/"), second["date"]


def _volumes(scans: pd.DataFrame) -> pd.DataFrame:
    volumes = scans.filter(regex=r"^ST\d+[SC]V$").drop(columns=ICV, errors="ignore")
    return volumes.where(volumes > 0)
