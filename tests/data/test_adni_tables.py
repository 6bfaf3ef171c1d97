"""A download without ADNIMERGE. Every row here is invented."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_adni import MERGE, PROFILE

import staging
from helpers import SMALL, cohort_of
from helpers import adni_records as records
from staging import InputError

ONE, TWO, THREE, FOUR = "999_S_9001", "999_S_9002", "999_S_9003", "998_S_10004"
TABLES = {
    "DXSUM": """PHASE,PTID,RID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS,DXDDUE
ADNI2,999_S_9001,9001,v01,sc,2012-02-20,1,
ADNI2,999_S_9001,9001,v03,bl,2012-03-25,,
ADNIGO,999_S_9002,9002,bl,bl,2010-11-15,2,
ADNI2,999_S_9002,9002,v06,m12,2011-11-16,2,
ADNI2,999_S_9002,9002,v11,m24,2012-11-20,3,1
ADNI2,999_S_9003,9003,v03,bl,2012-01-16,2,
ADNI2,999_S_9003,9003,v11,m12,2013-01-20,2,
ADNI2,999_S_9003,9003,v21,m24,2014-01-20,3,2
ADNI2,999_S_9003,9003,v31,m36,2015-01-14,3,1
ADNI4,998_S_10004,10004,4_sc,sc,2023-08-14,2,
ADNI4,998_S_10004,10004,4_bl,,2023-09-18,2,
ADNI4,998_S_10004,10004,4_m12,,2024-09-18,3,1
ADNI4,998_S_10005,10005,4_sc,sc,2023-08-14,1,
ADNI4,998_S_10006,10006,4_bl,bl,2023-08-14,3,2
ADNI4,381_S_10007,10007,4_bl,bl,2023-08-14,1,
TEAM,997_S_12008,12008,bl,bl,2025-08-14,10,
""",
    "PTDEMOG": """PHASE,PTID,RID,VISCODE,VISDATE,PTGENDER,PTDOB,PTDOBYY,PTEDUCAT,PTRACCAT,PTMARRY
ADNI3,999_S_9001,9001,init,2018-02-20,2,03/1942,1942-01-01,16,5,2
ADNI2,999_S_9001,9001,v01,2012-02-20,2,15401,1942-01-01,-4,5,-4
ADNIGO,999_S_9002,9002,sc,2010-10-15,1,Nov-34,1934-01-01,12,4,1
ADNI2,999_S_9003,9003,v01,2012-01-02,1,,1944,20,7,3
ADNI4,998_S_10004,10004,4_sc,2023-08-14,2,9/1/1953,1953-01-01,14,4|5,6
ADNI4,998_S_10006,10006,4_sc,2023-07-14,2,09/1953,1953-01-01,14,5,1
TEAM,997_S_12008,12008,sc,2025-07-14,2,09/1953,1953-01-01,14,5,1
""",
    "APOERES": "RID,GENOTYPE\n9001,2/3\n9002,4-Mar\n10004,4/4\n",
    "MMSE": "RID,VISCODE2,VISDATE,MMDATE,MMSCORE\n9001,sc,2012-02-20,1,29\n9002,sc,2010-10-15,0,-1\n"
    "9002,m12,2011-11-16,1,26\n10004,sc,2023-08-14,1,27\n",
    "NEUROBAT": "RID,VISCODE2,VISDATE,LDELTOTAL,AVTOT1,AVTOT2,AVTOT3,AVTOT4,AVTOT5,AVDEL30MIN,TRABSCOR\n"
    "9001,sc,2012-02-20,13,,,,,,,\n9001,bl,2012-03-25,,6,7,8,9,5,6,996\n9002,bl,2010-11-15,4,3,-1,4,4,5,0,120\n",
    "UPENNBIOMK_ROCHE_ELECSYS": "RID,VISCODE2,EXAMDATE,ABETA42,TAU,PTAU,COMMENT\n"
    '9001,bl,2012-03-25,2400.5,,,"Tau<80, PTau<8"\n9002,bl,2010-11-15,,,,"Abeta42<200, Ptau<8"\n',
    "UCBERKELEYFDG_8mm_02_17_23": "RID,VISCODE2,EXAMDATE,ROINAME,MEAN\n"
    "9003,bl,2012-02-15,MetaROI,1.5\n9003,bl,2012-02-15,Top50PonsVermis,1.25\n",
    "UCSFFSX7": "RID,VISCODE2,EXAMDATE,OVERALLQC,TEMPQC,HIPPOQC,ST10CV,ST29SV,ST88SV,ST24CV,ST83CV,ST40CV,ST87sa\n"
    "9001,sc,2012-02-21,Partial,Fail,Pass,1400000,3700,3800,1900,1800,9000,5\n"
    "9002,sc,2010-10-16,Partial,Pass,Fail,1500000,3000,3100,1500,1400,8000,5\n",
    "UPENN_PLASMA_FUJIREBIO_QUANTERIX": "RID,VISCODE2,EXAMDATE,pT217_F,NfL_Q,NfL_F\n9001,bl,2012-03-25,0.1,-5,20\n"
    "9001,bl,2012-03-25,0.2,-4,20\n9002,m24,2012-11-20,0.4,30,\n10004,bl,2023-09-18,0.3,15,\n",
    "UCBERKELEY_AMY_6MM": "RID,VISCODE2,SCANDATE,TRACER,qc_flag,SUMMARY_SUVR,CENTILOIDS\n"
    "9001,,2012-04-14,FBP,2,0.98,-4\n9002,bl,2010-11-15,FBP,1,1.1,18\n9002,m24,2012-11-25,FBP,2,1.3,56\n"
    "9003,bl,2012-01-16,FBP,0,1.5,93\n10004,bl,2023-09-18,FBB,2,1.09,\n",
}


def write(folder, change=lambda text: text, encoding="utf-8"):
    for name, text in TABLES.items():
        (folder / f"{name}_08Jan2026.csv").write_bytes(change(text).encode(encoding))
    return folder


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


def clinical(folder, **options):
    return records(folder, modality="clinical", **options)


@pytest.fixture
def download(tmp_path):
    return write(tmp_path)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return clinical(write(tmp_path_factory.mktemp("clean")))


def test_everyone_of_every_phase_is_labelled_or_has_a_reason(clean):
    assert clean.sheet["label"].dropna().to_dict() == {ONE: "CN", TWO: "MCI", THREE: "MCI", FOUR: "MCI"}
    assert clean.sheet["unlabelled_because"][clean.sheet["label"].isna()].to_dict() == {
        "998_S_10006": "dementia of another cause",
        "997_S_12008": "no diagnosis within 183 days of the visit",
    }
    assert clean.excluded == {"998_S_10005": "no baseline visit", "381_S_10007": "withdrawn by ADNI over data quality"}


@pytest.mark.parametrize(
    ("marker", "values"),
    [
        ("AGE", {ONE: 70.1, TWO: 76.0, THREE: 67.5, FOUR: 70.0}),
        ("PTEDUCAT", {ONE: 16, TWO: 12, THREE: 20, FOUR: 14}),
        ("PTRACCAT", {ONE: "White", TWO: "Black", FOUR: "More than one"}),
        ("PTMARRY", {TWO: "Married", THREE: "Divorced", FOUR: "Domestic partnership"}),
        ("APOE4", {ONE: 0, TWO: 1, FOUR: 2}),
        ("SITE", {ONE: "999", TWO: "999", THREE: "999", FOUR: "998"}),
        ("MMSE", {ONE: 29, FOUR: 27}),
        ("LDELTOTAL", {ONE: 13, TWO: 4}),
        ("RAVLT_immediate", {ONE: 35}),
        ("RAVLT_learning", {ONE: -1, TWO: 2}),
        ("RAVLT_forgetting", {ONE: -1, TWO: 5}),
        ("TRABSCOR", {TWO: 120}),
        ("ABETA", {ONE: 1700, TWO: 200}),
        ("TAU", {ONE: 80}),
        ("PTAU", {ONE: 8, TWO: 8}),
        ("FDG", {THREE: 1.2}),
        ("Hippocampus", {ONE: 7500}),
        ("Entorhinal", {ONE: 3700}),
    ],
)
def test_the_classic_markers_are_derived(clean, marker, values):
    assert clean.sheet.loc[[ONE, TWO, THREE, FOUR], marker].dropna().to_dict() == values


def test_prediction_starts_at_the_last_marker_and_other_dementia_is_no_event(clean):
    assert clean.sheet.loc[THREE, "start"] * 365.25 == pytest.approx(
        (pd.Timestamp("2012-02-15") - pd.Timestamp("2000-01-01")).days
    )
    courses = clean.history.groupby("subject_id")["diagnosis"].agg(" ".join)
    assert courses[[TWO, THREE, FOUR]].tolist() == ["MCI MCI AD", "MCI MCI", "MCI AD"]


def resaved(text):
    table = frame(text)
    for name in table.columns.intersection(["EXAMDATE", "VISDATE", "SCANDATE"]):
        table[name] = pd.to_datetime(table[name]).dt.strftime("%d.%m.%Y")
    return table.to_csv(index=False, sep=";", lineterminator="\r\n")


@pytest.mark.parametrize(
    ("change", "encoding"),
    [(str.lower, "utf-8-sig"), (resaved, "utf-16"), (lambda text: "Café\n\n" + text.replace("\n", "\r"), "cp1252")],
)
def test_tables_as_users_save_them_read_the_same(clean, tmp_path, change, encoding):
    pd.testing.assert_frame_equal(clinical(write(tmp_path, change, encoding)).sheet, clean.sheet)


@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_the_order_of_rows_decides_nothing(clean, tmp_path, seed):
    found = clinical(write(tmp_path, lambda text: frame(text).sample(frac=1, random_state=seed).to_csv(index=False)))
    pd.testing.assert_frame_equal(found.sheet, clean.sheet)


def test_genes_need_only_the_profile_and_dxsum(tmp_path):
    (tmp_path / "ADNI_Gene_Expression_Profile.csv").write_text(PROFILE)
    (tmp_path / "ADNIMERGE2_ADSL_08Jan2026.csv").write_text("USUBJID,DX\nADNI-001,DEM\n")
    with pytest.raises(InputError, match="no DXSUM table"):
        records(tmp_path)
    (tmp_path / "ADNIMERGE2_DXSUM_08Jan2026.csv").write_text(TABLES["DXSUM"])
    found = records(tmp_path)
    assert found.sheet["label"].to_dict() == {ONE: "CN", TWO: "AD", THREE: "MCI"}
    assert set(found.excluded) == {"999_S_9004", "999_S_9005"}
    with pytest.raises(InputError, match="no PTDEMOG table"):
        records(tmp_path, data__covariates=["sex"])
    with pytest.raises(InputError, match="no PTDEMOG or APOERES or MMSE"):
        clinical(tmp_path)


def test_the_table_of_each_absent_marker_is_named(clean, download):
    assert any("CDR for CDRSB; PACC for mPACCdigit; ADAS for ADAS11, ADAS13" in note for note in clean.origin.notes)
    with pytest.raises(InputError, match=r"no C2N_PRECIVITYAD2_PLASMA table.*group c2n_ptau217"):
        clinical(download, modality__groups=["c2n_ptau217"])


def test_a_row_whose_person_cannot_be_told_is_not_dropped(download):
    (download / "MMSE_08Jan2026.csv").write_text(TABLES["MMSE"].replace("9001", "9.001"))
    with pytest.raises(InputError, match=r"MMSE_08Jan2026.csv: '9.001' is no RID"):
        clinical(download)


def test_a_marker_that_an_option_names_is_read(download):
    (download / "ADNI_Gene_Expression_Profile.csv").write_text(PROFILE)
    assert "MMSE" not in records(download).sheet
    assert records(download, data__where="mmse > 20").sheet["MMSE"].dropna().to_dict() == {ONE: 29, TWO: 26}


def test_the_registry_tells_who_was_enrolled(download):
    (download / "REGISTRY.csv").write_text(
        "PHASE,PTID,RID,VISCODE,VISCODE2,EXAMDATE,VISTYPE\nADNI4,998_S_10005,10005,4_bl,bl,2023-09-14,3\n"
        "ADNI4,998_S_10009,10009,4_bl,bl,2023-09-14,4\nADNI2,999_S_9010,9010,v03,bl,2012-09-14,3\n"
    )
    found = clinical(download, modality__groups=["apoe4"])
    assert found.sheet.loc["998_S_10005", "label"] == "CN"
    assert found.excluded["998_S_10009"] == found.excluded["999_S_9010"] == "no baseline visit"


def test_an_old_adnimerge_fills_in_beside_newer_tables(download):
    (download / "ADNIMERGE.csv").write_text(MERGE.replace("RAVLT_forgetting", "FDG"))
    sheet = clinical(download).sheet
    assert sheet["MMSE"].dropna().to_dict() == {ONE: 29, THREE: 27, "999_S_9004": 30, FOUR: 27}
    assert sheet["FDG"].dropna().to_dict() == {THREE: 1.2}
    assert THREE not in clinical(download, modality__groups=["amyloid_pet"]).sheet["AV45"].dropna()  # it failed QC


def test_people_who_are_only_in_dxsum_do_not_vanish(tmp_path):
    (tmp_path / "ADNIMERGE.csv").write_text(MERGE)
    (tmp_path / "DXSUM.csv").write_text(TABLES["DXSUM"])
    found = clinical(tmp_path)
    assert {*found.sheet.index, *found.excluded} == {*frame(TABLES["DXSUM"])["PTID"], "999_S_9004"}
    assert found.excluded[FOUR] == "no value of any marker"


def test_regions_that_failed_qc_are_blank(download):
    sheet = clinical(download, modality__groups=["mri"]).sheet.loc[[ONE, TWO]]
    found = sheet[["mri/ST40CV", "mri/ST29SV", "mri/ST24CV", "mri/ST87SA"]]
    np.testing.assert_array_equal(found, [[np.nan, 3700, 1900, 5], [8000, np.nan, np.nan, 5]])


def test_moca_is_summed_from_its_items(download):
    items = "TRAILS CUBE CLOCKCON CLOCKNO CLOCKHAN LION RHINO CAMEL DIGFOR DIGBACK REPEAT1 REPEAT2 ABSTRAN ABSMEAS DATE"
    items += " MONTH YEAR DAY PLACE CITY DELW1 DELW2 DELW3 DELW4 DELW5 SERIAL1 SERIAL2 SERIAL3 SERIAL4 SERIAL5"
    full = dict.fromkeys(items.split(), 1) | {"VISCODE2": "bl", "LETTERS": 1, "FFLUENCY": 11}
    slips = {"CUBE": "Incorrect", "DELW1": 2, "DELW2": "Correct with No Cue", "SERIAL1": 0, "SERIAL2": 0, "LETTERS": 2}
    rows = [full | {"RID": 9001}, full | slips | {"RID": 9002}, full | {"RID": 9003, "LION": -1}]
    pd.DataFrame([*rows, {"RID": 10004, "VISCODE2": "bl", "MOCA": 22}]).to_csv(download / "MOCA.csv", index=False)
    sheet = clinical(download, modality__markers=["MOCA"]).sheet
    assert sheet["MOCA"].dropna().to_dict() == {ONE: 30, TWO: 26, FOUR: 22}


def test_assays_and_tracers_stay_apart(download):
    sheet = clinical(download, modality__groups=["lumipulse_ptau217", "simoa_nfl", "amyloid_pet"]).sheet
    assert sheet["pT217_F"].dropna().to_dict() == pytest.approx({ONE: 0.15, FOUR: 0.3})
    assert (sheet["NfL_Q"].dropna().to_dict(), sheet["NfL_F"].dropna().to_dict()) == ({FOUR: 15}, {ONE: 20})
    assert sheet["AV45"].dropna().to_dict() == {ONE: 0.98, TWO: 1.1}
    assert sheet["CENTILOIDS"].dropna().to_dict() == {ONE: -4, TWO: 18, FOUR: 19}


@pytest.mark.parametrize(("group", "centiloids"), [("apoe4", 18), ("lumipulse_ptau217", 56)])
def test_amyloid_status_comes_from_the_first_scan_that_has_the_markers(download, group, centiloids):
    sheet = clinical(download, task="amyloid", modality__groups=[group]).sheet
    assert sheet["CENTILOIDS"].dropna().to_dict() == {ONE: -4, TWO: centiloids, FOUR: 19}


def test_no_amyloid_pet_is_a_feature_of_its_own_task():
    options = {**SMALL, "modality": "clinical", "task": "amyloid"}
    names = set(cohort_of(**options, modality__markers=["pT217_F", "A*"]).features.names)
    assert {"pT217_F", "ABETA"} < names and not names & {"AV45", "AMYLOID_STATUS"}
    with pytest.raises(InputError, match="tells the outcome"):
        cohort_of(**options, modality__groups=["amyloid_pet"])


def test_a_saved_model_finds_the_tables_of_its_markers(train):
    options = {"modality": "clinical", "task": "amyloid", "selection": "none", "model": "logistic", "resplits": 2}
    run = train(**SMALL, **options, modality__groups=["lumipulse_ptau217"])
    assert 0.8 < run.metrics["auc"]["macro"]["mean"] < 0.97
    assert staging.predict(run, data="simulated", **SMALL, data__where="pT217_F > 0.5")["p_positive"].min() > 0.5
