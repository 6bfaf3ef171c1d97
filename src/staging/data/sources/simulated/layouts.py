"""The same invented measurements as today's tables, as the R archive, or as ADNIMERGE."""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from staging.data.files.cells import DAYS_A_YEAR
from staging.data.sources.adni.freesurfer import VOLUMES, best_scans, classic_volumes, rated_scans
from staging.data.sources.adni.table import Table
from staging.data.sources.simulated import assays, clinical
from staging.data.sources.simulated.clinical import CSF_LIMITS, TRIALS, at_screening, keys

type Tables = dict[str, pd.DataFrame]

_DOWNLOAD_DAY = "01Jan2026"
_CODES = {
    "PTGENDER": {"Male": 1, "Female": 2},
    "PTETHCAT": {"Hisp/Latino": 1, "Not Hisp/Latino": 2, "Unknown": 3},
    "PTRACCAT": {"Asian": 2, "Black": 4, "White": 5, "More than one": 6},
    "PTMARRY": {"Married": 1, "Widowed": 2, "Divorced": 3, "Never married": 4},
}
# What the archive has in place of the codes 1, 2 and so on.
_LABELS = {
    "DIAGNOSIS": ("CN", "MCI", "Dementia"),
    "DXDDUE": ("Dementia due to Alzheimer's Disease",),
    "PTGENDER": ("Male", "Female"),
    "PTETHCAT": ("Hispanic or Latino", "Not Hispanic or Latino", "Unknown"),
    "PTRACCAT": ("American Indian", "Asian", "Hawaiian", "Black or African American", "White", "More than one race"),
    "PTMARRY": tuple(_CODES["PTMARRY"]),
    "VSWTUNIT": ("pounds", "kilograms"),
    "VSHTUNIT": ("inches", "centimeters"),
}


def write_tables(folder: Path, visits: pd.DataFrame, layout: str, rng: np.random.Generator) -> None:
    """Write the clinical, imaging and plasma tables in one layout."""
    values = clinical.measure(visits, rng)
    tables = {
        "DXSUM": _diagnoses(visits),
        "UWNPSYCHSUM": clinical.composites(visits, rng),
        "VITALS": clinical.vitals(visits, rng),
        "UCBERKELEY_AMY_6MM": assays.amyloid_pet(visits, rng),
        "UCBERKELEY_TAU_6MM": assays.tau_pet(visits, rng),
    }
    scans = assays.freesurfer(visits.join(values[list(VOLUMES)]), rng)
    tables |= assays.plasma_assays(visits, rng)
    if layout == "adnimerge":
        merged = _adnimerge(visits, values, scans, tables["UCBERKELEY_AMY_6MM"]).sample(frac=1, random_state=rng)
        tables |= {"ADNIMERGE": merged, **_by_freesurfer_version(scans)}
    else:
        tables |= {"UCSFFSX7": scans, **_people(visits, values), **_scores(visits, values), **_csf_fdg(visits, values)}
    if layout == "archive":
        _write_archive(folder / "ADNIMERGE2.tar.gz", tables)
        return
    for name, table in tables.items():
        table.to_csv(folder / f"{name}_{_DOWNLOAD_DAY}.csv", index=False)


def _with_screening(visits: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([at_screening(visits[visits["M"] == 0]), visits], ignore_index=True)


def _diagnoses(visits: pd.DataFrame) -> pd.DataFrame:
    """DXSUM has no row for an MRI-only visit."""
    rows = _with_screening(visits[visits["stage"] >= 0])
    return keys(rows).assign(DIAGNOSIS=rows["stage"] + 1, DXDDUE=np.where(rows["stage"] == 2, 1, -4))


def _people(visits: pd.DataFrame, values: pd.DataFrame) -> Tables:
    first = visits[visits["M"] == 0]
    birthday = first["date"] - pd.to_timedelta(first["AGE"] * DAYS_A_YEAR, unit="D")
    # The nearest first of a month gives the same age, to its one decimal.
    month = birthday.dt.to_period("M")
    month += (birthday - month.dt.start_time > (month + 1).dt.start_time - birthday).astype(int)
    arms = values["DX_bl"].map({"CN": 1, "LMCI": 2, "AD": 3, "EMCI": 10, "SMC": 11})
    person = keys(first)[["PHASE", "PTID", "RID"]]
    return {
        "REGISTRY": keys(_with_screening(visits)).assign(VISTYPE=1),
        "PTDEMOG": keys(at_screening(first), "VISDATE").assign(
            PTDOB=month.dt.strftime("%m/%Y"),
            PTEDUCAT=first["PTEDUCAT"],
            **{name: first[name].map(codes) for name, codes in _CODES.items()},
        ),
        "APOERES": person.assign(GENOTYPE=np.array(["3/3", "3/4", "4/4"])[first["APOE4"]]),
        "ARM": person.assign(ARM=arms),
    }


def _scores(visits: pd.DataFrame, values: pd.DataFrame) -> Tables:
    """MMSE, CDR and Logical Memory belong to the screening visit, and the other tests to the baseline."""
    visits = visits[visits["stage"] >= 0]
    values = values.loc[visits.index]
    usual, screened = keys(visits, "VISDATE"), keys(at_screening(visits), "VISDATE")
    first, recall = visits["M"] == 0, values["LDELTOTAL"]
    battery = usual.join(values[[*TRIALS, "AVDEL30MIN", "TRABSCOR"]]).assign(LDELTOTAL=recall.mask(first))
    composites = values[["ADASQ4", "mPACCdigit", "mPACCtrailsB"]].rename(columns={"ADASQ4": "ADASQ4SCORE"})
    return {
        "MMSE": screened.assign(MMSCORE=values["MMSE"].fillna(-1)),
        "CDR": screened.assign(CDRSB=values["CDRSB"]),
        "ADAS": usual.assign(TOTSCORE=values["ADAS11"], TOTAL13=values["ADAS13"]),
        "FAQ": usual.assign(FAQTOTAL=values["FAQ"].fillna(-4)),
        "MOCA": usual.assign(MOCA=values["MOCA"]),
        "NEUROBAT": pd.concat([screened.assign(LDELTOTAL=recall)[first], battery], ignore_index=True),
        "PACC": usual.drop(columns="VISDATE").join(composites),
    }


def _csf_fdg(visits: pd.DataFrame, values: pd.DataFrame) -> Tables:
    """CSF beyond an assay's range is blank, with the limit in a comment. An FDG scan has a row for each region."""
    tapped = values[list(CSF_LIMITS)].dropna()
    csf, comment = keys(visits.loc[tapped.index]).drop(columns="VISCODE"), pd.Series("", tapped.index)
    for (name, (low, high)), column in zip(CSF_LIMITS.items(), ("Abeta42", "Tau", "PTau"), strict=True):
        under, over = tapped[name] < low, (tapped[name] > high) & (name != "ABETA")
        csf[column.upper()] = tapped[name].mask(under | over)
        comment += np.select([under, over], [f"{column}<{low}, ", f"{column}>{high}, "], "")
    uptake = values["FDG"].dropna()
    scans = keys(visits.loc[uptake.index]).drop(columns=["PHASE", "PTID"])
    regions = [scans.assign(ROINAME="MetaROI", MEAN=1.25 * uptake), scans.assign(ROINAME="Top50PonsVermis", MEAN=1.25)]
    return {
        "UPENNBIOMK_ROCHE_ELECSYS": csf.assign(COMMENT=comment.str.rstrip(", ")),
        "UCBERKELEYFDG_8mm": pd.concat(regions).sort_index(kind="stable").round({"MEAN": 6}),
    }


def _adnimerge(visits: pd.DataFrame, values: pd.DataFrame, scans: pd.DataFrame, amyloid: pd.DataFrame) -> pd.DataFrame:
    """The merged table, with its censored CSF values and its copies of the baseline."""
    person = ["AGE", "PTGENDER", "PTEDUCAT", "PTETHCAT", "PTRACCAT", "PTMARRY", "APOE4"]
    table = visits[["RID", "COLPROT", "ORIGPROT", "PTID", "SITE", "VISCODE2", "date", *person]]
    table = table.rename(columns={"VISCODE2": "VISCODE", "date": "EXAMDATE"})
    table = table.join(values.drop(columns=[*TRIALS, "AVDEL30MIN", *VOLUMES]))
    for name, (low, high) in CSF_LIMITS.items():
        level = values[name]
        table[name] = level.astype(object).mask(level < low, f"<{low}").mask(level > high, f">{high}")
    for name, tracer in (("AV45", "FBP"), ("FBB", "FBB")):
        table[name] = amyloid["SUMMARY_SUVR"][(amyloid["TRACER"] == tracer) & (amyloid["qc_flag"] > 0)]
    measured = Table(scans, "UCSFFSX7")
    best = best_scans(rated_scans(measured, measured.keys))
    volumes = classic_volumes(best).drop(columns="hippocampus_icv").assign(RID=best["rid"].astype(int))
    table = table.merge(volumes.assign(VISCODE=best["code"]), how="left")
    table["DX"] = np.array(["CN", "MCI", "Dementia", ""])[visits["stage"]]
    for name in ("EXAMDATE", "CDRSB", "ADAS13", "MMSE", "Hippocampus"):
        table[f"{name}_bl"] = table[name].where(visits["M"] == 0).groupby(visits["RID"]).transform("first")
    return table.assign(Years_bl=visits["years"].round(4), Month_bl=(12 * visits["years"]).round(3), M=visits["M"])


def _by_freesurfer_version(scans: pd.DataFrame) -> Tables:
    return {
        "UCSFFSX_11_02_15": scans[scans["PHASE"] == "ADNI1"].drop(columns=["PHASE", "PTID", "VISCODE2"]),
        "UCSFFSX51_11_08_19": scans[scans["PHASE"].isin(("ADNIGO", "ADNI2"))].drop(columns="PTID"),
        "UCSFFSX6": scans[scans["PHASE"] == "ADNI3"],
    }


def _write_archive(path: Path, tables: Tables) -> None:
    import rdata

    with tempfile.TemporaryDirectory() as scratch, tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, table in tables.items():
            rdata.write_rda(file := Path(scratch, f"{name}.rda"), {name: _as_in_r(table)})
            archive.add(file, f"ADNIMERGE2/data/{file.name}")


def _as_in_r(table: pd.DataFrame) -> pd.DataFrame:
    """Labels for codes, days since 1970 for dates, and factors for text."""
    columns = {}
    for name, column in table.rename(columns={"PHASE": "COLPROT"}).reset_index(drop=True).items():
        if name in _LABELS:
            column = column.map(dict(enumerate(_LABELS[name], start=1)))
        if pd.api.types.is_datetime64_dtype(column):
            column = (column - pd.Timestamp("1970-01-01")).dt.days
        columns[name] = column.astype(float if pd.api.types.is_numeric_dtype(column) else "category")
    return pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(table) + 1))
