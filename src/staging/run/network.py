"""Writing the `network` folder of a Bayesian network."""

from collections import Counter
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
    if not main.final or not isinstance(network := main.final[1].predictor, BayesianNetwork):
        return
    transform, cohort, folder = main.final[0].transform, main.arm.cohort, folder / "network"
    names = {-1: "label", **dict(enumerate(transform.owners))}
    arcs = named_arcs([node.parents for node in network.nodes], [node.columns for node in network.nodes])
    seen = Counter(arc for refit in refits for arc in refit)
    rows = []
    for a, b in sorted(arc for arc in arcs if arc[0] < arc[1] or arc[::-1] not in arcs):
        linked = sum((a, b) in refit or (b, a) in refit for refit in refits)
        directed = (b, a) not in arcs and linked > 0 and linked - seen[b, a] >= _AGREEMENT * linked
        rows.append((names[a], names[b], linked / len(refits), directed))
    write_csv(folder / "arcs.csv", pd.DataFrame(rows, columns=["from", "to", "strength", "directed"]))
    columns = [column for node in network.nodes for column in node.columns]
    if not columns:
        cohort.origin.notes.append(
            "No marker connects to the outcome in the final network, so it predicts the prevalence for everyone."
        )
        return

    held = main.held_out
    risk = pd.Series(held.probabilities[:, -1]).groupby(held.rows).mean()
    risk = risk[cohort.y[risk.index] >= 0]
    group = risk_groups(risk)
    markers = pd.DataFrame(
        transform.apply(cohort, risk.index.to_numpy())[:, columns], risk.index, [transform.inputs[at] for at in columns]
    )
    people = pd.DataFrame({"sample_id": cohort.samples.index[risk.index], "risk": risk, "group": group}).join(
        disruption(markers, group)
    )
    write_csv(folder / "disruption.csv", people)
    summary = people.groupby("group")[["risk", "U", "K", "phi"]].agg(["mean", "std"])
    summary = summary.set_axis([f"{name}_{part}" for name, part in summary.columns], axis=1)
    write_csv(
        folder / "risk_groups.csv",
        group.value_counts()
        .rename("people")
        .to_frame()
        .join(summary)
        .reindex(["low", "middle", "high"])
        .reset_index(names="group"),
    )
    differences = marker_differences(markers, group).sort_values(key=abs, ascending=False, kind="stable")
    write_csv(
        folder / "marker_differences.csv",
        differences.rename("standardised_difference").rename_axis("marker").reset_index(),
    )
