"""The verdict and the tables that the page and the terminal both show."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from staging.core.errors import counted, joined
from staging.evaluation.curves import predictive_values
from staging.evaluation.intervals import interval_text
from staging.evaluation.metrics import pair_key
from staging.report import cohorts
from staging.report.grid import comparison_in_words
from staging.report.lab import smallest_panel
from staging.report.names import capitalised, list_name, variable_name
from staging.run.folder import Run

_ARM_TITLES = {
    "constant": "the constant prediction",
    "demographic": "demographics",
    "technical": "technical variables",
    "ridge": "ridge on all features",
    "best_marker": "the best single marker",
    "genes": "genes alone",
    "clinical": "clinical markers alone",
    "without_defining_scores": "without the scores that define the diagnosis",
    "inflated_by_leakage": "INFLATED: selection before splitting",
}
_QUALITIES = ((0.9, "very well"), (0.8, "well"), (0.7, "moderately well"), (0.0, "weakly"))
# A stored sentence may count one thing in the plural.
_ONE = re.compile(r"(?<![\d,.])\b1 (feature|probe|gene|sample|row|repeat|split|pair|array|other|year)s\b( \w+)?")
_SINGULAR = {" were": " was", " are": " is", " have": " has", " lack": " lacks", " lie": " lies", " differ": " differs"}
_MOST_DOUBTS = 3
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
    record, question = run.record, run.record["question"]
    kinds = {"genes": "genes", "markers": "clinical markers"}
    features = " and ".join(kinds[kind] for kind, count in record["features"].items() if count)
    return f"{question} from {features}{', on an external cohort' if 'external' in record else ''}"


def verdict(run: Run) -> list[str]:
    """How well each class is recognised, and whether that beats the baselines, in plain words."""
    doubts = [*_other_explanations(run), *cohorts.failed_calibration(run)]
    findings = [*_recognition(run), *cohorts.in_words(run), *_standing(run), smallest_panel(run)]
    return list(filter(None, [headline(run), *doubts, *findings, *comparison_in_words(run)]))


def headline(run: Run) -> str:
    """The one score."""
    subject = "The mean macro AUC within cohorts" if "cohorts" in run.record else "Macro AUC"
    return f"{subject} is {interval_text(run.metrics['auc']['macro'])}."


def first_screen(run: Run) -> dict[str, Any]:
    """The verdict as the page opens with it: the `headline`, some paragraphs of `findings`, and any `doubts`."""
    scores = [*_recognition(run), *cohorts.in_words(run), *_standing(run), *filter(None, [smallest_panel(run)])]
    findings = [scores, comparison_in_words(run), [gene_counts(run)]]
    checks = (prose(finding["message"]) for finding in run.record["checks"])
    doubts = [*_other_explanations(run), *cohorts.failed_calibration(run), *checks]
    if len(doubts) > _MOST_DOUBTS + 1:
        doubts[_MOST_DOUBTS:] = [f"The checks of the data made {len(doubts) - _MOST_DOUBTS} more findings."]
    if unmet := [entry["rule"] for entry in run.record["audit"] if not entry["met"]]:
        doubts.append(f"Design rules not met: {'; '.join(rule[0].lower() + rule[1:] for rule in unmet)}.")
    return {"headline": headline(run), "findings": list(filter(None, map(" ".join, findings))), "doubts": doubts}


def gene_counts(run: Run) -> str:
    """How many genes each list has; nothing for a study without lists."""
    if not (genes := run.record.get("genes")):
        return ""
    if not any(genes["lists"].values()):
        return "No gene is listed."
    return f"Genes listed: {joined(f'{count:,} {list_name(name)}' for name, count in genes['lists'].items())}."


def _other_explanations(run: Run) -> Iterator[str]:
    """What undermines the headline: a baseline that knows nothing of the disease and scores above chance."""
    own = run.metrics["auc"]["macro"]
    for arm in arms(run, "baseline"):
        if arm["name"] not in ("technical", "demographic") or (arm["auc"]["low"] or 0) <= 0.5:
            continue
        alone = f"{capitalised(arm_title(arm))} alone score {arm['auc']['mean']:.2f}"
        if (own["low"] or 0) > 0.5 and (arm["gain"]["low"] or 0) <= 0:
            yield f"{alone}, and the model is not clearly better, so they may explain its score."
        elif arm["name"] == "technical":
            yield f"{alone}, so this cohort is confounded."


def _recognition(run: Run) -> Iterator[str]:
    auc, classes = run.metrics["auc"], run.classes
    if len(classes) == 2:
        subjects = {f"The classes {classes[0]} and {classes[1]} are told apart": auc["macro"]}
    else:
        subjects = {f"{name} is recognised": run.of_class("auc", name) for name in classes}
    for subject, found in subjects.items():
        if found["low"] is None:
            continue
        if found["low"] > 0.5:
            quality = next(word for least, word in _QUALITIES if found["mean"] >= least)
        elif found["mean"] < 0.6 and found["high"] < 0.7:
            quality = "no better than chance would allow"
        else:
            question = subject.replace("The classes", "the classes", len(classes) == 2)
            question += " in a new cohort" * ("cohorts" in run.record)
            yield f"It is too uncertain to tell whether {question} (AUC {found['low']:.2f} to {found['high']:.2f})."
            continue
        yield f"{subject} {quality} (AUC {found['mean']:.2f})."


def _standing(run: Run) -> Iterator[str]:
    outcomes: dict[str, list[str]] = {"beats": [], "is not clearly different from": [], "is worse than": []}
    for arm in arms(run, "baseline", "variant"):
        if arm["name"] == "without_defining_scores":
            yield f"Without the scores that define the diagnosis, macro AUC is {interval_text(arm['auc'])}."
            continue
        low, high = arm["gain"]["low"] or 0, arm["gain"]["high"] or 0
        outcome = "beats" if low > 0 else "is worse than" if high < 0 else "is not clearly different from"
        outcomes[outcome].append(arm_title(arm))
    yield from (f"The model {outcome} {joined(names)}." for outcome, names in outcomes.items() if names)
    if added := run.metrics.get("with_demographics"):
        yield f"Added to demographics, the features change macro AUC by {interval_text(added['gain'], '+')}."
    if test := run.metrics.get("permutation"):
        yield f"Against {counted(len(test['null']), 'label permutation')}, p = {test['p']:.3g}."


def arms(run: Run, *roles: str) -> list[dict[str, Any]]:
    """The arms with some roles."""
    return [arm for arm in run.record["arms"] if arm["role"] in roles]


def arm_title(arm: dict[str, Any]) -> str:
    """What an arm is, with the variables that a baseline actually had."""
    variables = ", ".join(map(variable_name, arm["variables"]))
    return _ARM_TITLES[arm["name"]] + (f" ({variables})" if variables else "")


def overall_scores(run: Run) -> dict[str, str]:
    """Scores of the whole model, with their intervals."""
    metrics = run.metrics
    pairs = {
        f"AUC {high} against {low}": found
        for low, high in combinations(run.classes, 2)
        if (found := metrics["auc"].get(pair_key(high, low)))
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
    scores = {column: [interval_text(run.of_class(key, name)) for name in run.classes] for column, key in names.items()}
    return pd.DataFrame({"Class": run.classes, **scores})


def baseline_scores(run: Run) -> pd.DataFrame:
    """The other arms on the same splits, and the model's paired gain over each."""
    rows = [
        (arm_title(arm), interval_text(arm["auc"]), interval_text(arm["gain"], "+"))
        for arm in arms(run, "baseline", "variant", "leaky")
    ]
    return pd.DataFrame(rows, columns=["On the same splits", "Macro AUC", "Our gain"])


def predictive_value_table(run: Run) -> pd.DataFrame:
    """Predictive values at this cohort's prevalence, and at the user's or else at 10%."""
    actual = run.weights.groupby(run.table("cohort")["label"].to_numpy()).sum()
    own = "this cohort, weighted for censoring" if run.record["censored"] else "this cohort"
    rows = []
    for name in filter(
        run.record["samples"].get, dict.fromkeys([*run.positive_classes, *run.settings.explain.prevalence])
    ):
        sensitivity, specificity = (run.of_class(key, name)["mean"] for key in ("sensitivity", "specificity"))
        assumed = run.settings.explain.prevalence.get(name, 0.1)
        for basis, share in ((own, actual[name] / actual.sum()), ("assumed", assumed)):
            rows.append((name, f"{share:.1%} ({basis})", *predictive_values(sensitivity, specificity, share)))
    return pd.DataFrame(rows, columns=["Class", "Prevalence", "Positive predictive value", "Negative predictive value"])


def survivors(run: Run) -> pd.DataFrame:
    """How many features each step of the selection left, over the splits; empty if there was no selection."""
    done = run.table("resplits")
    steps = (
        done[done["split"] != "final"]
        .filter(regex=r"^after (?!.*oversampling$)")
        .dropna(axis=1, how="all")
        .rename(columns=lambda name: name[len("after ") :])
    )
    if steps.shape[1] < 2:
        return pd.DataFrame()
    counts = steps.agg(["median", "min", "max"]).T.set_axis(["Median", "Fewest", "Most"], axis=1)
    return counts.map(lambda count: f"{count:,.1f}".removesuffix(".0")).reset_index(names="Step")


def prose(text: str) -> str:
    """A sentence that a run stored, in which one thing is singular."""
    return _ONE.sub(lambda found: f"1 {found[1]}{_SINGULAR.get(found[2], found[2] or '')}", text)


def p_text(p: float) -> str:
    """A p or q value to two significant digits."""
    return "" if pd.isna(p) else f"{p:.1e}" if p < 1e-3 else f"{p:#.2g}"


def cell_text(value: Any) -> str:
    """A table cell as people read it."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return value if isinstance(value, str) else str(value)
    if value.is_integer() or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1e}" if abs(value) < 1e-3 else f"{value:.3f}"
