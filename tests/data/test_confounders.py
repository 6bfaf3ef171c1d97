"""Sites, batches and covariates cannot pass for disease."""

import numpy as np
import pandas as pd
import pytest

import staging
from helpers import advice, auc, cohort_of, expression, listed, noise, shifted
from staging.report.summary import verdict


def two_sites(name, rows=300):
    """No disease signal, and sites that hold the classes four to one."""
    table, stage = noise(rows, 400, seed=4), np.arange(rows) % 2
    site = np.where((np.arange(rows) % 10 < 8) == stage, "north", "south")
    return shifted(table, site), pd.DataFrame({"label": np.array(["CN", "AD"])[stage], name: site}, table.index)


@pytest.mark.parametrize("name", ["site", "Centre", "cohort", "study", "recruitment site"])
def test_a_site_is_checked_corrected_adjusted_for_and_in_the_baseline(name, train):
    run = train(*two_sites(name), model="logistic")
    assert auc(run) < 0.6 and not listed(run)
    assert run.record["corrected"] == run.record["genes"]["adjusted_for"] == ["site"]
    assert "confounded with site" in run.record["checks"][0]["message"]
    assert run.metrics["baselines"]["technical"]["auc"]["macro"]["mean"] > 0.7


def test_several_technical_variables_are_all_allowed_for(train):
    table, samples = two_sites("study")
    run = train(table, samples.assign(site=np.resize(list("abc"), 300), plate=np.arange(300) % 7), model="logistic")
    assert auc(run) < 0.6 and not listed(run)
    assert run.record["corrected"] == ["batch", "study"], "an idle site would only add noise"


def test_a_site_under_an_unknown_name_stops_the_run_and_each_option_works(train):
    table, samples = two_sites("Ort der Abnahme")
    advised = advice("'Ort der Abnahme' differs by class", cohort_of, table, samples)
    runs = {name: train(table, samples, model="logistic", **{name: value}) for name, value in advised.items()}
    assert auc(runs["data.technical"]) < 0.6 and not listed(runs["data.technical"])
    assert not listed(runs["data.covariates"])
    assert "they may explain its score" in verdict(runs["data.covariates"])[1]
    assert runs["data.keep"].record["genes"]["adjusted_for"] == []
    assert runs["data.keep"].record["genes"]["broad_shift"] > 50


def test_a_site_among_clinical_markers_stops_the_run():
    table, samples = two_sites("Ort")
    table = table.iloc[:, :20].join(samples)
    advised = advice("'Ort' differs by class", cohort_of, table, modality="clinical")
    assert "Ort" not in cohort_of(table, modality="clinical", data__technical=advised["data.technical"]).features.names


def test_a_cohort_column_that_is_the_label_again_stops_the_run():
    table, samples = expression(classes=("CN", "AD"))
    samples = samples.assign(cohort=samples["label"].map({"CN": "volunteers", "AD": "clinic"}))
    assert (
        cohort_of(table, samples, **advice("Each class has its own 'cohort'", cohort_of, table, samples)).technical
        == []
    )


def aged(rows=240):
    rng, table, stage = np.random.default_rng(3), noise(rows, 400), np.arange(rows) % 2
    age = (rng.normal(70, 5, rows) + 6 * stage).round()
    table.iloc[:, :200] += 0.25 * (age[:, None] - 73)
    return table, pd.DataFrame({"label": np.array(["CN", "AD"])[stage], "age": age}, table.index)


def test_gaps_in_age_do_not_undo_the_adjustment_and_the_verdict_names_age(train):
    table, samples = aged()
    run = train(table, samples.assign(age=samples["age"].mask(np.arange(240) % 5 < 2)), model="logistic", resplits=1)
    assert not listed(run)
    assert (run.record["genes"]["incomplete"], run.record["genes"]["tested_samples"]) == (["age"], 144)
    assert "Demographics (age) alone score" in verdict(train(table, samples, model="logistic"))[1]


def test_age_under_an_unknown_name_stops_the_run_but_a_score_of_severity_does_not(train):
    table, samples = aged()
    samples = samples.rename(columns={"age": "Alter"})
    covariates = advice("'Alter' differs by class", cohort_of, table, samples)["data.covariates"]
    assert not listed(train(table, samples, model="logistic", resplits=1, data__covariates=covariates))
    assert cohort_of(table, samples.assign(Alter=samples["Alter"] + 10 * (samples["label"] == "AD")))


def test_samples_that_lack_a_confounded_batch_are_left_out_and_others_are_kept(train):
    table, samples = two_sites("batch", 200)
    gaps = np.random.default_rng(0).random(200) < 0.3
    run = train(table, samples.assign(batch=samples["batch"].mask(gaps)), model="logistic")
    assert auc(run) < 0.6 and not listed(run)
    assert run.table("excluded")["reason"].tolist() == ["no batch, which differs by class"] * gaps.sum()
    harmless = pd.Series(np.resize(list("aabb"), 200), samples.index).mask(gaps)
    assert len(cohort_of(noise(200, 50, seed=4), samples.assign(batch=harmless)).y) == 200


@pytest.mark.parametrize("size", [2, 3])
def test_tiny_plates_of_one_class_cannot_carry_the_label_but_real_signal_stays(size, train):
    plate, runs = np.arange(240) // size, []
    for seed in range(3):
        table = shifted(noise(240, 300, seed), plate, seed=seed + 10)
        samples = pd.DataFrame({"label": np.array(["CN", "AD"])[plate % 2], "plate": plate}, table.index)
        runs.append(train(table, samples, model="logistic"))
    assert np.mean([auc(run) for run in runs]) < 0.6
    assert runs[0].record["people"] == 240
    held = runs[-1].predictions.assign(plate=lambda found: found["sample_id"].map(samples["plate"]))
    assert set(held.groupby(["resplit", "plate"]).size()) == {size}
    table.loc[samples["label"] == "AD", table.columns[:20]] += 2
    assert auc(train(table, samples, model="logistic")) > 0.9


def test_a_shared_name_does_not_make_two_batches_one_unless_the_user_says_so(train):
    table, samples = expression(classes=("CN", "AD"))
    samples = samples.assign(plate=np.arange(90) % 3 + 1)
    run = train(shifted(table, samples["plate"], 0.5), samples, model="logistic", resplits=1)
    new = expression(classes=("CN", "AD"), seed=1)[0].set_axis(samples.index)
    elsewhere = staging.predict(run, new, samples[["plate"]])
    pd.testing.assert_frame_equal(elsewhere, staging.predict(run, new))
    assert set(elsewhere["flags"]) == {"unseen batch"}
    same = staging.predict(run, shifted(new, samples["plate"], 0.5), samples[["plate"]], data__same_batches=True)
    assert set(same["flags"]) == {""}
    assert (same["predicted"].to_numpy() == samples["label"].to_numpy()).mean() > 0.85


def test_a_renamed_batch_of_a_public_set_is_treated_alike(public_data):
    folder = public_data / "bladderbatch"
    samples = pd.read_csv(folder / "samples.csv", index_col=0).rename(columns={"batch": "site"})
    found = staging.inspect(None, samples, data="table", data__path=folder / "X.csv.gz")
    assert "confounded with site" in found.findings[0].message
