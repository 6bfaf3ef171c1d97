"""The section on a Bayesian network."""

from textwrap import fill

import numpy as np
import pandas as pd

from staging.report.canvas import BLUE, COLUMN, GREY, ORANGE, SMALL, Panels, bars, panels, row_panels
from staging.report.items import Section, figure, table
from staging.report.names import feature_names, outcome_name
from staging.run.folder import Run

_MOST_NODES = 45


def _node_names(run: Run, nodes: list[str]) -> list[str]:
    names = feature_names(run, nodes, units=False)
    return [outcome_name(run) if node == "label" else name for node, name in zip(nodes, names, strict=True)]


@figure(
    "The network",
    f"Arcs among the outcome and up to {_MOST_NODES - 1} markers nearest to it. Numbers are the share of bootstrap "
    "refits that have the arc, which has no arrow where the data cannot decide its direction. An arc shows "
    "statistical dependence: it is not a cause, and neither is its direction.",
)
def _network(run: Run) -> Panels | None:
    if (arcs := run.optional_table("network/arcs")).empty:
        return None
    import networkx

    graph = networkx.from_pandas_edgelist(arcs, "from", "to")
    graph = graph.subgraph(list(networkx.single_source_shortest_path_length(graph, "label"))[:_MOST_NODES])
    graph = networkx.Graph(sorted(tuple(sorted(edge)) for edge in graph.edges))
    place = networkx.kamada_kawai_layout(graph)
    # Upright, so that a small network fits a column or a phone.
    points = np.array(list(place.values()))
    place = dict(zip(place, points @ np.linalg.eigh(np.cov(points.T))[1], strict=True))
    width = COLUMN if len(graph) <= 9 else min(1.4 * len(graph) ** 0.5, 2 * COLUMN)
    drawn, (axis,) = panels(1, min(1 + 0.45 * len(graph), 1.3 * width), width)
    boxes = {}
    for node, name in zip(graph, _node_names(run, list(graph)), strict=True):
        style = {"boxstyle": "round", "fc": ORANGE if node == "label" else "white", "ec": GREY, "linewidth": 0.6}
        label = fill(name, 13, max_lines=5, break_long_words=False, placeholder="\u2026")
        boxes[node] = axis.text(*place[node], label, ha="center", va="center", size=SMALL, bbox=style, zorder=3)
    for start, end, strength, directed in arcs.to_numpy():
        if start in place and end in place:
            arrow = {"arrowstyle": "-|>" if directed else "-", "color": BLUE}
            arrow |= {"linewidth": 0.4 + 1.5 * strength, "alpha": 0.3 + 0.65 * strength}
            arrow |= {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
            axis.annotate("", place[end], place[start], arrowprops=arrow, zorder=4)
            along, middle = place[end] - place[start], (place[start] + place[end]) / 2
            aside = np.array([-10 * along[1], 6 * along[0]]) / np.linalg.norm(along)  # a short arc stays in sight
            beside = {"textcoords": "offset points", "ha": "center", "va": "center", "size": 7, "zorder": 5}
            axis.annotate(f"{strength:.2f}", middle, aside, **beside)
    low, high = np.min(list(place.values()), axis=0), np.max(list(place.values()), axis=0)
    margin = np.maximum(high - low, 0.1) * [38, 27] / (np.array(drawn.cell) - [76, 54])
    axis.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    axis.set_axis_off()
    return drawn


@table("The network's arcs", "Strength is the share of bootstrap refits that have the arc.")
def _arcs(run: Run) -> pd.DataFrame | None:
    if (arcs := run.optional_table("network/arcs")).empty:
        return None
    named = arcs.assign(**{end: _node_names(run, list(arcs[end])) for end in ("from", "to")})
    return named.sort_values("strength", ascending=False, kind="stable").rename(columns=str.capitalize)


@figure(
    "Markers of high and low risk",
    "The difference in each marker between the fifths of people at highest and lowest held-out risk. There are no p "
    "values, because these markers define the groups.",
)
def _risk_differences(run: Run) -> Panels | None:
    if (found := run.optional_table("network/marker_differences").head(30)).empty:
        return None
    drawn, (axis,) = row_panels([feature_names(run, found["marker"], units=False)])
    bars(axis, found["standardised_difference"])
    axis.set(xlabel="High risk minus low risk (SDs)")
    return drawn


@table(
    "Risk groups",
    lambda run: (
        f"Mean (SD) in the outer fifths of the held-out probability of {run.classes[-1]}, and between them. "
        "U, K and phi are the distance, the ratio of lengths and the angle between a person's markers and the low-risk "
        "mean."
    ),
)
def _risk_groups(run: Run) -> pd.DataFrame | None:
    if (found := run.optional_table("network/risk_groups")).empty:
        return None
    measures = {
        heading: [f"{mean:.2f} ({sd:.2f})" for mean, sd in found[[f"{name}_mean", f"{name}_std"]].to_numpy()]
        for name, heading in (("risk", "Risk"), ("U", "U"), ("K", "K"), ("phi", "phi (degrees)"))
    }
    return pd.DataFrame({"Group": found["group"], "People": found["people"], **measures})


SECTION = Section("network", "The Bayesian network", (_network, _risk_differences, _arcs, _risk_groups))
