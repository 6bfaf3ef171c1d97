import numpy as np
import pandas as pd
import pytest
from scipy import stats

from staging.data.cohort import Cohort, Features, Origin
from staging.data.cohort.symbols import annotate
from staging.genes import hidden_factors
from staging.genes.association import Association
from staging.genes.contrasts import _normal_scores
from staging.genes.lists import CATEGORIES, categorise


def probes_of(values, y, classes=("CN", "AD"), people=None):
    names = pd.Index([f"g{number}" for number in range(values.shape[1])], dtype=object)
    ids = [f"s{number}" for number in range(len(y))]
    samples = pd.DataFrame({"label": np.array(classes)[y], "subject_id": ids if people is None else people}, ids)
    features = Features(np.asfortranarray(values, np.float32), annotate(pd.DataFrame(index=names)))
    statistics = Association(Cohort(features, samples, Origin("test"), classes, ordered=True)).statistics()
    return categorise(features.table.join(statistics)).reset_index(drop=True)


def listed(found):
    return set(found.index[found["category"].isin(CATEGORIES)])


def counts(rng, depth, level):
    return rng.poisson(depth * level * rng.gamma(10, 0.1, np.broadcast_shapes(np.shape(depth), np.shape(level))))


@pytest.mark.parametrize("degrees", [0.7, 2, 5, 6.5, 30, 1e6])
def test_normal_scores_have_the_tails_of_t(degrees):
    t = np.linspace(-25, 25, 2001)
    expected = np.sign(t) * stats.norm.isf(stats.t.sf(np.abs(t), degrees))
    np.testing.assert_allclose(_normal_scores(t, np.full(len(t), float(degrees))), expected, atol=1e-4)


def test_moderated_t_is_limmas():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 5)
    values = 7 + rng.normal(size=(10, 200)) * np.sqrt(0.4 / rng.chisquare(6, 200))
    values[:, :5] += y[:, None]
    from_limma = [8.169, 5.051, 5.0966, 1.0425, 4.6092, -0.0737, 0.6719, 0.4452]  # eBayes(lmFit(x, cbind(1, y)))
    assert probes_of(values, y)["t"][:8].tolist() == pytest.approx(from_limma, abs=1e-3)


def test_five_against_five_finds_more_than_a_t_test():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 5)
    values = rng.normal(size=(10, 2000))
    values[:, :100] += 3 * y[:, None] * rng.choice([-1, 1], 100)
    found = listed(probes_of(values, y))
    assert (
        len(found & set(range(100))) > 80 > (stats.ttest_ind(values[:5], values[5:]).pvalue < 0.05 * 100 / 2000).sum()
    )
    assert len(found - set(range(100))) <= 8


@pytest.mark.parametrize("case", ["sparse", "spikes", "spread", "batch", "depth", "brightness"])
def test_no_true_gene_gives_no_list(case):
    y = np.repeat([0, 1], {"sparse": (80, 6), "spikes": (80, 6), "spread": (80, 10)}.get(case, (40, 40)))
    sizes = []
    for rng in map(np.random.default_rng, range(10)):
        noise, by_class = rng.normal(size=(len(y), 1000)), y[:, None]
        values = {
            "sparse": rng.poisson(np.exp(rng.normal(0, 2.5, 1000)) * rng.gamma(0.5, 2, noise.shape)),
            "spikes": noise + 12 * (rng.random(noise.shape) < 0.005),
            "spread": noise * (1 + by_class),
            "batch": noise + (rng.random(by_class.shape) < 0.35 + 0.3 * by_class) * rng.normal(size=1000),
            "depth": counts(rng, 1 + by_class, np.exp(rng.normal(3, 2, 1000))),
            "brightness": noise + 8 + by_class,
        }[case]
        sizes.append(len(listed(probes_of(values, y))))
    assert sum(sizes) <= 3


@pytest.mark.parametrize(("raised", "fold"), [(3, 2.5), (200, 3)])
def test_a_rise_in_some_counts_makes_no_others_fall(raised, fold):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    level = np.exp(rng.normal(5, 1, 2000))
    level[:3] = level.sum() / 7
    share = level * np.where((np.arange(2000) < raised) & (y[:, None] == 1), fold, 1)
    found = probes_of(counts(rng, 1e6, share / share.sum(axis=1, keepdims=True)), y)
    assert listed(found) >= set(range(raised))
    assert len(listed(found)) <= 1.08 * raised + 1
    assert found["log2_fold_change"][:raised].mean() == pytest.approx(np.log2(fold), abs=0.15)


def test_fold_change_intervals_cover_the_truth_despite_gaps():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    change = np.where(np.arange(3000) < 200, rng.choice([-1.0, 1.0], 3000), 0)
    values = 7 + rng.normal(0, 0.5, (60, 3000)) + y[:, None] * change
    found = probes_of(np.where(rng.random(values.shape) < 0.3, np.nan, values), y)
    covered = (found["log2_fold_change_low"] < change) & (change < found["log2_fold_change_high"])
    assert 0.93 < covered.mean() < 0.98
    assert (found["log2_fold_change"] * change)[:200].mean() == pytest.approx(1, abs=0.04)


def test_genes_that_differ_in_the_middle_stage_alone_are_found():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    values = rng.normal(size=(120, 1000))
    values[:, :20] += 1.5 * (y == 1)[:, None]
    found = probes_of(values, y, ("CN", "MCI", "AD"))
    assert (found["category"][:20] == "stage_specific").sum() >= 19
    assert found["log2_fold_change_MCI_vs_CN"][:20].mean() == pytest.approx(1.5, abs=0.2)


def test_proteins_detected_in_one_class_only_are_found():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    values = rng.normal(20, 1, (40, 500))
    detected = np.where((np.arange(500) < 40) & (y[:, None] == 0), 0.02, 0.9)
    found = probes_of(np.where(rng.random(values.shape) < detected, values, np.nan), y)
    assert set(found["category"][:40]) == {"risk"}
    assert len(listed(found)) <= 43


def test_pairs_are_compared_within_people():
    rng, y, person = np.random.default_rng(0), np.arange(40) % 2, np.arange(40) // 2
    values = rng.normal(0, 5, (20, 500))[person] + rng.normal(size=(40, 500))
    values[:, :10] += 2 * y[:, None]
    found = listed(probes_of(values, y, people=[f"p{number}" for number in person]))
    assert found >= set(range(10))
    assert len(found) <= 12


def test_the_factors_of_many_samples_are_the_exact_ones(monkeypatch):
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(200, 900)) + rng.normal(size=(200, 6)) @ rng.normal(0, 0.2, (6, 900))
    exact = hidden_factors.factors(residuals, 200)
    monkeypatch.setattr(hidden_factors, "_MOST_FOR_EXACT", 10)
    assert exact.shape[1] == 6
    np.testing.assert_allclose(np.abs(hidden_factors.factors(residuals, 200).T @ exact), np.eye(6), atol=1e-3)
