import anndata
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import fisher_exact

from helpers import cohort_of, expression, small_download
from staging.genes import lists
from staging.genes.association import Association
from staging.genes.correlates import correlated_probes


def test_the_trend_test_and_effect_match_statsmodels_on_each_persons_mean():
    table, samples = expression(columns=20)
    table = table.iloc[:, :9]
    rng = np.random.default_rng(0)
    samples = samples.assign(
        age=rng.normal(70, 5, 90),
        batch=rng.choice(list("abc"), 90),
        bmi=rng.normal(size=90),
        subject_id=[f"p{n % 81:02d}" for n in range(90)],
    )
    found = Association(cohort_of(table, samples, data__covariates=["bmi"])).statistics().loc["g0000"]
    data = pd.get_dummies(table.join(samples), columns=["batch"], dtype=float)
    data = data.groupby(["subject_id", "label"]).mean().reset_index()
    data["stage"] = data["label"].map({"CN": 0, "MCI": 1, "AD": 2})
    trend, by_class = (
        smf.ols(f"g0000 ~ {term} + age + batch_b + batch_c + bmi", data).fit() for term in ("stage", "C(stage)")
    )
    contrast = by_class.t_test("C(stage)[T.2]")
    assert found["t"] == pytest.approx(
        trend.params["stage"] / trend.bse["stage"] * np.sqrt(trend.scale / by_class.scale), rel=0.02
    )
    assert found["log2_fold_change"] == pytest.approx(contrast.effect[0], rel=1e-4)
    assert found[["log2_fold_change_low", "log2_fold_change_high"]].tolist() == pytest.approx(
        contrast.conf_int()[0], rel=0.01
    )
    assert found["mean_MCI"] == pytest.approx(data.loc[data["stage"] == 1, "g0000"].mean())
    assert found["effect"] == pytest.approx(by_class.params["C(stage)[T.2]"] / np.sqrt(by_class.scale), rel=1e-4)


def test_the_rule_and_the_roll_up():
    columns = ["symbol", "t", "effect", "q", "shap_direction", "control"]
    probes = (
        pd.DataFrame(
            {
                "risk": ("A", 5, 0.5, 0.05, 1, False),
                "moderate": ("B", 5, 0.49, 0.01, np.nan, False),
                "down": ("", -5, -0.2, 0.01, -1, False),
                "weak": ("A", 2, 0.9, 0.051, 1, False),
                "contradicted": ("C", 5, 0.9, 0.01, -1, False),
                "control": ("", 5, 0.9, 0.01, 1, True),
                "up": ("D", 5, 0.9, 0.01, 1, False),
                "against": ("D", -5, -0.9, 0.01, -1, False),
                "shared": ("A || E", -5, -0.9, 0.01, -1, False),
            },
            columns,
        )
        .T.infer_objects()
        .rename_axis("feature")
    )
    found = lists.categorise(probes.assign(selection_frequency=0.0))
    assert found["category"].tolist() == [
        "risk",
        "moderate_risk",
        "suppressor",
        "unsupported",
        "risk",
        "unsupported",
        "risk",
        "suppressor",
        "suppressor",
    ]
    assert found.index[lists.model_verdicts(found) == "contradicts"].tolist() == ["contradicted"]
    assert lists.roll_up(found, found).set_index("symbol")["category"].to_dict() == {
        "A": "risk",
        "B": "moderate_risk",
        "down": "suppressor",
        "C": "risk",
        "D": "conflicting",
        "E": "suppressor",
    }


def test_enrichment_is_fishers_test_over_the_measured_genes():
    background = [f"G{number}" for number in range(100)]
    found = lists.enrichment({"up": background[:10]}, {"path": [*background[4:24], "UNMEASURED"]}, background)
    assert found["p"][0] == pytest.approx(fisher_exact([[6, 4], [14, 76]], alternative="greater").pvalue)


def test_listed_probes_are_the_planted_ones(simulated_run):
    truth = pd.read_csv(small_download() / "truth_probes.csv", index_col=0)
    ranked = simulated_run.table("genes/ranked").set_index("feature").join(truth["shift"])
    listed = ranked[ranked["category"].isin(lists.CATEGORIES)]
    assert (np.where(listed["category"] == "suppressor", -1, 1) * listed["shift"] > 0).mean() >= 0.85
    strong = truth.index[truth["role"] == "strong"]
    assert strong.isin(listed.index).sum() >= 5
    assert strong.isin(simulated_run.table("genes/all_probes").nsmallest(15, "p")["feature"]).sum() >= 10
    assert listed["p"].is_monotonic_increasing
    assert set(simulated_run.table("panels")["feature"]) <= set(ranked.index)
    risk = (simulated_run.path / "genes" / "ad_risk.txt").read_text().split()
    assert listed.loc[listed["category"] == "risk", "symbol"].iloc[0] in risk
    assert len(simulated_run.table("genes/all_probes")) == 2500


def test_a_gene_that_only_counts_cells_is_seen_through(train, tmp_path):
    table, samples = expression(240, 60)
    rng = np.random.default_rng(1)
    neutrophils = rng.normal(size=240) + np.arange(240) % 3
    for name in ("FCGR3B", "CSF3R", "CXCR1", "CXCR2", "BYSTANDER"):
        table[name] = 7 + neutrophils + rng.normal(0, 0.5 if name == "BYSTANDER" else 0.1, 240)
    (pathways := tmp_path / "pathways.gmt").write_text("granules\tx\tfcgr3b\tCSF3R\tCXCR1\tCXCR2\tg0030\n")
    annotated = anndata.AnnData(table.to_numpy(), samples, pd.DataFrame({"symbol": table.columns}, table.columns))
    run = train(annotated, data__tissue="whole blood", explain__pathways=pathways)
    ranked = run.table("genes/ranked").set_index("feature")
    assert ranked.loc["BYSTANDER", "q"] < 1e-6 < 0.05 < ranked.loc["BYSTANDER", "q_cell_adjusted"]
    assert ranked.loc["g0000", "q_cell_adjusted"] < 1e-6
    assert "CSF3R (" in ranked.loc["FCGR3B", "stand_ins"]
    assert run.table("genes/enrichment").iloc[0][["list", "overlap"]].tolist() == ["ad_risk", 4]
    assert run.table("genes/rank_enrichment").iloc[0][["in_pathway", "direction"]].tolist() == [5, "up"]


def test_classes_with_no_order_get_markers_and_no_direction(train):
    run = train(*expression(classes=("x", "y", "z")))
    assert set(run.table("genes/ranked")["category"]) == {"unsupported"}
    markers = run.table("genes/class_markers").set_index(["class", "feature"])["effect"]
    assert markers["z", "g0000"] > 0 > markers["x", "g0000"]
    assert "data.classes" in run.record["genes"]["explanation"]


def test_a_hidden_factor_goes_to_the_broad_shift_and_is_described(train):
    table, samples = expression(120, 600, classes=("CN", "AD"), shift=1.5)
    rng = np.random.default_rng(1)
    factor = rng.normal(size=120) + np.arange(120) % 2
    table += 0.3 * np.outer(factor, rng.normal(size=600))
    names = ("FCGR3B", "CSF3R", "CXCR1", "CXCR2")
    table = table.assign(**{name: 7 + factor + rng.normal(0, 0.1, 120) for name in names})
    annotated = anndata.AnnData(table.to_numpy(), samples, pd.DataFrame({"symbol": table.columns}, table.columns))
    runs = [train(annotated, data__tissue="blood", seed=seed, resplits=1) for seed in (0, 1)]
    found, again = ({path.stem: path.read_text().split() for path in run.path.glob("genes/*.txt")} for run in runs)
    assert found == again
    assert set(found["ad_risk"] + found["ad_suppressor"]) >= set(table.columns[:10])
    assert len(found["ad_risk"] + found["ad_moderate_risk"] + found["ad_suppressor"]) <= 12
    assert len(found["broad_shift"]) > 200
    assert "follows neutrophil" in runs[0].record["genes"]["shift"]


def test_too_few_features_for_factors_is_said(train):
    assert "cannot be estimated" in train(*expression(columns=50), resplits=1).record["genes"]["shift"]


@pytest.mark.parametrize("rows", [90, 330])
def test_correlated_probes_are_those_of_the_whole_correlation_matrix(rows):
    table, samples = expression(rows, 2500, shift=0)
    rng, values = np.random.default_rng(1), table.to_numpy(copy=True)
    values[:, -200:] = values[:, :200] + rng.normal(size=(rows, 200)) * np.linspace(0.25, 0.35, 200)
    batch = np.arange(rows) // 30
    values += rng.normal(size=(batch.max() + 1, 2500))[batch]
    table = pd.DataFrame(values, table.index, table.columns)
    found = correlated_probes(Association(cohort_of(table, samples.assign(batch=batch))), table.columns[:200])
    within = table - table.groupby(batch).transform("mean")
    r = np.corrcoef(within.T)[np.arange(200), np.arange(2300, 2500)]
    expected = {f"g{at:04d}": f"g{2300 + at} ({r[at]:.2f})" for at in np.flatnonzero(r >= 0.7)}
    assert found.to_dict() == expected
    assert 50 < len(expected) < 150
