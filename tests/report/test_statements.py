"""What the results say is true of what was computed, and what is shared tells of nobody."""

import base64
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import staging
from helpers import CONVERSION, followed, markers
from staging import InputError
from staging.core import storage
from staging.evaluation.comparison import Cell, mixed_effects
from staging.evaluation.intervals import Scores
from staging.evaluation.metrics import MACRO_AUC
from staging.report import summary
from staging.report.methods import methods_paragraph

CLINICAL = {"modality": "clinical", "model": "lda"}


def test_conversion_counts_people_and_says_what_is_weighted(train):
    run = train(followed(), **CONVERSION, model="lda")
    total = sum(cell["mean"] for row in run.metrics["confusion"].values() for cell in row.values())
    assert total == pytest.approx(len(run.predictions) / 3)
    assert "weighted for censoring" in summary.predictive_value_table(run)["Prevalence"][0]


def test_subgroups_count_the_people_scored_and_keep_the_binomial_limit(train):
    table = markers(100).assign(strong=lambda t: t["strong"] + 5 * (t["label"] == "AD"))
    run = train(table, **CLINICAL, resplits=1)
    women = run.table("subgroups").set_index("level").loc["female"]
    scored = run.predictions["sample_id"].isin(table.loc[table["sex"] == "Female", "sample_id"]).sum()
    assert (women["people"], women["mean"]) == (scored, 1)
    assert women["low"] <= binomtest(scored, scored).proportion_ci().low


def test_resplits_that_happen_to_agree_leave_the_interval_as_wide_as_the_people_allow():
    name, people = ("specificity", "AD"), {"CN": 12, "AD": 10}
    found = Scores({name: np.full(2, 10 / 12)}, 0.5, None, people).estimate(name)
    wilson = binomtest(10, 12).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx((wilson.low, wilson.high))
    ours, theirs = (Scores({MACRO_AUC: np.full(3, value)}, 0.5, None, people) for value in (0.55, 0.5))
    assert ours.gain(theirs, MACRO_AUC)["low"] < 0


@pytest.mark.parametrize(
    ("mean", "low", "high", "words"),
    [
        (0.86, 0.45, 1, "too uncertain to tell"),
        (0.51, 0.2, 0.82, "too uncertain"),
        (0.51, 0.45, 0.57, "no better than"),
    ],
)
def test_a_wide_interval_is_not_called_chance(mean, low, high, words, train):
    run = train(markers(), **CLINICAL, resplits=1)
    run.metrics["auc"]["macro"] = {"mean": mean, "low": low, "high": high}
    assert words in " ".join(summary.verdict(run))


def test_groups_that_only_occur_together_are_named_together():
    rng = np.random.default_rng(0)
    cells = {
        Cell("", groups, "lda", "none"): Scores(
            {MACRO_AUC: 0.6 + 0.05 * len(groups) + rng.normal(0, 0.002, 20)}, 0.3, None
        )
        for groups in [("base",), ("base", "a", "b"), ("base", "c")]
    }
    found = mixed_effects(cells).set_index("group")["effect"].to_dict()
    assert found == pytest.approx({"a + b": 0.1, "c": 0.05}, abs=0.005)


def test_the_shap_bars_are_as_long_as_the_tables_values(simulated_run):
    longest = simulated_run.figure("shap_importance").axes[0].dataLim.x1
    assert longest == pytest.approx(simulated_run.table("explain/features")["mean_abs_shap"].max())


def test_the_methods_tell_of_pooling_components_and_the_comparison(train):
    groups = {"pc": {"markers": ["weak", "noise", "age"], "components": 2}}
    options = {"split": {"scheme": "kfold", "folds": 3}, "groups": groups, "compare__groups": ["pc", "strong"]}
    text = methods_paragraph(train(markers(), **CLINICAL, **options, resplits=1))
    assert "pooled predictions of all folds" in text and "means over" not in text and "1 repeats" not in text
    assert "2 principal components" in text and "compared 3 marker sets" in text


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A clinical run in which a few people stand out."""
    table = markers(120)
    table = table.assign(
        carer=np.resize(["none", "none", "child", "child"], 120),
        rare_test=np.r_[41.25, 3.5, 1.5, 2.5, 4.5, [np.nan] * 115],
        stroke=(np.arange(120) == 7) * 1,
        ethnicity=np.where(np.arange(120) < 2, "Faroese", np.resize(["a", "a", "b", "b"], 120)),
    )
    table.loc[[4, 5, 9], "carer"] = "wife Hildegard"
    table.loc[11, "label"] = "CN to AD"
    options = {"model": "bayesian_network", "selection": "none", "explain__network_bootstraps": 2}
    return staging.train(
        table, modality="clinical", resplits=2, workers=1, **options, out=tmp_path_factory.mktemp("own") / "run"
    )


@pytest.mark.parametrize("stored_table", [True, False])
def test_an_export_of_a_clinical_run_has_no_small_cell_and_no_rare_category(private, stored_table, tmp_path):
    shutil.copytree(private.path, copy := tmp_path / "run")
    if not stored_table:  # as in format 1
        (copy / "cohort_table_shareable.csv").unlink()
        storage.write_json(copy / "run.json", private.record | {"files": {}})
    folder = staging.share(copy, tmp_path / "public").parent
    text = "".join(path.read_text() for path in folder.rglob("*.*") if path.suffix != ".png")
    text += "".join(base64.b64decode(image).decode() for image in re.findall(r'svg\+xml;base64,([^"]+)"', text))
    assert "Hildegard" in (private.path / "report.html").read_text()
    assert not re.search("Hildegard|Faroese|CN to AD", text)
    assert "fewer than five</td>" in text
    table = storage.read_csv(folder / "cohort_table.csv").set_index("variable")
    assert not table.index.str.match("rare_test|stroke").any()
    for name in ("CN", "AD"):
        counts = table[name].str.extract(r"^(\d+) \(\d+%\)")[0].dropna().astype(int)
        assert counts.min() >= 5
        shown = counts.groupby(counts.index.str.partition(":").get_level_values(0)).sum()
        assert (shown == int(table.at["people", name])).all(), "a hidden cell would follow by subtraction"
    assert not {"people", "samples"} & set(storage.read_csv(folder / "subgroups.csv"))
    confusion = storage.read_json(folder / "metrics.json").get("confusion", {})
    assert min((cell["mean"] for row in confusion.values() for cell in row.values()), default=5) >= 5


@pytest.mark.parametrize("name", ["run.json", "metrics.json", "predictions.csv", "config.yaml", "model/model.json"])
def test_a_file_that_was_cut_short_is_named(name, private, tmp_path):
    shutil.copytree(private.path, copy := tmp_path / "run")
    lines = (copy / name).read_text().splitlines(keepends=True)
    (copy / name).write_text("".join(lines[: len(lines) // 2]))
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        staging.predict(copy, markers(3)) if "model" in name else staging.redraw(copy)


def test_a_table_that_does_not_exist_is_an_error(private):
    with pytest.raises(InputError, match="no table 'volcano'"):
        private.table("volcano")
    pd.testing.assert_frame_equal(private.table("predictions"), private.predictions)
