"""Invented plasma, FreeSurfer and PET tables."""

import numpy as np
import pandas as pd

from staging.data.sources.adni.freesurfer import ICV, LOBES, REGIONAL_QC, RIGHT, VOLUMES
from staging.data.sources.adni.pet import BRAAK_REGIONS, CENTILOID_LINES
from staging.data.sources.simulated.clinical import intracranial_volume, keys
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
_CORTICAL = {24: 1900, 26: 9000, 40: 10200}  # the regions whose volumes ADNIMERGE has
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


def plasma_assays(visits: pd.DataFrame, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """p-tau217, amyloid beta, NfL and GFAP on two laboratories' scales, with -5 for no result."""
    rows = visits[(visits["M"] % 24 == 0) & (visits["RID"] % 7 > 0)]
    plaques = 0.5 + 0.5 * np.tanh(1.5 * (rows["amyloid"] - 0.2))
    ageing = (rows["AGE"] + rows["years"] - 73) / 7

    def level(low: float, high: float, spread: float, other: pd.Series | float = 0.0) -> pd.Series:
        return (low * np.exp(np.log(high / low) * plaques + other + spread * personal(rows, rng))).round(4)

    ptau, ratio, abeta40 = level(0.08, 0.34, 0.5, 0.15 * rows["tau"]), level(0.097, 0.08, 0.12), level(300, 300, 0.18)
    simoa = rng.random(len(rows)) > 0.29
    penn = keys(rows).assign(
        pT217_F=ptau,
        AB42_F=(ratio * abeta40).round(2),
        AB40_F=abeta40.round(2),
        AB42_AB40_F=ratio,
        pT217_AB42_F=(ptau / (ratio * abeta40)).round(6),
        NfL_Q=level(17, 19, 0.35, 0.2 * ageing + 0.12 * rows["severity"]).where(simoa, -5),
        GFAP_Q=level(125, 205, 0.38, 0.15 * ageing).where(simoa, -5),
    )
    penn = penn.assign(
        NfL_F=(1.3 * penn["NfL_Q"] * level(1, 1, 0.1)).round(2).where(simoa, -5),
        GFAP_F=(0.4 * penn["GFAP_Q"] * level(1, 1, 0.1)).round(2).where(simoa, -5),
    )
    c2n = keys(rows).assign(
        pT217_npT217_C2N=level(1.7, 8, 0.45, 0.15 * rows["tau"]), AB42_AB40_C2N=level(0.102, 0.088, 0.09)
    )
    return {"UPENN_PLASMA_FUJIREBIO_QUANTERIX": penn, "C2N_PRECIVITYAD2_PLASMA": c2n[c2n["PHASE"] == "ADNI3"]}


def freesurfer(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The scans of every phase, with failed scans, failed regions and repeated rows.

    At a person's first scan, the regions add up to the whole volumes that `visits` has.
    """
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
                usual = rng.uniform(2, 3.2)
                thickness = usual * np.exp(-thinning + 0.06 * personal(rows, rng, 0.97))
                usual_area = _CORTICAL[number] / usual if number in _CORTICAL else rng.uniform(400, 5000)
                area = usual_area * (head / 1.53e6) ** 0.67 * np.exp(0.09 * personal(rows, rng, 0.995))
                measures[f"ST{number + side}TA"] = thickness.round(3)
                measures[f"ST{number + side}SA"] = area.round()
                measures[f"ST{number + side}CV"] = (thickness * area).round()
    for name, regions in VOLUMES.items():
        scale = (rows[name] / sum(measures[region] for region in regions)).groupby(rows["RID"]).transform("first")
        measures |= {region: (scale * measures[region]).round() for region in regions}
    table = keys(rows).assign(
        IMAGEUID=99_000_000 + np.arange(len(rows)),
        RUNDATE=rows["date"] + pd.to_timedelta(rng.integers(30, 300, len(rows)), unit="D"),
        STATUS="complete",
        OVERALLQC=rng.choice(
            ["Pass", "Partial", "", "Hippocampus Only", "Fail"], len(rows), p=[0.8, 0.1, 0.07, 0.01, 0.02]
        ),
    )
    ratings = [name for name in REGIONAL_QC if "HIPQC" not in name]
    failed = rng.choice(ratings, len(rows))
    regional = {
        name: np.where((table["OVERALLQC"] == "Partial") & (failed == name), "Fail", "Pass") for name in ratings
    }
    return pd.concat([table.assign(**regional), pd.DataFrame(measures)], axis=1)


def amyloid_pet(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Amyloid scans with two tracers."""
    first_tracer = visits["RID"] % 10 > 0
    scanned = (visits["M"] % 24 == 0) & (visits["COLPROT"] != "ADNI1") & (first_tracer | (visits["COLPROT"] == "ADNI3"))
    rows, florbetapir = visits[scanned], first_tracer[scanned]
    uptake = 1.02 + 0.26 * np.logaddexp(0, 3 * (rows["amyloid"] + 0.02 * rows["years"])) / 3
    uptake = uptake.where(florbetapir, 1.0 + 0.3 * rows["amyloid"].clip(0)).round(4)
    slope, intercept = np.where(florbetapir.to_numpy()[:, None], CENTILOID_LINES["AV45"], CENTILOID_LINES["FBB"]).T
    return keys(rows, "SCANDATE").assign(
        TRACER=np.where(florbetapir, "FBP", "FBB"),
        SUMMARY_SUVR=uptake,
        CENTILOIDS=(slope * uptake + intercept).round(),
        AMYLOID_STATUS=(uptake >= np.where(florbetapir, 1.11, 1.08)).astype(int),
        qc_flag=rng.choice([2, 1, -1], len(rows), p=[0.9, 0.07, 0.03]),
    )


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
