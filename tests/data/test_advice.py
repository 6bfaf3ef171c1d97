"""Each option that an error advises does what it promises. Those of the checks are tested beside them."""

import numpy as np
import pandas as pd
import pytest

import staging
from helpers import advice, annotated, auc, cohort_of, expression, followed, markers, noise
from staging import InputError

CLINICAL = {"modality": "clinical"}


@pytest.mark.parametrize("word", ["pending", "not done, refused", "d'autres"])
@pytest.mark.parametrize("form", ["clinical", "genes", "genes in a file"])
def test_a_stray_word_can_be_declared(word, form, tmp_path):
    table = noise(30, 12).rename(columns={"g1": "Aβ 42"}).astype(object).assign(label=np.resize(["CN", "AD"], 30))
    table.iloc[3, 1] = word
    table.to_csv(path := tmp_path / "X.csv")
    source = {"data": "table", "data__path": path} if "file" in form else {"table": table, "modality": form}
    advised = advice("not (a number|one)", cohort_of, **source)
    assert np.isnan(cohort_of(**source, data__missing=advised.pop("data.missing")).features.values).sum() == 1
    assert list(advised) == ["data.categorical"] * (form == "clinical")


def test_numbers_with_a_word_can_be_categories():
    table = markers().assign(**{"grade (1-3)": np.resize(["1", "2", "3", "4", "X"], 150)})
    categorical = advice("not one", cohort_of, table, **CLINICAL)["data.categorical"]
    assert len(cohort_of(table, **CLINICAL, data__categorical=categorical).features.levels["grade (1-3)"]) == 5


@pytest.mark.parametrize("modality", ["genes", "clinical"])
@pytest.mark.parametrize("name", ["id", "sample_id", "Sample"])
def test_repeated_ids_can_be_named_as_people(modality, name, tmp_path):
    table = noise(40, 12).assign(label=np.repeat(["CN", "AD"], 20))
    table.set_axis(pd.Index([f"p{row // 2}" for row in range(40)], name=name)).to_csv(path := tmp_path / "X.csv")
    source = {"data": "table", "data__path": path, "modality": modality}
    with pytest.raises(InputError, match=r"name that column with data\.subject"):
        cohort_of(**source)
    cohort = cohort_of(**source, data__subject=name)
    assert (len(cohort.y), cohort.people_count, len(cohort.features.names)) == (40, 20, 12)


@pytest.mark.parametrize(
    ("table", "options", "problem", "fix"),
    [
        (markers(classes=("x", "y")).rename(columns={"label": "arm"}), {}, "data.label", {"data__label": "arm"}),
        (
            markers().assign(code=lambda t: t["sample_id"] + "b"),
            {},
            r"data.exclude=\[code\]",
            {"data__exclude": "code"},
        ),
        (markers(), {"data__where": "age >"}, "age >= 65 and sex", {"data__where": "age >= 65 and sex == 'Female'"}),
        (markers(), {"split__test_size": 149}, "such as 0.3", {"split__test_size": 0.3}),
        (markers(), {"accelerator": "gpu"}, "accelerator=cpu", {"accelerator": "cpu"}),
        (followed(), {"task": "conversion"}, "data.event_time", {"data": {"event": "event", "event_time": "time"}}),
        (
            followed(),
            {"model": "cox", "data": {"event": "event", "event_time": "time"}},
            "task=conversion",
            {"task": "conversion"},
        ),
        (
            markers(classes=("CN", "AD", "FTD")).assign(site=lambda t: np.where(t["label"] == "FTD", 2, t.index % 2)),
            {"split__scheme": "leave_site_out"},
            r"data.exclude_classes=\[FTD\]",
            {"data__exclude_classes": "FTD"},
        ),
        (
            noise(30, 1001).assign(label=np.resize(["CN", "AD"], 30)),
            {"model": "bayesian_network", "selection": "none", "explain__network_bootstraps": 1},
            "selection=anova_lasso",
            {"selection": "anova_lasso"},
        ),
    ],
)
def test_the_advised_option_lets_the_study_run(table, options, problem, fix, train, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    options = {"model": "lda", "resplits": 1, **CLINICAL, **options}
    with pytest.raises(InputError, match=problem):
        train(table, **options)
    assert 0 <= auc(train(table, **options | fix)) <= 1


def test_visits_need_the_persons_column_and_a_time():
    who, visit = np.repeat(np.arange(30), 3), np.resize([0, 2, 4], 90)
    table = noise(90, 5).assign(wer=who, year=visit, label=np.where((who % 2 == 0) & (visit > 0), "AD", "MCI"))
    options = {**CLINICAL, "task": "conversion", "data__time": "year"}
    with pytest.raises(InputError, match=r"person's column with data\.subject"):
        cohort_of(table, **options)
    assert cohort_of(table, **options, data__subject="wer").people_count == 30


def test_a_fixed_panel_names_ensembl_ids_in_any_version(train, genes):
    table = genes[0].rename(columns=lambda name: f"ENSG0000000{name[1:]}.7")
    listed = ["ENSG00000000000", "ENSG00000000001.2", "ENSG00000000002.7"]
    run = train(table, genes[1], selection="fixed", selection__features=listed, panel_curves=False, model="lda")
    assert set(run.table("panel")["feature"]) == set(table.columns[:3])


def test_a_fixed_panel_of_symbols_needs_the_annotation(train, genes, tmp_path):
    pd.DataFrame({"probe": ["g0000", "g0001"], "symbol": ["APP", "CLU"]}).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    options = {"selection": "fixed", "selection__features": ["APP", "CLU"], "panel_curves": False, "model": "lda"}
    with pytest.raises(InputError, match=r"give data\.annotation"):
        train(*genes, **options)
    assert set(train(*genes, **options, data__annotation=path).table("panel")["symbol"]) == {"APP", "CLU"}


def test_the_advice_of_predict_and_validate(train, genes, tmp_path):
    run, (table, samples) = train(annotated(*genes), model="lda", resplits=1), expression(seed=1)
    sparse = table.mask(np.outer(np.arange(90) == 2, np.ones(400, dtype=bool)))
    with pytest.raises(InputError, match=r"leave those samples out with data\.where"):
        staging.predict(run, sparse)
    assert len(staging.predict(run, sparse, data__where="sample_id != 's1x002'")) == 89
    options = {"training": (annotated(*genes), None), "workers": 1, "out": tmp_path / "a"}
    refit = advice("lacks", staging.validate, run, table.iloc[:, ::2], samples, **options)
    assert auc(staging.validate(run, table.iloc[:, ::2], samples, **options, **refit)) > 0.7
    options = {"harmonise": "never", "out": tmp_path / "b"}
    harmonised = advice("another scale", staging.validate, run, table + 5, samples, **options)
    assert auc(staging.validate(run, table + 5, samples, **options | harmonised)) > 0.7
