"""Prediction and external validation."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import staging
from helpers import ROOT, SMALL, annotated, expression, markers
from staging import InputError

STORED = ROOT / "tests" / "stored"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return staging.train(
        annotated(*expression()), resplits=2, workers=1, out=tmp_path_factory.mktemp("trained") / "run"
    )


@pytest.fixture
def validate(run, tmp_path, monkeypatch):
    monkeypatch.setattr("staging.report.page.write_report", lambda run: None)
    return lambda *tables, **options: staging.validate(run, *tables, workers=1, out=tmp_path / "validation", **options)


def test_one_sample_alone_scores_as_in_a_batch_and_features_match_by_name(run):
    table, samples = expression(seed=1)
    together = staging.predict(run, table)
    alone = staging.predict(run, table.iloc[[4], ::-1].assign(extra=1.0))
    assert list(together)[:5] == ["sample_id", "predicted", "p_CN", "p_MCI", "p_AD"]
    pd.testing.assert_frame_equal(alone, together.iloc[[4]].reset_index(drop=True), atol=1e-6)
    assert (together["predicted"].to_numpy() == samples["label"].to_numpy()).mean() > 0.7
    assert together["contributions"][0].startswith("g000")


def test_a_moved_model_predicts_without_torch_and_holds_no_rows(run, tmp_path):
    shutil.copytree(run.path / "model", moved := tmp_path / "moved")
    expression(3, seed=1)[0].T.to_csv(new := tmp_path / "new.csv")
    code = (
        f"import staging, sys; print(len(staging.predict(r'{moved}', data='table', data__path=r'{new}')), 'torch' in "
        "sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "3 False\n"
    with np.load(moved / "model.npz", allow_pickle=False) as arrays:
        assert all(90 not in arrays[name].shape for name in arrays)
        assert b"s0x0" not in arrays["description"].tobytes()
    about = json.loads((moved / "model.json").read_text())
    (moved / "model.json").write_text(json.dumps(about | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        staging.predict(moved, expression(3)[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: 2**table, "another scale"),
        (lambda table: table.iloc[:1] + 3, "another scale"),
        (lambda table: table.iloc[:, 200:], "lacks"),
        (lambda table: table.mask(np.outer(np.arange(90) == 2, np.arange(400) < 390)), "missing for s1x002"),
    ],
)
def test_unsuitable_samples_are_an_error(run, change, message):
    with pytest.raises(InputError, match=message):
        staging.predict(run, change(expression(seed=1)[0]))


def test_counts_are_scored_at_any_depth_but_not_once_logged(train):
    table, samples = expression()
    counts = table * 0 + np.random.default_rng(0).poisson(np.geomspace(200, 1, 400) * 2 ** (table - 7))
    run = train(counts, samples, resplits=1, model="lda")
    np.testing.assert_allclose(
        staging.predict(run, counts * 3)["p_AD"], staging.predict(run, counts)["p_AD"], atol=1e-4
    )
    with pytest.raises(InputError, match="look like log values"):
        staging.predict(run, np.log2(counts + 1))


@pytest.mark.parametrize("model", ["random_forest", "svm", "bayesian_network"])
def test_clinical_prediction_with_categories_gaps_and_extra_columns(model, train):
    run = train(
        markers(), modality="clinical", model=model, selection="none", resplits=1, explain__network_bootstraps=1
    )
    assert json.loads((run.path / "model" / "model.json").read_text())["stores_participant_rows"] == (model == "svm")
    new = markers(12, seed=1).drop(columns="label").assign(comment=["1", "two"] * 6)
    new.loc[0, "town"] = "Lima"
    scored = staging.predict(run, new)
    assert "unknown town" in scored["flags"][0]
    assert staging.predict(run, new.iloc[[3]])["p_AD"][0] == pytest.approx(scored["p_AD"][3])
    with pytest.raises(InputError, match="noise is on another scale"):
        staging.predict(run, new.assign(noise=new["noise"] * 1000))


def test_prediction_reads_adni_files_and_flags_unseen_batches(simulated_run):
    scored = staging.predict(simulated_run, data="simulated", **SMALL, data__same_batches=True)
    assert (len(scored), set(scored["flags"])) == (300, {"simulated"})
    assert set(staging.predict(simulated_run, data="simulated", **SMALL)["flags"]) == {"unseen batch; simulated"}


def test_a_frozen_model_scores_as_predict_does(run, validate):
    table, samples = expression(seed=1)
    found = validate(table, samples)
    np.testing.assert_allclose(found.predictions["p_AD"], staging.predict(run, table)["p_AD"], atol=1e-6)
    auc = found.metrics["auc"]["macro"]
    assert 0.8 < auc["low"] < auc["mean"] < auc["high"]
    assert not found.record["external"]["harmonised"]


@pytest.mark.parametrize("mode", ["frozen", "refit"])
def test_another_platform_and_scale_with_people_in_both(mode, validate):
    old, new = expression(), expression(seed=1)
    table = pd.concat([new[0], old[0].iloc[:3].rename(index=lambda name: f"renamed {name}")])
    samples = pd.concat([new[1], old[1].iloc[:3]]).set_axis(table.index)
    found = validate(annotated(2 * table - 5, samples, "probe"), mode=mode, training=(annotated(*old), None))
    assert found.record["external"] | {"shared_features": 0} == {
        "mix": pytest.approx(dict.fromkeys(["CN", "MCI", "AD"], 1 / 3), abs=0.1),
        "matched_by": "entrez",
        "shared_features": 0,
        "harmonised": True,
        "mode": mode,
        "trained_on": "a table in memory",
    }
    assert found.table("excluded")["sample_id"].tolist() == ["renamed s0x000", "renamed s0x001", "renamed s0x002"]
    assert len(found.predictions) == 90
    assert found.metrics["auc"]["macro"]["mean"] > 0.85


def test_a_cohort_that_lacks_a_class_gets_the_same_report(run, tmp_path):
    table, samples = expression(seed=1)
    found = staging.validate(run, table, samples, data__classes=["CN", "AD"], workers=1, out=tmp_path / "validation")
    assert found.metrics["auc"]["AD_vs_CN"]["mean"] > 0.95
    assert found.metrics["auc"]["MCI"]["mean"] is None
    assert "external cohort" in (found.path / "report.html").read_text()


def test_the_training_cohort_cannot_validate_itself(validate):
    with pytest.raises(InputError, match="90 samples are also in the training cohort"):
        validate(*expression())


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.glob("format*")))
def test_runs_of_every_released_format_still_open(version, tmp_path):
    shutil.unpack_archive(STORED / version, stored := tmp_path)
    expected = pd.read_csv(stored / "expected.csv")
    for name, rows in expected.groupby("run"):
        needs = json.loads(next((stored / name).glob("**/model.json")).read_text()).get("needs_trust", [])
        found = staging.predict(stored / name, markers(6, seed=1), trust=needs)
        np.testing.assert_allclose(found["p_AD"], rows["p_AD"], atol=1e-6)
    assert staging.explain_sample(stored / "mlp", "m0x000")["contributions"]["feature"][0] == "strong"
    assert "an ensemble of 8 multilayer perceptrons" in staging.redraw(stored / "mlp").read_text()
    assert staging.open_run(stored / "mlp").settings.model.members == 8
    assert (
        len(staging.validate(stored / "mlp", markers(40, seed=1), workers=1, out=tmp_path / "other").predictions) == 40
    )
    predictions = stored / "mlp" / "predictions.csv"
    predictions.write_text("".join(predictions.read_text().splitlines(keepends=True)[:20]))
    with pytest.raises(InputError, match=r"predictions\.csv is missing or damaged"):
        staging.open_run(stored / "mlp")
