"""The design rules of Ansart et al. 2021, checked against what a run did."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.core.errors import counted
from staging.core.statistics import differs_by_class
from staging.data.checks.findings import PeopleFound
from staging.data.cohort import Cohort
from staging.evaluation.intervals import (
    HeldOut,
    Scores,
    bootstrap_counts,
    draws_of,
    effective_people,
    interval_text,
    people_by_class,
    percentile_interval,
    within_binomial_limits,
)
from staging.evaluation.metrics import MACRO_AUC, macro_auc, mean_of_known

_LEAST_IN_SUBGROUP = 5

# Each rule, whether it is met, and the evidence.
type _Rule = tuple[str, object, str]
type _Rules = Iterator[_Rule]


def audit(
    cohort: Cohort,
    own: Iterable[_Rule],
    scores: Scores,
    constant: Scores,
    shared: Sequence[Sequence[int]],
    people: PeopleFound,
) -> list[dict[str, Any]]:
    """One entry a rule, the task's `own` included. `shared` counts held-out people that each split learnt from."""
    rules = [
        *_separation(shared, people),
        *_horizon(cohort),
        *own,
        *_skill(cohort, scores, constant),
        *_size(cohort),
    ]
    return [{"rule": rule, "met": bool(met), "detail": detail} for rule, met, detail in rules]


def _separation(shared: Sequence[Sequence[int]], people: PeopleFound) -> _Rules:
    trained, prepared = np.sum(shared, axis=0).tolist()
    overlap = counted(trained, "held-out person was", "held-out people were")
    detail = f"Over {counted(len(shared), 'split')}, {overlap} among those trained on. {people.statement}"
    yield "Independent test rows", not trained and people.checked, detail
    seen = counted(prepared, "held-out person", "held-out people")
    detail = f"Imputation, scaling, components and selection learnt from {seen}."
    yield "Selection, embedding and tuning on training rows only", not prepared + trained, detail


def _horizon(cohort: Cohort) -> _Rules:
    if cohort.horizon:
        late = int((cohort.samples["time"][cohort.y == 1] > cohort.horizon).sum())
        early = int((cohort.samples["free"][cohort.y == 0] < cohort.horizon).sum())
        detail = f"{late} converters converted after it, and {early} stable people left before it."
        yield "A fixed horizon", not late + early, detail


def _skill(cohort: Cohort, scores: Scores, constant: Scores) -> _Rules:
    gain = scores.gain(constant, ("accuracy",))
    guess = "that everyone stays stable" if cohort.horizon else "the commonest class for everyone"
    yield f"More accurate than predicting {guess}", gain["low"] > 0, f"Accuracy differs by {interval_text(gain, '+')}."
    balanced, chance = scores.estimate(("balanced_accuracy",)), 1 / len(cohort.classes)
    detail = f"It is {interval_text(balanced)}; chance is {chance:.2f}."
    yield "Balanced accuracy above chance", balanced["low"] > chance, detail


def _size(cohort: Cohort) -> _Rules:
    rows = cohort.one_row_each
    smallest = np.bincount(cohort.y[rows]).min()
    yield "At least 30 people in each class", smallest >= 30, f"The smallest has {smallest}."
    yield "At least 300 people in all", cohort.people_count >= 300, f"There are {cohort.people_count:,}."
    for name in cohort.known("age", "sex"):
        test, p = differs_by_class(cohort.samples[name].iloc[rows], cohort.y[rows])
        yield f"Classes alike in {name}", not p < 0.05, f"p = {p:.2g} ({test})."


def subgroup_scores(held: HeldOut, cohort: Cohort, weights: Array, seed: int) -> pd.DataFrame:
    """Macro AUC by sex, age group and ethnicity, from pooled predictions, with a bootstrap of the people scored."""
    variables = {name: cohort.samples[name] for name in cohort.known("sex", "age", "ethnicity", "race")}
    if "age" in variables:
        variables["age"] = pd.cut(
            variables["age"], [0, 70, 80, np.inf], right=False, labels=["under 70", "70 to 79", "80 or more"]
        )
    drawn = np.vstack([np.ones(len(weights)), bootstrap_counts(cohort.groups, seed, 200)]) * weights
    rows = []
    for name, column in variables.items():
        for level in column.dropna().sort_values().unique()[:12]:
            own = ((column == level).to_numpy() & (cohort.y >= 0))[held.rows]
            scored = held.rows[own]
            people = people_by_class(cohort, scored)
            row = {"variable": name, "level": level, "people": len(np.unique(cohort.people[scored]))}
            row["samples"] = len(np.unique(scored))
            if min(people.values()) >= _LEAST_IN_SUBGROUP and not np.isnan(
                (aucs := _within_cohorts(held, own, cohort, drawn))[0]
            ):
                found = percentile_interval(aucs[0], draws_of(aucs, held.crossed and not cohort.unit))
                row |= within_binomial_limits(found, effective_people(MACRO_AUC, aucs[0], people))
            rows.append(row)
    return pd.DataFrame(rows, columns=["variable", "level", "people", "samples", "mean", "low", "high"])


def _within_cohorts(held: HeldOut, own: Array, cohort: Cohort, drawn: Array) -> Array:
    """The macro AUC of some predictions for each weighting, with no rank shared between held-out cohorts."""
    units = cohort.units[held.rows]
    parts = (np.flatnonzero(own & (units == name)) for name in np.unique(units[own]))
    return mean_of_known(
        [macro_auc(cohort.y[held.rows[at]], held.probabilities[at], drawn.take(held.rows[at], axis=1)) for at in parts]
    )
