"""Figures of a comparison grid and of a Bayesian network."""

from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from staging.report.canvas import BLUE, GREY, ORANGE, bars, colours, feature_labels, panels, plot
from staging.run.folder import Run

_MOST_NODES = 45


@plot("comparison", "Every cell uses the same people and splits. Lines are 95% intervals.")
def _comparison(run: Run) -> Figure | None:
    if (grid := run.optional_table("comparison/grid")).empty:
        return None
    rows = grid["markers"] + (", selection " + grid["selection"] if grid["selection"].nunique() > 1 else "")
    titles, models = list(rows.unique()), colours(grid["model"].unique())
    figure, axes = panels(2, 5, 1.4 + len(titles) * (0.25 + 0.11 * len(models)), sharey=True)
    for axis, metric, label in zip(axes, ("auc", "pr_auc"), ("ROC AUC", "PR AUC"), strict=True):
        for number, (model, colour) in enumerate(models.items()):
            own = grid[grid["model"] == model]
            at = rows[own.index].map(titles.index) + 0.7 * ((number + 0.5) / len(models) - 0.5)
            axis.hlines(at, own[f"{metric}_low"], own[f"{metric}_high"], color=colour, linewidth=1)
            axis.plot(own[metric], at, "o", color=colour, markersize=4, label=model)
        axis.set(xlabel=label)
    axes[0].axvline(0.5, color=GREY, linestyle=":")
    axes[0].set_yticks(range(len(titles)), [fill(title, 36) for title in titles], fontsize=8)
    axes[0].invert_yaxis()
    axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@plot("comparison", "Held-out AUC against the summed cost of each set of markers.")
def _cost(run: Run) -> Figure | None:
    if "cost" not in (grid := run.optional_table("comparison/grid")):
        return None
    figure, (axis,) = panels(1, 6.5, 4)
    for model, colour in colours(grid["model"].unique()).items():
        own = grid[grid["model"] == model]
        axis.vlines(own["cost"], own["auc_low"], own["auc_high"], color=colour, linewidth=0.6)
        axis.plot(own["cost"], own["auc"], "o", color=colour, label=model)
    for row in grid.sort_values("auc").drop_duplicates("markers", keep="last").itertuples():
        axis.annotate(fill(row.markers, 24), (row.cost, row.auc), xytext=(5, 3), textcoords="offset points", fontsize=7)
    axis.set(xlabel="Cost", ylabel="ROC AUC")
    axis.margins(x=0.15)
    axis.legend(loc="lower right", frameon=True)
    return figure


@plot(
    "network",
    "Numbers are the share of bootstrap refits that have the arc. An arc has no arrow where the data cannot "
    f"decide its direction. At most the {_MOST_NODES} nodes nearest the outcome are drawn.",
)
def _network(run: Run) -> Figure | None:
    if (arcs := run.optional_table("network/arcs")).empty:
        return None
    import networkx

    graph = networkx.from_pandas_edgelist(arcs, "from", "to")
    graph = graph.subgraph(list(networkx.single_source_shortest_path_length(graph, "label"))[:_MOST_NODES])
    graph = networkx.Graph(sorted(tuple(sorted(edge)) for edge in graph.edges))
    place = networkx.kamada_kawai_layout(graph)
    figure, (axis,) = panels(1, *(np.array([6, 4.2]) * np.clip(len(graph) / 14, 1, 1.9)))
    boxes = {}
    for node, label in zip(graph, feature_labels(run, graph), strict=True):
        style = {"boxstyle": "round", "facecolor": ORANGE if node == "label" else "white", "edgecolor": GREY}
        boxes[node] = axis.text(
            *place[node], fill(label.replace("/", " "), 16), ha="center", va="center", fontsize=7, bbox=style, zorder=3
        )
    for start, end, strength, directed in arcs.to_numpy():
        if start in place and end in place:
            arrow = {"arrowstyle": "-|>" if directed else "-", "color": BLUE}
            arrow |= {"linewidth": 0.4 + 2 * strength, "alpha": 0.25 + 0.7 * strength}
            arrow |= {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
            axis.annotate("", place[end], place[start], arrowprops=arrow, zorder=4)
            middle, backing = (place[start] + place[end]) / 2, {"color": "white", "pad": 0.3}
            axis.text(*middle, f"{strength:.2f}", fontsize=6, ha="center", va="center", zorder=5, bbox=backing)
    low, high = np.min(list(place.values()), axis=0) - 0.12, np.max(list(place.values()), axis=0) + 0.12
    axis.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axis.set_axis_off()
    return figure


@plot("network", "There are no p values, because these markers define the groups.")
def _risk_differences(run: Run) -> Figure | None:
    if (table := run.optional_table("network/marker_differences").head(30)).empty:
        return None
    figure, (axis,) = panels(1, 5.4, 1 + 0.18 * len(table))
    bars(axis, run, table.set_index("marker")["standardised_difference"].fillna(0), signed=True)
    axis.set(xlabel="High risk minus low risk (SDs)")
    return figure


PLOTS = (_comparison, _cost, _network, _risk_differences)
