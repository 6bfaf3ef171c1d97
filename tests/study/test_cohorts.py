"""Several cohorts in one study."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.meta_analysis import combine_effects

import staging
from helpers import auc, cohort_of, listed, markers, probabilities
from staging.core import storage
from staging.genes.meta import random_effects
from staging.report.summary import verdict
from staging.run.transfer import agreeing

SPELLINGS = [("CN", "AD"), ("Control", "Alzheimer's disease"), ("CTL", "AD")]
LINEAR = {"model": "linear"}


def cohort(number, share, rows=150, genes=400, shift=1.0, own=0.0, platform=True, seed=0):
    """Ten genes are shifted in every cohort, and ten others by `own` in this one. Each has its own probes and scale."""
    rng, ill = np.random.default_rng([seed, number]), np.arange(rows) < share * rows
    values = rng.normal(size=(rows, genes))
    values[:, :10] += shift * ill[:, None] * np.resize([1, -1], 10)
    values[:, 10 * (number + 1) :][:, :10] += own * ill[:, None]
    values = 8 + 0.3 * (values * rng.uniform(0.7, 1.4, genes) + rng.normal(0, 2, genes) if platform else values)
    ids = pd.Index([f"c{number}s{at}" for at in range(rows)])
    sheet = pd.DataFrame({"status": np.array(SPELLINGS[number % 3])[1 * ill], "age": rng.normal(70, 5, rows)}, ids)
    names = [f"{'gpqr'[number] if platform else 'g'}{at:04d}" for at in range(genes)]
    return anndata.AnnData(values, sheet, pd.DataFrame({"symbol": [f"G{at}" for at in range(genes)]}, names))


def three(**options):
    return {
        name: cohort(at, share, **options)
        for at, (name, share) in enumerate(zip("ABC", (0.15, 0.5, 0.85), strict=True))
    }


def test_scores_are_within_cohorts_and_only_genes_that_replicate_are_listed(train):
    cohorts = three(own=2, rows=200)
    cohorts["B"].X = 2 ** cohorts["B"].X
    cohorts["C"] = cohorts["C"][:, :380].copy()
    run = train(cohorts)
    within = [roc_auc_score(one["label"] == "AD", one["p_AD"]) for _, one in run.predictions.groupby("cohort")]
    assert auc(run) == pytest.approx(np.mean(within)) and min(within) > 0.93
    table = run.table("cohorts")
    np.testing.assert_allclose(table["auc"], within)
    np.testing.assert_allclose(table["mix_AD"], [0.15, 0.5, 0.85], atol=0.1)
    assert run.metrics["auc"]["macro"]["low"] <= np.mean(within) - 4.3 * np.std(within, ddof=1) / 3**0.5
    assert min(run.metrics[name]["AD"]["mean"] for name in ("sensitivity", "specificity")) > 0.86
    assert len(run.table("transfer").query("trained_on != tested_on")) == 6
    assert "Lost: 20 of 400 in A, 20 of 400 in B, 0 of 380 in C" in " ".join(run.record["notes"])
    true = {f"g{at:04d}" for at in range(10)}
    assert true <= listed(run) and len(false := listed(run) - true) <= 1 and all(name >= "g0040" for name in false)
    assert not any("g0010" <= name < "g0040" for name in run.table("panel")["feature"][:12])
    meta = run.table("genes/meta").set_index("feature")
    assert meta.loc[sorted(true), "survives_leaving_one_out"].all() and meta.loc["g0010", "i2"] > 0.8
    assert meta.loc["g0000", "effect"] == pytest.approx(1, abs=0.3)

    new = cohort(3, 0.25, rows=300)
    scored = staging.predict(run, new)
    assert scored["p_AD"].mean() == pytest.approx(0.25, abs=0.05)
    assert (scored["zone"][:75] != "negative").mean() > 0.85
    with pytest.raises(staging.InputError, match="20 or more samples"):
        staging.predict(run, new[:5].copy())


def test_a_held_out_cohorts_labels_change_nothing_fitted_and_no_prediction(train):
    cohorts = three(rows=60)
    before = train(cohorts)
    cohorts["A"].obs["status"] = np.resize(["AD", "AD", "CN"], 60)
    after = train(cohorts)
    for stage in ("prepare", "fit"):
        found = [storage.load(run.path / "resplits" / "00-00" / f"{stage}.npz")["value"] for run in (before, after)]
        assert storage.dumps(found[0])[0] == storage.dumps(found[1])[0]
    held = before.predictions["cohort"] == "A"
    np.testing.assert_array_equal(probabilities(before)[held], probabilities(after)[held])
    assert not np.allclose(probabilities(before)[~held], probabilities(after)[~held])


def test_offsets_and_case_mix_alone_score_chance_and_list_nothing(train):
    run = train(three(shift=0), **LINEAR)
    assert abs(auc(run) - 0.5) < 0.08
    assert not listed(run)
    assert "could not be estimated" in " ".join(run.record["notes"])


@pytest.mark.parametrize("options", [{"data__cohort": "study"}, {"split__scheme": "leave_site_out"}])
def test_one_table_with_a_column_of_cohorts_and_one_that_has_a_single_class(options, train):
    parts = [cohort(at, share, rows=80, platform=False) for at, share in enumerate((0.2, 0.8, 0.5, 0))]
    table = pd.concat([part.to_df() + np.random.default_rng(at).normal(0, 0.5, 400) for at, part in enumerate(parts)])
    sheet = pd.concat([part.obs.assign(study=f"S{at}") for at, part in enumerate(parts)])
    run = train(table, sheet, **options | LINEAR)
    assert auc(run) > 0.93 and run.table("cohorts")["specificity"][:3].mean() > 0.85
    assert run.table("cohorts")["auc"].isna().tolist() == [False, False, False, True]
    assert "S3 has one class" in " ".join(run.record["notes"])
    assert staging.compare(run, run)["first"][0] == pytest.approx(auc(run))


def test_files_of_any_kind_and_a_person_in_two_counts_once(tmp_path):
    first, second = cohort(0, 0.5, rows=60), cohort(1, 0.5, rows=60)
    second.X[:4] = first.X[:4] - first.X.mean(axis=0) + second.X.mean(axis=0)
    second.obs_names = first.obs_names.str.replace("c0s", "")
    first.obs_names = second.obs_names
    first.write_h5ad(tmp_path / "one.h5ad")
    second.to_df().set_axis(second.var["symbol"], axis=1).to_csv(tmp_path / "two.csv")
    second.obs.replace({"Alzheimer's disease": "case"}).rename(columns={"status": "group"}).to_csv(
        tmp_path / "sheet.csv"
    )
    sources = [
        tmp_path / "one.h5ad",
        {"path": tmp_path / "two.csv", "samples": tmp_path / "sheet.csv", "label": "group"},
    ]
    with pytest.raises(staging.InputError, match=r"data\.rename\.case=AD"):
        cohort_of(data__cohorts=sources)
    found = cohort_of(data__cohorts=sources, data__rename={"case": "AD"})
    assert found.excluded == {f"two:{at}": "also in one" for at in range(4)}
    assert (found.people_count, list(found.classes), len(found.features.names)) == (116, ["CN", "AD"], 400)
    with pytest.raises(staging.InputError, match="In the cohort 'two'"):
        cohort_of(data__cohorts=[sources[0], tmp_path / "two.csv"])


def test_markers_keep_their_units_and_categories_across_cohorts():
    tables = [markers(60, 0), markers(60, 1).replace({"Oslo": "OSLO", "Zürich": "Bern"}).drop(columns="noise")]
    found = cohort_of(tables, modality="clinical")
    assert "noise" not in found.features.names
    given = pd.concat(tables).set_index("sample_id").loc[found.samples.index]
    np.testing.assert_allclose(found.features.column("strong"), given["strong"], rtol=1e-6)
    assert found.features.column("town").str.lower().tolist() == given["town"].str.lower().tolist()


def test_random_effects_match_statsmodels():
    rng = np.random.default_rng(0)
    effects, errors = rng.normal(0.3, 0.4, (4, 30)), rng.uniform(0.1, 0.4, (4, 30))
    effects[0, ::3] = np.nan
    for (_, ours), effect, error in zip(random_effects(effects, errors).iterrows(), effects.T, errors.T, strict=True):
        with np.errstate(invalid="ignore"):
            theirs = combine_effects(effect[~np.isnan(effect)], error[~np.isnan(effect)] ** 2, method_re="dl")
        # statsmodels leaves a negative variance as it is.
        expected = (theirs.mean_effect_re, theirs.sd_eff_w_re, theirs.tau2, theirs.i2)
        expected = expected if theirs.tau2 > 0 else (theirs.mean_effect_fe, theirs.sd_eff_w_fe, 0, 0)
        np.testing.assert_allclose([ours["effect"], ours["effect"] / ours["z"], ours["tau2"], ours["i2"]], expected)
        assert ours["heterogeneity_p"] == pytest.approx(theirs.test_homogeneity().pvalue)


def test_only_features_that_clearly_disagree_between_cohorts_are_dropped():
    y, cohorts = np.arange(400) % 2, np.arange(400) // 200
    effects = np.array([[1, 1, 1, 0], [2, 0, -1, 0]])
    x = np.random.default_rng(0).normal(size=(400, 4)) + effects[cohorts] * y[:, None]
    assert agreeing(x, y, cohorts).tolist() == [True, False, False, True]


@pytest.mark.parametrize("same_shift", [True, False])
def test_a_broad_shift_is_listed_only_if_it_replicates(same_shift, train):
    cohorts = three(shift=0, platform=False, genes=600)
    for at, one in enumerate(cohorts.values()):
        rng, ill = np.random.default_rng(at), one.obs["status"].str.startswith("A").to_numpy()
        loadings = np.random.default_rng(9 + at * (not same_shift)).normal(size=600) * (np.arange(600) < 300)
        one.X += 0.3 * np.outer(rng.normal(size=150) + ill, loadings)
    found = listed(train(cohorts, **LINEAR))
    assert len(found) > 100 if same_shift else len(found) <= 2
    assert np.mean([name >= "g0300" for name in found] or 0) <= 0.06


@pytest.mark.parametrize("mode", ["frozen", "refit"])
def test_validation_keeps_its_calibration_under_another_case_mix(mode, train, tmp_path):
    first = cohort(0, 0.5, rows=300)
    run = train(first, resplits=1, **LINEAR)
    checked = staging.validate(
        run, cohort(1, 0.85, rows=400), mode=mode, training=(first, None), out=tmp_path / "v", workers=1
    )
    assert checked.record["external"]["mix"]["AD"] == pytest.approx(0.85, abs=0.05)
    assert checked.metrics["sensitivity"]["AD"]["mean"] > 0.88
    assert checked.metrics["brier"]["mean"] < 0.06
    assert checked.predictions["p_AD"].mean() == pytest.approx(0.85, abs=0.04)
    assert "failed" not in " ".join(verdict(checked))
    assert "demographic" in checked.metrics["baselines"]
    replication = checked.record["replication"]["listed"]
    assert 10 <= replication["replicate"] <= replication["tested"] and 0.05 <= replication["chance"] < 0.1


def test_the_verdict_says_when_calibration_has_failed(train, tmp_path):
    run = train(cohort(0, 0.5, rows=300, shift=0.4), resplits=1, **LINEAR)
    checked = staging.validate(run, cohort(1, 0.1, rows=300, shift=0.4), out=tmp_path / "v", workers=1)
    assert "could not be estimated" in " ".join(checked.record["notes"])
    assert "calibration has failed here" in (said := " ".join(verdict(checked))) and "where there are 10%" in said


def test_the_verdict_names_the_class_that_a_model_is_overconfident_about(train, tmp_path):
    run = train(cohort(0, 0.5, rows=300), resplits=1, **LINEAR)
    checked = staging.validate(run, cohort(1, 0.5, rows=500, shift=0.3), out=tmp_path / "v", workers=1)
    assert "overconfident about AD (slope 0." in " ".join(verdict(checked))
