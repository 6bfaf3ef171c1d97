"""MRI measures from the UCSF FreeSurfer tables."""

import re

import numpy as np
import pandas as pd

from staging.data.sources.adni.download import Download, Table, nearest, years_between

TABLES = ("UCSFFSX7", "UCSFFSX", "UCSFFSX51", "UCSFFSX6")
ICV = "ST10CV"
RIGHT = 59  # a right-hemisphere region's number is its left twin's plus this
LOBES = {
    "frontal": (15, 25, 36, 39, 43, 45, 46, 47, 51, 55, 56),
    "temporal": (13, 24, 26, 32, 40, 44, 58, 60, 62),
    "parietal": (31, 49, 52, 57, 59),
    "occipital": (23, 35, 38, 48),
    "cingulate": (14, 34, 50, 54),
}
SECOND_SCAN_DAYS = (120, 550)
_PLAUSIBLE_ICV = (0.9e6, 2.4e6)
_QUALITY = {"pass": 0, "partial": 1, "hippocampus only": 3, "fail": 4}  # a scan not yet rated counts 2


def read_scans(download: Download, needed_by: str) -> pd.DataFrame:
    """The best scan of each visit: `rid, code, date`, its `table`, and the `ST` measures."""
    present = [name for name in TABLES if download.has(name)] or ["UCSFFSX"]
    present = present[:1] if present[0] == "UCSFFSX7" else present  # version 7 covers every phase
    if len(present) > 1:
        download.origin.notes.append(
            f"MRI measures pool FreeSurfer versions ({', '.join(present)}), each taken as a batch."
        )
    scans = pd.concat([_usable(download.table(name, needed_by)).assign(table=name) for name in present])
    scans = scans.sort_values(["quality", "run", "image"], ascending=[True, False, False], kind="stable")
    repeated = scans.duplicated(["rid", "code"]) & scans["code"].notna()
    return scans[~repeated].drop(columns=["quality", "run", "image"]).reset_index(drop=True)


def measures(scans: pd.DataFrame) -> pd.DataFrame:
    """Raw measures, volumes over intracranial volume, and the mean thickness of each lobe."""
    raw = scans.filter(regex=r"^ST\d+")
    volumes = _volumes(scans).div(scans.get(ICV, np.nan), axis=0)
    lobes = {
        f"thickness/{lobe}": raw.reindex(columns=[f"ST{n + side}TA" for n in numbers for side in (0, RIGHT)])
        .dropna(axis=1, how="all")
        .mean(axis=1)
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


def _usable(table: Table) -> pd.DataFrame:
    names = [name for name in table.cells if re.fullmatch(r"(?i)ST\d+(SV|CV|SA|TA|TS)", name)]
    values = pd.DataFrame({name.upper(): table.numbers(name) for name in names}, table.cells.index)
    quality = table.text("OVERALLQC").str.lower().map(_QUALITY).fillna(2)
    values.loc[quality == 3, values.columns.difference(["ST29SV", "ST88SV", ICV])] = np.nan
    if ICV in values:
        values[ICV] = values[ICV].where(values[ICV].between(*_PLAUSIBLE_ICV))
    order = {"quality": quality, "run": table.dates("RUNDATE"), "image": table.numbers("IMAGEUID")}
    return pd.concat([table.keys.assign(**order), values], axis=1)[quality < 4]
