"""The section on a grid of marker sets, models and selections."""

import pandas as pd

from staging.core.errors import some
from staging.evaluation.intervals import interval_text
from staging.report.canvas import GREY, SMALL, Panels, legend_above, model_colours, panels, row_panels
from staging.report.grid import grid_scores, set_name, sets_of
from staging.report.items import Section, figure, table
from staging.report.names import capitalised, feature_names, group_name, method_name
from staging.report.summary import p_text
from staging.run.folder import Run

_MOST_ROWS = 30


@figure(
    "Marker sets and models",
    f"Held-out ROC AUC and PR AUC with 95% intervals, for up to {_MOST_ROWS} marker sets. Every cell uses the same "
    "people and splits. The ringed cell has the highest ROC AUC, and is optimistic.",
)
def _comparison(run: Run) -> Panels | None:
    if (grid := run.optional_table("comparison/grid")).empty:
        return None
    rows = grid["markers"].map({title: set_name(run, title) for title in grid["markers"].unique()})
    if grid["selection"].nunique() > 1:
        rows = (rows + ", " if grid["markers"].nunique() > 1 else "") + grid["selection"].map(method_name)
    titles = list(rows[rows.isin(grid["auc"].groupby(rows).max().nlargest(_MOST_ROWS).index)].unique())
    grid, models = grid[rows.isin(titles)], model_colours(run, grid["model"])
    offsets = {model: 0.75 * ((number + 0.5) / len(models) - 0.5) for number, model in enumerate(models)}
    at = rows[grid.index].map(titles.index) + grid["model"].map(offsets)
    drawn, axes = row_panels([list(map(capitalised, titles))] * 2, 0.15 + 0.08 * len(models), 9 + 5 * len(models))
    for axis, metric, label in zip(axes, ("auc", "pr_auc"), ("ROC AUC", "PR AUC"), strict=True):
        axis.hlines(at, grid[f"{metric}_low"], grid[f"{metric}_high"], color=grid["model"].map(models), linewidth=0.8)
        for model, own in grid.groupby("model", sort=False):
            axis.plot(own[metric], at[own.index], "o", color=models[model], label=capitalised(method_name(model)))
        best = grid["auc"].fillna(0).idxmax()
        axis.plot(grid.at[best, metric], at[best], "o", mfc="none", mec="black", mew=0.7, markersize=7)
        axis.set(xlabel=label)
        legend_above(axis)
    axes[0].axvline(0.5, color=GREY, linestyle=":", linewidth=0.9)
    return drawn


@table("Every cell of the comparison", "Held-out scores with 95% intervals, from the highest ROC AUC down.")
def _grid(run: Run) -> pd.DataFrame:
    return grid_scores(run)


@table("What each marker set holds")
def _marker_sets(run: Run) -> pd.DataFrame | None:
    if run.optional_table("comparison/grid").empty or len(sets := sets_of(run)) < 2:
        return None
    rows = [
        (number, capitalised(set_name(run, title)), group_name(run, " + ".join(groups)))
        for number, (title, groups) in enumerate(sets.items(), start=1)
    ]
    found = pd.DataFrame(rows, columns=["Number", "Marker set", "Groups"])
    return found.drop(columns="Groups") if found["Groups"].map(capitalised).equals(found["Marker set"]) else found


@table("The markers of each group", "The first few are named; comparison/groups.csv has them all.")
def _marker_groups(run: Run) -> pd.DataFrame | None:
    if (found := run.optional_table("comparison/groups")).empty:
        return None
    rows = [
        (capitalised(group_name(run, str(name))), len(own), some(feature_names(run, own, units=False), 6))
        for name, own in found.groupby("group", sort=False)["marker"]
    ]
    return pd.DataFrame(rows, columns=["Group", "Markers", "Names"])


@figure(
    "Performance against cost",
    "Held-out ROC AUC and its 95% interval against the summed cost of each marker set. A set's number is beside its "
    "best model.",
)
def _cost(run: Run) -> Panels | None:
    if "cost" not in (grid := run.optional_table("comparison/grid")):
        return None
    drawn, (axis,) = panels(1, 3.3)
    for model, colour in model_colours(run, grid["model"]).items():
        own = grid[grid["model"] == model]
        axis.vlines(own["cost"], own["auc_low"], own["auc_high"], color=colour, linewidth=0.5, alpha=0.5)
        axis.plot(own["cost"], own["auc"], "o", color=colour, label=capitalised(method_name(model)))
    best = grid.assign(number=pd.factorize(grid["markers"])[0] + 1).sort_values("auc").groupby("markers").tail(1)
    # Points too close for a label each share one.
    gaps = best.groupby("cost")["auc"].diff() > (grid["auc_high"].max() - grid["auc_low"].min()) / 16
    near = gaps.groupby(best["cost"]).cumsum()
    for (cost, _), own in best.groupby(["cost", near]):
        label = ", ".join(map(str, own["number"][::-1]))
        side, shift = ("right", -4) if cost > grid["cost"].agg(["min", "max"]).mean() else ("left", 4)
        axis.annotate(label, (cost, own["auc"].mean()), (shift, -2), textcoords="offset points", size=SMALL, ha=side)
    axis.set(xlabel="Cost", ylabel="ROC AUC")
    axis.margins(x=0.12)
    legend_above(axis)
    return drawn


@table(
    "What each addition gives",
    "Paired differences in ROC AUC, with corrected 95% intervals. Significance comes from these q values alone.",
)
def _paired_tests(run: Run) -> pd.DataFrame | None:
    if (tests := run.optional_table("comparison/paired_tests")).empty:
        return None
    found = {
        "Added": [
            f"selection by {method_name(name.removeprefix('selection by '))}"
            if name.startswith("selection by ")
            else group_name(run, name)
            for name in tests["added"].astype(str)
        ],
        "To": [set_name(run, title) for title in tests["to"]],
        "Model": tests["model"].map(method_name),
        **({"Selection": tests["selection"].map(method_name)} if tests["selection"].nunique() > 1 else {}),
        "Gain": [interval_text(row, "+") for _, row in tests.rename(columns={"gain": "mean"}).iterrows()],
    }
    return pd.DataFrame(found).assign(p=tests["p"].map(p_text), q=tests["q"].map(p_text))


@table("Each group's effect on AUC", "From a mixed model over all cells. Cells share people, so there are no p values.")
def _mixed_effects(run: Run) -> pd.DataFrame | None:
    if (found := run.optional_table("comparison/mixed_effects")).empty:
        return None
    names = [
        " in place of ".join(group_name(run, one) for one in name.split(" in place of ")) for name in found["group"]
    ]
    return pd.DataFrame({"Group": names, "Effect": found["effect"].map("{:+.3f}".format)})


@table(
    "Groups by the importance of their markers",
    "Wilcoxon ranks within each pair of groups; higher is more important. Markers share people, so there are no p "
    "values.",
)
def _group_ranks(run: Run) -> pd.DataFrame | None:
    if (found := run.optional_table("comparison/group_ranks")).empty:
        return None
    names = {column: [group_name(run, str(name)) for name in found[column]] for column in ("group", "other")}
    ranks = {column: found[column].map("{:.1f}".format) for column in ("mean_rank", "other_mean_rank")}
    found = found.assign(**names, **ranks, importance=found["importance"].map(_importance_name))
    return found.rename(columns=lambda name: capitalised(name.replace("_", " ")))


def _importance_name(code: str) -> str:
    model, _, measure = code.rpartition(", ")
    return f"{method_name(model)}, {measure.replace('gini', 'Gini')}"


SECTION = Section(
    "comparison",
    "Comparison",
    (_comparison, _cost, _grid, _marker_sets, _marker_groups, _paired_tests, _mixed_effects, _group_ranks),
)
