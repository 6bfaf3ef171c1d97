"""The section on how scores and genes carry over from one cohort to another."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from staging.core.errors import counted, joined
from staging.evaluation.intervals import interval_text
from staging.report.canvas import BLUE, GREY, Panels, row_panels
from staging.report.held_out import calibration_margins
from staging.report.items import Section, figure, table
from staging.report.names import shortened
from staging.run.folder import Run

_MOST_DRAWN, _MOST_GENES = 40, 20
# Beyond these, a predicted risk of 50% can mean under a third or over two thirds.
_MOST_INTERCEPT, _LEAST_SLOPE = 0.7, 0.6
# Where classes all but separate, a large intercept moves few probabilities.
_MOST_GAP = 0.05


def in_words(run: Run) -> Iterator[str]:
    """What the verdict says of cohorts, and of genes that replicate."""
    if not (cohorts := run.optional_table("cohorts")).empty and len(scored := cohorts.dropna(subset="auc")):
        yield (
            f"Held out in turn, {int((scored['low'] > 0.5).sum())} of {counted(len(scored), 'cohort')} score above "
            f"chance (AUC {scored['auc'].min():.2f} to {scored['auc'].max():.2f})."
        )
    for name, found in run.record.get("replication", {}).items():
        probes = counted(found["tested"], f"{name.replace('_', '-')} probe")
        yield (
            f"Of {probes} measured here, {found['replicate']:,} replicate "
            f"({found['replicate'] / found['tested']:.0%}), against {found['chance']:.0%} expected by chance."
        )


def failed_calibration(run: Run) -> Iterator[str]:
    """A doubt, where the probabilities for another cohort cannot be taken at face value."""
    if not (cohorts := run.optional_table("cohorts")).empty:
        worse = cohorts[(cohorts["brier"] > cohorts["constant_brier"]) & (cohorts["low"] > 0.5)]
        if len(worse):
            names = joined(worse["cohort"]) if len(worse) < 5 else f"{len(worse)} cohorts"
            yield f"Calibration has failed in {names}: the Brier score is worse than the constant prediction's."
    elif "external" not in run.record:
        return
    lines, reasons = [run.of_class("calibration", name) for name in run.positive_classes], []
    if "external" in run.record and run.metrics["baselines"]["constant"]["gain"]["brier"]["mean"] > 0:
        reasons.append("its Brier score is worse than the constant prediction's")
    held = run.predictions.dropna(subset="label")
    weights = run.weights[held["sample_id"]].to_numpy()
    for name, line in zip(run.positive_classes, lines, strict=True):
        predicted, observed = (np.average(one, weights=weights) for one in (held[f"p_{name}"], held["label"] == name))
        if abs(line["intercept"] or np.inf) > _MOST_INTERCEPT and abs(predicted - observed) > _MOST_GAP:
            reasons.append(f"it expects {predicted:.0%} {name} where there are {observed:.0%}")
    slopes = {name: line["slope"] for name, line in zip(run.positive_classes, lines, strict=True)}
    low = {name: slope for name, slope in slopes.items() if slope is not None and slope < _LEAST_SLOPE}
    if low and (run.metrics["auc"]["macro"]["low"] or 0) > 0.5:
        # A middle class's probability hardly varies, so its slope is often low by chance.
        margins = calibration_margins(run)
        clear = [f"{name} (slope {slope:.2f})" for name, slope in low.items() if slope + margins[name]["slope"] < 1]
        reasons += [f"it is overconfident about {joined(clear)}"] if clear else []
    if reasons:
        yield f"The model's calibration has failed here: {joined(reasons)}. Trust the AUC, and not the probabilities."


@figure(
    "Performance in each held-out cohort",
    "Macro AUC within each cohort, from a model that learnt from the others, with 95% intervals. The interval of the "
    "mean also allows for differences between cohorts, and so is wide when they are few.",
)
def _forest(run: Run) -> Panels | None:
    if (cohorts := run.optional_table("cohorts")).empty:
        return None
    shown, mean = cohorts.head(_MOST_DRAWN), run.metrics["auc"]["macro"]
    labels = [f"{shortened(row.cohort, 20)}{' (one class)' * pd.isna(row.auc)}" for row in shown.itertuples()]
    drawn, (axis,) = row_panels([[*labels, "Mean"]], least=15)
    axis.hlines(range(len(shown)), shown["low"], shown["high"], BLUE, linewidth=1)
    axis.plot(shown["auc"], range(len(shown)), "s", color=BLUE)
    if mean["low"] is not None:
        axis.hlines(len(shown), mean["low"], mean["high"], "black", linewidth=1)
        axis.plot(mean["mean"], len(shown), "D", color="black", markersize=5)
    axis.axvline(0.5, color=GREY, linestyle=":", linewidth=0.9)
    axis.set(xlabel="Macro AUC")
    return drawn


@table(
    "Each held-out cohort",
    lambda run: (
        f"Sensitivity and specificity are for {run.classes[-1]}. The estimated share comes from the cohort's "
        "unlabelled values, and is blank where it was not needed or could not be estimated."
    ),
)
def _by_cohort(run: Run) -> pd.DataFrame:
    if (cohorts := run.optional_table("cohorts")).empty:
        return cohorts
    last = run.classes[-1]
    columns = {"Cohort": cohorts["cohort"], **{name: cohorts[f"people_{name}"] for name in run.classes}}
    columns["Macro AUC"] = _intervals(cohorts)
    columns |= {name.capitalize(): cohorts[name] for name in ("sensitivity", "specificity", "brier", "harmonised")}
    return pd.DataFrame(columns | {f"Estimated share of {last}": cohorts.get(f"mix_{last}")})


@table("From each cohort to each other", "Macro AUC with its 95% interval, after training on the row's cohort alone.")
def _transfer(run: Run) -> pd.DataFrame:
    if (pairs := run.optional_table("transfer")).empty:
        return pairs
    cells = pairs.assign(cell=_intervals(pairs)).pivot(index="trained_on", columns="tested_on", values="cell")
    return cells.add_prefix("Tested on ").rename_axis(columns=None).reset_index(names="Trained on")


@table(
    "Listed genes in each cohort",
    "The strongest probes' effects in SDs, within each cohort and by random-effects meta-analysis. I\u00b2 is the "
    "share of their variation that is beyond chance. genes/meta.csv has every probe.",
)
def _meta(run: Run) -> pd.DataFrame:
    if not (run.record["genes"] or {}).get("meta_analysis"):
        return pd.DataFrame()
    meta = run.table("genes/meta").query("q <= 0.05 and survives_leaving_one_out").nsmallest(_MOST_GENES, "p")
    own = meta.filter(like="effect in ").iloc[:, :6].rename(columns=lambda name: name.removeprefix("effect "))
    pooled = [f"{row.effect:.2f} ({row.effect_low:.2f} to {row.effect_high:.2f})" for row in meta.itertuples()]
    named = meta.filter(["symbol", "feature", "class"]).rename(
        columns={"symbol": "Gene", "feature": "Probe", "class": "Class"}
    )
    return named.join(own.rename(columns=lambda name: f"I{name[1:]}")).assign(
        **{"Pooled": pooled, "I\u00b2": meta["i2"], "q": meta["q"]}
    )


def _intervals(found: pd.DataFrame) -> list[str]:
    return [interval_text({"mean": row.auc, "low": row.low, "high": row.high}) for row in found.itertuples()]


SECTION = Section("cohorts", "Across cohorts", (_forest, _by_cohort, _transfer, _meta))
