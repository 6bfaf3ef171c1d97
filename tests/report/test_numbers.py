"""What the report computes for itself, against independent references."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest, kruskal
from sklearn.decomposition import PCA

from helpers import cohort_of, expression, markers, shifted
from staging.evaluation import curves
from staging.evaluation.cohort_table import cohort_table
from staging.genes import overview
from staging.genes.association import Association
from staging.report import summary
from staging.report.grid import grid_scores
from staging.report.methods import methods_paragraph
from staging.report.references import cited


@given(people=st.integers(1, 30), gaps=st.floats(0, 0.9), seed=st.integers(0, 99))
def test_distributions_are_those_of_pandas(people, gaps, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((8, people)) < gaps, np.nan, rng.normal(12, 1, (8, people)).round(1)).astype(
        np.float32
    )
    found, frame = overview.summarise(values), pd.DataFrame(values.T, dtype=float)
    np.testing.assert_array_equal(found["measured"], frame.count())
    np.testing.assert_allclose(found["sd"], frame.std(), atol=1e-4)
    for percent in overview.PERCENTILES:
        np.testing.assert_allclose(found[f"p{percent}"], frame.quantile(percent / 100), atol=1e-5)


def test_components_are_scikit_learns_and_correction_removes_the_batch():
    table, samples = expression()
    samples = samples.assign(batch=np.resize(list("aabb"), 90))
    association = Association(cohort_of(shifted(table, samples["batch"], 0.3), samples))
    found = overview.components(association, np.ones(400))
    before, after = (found[found["stage"] == stage] for stage in ("before", "after"))
    reference = PCA(2, svd_solver="full").fit(values := association.values(slice(None)))
    np.testing.assert_allclose(before[["pc1", "pc2"]].abs(), np.abs(reference.transform(values)), atol=1e-2)
    assert before["pc1_share"].iloc[0] == pytest.approx(reference.explained_variance_ratio_[0], rel=1e-3)
    assert np.ptp(before.groupby("batch")["pc1"].mean()) > 5 > 1e-3 > np.ptp(after.groupby("batch")["pc1"].mean())


def test_calibration_intervals_count_a_person_once():
    rng = np.random.default_rng(0)
    risk, people = rng.normal(size=150), np.repeat(np.arange(150), 4)
    ill, predicted = (rng.random(150) < expit(risk))[people], expit(risk[people] + rng.normal(0, 0.3, 600))
    found, clusters = (
        curves.calibration_errors(ill, predicted, np.ones(600), people),
        {"groups": people, "use_correction": False},
    )
    slope = sm.GLM(ill, sm.add_constant(logit(predicted)), sm.families.Binomial())
    intercept = sm.GLM(ill, np.ones(600), sm.families.Binomial(), offset=logit(predicted))
    errors = [model.fit(cov_type="cluster", cov_kwds=clusters).bse[-1] for model in (slope, intercept)]
    assert list(found.values()) == pytest.approx(errors, rel=1e-4)
    wilson = binomtest(int(ill.sum()) // 4, 150).proportion_ci(method="wilson")
    assert curves.reliability(ill, predicted, np.ones(600), people, 1)[2:, 0] == pytest.approx(tuple(wilson))


def test_a_skewed_variable_has_its_median_and_a_rank_test_unless_shared():
    table = markers().assign(noise=lambda found: np.exp((found["noise"] - 50) / 5).round(1))
    cohort, groups = cohort_of(table, modality="clinical"), table.groupby("label")["noise"]
    row = cohort_table(cohort, ["noise", "strong"]).set_index("variable")
    assert row.at["noise", "AD"] == "{:.3g} [{:.3g} to {:.3g}]".format(*groups.quantile([0.5, 0.25, 0.75])["AD"])
    assert row.at["noise", "p"] == pytest.approx(kruskal(*(part for _, part in groups)).pvalue)
    assert row.at["strong", "test"] == "t test"
    assert "[" not in cohort_table(cohort, ["noise"], shareable=True).to_csv()


def test_a_comparison_names_the_best_its_lead_and_the_headline(train):
    compare = {"base": ["weak"], "groups": ["noise", "strong"], "models": ["lda", "cart"]}
    run = train(markers(), modality="clinical", model="cart", selection="none", compare=compare)
    aucs = run.table("comparison/grid").set_index(["markers", "model"])["auc"].sort_values(ascending=False)
    (best, model), words = aucs.index[0], " ".join(summary.verdict(run))
    assert f"Best of the 8 compared: linear discriminant on {best}, with AUC {aucs.iloc[0]:.3f}" in words
    assert re.search(
        rf"over the next, [^,]+, is \+{aucs.iloc[0] - aucs.iloc[1]:.3f} \(-.*?\), which may be chance", words
    )
    assert f"over the base, linear discriminant on weak, is {aucs.iloc[0] - aucs['weak', model]:+.3f} (+" in words
    place = aucs.index.get_loc(("weak + noise + strong", "cart"))
    assert f"ranked {place + 1}: classification tree on weak + noise + strong" in words and "optimistic" in words
    headline = grid_scores(run).query("Note == 'headline'")["ROC AUC"].item()
    assert summary.headline(run) == f"Macro AUC is {headline}."
    assert list(run.table("subgroups").query("variable == 'age'")["level"]) == ["under 70", "70 to 79", "80 or more"]
    assert re.search(r"The classifier was a classification tree[^.]*\[1\]\.", methods_paragraph(run))


def test_a_work_is_cited_once_and_in_order():
    paragraphs, works = cited(["A lasso, then XGBoost at 0.5. XGBoost again.", "The shape. SHAP values."])
    assert paragraphs == ["A lasso, then XGBoost at 0.5 [1, 2]. XGBoost again.", "The shape. SHAP values [3]."]
    assert [work.split()[0] for work in works] == ["Tibshirani", "Chen", "Lundberg"]


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("1 samples lack values.", "1 sample lacks values."),
        ("It chose a median of 1 features.", "It chose a median of 1 feature."),
        ("21 samples and 0.1 years and 2,001 probes.", "21 samples and 0.1 years and 2,001 probes."),
    ],
)
def test_one_thing_is_singular(stored, shown):
    assert summary.prose(stored) == shown
