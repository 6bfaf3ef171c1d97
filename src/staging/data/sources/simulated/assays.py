"""Invented plasma, FreeSurfer and PET tables."""

import numpy as np
import pandas as pd

from staging.data.sources.adni.freesurfer import ICV, LOBES, RIGHT
from staging.data.sources.adni.pet import BRAAK_REGIONS
from staging.data.sources.simulated.clinical import florbetapir, intracranial_volume, keys
from staging.data.sources.simulated.people import personal

# Each analyte's loading on the person's inflammation, which speeds decline.
_ANALYTES = {
    **{f"Apolipoprotein {kind} (Apo {kind})": 0.0 for kind in ("A-I", "A-IV", "B", "C-I", "C-III", "E", "H")},
    "Apolipoprotein A-II (Apo A-II)": -0.4,
    "Apolipoprotein D (Apo D)": 0.35,
    "C-Reactive Protein (CRP)": 0.6,
    "Fibrinogen": 0.55,
    "Vitronectin": 0.3,
    "Eotaxin-1": 0.4,
    "Complement Factor H": 0.3,
    "Intercellular Adhesion Molecule 1 (ICAM-1)": 0.4,
    "Vascular Cell Adhesion Molecule-1 (VCAM-1)": 0.4,
    "Vascular Endothelial Growth Factor (VEGF)": 0.0,
    "Brain Natriuretic Peptide (BNP)": 0.25,
    "Brain-Derived Neurotrophic Factor (BDNF)": 0.0,
    "Pancreatic Polypeptide (PPP)": 0.25,
    **dict.fromkeys(("Leptin", "Insulin", "Adiponectin", "Testosterone, Total", "Cystatin-C", "Fetuin-A"), 0.0),
    **dict.fromkeys(("Thrombopoietin", "Cortisol", "Clusterin (CLU)"), 0.0),
}
_ANALYTE_COUNT, _USABLE_ANALYTES = 190, 146
# Typical volume in cubic millimetres, and its change as a share for each unit of severity.
_SUBCORTICAL = {
    11: (480, -0.05),
    12: (1400, -0.11),
    16: (3500, 0.0),
    29: (3700, -0.11),
    30: (700, 0.3),
    37: (17000, 0.2),
    42: (1600, 0.0),
    53: (4700, -0.02),
    61: (6300, -0.02),
}
_THINNING = {"temporal": 0.05, "parietal": 0.035, "frontal": 0.02, "occipital": 0.015, "cingulate": 0.02}


def plasma(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The multiplex panel: log10 values under names cut at 40 characters, with a dot for missing."""
    chosen = (visits["ORIGPROT"] == "ADNI1") & ((visits["baseline_stage"] == 1) | (visits["RID"] % 5 < 2))
    rows = visits[chosen & visits["M"].isin((0, 12))]
    analytes = _ANALYTES | {f"Simulated Analyte {n} (SIM{n})": 0.0 for n in range(len(_ANALYTES), _ANALYTE_COUNT)}
    columns = {
        "ID": np.arange(len(rows)) + 1,
        "RID": rows["RID"],
        "Visit_Code": rows["VISCODE"],
        "RBM Sample ID": [f"X{number:04d}" for number in range(len(rows))],
        "Sample_Received_Date": "01/15/2010",
    }
    for at, (name, loading) in enumerate(analytes.items()):
        level = rng.uniform(-1, 3) + 0.2 * (
            loading * rows["inflammation"] + np.sqrt(1 - loading**2) * personal(rows, rng)
        )
        measured = rng.random(len(rows)) < (0.99 if at < _USABLE_ANALYTES else 0)
        columns[f"{name[:40]} ({rng.choice(['ng/ml', 'pg/mL', 'ug/mL'])})"] = (
            level.round(4).astype(str).where(measured, ".")
        )
    return pd.DataFrame(columns)


def freesurfer(visits: pd.DataFrame, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """One table for each FreeSurfer version, with failed scans and repeated rows."""
    scans = visits[visits["M"].isin((0, 6, 12)) & (rng.random(len(visits)) < 0.95)]
    first = scans["M"] == 0
    scans = scans.assign(
        VISCODE=scans["VISCODE"].mask(first, np.where(scans["COLPROT"] == "ADNI2", "v02", "sc")),
        VISCODE2=scans["VISCODE2"].mask(first, np.where(scans["COLPROT"] == "ADNI1", "sc", "scmri")),
        date=scans["date"] - pd.to_timedelta(14 * first, unit="D"),
    )
    rows = pd.concat([scans, scans.sample(frac=0.05, random_state=rng)], ignore_index=True)
    head = intracranial_volume(rows)
    loss = rows["severity"] + 0.3 * rows["pace"] + 0.45 * personal(rows, rng, 1)
    measures = {ICV: head}
    for side in (0, RIGHT):
        for number, (volume, change) in _SUBCORTICAL.items():
            size = volume * (head / 1.53e6) ** 0.7 * np.exp(change * loss + 0.1 * personal(rows, rng, 0.99))
            measures[f"ST{number + side}SV"] = size.round()
        for lobe, numbers in LOBES.items():
            thinning = _THINNING[lobe] * (loss + (0.8 * rows["tau"] if lobe in ("parietal", "temporal") else 0))
            for number in numbers:
                thickness = rng.uniform(2, 3.2) * np.exp(-thinning + 0.06 * personal(rows, rng, 0.97))
                area = rng.uniform(400, 5000) * (head / 1.53e6) ** 0.67 * np.exp(0.09 * personal(rows, rng, 0.995))
                measures[f"ST{number + side}TA"] = thickness.round(3)
                measures[f"ST{number + side}SA"] = area.round()
                measures[f"ST{number + side}CV"] = (thickness * area).round()
    table = keys(rows).assign(
        IMAGEUID=99_000_000 + np.arange(len(rows)),
        RUNDATE=rows["date"] + pd.to_timedelta(rng.integers(30, 300, len(rows)), unit="D"),
        STATUS="complete",
        OVERALLQC=rng.choice(
            ["Pass", "Partial", "", "Hippocampus Only", "Fail"], len(rows), p=[0.8, 0.1, 0.07, 0.01, 0.02]
        ),
    )
    table = pd.concat([table, pd.DataFrame(measures)], axis=1)
    return {
        "UCSFFSX_11_02_15": table[table["PHASE"] == "ADNI1"].drop(columns=["PHASE", "PTID", "VISCODE2"]),
        "UCSFFSX51_11_08_19": table[table["PHASE"].isin(("ADNIGO", "ADNI2"))].drop(columns="PTID"),
        "UCSFFSX6": table[table["PHASE"] == "ADNI3"],
    }


def amyloid_pet(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Amyloid scans with two tracers."""
    uptake = florbetapir(visits)
    other = uptake.isna() & (visits["COLPROT"] == "ADNI3") & (visits["M"] % 24 == 0)
    uptake = uptake.mask(other, (1.0 + 0.3 * visits["amyloid"].clip(0)).round(4))
    table = keys(visits, "SCANDATE").assign(TRACER=np.where(other, "FBB", "FBP"), SUMMARY_SUVR=uptake)[uptake.notna()]
    return table.assign(qc_flag=rng.choice([2, 1, -1], len(table), p=[0.9, 0.07, 0.03]))


def tau_pet(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Tau scans by region, with two tracers and some visit codes blank."""
    rows = visits[(visits["COLPROT"] == "ADNI3") & (visits["M"] % 24 == 0) & (visits["RID"] % 11 > 0)]
    other = rng.random(len(rows)) < 0.05
    table = keys(rows, "SCANDATE").assign(
        VISCODE2=rows["VISCODE2"].where(rng.random(len(rows)) > 0.1),
        SCANDATE=rows["date"] + pd.to_timedelta(rng.integers(0, 40, len(rows)), unit="D"),
        qc_flag=rng.choice([2, 1, -1, 0], len(rows), p=[0.88, 0.07, 0.03, 0.02]),
        TRACER=np.where(other, "MK6240", "FTP"),
        INFERIORCEREBELLUM_SUVR=1,
    )
    burden = np.logaddexp(0, 2 * (rows["tau"] + 0.2 * personal(rows, rng))) / 2 * np.where(other, 2, 1)
    regions = {}
    for slope, names in zip((0.4, 0.27, 0.17), BRAAK_REGIONS.values(), strict=True):
        for name in names:
            regions[f"{name}_SUVR"] = (1.06 + slope * burden + 0.05 * personal(rows, rng)).round(3)
            regions[f"{name}_VOLUME"] = (rng.uniform(2000, 20000) * np.exp(0.1 * personal(rows, rng, 1))).round()
    return pd.concat([table, pd.DataFrame(regions)], axis=1)
