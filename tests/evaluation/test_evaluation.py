import anndata
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn import metrics

import staging
from helpers import SMALL, expression, markers
from staging.core.statistics import Regression, differs_by_class, nogueira_stability
from staging.data.cohort import Cohort, Features, Origin
from staging.evaluation import curves
from staging.evaluation.comparison import Cell, mixed_effects
from staging.evaluation.intervals import HeldOut, Scores, score
from staging.evaluation.metrics import MACRO_AUC, all_metrics, concordance


@given(count=st.integers(2, 4), seed=st.integers(0, 999))
def test_metrics_match_scikit_learn_with_ties_and_weights(count, seed):
    rng = np.random.default_rng(seed)
    y, weights, names = np.arange(40) % count, rng.uniform(0.5, 2, 40), list("abcd")[:count]
    p = rng.integers(1, 5, (40, count)).astype(float)
    p /= p.sum(axis=1, keepdims=True)
    predicted, truth, weighted = p.argmax(axis=1), np.eye(count)[y], {"sample_weight": weights}
    pair = y < 2
    expected = {
        ("auc", "macro"): metrics.roc_auc_score(truth, p, **weighted),
        ("auc", "micro"): metrics.roc_auc_score(truth, p, average="micro", **weighted),
        ("auc", "b_vs_a"): metrics.roc_auc_score(
            y[pair], p[pair, 1] / p[pair, :2].sum(axis=1), sample_weight=weights[pair]
        ),
        ("pr_auc", "macro"): metrics.average_precision_score(truth, p, **weighted),
        **{
            (f"f1_{kind}",): metrics.f1_score(y, predicted, average=kind, **weighted)
            for kind in ("micro", "macro", "weighted")
        },
        ("balanced_accuracy",): metrics.balanced_accuracy_score(y, predicted, **weighted),
        ("specificity", "a"): metrics.recall_score(y != 0, predicted != 0, **weighted),
        ("confusion", "a", "b"): metrics.confusion_matrix(y, predicted, **weighted)[0, 1],
        ("brier",): metrics.brier_score_loss(y, p, **weighted),
    }
    found = all_metrics(y, p, predicted, weights[None], names)
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_concordance_by_hand():
    # Comparable pairs: (0,1) (0,2) (0,3) (2,3); the last is tied and the second is wrong.
    found = concordance(
        np.array([1, 2, 3, 4.0]), np.array([1, 0, 1, 0], bool), np.array([0.5, 0.1, 0.6, 0.6]), np.ones((1, 4))
    )
    assert found[0] == pytest.approx((1 + 0 + 0 + 0.5) / 4)


def test_the_interval_is_the_t_interval_widened_by_nadeau_and_bengio():
    values = np.random.default_rng(0).normal(0.7, 0.02, 20)
    plain = stats.ttest_1samp(values, 0).confidence_interval()
    found = Scores({MACRO_AUC: values}, 0.35 / 0.65, None).estimate(MACRO_AUC)
    assert found["high"] - found["low"] == pytest.approx((plain.high - plain.low) * np.sqrt(1 + 20 * 0.35 / 0.65))


def test_a_perfect_score_on_few_people_keeps_an_exact_binomial_bound():
    found = Scores({MACRO_AUC: np.ones(20)}, 0.5, None, {"CN": 10, "AD": 10}).estimate(MACRO_AUC)
    assert found["low"] == pytest.approx(stats.binomtest(20, 20).proportion_ci().low, abs=0.02)
    assert found["low"] <= stats.binomtest(20, 20).proportion_ci().low


def test_regression_and_calibration_match_statsmodels():
    rng = np.random.default_rng(0)
    adjusted, tested, response = (
        sm.add_constant(rng.normal(size=(80, 2))),
        rng.normal(size=(80, 1)),
        rng.normal(size=80),
    )
    found = Regression(np.hstack([adjusted, adjusted[:, 1:2]]), tested).fit(response[:, None])
    reference = sm.OLS(response, np.hstack([adjusted, tested])).fit()
    assert [found[name][0] for name in ("slope", "error", "p")] == pytest.approx(
        [reference.params[-1], reference.bse[-1], reference.pvalues[-1]]
    )
    positive, odds = response + tested[:, 0] > 0, tested[:, 0]
    line = curves.calibration_line(positive, 1 / (1 + np.exp(-odds)), np.ones(80))
    assert line["slope"] == pytest.approx(sm.Logit(positive, sm.add_constant(odds)).fit(disp=0).params[1])
    assert line["intercept"] == pytest.approx(sm.Logit(positive, np.ones(80), offset=odds).fit(disp=0).params[0])
    y = np.arange(80) % 3
    assert differs_by_class(pd.Series(response), y)[1] == pytest.approx(
        stats.f_oneway(*(response[y == k] for k in range(3))).pvalue
    )


def test_net_benefit_predictive_values_and_stability_by_hand():
    benefit = curves.net_benefit(
        np.array([1, 1, 0, 0], bool), np.array([0.9, 0.1, 0.5, 0.1]), np.ones(4), np.array([0.2])
    )
    assert benefit[0] == pytest.approx(1 / 4 - 1 / 4 * 0.25)
    assert curves.predictive_values(0.9, 0.8, 0.1) == pytest.approx((9 / 27, 72 / 73))
    assert nogueira_stability(np.full(10, 20), 20, 1000) == 1
    random = np.random.default_rng(0).random((20, 1000)) < 0.05
    assert nogueira_stability(random.sum(axis=0), 20, 1000) == pytest.approx(0, abs=0.01)


def test_the_mixed_model_recovers_planted_effects():
    rng = np.random.default_rng(0)
    luck, effects = rng.normal(0, 0.05, 20), {"a": 0.1, "b": 0.02}
    cells = {
        Cell("", groups, "lda", "none"): Scores(
            {MACRO_AUC: 0.6 + sum(map(effects.get, groups)) + luck + rng.normal(0, 0.005, 20)}, 0.3, None
        )
        for groups in [("a",), ("b",), ("a", "b")]
    }
    assert mixed_effects(cells).set_index("group")["effect"].to_dict() == pytest.approx(effects, abs=0.005)


def findings(*arguments, **options):
    return {finding.check: finding for finding in staging.inspect(*arguments, **options).findings}


def test_clean_data_has_no_findings(genes):
    assert findings(*genes) == {}
    assert findings(markers(), modality="clinical") == {}
    assert set(findings(**SMALL)) <= {"confounding"}


def test_duplicates_are_found_and_count_as_one_person(genes):
    table, samples = genes
    table.iloc[3] = table.iloc[0] + np.random.default_rng(0).normal(0, 0.08, 400)
    inspection = staging.inspect(table, samples)
    assert inspection.findings[0].samples == ["s0x000 = s0x003"]
    assert inspection.cohort.people[0] == inspection.cohort.people[3]


def test_the_other_checks():
    table, samples = expression(classes=("CN",) * 6 + ("MCI",) * 3 + ("AD",), shift=0)
    male = np.arange(90) % 4 == 0
    samples = samples.assign(batch=samples["label"], sex=np.where(male, "M", "F"))
    male[1] = True
    table = table.assign(XIST=table["g0020"] - 4 * male, RPS4Y1=table["g0021"] + 4 * male)
    table.iloc[5, :400] += np.random.default_rng(0).normal(0, 1, 400)
    table.iloc[7, :300] = np.nan
    symbols = pd.DataFrame({"symbol": table.columns}, table.columns)
    found = findings(anndata.AnnData(table.to_numpy(), samples, symbols))
    assert "confounded with batch" in found["confounding"].message
    assert "Class AD has only 9" in found["small class"].message
    assert [found[check].samples for check in ("sex", "outliers", "missingness")] == [
        ["s0x001"],
        ["s0x005"],
        ["s0x007"],
    ]


def test_intervals_of_pooled_folds_cover_chance_on_noise():
    y, covered = np.resize([0, 0, 1], 60), {True: 0, False: 0}
    samples = pd.DataFrame({"subject_id": range(60), "label": np.array(["CN", "AD"])[y]})
    cohort = Cohort(Features.from_columns(samples[[]]), samples, Origin(""), ["CN", "AD"])
    for seed in range(100):
        x, fold, risk = np.random.default_rng(seed).normal(size=(60, 10)), np.arange(60) % 10, np.zeros(60)
        for number in range(10):
            known = fold != number
            risk[~known] = expit(x[~known] @ (x[known].T @ (y[known] - y[known].mean())) / 60)
        for crossed in covered:
            held = HeldOut(np.zeros(60), np.arange(60), np.c_[1 - risk, risk], (risk > 0.5).astype(int), crossed)
            found = score(held, cohort, np.ones(60), None, seed).estimate(MACRO_AUC)
            covered[crossed] += found["low"] <= 0.5 <= found["high"]
    assert covered[False] < 90 < covered[True]
