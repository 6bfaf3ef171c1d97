import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from helpers import cohort_of, plan_of
from staging import InputError
from staging.data.cohort import Origin, Records
from staging.data.preprocess.censoring import censoring_weights
from staging.data.tasks.amyloid import CLASSES
from staging.data.tasks.follow_up import label_at

# Each person's visits, and their outcome at a horizon of three years.
TIMELINES = {
    "converts early": ("0 MCI, 1 AD", "converter"),
    "converts at the horizon": ("0 MCI, 3 AD", "converter"),
    "converts, then reverts": ("0 MCI, 1 AD, 4 MCI", "converter"),
    "seen at the horizon": ("0 MCI, 3 MCI", "stable"),
    "seen only long after": ("0 MCI, 7 MCI", "stable"),
    "reverts to normal": ("0 MCI, 4 CN", "stable"),
    "converts after being seen": ("0 MCI, 3 MCI, 4 AD", "stable"),
    "starts late": ("70.1 MCI, 73.1 MCI", "stable"),
    "leaves just before": ("0 MCI, 2.99 MCI", "censored"),
    "converts in a gap across the horizon": ("0 MCI, 2 MCI, 3.01 AD", "censored"),
    "never returns": ("0 MCI", "no follow-up"),
    "normal at first": ("0 CN, 1 MCI, 2 AD", "not MCI at the start"),
    "demented at first": ("0 AD, 4 AD", "not MCI at the start"),
}


def outcome(sheet, **options):
    plan = plan_of(modality="clinical", **options)
    subjects = sheet["person"] if "person" in sheet else sheet.index.to_series()
    found = plan.task.label(Records(sheet, Origin(""), subjects=subjects), plan.settings.data)
    verdicts = found.labels.astype(object).where(found.labels.notna(), "censored")
    verdicts[found.excluded.index] = found.excluded
    return verdicts, found


@pytest.fixture
def visits():
    rows = [
        (f"{name} {at}", name, *visit.split())
        for name, (text, _) in TIMELINES.items()
        for at, visit in enumerate(text.split(", "))
    ]
    return pd.DataFrame(rows[::-1], columns=["id", "person", "time", "label"]).set_index("id")


def test_conversion_labels(visits):
    verdicts, _ = outcome(visits, task="conversion", data__time="time")
    assert {name: verdicts[f"{name} 0"] for name in TIMELINES} == {
        name: label for name, (_, label) in TIMELINES.items()
    }
    assert set(verdicts[~verdicts.index.str.endswith(" 0")]) == {"a later visit, used only for the outcome"}


def test_a_row_filter_chooses_people_and_never_hides_their_later_visits():
    rows = [
        (f"p{person}", time, label, score + person / 100)
        for person in range(24)
        for time, label, score in [
            (0, "MCI", 28),
            (2, "AD" if person % 2 else "MCI", 20),
            (4, "AD", 18) if person % 2 else (4, "MCI", 28),
        ]
    ]
    table = pd.DataFrame(rows, columns=["subject_id", "time", "label", "score"])
    cohort = cohort_of(table, modality="clinical", task="conversion", data__time="time", data__where="score > 28.035")
    assert cohort.samples["label"].value_counts().to_dict() == {"stable": 10, "converter": 10}


def test_onset_labels(visits):
    verdicts, _ = outcome(visits, task="onset", data__time="time")
    assert verdicts[["normal at first 0", "seen at the horizon 0"]].tolist() == ["CN", "MCI"]
    assert set(verdicts[["converts early 0", "leaves just before 0"]]) == {"MCI not known to be stable"}


def test_an_event_and_its_time():
    sheet = pd.DataFrame(
        {
            "person": list("abcdee"),
            "age": [70, 70, 70, 70, 70, 72],
            "dem": [1, 1, 0, 1, 0, 0],
            "agedem": [73, 73.5, 72, 69, 80, 80],
        }
    )
    verdicts, found = outcome(sheet, task="conversion", data__time="age", data__event="dem", data__event_time="agedem")
    assert verdicts.tolist()[:5] == [
        "converter",
        "stable",
        "censored",
        "dementia at or before the start of prediction",
        "stable",
    ]
    assert found.outcome_columns == ["dem", "agedem"]


def test_the_at_risk_subgroup():
    sheet = pd.DataFrame({"AV45": [1.111, 1.11, 1.2, np.nan], "MMSE": [27, 27, 28, 20], "event": 1, "when": 1.0})
    verdicts, _ = outcome(sheet, task="conversion", task__at_risk=True, data__event="event", data__event_time="when")
    assert (verdicts == "converter").tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("row", "verdict", "stage"),
    [
        (("MCI", 1.2, 1.142, 1.207, 1.267), "negative", "0"),
        (("MCI", 1.2, 1.143, 1.207, 1.267), "negative", "I/II"),
        (("MCI", 1.2, 1.0, 1.208, 1.267), "positive", "III/IV"),
        (("MCI", 1.111, 1.0, 1.0, 1.268), "positive", "V/VI"),
        (("MCI", 1.11, 2, 2, 2), "amyloid negative", "V/VI"),
        (("CN", 1.5, 2, 2, 2), "not MCI at the scan", "V/VI"),
        (("MCI", 1.5, np.nan, 1, 1), "no usable flortaucipir scan", "0"),
    ],
)
def test_tau_thresholds(row, verdict, stage):
    sheet = pd.DataFrame([row], columns=["label", "AV45", "BRAAK12_SUVR", "BRAAK34_SUVR", "BRAAK56_SUVR"])
    verdicts, found = outcome(sheet, task="tau")
    assert (verdicts[0], found.source[0]) == (verdict, f"Braak stage {stage}")
    assert {"BRAAK12_SUVR", "BRAAK34_SUVR", "BRAAK56_SUVR"} <= set(found.outcome_columns)


@pytest.mark.parametrize(
    ("scan", "verdict"),
    [
        ({"AV45": np.float32(1.11), "CENTILOIDS": 19}, "positive"),
        ({"AV45": 1.109, "AMYLOID_STATUS": 1}, "negative"),
        ({"AV45": np.nan, "FBB": 1.08}, "positive"),
        ({"florbetaben": 1.079}, "negative"),
        ({"NAV": 1.3, "amyloid status": "Negative", "CENTILOIDS": 22}, "negative"),
        ({"Centiloid": 20}, "positive"),
        ({"CENTILOIDS": -4}, "negative"),
        ({"AV45": np.nan}, "no usable amyloid scan"),
    ],
)
def test_amyloid_thresholds(scan, verdict):
    assert outcome(pd.DataFrame([scan]), task="amyloid")[0][0] == verdict


@pytest.fixture
def scanned():
    rng = np.random.default_rng(0)
    uptake, noise = rng.uniform(0.9, 1.4, 60), rng.normal(size=(5, 60))
    scans = {"AV45": uptake, "PiB.DVR": noise[0], "precuneus_SUVR": noise[1], "burden": np.exp(9 * uptake)}
    others = {"ptau217": uptake + noise[2] / 8, "amyloid_beta_42": noise[3], "tau_suvr": noise[4]}
    return pd.DataFrame(scans | others).round(4)


@pytest.mark.parametrize("asked", [{}, {"modality__markers": ["*"]}, {"data__keep": ["AV45", "burden"]}])
def test_amyloid_pet_is_no_feature_under_any_name(scanned, asked):
    cohort = cohort_of(scanned, modality="clinical", task="amyloid", **asked)
    assert (cohort.features.markers, cohort.classes) == (["amyloid_beta_42", "ptau217", "tau_suvr"], CLASSES)


@pytest.mark.parametrize(
    "option",
    ["modality__markers", "modality__groups", "compare__groups", "data__covariates", "preprocess__remove"],
)
def test_asking_for_amyloid_pet_by_name_is_refused(scanned, option):
    with pytest.raises(InputError, match=r"burden.* tells the outcome"):
        cohort_of(scanned, modality="clinical", task="amyloid", **{option: ["burden"]})


def test_centiloids_are_not_taken_for_an_suvr(scanned):
    with pytest.raises(InputError, match="no SUVR"):
        cohort_of(scanned.assign(AV45=188 * scanned["AV45"] - 189), modality="clinical", task="amyloid")


@pytest.mark.parametrize("decimals", [0, 6])
def test_censoring_weights_recover_the_kaplan_meier_risk(decimals):
    rng = np.random.default_rng(0)
    onset, leaves = (rng.exponential(scale, 500).round(decimals) + 1 for scale in (8, 4))
    course = pd.DataFrame({"time": np.minimum(onset, leaves), "event": onset <= leaves}).assign(
        free=lambda t: t["time"]
    )
    course["label"] = label_at(course, 5)
    weights, curve = censoring_weights(course, 5), SurvfuncRight(course["time"], course["event"])
    risk = np.average(course["label"] == "converter", weights=weights)
    assert risk == pytest.approx(1 - curve.surv_prob[curve.surv_times <= 5][-1])
    assert (course["label"].dropna() == "converter").mean() > risk + 0.05


def test_paquid(public_data, train):
    columns = {
        "path": public_data / "paquid" / "data.csv",
        "subject": "ID",
        "time": "age",
        "event": "dem",
        "event_time": "agedem",
    }
    run = train(
        modality="clinical",
        task="conversion",
        task__horizon_years=5,
        model="cox",
        data="table",
        **{f"data__{name}": value for name, value in columns.items()},
    )
    assert not {"dem", "agedem", "ID"} & set(run.table("panels")["feature"])
    assert run.metrics["auc"]["macro"]["mean"] > 0.75
    assert run.metrics["concordance"]["mean"] > 0.65
