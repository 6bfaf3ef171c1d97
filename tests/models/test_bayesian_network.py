import warnings
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import staging
from helpers import markers, training
from staging import InputError
from staging.models.bayesian_network.network import fit_network
from staging.models.bayesian_network.structure import Data, learn_structure, undirected_arcs

with warnings.catch_warnings(action="ignore"):
    from pgmpy.base import DAG
    from pgmpy.structure_score import BICGauss


def skeleton(parents):
    return {frozenset((parent, child)) for child, found in enumerate(parents) for parent in found}


def test_a_chain_and_a_collider_are_recovered():
    a, b, c, d, apart = np.random.default_rng(0).normal(size=(5, 2000))
    c += a + b
    parents = learn_structure(Data(np.column_stack([a, b, c, d + c, apart]), [0] * 5))
    assert parents == [[], [], [0, 1], [2], []]


def test_score_differences_match_pgmpy():
    table = pd.DataFrame(training(300).x.astype(float), columns=list("abcde"))
    ours, theirs = Data(table.to_numpy(), [0] * 5), BICGauss(table)
    gain = ours.score(0, frozenset([1, 2])) - ours.score(0, frozenset([2]))
    assert gain == pytest.approx(theirs.local_score("a", ("b", "c")) - theirs.local_score("a", ("c",)), abs=1e-2)


@given(st.sets(st.sampled_from(list(combinations(range(6), 2))), min_size=1))
def test_undecidable_arcs_match_pgmpy(arcs):
    parents = [[parent for parent, other in arcs if other == child] for child in range(6)]
    expected = {frozenset(edge) for edge in DAG(list(arcs)).to_pdag().undirected_edges}
    assert set(map(frozenset, undirected_arcs(parents))) == expected


def test_missing_markers_are_summed_and_integrated_out_exactly():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    kind = (rng.random(3000) < 0.2 + 0.5 * y).astype(float)
    first = rng.normal(size=3000) + y + kind
    second = rng.normal(size=3000) + first - 2 * y
    rows = replace(
        training(3000, 3, 2), x=np.column_stack([first, second, kind]), y=y, categories=np.array([-1, -1, 2])
    )
    network = fit_network(rows)
    assert len(network.nodes) == 4

    grid = np.linspace(-10, 10, 2001)
    joint = np.zeros(2)
    for label in range(2):
        for state in range(2):
            values = np.column_stack([np.full(2001, label), grid, np.full(2001, 0.7), np.full(2001, state)])
            joint[label] += np.exp(network._log_density(values, [0, 1, 2, 3], [])).sum()
    np.testing.assert_allclose(
        np.exp(network.output(np.array([[np.nan, 0.7, np.nan]]))[0]), joint / joint.sum(), atol=1e-6
    )
    np.testing.assert_allclose(np.exp(network.output(np.full((1, 3), np.nan))[0]), rows.prevalence, atol=0.01)
    # The true posterior, from the equations above.
    odds = np.log(0.7 / 0.2) + ((1.5 - 1) ** 2 - (1.5 - 2) ** 2) / 2 + ((0.7 - 1.5) ** 2 - (0.7 + 0.5) ** 2) / 2
    assert np.diff(network.output(np.array([[1.5, 0.7, 1.0]])))[0, 0] == pytest.approx(odds, abs=0.2)


def test_collinear_and_constant_markers_and_the_network_files(train):
    table = markers(240).assign(twice=lambda t: 2 * t["strong"], constant=1.0)
    run = train(table, modality="clinical", model="bayesian_network", selection="none", explain__network_bootstraps=10)
    assert run.metrics["auc"]["macro"]["mean"] > 0.85
    arcs = run.table("network/arcs")
    assert list(arcs)[:3] == ["from", "to", "strength"]
    assert "label" in set(arcs["from"]) and "constant" not in {*arcs["from"], *arcs["to"]}
    assert not arcs["directed"].all()
    groups = run.table("network/risk_groups").set_index("group")
    assert groups.loc["high", "U_mean"] > groups.loc["low", "U_mean"]
    assert list(run.table("network/marker_differences")) == ["marker", "standardised_difference"]


def test_an_outcome_with_no_neighbours_predicts_the_prevalence(train):
    table = markers(200)[["sample_id", "label", "noise", "age"]]
    run = train(table, modality="clinical", model="bayesian_network", selection="none", explain__network_bootstraps=2)
    assert run.table("network/arcs").empty
    assert any("No marker connects" in note for note in run.record["notes"])


@pytest.mark.parametrize("name", ["gaussian.test", "clgaussian.test"])
def test_published_networks(name, public_data):
    table = pd.read_csv(public_data / "networks" / f"{name}.csv.gz")
    states = [0 if table[column].dtype == float else table[column].nunique() for column in table]
    values = np.column_stack(
        [pd.factorize(table[c])[0] if count else table[c] for c, count in zip(table, states, strict=True)]
    )
    truth = pd.read_csv(public_data / "networks" / f"{name}.arcs.csv").map(list(table).index)
    assert skeleton(learn_structure(Data(values, states))) == set(map(frozenset, truth.to_numpy().tolist()))


def test_markers_that_fail_to_connect_are_in_no_panel_and_cannot_carry_a_prediction(train):
    run = train(
        markers(), modality="clinical", selection="none", model="bayesian_network", explain__network_bootstraps=5
    )
    arcs = run.table("network/arcs")
    assert set(run.table("panel")["feature"]) == {*arcs["from"], *arcs["to"]} - {"label"}
    assert "strong" in set(run.table("panels")["feature"]) and "noise" not in set(run.table("panels")["feature"])
    with pytest.raises(InputError, match="Too many of the model's features are missing"):
        staging.predict(run, markers(3, seed=1)[["sample_id", "noise"]])
