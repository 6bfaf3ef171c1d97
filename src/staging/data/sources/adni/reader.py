"""From an ADNI download to one row a blood sample, or a person."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

import pandas as pd

from staging.core.errors import InputError, some
from staging.core.settings import Group, Name
from staging.data.cohort import Origin, Records
from staging.data.cohort.markers import among
from staging.data.cohort.request import Request
from staging.data.cohort.roles import USUAL_NAMES
from staging.data.cohort.symbols import read_gene_sets
from staging.data.files.cells import text_cells
from staging.data.files.matrix import Matrix
from staging.data.files.names import find, matching
from staging.data.sources.adni import pet
from staging.data.sources.adni.download import PROFILE, Download
from staging.data.sources.adni.expression import read_profile
from staging.data.sources.adni.markers import is_downloaded, suppliers, visit_markers
from staging.data.sources.adni.people import read_people
from staging.data.sources.adni.table import KEYS, VISIT_DAYS, nearest, rid_of, stacked, visit_codes, years_between
from staging.data.sources.adni.visits import NEAR_DAYS, OTHER_DEMENTIA, Visits
from staging.data.sources.base import Source
from staging.data.sources.table import add_sample_sheet

_EPOCH = pd.Timestamp("2000-01-01")
_SCAN_VISIT_DAYS = 365
_AMYLOID_BEFORE_TAU_DAYS = 730
_DEFAULT_GROUP = "the default markers"
# Selection may predict ADAS-cog in place of the label, and looks for it only once the tables have been read.
_SELECTION_TARGETS = ("ADAS",)


class Adni(Source):
    """A folder of ADNI's files as downloaded."""

    has_standard_markers: ClassVar[bool] = True

    dir: Name | None = None

    def read(self, request: Request) -> Records:
        """The tables that the modality, the task and the marker groups need."""
        if not self.dir:
            raise InputError("data=adni needs data.dir, the folder of ADNI downloads.")
        origin = Origin("ADNI", tissue="blood")
        if Path(self.dir, "SIMULATED.txt").exists():  # the simulator's folder, however it was named
            origin.name, origin.simulated = "simulated download", True
            origin.marker_genes = read_gene_sets(str(Path(self.dir, "marker_genes.gmt")))
        download, groups = Download(self.dir, origin, request.data.missing), _groups_in_use(request)
        records = add_sample_sheet(_read_download(download, request, groups), request)
        _name_absent_tables(download, records, request, groups)
        return records


def _groups_in_use(request: Request) -> dict[str, Group]:
    if not request.modality.clinical:
        return {}
    if request.features:
        known = (name for names in suppliers(request.features).values() for name in names)
        return {"the model's markers": Group(markers=tuple(known), optional=True)}
    return request.groups or {_DEFAULT_GROUP: Group(markers=request.modality.default_markers, optional=True)}


def _read_download(download: Download, request: Request, groups: dict[str, Group]) -> Records:
    modality, origin = request.modality, download.origin
    profile = download.file(PROFILE, f"modality={modality.name}") if modality.genes else None
    visits = Visits(download)
    genes = read_profile(profile, request.data.missing) if profile else None
    rows = _blood_draws(genes, visits) if genes else visits.baselines()
    if rows.empty:
        raise InputError(f"Nobody in {download.folder} has a baseline visit. Download the whole DXSUM table.")
    if "tau PET" in request.needs:
        rows = _with_tau(rows, download, visits, move=not genes)
    if "amyloid PET" in request.needs:
        rows = _with_amyloid(rows, download, visits, move=not genes)
    wanted = suppliers([*(name for group in groups.values() for name in group.markers), *_other_columns(request)])
    people = read_people(download, visits, wanted)
    markers = pd.concat(
        [_personal_markers(rows, people, visits), visit_markers(download, visits, rows, wanted, _SELECTION_TARGETS)],
        axis=1,
    )
    if not genes and rows["rid"].duplicated().any():
        rows = _fullest_visits(rows, markers, groups)
        markers = markers.loc[rows.index]
    # A visit's procedures are spread over weeks, and nothing measured may postdate the start of prediction.
    start = years_between(_EPOCH, markers.pop("measured"))

    reasons = pd.Series(None, rows.index, dtype=object)
    if "second_scan" in markers:
        reasons[markers.pop("second_scan").isna()] = "no second MRI scan for atrophy rates"
        origin.notes.append("Atrophy rates need a second scan, so prediction starts at that scan for everyone.")
    if _DEFAULT_GROUP in groups:
        reasons[markers[among(markers, modality.default_markers)].isna().all(axis=1)] = "no value of any marker"
    reasons[~rows["rid"].isin(visits.people.index)] = "not in DXSUM or ADNIMERGE"
    reasons[markers["subject_id"].str.match(r"381_S_10\d{3}", na=False)] = "withdrawn by ADNI over data quality"
    described = rows.drop(columns=[*KEYS, "subject_id"], errors="ignore")
    markers = markers.drop(columns=described.columns, errors="ignore")
    unlabelled = f"no diagnosis within {NEAR_DAYS} days of the {'draw' if genes else 'visit'}"
    other_cause = rows["label"] == OTHER_DEMENTIA
    described = described.assign(
        label=rows["label"].mask(other_cause),
        unlabelled_because=other_cause.map({True: OTHER_DEMENTIA, False: unlabelled}),
        start=start,
    )
    sheet = pd.concat([markers, described], axis=1).copy()  # which joins single columns into blocks
    history, excluded = _history(visits, sheet["subject_id"].set_axis(rows["rid"])), {}
    if not genes:
        sheet, reasons = (table.set_axis(pd.Index(sheet["subject_id"]).rename(None)) for table in (sheet, reasons))
        unenrolled = people.drop(rows["rid"])
        excluded = dict.fromkeys(_subject_ids(unenrolled, unenrolled.index.to_series()), "no baseline visit")
    if len(visits.merged) and (newer := ~rows["rid"].isin(visits.merged["rid"]) & rows["label"].notna()).any():
        absent = [table for table in wanted if not is_downloaded(download, table)]
        advice = f" Their markers would come from the tables {some(absent, 20)}." * bool(absent)
        origin.notes.append(f"ADNIMERGE lacks {newer.sum():,} of the people in DXSUM.{advice}")

    names, excluded = tuple(markers.columns.drop("subject_id")), excluded | reasons.dropna().to_dict()
    return Records(sheet[reasons.isna()], origin, genes, names, excluded, history, roles_known=True)


def _other_columns(request: Request) -> list[str]:
    """Names that the task or an option may mean as a marker."""
    data = request.data
    in_condition = map("".join, re.findall(r"`([^`]+)`|(\w+)", data.where or ""))
    named = filter(None, (data.label, data.batch, data.site))
    lists = (data.covariates, data.technical, data.keep, data.exclude, data.missing_in, request.removed, request.needs)
    return [*in_condition, *named, *(name for names in lists for name in names)]


def _name_absent_tables(download: Download, records: Records, request: Request, groups: dict[str, Group]) -> None:
    """Say which table would supply each marker that is absent, and stop where the study cannot do without."""
    sheet = records.sheet

    def absent(patterns: Iterable[str]) -> dict[str, list[str]]:
        lacking = {table: names for table, names in suppliers(patterns).items() if not is_downloaded(download, table)}
        unmet = {table: [name for name in names if not matching(sheet, name)] for table, names in lacking.items()}
        return {table: names for table, names in unmet.items() if names}

    options = (USUAL_NAMES.get(name, (name,)) for name in (*request.data.covariates, *request.removed))
    if tables := absent([*request.needs, *(name for names in options if not find(sheet, *names) for name in names)]):
        raise download.lacks(" or ".join(tables), "this study")
    for name, group in groups.items():
        title = f"the marker group {name}" if name in request.groups else name
        if not (tables := absent(group.markers)):
            continue
        if not group.optional or not (request.features or among(sheet, group.markers)):
            raise download.lacks(" or ".join(tables), title)
        listing = "; ".join(f"{table} for {some(names)}" for table, names in tables.items())
        records.origin.notes.append(f"To complete {title}, download from ADNI: {listing}.")
    if not request.features and not find(sheet, *USUAL_NAMES["age"]) and absent(["AGE"]):
        records.origin.notes.append("Age and sex are unknown, so nothing is adjusted for them. Download PTDEMOG.")


def _personal_markers(rows: pd.DataFrame, people: pd.DataFrame, visits: Visits) -> pd.DataFrame:
    """Each row's person and site, what is recorded once for them, and their age at the visit."""
    found = people.reindex(rows["rid"]).set_axis(rows.index)
    found["subject_id"] = rows["subject_id"] if "subject_id" in rows else _subject_ids(found, rows["rid"])
    site = found["subject_id"].str.extract(r"^0*(\d+)_S_", expand=False)
    found["SITE"] = found["SITE"].where(found["SITE"].notna(), site) if "SITE" in found else site
    found["COLPROT"] = visits.at(rows)["phase"]
    elapsed = years_between(found.pop("entered"), rows["date"]).fillna(0)
    if "AGE" in found:
        found["AGE"] = (found["AGE"] + elapsed).round(2)
    return found.dropna(axis=1, how="all")


def _subject_ids(people: pd.DataFrame, rids: pd.Series) -> pd.Series:
    """The PTID or, from tables that have none, the RID."""
    return people["subject_id"].where(people["subject_id"].notna(), text_cells(rids)).astype(object)


def _history(visits: Visits, subjects: pd.Series) -> pd.DataFrame:
    """Dated diagnoses. Dementia of another cause ends a person's follow-up, without being the event."""
    diagnoses = visits.diagnoses.dropna(subset="date")
    ended = (diagnoses["diagnosis"] == OTHER_DEMENTIA).groupby(diagnoses["rid"]).cummax()
    history = diagnoses[~ended].merge(subjects.reset_index().drop_duplicates())
    return history.assign(time=years_between(_EPOCH, history["date"]))[["subject_id", "time", "diagnosis"]]


def _blood_draws(genes: Matrix, visits: Visits) -> pd.DataFrame:
    described = genes.rows.reindex(columns=["subjectid", "phase", "visit", "affyplate", "rin", "yearofcollection"])
    text = described.apply(text_cells)
    rid, visit = rid_of(text["subjectid"], PROFILE), visit_codes(text["visit"])
    draws = pd.DataFrame({"rid": rid, "phase": text["phase"].str.upper(), "visit": visit})
    rows = visits.diagnose(visits.locate(draws))
    year = pd.to_numeric(text["yearofcollection"], errors="coerce")
    # Where a continuing participant's visit is inferred, the year of collection can show it wrong.
    unsure = rows.pop("inferred") & draws["visit"].str.fullmatch(r"v06|v\d1", na=False)
    rows.loc[unsure & ((rows["date"].dt.year - year).abs() > 1), "label"] = None
    subjects = text["subjectid"].str.upper()
    return rows.assign(subject_id=subjects, batch=text["affyplate"], RIN=text["rin"], phase=draws["phase"])


def _at_scans(rows: pd.DataFrame, scans: pd.DataFrame, visits: Visits) -> pd.DataFrame:
    """The diagnosed visit nearest each scan, with the scan's values, and then the rows of those who have none."""
    scans = scans[scans["rid"].isin(rows["rid"])]
    near = nearest(scans, visits.diagnoses[KEYS], _SCAN_VISIT_DAYS, VISIT_DAYS)[KEYS]
    found = near.join(scans.drop(columns=KEYS, errors="ignore")).dropna(subset="rid")
    return stacked(visits.diagnose(found), rows[~rows["rid"].isin(found["rid"])])


def _with_tau(rows: pd.DataFrame, download: Download, visits: Visits, move: bool) -> pd.DataFrame:
    """Add tau and amyloid uptake. With `move`, a person's row becomes the diagnosed visit nearest the tau scan."""
    scans = pet.read_tau(download)
    if move:
        rows = _at_scans(rows, scans[["rid", "date"]], visits)
    tau = nearest(rows, scans, VISIT_DAYS, _SCAN_VISIT_DAYS)
    florbetapir = pet.amyloid_scans(download, visits, "task=tau").dropna(subset="AV45")
    amyloid = nearest(tau, florbetapir, _AMYLOID_BEFORE_TAU_DAYS, VISIT_DAYS)
    return pd.concat([rows, tau[list(pet.BRAAK_REGIONS)]], axis=1).assign(amyloid_suvr=amyloid["AV45"])


def _with_amyloid(rows: pd.DataFrame, download: Download, visits: Visits, move: bool) -> pd.DataFrame:
    """Add amyloid uptake. With `move`, a person gets a row for each of their scans, in order of time."""
    scans = pet.amyloid_scans(download, visits, "task=amyloid")
    if move:
        return _at_scans(rows, scans, visits)
    return rows.join(nearest(rows, scans, _SCAN_VISIT_DAYS, _SCAN_VISIT_DAYS)[list(pet.AMYLOID_MARKERS)])


def _fullest_visits(rows: pd.DataFrame, markers: pd.DataFrame, groups: dict[str, Group]) -> pd.DataFrame:
    """Each person's first row of those that have a value in the most groups."""
    filled = pd.Series(0, rows.index)
    for group in groups.values():
        filled += markers[among(markers, group.markers)].notna().any(axis=1)
    return rows.loc[filled.groupby(rows["rid"]).idxmax()]
