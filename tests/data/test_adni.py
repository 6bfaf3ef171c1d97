"""Every row here is invented."""

import io
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from helpers import SMALL, cohort_of, small_download
from helpers import adni_records as records
from staging import InputError

TINY = {"samples": 100, "probes": 200, "people": 400}
MERGE = """RID,COLPROT,ORIGPROT,PTID,VISCODE,EXAMDATE,DX_bl,AGE,PTGENDER,APOE4,ABETA,MMSE,RAVLT_forgetting,AV45,DX
9001,ADNI2,ADNI2,999_S_9001,bl,2012-03-25,SMC,70,Female,0,>1700,29,-1,1.0,CN
9002,ADNI2,ADNIGO,999_S_9002,m24,2012-11-20,EMCI,76,Male,1,612,23,4,,Dementia
9002,ADNIGO,ADNIGO,999_S_9002,bl,2010-11-15,EMCI,76,Male,1,700,-4,3,1.3,MCI
9002,ADNI2,ADNIGO,999_S_9002,m12,2011-11-16,EMCI,76,Male,1,,26,2,,MCI
9003,ADNI2,ADNI2,999_S_9003,bl,2012-01-16,LMCI,68,Male,2,<200,27,5,1.4,MCI
9003,ADNI2,ADNI2,999_S_9003,m03,2012-04-14,LMCI,68,Male,2,,,,,
9004,ADNI1,ADNI1,999_S_9004,bl,2006-05-19,CN,80,Female,0,,30,1,,CN
9004,ADNI2,ADNI1,999_S_9004,m72,2012-05-21,CN,80,Female,0,,,,,
"""
SUMMARY = """Phase,RID,VISCODE,VISCODE2,EXAMDATE,DXCURREN,DXCHANGE,DIAGNOSIS
ADNI2,9001,v03,bl,2012-03-25,-4,1,
ADNIGO,9002,bl,bl,2010-11-15,,2,
ADNI2,9002,v06,m12,2011-11-16,,2,
ADNI2,9002,v11,m24,2012-11-20,,5,
ADNI2,9003,v03,bl,2012-01-16,,2,
ADNI1,9004,bl,bl,2006-05-19,1,,
ADNI2,9004,nv,,,,,
"""
PROFILE = """Phase,,,ADNI2,ADNI2,ADNI2,ADNI2,ADNI2,
#Visit,,,v03,v11,v04,v06,v03,
SubjectID,,,999_S_9001,999_S_9002,999_S_9003,999_S_9004,999_S_9005,
RIN,,,7.3,x,7,6.5,7,
Affy Plate,,,2,9,2,1,1,
YearofCollection,,,2012,2012,2012,2012,2012,
ProbeSet,LocusLink,Symbol,,,,,,
11799001_at,LOC900001,GENEA,8.412,8.1,8.655,8,8.2,[GENEA] example
11799003_a_at,LOC4735,2-Sep,9.031,9.22,8.874,9,9.1,[SEPT2] septin 2
AFFX-Example-5_at,,,11.62,11.48,11.903,11,11.5,
"""


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


FORMS = {
    "current": lambda text: text,
    "2017": lambda text: text.replace(",CN\n", ",NL\n").replace(",Dementia\n", ",MCI to Dementia\n"),
    "R export": lambda text: (
        frame(text).rename(columns=lambda name: name.replace("_", ".")).to_csv(index=False, na_rep="NA")
    ),
    "doubled quotes": lambda text: frame(text).to_csv(index=False, quoting=1).replace('"', '""'),
    "re-saved": lambda text: (
        "\ufeff"
        + frame(text)
        .assign(EXAMDATE=pd.to_datetime(frame(text)["EXAMDATE"]).dt.strftime("%m/%d/%Y"))
        .to_csv(index=False, sep=";")
    ),
}


@pytest.fixture
def download(tmp_path):
    (tmp_path / "ADNIMERGE_08Jan2024.csv").write_text(MERGE)
    (tmp_path / "ADNIMERGE_DICT.csv").write_text("FLDNAME,TEXT\nRID,id\n")
    with zipfile.ZipFile(tmp_path / "genes.zip", "w") as archive:
        archive.writestr("ADNI_Gene_Expression_Profile.csv", PROFILE)
        archive.writestr("ADNI_Gene_Expression_Profile_DICT.csv", "a,b\n1,2\n")
    return tmp_path


@pytest.mark.parametrize("with_summary", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_each_sample_gets_the_diagnosis_at_its_own_draw(download, form, with_summary):
    (download / "ADNIMERGE_08Jan2024.csv").write_text(FORMS[form](MERGE))
    if with_summary:
        (download / "DXSUM_PDXCONV_ADNIALL.csv").write_text(SUMMARY)
    found = records(download)
    assert found.sheet["label"].dropna().to_dict() == {"999_S_9001": "CN", "999_S_9002": "AD", "999_S_9003": "MCI"}
    assert "nearest visit" in found.sheet.loc["999_S_9003", "label_source"]
    assert found.excluded == {"999_S_9005": "not in DXSUM or ADNIMERGE"}
    assert found.sheet.loc["999_S_9002", "AGE"] == pytest.approx(78, abs=0.05)
    assert found.genes.values.shape == (5, 3)
    assert found.genes.values[1, 1] == np.float32(9.22)


def test_the_year_of_collection_overrules_only_an_inferred_visit(download):
    (download / "genes.zip").unlink()
    (download / "ADNI_Gene_Expression_Profile.csv").write_text(PROFILE.replace("2012", "2016"))
    assert records(download).sheet["label"].dropna().index.tolist() == ["999_S_9001", "999_S_9003"]
    (download / "DXSUM.csv").write_text(SUMMARY)
    assert records(download).sheet.loc["999_S_9002", "label"] == "AD"


def test_a_screening_diagnosis_gives_way_to_the_baselines(download):
    (download / "DXSUM.csv").write_text(SUMMARY.replace("9001,v03,bl,2012-03-25,-4,1", "9001,v01,sc,2012-02-25,-4,2"))
    assert records(download, modality="clinical").sheet.loc["999_S_9001", "label"] == "CN"


def test_clinical_rows_are_baselines_with_limits_and_missing_codes(download):
    sheet = records(download, modality="clinical").sheet
    assert sheet["label"].tolist() == ["CN", "MCI", "MCI", "CN"]
    assert sheet["ABETA"].tolist()[:3] == [1700, 700, 200]
    assert np.isnan(sheet.loc["999_S_9002", "MMSE"])
    assert sheet.loc["999_S_9001", "RAVLT_forgetting"] == -1


def test_vitals_use_each_rows_units_and_screening_height(download):
    (download / "All_Subjects_VITALS_15Oct2024.csv").write_text(
        "RID,VISCODE,VISCODE2,VISDATE,VSWEIGHT,VSWTUNIT,VSHEIGHT,VSHTUNIT,VSBPSYS\n"
        "9001,v01,sc,2012-02-10,152,1,64.5,1,134\n9001,v03,bl,2012-03-25,68.7,2,-4,-4,128\n"
        "9003,v01,sc,2012-01-02,180,pounds,180,centimeters,-1\n9003,v05,m06,2012-07-02,50,2,-4,-4,150\n"
    )
    sheet = records(download, modality="clinical", modality__groups=["vitals"]).sheet
    assert sheet.loc["999_S_9001", ["BMI", "VSBPSYS"]].tolist() == pytest.approx([68.7 / 1.6383**2, 128])
    assert sheet.loc["999_S_9003", "BMI"] == pytest.approx(180 * 0.45359237 / 1.8**2)
    assert np.isnan(sheet.loc["999_S_9003", "VSBPSYS"])


def test_atrophy_uses_the_best_scans_and_moves_the_start(download):
    (download / "UCSFFSX51_11_08_19.csv").write_text(
        "RID,VISCODE,VISCODE2,EXAMDATE,IMAGEUID,RUNDATE,OVERALLQC,ST10CV,ST29SV\n"
        "9003,v02,scmri,2012-01-01,2,2013-01-01,Fail,1500000,10\n"
        "9003,v02,scmri,2012-01-01,1,2012-02-02,Pass,1500000,4000\n"
        "9003,v05,m06,2012-07-02,3,2012-09-02,,1500000,3900\n9003,v11,m12,2013-01-02,4,2013-09-02,Pass,1500000,1000\n"
        "9001,v02,scmri,2012-03-01,5,2012-04-02,Pass,1400000,4100\n"
    )
    found = records(download, modality="clinical", task="conversion", modality__groups=["atrophy"])
    person = found.sheet.loc["999_S_9003"]
    assert person["mri_change/ST29SV"] == pytest.approx(-2.5 / (183 / 365.25))
    assert person["mri_icv/ST29SV"] == pytest.approx(4000 / 1.5e6)
    assert person["start"] == pytest.approx(12.5, abs=0.01)
    assert found.excluded["999_S_9001"] == "no second MRI scan for atrophy rates"


def test_tau_is_normalised_and_tracers_are_not_pooled(download):
    (download / "UCBERKELEYAV1451_01_15_21.csv").write_text(
        "RID,EXAMDATE,TRACER,BRAAK1_SUVR,BRAAK34_SUVR,BRAAK56_SUVR,INFERIORCEREBELLUM_SUVR\n"
        "9003,2012-02-01,FTP,2.4,2.6,2.2,2\n9002,2011-11-20,MK6240,3,3,3,1\n"
    )
    sheet = records(download, modality="clinical", task="tau").sheet
    assert sheet["BRAAK34_SUVR"].dropna().to_dict() == {"999_S_9003": 1.3}
    assert sheet.loc["999_S_9003", "amyloid_suvr"] == 1.4


def test_a_missing_table_is_named_with_the_groups_that_need_it(download):
    with pytest.raises(InputError, match=r"no UWNPSYCHSUM table.*group cognition"):
        records(download, modality="clinical", compare__groups=["cognition", "apoe4"])


@pytest.fixture(scope="module")
def simulated():
    return small_download(**TINY)


@pytest.mark.parametrize(("layout", "without"), [("tables", ""), ("tables", "REGISTRY*"), ("adnimerge", "DXSUM*")])
def test_the_simulated_download_reads_back_to_its_truth(layout, without, tmp_path):
    shutil.copytree(
        small_download(**TINY, layout=layout), folder := tmp_path / "ADNI", ignore=shutil.ignore_patterns(without)
    )
    cohort = cohort_of(data="adni", data__dir=folder)
    assert (
        cohort.samples["label"].to_dict() == pd.read_csv(folder / "truth_samples.csv", index_col=0)["label"].to_dict()
    )
    assert np.bincount(cohort.y).tolist() == [33, 51, 16]


@pytest.mark.parametrize(
    "options",
    [
        {"modality": "clinical", "task": "conversion"},
        {"modality": "fusion"},
        {"modality": "clinical", "task": "tau", "modality__groups": ["mci_stage", "neuropsychology"]},
        {"experiment": "ptau217"},
    ],
    ids=str,
)
def test_the_three_layouts_give_one_cohort(options):
    folders = [small_download(**TINY, layout=layout) for layout in ("tables", "archive", "adnimerge")]
    assert [any(folder.glob("ADNIMERGE_*")) for folder in folders] == [False, False, True]
    assert [any(folder.glob("DXSUM*")) for folder in folders] == [True, False, True]
    first, *others = (cohort_of(data="adni", data__dir=folder, **options) for folder in folders)
    for other in others:
        pd.testing.assert_frame_equal(other.samples[list(first.samples)], first.samples)
        np.testing.assert_array_equal(other.features.values, first.features.values)
        assert (other.features.markers, other.features.levels) == (first.features.markers, first.features.levels)
        assert other.excluded == first.excluded


def test_a_download_cached_by_other_code_is_not_reused(simulated, monkeypatch):
    monkeypatch.setattr("staging.data.sources.simulated.download.text_digest", lambda paths: "other code")
    monkeypatch.setattr("staging.data.sources.simulated.download.write_download", lambda path, *_: path.mkdir())
    assert small_download(**TINY) != simulated


def test_default_markers_hold_no_identifier_or_diagnosis():
    names = set(cohort_of(**SMALL, modality="clinical").features.names)
    assert len(names) == 25
    assert not names & {"RID", "PTID", "SITE", "DX", "DX_bl", "COLPROT", "late_mci"}


@pytest.mark.parametrize("atrophy", [False, True])
def test_nothing_after_the_start_of_prediction_changes_a_feature(simulated, atrophy, tmp_path):
    groups = [
        "demographics",
        "vitals",
        "cognition",
        "neuropsychology",
        "plasma",
        "mri",
        "simoa_nfl",
        *["atrophy"] * atrophy,
    ]
    options = {"modality": "clinical", "task": "conversion", "modality__groups": groups}
    before = records(simulated, **options)
    start = pd.Timestamp("2000-01-01") + pd.to_timedelta(before.sheet["start"] * 365.25 + 1, unit="D")
    start.index = start.index.str[6:].astype(int)
    shutil.copytree(simulated, folder := tmp_path / "ADNI")
    for path in [*folder.glob("*_01Jan2026.csv"), *folder.glob("*.zip")]:
        table = pd.read_csv(path, dtype=str)
        date = table.filter(["EXAMDATE", "VISDATE", "SCANDATE"])
        later = (
            pd.to_datetime(date.iloc[:, 0]) > table["RID"].astype(int).map(start)
            if date.size
            else ~table.filter(["Visit_Code", "VISCODE2"]).isin(["bl"]).all(axis=1)
        )
        measures = table.filter(regex=r"^(ST\d|VS[WHB]|ADNI_|MMSCORE|MOCA|TOT|AV[TD]|LDEL|ADASQ4|NfL)|\(").columns
        table.loc[later, measures] = "2"
        table.loc[later, table.columns.intersection(["DIAGNOSIS"])] = "Dementia"
        table.to_csv(path, index=False)
    after = records(folder, **options)
    pd.testing.assert_frame_equal(after.sheet[list(after.markers)], before.sheet[list(before.markers)])
    assert not after.history.equals(before.history)


@pytest.mark.parametrize(
    ("day", "start", "memory"), [("01-02", "01-16", 0.5), ("03-01", "03-01", 0.5), ("06-01", "01-16", None)]
)
def test_prediction_starts_once_the_visits_last_marker_is_measured(download, day, start, memory):
    (download / "UWNPSYCHSUM_01Jan2024.csv").write_text(
        f"RID,VISCODE2,EXAMDATE,ADNI_MEM,ADNI_EF\n9003,bl,2012-{day},0.5,1\n9001,bl,2012-03-25,1,1\n"
    )
    person = records(download, modality="clinical", task="conversion", modality__groups=["cognition"]).sheet.loc[
        "999_S_9003"
    ]
    assert person["start"] * 365.25 == pytest.approx((pd.Timestamp(f"2012-{start}") - pd.Timestamp("2000-01-01")).days)
    assert person["ADNI_MEM"] == pytest.approx(memory or np.nan, nan_ok=True)


def test_the_at_risk_subgroup_starts_at_its_amyloid_scan(download):
    (download / "UCBERKELEY_AMY_6MM_01Jan2024.csv").write_text(
        "RID,VISCODE2,SCANDATE,SUMMARY_SUVR\n9003,bl,2012-02-15,1.3\n"
    )
    before, after = (
        records(download, modality="clinical", task="conversion", task__at_risk=at_risk).sheet["start"]["999_S_9003"]
        for at_risk in (False, True)
    )
    assert (after - before) * 365.25 == pytest.approx(30)


def test_a_stray_word_can_be_declared_missing_as_its_error_says(download):
    (download / "ADNIMERGE_08Jan2024.csv").write_text(MERGE.replace(">1700", "pending"))
    with pytest.raises(InputError, match=r"data.missing=\[pending\]"):
        records(download, modality="clinical")
    sheet = records(download, modality="clinical", data__missing=["pending"]).sheet
    assert sheet["ABETA"].dropna().tolist() == [700, 200]
