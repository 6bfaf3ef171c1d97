"""A held-out person influences nothing that is fitted."""

import numpy as np
import pandas as pd
import pytest

import staging
from helpers import expression, fitted_state, markers, probabilities


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"experiment": "paper", "model__max_epochs": 3},
        {"selection": "anova_lasso", "model": "svm", "model__search": True},
    ],
)
def test_altering_held_out_genes_changes_nothing_fitted(options, train):
    table, samples = expression(columns=2200)
    samples = samples.assign(batch=np.resize(list("aabb"), 90), age=np.linspace(60, 90, 90))
    table.iloc[::7, ::50] = np.nan
    options = {"resplits": 1, "preprocess__remove": ["age"], **options}
    before = train(table, samples, **options)
    held = before.predictions["sample_id"]
    table.loc[held] = 2 ** table.loc[held].mask(table.loc[held] > 7.5)  # even the scale changes
    samples.loc[held, ["batch", "age"]] = ["z", 20]
    after = train(table, samples, **options)
    assert fitted_state(after) == fitted_state(before)
    assert not np.allclose(probabilities(after), probabilities(before))


def test_altering_held_out_markers_changes_nothing_fitted(train):
    table = markers()
    groups = {
        "groups": {"pc": {"markers": ["weak", "noise", "age"], "components": 2}},
        "modality__groups": ["pc", "strong", "town"],
    }
    before = train(table, modality="clinical", resplits=1, **groups)
    held = table["sample_id"].isin(before.predictions["sample_id"])
    table.loc[held, ["strong", "noise"]] *= -40
    table.loc[held, ["town", "weak"]] = ["Aachen", np.nan]
    assert fitted_state(train(table, modality="clinical", resplits=1, **groups)) == fitted_state(before)


def test_noise_scores_chance_with_modest_probabilities_and_leakage_inflates_it(train):
    runs = [train(*expression(180, 1200, shift=0, seed=seed), resplits=2, leakage_demo=True) for seed in range(6)]
    assert 0.46 < np.mean([run.metrics["auc"]["macro"]["mean"] for run in runs]) < 0.54
    assert np.mean([run.metrics["baselines"]["constant"]["gain"]["brier"]["mean"] for run in runs]) < 0.02
    assert np.mean([arm["auc"]["mean"] for run in runs for arm in run.record["arms"] if arm["role"] == "leaky"]) > 0.7


def test_a_plate_effect_scores_chance_and_the_technical_baseline_exposes_it(train):
    run = train(data__simulation={"samples": 400, "probes": 1000, "signal": "plate"}, resplits=4)
    assert abs(run.metrics["auc"]["macro"]["mean"] - 0.5) < 0.06
    assert run.metrics["baselines"]["technical"]["auc"]["macro"]["mean"] > 0.75
    assert sum(run.record["genes"]["lists"].values()) == 0
    assert "no probe reaches" in run.record["genes"]["explanation"]


def test_the_audit_catches_a_leak(train, monkeypatch):
    monkeypatch.setattr("staging.run.arms.Arm.prepared_on", lambda arm, split: staging.data.splits.everyone(arm.cohort))
    audit = {
        entry["rule"]: entry["met"]
        for entry in train(markers(), modality="clinical", model="lda", data__subject=None).record["audit"]
    }
    assert audit["Independent test rows"]
    assert not audit["Selection, embedding and tuning on training rows only"]


def test_the_order_of_rows_and_columns_does_not_matter(train, genes):
    table, samples = genes
    table["g0011"] = table["g0000"]
    first, second = (
        train(table, samples),
        train(table.sample(frac=1, random_state=0).iloc[:, ::-1], samples.iloc[::-1]),
    )
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    pd.testing.assert_frame_equal(first.table("genes/ranked"), second.table("genes/ranked"), check_exact=True)


def test_nor_does_it_in_a_table_with_no_ids(train):
    table = markers().drop(columns="sample_id")
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert train(table, modality="clinical").metrics == train(shuffled, modality="clinical").metrics
