"""Columns that are no measurement, and codes for unknown."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import staging
from helpers import CONVERSION, advice, cohort_of, expression, followed, markers, noise, shifted
from staging.data.files.names import plain


@pytest.mark.parametrize(
    ("column", "problem"),
    [
        (lambda t: (t["time"] * 12).round(), "restates the follow-up time"),
        (lambda t: np.log(t["time"]), "restates the follow-up time"),
        (lambda t: t["age"] + t["time"], "restates the follow-up time"),
        (lambda t: (t["age"] + t["time"]).round().where(t["event"] == 1), "filled in for one outcome"),
        (lambda t: (t["age"] + t["time"]).round() * t["event"], "filled in for one outcome"),
        (lambda t: t["event"].map({0: "no", 1: "yes"}), "copy of the label"),
    ],
)
def test_a_column_that_tells_the_future_stops_the_run_and_both_options_work(column, problem):
    table = followed().assign(extra=column)
    advised = advice(f"'extra' .*{problem}", cohort_of, table, **CONVERSION)
    kept = [len(cohort_of(table, **CONVERSION, **{name: value}).features.names) for name, value in advised.items()]
    assert kept == [7, 8]


def test_a_strong_prognostic_marker_with_gaps_is_no_leak():
    table = followed()
    strong = (np.log(table["time"]) + np.random.default_rng(1).normal(0, 0.9, 200)).mask(np.arange(200) % 3 == 0)
    assert "strong" in cohort_of(table.assign(strong=strong), **CONVERSION).features.names


def test_a_column_filled_in_for_patients_alone_stops_staging():
    table = markers().assign(duration=lambda t: t["noise"].where(t["label"] == "AD"))
    assert advice("filled in for one outcome", cohort_of, table, modality="clinical")["data.exclude"] == ["duration"]


@pytest.mark.parametrize("name", ["X", "...1", "Unnamed: 0.1"])
@pytest.mark.parametrize("modality", ["genes", "clinical"])
def test_row_numbers_with_gaps_are_left_out_with_a_note(name, modality, tmp_path):
    table = noise(120, 10).assign(label=np.repeat(["CN", "AD"], 60)).reset_index()
    table.insert(0, name, np.cumsum(np.random.default_rng(0).integers(1, 4, 120)))
    table.to_csv(path := tmp_path / "table.csv", index=False)
    cohort = cohort_of(data="table", data__path=path, modality=modality)
    assert len(cohort.features.names) == 10
    assert name in cohort.origin.notes[0]


def test_clinical_scores_among_genes_are_no_genes_unless_kept():
    rng, (table, samples) = np.random.default_rng(0), expression(40, 150, shift=0, classes=("CN", "AD"))
    ill = (samples["label"] == "AD").to_numpy()
    scores = {"q1": 28 - 9 * ill + rng.integers(-2, 3, 40), "q2": 3 * ill + rng.integers(0, 4, 40)}
    table = samples.assign(**scores, q3=rng.uniform(2, 20, 40).round(1)).join(table.round(2))
    cohort = cohort_of(table)
    assert cohort.features.gene_count == 150 and "q1, q2, q3" in cohort.origin.notes[0]
    assert cohort_of(table, data__keep=["q3"]).features.gene_count == 151
    assert cohort_of(table, modality="fusion").features.markers == ["q1", "q2", "q3"]


def test_clinical_scores_among_counts_are_no_genes():
    rng, table = np.random.default_rng(0), noise(40, 150)
    counts = table * 0 + rng.poisson(np.geomspace(2, 500, 150), table.shape)
    table = counts.assign(
        MMSE=rng.integers(10, 31, 40), delay=rng.uniform(2, 20, 40), label=np.resize(["CN", "AD"], 40)
    )
    assert cohort_of(table).features.gene_count == 150


def test_logs_of_small_counts_are_genes_although_they_are_round():
    rng, table = np.random.default_rng(0), noise(40, 300)
    logs = table * 0 + np.log2(1 + rng.poisson(np.geomspace(0.2, 500, 300), table.shape))
    assert cohort_of(logs.assign(label=np.resize(["CN", "AD"], 40))).features.gene_count == 300


def coded():
    rng, table = np.random.default_rng(0), markers(120)[["sample_id", "label"]]
    columns = {"years": (60, 99), "school": (8, 21), "recall": (0, 31), "trail": (30, 240), "pressure": (60, 100)}
    table = table.assign(**{name: rng.integers(*span, 120) for name, span in columns.items()})
    table = table.assign(**{"body mass.1": rng.normal(26, 4, 120).round(1), "alleles": rng.integers(0, 3, 120)})
    codes = {
        "school": [99],
        "recall": [88, 95, 98, -4],
        "trail": [995, 997],
        "body mass.1": [888.8, -4],
        "alleles": [9],
    }
    gaps = table.astype(dict.fromkeys(codes, float))
    for at, (name, values) in enumerate(codes.items()):
        rows = table.index[at * 10 : at * 10 + 8]
        table.loc[rows, name], gaps.loc[rows, name] = np.resize(values, 8), np.nan
    return table, gaps


@pytest.mark.parametrize(("given", "problem"), [([], "look like codes"), ([88, 95, 99, -4], "would erase ordinary")])
def test_codes_for_unknown_stop_the_run_and_the_advice_blanks_exactly_those_cells(given, problem):
    table, gaps = coded()
    advised = advice(problem, cohort_of, table, modality="clinical", data__missing=given)
    if kept := advised.pop("data.keep", None):
        assert not np.isnan(cohort_of(table, modality="clinical", data__keep=kept).features.values).any()
    found = cohort_of(table, modality="clinical", **advised).features.values
    np.testing.assert_array_equal(found, cohort_of(gaps, modality="clinical").features.values)


def test_prediction_uses_the_codes_of_training(train):
    table, gaps = coded()
    advised = advice("look like codes", cohort_of, table, modality="clinical")
    run = train(table, modality="clinical", model="lda", resplits=1, **advised | {"data.keep": []})
    pd.testing.assert_frame_equal(staging.predict(run, table), staging.predict(run, gaps))


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("modality", ["genes", "clinical"])
@pytest.mark.parametrize("code", [-4, -999, 888.8])
def test_missing_codes_compare_as_numbers(form, modality, code, tmp_path):
    table = noise(30, 12).assign(label=np.resize(["CN", "AD"], 30))
    table.iloc[[1, 5], 2] = code
    table.to_csv(tmp_path / "t.csv", float_format="%.3f")
    table.to_parquet(tmp_path / "t.parquet")
    source = {"table": table} if form == "frame" else {"data": "table", "data__path": tmp_path / f"t.{form}"}
    assert np.isnan(cohort_of(**source, modality=modality, data__missing=[code]).features.values).sum() == 2


def test_a_protein_seen_once_is_no_copy_of_the_label(train):
    table = (2 ** (10 + noise(42, 100))).round(3).assign(label=np.resize(["CN", "AD"], 42))
    table.iloc[1:, :40] = np.nan
    run = train(table, model="lda", resplits=1)
    assert run.record["features"]["genes"] == 100
    assert run.table("genes/all_probes")["p"].isna().sum() == 40, "one person's value is never tested"


def test_a_feature_named_total_or_with_a_long_id_is_kept_and_a_sum_is_reported(tmp_path):
    table, samples = expression(18, 30)
    table = table.rename(columns={"g0003": "Total", "g0004": "A" * 300})
    table.T.to_csv(path := tmp_path / "X.csv")
    assert set(cohort_of(None, samples, data="table", data__path=path).features.names) == set(table)
    table.assign(Total=table.drop(columns="Total").sum(axis=1)).T.to_csv(path)
    cohort = cohort_of(None, samples, data="table", data__path=path)
    assert "Total" not in cohort.features.names and "'Total' is the sum" in cohort.origin.notes[0]


NAMES = st.text("abcdefgxyzXYZ_ .é", min_size=3, max_size=9).map(lambda name: f"k{name}k")
SPELLINGS = [
    ("CN", "AD"),
    ("Control", "Alzheimer's disease"),
    ("healthy", "CASE"),
    ("A-", "A+"),
    ("stable", "converter"),
]


@given(
    names=st.lists(NAMES, min_size=4, max_size=4, unique_by=plain),
    classes=st.sampled_from(SPELLINGS),
    seed=st.integers(0, 999),
)
def test_any_names_order_and_spelling_give_the_same_cohort_or_a_stop_that_names_the_column(names, classes, seed):
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(60), 2)
    ill, site = who % 2, np.where((who % 10 < 8) == who % 2, "north", "south")
    genes = shifted(shifted(noise(120, 80), who), site, 1.5, seed=2)
    person, place, score, number = names
    columns = {person: who + 100, place: site, score: 28 - 8 * ill + who % 3, number: np.arange(120) + 1}
    table = genes.assign(label=np.array(classes)[ill], **columns)
    table = table.iloc[rng.permutation(120), rng.permutation(table.shape[1])]
    advised = advice(f"'{place}' differs by class", cohort_of, table)
    cohort = cohort_of(table, data__technical=advised["data.technical"])
    assert list(cohort.features.names) == sorted(genes)
    assert (cohort.people_count, cohort.ordered, list(cohort.technical)) == (60, True, [place])
    np.testing.assert_array_equal(cohort.y, pd.Series(ill, genes.index)[cohort.samples.index])
