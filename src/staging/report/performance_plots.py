"""Figures of how well the model predicts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from staging.arrays import Array
from staging.evaluation import curves
from staging.report.canvas import BLUE, GREY, ORANGE, Plot, colours, panels
from staging.report.summary import arms
from staging.run.folder import Run


def _by_class(run: Run) -> Iterator[tuple[str, str, Array, Array, Array, Array]]:
    """Name, colour, membership, probability, weight and resplit; of two classes, only the second."""
    table, people = run.predictions.dropna(subset="label"), run.table("cohort").set_index("sample_id")
    weights = people["weight"][table["sample_id"]].to_numpy() if "time" in people else np.ones(len(table))
    for name, colour in list(colours(run.classes).items())[len(run.classes) == 2 :]:
        if (member := (table["label"] == name).to_numpy(bool)).any():
            yield name, colour, member, table[f"p_{name}"].to_numpy(), weights, table["resplit"].to_numpy()


def _roc_and_precision(run: Run) -> Figure:
    figure, (roc, precision) = panels(2, height=3.9)
    for name, colour, member, probability, weights, repeat in _by_class(run):
        masks = (repeat == number for number in np.unique(repeat))
        found = np.array(
            [
                curves.roc_and_precision(member[own], probability[own], weights[own])
                for own in masks
                if 0 < member[own].mean() < 1
            ]
        )
        for axis, values, metric in ((roc, found[:, 0], "auc"), (precision, found[:, 1], "pr_auc")):
            axis.plot(
                curves.GRID,
                values.mean(axis=0),
                color=colour,
                label=f"{name} ({run.metrics[metric][name]['mean']:.2f})",
            )
            axis.fill_between(
                curves.GRID, *np.quantile(values, (0.05, 0.95), axis=0), color=colour, alpha=0.15, linewidth=0
            )
        precision.axhline(np.average(member, weights=weights), color=colour, linestyle=":", linewidth=1)
    roc.plot([0, 1], [0, 1], ":", color=GREY)
    roc.set(xlabel="1 - specificity", ylabel="Sensitivity", title="ROC", xlim=(0, 1), ylim=(0, 1.02))
    precision.set(xlabel="Recall", ylabel="Precision", title="Precision and recall", xlim=(0, 1), ylim=(0, 1.02))
    roc.legend(loc="lower right")
    precision.legend(loc="best")
    return figure


def _confusion(run: Run) -> Figure:
    counts = np.array([[cell["mean"] for cell in row.values()] for row in run.metrics["confusion"].values()])
    shares, size = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9), min(2.4 + 0.5 * len(counts), 12))
    figure, (axis,) = panels(1, size + 0.4, size)
    axis.pcolormesh(*[np.arange(len(counts))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares if len(counts) <= 12 else []):
        axis.text(
            column,
            row,
            f"{share:.0%}\n({counts[row, column]:.1f})",
            ha="center",
            va="center",
            color="white" if share > 0.6 else "black",
        )
    axis.set_xticks(range(len(counts)), run.classes, rotation=0 if len("".join(run.classes)) < 30 else 60)
    axis.set_yticks(range(len(counts)), run.classes)
    axis.set(xlabel="Predicted", ylabel="True", ylim=(len(counts) - 0.5, -0.5))
    return figure


def _calibration(run: Run) -> Figure:
    figure, (axis,) = panels(1, 4.6, 3.9)
    for name, colour, member, probability, weights, _ in _by_class(run):
        line = {
            part: "n/a" if value is None else f"{value:z.2f}"
            for part, value in run.metrics["calibration"][name].items()
        }
        bins = int(np.clip(run.predictions["sample_id"].nunique() // 25, 2, 10))
        axis.plot(
            *curves.reliability(member, probability, weights, bins),
            "o-",
            color=colour,
            markersize=4,
            label=f"{name}: slope {line['slope']}, intercept {line['intercept']}",
        )
    axis.plot([0, 1], [0, 1], ":", color=GREY)
    axis.set(xlabel="Predicted probability", ylabel="Observed share", xlim=(0, 1), ylim=(0, 1.02))
    axis.legend(loc="upper left")
    return figure


def _decision_curves(run: Run) -> Figure:
    classes, thresholds = list(_by_class(run))[:9], np.linspace(0.02, 0.8, 40)
    figure, axes = panels(len(classes), 3.1 if len(classes) > 1 else 4.4, 3.0)
    for axis, (name, colour, member, probability, weights, _) in zip(axes, classes, strict=True):
        axis.plot(thresholds, curves.net_benefit(member, probability, weights, thresholds), color=colour, label="Model")
        axis.plot(
            thresholds,
            curves.net_benefit(member, np.ones(len(member)), weights, thresholds),
            "--",
            color=GREY,
            label="Act on all",
        )
        axis.axhline(0, color="black", linewidth=0.8, label="Act on none")
        share = np.average(member, weights=weights)
        axis.set(xlabel="Threshold probability", ylabel="Net benefit", title=name, ylim=(-0.15 * share, 1.1 * share))
    axes[0].legend()
    return figure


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
    if not (points := {arm["value"]: arm["auc"] for arm in arms(run, role)}):
        return None
    table = pd.DataFrame({**points, own: run.metrics["auc"]["macro"]}, dtype=float).T.sort_index()
    figure, (axis,) = panels(1, 4.6)
    axis.plot(table.index, table["mean"], "o-", color=BLUE, label="This study")
    axis.fill_between(table.index, table["low"], table["high"], color=BLUE, alpha=0.15, linewidth=0)
    axis.axhline(0.5, color=GREY, linestyle=":")
    axis.set(xlabel=label, ylabel="Held-out macro AUC")
    return figure


def _panel_size(run: Run) -> Figure | None:
    if not (random := arms(run, "random")):
        return None
    size = random[0]["value"]
    figure = _curve(run, "size", size, "Features in the panel") or panels(1, 4.6)[0]
    axis = figure.axes[0]
    axis.plot([size] * len(random), [arm["auc"]["mean"] for arm in random], "x", color=ORANGE, label="Random panels")
    axis.legend()
    return figure


def _learning_curve(run: Run) -> Figure | None:
    return _curve(run, "learning", run.table("resplits")["training_rows"].iloc[0], "Training samples")


def _horizons(run: Run) -> Figure | None:
    return _curve(run, "horizon", run.settings.task.horizon_years, "Horizon (years)")


PLOTS = (
    Plot(
        "roc_pr",
        "performance",
        "Each class against the rest: the mean curve, the central 90% of resplits, and the area.",
        _roc_and_precision,
    ),
    Plot("confusion", "performance", "Shares of each true class, and mean counts in a held-out set.", _confusion),
    Plot(
        "calibration",
        "performance",
        "A slope of 1 and an intercept of 0 are perfect; a lower slope is overconfidence.",
        _calibration,
    ),
    Plot(
        "decision_curves",
        "performance",
        "The model is useful at thresholds where it lies above both other lines.",
        _decision_curves,
    ),
    Plot("permutations", "performance", "The whole pipeline on shuffled labels.", _permutations),
    Plot("horizons", "performance", "Each horizon has its own labelled people and splits.", _horizons),
    Plot(
        "panel_size",
        "features",
        "The panel cut to its most useful features, and random panels of its full size.",
        _panel_size,
    ),
    Plot("learning_curve", "audit", "The whole pipeline on fewer training people.", _learning_curve),
)
