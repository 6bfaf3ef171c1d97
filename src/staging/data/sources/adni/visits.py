"""Visits and diagnoses, from whichever of DXSUM, REGISTRY and ADNIMERGE were downloaded."""

import re

import pandas as pd

from staging.data.cohort.stages import stage_of
from staging.data.sources.adni.adnimerge import merged_markers
from staging.data.sources.adni.download import Download
from staging.data.sources.adni.table import KEYS, VISIT_DAYS, Table, nearest, stacked

NEAR_DAYS = 183
OTHER_DEMENTIA = "dementia of another cause"
_CODED = {"1": "CN", "2": "MCI", "3": "AD"}
_CHANGE_CODED = {**_CODED, "7": "CN", "9": "CN", "4": "MCI", "8": "MCI", "5": "AD", "6": "AD"}
_NOT_DONE = {"ADNIGO": "3", "ADNI2": "3", "ADNI3": "4", "ADNI4": "4"}  # REGISTRY's VISTYPE
# How many months each of ADNI2's codes lies after a new entrant's baseline.
_ADNI2_MONTHS = {"v01": 0, "v02": 0, "v03": 0, "v04": 3, "v05": 6} | {f"v{year}1": 12 * year for year in range(1, 6)}
_MONTH = pd.Timedelta(days=30.44)
_OWN_CODE = ["rid", "phase", "visit"]


class Visits:
    """Every visit of everyone.

    Attributes
    ----------
    people
        By RID, for everyone whom these tables name: `subject_id`, the date that they `entered`, and `ORIGPROT`.
    timeline
        `rid, code, date, phase` for each visit that took place and has a translated code.
    diagnoses
        `rid, code, date, diagnosis, source` for each diagnosed visit; DXSUM's word goes first.
    merged
        ADNIMERGE's markers.
    """

    def __init__(self, download: Download) -> None:
        if not download.has("DXSUM") and not download.has("ADNIMERGE"):
            raise download.lacks("DXSUM", "every study, for its diagnoses (ADNIMERGE2.tar.gz has it too)")
        tables = {name: download.table(name) for name in _READERS if download.has(name)}
        self.merged = merged_markers(tables.get("ADNIMERGE"))
        rows = stacked(
            *(
                _READERS[name](table).assign(source=name, rank=rank, subject_id=table.text("PTID").str.upper())
                for rank, (name, table) in enumerate(tables.items())
            )
        )
        rows = rows.dropna(subset="rid").sort_values(["screening", "rank", "date", "diagnosis"], kind="stable")
        held = rows[rows["held"]]
        self._listed = held[held["source"] != "ADNIMERGE"].dropna(subset=_OWN_CODE).drop_duplicates(_OWN_CODE)
        coded = held[~held["screening"]].dropna(subset="code").sort_values("date", key=pd.isna, kind="stable")
        self.timeline = coded.drop_duplicates(["rid", "code"])[[*KEYS, "phase"]].sort_values(["rid", "date"])
        first = stacked(self.timeline, held.sort_values("date")).groupby("rid")[["date", "phase"]].first()
        self.people = rows.groupby("rid")[["subject_id"]].first().assign(entered=first["date"], ORIGPROT=first["phase"])

        diagnosed = held.dropna(subset="diagnosis").sort_values(
            ["screening", "rank", "date"], ascending=[True, False, True], kind="stable"
        )
        diagnosed = diagnosed[~diagnosed.duplicated(["rid", "code"]) | diagnosed["code"].isna()]
        diagnosed = diagnosed.assign(date=self.at(diagnosed)["date"].fillna(diagnosed["date"]))
        self.diagnoses = diagnosed[[*KEYS, "diagnosis", "source"]].sort_values(["rid", "date", "diagnosis"])

    def at(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The timeline's row for each `rid` and `code`."""
        return rows[["rid", "code"]].merge(self.timeline, how="left").set_axis(rows.index)

    def baselines(self) -> pd.DataFrame:
        """`rid, code, date, label, label_source` at the baseline of each enrolled person."""
        return self.diagnose(self.timeline.loc[self.timeline["code"] == "bl", KEYS].reset_index(drop=True), after=0)

    def diagnose(self, rows: pd.DataFrame, after: float = NEAR_DAYS) -> pd.DataFrame:
        """Add the diagnosis of each visit or, flagged, of the nearest diagnosed visit."""
        exact = rows[["rid", "code"]].merge(self.diagnoses.dropna(subset="code"), how="left").set_axis(rows.index)
        near = nearest(rows, self.diagnoses, NEAR_DAYS, after)
        flag = near["source"] + near["days"].abs().map(", nearest visit ({:.0f} days away)".format).astype(object)
        own = exact["diagnosis"].notna()
        return rows.assign(
            label=exact["diagnosis"].where(own, near["diagnosis"]),
            label_source=(exact["source"] + ", same visit").where(own, flag),
        )

    def place(self, keys: pd.DataFrame) -> pd.DataFrame:
        """`rid, code, date` for a table's rows, with what they lack taken from the visit that they belong to."""
        listed = keys[_OWN_CODE].merge(self._listed, how="left").set_axis(keys.index)
        rows = keys[KEYS].assign(code=keys["code"].where(keys["code"].notna(), listed["code"]))
        rows["date"] = rows["date"].fillna(listed["date"]).fillna(self.at(rows)["date"])
        near = nearest(rows[rows["code"].isna()], self.timeline, VISIT_DAYS, VISIT_DAYS)["code"].reindex(rows.index)
        return rows.assign(code=rows["code"].where(rows["code"].notna(), near).astype(object))

    def locate(self, draws: pd.DataFrame) -> pd.DataFrame:
        """Place rows of `rid, phase, visit`. A visit that no table lists is `inferred` from its code."""
        rows = self.place(draws.assign(code=None, date=pd.Series(pd.NaT, draws.index, dtype="datetime64[ns]")))
        inferred, own_rows = rows["date"].isna(), self.timeline.groupby("rid").indices
        for sample, rid, visit in draws.loc[inferred, ["rid", "visit"]].itertuples():
            own = self.timeline.iloc[own_rows.get(rid, [])]
            rows.at[sample, "code"], rows.at[sample, "date"] = _translate(own, visit)
        return rows.assign(inferred=inferred)


def _translate(own: pd.DataFrame, visit: str | None) -> tuple[str | None, pd.Timestamp]:
    """One person's visit from its code alone."""
    if own.empty or not isinstance(visit, str):
        return None, pd.NaT
    continuing = own["phase"].iloc[0] != "ADNI2"
    if visit == "v06" or (continuing and _ADNI2_MONTHS.get(visit, 0) >= 12):
        start = own.loc[own["phase"] == "ADNI2", "date"].min()
        return _visit_near(own, start + _MONTH * _ADNI2_MONTHS.get(visit, 0))
    numbered = re.fullmatch(r"m(\d{1,3})", visit)
    months = 0 if visit in ("bl", "sc", "scmri") else int(numbered[1]) if numbered else _ADNI2_MONTHS.get(visit)
    if months is None:
        return None, pd.NaT
    code = f"m{months:02d}" if months else "bl"
    listed = own.loc[own["code"] == code, "date"]
    return code, listed.iloc[0] if len(listed) else own["date"].min() + _MONTH * months


def _visit_near(own: pd.DataFrame, date: pd.Timestamp) -> tuple[str | None, pd.Timestamp]:
    gaps = (own["date"] - date).abs().dropna()
    if gaps.empty or gaps.min().days > NEAR_DAYS:
        return None, date
    return own.at[gaps.idxmin(), "code"], own.at[gaps.idxmin(), "date"]


def _current_stage(cells: pd.Series) -> pd.Series:
    """The stage after any heading or transition, as in `Conversion: NL to MCI`."""
    stages = {cell: stage_of(re.split(r"(?i) to |: *", cell)[-1]) for cell in cells.dropna().unique()}
    return cells.map(stages).astype(object)


def _merged_visits(table: Table) -> pd.DataFrame:
    table.required("VISCODE")
    table.required("EXAMDATE")
    return table.keys.assign(diagnosis=_current_stage(table.required("DX")), held=True)


def _registered_visits(table: Table) -> pd.DataFrame:
    kind = table.text("VISTYPE").str.lower()
    missed = (kind == "not done") | (kind == table.keys["phase"].map(_NOT_DONE))
    missed |= table.text("RGCONDCT").str.lower().isin(("0", "no"))
    return table.keys.assign(held=table.keys["date"].notna() & ~missed)


def _diagnosed_visits(table: Table) -> pd.DataFrame:
    table.required("DIAGNOSIS", "DXCURREN", "DXCHANGE")
    diagnosis = pd.Series(None, table.cells.index, dtype=object)
    for name, codes in (("DIAGNOSIS", _CODED), ("DXCURREN", _CODED), ("DXCHANGE", _CHANGE_CODED)):
        cells = table.text(name)
        for reading in (cells.map(codes), _current_stage(cells)):
            diagnosis = diagnosis.where(diagnosis.notna(), reading)
    other_cause = (diagnosis == "AD") & table.coded("DXDDUE", {"2$|.*other": 1}).notna()
    held = diagnosis.notna() | table.keys["date"].notna()
    return table.keys.assign(diagnosis=diagnosis.mask(other_cause, OTHER_DEMENTIA), held=held)


# A visit's date comes from the first of these that has it, and its diagnosis from the last.
_READERS = {"ADNIMERGE": _merged_visits, "REGISTRY": _registered_visits, "DXSUM": _diagnosed_visits}
