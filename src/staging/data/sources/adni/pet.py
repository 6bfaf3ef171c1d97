"""Amyloid and tau PET from the UC Berkeley tables, one tracer of each."""

import numpy as np
import pandas as pd

from staging.core.errors import InputError
from staging.data.sources.adni.download import Download, Table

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
    scans = table.keys[["rid", "date"]].assign(**uptake)[_usable(table, ("FTP", "AV1451"))]
    download.origin.notes.append(f"Tau status comes from the flortaucipir scans in {table.name}.")
    return scans.dropna().sort_values(["date", *BRAAK_REGIONS]).drop_duplicates("rid").reset_index(drop=True)


def read_amyloid(download: Download, merged: pd.DataFrame) -> pd.DataFrame:
    """Florbetapir scans: `rid, code, date, AV45`, from Berkeley's table and then from ADNIMERGE."""
    scans = [merged.reindex(columns=["rid", "code", "date", "AV45"])]
    if name := next(filter(download.has, ("UCBERKELEY_AMY_6MM", "UCBERKELEYAV45")), None):
        table = download.table(name)
        column = "SUMMARY_SUVR" if table.has("SUMMARY_SUVR") else "SUMMARYSUVR_WHOLECEREBNORM"
        table.required(column)
        scans.insert(0, table.keys.assign(AV45=table.numbers(column))[_usable(table, ("FBP", "AV45"))])
    return pd.concat(scans).dropna(subset=["date", "AV45"]).reset_index(drop=True)


def _usable(table: Table, tracer_names: tuple[str, ...]) -> pd.Series:
    tracer = table.text("TRACER").str.upper()
    right_tracer = tracer.isin(tracer_names) if table.has("TRACER") else True
    return right_tracer & ~table.numbers("qc_flag", signed=True).isin((-2, 0))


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
