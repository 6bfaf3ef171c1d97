"""Writing the `network` folder of a Bayesian network."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from staging.explain.risk_groups import disruption, marker_differences, risk_groups
from staging.models.bayesian_network import BayesianNetwork, named_arcs
from staging.run.evaluated import Evaluated
from staging.storage import write_csv

# An arc is drawn with an arrow only if the final network fixes its direction and this share of refits agree.
_AGREEMENT = 0.7


def write_network(folder: Path, main: Evaluated, refits: Sequence[set[tuple[int, int]]]) -> None:
    """Write the final network's arcs with their strength over `refits`, and the risk groups."""
    prepared, classifier = main.final
    if not isinstance(network := classifier.predictor, BayesianNetwork):
        raise TypeError("The main model is not a Bayesian network.")
    write_csv(folder / "network" / "arcs.csv", _arcs(network, prepared.transform.owners, refits))
    if network.columns:
        _write_risk_groups(folder / "network", main, network.columns)
    else:
        main.arm.cohort.origin.notes.append(
            "No marker connects to the outcome in the final network, so it predicts the prevalence for everyone."
        )


def _arcs(network: BayesianNetwork, owners: list[str], refits: Sequence[set[tuple[int, int]]]) -> pd.DataFrame:
    names = {-1: "label", **dict(enumerate(owners))}
    arcs = named_arcs([node.parents for node in network.nodes], [node.columns for node in network.nodes])
    rows = []
    for a, b in sorted(arc for arc in arcs if arc[0] < arc[1] or arc[::-1] not in arcs):
        linked = sum((a, b) in refit or (b, a) in refit for refit in refits)
        agreeing = linked - sum((b, a) in refit for refit in refits)
        directed = (b, a) not in arcs and linked > 0 and agreeing >= _AGREEMENT * linked
        rows.append((names[a], names[b], linked / len(refits), directed))
    return pd.DataFrame(rows, columns=["from", "to", "strength", "directed"])


def _write_risk_groups(folder: Path, main: Evaluated, columns: list[int]) -> None:
    cohort, transform, held = main.arm.cohort, main.final[0].transform, main.held_out
    risk = pd.Series(held.probabilities[:, -1]).groupby(held.rows).mean()
    risk = risk[cohort.y[risk.index] >= 0]
    group = risk_groups(risk)
    inputs = pd.DataFrame(transform.apply(cohort, risk.index.to_numpy()), risk.index, transform.inputs)
    markers = inputs.iloc[:, columns]

    people = pd.DataFrame({"sample_id": cohort.samples.index[risk.index], "risk": risk, "group": group})
    people = people.join(disruption(markers, group))
    write_csv(folder / "disruption.csv", people)

    summary = people.groupby("group")[["risk", "U", "K", "phi"]].agg(["mean", "std"])
    summary = summary.set_axis([f"{name}_{part}" for name, part in summary.columns], axis=1)
    summary.insert(0, "people", group.value_counts())
    write_csv(folder / "risk_groups.csv", summary.reindex(["low", "middle", "high"]).reset_index(names="group"))

    differences = marker_differences(markers, group).sort_values(key=abs, ascending=False, kind="stable")
    table = pd.DataFrame({"marker": differences.index, "standardised_difference": differences})
    write_csv(folder / "marker_differences.csv", table)
