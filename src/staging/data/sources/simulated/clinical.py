"""Invented markers of each visit, composite scores and vitals."""

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.data.sources.simulated.people import personal

# Means and SDs in CN, MCI and AD; the range; decimals; the share missing at baseline and later.
_MARKERS = {
    "FDG": ((1.30, 1.24, 1.07), (0.11, 0.12, 0.13), (0.5, 2), 4, (0.35, 0.85)),
    "CDRSB": ((0.0, 1.5, 4.4), (0.3, 0.9, 1.6), (0, 18), 1, (0, 0.03)),
    "ADAS11": ((5.8, 10.2, 19.5), (2.9, 4.2, 6.5), (0, 70), 2, (0.01, 0.04)),
    "ADAS13": ((8.9, 16.4, 29.8), (4.2, 6.0, 7.6), (0, 85), 2, (0.01, 0.04)),
    "ADASQ4": ((2.7, 5.4, 8.6), (1.8, 2.3, 1.5), (0, 10), 0, (0.01, 0.04)),
    "MMSE": ((29.0, 27.5, 23.1), (1.2, 1.7, 2.1), (0, 30), 0, (0, 0.03)),
    "RAVLT_immediate": ((45, 34, 23), (10, 10, 7), (0, 75), 0, (0.01, 0.04)),
    "RAVLT_learning": ((6, 4.1, 1.8), (2.3, 2.5, 1.8), (-5, 14), 0, (0.01, 0.04)),
    "RAVLT_forgetting": ((3.7, 4.6, 4.5), (2.8, 2.5, 1.9), (-8, 15), 0, (0.01, 0.04)),
    "LDELTOTAL": ((13, 6, 1.4), (3.2, 3.1, 1.9), (0, 25), 0, (0, 0.2)),
    "TRABSCOR": ((82, 116, 195), (38, 60, 82), (20, 300), 0, (0.02, 0.06)),
    "FAQ": ((0.2, 3.2, 13), (1, 3.8, 6.5), (0, 30), 0, (0.01, 0.04)),
    "MOCA": ((26, 23, 17), (2.5, 3.1, 4.4), (0, 30), 0, (0.35, 0.4)),
    "Ventricles": ((33000, 40000, 50000), (15000, 18000, 20000), (6000, 150000), 0, (0, 0)),
    "Hippocampus": ((7450, 6800, 5770), (880, 1050, 980), (2500, 11000), 0, (0, 0)),
    "WholeBrain": ((1.04e6, 1.03e6, 0.97e6), (1e5, 1e5, 1e5), (6e5, 1.5e6), 0, (0.15, 0.5)),
    "Entorhinal": ((3850, 3500, 2820), (630, 720, 680), (1000, 6500), 0, (0, 0)),
    "Fusiform": ((18000, 17600, 15600), (2400, 2600, 2600), (8000, 30000), 0, (0, 0)),
    "MidTemp": ((20500, 19700, 17300), (2700, 2900, 3000), (9000, 32000), 0, (0, 0)),
    "mPACCdigit": ((0.1, -6.0, -13.0), (2.4, 3.2, 3.0), (-35, 8), 3, (0, 0.03)),
    "mPACCtrailsB": ((0.0, -5.3, -13.5), (2.5, 3.3, 3.2), (-35, 8), 3, (0, 0.03)),
}
_IMAGING = ("FDG", "Ventricles", "Hippocampus", "WholeBrain", "Entorhinal", "Fusiform", "MidTemp")
CSF_LIMITS = {"ABETA": (200, 1700), "TAU": (80, 1300), "PTAU": (8, 120)}
TRIALS = [f"AVTOT{trial}" for trial in range(1, 6)]


def keys(visits: pd.DataFrame, date: str = "EXAMDATE") -> pd.DataFrame:
    """The columns with which most tables begin."""
    columns = visits[["COLPROT", "PTID", "RID", "VISCODE", "VISCODE2", "date"]]
    return columns.rename(columns={"COLPROT": "PHASE", "date": date})


def at_screening(visits: pd.DataFrame) -> pd.DataFrame:
    """The visits with each baseline turned into its screening visit."""
    first = visits["M"] == 0
    return visits.assign(
        VISCODE=visits["VISCODE"].mask(first, np.where(visits["COLPROT"] == "ADNI2", "v01", "sc")),
        VISCODE2=visits["VISCODE2"].mask(first, "sc"),
        date=visits["date"] - pd.to_timedelta(25 * first, unit="D"),
    )


def measure(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The group at entry, CSF, imaging and test scores of each visit, under ADNIMERGE's names, with their blanks."""
    later = (visits["M"] > 0).to_numpy()
    table = pd.DataFrame(index=visits.index)
    early = (visits["baseline_severity"] + 0.3 * personal(visits, rng, 1) < 1) & (visits["ORIGPROT"] != "ADNI1")
    table["DX_bl"] = np.choose(
        visits["baseline_stage"], [np.where(visits["RID"] % 4 == 0, "SMC", "CN"), np.where(early, "EMCI", "LMCI"), "AD"]
    )
    tapped = rng.random(len(visits)) < np.where(later, 0.08, 0.5)
    tau = np.exp(5.65 + 0.33 * visits["tau"] + 0.22 * personal(visits, rng))
    abeta = np.exp(6.9 - 0.4 * visits["amyloid"] + 0.25 * personal(visits, rng))
    for name, level in zip(CSF_LIMITS, (abeta, tau, 0.095 * tau * np.exp(0.1 * personal(visits, rng))), strict=True):
        table[name] = level.round(1).where(tapped)
    cognition, anatomy = _shared(visits, rng), _shared(visits, rng)
    for name, (means, spreads, limits, decimals, missing) in _MARKERS.items():
        imaging = name in _IMAGING
        worse = np.sign(means[2] - means[0]) * (anatomy if imaging else cognition)
        noise = 0.65 * worse + 0.76 * personal(visits, rng, 0.95 if imaging else 0.6)
        value = _along(visits, means) + np.interp(visits["severity"], (0, 1, 2), spreads) * noise
        absent = (rng.random(len(visits)) < np.where(later, missing[1], missing[0])) | (
            (visits["M"] == 3) & (not imaging)
        )
        table[name] = pd.Series(value.clip(*limits).round(decimals)).mask(absent)
    return _with_word_lists(table.assign(CDRSB=(table["CDRSB"] * 2).round() / 2))


def intracranial_volume(visits: pd.DataFrame) -> pd.Series:
    """The same for a person in every table."""
    size = np.sin(visits["RID"] * 12.9898) + np.sin(visits["RID"] * 78.233)
    return (1.44e6 + 1.7e5 * (visits["PTGENDER"] == "Male") + 1.1e5 * size).round(-2)


def composites(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Memory and executive scores."""
    assessed = visits[visits["stage"] >= 0]
    worse = _shared(assessed, rng)
    memory = _along(assessed, (1.0, 0.2, -0.85)) - 0.42 * worse + 0.35 * personal(assessed, rng)
    executive = _along(assessed, (0.8, 0.2, -0.9)) - 0.45 * worse + 0.65 * personal(assessed, rng)
    return keys(assessed).drop(columns="PTID").assign(ADNI_MEM=memory.round(3), ADNI_EF=executive.round(3))


def vitals(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Vitals, with units that differ by row, and height at screening alone."""
    rows = pd.concat([at_screening(visits[visits["M"] == 0]), visits[visits["stage"] >= 0]], ignore_index=True)
    metres = 1.62 + 0.13 * (rows["PTGENDER"] == "Male") + 0.07 * personal(rows, rng, 1)
    kilograms = (27.3 - 0.6 * rows["severity"] + 4 * personal(rows, rng, 0.97)).clip(16) * metres**2
    metric, measured = rng.random(len(rows)) < 0.2, rows["VISCODE2"] == "sc"
    return keys(rows, "VISDATE").assign(
        VSWEIGHT=np.where(metric, kilograms, kilograms / 0.45359237).round(1),
        VSWTUNIT=1 + metric,
        VSHEIGHT=np.where(measured, np.where(metric, 100 * metres, metres / 0.0254).round(1), -4),
        VSHTUNIT=np.where(measured, 1 + metric, -4),
        VSBPSYS=np.where(rng.random(len(rows)) < 0.005, -1, (134 + 16 * personal(rows, rng, 0.5)).round()),
        VSBPDIA=(75 + 9 * personal(rows, rng, 0.5)).round(),
    )


def _shared(visits: pd.DataFrame, rng: np.random.Generator) -> Array:
    """What makes a person look worse than their stage on related markers; it partly foretells decline."""
    return 0.45 * visits["pace"].to_numpy() + 0.85 * personal(visits, rng)


def _along(visits: pd.DataFrame, means: tuple[float, float, float]) -> Array:
    return np.interp(visits["severity"], (0, 1, 2, 4), (*means, 3 * means[2] - 2 * means[1]))


def _with_word_lists(table: pd.DataFrame) -> pd.DataFrame:
    """Add the words recalled in each RAVLT trial, and make the summary scores those that they give."""
    for step, name in enumerate(TRIALS, start=-2):
        table[name] = (table["RAVLT_immediate"] / 5 + table["RAVLT_learning"] * step / 4).round().clip(0, 15)
    first, last = table[TRIALS[0]], table[TRIALS[-1]]
    delayed = (last - table["RAVLT_forgetting"]).clip(0, 15)
    return table.assign(
        AVDEL30MIN=delayed,
        RAVLT_immediate=table[TRIALS].sum(axis=1, skipna=False),
        RAVLT_learning=last - first,
        RAVLT_forgetting=last - delayed,
    )
