"""The design rules of Ansart et al. 2021, checked against what a run did."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from staging.arrays import Array
from staging.cohort import Cohort
from staging.evaluation.intervals import HeldOut, Scores, bootstrap_counts, draws_of, interval_text, percentile_interval
from staging.evaluation.metrics import macro_auc
from staging.evaluation.statistics import differs_by_class
from staging.settings import Task

_LEAST_IN_SUBGROUP = 5

# Each rule, whether it is met, and the evidence.
_Rules = Iterator[tuple[str, object, str]]


def audit(
    cohort: Cohort, task: Task, scores: Scores, constant: Scores, shared: Sequence[Sequence[int]]
) -> list[dict[str, Any]]:
    """One entry for each rule. `shared` counts the held-out people that each split's model and selection saw."""
    rules = [*_separation(shared), *_horizon(cohort, task), *_skill(cohort, task, scores, constant), *_size(cohort)]
    return [{"rule": rule, "met": bool(met), "detail": detail} for rule, met, detail in rules]


def _separation(shared: Sequence[Sequence[int]]) -> _Rules:
    trained, prepared = np.sum(shared, axis=0)
    detail = f"Over {len(shared)} splits, {trained} held-out people were among those trained on."
    yield "Independent test rows", not trained, detail
    detail = f"Imputation, scaling, components and selection learnt from {prepared} held-out people."
    yield "Selection, embedding and tuning on training rows only", not prepared + trained, detail


def _horizon(cohort: Cohort, task: Task) -> _Rules:
    if "time" in cohort.samples:
        late = int((cohort.samples["time"][cohort.y == 1] > task.horizon_years).sum())
        early = int((cohort.samples["free"][cohort.y == 0] < task.horizon_years).sum())
        detail = f"{late} converters converted after it, and {early} stable people left before it."
        yield "A fixed horizon", not late + early, detail
    if task.name in ("conversion", "onset"):
        yield "A horizon of 3 years or more", task.horizon_years >= 3, f"It is {task.horizon_years:g} years."


def _skill(cohort: Cohort, task: Task, scores: Scores, constant: Scores) -> _Rules:
    gain = scores.gain(constant, ("accuracy",))
    guess = "that everyone stays stable" if task.name == "conversion" else "the commonest class for everyone"
    yield f"More accurate than predicting {guess}", gain["low"] > 0, f"Accuracy differs by {interval_text(gain, '+')}."
    balanced, chance = scores.estimate(("balanced_accuracy",)), 1 / len(cohort.classes)
    detail = f"It is {interval_text(balanced)}; chance is {chance:.2f}."
    yield "Balanced accuracy above chance", balanced["low"] > chance, detail


def _size(cohort: Cohort) -> _Rules:
    rows = cohort.one_row_each
    smallest = np.bincount(cohort.y[rows]).min()
    yield "At least 30 people in each class", smallest >= 30, f"The smallest has {smallest}."
    yield "At least 300 people in all", len(rows) >= 300, f"There are {len(rows):,}."
    for name in cohort.known("age", "sex"):
        test, p = differs_by_class(cohort.samples[name].iloc[rows], cohort.y[rows])
        yield f"Classes alike in {name}", not p < 0.05, f"p = {p:.2g} ({test})."


def subgroup_scores(held: HeldOut, cohort: Cohort, weights: Array, seed: int) -> pd.DataFrame:
    """Macro AUC by sex, age group and ethnicity, from pooled predictions, with a bootstrap of people."""
    variables = {name: cohort.samples[name] for name in cohort.known("sex", "age", "ethnicity", "race")}
    if "age" in variables:
        variables["age"] = pd.cut(
            variables["age"], [0, 70, 80, np.inf], right=False, labels=["under 70", "70 to 79", "80 or more"]
        )
    drawn = np.vstack([np.ones(len(weights)), bootstrap_counts(cohort.people, seed, 200)]) * weights
    rows = []
    for name, column in variables.items():
        for level in sorted(column.dropna().unique())[:12]:
            inside = (column == level).to_numpy() & (cohort.y >= 0)
            own = inside[held.rows]
            row = {"variable": name, "level": level, "samples": int(inside.sum())}
            if own.any() and np.bincount(cohort.y[inside], minlength=len(cohort.classes)).min() >= _LEAST_IN_SUBGROUP:
                aucs = macro_auc(cohort.y[held.rows[own]], held.probabilities[own], drawn[:, held.rows[own]])
                row |= percentile_interval(aucs[0], draws_of(aucs, held.crossed).clip(0, 1))
            rows.append(row)
    return pd.DataFrame(rows, columns=["variable", "level", "samples", "mean", "low", "high"])


def cohort_table(cohort: Cohort, markers: Sequence[str] = ()) -> pd.DataFrame:
    """Mean (SD) or count (share) by class, one row a person, with a t, ANOVA or chi-square test."""
    rows = cohort.one_row_each
    y = cohort.y[rows]
    described = cohort.known(
        "age", "sex", "education", "apoe4", "ethnicity", "race", "rin", "phase", *cohort.covariates
    )
    columns = {name: cohort.samples[name].iloc[rows].reset_index(drop=True) for name in described}
    if "apoe4" in columns:
        columns["apoe4"] = columns["apoe4"].map("{:.0f} alleles".format, na_action="ignore").astype(object)
    columns |= {name: cohort.features.column(name).iloc[rows].reset_index(drop=True) for name in markers}
    classes = range(len(cohort.classes))
    table: list[list[Any]] = [["people", *(str((y == code).sum()) for code in classes), "", np.nan]]
    for name, column in columns.items():
        test = differs_by_class(column, y)
        groups = [column[y == code].dropna() for code in classes]
        if pd.api.types.is_numeric_dtype(column):
            cells = [
                f"{_short(group.mean())} ({_short(group.std())})" if len(group) > 2 else "too few" for group in groups
            ]
            table.append([name, *cells, *test])
            continue
        for at, level in enumerate(sorted(column.dropna().unique())[:12]):
            cells = [
                f"{(group == level).sum()} ({(group == level).sum() / max(len(group), 1):.0%})" for group in groups
            ]
            table.append([f"{name}: {level}", *cells, *(("", np.nan) if at else test)])
    return pd.DataFrame(table, columns=["variable", *cohort.classes, "test", "p"])


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
