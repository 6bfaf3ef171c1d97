"""Visits and diagnoses, from ADNIMERGE and DXSUM."""

import re

import pandas as pd

from staging.data.cohort.stages import stage_of
from staging.data.files.cells import categories, try_numbers
from staging.data.files.names import plain
from staging.data.sources.adni.download import Download, Table, nearest, years_between

NEAR_DAYS = 183
_CODED = {"1": "CN", "2": "MCI", "3": "AD"}
_CHANGE_CODED = {**_CODED, "7": "CN", "9": "CN", "4": "MCI", "8": "MCI", "5": "AD", "6": "AD"}
_SPELT = (
    *("AGE", "PTGENDER", "PTEDUCAT", "PTETHCAT", "PTRACCAT", "PTMARRY", "APOE4", "SITE", "COLPROT", "ORIGPROT"),
    *("MMSE", "AV45", "Hippocampus", "ICV", "DX_bl"),
)
_TEXT = (
    *("PTGENDER", "PTETHCAT", "PTRACCAT", "PTMARRY"),
    *("SITE", "COLPROT", "ORIGPROT", "DX_bl", "FLDSTRENG", "FSVERSION"),
)
_SIGNED = r"ravlt(learning|forgetting|percforgetting)|mpacc.*"
_NOT_MARKERS = r"rid|ptid|viscode|examdate|dx|m|month|updatestamp|imageuid|(?!dxbl$).*bl|"
# How many months each of ADNI2's codes lies after a new entrant's baseline.
_ADNI2_MONTHS = {"v01": 0, "v02": 0, "v03": 0, "v04": 3, "v05": 6} | {f"v{year}1": 12 * year for year in range(1, 6)}
_MONTH = pd.Timedelta(days=30.44)


class Visits:
    """Every visit of everyone.

    Attributes
    ----------
    merged
        ADNIMERGE: `rid, code, date, subject_id, diagnosis` and the markers, with `AGE` at the visit.
    diagnoses
        `rid, code, date, diagnosis, source` for each diagnosed visit; DXSUM's word goes first.
    """

    def __init__(self, download: Download) -> None:
        self.merged = _read_merge(download.table("ADNIMERGE"))
        self._summary = _read_summary(download.table("DXSUM")) if download.has("DXSUM") else None
        sources = [self._summary, self.merged.assign(source="ADNIMERGE", screening=False)]
        columns = ["rid", "code", "date", "diagnosis", "source", "screening"]
        both = pd.concat([table[columns] for table in sources if table is not None])
        both = both.dropna(subset="diagnosis").sort_values("screening", kind="stable").drop(columns="screening")
        both = both[~both.duplicated(["rid", "code"]) | ~both["code"].str.fullmatch(r"bl|m\d+", na=False)]
        merged_date = both[["rid", "code"]].merge(self.merged, how="left")["date"].to_numpy()
        both["date"] = pd.Series(merged_date, both.index).where(pd.notna(merged_date), both["date"].to_numpy())
        self.diagnoses = both.sort_values(["rid", "date", "diagnosis"]).reset_index(drop=True)

    def baselines(self) -> pd.DataFrame:
        """`rid, code, date, label, label_source` at each person's baseline."""
        rows = self.merged.loc[self.merged["code"] == "bl", ["rid", "code", "date"]].reset_index(drop=True)
        return self.diagnose(rows, after=0)

    def diagnose(self, rows: pd.DataFrame, after: float = NEAR_DAYS) -> pd.DataFrame:
        """Add the diagnosis of each visit or, flagged, of the nearest diagnosed visit."""
        coded = self.diagnoses.dropna(subset="code").drop_duplicates(["rid", "code"])
        exact = rows[["rid", "code"]].merge(coded, how="left").set_axis(rows.index)
        near = nearest(rows, self.diagnoses, NEAR_DAYS, after)
        flag = near["source"] + ", nearest visit (" + near["days"].abs().map("{:.0f}".format) + " days away)"
        own = exact["diagnosis"].notna()
        return rows.assign(
            label=exact["diagnosis"].where(own, near["diagnosis"]),
            label_source=(exact["source"] + ", same visit").where(own, flag),
        )

    def locate(self, draws: pd.DataFrame) -> pd.DataFrame:
        """Turn `rid`, `phase` and the phase's own `visit` code into a translated `code` and a `date`."""
        code = pd.Series(None, draws.index, dtype=object)
        date = pd.Series(pd.NaT, draws.index, dtype=self.merged["date"].dtype)
        if self._summary is not None:
            listed = self._summary.drop_duplicates(["rid", "phase", "visit"])
            match = draws[["rid", "phase", "visit"]].merge(listed, how="left").set_axis(draws.index)
            code, date = match["code"].where(match["code"].str.fullmatch(r"bl|m\d+", na=False)), match["date"]
        people = self.merged.groupby("rid").indices
        timeline = self.merged[["code", "date", "COLPROT", "ORIGPROT"]]
        located = []
        for rid, visit, known_code, known_date in zip(draws["rid"], draws["visit"], code, date, strict=True):
            own = timeline.iloc[people.get(rid, [])]
            if pd.isna(known_code) and pd.notna(known_date):
                located.append(_visit_near(own, known_date))
            else:
                found_code, found_date = _translate(own, visit if pd.isna(known_code) else known_code)
                located.append((found_code, found_date if pd.isna(known_date) else known_date))
        found = pd.DataFrame(located, draws.index, columns=["code", "date"])
        return draws[["rid"]].assign(code=found["code"].astype(object), date=pd.to_datetime(found["date"]))


def _translate(own: pd.DataFrame, visit: str | None) -> tuple[str | None, pd.Timestamp]:
    """One person's visit from its code alone."""
    if own.empty or not isinstance(visit, str):
        return None, pd.NaT
    continuing = own["ORIGPROT"].iloc[0] != "ADNI2"
    if visit == "v06" or (continuing and _ADNI2_MONTHS.get(visit, 0) >= 12):
        start = own.loc[own["COLPROT"] == "ADNI2", "date"].min()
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
    """The stage after any transition, as in `NL to MCI`."""
    stages = {cell: stage_of(re.split(r"(?i) to ", cell)[-1]) for cell in cells.dropna().unique()}
    return cells.map(stages).astype(object)


def _read_merge(table: Table) -> pd.DataFrame:
    table.required("VISCODE")
    table.required("EXAMDATE")
    spelling = {plain(name): name for name in _SPELT}
    columns = {
        name: table.text(name) if name in _TEXT else table.numbers(name) for name in ("AGE", "COLPROT", "ORIGPROT")
    }
    for column in table.cells:
        name = spelling.get(plain(column), column.replace(".", "_"))
        if re.fullmatch(_NOT_MARKERS, plain(name)):
            continue
        if name in _TEXT:
            columns[name] = categories(table.cells[column], missing=("unknown", "-4", "-1"))
        elif try_numbers(table.cells[column].dropna().head(200))[0].notna().any():
            columns[name] = table.numbers(name, signed=bool(re.fullmatch(_SIGNED, plain(name))))
    merged = pd.concat([table.keys, pd.DataFrame(columns)], axis=1)
    merged[["COLPROT", "ORIGPROT"]] = merged[["COLPROT", "ORIGPROT"]].map(str.upper, na_action="ignore")
    merged["subject_id"] = table.required("PTID").str.upper()
    merged["diagnosis"] = _current_stage(table.required("DX"))
    merged = merged.dropna(subset=["rid", "code"]).sort_values(["rid", "date", "code", "diagnosis"])
    merged = merged.drop_duplicates(["rid", "code"]).reset_index(drop=True)
    merged["AGE"] += years_between(merged.groupby("rid")["date"].transform("min"), merged["date"])
    if {"Hippocampus", "ICV"} <= set(merged):
        merged["hippocampus_icv"] = merged["Hippocampus"] / merged["ICV"]
    if "DX_bl" in merged:
        merged["late_mci"] = merged["DX_bl"].str.upper().map({"EMCI": 0.0, "LMCI": 1.0})
    return merged


def _read_summary(table: Table) -> pd.DataFrame:
    table.required("DIAGNOSIS", "DXCURREN", "DXCHANGE")
    diagnosis = pd.Series(None, table.cells.index, dtype=object)
    for name, codes in (("DIAGNOSIS", _CODED), ("DXCURREN", _CODED), ("DXCHANGE", _CHANGE_CODED)):
        cells = table.text(name)
        for reading in (cells.map(codes), _current_stage(cells.str.replace(r"^\w+: *", "", regex=True))):
            diagnosis = diagnosis.where(diagnosis.notna(), reading)
    visit = table.text("VISCODE").str.lower()
    summary = table.keys.assign(
        phase=table.text("PHASE", "COLPROT").str.upper(), visit=visit, diagnosis=diagnosis, source="DXSUM"
    )
    # Screening shares the baseline's code here, and the baseline's own diagnosis goes first.
    screening = visit.isin(("sc", "v01", "4_sc"))
    return summary.assign(screening=screening).dropna(subset="rid").sort_values(["screening", "date", "diagnosis"])
