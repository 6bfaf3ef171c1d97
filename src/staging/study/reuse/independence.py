"""Making a test cohort independent of the people whom a run was trained on."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from staging.core import storage
from staging.core.arrays import Array, standardised
from staging.core.errors import InputError, some
from staging.core.settings import Data
from staging.data.checks import Finding, Inspection
from staging.data.checks.repeats import repeats
from staging.data.cohort import Cohort
from staging.run.folder import Run
from staging.study.reuse.matching import logged, match_features

# Ids that only count rows, which unrelated cohorts share by chance.
_COUNTING_ID = r"(?i)(row|sample|subject|patient|id|[sp])?[ _-]?\d{1,6}"
_ENOUGH_TO_JUDGE = 8


def independent(trained: Run, inspection: Inspection, data: Data) -> Inspection:
    """The test cohort on a log scale, in the model's classes, without anyone who was trained on."""
    features = logged(inspection.cohort.features, data.scale, trained)
    cohort = inspection.cohort.with_features(features)
    ids, labels = cohort.samples.index, cohort.samples["label"]
    shared = _trained_on(trained, cohort)
    foreign = (labels.notna() & ~labels.isin(trained.classes)).to_numpy()
    keep = ~shared & ~foreign
    if labels[keep].nunique() < 2:
        raise InputError(
            f"Fewer than two classes are left to test on: {shared.sum()} samples are also in the training cohort, and "
            f"{foreign.sum()} are in none of the model's classes ({some(trained.classes)})."
        )
    findings = inspection.findings
    if shared.any():
        message = f"{shared.sum()} samples are also in the training cohort, and were left out."
        findings = [Finding("overlap", message, ids[shared].tolist()), *findings]
    reasons = dict.fromkeys(ids[foreign], "not one of the model's classes")
    reasons |= dict.fromkeys(ids[shared], "also in the training cohort")
    cohort = replace(
        cohort.at(np.flatnonzero(keep)),
        classes=trained.classes,
        ordered=trained.record["ordered"],
        excluded=cohort.excluded | reasons,
    )
    return replace(inspection, cohort=cohort if data.same_batches else cohort.in_new_batches(), findings=findings)


def _trained_on(trained: Run, other: Cohort) -> Array:
    """Which of the other cohort's samples belong to a training person, by id or by their values."""
    sketch, people = storage.load(trained.path / "sketch.npz"), trained.table("cohort").set_index("sample_id")
    people = people.reindex(sketch["samples"])
    match = match_features(pd.DataFrame(sketch["annotation"], sketch["features"]), other.features)
    found = match.columns >= 0
    ours, theirs = sketch["values"][:, found], other.features.values[:, match.columns[found]]
    shared = np.zeros(len(theirs), dtype=bool)
    for our_ids, their_ids in (
        (people.index, other.samples.index),
        (people["subject_id"], other.samples["subject_id"]),
    ):
        row_of = pd.Series(np.arange(len(people)), np.asarray(our_ids, dtype=object))
        partner = pd.Series(their_ids).map(row_of[~row_of.index.duplicated()]).fillna(-1).to_numpy(int)
        named = np.flatnonzero(partner >= 0)
        if len(named) >= _ENOUGH_TO_JUDGE and found.any():
            # Ids such as AD_1 are shared by strangers too, and then the pairs are no more alike than any others.
            shared[named] |= _alike((ours, people), (theirs, other.samples), partner[named], named)
        else:
            shared[named] |= np.array(
                [not re.fullmatch(_COUNTING_ID, name) for name in np.asarray(their_ids)[named]], bool
            )
    if found.any():
        # Once as they are, for copies; once with each cohort standardised, for the same people on another scale.
        for stacked in (np.vstack([ours, theirs]), np.vstack([standardised(ours), standardised(theirs)])):
            first, second = repeats(stacked, pd.DataFrame(index=range(len(stacked)))).T
            shared[second[(first < len(ours)) & (second >= len(ours))] - len(ours)] = True
    return np.isin(other.people, other.people[shared])


def _alike(ours: tuple[Array, pd.DataFrame], theirs: tuple[Array, pd.DataFrame], first: Array, second: Array) -> bool:
    """Whether paired rows of two cohorts agree beyond chance in their values, or in age or sex."""
    sides = []
    for (values, samples), rows in ((ours, first), (theirs, second)):
        traits = samples.reindex(columns=["age", "sex"]).assign(sex=lambda found: found["sex"] == "male")
        blocks = (values, traits.to_numpy(float))
        sides.append([standardised(block - _class_means(block, samples["label"]))[rows] for block in blocks])
    for mine, other in zip(*sides, strict=True):
        similarity = mine @ other.T
        if (
            ndtr((similarity.mean() - similarity.diagonal().mean()) * len(mine) ** 0.5 / (similarity.std() + 1e-12))
            < 0.01
        ):
            return True
    return False


def _class_means(values: Array, labels: pd.Series) -> Array:
    return pd.DataFrame(values).groupby(labels.fillna("").to_numpy()).transform("mean").to_numpy()
