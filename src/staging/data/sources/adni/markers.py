"""Markers from the tables beyond ADNIMERGE, at the visits that a study starts from."""

import re
from collections.abc import Callable

import pandas as pd

from staging.core.settings import Group
from staging.data.files.names import plain
from staging.data.sources.adni import freesurfer
from staging.data.sources.adni.download import Download, nearest

# A visit's procedures are spread over some weeks; a row coded as that visit but dated later is not taken.
VISIT_DAYS = 90
_LOOK_BACK_DAYS = 365
_PLAUSIBLE_BMI = (12, 70)


def further_markers(download: Download, rows: pd.DataFrame, groups: dict[str, Group]) -> pd.DataFrame:
    """The markers that the groups need, for rows of `rid, code, date`.

    `measured` is the date from which all of a row's markers are known. Atrophy rates come with that of their
    `second_scan`.
    """

    def needing(pattern: str) -> str:
        names = [name for name, group in groups.items() if any(re.match(pattern, m, re.I) for m in group.markers)]
        return f"the marker groups {', '.join(names)}" if names else ""

    parts, dates = [], [rows["date"]]
    for pattern, read in _READERS.items():
        if needed_by := needing(pattern):
            found = at_visits(rows, read(download, needed_by)).drop(columns=["rid", "code"])
            dates.append(found.pop("date"))
            parts.append(found.dropna(axis=1, how="all"))  # analytes that failed QC are empty columns
    if needed_by := needing(r"mri(_icv|_change)?/|thickness/"):
        scans = freesurfer.read_scans(download, needed_by)
        first = at_visits(rows, scans)
        dates.append(first["date"])
        parts.append(freesurfer.measures(first))
        if first["table"].nunique() > 1:
            parts.append(first[["table"]].set_axis(["FreeSurfer batch"], axis=1))
        if needing("mri_change/"):
            change, second_scan = freesurfer.annual_change(first, scans)
            parts += [change, second_scan.rename("second_scan")]
            dates.append(second_scan)
    return pd.concat([*parts, latest(*dates).rename("measured")], axis=1)


def latest(*dates: pd.Series) -> pd.Series:
    """Each row's last date, of those that are known."""
    return pd.concat([column.astype("datetime64[ns]") for column in dates], axis=1).max(axis=1)


def at_visits(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """A table's row for each visit: the one with its code or, without one, the latest before it."""
    coded = rows.reset_index(names="wanted").merge(
        table.dropna(subset="code"), on=["rid", "code"], suffixes=("_wanted", "")
    )
    coded = coded[~((coded["date"] - coded["date_wanted"]).dt.days > VISIT_DAYS)]
    # Screening and baseline rows share a code, and each holds some of the values.
    coded = coded.sort_values("date", ascending=False, kind="stable").groupby("wanted")[list(table)].first()
    earlier = nearest(rows.drop(coded.index), table, _LOOK_BACK_DAYS, 0)[list(table)].dropna(subset="rid")
    return (pd.concat([coded, earlier]) if len(earlier) else coded).reindex(rows.index)


def _plasma(download: Download, needed_by: str) -> pd.DataFrame:
    table = download.table("adni_plasma_qc_multiplex", needed_by)
    analytes = [name for name in table.cells if "(" in name]
    values = pd.DataFrame({f"plasma/{name}": table.numbers(name, signed=True) for name in analytes})
    return pd.concat([table.keys, values], axis=1)


def _composites(download: Download, needed_by: str) -> pd.DataFrame:
    table = download.table("UWNPSYCHSUM", needed_by)
    scores = ("ADNI_MEM", "ADNI_EF", "ADNI_LAN", "ADNI_VS", "ADNI_EF2")
    return table.keys.assign(**{name: table.numbers(name, signed=True) for name in scores if table.has(name)})


def _vitals(download: Download, needed_by: str) -> pd.DataFrame:
    table = download.table("VITALS", needed_by)

    def converted(value: str, unit: str, factors: dict[str, float]) -> pd.Series:
        return table.numbers(value) * table.text(unit).map(plain).map(factors)

    vitals = table.keys.assign(
        weight=converted("VSWEIGHT", "VSWTUNIT", {"1": 0.45359237, "pounds": 0.45359237, "2": 1, "kilograms": 1}),
        height=converted("VSHEIGHT", "VSHTUNIT", {"1": 0.0254, "inches": 0.0254, "2": 0.01, "centimeters": 0.01}),
        **{name: table.numbers(name) for name in ("VSBPSYS", "VSBPDIA", "VSPULSE") if table.has(name)},
    ).sort_values("date", kind="stable")
    index = vitals.pop("weight") / vitals.pop("height").groupby(vitals["rid"]).ffill() ** 2
    return vitals.assign(BMI=index.where(index.between(*_PLAUSIBLE_BMI)))


_READERS: dict[str, Callable[[Download, str], pd.DataFrame]] = {
    "plasma/": _plasma,
    "ADNI_(MEM|EF|LAN|VS)": _composites,
    "BMI$|VS(BP|PULSE)": _vitals,
}
