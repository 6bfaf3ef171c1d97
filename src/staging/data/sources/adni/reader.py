"""From an ADNI download to one row a blood sample, or a person."""

from pathlib import Path
from typing import ClassVar

import pandas as pd

from staging.core.errors import InputError
from staging.core.settings import Group, Name
from staging.data.cohort import Origin, Records
from staging.data.cohort.request import Request
from staging.data.cohort.symbols import read_gene_sets
from staging.data.files.cells import text_cells
from staging.data.files.matrix import Matrix
from staging.data.sources.adni import pet
from staging.data.sources.adni.download import Download, nearest, rid_of, years_between
from staging.data.sources.adni.expression import read_profile
from staging.data.sources.adni.markers import VISIT_DAYS, at_visits, further_markers, latest
from staging.data.sources.adni.visits import NEAR_DAYS, Visits
from staging.data.sources.base import Source
from staging.data.sources.table import add_sample_sheet

_EPOCH = pd.Timestamp("2000-01-01")
_LIFELONG = ("subject_id", "PTGENDER", "PTEDUCAT", "PTETHCAT", "PTRACCAT", "APOE4", "SITE", "ORIGPROT")
_KEYS = ["rid", "code", "date"]
_TAU_VISIT_DAYS = 365
_AMYLOID_DAYS = 730


class Adni(Source):
    """A folder of ADNI's files as downloaded."""

    has_standard_markers: ClassVar[bool] = True

    dir: Name | None = None

    def read(self, request: Request) -> Records:
        """The tables that the modality, the task and the marker groups need."""
        if not self.dir:
            raise InputError("data=adni needs data.dir, the folder of ADNI downloads.")
        return add_sample_sheet(_read_download(self.dir, request), request)


def _read_download(location: str, request: Request) -> Records:
    origin = Origin("ADNI", tissue="blood")
    if Path(location, "SIMULATED.txt").exists():  # the simulator's folder, however it was named
        origin.name, origin.simulated = "simulated download", True
        origin.marker_genes = read_gene_sets(str(Path(location, "marker_genes.gmt")))
    download = Download(location, origin, request.data.missing)
    modality, genes = request.modality, None
    profile = download.file("ADNI_Gene_Expression_Profile", f"modality={modality.name}") if modality.genes else None
    visits = Visits(download)
    if profile:
        genes = read_profile(profile, request.data.missing)
        rows = _blood_draws(genes, visits)
    else:
        rows = visits.baselines()
    if "tau PET" in request.needs:
        rows = _with_tau(rows, download, visits, move=not modality.genes)
    start = rows["date"]
    if "amyloid PET" in request.needs:
        amyloid = at_visits(rows[_KEYS], pet.read_amyloid(download, visits.merged))
        rows["amyloid_suvr"], start = amyloid["AV45"], latest(start, amyloid["date"])
    markers = _merged_markers(rows, visits.merged)
    reasons = pd.Series(None, rows.index, dtype=object)
    if modality.clinical:
        groups = request.groups or {"default": Group(markers=modality.default_markers)}
        further = further_markers(download, rows[_KEYS], groups)
        # A visit's procedures are spread over weeks, and nothing measured may postdate the start of prediction.
        start = latest(start, further.pop("measured"))
        if "second_scan" in further:
            reasons[further.pop("second_scan").isna()] = "no second MRI scan for atrophy rates"
            origin.notes.append("Atrophy rates need a second scan, so prediction starts at that scan for everyone.")
        markers = pd.concat([markers, further], axis=1)
    sheet = pd.concat([markers, rows.drop(columns=_KEYS)], axis=1).assign(start=years_between(_EPOCH, start))
    reasons[sheet["subject_id"].isna()] = "not in ADNIMERGE"
    reasons[sheet["subject_id"].str.match(r"381_S_10\d{3}", na=False)] = "withdrawn by ADNI over data quality"
    if not modality.genes:
        sheet, reasons = (table.set_axis(pd.Index(sheet["subject_id"]).rename(None)) for table in (sheet, reasons))
    sheet["unlabelled_because"] = f"no diagnosis within {NEAR_DAYS} days of the {'draw' if genes else 'visit'}"

    names = tuple(markers.columns.drop("subject_id"))
    excluded = reasons.dropna().to_dict()
    return Records(sheet[reasons.isna()], origin, genes, names, excluded, _history(visits), roles_known=True)


def _history(visits: Visits) -> pd.DataFrame:
    diagnoses = visits.diagnoses.dropna(subset="date").merge(
        visits.merged[["rid", "subject_id"]].drop_duplicates("rid")
    )
    return diagnoses.assign(time=years_between(_EPOCH, diagnoses["date"]))[["subject_id", "time", "diagnosis"]]


def _blood_draws(genes: Matrix, visits: Visits) -> pd.DataFrame:
    described = genes.rows.reindex(columns=["subjectid", "phase", "visit", "affyplate", "rin", "yearofcollection"])
    text = described.apply(text_cells)
    draws = pd.DataFrame(
        {"rid": rid_of(text["subjectid"]), "phase": text["phase"].str.upper(), "visit": text["visit"].str.lower()}
    )
    rows = visits.diagnose(visits.locate(draws))
    year = pd.to_numeric(text["yearofcollection"], errors="coerce")
    # Without DXSUM, a continuing participant's visit is inferred, and the year of collection can show it wrong.
    from_merge = rows["label_source"].astype(str).str.startswith("ADNIMERGE")
    inferred = draws["visit"].str.fullmatch(r"v06|v\d1", na=False) & from_merge
    rows.loc[inferred & ((rows["date"].dt.year - year).abs() > 1), "label"] = None
    return rows.assign(batch=text["affyplate"], RIN=text["rin"], phase=draws["phase"])


def _with_tau(rows: pd.DataFrame, download: Download, visits: Visits, move: bool) -> pd.DataFrame:
    """Add tau and amyloid uptake. With `move`, a person's row becomes the diagnosed visit nearest the tau scan."""
    scans = pet.read_tau(download)
    if move:
        diagnosed = visits.merged.loc[visits.merged["diagnosis"].notna(), _KEYS]
        found = nearest(scans, diagnosed, _TAU_VISIT_DAYS, VISIT_DAYS)[_KEYS].dropna(subset="rid")
        rows = visits.diagnose(pd.concat([found, rows[_KEYS]]).drop_duplicates("rid").reset_index(drop=True))
    tau = nearest(rows, scans, VISIT_DAYS, _TAU_VISIT_DAYS)
    amyloid = nearest(tau, pet.read_amyloid(download, visits.merged), _AMYLOID_DAYS, VISIT_DAYS)
    return pd.concat([rows, tau[list(pet.BRAAK_REGIONS)]], axis=1).assign(amyloid_suvr=amyloid["AV45"])


def _merged_markers(rows: pd.DataFrame, merged: pd.DataFrame) -> pd.DataFrame:
    """ADNIMERGE's markers at each row's visit; what does not change in life comes from the first visit."""
    found = rows[["rid", "code"]].merge(merged, how="left").set_axis(rows.index)
    first = merged.drop_duplicates("rid").set_index("rid").reindex(rows["rid"]).set_axis(rows.index)
    lifelong = [name for name in _LIFELONG if name in found]
    found[lifelong] = first[lifelong]
    found["AGE"] = (first["AGE"] + years_between(first["date"], rows["date"]).fillna(0)).round(2)
    return found.drop(columns=[*_KEYS, "diagnosis"])
