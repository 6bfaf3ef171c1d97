"""Which class is the affected one, and that a class's name changes no score."""

import numpy as np
import pytest

import staging
from helpers import advice, cohort_of, expression, markers
from staging.report import summary

PAIRS = [
    *[("control", "case"), ("healthy", "cancer"), ("stable", "converter"), ("A-", "A+"), ("low", "high")],
    *[("negative", "positive"), ("tau_neg", "tau_pos"), ("MCI-NC", "MCI-C"), ("sMCI", "pMCI"), ("0", "1")],
    *[("non-demented", "PD"), ("event_free", "event"), ("no stroke", "stroke"), ("Normal", "Adenoma"), ("No", "Yes")],
]


@pytest.mark.parametrize("pair", PAIRS, ids="/".join)
@pytest.mark.parametrize("step", [1, -1])
def test_the_affected_class_of_a_usual_pair_is_positive(pair, step):
    cohort = cohort_of(markers(20, classes=pair[::step]), modality="clinical")
    assert (cohort.classes, cohort.ordered) == (list(pair), True)


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (("CN", "MCI", "AD"), ["AD", "CN"], ["CN", "AD"]),
        (("CN", "EMCI", "LMCI"), ["LMCI", "CN", "EMCI"], ["CN", "EMCI", "LMCI"]),
        (("CN", "FTD", "AD"), ["AD", "FTD", "CN"], ["CN", "FTD", "AD"]),
        (("case", "control"), ["case", "control"], ["control", "case"]),
        (("low", "high"), ["high", "low"], ["high", "low"]),
    ],
)
def test_known_stages_keep_their_order_however_they_are_given(labels, given, expected):
    assert cohort_of(markers(30, classes=labels), modality="clinical", data__classes=given).classes == expected


def test_following_the_advice_on_a_small_class_keeps_risk_genes_as_risk_genes(train):
    table, samples = expression(63, 60, shift=2, classes=("CN", "AD"))
    samples.iloc[:3, 0] = "FTD"
    run = train(table, samples, model="lda", resplits=1, **advice("'FTD' has 3", cohort_of, table, samples))
    category = run.table("genes/ranked").set_index("feature")["category"]
    assert (category["g0000"], category["g0005"]) == ("risk", "suppressor")


def test_leaving_out_a_small_class_gives_the_others_no_order():
    table = markers(42, classes=("pear", "apple"))
    table.loc[:1, "label"] = "fig"
    assert not cohort_of(table, modality="clinical", **advice("'fig'", cohort_of, table, modality="clinical")).ordered


def test_a_usual_pair_gets_gene_lists_and_predictive_values_for_the_affected(train):
    run = train(*expression(classes=("control", "case"), shift=2), model="lda", explain__prevalence={"case": 0.03})
    assert "g0000" in (run.path / "genes" / "ad_risk.txt").read_text()
    assert summary.predictive_value_table(run)[["Class", "Prevalence"]].iloc[1].tolist() == ["case", "3.0% (assumed)"]


def test_with_no_known_order_both_classes_are_reported(train):
    run = train(markers(classes=("pear", "apple")), modality="clinical", model="lda")
    assert set(summary.predictive_value_table(run)["Class"]) == set(run.positive_classes) == {"pear", "apple"}


@pytest.mark.parametrize("names", [("macro", "micro", "a_vs_b"), ("p", "direction", "after"), ("NA", "test", "zebra")])
def test_a_class_scores_the_same_under_any_name(names, train, tmp_path):
    runs = []
    for number, classes in enumerate([("pear", "apple", "fig"), names]):
        markers(classes=classes).to_csv(path := tmp_path / f"{number}.csv", index=False)
        options = {"modality": "clinical", "model": "lda", "data": "table", "data__path": path}
        runs.append(train(**options, data__keep=["NA"]))
    usual, renamed = runs
    assert renamed.classes == list(names)
    assert renamed.metrics["auc"]["macro"] == usual.metrics["auc"]["macro"]
    assert summary.class_scores(renamed).iloc[:, 1:].equals(summary.class_scores(usual).iloc[:, 1:])
    assert list(summary.overall_scores(renamed).values()) == list(summary.overall_scores(usual).values())
    assert summary.survivors(renamed).equals(summary.survivors(usual))
    assert renamed.table("cohort_table")["p"].equals(usual.table("cohort_table")["p"])
    assert renamed.table("explain/features")["mean_abs_shap"].equals(usual.table("explain/features")["mean_abs_shap"])


def test_na_is_a_class_or_a_gap_as_the_other_labels_show_and_otherwise_a_question(tmp_path):
    def classes(*labels, **options):
        markers(60, classes=labels).to_csv(path := tmp_path / "table.csv", index=False)
        return staging.inspect(modality="clinical", data="table", data__path=path, **options).cohort.classes

    assert classes("NA", "PD") == ["NA", "PD"]
    assert classes("CN", "NA", "AD") == ["CN", "AD"]
    advised = advice("20 samples have the label NA", classes, "pear", "NA", "fig")
    assert [len(classes("pear", "NA", "fig", **{name: value})) for name, value in advised.items()] == [3, 2]


def test_numbered_classes_keep_the_order_of_their_numbers():
    assert cohort_of(markers(classes=np.array([10, 2, 1])), modality="clinical").classes == ["1", "2", "10"]
