"""The section on a test for the lab: its size, formula and cutoffs."""

from collections.abc import Iterator

import pandas as pd

from staging.core.cutoffs import TWO_CUTOFFS
from staging.core.errors import counted
from staging.evaluation.intervals import interval_text
from staging.report.canvas import BLUE, GREY, Panels, colours, legend_above, panels
from staging.report.items import Section, figure, table, text
from staging.report.names import capitalised, feature_names
from staging.run.folder import Run

_MOST_TERMS = 30


def smallest_panel(run: Run) -> str:
    """The smallest panel that does as well as the study's model, in words."""
    if not (size := run.record.get("smallest_panel")) or not (run.metrics["auc"]["macro"]["low"] or 0) > 0.5:
        return ""
    auc = run.table("panel_sizes").set_index("size").at[size, "auc"]
    return f"A linear panel of {counted(size, 'feature')} does as well, within noise (AUC {auc:.2f})."


@text()
def _lab(run: Run) -> Iterator[str]:
    if found := smallest_panel(run):
        yield (
            f"{found} That size was picked by these scores, so confirm it on other people. For its formula and "
            f"cutoffs, run: staging panel RUN size={run.record['smallest_panel']}"
        )


@figure(
    "Performance by size of a linear panel",
    "Held-out macro AUC and its 95% interval for linear panels of each size, chosen within the training rows. The ring "
    "marks the smallest whose loss against the study's model is within one standard error or 0.005.",
)
def _panel_sizes(run: Run) -> Panels | None:
    if len(sizes := run.optional_table("panel_sizes")) < 2:
        return None
    drawn, (axis,) = panels()
    axis.plot(sizes.index, sizes["auc"], "o-", color=BLUE, label="Linear panel")
    axis.fill_between(sizes.index, sizes["low"], sizes["high"], color=BLUE, alpha=0.15, linewidth=0)
    axis.axhline(run.metrics["auc"]["macro"]["mean"], color=GREY, linestyle="--", linewidth=0.9, label="Study's model")
    smallest = sizes[sizes["size"] == run.record["smallest_panel"]]
    axis.plot(smallest.index, smallest["auc"], "o", markersize=9, markerfacecolor="none", color="black")
    axis.set_xticks(sizes.index, list(map(str, sizes["size"])))
    axis.set(xlabel="Features in the panel", ylabel="Held-out macro AUC")
    legend_above(axis)
    return drawn


def _cutoffs_caption(run: Run) -> str:
    learnt = "The training study's cutoffs" if "external" in run.record else "Cutoffs learnt within the training rows"
    shares = run.table("cutoffs").groupby("class", sort=False)["prevalence"].first()
    prevalence = ", ".join(f"{share:.0%} {name}" for name, share in shares.items())
    return (
        f"{learnt}, scored on held-out people, with 95% intervals. With two cutoffs, sensitivity is the share of cases "
        "not called negative, and specificity the share of others not called positive. The cutoffs shown are the final "
        f"model's. Predictive values are at a prevalence of {prevalence}."
    )


@table("Cutoffs", _cutoffs_caption)
def _cutoffs(run: Run) -> pd.DataFrame:
    rows = []
    for _, found in run.optional_table("cutoffs").iterrows():
        aim, _, percent = found["rule"].partition("_")
        rule = {TWO_CUTOFFS: "Two cutoffs", "youden": "Youden's point"}.get(found["rule"], f"{percent}% {aim}")
        row = {"Class": found["class"], "Rule": rule, "Probability": _pair(found["lower"], found["upper"])}
        if pd.notna(found.get("lower_value")) and pd.notna(found.get("upper_value")):
            name = feature_names(run, [found["marker"]])[0]
            row[f"{name}, positive {found['positive_side']}"] = _pair(found["lower_value"], found["upper_value"])
        for name in ("sensitivity", "specificity", "intermediate", "ppv", "npv"):
            estimate = {"mean": found[name], "low": found[f"{name}_low"], "high": found[f"{name}_high"]}
            shown = name != "intermediate" or found["rule"] == TWO_CUTOFFS
            row[name.upper() if len(name) == 3 else name.capitalize()] = interval_text(estimate, digits=2) * shown
        rows.append(row)
    return pd.DataFrame(rows)


def _pair(lower: float, upper: float) -> str:
    return " and ".join(dict.fromkeys(f"{value:.3g}" for value in sorted((lower, upper))))


def _ratios_caption(run: Run) -> str:
    ratios = run.table("model/ratios")
    intervals = (
        "Intervals (95%) are for the unpenalised fit."
        if "low" in ratios
        else "There are no intervals, since the features were selected, or are too many for this cohort."
    )
    strongest = f"{_MOST_TERMS} strongest " * (len(ratios) > _MOST_TERMS)
    return (
        f"The final model's {strongest}ratios against {run.classes[0]}, "
        f"shrunk toward one. {intervals} The whole formula, with a worked example, is model/formula.csv."
    )


@table(
    lambda run: "Hazard ratios" if "hazard_ratio" in run.table("model/ratios") else "Odds ratios",
    _ratios_caption,
    individual=True,
)
def _ratios(run: Run) -> pd.DataFrame:
    if (ratios := run.optional_table("model/ratios")).empty:
        return ratios
    strength = ratios["per_sd"].where(ratios["per_sd"] > 1, 1 / ratios["per_sd"])
    ratios = ratios.loc[strength.nlargest(_MOST_TERMS).index]
    if "low" in ratios:
        ratios["unpenalised"] = [
            f"{row.unpenalised:.3g} ({row.low:.3g} to {row.high:.3g})" for row in ratios.itertuples()
        ]
    ratios = ratios.assign(term=feature_names(run, ratios["term"].astype(str))).drop(
        columns=["low", "high"], errors="ignore"
    )
    return ratios.rename(columns=lambda name: capitalised(name.replace("_sd", " SD").replace("_", " ")))


@figure(
    "Conversion by held-out risk",
    "Kaplan-Meier curves for thirds of the people, by their mean risk from models that held them out. The dotted line "
    "is the horizon.",
    individual=True,
)
def _kaplan_meier(run: Run) -> Panels | None:
    if (curves := run.optional_table("survival/curves")).empty:
        return None
    drawn, (axis,) = panels()
    for group, curve in curves.groupby("group", sort=False):
        label = f"{str(group).capitalize()} ({curve['at_risk'].iloc[0]:,})"
        axis.step(curve["time"], curve["free"], where="post", color=colours(curves["group"])[group], label=label)
    axis.axvline(run.record["horizon"], color=GREY, linestyle=":", linewidth=0.9)
    axis.set(xlabel="Years", ylabel="Share not converted", ylim=(0, 1.02), xlim=(0, None))
    legend_above(axis)
    return drawn


@table(
    "Risk groups",
    "Predicted and Kaplan-Meier risk at the horizon, and hazard ratios against the lowest third. There are no "
    "intervals, since each person's group depends on the others' outcomes.",
    individual=True,
)
def _risk_thirds(run: Run) -> pd.DataFrame:
    return run.optional_table("survival/groups").rename(columns=lambda name: capitalised(name.replace("_", " ")))


SECTION = Section("lab", "A test for the lab", (_lab, _panel_sizes, _cutoffs, _ratios, _kaplan_meier, _risk_thirds))
