import numpy as np
import pandas as pd
import pytest

import staging
from helpers import cohort_of, expression
from staging.data.preprocess.scale import Scale
from staging.data.preprocess.transform import Preprocessor
from staging.data.preprocess.value_kinds import kind_of, zeros_are_gaps

RNG = np.random.default_rng(0)
LEVEL = np.exp(RNG.normal(4, 2, 400))
COUNTS = RNG.poisson(LEVEL * RNG.gamma(10, 0.1, (40, 400))).astype(float)
LINEAR = LEVEL * np.exp(RNG.normal(0, 0.4, (40, 400)))
ESTIMATED = COUNTS * np.where(np.arange(400) % 2, 1, RNG.uniform(0.9, 1.1, (40, 400)))
DETECTED = RNG.random((40, 400)) > 0.1


@pytest.mark.parametrize(
    ("values", "kind", "gaps"),
    [
        (COUNTS, "counts", False),
        (ESTIMATED, "counts", False),
        (ESTIMATED[:, LEVEL > 15], "counts", False),
        (COUNTS / 1.234, "intensity", False),
        (np.log2(COUNTS + 1), "log", False),
        (LINEAR / 500, "intensity", False),
        (LINEAR / 500 * DETECTED, "intensity", True),
        ((LINEAR * 1e5).round() * DETECTED, "intensity", True),
        (np.log2(LINEAR * 1e5) * DETECTED, "log", True),
        (np.log2(LINEAR), "log", False),
    ],
)
def test_kinds_of_values_and_of_zeros(values, kind, gaps):
    assert (kind_of(values), zeros_are_gaps(values, kind)) == ((kind, True), gaps)


def test_a_scale_that_cannot_be_told_stops_and_names_the_option():
    table, samples = expression(40)
    mean = np.exp(np.random.default_rng(0).normal(0, 1.2, 400))
    table[:] = np.random.default_rng(1).gamma(mean**0.85 * 4, mean**0.15 / 4, (40, 400))
    with pytest.raises(staging.InputError, match=r"data\.scale=log"):
        cohort_of(table, samples)
    assert cohort_of(table, samples, data__scale="log").features.gene_count == 400


def test_size_factors_are_edgers():
    rng = np.random.default_rng(0)
    counts = rng.poisson(
        np.outer(rng.uniform(0.3, 3, 12), np.exp(rng.normal(5, 1.5, 500))) * rng.gamma(10, 0.1, (12, 500))
    )
    table, samples = expression(12, 500, classes=("CN", "AD"))
    features, rows = cohort_of(table * 0 + counts, samples).features, np.arange(12)
    sizes = 1 / Scale.fit(features, rows).row_factors(features, rows)[:, 0]
    from_edger = [1.503, 0.772, 0.307, 0.252, 1.828, 2.098, 1.453, 1.714, 1.313, 2.095, 1.867, 0.227]  # method RLE
    assert sizes / np.exp(np.log(sizes).mean()) == pytest.approx(from_edger, abs=1e-3)


def test_summary_rows_are_not_genes():
    table, samples = expression(40)
    table = (table * 0 + COUNTS).assign(__no_feature=COUNTS.sum(axis=1) * 2, N_unmapped=COUNTS[:, 5] * 90)
    assert cohort_of(table, samples).features.gene_count == 400


@pytest.mark.parametrize("unlog", [False, True])
def test_brighter_cases_give_no_score_and_one_sample_can_be_predicted(train, unlog):
    table, samples = expression(160, shift=0, classes=("CN", "AD"))
    table = table.add(0.15 * (np.arange(160) % 2), axis=0)
    table = 2**table if unlog else table
    run = train(table, samples, resplits=5)
    assert run.metrics["auc"]["macro"]["mean"] < 0.62
    assert not any(run.record["genes"]["lists"].values())
    together = staging.predict(run.path, table)
    alone = staging.predict(run.path, table.iloc[:1] * 1.5 if unlog else table.iloc[:1] + 0.6)
    pd.testing.assert_frame_equal(alone.filter(like="p_"), together.filter(like="p_").iloc[:1], atol=0.01)
    assert together.filter(like="p_").shape[1] == 2


def test_values_declared_normalised_are_left_alone():
    table, samples = expression()
    features = cohort_of(table.add(np.arange(90) % 3, axis=0), samples).features
    assert Scale.fit(features, np.arange(90)).changes_values
    assert not Scale.fit(features, np.arange(90), "normalised").changes_values


def test_deeper_sequencing_of_cases_leaves_no_trace_in_low_counts():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    table, samples = expression(400, classes=("CN", "AD"))
    table[:] = rng.poisson((1 + y[:, None]) * LEVEL * rng.gamma(10, 0.1, table.shape))
    transform, x = Preprocessor(cohort_of(table, samples), np.arange(400)).fit(np.arange(400))
    low = LEVEL[table.columns.isin(transform.features)] < 20
    assert abs((x[y == 1] - x[y == 0])[:, low].mean()) < 0.04
