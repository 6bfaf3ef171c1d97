"""Amyloid, tau and FDG PET from the UC Berkeley tables. Tracers are pooled only in Centiloids."""

import numpy as np
import pandas as pd

from staging.core.errors import InputError
from staging.data.sources.adni.adnimerge import filled_from
from staging.data.sources.adni.download import Download
from staging.data.sources.adni.table import KEYS, Table, stacked
from staging.data.sources.adni.visits import Visits

FDG_TABLE = "UCBERKELEYFDG_8mm"
AMYLOID_TABLES = ("UCBERKELEY_AMY_6MM", "UCBERKELEYAV45", "UCBERKELEYFBB")
_AMYLOID_TRACERS = {"FBP|AV-?45|florbetapir": "AV45", "FBB|florbetaben": "FBB", "NAV": "NAV"}
AMYLOID_MARKERS = (*_AMYLOID_TRACERS.values(), "CENTILOIDS", "AMYLOID_STATUS")
# The slope and intercept that turn a tracer's SUVR into Centiloids.
CENTILOID_LINES = {"AV45": (188.22, -189.16), "FBB": (157.15, -151.87)}
_TAU_TABLES = ("UCBERKELEY_TAU_6MM", "UCBERKELEYAV1451", "UCBERKELEY_TAUPVC_6MM", "UCBERKELEYAV1451_PVC")
_CORTEX = {
    "BRAAK12_SUVR": "ENTORHINAL",
    "BRAAK34_SUVR": "PARAHIPPOCAMPAL FUSIFORM LINGUAL MIDDLETEMPORAL INFERIORTEMPORAL TEMPORALPOLE INSULA "
    "CAUDALANTERIORCINGULATE ROSTRALANTERIORCINGULATE POSTERIORCINGULATE ISTHMUSCINGULATE",
    "BRAAK56_SUVR": "SUPERIORFRONTAL LATERALORBITOFRONTAL MEDIALORBITOFRONTAL FRONTALPOLE CAUDALMIDDLEFRONTAL "
    "ROSTRALMIDDLEFRONTAL PARSOPERCULARIS PARSORBITALIS PARSTRIANGULARIS LATERALOCCIPITAL SUPRAMARGINAL "
    "INFERIORPARIETAL SUPERIORTEMPORAL SUPERIORPARIETAL PRECUNEUS BANKSSTS TRANSVERSETEMPORAL PERICALCARINE "
    "CUNEUS PRECENTRAL POSTCENTRAL PARACENTRAL",
}
BRAAK_REGIONS = {stage: [f"CTX_{name}" for name in names.split()] for stage, names in _CORTEX.items()}
BRAAK_REGIONS["BRAAK34_SUVR"].append("AMYGDALA")


def read_tau(download: Download) -> pd.DataFrame:
    """Each person's first usable flortaucipir scan: `rid, date` and the three Braak SUVRs."""
    table = download.table(next(filter(download.has, _TAU_TABLES), _TAU_TABLES[0]), "task=tau")
    reference = "INFERIOR_CEREBGM_SUVR" if table.has("INFERIOR_CEREBGM_SUVR") else "INFERIORCEREBELLUM_SUVR"
    table.required(reference)
    uptake = {stage: _braak_uptake(table, stage) / table.numbers(reference) for stage in BRAAK_REGIONS}
    scans = table.keys[["rid", "date"]].assign(**uptake)
    flortaucipir = table.coded("TRACER", {"FTP|AV-?1451|flortaucipir": 1}).notna() | (not table.has("TRACER"))
    scans = scans[flortaucipir & _passes_qc(table)]
    download.origin.notes.append(f"Tau status comes from the flortaucipir scans in {table.name}.")
    return scans.dropna().sort_values(["date", *BRAAK_REGIONS]).drop_duplicates("rid").reset_index(drop=True)


def read_amyloid(download: Download, visits: Visits) -> pd.DataFrame:
    """`rid, code, date`, each tracer's SUVR, Centiloids and ADNI's own status, which are blank for a failed scan."""
    present = [name for name in AMYLOID_TABLES if download.has(name)]
    scans = [visits.merged[KEYS].iloc[:0].assign(**dict.fromkeys(AMYLOID_MARKERS, np.nan))]
    for name in present[:1] if AMYLOID_TABLES[0] in present else present:
        table = download.table(name)
        column = "SUMMARY_SUVR" if table.has("SUMMARY_SUVR") else "SUMMARYSUVR_WHOLECEREBNORM"
        table.required(column)
        tracer = table.coded("TRACER", _AMYLOID_TRACERS) if table.has("TRACER") else "FBB" if "FBB" in name else "AV45"
        tracer, uptake = pd.Series(tracer, table.cells.index), table.amounts(column)
        values = pd.DataFrame({one: uptake.where(tracer == one) for one in _AMYLOID_TRACERS.values()}).assign(
            CENTILOIDS=table.numbers("CENTILOIDS", signed=True),
            AMYLOID_STATUS=table.coded("AMYLOID_STATUS", {"1$|pos|elev": 1.0, "0$|neg|non": 0.0}).astype(float),
        )
        scans.append(visits.place(table.keys).join(values[_passes_qc(table)]))
    found = filled_from(visits.merged, stacked(*scans))
    for marker, (slope, intercept) in CENTILOID_LINES.items():
        found["CENTILOIDS"] = found["CENTILOIDS"].fillna((slope * found[marker] + intercept).round())
    return found.sort_values(["date", *AMYLOID_MARKERS], ignore_index=True)


def amyloid_scans(download: Download, visits: Visits, needed_by: str) -> pd.DataFrame:
    """The usable scans, in order of time, for a task that cannot do without."""
    scans = read_amyloid(download, visits).dropna(subset=list(AMYLOID_MARKERS), how="all").dropna(subset="date")
    if scans.empty and not any(map(download.has, AMYLOID_TABLES)):
        raise download.lacks(AMYLOID_TABLES[0], needed_by)
    return scans


def read_fdg(download: Download, visits: Visits) -> pd.DataFrame:
    """`rid, code, date, FDG`: uptake in the meta-ROI over that in the pons and vermis, which have a row each."""
    table = download.table(FDG_TABLE)
    table.required("MEAN")
    region, uptake = table.required("ROINAME").str.lower(), table.amounts("MEAN")
    rows = visits.place(table.keys).assign(
        target=uptake.where(region == "metaroi"), reference=uptake.where((region == "top50ponsvermis") & (uptake > 0))
    )
    scans = rows.groupby(KEYS, dropna=False, as_index=False).mean().astype({"code": object})
    return scans[KEYS].assign(FDG=scans["target"] / scans["reference"])


def _passes_qc(table: Table) -> pd.Series:
    """ADNI's flags 1 and 2, or none; not a scan that failed, was not assessed or could not be processed."""
    return table.coded("qc_flag", {"(0|-1|-2)$|.*(fail|not)": 1}).isna()


def _braak_uptake(table: Table, stage: str) -> pd.Series:
    for summary in (stage, stage.replace("12", "1")):
        if table.has(summary):
            return table.numbers(summary)
    regions = [region for region in BRAAK_REGIONS[stage] if table.has(f"{region}_SUVR")]
    if not regions:
        raise InputError(f"{table.name} has neither {stage} nor the regions that it is built from.")
    uptake = np.column_stack([table.numbers(f"{region}_SUVR") for region in regions])
    volumes = np.column_stack([table.numbers(f"{region}_VOLUME") for region in regions])
    weights = np.where(np.isnan(volumes).any(axis=1, keepdims=True), 1, volumes)
    return pd.Series((uptake * weights).sum(axis=1) / weights.sum(axis=1), table.cells.index)
