"""The verdict and the tables that the page and the terminal both show."""

from typing import Any

import pandas as pd

from staging.evaluation.curves import predictive_values
from staging.evaluation.intervals import interval_text
from staging.run.folder import Run

_ARM_TITLES = {
    "constant": "the constant prediction",
    "demographic": "demographics",
    "technical": "technical variables",
    "ridge": "ridge on all features",
    "genes": "genes alone",
    "clinical": "clinical markers alone",
    "without_defining_scores": "without the scores that define the diagnosis",
    "inflated_by_leakage": "INFLATED: selection before splitting",
}
_QUALITIES = ((0.9, "very well"), (0.8, "well"), (0.7, "moderately well"), (0.0, "weakly"))
_OVERALL = {
    "Micro ROC AUC": ("auc", "micro"),
    "Macro PR AUC": ("pr_auc", "macro"),
    "Balanced accuracy": ("balanced_accuracy",),
    "F1 micro (accuracy)": ("f1_micro",),
    "F1 weighted": ("f1_weighted",),
    "F1 macro": ("f1_macro",),
    "Brier score": ("brier",),
    "Concordance": ("concordance",),
}


def title(run: Run) -> str:
    """What was studied."""
    record, settings = run.record, run.settings
    question = {
        "stage": " / ".join(run.classes),
        "conversion": f"Conversion within {settings.task.horizon_years:g} years",
        "onset": "CN against stable MCI",
        "tau": "Tau positivity",
    }[settings.task.name]
    features = " and ".join(kind for kind, count in record["features"].items() if count).replace(
        "markers", "clinical markers"
    )
    return f"{question} from {features}" + ", on an external cohort" * ("external" in record)


def verdict(run: Run) -> list[str]:
    """How well each class is recognised, and whether that beats the baselines, in plain words."""
    auc = run.metrics["auc"]
    lines = [f"Macro AUC is {interval_text(auc['macro'])}."]
    subjects = (
        {f"The classes {run.classes[0]} and {run.classes[1]} are told apart": auc["macro"]}
        if len(run.classes) == 2
        else {f"{name} is recognised": auc[name] for name in run.classes}
    )
    for subject, found in subjects.items():
        if found["low"] is not None:
            quality = (
                next(word for least, word in _QUALITIES if found["mean"] >= least)
                if found["low"] > 0.5
                else "no better than chance would allow"
            )
            lines.append(f"{subject} {quality} (AUC {found['mean']:.2f}).")
    outcomes: dict[str, list[str]] = {"beats": [], "is not clearly different from": [], "is worse than": []}
    for arm in arms(run, "baseline", "variant"):
        if arm["name"] == "without_defining_scores":
            lines.append(f"Without the scores that define the diagnosis, macro AUC is {interval_text(arm['auc'])}.")
        else:
            low, high = arm["gain"]["low"] or 0, arm["gain"]["high"] or 0
            outcomes["beats" if low > 0 else "is worse than" if high < 0 else "is not clearly different from"].append(
                arm_title(arm)
            )
    lines += [f"The model {outcome} {'; '.join(names)}." for outcome, names in outcomes.items() if names]
    if any(arm["name"] == "technical" and (arm["auc"]["low"] or 0) > 0.5 for arm in arms(run, "baseline")):
        lines.append("Technical variables alone predict the label, so this cohort is confounded.")
    if test := run.metrics.get("permutation"):
        lines.append(f"Against {len(test['null'])} label permutations, p = {test['p']:.3g}.")
    return lines


def arms(run: Run, *roles: str) -> list[dict[str, Any]]:
    """The arms with some roles."""
    return [arm for arm in run.record["arms"] if arm["role"] in roles]


def arm_title(arm: dict[str, Any]) -> str:
    """What an arm is, with the variables that a baseline actually had."""
    variables = ", ".join(name.upper() if name in ("apoe4", "rin") else name for name in arm["variables"])
    return _ARM_TITLES[arm["name"]] + f" ({variables})" * bool(variables)


def overall_scores(run: Run) -> dict[str, str]:
    """Scores of the whole model, with their intervals."""
    metrics = run.metrics
    pairs = {
        f"AUC {name.replace('_vs_', ' against ')}": found for name, found in metrics["auc"].items() if "_vs_" in name
    }
    found = {"Macro ROC AUC": metrics["auc"]["macro"], **(pairs if 1 < len(pairs) <= 10 else {})}
    found |= {
        name: metrics[path[0]][path[1]] if path[1:] else metrics[path[0]]
        for name, path in _OVERALL.items()
        if path[0] in metrics
    }
    return {name: interval_text(value) for name, value in found.items()}


def class_scores(run: Run) -> pd.DataFrame:
    """Each class against the rest."""
    names = {"ROC AUC": "auc", "PR AUC": "pr_auc", "Sensitivity": "sensitivity", "Specificity": "specificity"}
    return pd.DataFrame(
        [
            {"Class": name, **{column: interval_text(run.metrics[key][name]) for column, key in names.items()}}
            for name in run.classes
        ]
    )


def baseline_scores(run: Run) -> pd.DataFrame:
    """The other arms on the same splits, and the model's paired gain over each."""
    rows = [
        (arm_title(arm), interval_text(arm["auc"]), interval_text(arm["gain"], "+"))
        for arm in arms(run, "baseline", "variant", "leaky")
    ]
    return pd.DataFrame(rows, columns=["On the same splits", "Macro AUC", "Our gain"])


def predictive_value_table(run: Run) -> pd.DataFrame:
    """Predictive values at this cohort's prevalence, and at the user's or else at 10%."""
    rows, counts = [], run.record["samples"]
    for name in run.classes[len(run.classes) == 2 :]:
        sensitivity, specificity = (run.metrics[key][name]["mean"] for key in ("sensitivity", "specificity"))
        actual = {label: sum(cell["mean"] for cell in row.values()) for label, row in run.metrics["confusion"].items()}
        for basis, share in (
            ("this cohort", actual[name] / sum(actual.values())),
            ("assumed", run.settings.explain.prevalence.get(name, 0.1)),
        ):
            if counts[name]:
                rows.append((name, f"{share:.1%} ({basis})", *predictive_values(sensitivity, specificity, share)))
    return pd.DataFrame(rows, columns=["Class", "Prevalence", "Positive predictive value", "Negative predictive value"])


def grid_scores(run: Run) -> pd.DataFrame:
    """The comparison grid, one cell a row, with its intervals as text."""
    grid = run.table("comparison/grid")
    table = grid[
        [
            name
            for name in ("markers", "model", "selection")
            if name in grid and (name == "model" or grid[name].nunique() > 1)
        ]
    ].copy()
    for name, heading in (("auc", "ROC AUC"), ("pr_auc", "PR AUC")):
        if name in grid:
            table[heading] = [
                interval_text(dict(zip(("mean", "low", "high"), row, strict=True)))
                for row in grid[[name, f"{name}_low", f"{name}_high"]].to_numpy()
            ]
    return table.join(grid.filter(["accuracy", "sensitivity", "specificity", "cost"]))


def cell_text(value: Any) -> str:
    """A table cell as people read it."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return (
            f"{value:,.0f}"
            if value.is_integer() or abs(value) >= 1000
            else f"{value:.1e}"
            if abs(value) < 1e-3
            else f"{value:.3f}"
        )
    return str(value)
