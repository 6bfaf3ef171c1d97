"""Figures of how well the model predicts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from staging.core.arrays import Array
from staging.evaluation import curves
from staging.report.canvas import BLUE, GREY, ORANGE, colours, panels, plot
from staging.report.summary import arms
from staging.run.folder import Run


class _Class(NamedTuple):
    """One class against the rest, with an entry for each held-out prediction."""

    name: str
    colour: str
    member: Array
    probability: Array
    weights: Array


def _classes(run: Run) -> Iterator[_Class]:
    table = _labelled(run)
    weights = run.weights[table["sample_id"]].to_numpy()
    for name in run.positive_classes:
        if (member := (table["label"] == name).to_numpy(bool)).any():
            yield _Class(name, colours(run.classes)[name], member, table[f"p_{name}"].to_numpy(), weights)


def _labelled(run: Run) -> pd.DataFrame:
    return run.predictions.dropna(subset="label")


@plot("performance", "Each class against the rest: the mean curve, the central 90% of resplits, and the area.")
def _roc_pr(run: Run) -> Figure:
    figure, (roc, precision) = panels(2, height=3.9)
    resplits = _labelled(run).groupby("resplit").indices.values()
    for name, colour, member, probability, weights in _classes(run):
        mixed = [rows for rows in resplits if 0 < member[rows].mean() < 1]
        found = np.array([curves.roc_and_precision(member[rows], probability[rows], weights[rows]) for rows in mixed])
        for axis, values, metric in ((roc, found[:, 0], "auc"), (precision, found[:, 1], "pr_auc")):
            label = f"{name} ({run.of_class(metric, name)['mean']:.2f})"
            low, high = np.quantile(values, (0.05, 0.95), axis=0)
            axis.plot(curves.GRID, values.mean(axis=0), color=colour, label=label)
            axis.fill_between(curves.GRID, low, high, color=colour, alpha=0.15, linewidth=0)
        precision.axhline(np.average(member, weights=weights), color=colour, linestyle=":", linewidth=1)
    roc.plot([0, 1], [0, 1], ":", color=GREY)
    roc.set(xlabel="1 - specificity", ylabel="Sensitivity", title="ROC", xlim=(0, 1), ylim=(0, 1.02))
    precision.set(xlabel="Recall", ylabel="Precision", title="Precision and recall", xlim=(0, 1), ylim=(0, 1.02))
    roc.legend(loc="lower right")
    precision.legend(loc="best")
    return figure


@plot("performance", "Shares of each true class, and counts of held-out samples as a mean over repeats, unweighted.")
def _confusion(run: Run) -> Figure | None:
    if "confusion" not in run.metrics:
        return None
    table = _labelled(run)
    counts = pd.crosstab(table["label"], table["predicted"]).reindex(
        index=run.classes, columns=run.classes, fill_value=0
    )
    counts = counts.to_numpy() / table["resplit"].nunique()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    size = min(2.4 + 0.5 * len(counts), 12)
    figure, (axis,) = panels(1, size + 0.4, size)
    axis.pcolormesh(*[np.arange(len(counts))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares if len(counts) <= 12 else []):
        text = f"{share:.0%}\n({counts[row, column]:.1f})"
        axis.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
    axis.set_xticks(range(len(counts)), run.classes, rotation=0 if len("".join(run.classes)) < 30 else 60)
    axis.set_yticks(range(len(counts)), run.classes)
    axis.set(xlabel="Predicted", ylabel="True", ylim=(len(counts) - 0.5, -0.5))
    return figure


@plot("performance", "A slope of 1 and an intercept of 0 are perfect; a lower slope is overconfidence.")
def _calibration(run: Run) -> Figure:
    figure, (axis,) = panels(1, 4.6, 3.9)
    bins = int(np.clip(run.predictions["sample_id"].nunique() // 25, 2, 10))
    for name, colour, member, probability, weights in _classes(run):
        line = run.of_class("calibration", name)
        label = ", ".join(f"{part} {'n/a' if value is None else f'{value:z.2f}'}" for part, value in line.items())
        points = curves.reliability(member, probability, weights, bins)
        axis.plot(*points, "o-", color=colour, markersize=4, label=f"{name}: {label}")
    axis.plot([0, 1], [0, 1], ":", color=GREY)
    axis.set(xlabel="Predicted probability", ylabel="Observed share", xlim=(0, 1), ylim=(0, 1.02))
    axis.legend(loc="upper left")
    return figure


@plot("performance", "The model is useful at thresholds where it lies above both other lines.")
def _decision_curves(run: Run) -> Figure:
    classes, thresholds = list(_classes(run))[:9], np.linspace(0.02, 0.8, 40)
    figure, axes = panels(len(classes), 3.1 if len(classes) > 1 else 4.4, 3.0)
    for axis, (name, colour, member, probability, weights) in zip(axes, classes, strict=True):
        axis.plot(thresholds, curves.net_benefit(member, probability, weights, thresholds), color=colour, label="Model")
        for_all = curves.net_benefit(member, np.ones(len(member)), weights, thresholds)
        axis.plot(thresholds, for_all, "--", color=GREY, label="Act on all")
        axis.axhline(0, color="black", linewidth=0.8, label="Act on none")
        share = np.average(member, weights=weights)
        axis.set(xlabel="Threshold probability", ylabel="Net benefit", title=name, ylim=(-0.15 * share, 1.1 * share))
    axes[0].legend()
    return figure


@plot("performance", "The whole pipeline on shuffled labels.")
def _permutations(run: Run) -> Figure | None:
    if not (test := run.metrics.get("permutation")):
        return None
    figure, (axis,) = panels(1, 4.6)
    axis.hist(test["null"], bins=20, color=GREY, label="Shuffled labels")
    axis.axvline(test["observed"], color=BLUE, label=f"Observed (p = {test['p']:.3g})")
    axis.set(xlabel="Macro AUC", ylabel="Permutations")
    axis.legend()
    return figure


def _curve(run: Run, role: str, own: float, label: str) -> Figure | None:
    """The macro AUC of the arms with one role against their value, with the main arm at `own`."""
    if not (points := {arm["position"]: arm["auc"] for arm in arms(run, role)}):
        return None
    table = pd.DataFrame({**points, own: run.metrics["auc"]["macro"]}, dtype=float).T.sort_index()
    figure, (axis,) = panels(1, 4.6)
    axis.plot(table.index, table["mean"], "o-", color=BLUE, label="This study")
    axis.fill_between(table.index, table["low"], table["high"], color=BLUE, alpha=0.15, linewidth=0)
    axis.axhline(0.5, color=GREY, linestyle=":")
    axis.set(xlabel=label, ylabel="Held-out macro AUC")
    return figure


@plot("features", "The panel cut to its most useful features, and random panels of its full size.")
def _panel_size(run: Run) -> Figure | None:
    if not (random := arms(run, "random")):
        return None
    size = random[0]["position"]
    figure = _curve(run, "size", size, "Features in the panel") or panels(1, 4.6)[0]
    axis = figure.axes[0]
    axis.plot([size] * len(random), [arm["auc"]["mean"] for arm in random], "x", color=ORANGE, label="Random panels")
    axis.legend()
    return figure


@plot("audit", "The whole pipeline on fewer training people.")
def _learning_curve(run: Run) -> Figure | None:
    return _curve(run, "learning", run.table("resplits")["training_rows"].iloc[0], "Training samples")


@plot("performance", "Each horizon has its own labelled people and splits.")
def _horizons(run: Run) -> Figure | None:
    return _curve(run, "horizon", run.record["horizon"], "Horizon (years)")


PLOTS = (_roc_pr, _confusion, _calibration, _decision_curves, _permutations, _horizons, _panel_size, _learning_curve)
