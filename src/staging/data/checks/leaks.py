"""Features that are no measurement: identifiers, copies of the label, and what only the future could tell."""

import re

import numpy as np
import pandas as pd

from staging.core import statistics
from staging.core.arrays import Array, column_chunks, correlations, mean_filled, one_hot, take, unit_columns
from staging.core.settings import Data
from staging.core.statistics import chi_square
from staging.data.checks.findings import not_a_feature
from staging.data.cohort import Cohort
from staging.data.cohort.markers import among

# Among fewer rows, one of many real genes can part the classes cleanly by luck.
_LEAST_ROWS = 30
_RESTATES = 0.9
_RESTATES_AS_A_PAIR = 0.97
_MOST_PAIRED_MARKERS = 2000


def refuse_leaks(cohort: Cohort, data: Data) -> None:
    """Stop at the first kind of leaking feature that the cohort has, naming all of that kind."""
    kept = set(among(cohort.features.names, data.keep))
    kinds = {
        "is different for nearly every sample, like an identifier or a date": _identifiers,
        "is a copy of the label, or tells it exactly": _label_copies,
        "is filled in for one outcome and not for another, which tells the outcome": _known_for_one_outcome,
        "restates the follow-up time, which is not known when predicting": _follow_up_times,
    }
    for problem, search in kinds.items():
        if found := [name for name in search(cohort) if name not in kept]:
            raise not_a_feature(found, problem, data)


def _identifiers(cohort: Cohort) -> list[str]:
    features, words, numbers = cohort.features, [], []
    for name in features.markers:
        column = features.column(name).dropna()
        distinct = column.nunique()
        if name in features.levels:
            words += [name] * (distinct > max(20, len(column) / 2) or distinct == len(column) > 9)
        elif distinct == len(column) >= 20 and (column % 1 == 0).all():
            # Measurements this close together would coincide: the chance that none does is under exp(-n^2 / 2r).
            crowded = np.ptp(column) < max(1.5 * distinct, distinct**2 / 25)
            numbers += [name] * bool(crowded or re.search(r"(?i)(\b|_)(id|no|number|index)$", name))
    return words + (numbers if len(numbers) <= max(3, len(features.markers) / 2) else [])  # or else they are ranks


def _label_copies(cohort: Cohort) -> list[str]:
    features, rows = cohort.features, cohort.labelled
    members, copies = one_hot(cohort.y[rows], len(cohort.classes)).astype(np.float32), []
    for chunk in column_chunks(len(rows), len(features.names)):
        values = take(features.values, rows, chunk)
        known = len(rows) - np.isnan(values).sum(axis=0)
        values = mean_filled(values)
        size = np.einsum("ij,ij->j", values, values)
        values -= values.mean(axis=0)
        between = ((members.T @ values) ** 2 / members.sum(axis=0)[:, None]).sum(axis=0)
        total = np.einsum("ij,ij->j", values, values)
        varies = total > 1e-9 * size + 1e-8  # what is left of a constant is rounding error
        copies += (chunk.start + np.flatnonzero((between > 0.998 * total) & varies & (known >= _LEAST_ROWS))).tolist()
    for at in range(features.gene_count, len(features.names)):
        copies += [at] * any(_tells(features.values[rows, at], outcome) for rows, outcome in _outcomes(cohort))
    return list(features.names[np.unique(copies).astype(int)])


def _outcomes(cohort: Cohort) -> list[tuple[Array, Array]]:
    """Rows and their classes; with follow-up, also whether the event came at any time."""
    found = [(cohort.labelled, cohort.y[cohort.labelled])]
    if cohort.horizon:
        found.append((np.arange(len(cohort.y)), cohort.samples["event"].to_numpy(int)))
    return found


def _tells(values: Array, y: Array) -> bool:
    """Whether a feature with few values has, at each of them, one class."""
    known = ~np.isnan(values)
    codes, levels = pd.factorize(values[known])
    if not 1 < len(levels) <= min(3 * (y.max() + 1), known.sum() / 5) or len(np.unique(y[known])) < 2:
        return False
    counts = one_hot(codes, len(levels)).T @ one_hot(y[known], y.max() + 1)
    errors, errors_without = known.sum() - counts.max(axis=1).sum(), known.sum() - counts.sum(axis=0).max()
    return bool(errors <= 0.03 * errors_without and errors_without >= 5)


def _known_for_one_outcome(cohort: Cohort) -> list[str]:
    """Such as the age at onset, which is blank, or zero, for those who had none."""
    features, found = cohort.features, []
    for at, name in enumerate(features.markers, start=features.gene_count):
        for rows, outcome in _outcomes(cohort):
            values = features.values[rows, at]
            blank = np.isnan(values)
            others = values[~blank & (values != 0)]
            # A score such as CDR is zero for the healthy and starts just above; an age at onset starts far above.
            zero_is_blank = len(others) > 1 and others.min() > np.ptp(others) > 0
            found += [name] * _absent_for_one(blank | (values == 0) if zero_is_blank else blank, outcome)
    return list(dict.fromkeys(found))


def _absent_for_one(blank: Array, y: Array) -> bool:
    counts = one_hot(y, y.max() + 1).T @ np.column_stack([~blank, blank])
    counts = counts[counts.sum(axis=1) > 0]
    filled = counts[:, 0] / counts.sum(axis=1)
    return bool(filled.min() <= 0.03 * filled.max() and filled.max() >= 0.25 and chi_square(counts) < 1e-5)


def _follow_up_times(cohort: Cohort) -> list[str]:
    features, samples = cohort.features, cohort.samples
    if not cohort.horizon or not features.markers:
        return []
    values, time = features.values[:, features.gene_count :].astype(float), samples["time"].to_numpy()
    restates = np.zeros(values.shape[1], dtype=bool)
    for rows in (np.ones(len(time), dtype=bool), samples["event"].to_numpy(bool)):
        for at, column in enumerate(values.T):
            if (known := rows & ~np.isnan(column)).sum() >= _LEAST_ROWS / 2:
                ranks = statistics.ranks(np.column_stack([column[known], time[known]]))
                restates[at] |= abs(correlations(ranks, ranks)[0, 1]) >= _RESTATES
    if not restates.any() and len(time) >= _LEAST_ROWS and values.shape[1] <= _MOST_PAIRED_MARKERS:
        restates = _later_of_a_pair(mean_filled(values), time)
    return [name for name, found in zip(features.markers, restates, strict=True) if found]


def _later_of_a_pair(values: Array, time: Array) -> Array:
    """Which columns give the follow-up when another is subtracted, as the age at the last visit does."""
    unit = unit_columns(values)
    own, between = unit.T @ unit_columns(time[:, None]), unit.T @ unit
    weight = (own - own.T * between) / np.maximum(1 - between**2, 1e-6)  # of the row's column, beside the other
    explained = weight * own + weight.T * own.T
    return ((explained > _RESTATES_AS_A_PAIR) & (between**2 < 1 - 1e-6) & (weight > 0)).any(axis=1)
