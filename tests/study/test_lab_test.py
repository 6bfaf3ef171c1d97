"""What a lab takes away: the formula, its ratios, the cutoffs and the panel's size."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score, roc_curve

import staging
from helpers import CONVERSION, auc, expression, markers
from staging.core.cutoffs import learn_cutoffs
from staging.core.settings import Cutoffs
from staging.data.datamodule import rows_of
from staging.evaluation.curves import calibration_line
from staging.models.fitting import fit_classifiers
from staging.models.mlp import Mlp

LINEAR = {"modality": "clinical", "model": "logistic", "selection": "none"}


def by_the_formula(folder, people):
    """The probabilities of all classes but the first, as docs/lab-test.md says to compute them."""
    table = pd.read_csv(folder / "formula.csv", dtype={"level": str})
    is_result = table["transform"].isin(["softmax", "hazard"])
    scores, corrected = 0, folder / "corrections.csv"
    corrections = pd.read_csv(corrected) if corrected.exists() else pd.DataFrame(columns=["term"])
    for _, row in table[~is_result].iterrows():
        x, steps = people.get(row["feature"], pd.Series(np.nan, people.index)), row["transform"].split(", ")
        if "normalise" in steps:
            reference = pd.read_csv(folder / "reference.csv", index_col=0)["mean_log2"]
            x = x / 2 ** (np.log2(people[reference.index].replace(0, 0.5)) - reference).median(axis=1)
        if "is" in steps:
            x = (x == row["level"]).mask(x.isna()).astype(float)
        x = x.clip(row["lowest"], row["highest"])
        if "ln" in steps:
            x = np.log(x + row["offset"])
        if "glog2" in steps:
            x = np.log2((x + np.sqrt(x**2 + row["offset"] ** 2)) / 2)
        for _, one in corrections[corrections["term"] == row["term"]].iterrows():
            value = people.get(one["variable"], pd.Series(np.nan, people.index))
            x = x - one["effect"] * (value == one["level"] if pd.isna(one["centre"]) else value - one["centre"]).fillna(
                0
            )
        term = x.fillna(1 if "constant" in steps else row["if_missing"])
        scores = scores + np.outer(term, row.filter(like="coefficient_").astype(float))
    link = table[is_result].iloc[0]
    if link["transform"] == "hazard":
        scores = link["factor"] * np.log(np.expm1(np.exp(scores))) + link["offset"]
    return np.exp(scores) / (1 + np.exp(scores).sum(axis=1, keepdims=True))


def plasma(rows=400, seed=0, wild=0.015):
    """A log-normal marker with a few wild values, beside weaker ones."""
    rng, table = np.random.default_rng(seed + 50), markers(rows, seed).drop(columns="strong")
    level = np.exp(rng.normal(size=rows) * 0.45 + 1.1 * (table["label"] == "AD")) * 0.2
    return table.assign(ptau217=np.where(rng.random(rows) < wild, level * 60, level).round(4))


def clinical(seed):
    table = plasma(200, seed).assign(batch=np.resize(list("aabbc"), 200))
    table.loc[::9, "town"] = np.nan
    return table.assign(noise=table["noise"] + 3 * (table["batch"] == "b"))


def counts(seed):
    table, samples = expression(120, 150, seed=seed)
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.poisson(2**table * rng.uniform(0.5, 2, (120, 1))), table.index, table.columns).join(samples)


def follow_up(seed):
    table, rng = plasma(300, seed, wild=0).drop(columns="label"), np.random.default_rng(seed)
    onset, left = rng.exponential(1.5 / table["ptau217"]), rng.uniform(1, 9, 300)
    return table.assign(time=np.minimum(onset, left).round(2) + 0.01, event=(onset < left) * 1)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (clinical, LINEAR | {"preprocess__remove": ["age"]}),
        (clinical, LINEAR | {"model": "lda", "preprocess__scaling": "minmax"}),
        (
            clinical,
            LINEAR
            | {"groups": {"pc": {"markers": ["weak", "ptau217"], "components": 1}}, "modality__groups": ["pc", "sex"]},
        ),
        (counts, {"model": "linear"}),
        (follow_up, CONVERSION | {"model": "cox", "selection": "none"}),
    ],
)
def test_the_formula_alone_gives_the_probabilities_of_predict(make, options, train):
    run, new = train(make(0), resplits=1, **options), make(1).drop(columns=["label", "time", "event"], errors="ignore")
    scored = staging.predict(run, new, data__same_batches=True).set_index("sample_id").filter(like="p_")
    new = new.set_index("sample_id") if "sample_id" in new else new
    np.testing.assert_allclose(by_the_formula(run.path / "model", new), scored.loc[new.index].iloc[:, 1:], atol=2e-5)

    formula = pd.read_csv(run.path / "model" / "formula.csv")
    given = (
        formula.dropna(subset=["feature", "example"]).sort_values("example_term").groupby("feature")["example"].last()
    )
    if make is not counts:  # the example is already normalised
        example = pd.DataFrame(
            [{name: value if value[-1].isalpha() else float(value) for name, value in given.astype(str).items()}]
        )
        assert by_the_formula(run.path / "model", example)[0, 0] == pytest.approx(
            formula["example_term"].iloc[-1], abs=1e-5
        )


def test_ratios_have_intervals_only_for_features_that_were_not_selected(train):
    table = markers(400)[["sample_id", "label", "strong", "noise"]]
    ratios = train(table, resplits=1, preprocess__tame=False, **LINEAR).table("model/ratios").set_index("term")
    fit = sm.Logit(table["label"] == "AD", sm.add_constant(table[ratios.index])).fit(disp=0, cov_type="HC1")
    expected = np.exp(np.column_stack([fit.params, fit.conf_int()])[1:])
    np.testing.assert_allclose(ratios[["unpenalised", "low", "high"]], expected, rtol=5e-3)
    assert 1 < ratios.loc["strong", "odds_ratio"] <= ratios.loc["strong", "unpenalised"] * 1.01
    assert "low" not in train(table, resplits=1, modality="clinical", model="logistic").table("model/ratios")


def test_a_skewed_marker_with_wild_values_loses_nothing_beside_others(train):
    table = plasma(600)
    run = train(table, **LINEAR)
    held = run.predictions.merge(table, on="sample_id")
    alone = np.mean([roc_auc_score(one["label_x"] == "AD", one["ptau217"]) for _, one in held.groupby("resplit")])
    baselines = {name: found["auc"]["macro"]["mean"] for name, found in run.metrics["baselines"].items()}
    assert min(auc(run), baselines["ridge"]) > alone - 0.005
    assert baselines["best_marker"] == pytest.approx(alone, abs=0.003)
    assert auc(train(table, preprocess__tame=False, **LINEAR)) < alone - 0.01
    assert run.metrics["with_demographics"]["gain"]["low"] > 0.1
    with pytest.raises(staging.InputError, match="ptau217 is on another scale"):
        staging.predict(run, table.assign(ptau217=table["ptau217"] * 10))


def test_features_that_only_repeat_age_add_nothing_to_it(train):
    table, samples = expression(240, 120, shift=0, classes=("CN", "AD"))
    age = np.random.default_rng(1).normal(70, 5, 240) + 6 * (samples["label"] == "AD")
    table.iloc[:, :20] += 0.05 * age.to_numpy()[:, None] - 3.5
    run = train(table, samples.assign(age=age.round(1)), model="linear")
    assert auc(run) > 0.7
    assert abs(run.metrics["with_demographics"]["gain"]["mean"]) < 0.015


def test_cutoffs_deliver_their_aims_on_average_even_from_forty_cases():
    rng, y, reached = np.random.default_rng(0), np.arange(80) % 2, []
    for _ in range(400):
        p = np.where(y, rng.random(80) ** 0.5, rng.random(80))
        found = learn_cutoffs(np.column_stack([1 - p, p]), y, np.ones(80), Cutoffs(sensitivity=0.9))
        reached.append([1 - found["two_cutoffs"][1, 0] ** 2, found["two_cutoffs"][1, 1], found["specificity_90"][1, 0]])
        false, true, _ = roc_curve(y, p)
        called = p >= found["youden"][1, 0]
        assert called[y == 1].mean() - called[y == 0].mean() == pytest.approx((true - false).max())
    np.testing.assert_allclose(np.mean(reached, axis=0), [0.9, 0.95, 0.9], atol=0.007)


def test_one_markers_cutoffs_are_in_its_own_units_and_hold_for_new_people(train):
    table, new = (
        plasma(rows, seed, wild=0)[["sample_id", "label", "ptau217"]] for rows, seed in ((1600, 0), (3000, 1))
    )
    run = train(table, explain__prevalence={"AD": 0.2}, **LINEAR)
    rule = run.table("cutoffs").set_index("rule").loc["two_cutoffs"]
    assert (rule["class"], rule["marker"], rule["positive_side"]) == ("AD", "ptau217", "above")
    ill, value = new["label"] == "AD", new["ptau217"]
    delivered = [(value[ill] >= rule["lower_value"]).mean(), (value[~ill] < rule["upper_value"]).mean()]
    np.testing.assert_allclose([*delivered, rule["sensitivity"], rule["specificity"]], 0.95, atol=0.03)
    assert value.between(rule["lower_value"], rule["upper_value"]).mean() == pytest.approx(
        rule["intermediate"], abs=0.06
    )
    single = run.table("cutoffs").set_index("rule").loc["youden"]
    found, alarmed = 0.2 * single["sensitivity"], 0.8 * (1 - single["specificity"])
    assert single["ppv"] == pytest.approx(found / (found + alarmed), abs=0.02)


def test_a_linear_panel_of_a_chosen_size_follows_from_any_run(train, tmp_path):
    table, samples = expression(150, 400, shift=0.8, classes=("CN", "AD"))
    run = train(table, samples, resplits=4)
    sizes = run.table("panel_sizes").set_index("size")
    assert list(sizes.index) == [1, 2, 5, 10, 20, 50, 100]
    assert sizes.loc[1, "auc"] < sizes.loc[10, "auc"] - 0.1
    assert run.record["smallest_panel"] == sizes["within_noise"].idxmax() > 2
    five = staging.panel(run, 5, table, samples, out=tmp_path / "five", workers=1)
    assert auc(five) == pytest.approx(sizes.loc[5, "auc"])
    assert five.table("model/formula")["feature"].count() == 5
    assert staging.compare(run, five)["difference"][0] == pytest.approx(sizes.loc[5, "loss"])
    with pytest.raises(staging.InputError, match="whole number"):
        staging.panel(run, 0)


def test_conversion_scores_can_be_recomputed_and_risk_groups_convert_in_order(train):
    run = train(follow_up(0), **CONVERSION | LINEAR)
    held = run.predictions.groupby("resplit")
    again = [
        roc_auc_score(one["label"] == "converter", one["p_converter"], sample_weight=one["weight"]) for _, one in held
    ]
    assert np.mean(again) == pytest.approx(auc(run))
    everyone = pd.concat([run.predictions, run.table("predictions_censored")])
    assert len(everyone) == run.table("resplits")["held_out_rows"].sum() > len(run.predictions)
    groups = run.table("survival/groups")
    assert groups["observed_risk"].is_monotonic_increasing and groups["hazard_ratio"].iloc[-1] > 2
    people = everyone.groupby("sample_id")[["p_converter", "time", "event"]].mean()
    high = people.nlargest(groups["people"].iloc[-1], "p_converter")
    free = np.prod(
        [1 - (high.query("event == 1")["time"] == t).sum() / (high["time"] >= t).sum() for t in set(high["time"])]
    )
    assert run.table("survival/curves")["free"].iloc[-1] == pytest.approx(free)


def test_the_blend_reads_every_feature_sees_what_no_line_can_and_explains_its_main_ones(train):
    table, samples = expression(150, 2100, shift=0, classes=("CN", "AD"))
    ill = (samples["label"] == "AD").to_numpy()
    table.loc[ill, table.columns[:400]] = 7 + (table.loc[ill, table.columns[:400]] - 7) * 1.25
    run = train(table, samples, model="blend", model__params={"trees": 10}, resplits=1)
    assert auc(run) > 0.85 > 0.7 > run.metrics["baselines"]["ridge"]["auc"]["macro"]["mean"]
    first = run.predictions.iloc[0]
    found = staging.explain_sample(run, first["sample_id"])
    assert 300 <= len(found["contributions"]) <= 400
    assert found["probabilities"]["AD"] == pytest.approx(first["p_AD"], abs=1e-4)


def test_a_small_cohorts_networks_are_not_calibrated_on_rows_that_their_guide_saw():
    slopes, ill = [], np.arange(680) % 2
    for rng in map(np.random.default_rng, range(8)):
        table = pd.DataFrame(rng.normal(8, 1, (680, 15)) + 0.7 * np.outer(ill, np.arange(15) < 6)).add_prefix("m")
        module = staging.ClinicalDataModule(table.assign(label=np.array(["CN", "AD"])[ill]), split__test_size=600)
        [classifier] = fit_classifiers(Mlp(), [module])
        x, y = rows_of(module.test_dataloader())
        slopes.append(calibration_line(y == 1, classifier.probabilities(x)[:, 1], np.ones(600))["slope"])
    assert 0.8 < np.mean(slopes) < 1.25  # it is about 0.7 if they are
