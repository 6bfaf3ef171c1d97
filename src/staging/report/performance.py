"""The section on how well the model predicts."""

import numpy as np
import pandas as pd

from staging.evaluation import curves
from staging.report import summary
from staging.report.canvas import BLUE, GREY, Panels, legend_above, panels
from staging.report.held_out import OneClass, calibration_margins, each_class, labelled, people_of
from staging.report.items import Section, figure, table
from staging.report.names import capitalised, shortened
from staging.run.folder import Run

_MOST_CLASSES_DRAWN = 8


def _drawn_classes(run: Run) -> list[OneClass]:
    return list(each_class(run))[:_MOST_CLASSES_DRAWN]


def _for_each_class(run: Run) -> str:
    many = len(run.positive_classes) > _MOST_CLASSES_DRAWN
    subject = run.positive_classes[0] if len(run.positive_classes) == 1 else "each class"
    return f"each of the first {_MOST_CLASSES_DRAWN} classes" if many else f"{subject} against the rest"


def _strata(run: Run) -> str:
    return "cohorts" if "cohorts" in run.record else "repeats"


@table("Overall performance", "Scores on held-out people.")
def _overall(run: Run) -> pd.DataFrame:
    return pd.DataFrame(summary.overall_scores(run).items(), columns=["Score", "Mean (95% interval)"])


def _baselines_caption(run: Run) -> str:
    return "Macro AUC of simpler models on the same splits, and the paired gain over each, with 95% intervals." + (
        " The inflated figure comes from selecting features on everyone before splitting. It shows what leakage would "
        "have claimed, and enters no other result. Do not report it as performance."
    ) * bool(summary.arms(run, "leaky"))


@table("Against the baselines", _baselines_caption)
def _baselines(run: Run) -> pd.DataFrame:
    scores = summary.baseline_scores(run)
    return scores.assign(**{scores.columns[0]: scores.iloc[:, 0].map(capitalised)})


@table("Performance by class", "Each class against the rest, with 95% intervals.")
def _by_class(run: Run) -> pd.DataFrame:
    return summary.class_scores(run)


@figure(
    "Discrimination",
    lambda run: (
        f"ROC and precision-recall curves of held-out people, for {_for_each_class(run)}. Lines are means "
        f"over {_strata(run)}, bands hold the central 90% of {_strata(run)}, and dotted lines are chance."
    ),
)
def _roc_pr(run: Run) -> Panels:
    drawn, (roc, precision) = panels(2, 3.3)
    resplits = labelled(run).groupby("cohort" if "cohorts" in run.record else "resplit").indices.values()
    for name, colour, member, probability, weights in _drawn_classes(run):
        mixed = [rows for rows in resplits if 0 < member[rows].mean() < 1]
        if not mixed:
            continue
        found = np.array([curves.roc_and_precision(member[rows], probability[rows], weights[rows]) for rows in mixed])
        for axis, values, metric in ((roc, found[:, 0], "auc"), (precision, found[:, 1], "pr_auc")):
            label = f"{shortened(name, 30)} ({run.of_class(metric, name)['mean']:.2f})"
            low, high = np.quantile(values, (0.05, 0.95), axis=0)
            axis.plot(curves.GRID, values.mean(axis=0), color=colour, label=label)
            axis.fill_between(curves.GRID, low, high, color=colour, alpha=0.15, linewidth=0)
        precision.plot([0, 1], [np.average(member, weights=weights)] * 2, ":", color=colour, linewidth=0.9)
    roc.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.9)
    roc.set(xlabel="1 \u2212 specificity", ylabel="Sensitivity", title="ROC (area)")
    precision.set(xlabel="Recall", ylabel="Precision", title="Precision and recall (area)")
    for axis in (roc, precision):
        axis.set(xlim=(0, 1), ylim=(0, 1.02))
        legend_above(axis)
    return drawn


@figure(
    "True and predicted classes",
    "The share of each true class that was given each prediction. In brackets are held-out samples, as an "
    "unweighted mean over repeats.",
)
def _confusion(run: Run) -> Panels | None:
    if "confusion" not in run.metrics:
        return None
    held, count, names = labelled(run), len(run.classes), [shortened(name, 18) for name in run.classes]
    counts = held.value_counts(["label", "predicted"]).unstack().reindex(index=run.classes, columns=run.classes)
    counts = counts.fillna(0).to_numpy() / held["resplit"].nunique()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    width = float(np.clip(1.1 + 0.42 * count, 3.5, 8))
    drawn, (axis,) = panels(1, width - 0.5, width)
    axis.pcolormesh(*[np.arange(count)] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares if count <= 12 else []):
        words = f"{share:.0%}\n({counts[row, column]:.1f})"
        axis.text(column, row, words, ha="center", va="center", color="white" if share > 0.6 else "black")
    axis.set_xticks(range(count), names, rotation=0 if count * max(map(len, names)) < 12 * width else 90)
    axis.set_yticks(range(count), names)
    axis.set(xlabel="Predicted", ylabel="True", ylim=(count - 0.5, -0.5))
    return drawn


@figure(
    "Calibration",
    lambda run: (
        f"Observed share against predicted probability in bins of equal size, for {_for_each_class(run)}. "
        "Bars are 95% intervals, and the dotted line is perfect."
    ),
)
def _calibration(run: Run) -> Panels:
    drawn, (axis,) = panels(1, 3.0)
    bins, people = int(np.clip(run.predictions["sample_id"].nunique() // 25, 2, 10)), people_of(run)
    for name, colour, member, probability, weights in _drawn_classes(run):
        predicted, observed, low, high = curves.reliability(member, probability, weights, people, bins)
        axis.vlines(predicted, low, high, color=colour, linewidth=0.7)
        axis.plot(predicted, observed, "o-", color=colour, label=shortened(name, 30))
    axis.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.9)
    axis.set(xlabel="Predicted probability", ylabel="Observed share", xlim=(0, 1), ylim=(0, 1.02))
    legend_above(axis)
    return drawn


@table(
    "Calibration slope and intercept",
    "With 95% intervals in which each person counts once. A slope of 1 and an intercept of 0 are perfect; a lower "
    "slope is overconfidence.",
)
def _calibration_line(run: Run) -> pd.DataFrame:
    rows = []
    for name, margins in calibration_margins(run).items():
        row = {"Class": name}
        for part, margin in margins.items():
            value = run.of_class("calibration", name)[part]
            row[part.capitalize()] = "n/a" if value is None else f"{value:z.2f}"
            if value is not None and np.isfinite(margin):
                row[part.capitalize()] += f" ({value - margin:z.2f} to {value + margin:z.2f})"
        rows.append(row)
    return pd.DataFrame(rows)


@figure(
    "Decision curves",
    lambda run: (
        f"Net benefit at each threshold probability, for {_for_each_class(run)}. The model is useful where "
        "it lies above both acting on everyone (dashed) and acting on nobody (the line at zero)."
    ),
)
def _decision_curves(run: Run) -> Panels:
    classes, thresholds = _drawn_classes(run), np.linspace(0.02, 0.8, 40)
    drawn, axes = panels(len(classes), *((2.0, 2.33) if len(classes) > 1 else (2.7,)))
    for axis, (name, colour, member, probability, weights) in zip(axes, classes, strict=True):
        axis.plot(thresholds, curves.net_benefit(member, probability, weights, thresholds), color=colour)
        for_all = curves.net_benefit(member, np.ones(len(member)), weights, thresholds)
        axis.plot(thresholds, for_all, "--", color=GREY, linewidth=0.9)
        axis.plot([0, 0.8], [0, 0], color="black", linewidth=0.6)
        share = np.average(member, weights=weights)
        axis.set(xlabel="Threshold probability", ylabel="Net benefit", title=shortened(name, 28))
        axis.set(xlim=(0, 0.8), ylim=(-0.15 * share, 1.1 * share))
    return drawn


@table(
    "Predictive values", "From the held-out sensitivity and specificity, at this cohort's prevalence and at another."
)
def _predictive_values(run: Run) -> pd.DataFrame:
    return summary.predictive_value_table(run)


@figure("Permutation test", "Macro AUC of the whole pipeline on shuffled labels, and on the true ones.")
def _permutations(run: Run) -> Panels | None:
    if not (test := run.metrics.get("permutation")):
        return None
    drawn, (axis,) = panels()
    axis.hist(test["null"], bins=20, color=GREY, histtype="stepfilled", label="Shuffled labels")
    axis.axvline(test["observed"], color=BLUE, label=f"Observed (p = {test['p']:.3g})")
    axis.set(xlabel="Macro AUC", ylabel="Permutations")
    axis.locator_params(axis="y", integer=True)
    legend_above(axis)
    return drawn


def auc_curve(run: Run, role: str, own: float, label: str) -> Panels | None:
    """The macro AUC of the arms with one role against their position, with the main arm at `own`."""
    if not (points := {arm["position"]: arm["auc"] for arm in summary.arms(run, role)}):
        return None
    found = pd.DataFrame({**points, own: run.metrics["auc"]["macro"]}, dtype=float).T.sort_index()
    drawn, (axis,) = panels()
    axis.plot(found.index, found["mean"], "o-", color=BLUE, label="This study")
    axis.fill_between(found.index, found["low"], found["high"], color=BLUE, alpha=0.15, linewidth=0)
    axis.axhline(0.5, color=GREY, linestyle=":", linewidth=0.9)
    axis.set(xlabel=label, ylabel="Held-out macro AUC")
    return drawn


@figure(
    "Performance by horizon",
    "Held-out macro AUC and its 95% interval at each horizon, which has its own labelled people and splits.",
)
def _horizons(run: Run) -> Panels | None:
    return auc_curve(run, "horizon", run.record["horizon"], "Horizon (years)")


SECTION = Section(
    "performance",
    "Performance on held-out people",
    (
        *(_overall, _baselines, _roc_pr, _confusion, _by_class, _calibration, _calibration_line),
        *(_decision_curves, _predictive_values, _permutations, _horizons),
    ),
)
