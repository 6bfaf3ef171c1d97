"""Whole runs: fusion, grids, recipes, permutations and panels."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import staging
from helpers import SMALL, cohort_of, expression, markers, plan_of, probabilities
from staging.core.arrays import softmax
from staging.data.splits import make_splits
from staging.models.logistic import Logistic
from staging.run.all_features import AllFeaturesDataModule
from staging.run.arms import study_arms


def test_the_run_folder_has_the_promised_files_and_its_metrics_follow_from_its_predictions(simulated_run):
    run, table = simulated_run, simulated_run.predictions
    for name in (
        "config.yaml",
        "cohort.csv",
        "excluded.csv",
        "panel.csv",
        "genes/ad_suppressor.txt",
        "model/model.json",
        "report.html",
    ):
        assert (run.path / name).is_file()
    assert list(table) == ["resplit", "sample_id", "label", "predicted", "p_CN", "p_MCI", "p_AD"]
    aucs = [
        np.mean([roc_auc_score(part["label"] == name, part[f"p_{name}"]) for name in run.classes])
        for _, part in table.groupby("resplit")
    ]
    assert run.metrics["auc"]["macro"]["mean"] == pytest.approx(np.mean(aucs))
    assert set(run.metrics["baselines"]) == {"constant", "demographic", "technical", "ridge"}
    assert run.table("panels").groupby("resplit").size().max() <= 100
    done = run.table("resplits")
    assert (done["AD after oversampling"] > done["AD before oversampling"]).all()
    assert "leak" not in str(run.metrics)


def test_clinical_staging_also_scores_without_the_defining_scores(train):
    run = train(**SMALL, modality="clinical", resplits=2)
    assert (
        run.metrics["variants"]["without_defining_scores"]["auc"]["macro"]["mean"] < run.metrics["auc"]["macro"]["mean"]
    )
    assert not {"MMSE", "CDRSB", "LDELTOTAL", "mPACCdigit"} & set(
        run.table("arms/without_defining_scores/panels")["feature"]
    )


@pytest.mark.parametrize(("most_rows", "unit", "error"), [(10, 16, 0.01), (1000, 1, 0.002)])
def test_the_ridge_baseline_on_wide_data_is_logistic_regression_on_all_features(
    most_rows, unit, error, genes, monkeypatch
):
    monkeypatch.setattr("staging.run.all_features._MOST_ROWS_FOR_SPAN", most_rows)
    cohort, module = cohort_of(*genes), AllFeaturesDataModule(*genes)
    split, values = make_splits(cohort, plan_of().settings.split, 1, 0)[0], cohort.features.values.astype(float)
    module.setup()
    values = (values - values[split.train].mean(axis=0)) / values[split.train].std(axis=0)
    ours = softmax(Logistic().fit_rows(module.training(), C=0.01 / unit**2).output(module.held_out()))
    np.testing.assert_allclose(
        ours,
        LogisticRegression(C=0.01).fit(values[split.train], module.y).predict_proba(values[split.test]),
        atol=error,
    )


def test_fusion_compares_the_modalities_and_adjusts_relations_for_diagnosis(train):
    table, samples = expression(150)
    rng = np.random.default_rng(5)
    stage = np.arange(150) % 3
    samples = samples.assign(
        MMSE=rng.normal(size=150) - stage,
        tracks=rng.normal(size=150) + stage,
        linked=table["g0000"] + rng.normal(0, 0.1, 150),
    )
    run = train(
        table, samples, modality="fusion", compare__groups=["linked", "genes", "tracks"], compare__design="added"
    )
    assert run.table("comparison/paired_tests").set_index("added").loc["genes", "gain"] > 0
    assert set(run.metrics["variants"]) == {"genes", "clinical"}
    assert "MMSE" not in set(run.table("panels")["feature"])
    related = run.table("genes/marker_relations").query("q <= 0.01")
    assert related[["feature", "marker"]].to_numpy().tolist() == [["g0000", "linked"]]


def test_a_grid_finds_the_group_that_matters(train):
    compare = {
        "groups": ["noise", "strong", "weak"],
        "design": "pairs",
        "models": ["lda", "cart"],
        "costs": {"strong": 5, "weak": 1},
    }
    run = train(markers(240), modality="clinical", model="lda", selection="none", compare=compare, resplits=6)
    grid, tests = run.table("comparison/grid"), run.table("comparison/paired_tests")
    assert len(grid) == 14
    assert grid.set_index("markers").loc["strong + weak", "cost"].tolist() == [6, 6]
    assert (tests.query("added == 'strong'")["q"] < 0.05).all()
    assert (tests.query("added == 'noise'")["q"] > 0.05).all()
    assert run.table("comparison/mixed_effects").set_index("group")["effect"].idxmax() == "strong"
    assert set(run.table("explain/importance").groupby(["model", "measure"])["feature"].first()) == {"strong"}
    curve = run.table("explain/partial_dependence").query("model == 'lda' and feature == 'strong'")
    assert curve["p_AD"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("recipe", "options", "cells", "figure"),
    [
        (
            "beltran",
            {
                "resplits": 2,
                "split__test_size": 15,
                "compare__models": ["cart", "svm"],
                "model__params": {"n_estimators": 20},
            },
            18,
            "importance",
        ),
        ("kim", {"resplits": 1, "split__folds": 2, "compare__models": ["gradient_boosting"]}, 6, "partial_dependence"),
        (
            "liu",
            {"resplits": 1, "split__folds": 2, "compare__models": ["lda", "som"], "explain__network_bootstraps": 3},
            4,
            "network",
        ),
    ],
)
def test_recipes(recipe, options, cells, figure, tmp_path):
    run = staging.train(**SMALL, experiment=recipe, workers=1, out=tmp_path / "run", **options)
    assert len(run.table("comparison/grid")) == cells
    assert (run.path / "figures" / f"{figure}.svg").is_file()
    assert run.metrics["baselines"]["constant"]["auc"]["macro"]["mean"] == pytest.approx(0.5)


def test_conversion_risks_allow_for_censoring(train):
    run = train(
        **SMALL, modality="clinical", task="conversion", model="logistic", task__horizons=[2], learning_curve=True
    )
    people = run.table("cohort")
    converted = people["label"] == "converter"
    risk = np.average(
        run.predictions["p_converter"], weights=people.set_index("sample_id")["weight"][run.predictions["sample_id"]]
    )
    assert risk == pytest.approx(np.average(converted, weights=people["weight"]), abs=0.02)
    assert risk < converted.mean() - 0.03
    assert run.table("excluded")["reason"].str.startswith("censored").sum() == run.record["censored"] > 0
    assert [arm["role"] for arm in run.record["arms"]][-4:] == ["horizon", "learning", "learning", "learning"]


@pytest.mark.parametrize("scheme", ["leave_two_out", "leave_batch_out"])
def test_small_folds_are_pooled(scheme, train):
    run = train(
        markers(40).assign(batch=np.repeat(list("abcd"), 10)), modality="clinical", model="lda", split__scheme=scheme
    )
    table, auc = run.predictions, run.metrics["auc"]["macro"]
    assert len(table) == 40
    assert auc["low"] < auc["mean"] == pytest.approx(roc_auc_score(table["label"] == "AD", table["p_AD"]))
    assert any("not seen in training" in note for note in run.record["notes"]) == (scheme == "leave_batch_out")


def test_permutations_shuffle_people_within_batches():
    table, samples = expression(96, 12)
    samples = samples.assign(
        subject_id=np.arange(96) // 2, label=np.repeat(np.resize(["CN", "CN", "AD"], 48), 2), batch=np.arange(96) // 20
    )
    cohort = cohort_of(table, samples)
    shuffled = study_arms(cohort, [], plan_of(permutations=1))[-1].cohort.samples
    assert (shuffled["label"] != cohort.samples["label"]).any()
    assert shuffled.groupby("subject_id")["label"].nunique().max() == 1
    assert (
        shuffled.value_counts(["batch", "label"])
        .sort_index()
        .equals(cohort.samples.value_counts(["batch", "label"]).sort_index())
    )


def test_the_permutation_test(train):
    run = train(markers(), modality="clinical", model="lda", permutations=9, permutation_resplits=2)
    test, first = run.metrics["permutation"], run.predictions.query("resplit < 2").groupby("resplit")
    assert test["p"] == 0.1
    assert test["observed"] == pytest.approx(
        np.mean([roc_auc_score(part["label"] == "AD", part["p_AD"]) for _, part in first])
    )
    assert abs(np.mean(test["null"]) - 0.5) < 0.1


def test_a_fixed_panel_against_random_ones_and_against_another_run(train, genes, tmp_path):
    (listed := tmp_path / "panel.txt").write_text("symbol\nG0000\ng0001\n\ng0005\nABSENT\n")
    fixed = train(*genes, selection="fixed", selection__file=listed, model="lda")
    assert set(fixed.table("panel")["feature"]) == {"g0000", "g0001", "g0005"}
    assert [arm["position"] for arm in fixed.record["arms"] if arm["role"] == "size"] == [1, 2]
    assert np.mean([arm["gain"]["mean"] for arm in fixed.record["arms"] if arm["role"] == "random"]) > 0.2
    useless = train(*genes, selection="fixed", selection__features=["g0100"], model="lda", panel_curves=False)
    found = staging.compare(fixed, useless).iloc[0]
    assert found["first"] == pytest.approx(fixed.metrics["auc"]["macro"]["mean"])
    assert found["low"] > 0
    other = train(*genes, model="lda", seed=1)
    assert probabilities(other).shape == probabilities(fixed).shape
    with pytest.raises(staging.InputError, match="same people, labels and splits"):
        staging.compare(fixed, other)


def test_a_search_covers_every_model_of_a_grid(train):
    options = {"modality": "clinical", "task": "conversion", "selection": "none", "resplits": 2}
    run = train(**SMALL, **options, model="cox", model__search=True, compare__models=["cox", "lda"])
    assert set(run.table("resplits")["searched penalty"]) <= {1, 10, 100}
    assert (run.table("comparison/grid")["auc"] > 0.6).all()


def test_skipped_permutation_importance_is_noted(train, monkeypatch):
    for module in ("run.stages", "study.outputs.importance"):
        monkeypatch.setattr(f"staging.{module}.MOST_PERMUTED_INPUTS", 3)
    run = train(markers(), modality="clinical", selection="none", model="lda")
    assert run.optional_table("explain/importance").empty
    assert any("Permutation importance was skipped" in note for note in run.record["notes"])


def test_a_cost_for_a_group_that_is_not_compared_is_an_error(train):
    with pytest.raises(staging.InputError, match=r"compare\.costs names genes"):
        train(markers(), modality="clinical", compare__groups=["strong", "weak"], compare__costs={"genes": 5})


def test_random_panels_match_the_selection_even_where_a_network_connects_nothing(train):
    table = markers()[["sample_id", "label", "noise", "age"]]
    options = {"selection": "none", "model": "bayesian_network", "explain__network_bootstraps": 5}
    run = train(table, modality="clinical", panel_curves=True, **options)
    assert run.table("panel").empty
    assert {arm["position"] for arm in run.record["arms"] if arm["role"] == "random"} == {2}


def test_tau_pet_is_never_a_feature_of_the_tau_task():
    rng, table = np.random.default_rng(0), markers().assign(label="MCI", AV45=1.3)
    scans = {
        name: rng.normal(1.2, 0.1, 150) for name in ("BRAAK12_SUVR", "BRAAK34_SUVR", "BRAAK56_SUVR", "META_TEMPORAL")
    }
    assert set(scans) <= set(cohort_of(markers().assign(**scans), modality="clinical").features.names)
    names = set(cohort_of(table.assign(**scans), modality="clinical", task="tau").features.names)
    assert "strong" in names and not names & set(scans)
