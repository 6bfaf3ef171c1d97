"""Making a test cohort independent of the people whom a run was trained on."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from staging import storage
from staging.arrays import Array
from staging.cohort import Cohort
from staging.errors import InputError, some
from staging.evaluation.checks import Finding, Inspection
from staging.evaluation.duplicates import near_duplicates, standardised
from staging.reuse.matching import logged, match_features
from staging.run.folder import Run
from staging.settings import Settings

# Ids that only count rows, which unrelated cohorts share by chance.
_COUNTING_ID = r"(?i)(row|sample|subject|patient|id|[sp])?[ _-]?\d{1,6}"


def independent(trained: Run, inspection: Inspection, settings: Settings) -> Inspection:
    """The test cohort on a log scale, in the model's classes, without anyone who was trained on."""
    cohort = inspection.cohort.with_features(logged(inspection.cohort.features, settings.data.scale))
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
        cohort,
        features=replace(cohort.features, values=np.asfortranarray(cohort.features.values[keep])),
        # A batch of another cohort is never one of ours, whatever its name.
        samples=cohort.samples[keep].drop(columns="batch", errors="ignore"),
        classes=trained.classes,
        ordered=trained.record["ordered"],
        excluded=cohort.excluded | reasons,
    )
    return replace(inspection, cohort=cohort, findings=findings)


def _trained_on(trained: Run, other: Cohort) -> Array:
    """Which of the other cohort's samples belong to a training person, by id or by their values."""
    sketch = storage.load(trained.path / "sketch.npz")
    ids = (*sketch["samples"], *trained.table("cohort")["subject_id"])
    known = {name for name in ids if not re.fullmatch(_COUNTING_ID, name)}
    shared = other.samples.index.isin(known) | other.samples["subject_id"].isin(known).to_numpy()
    match = match_features(pd.DataFrame(sketch["annotation"], sketch["features"]), other.features)
    if (found := match.columns >= 0).any():
        ours, theirs = sketch["values"][:, found], other.features.values[:, match.columns[found]]
        # Once as they are, for copies; once with each cohort standardised, for the same people on another scale.
        for stacked in (np.vstack([ours, theirs]), np.vstack([standardised(ours), standardised(theirs)])):
            first, second = near_duplicates(stacked).T
            shared[second[(first < len(ours)) & (second >= len(ours))] - len(ours)] = True
    return np.isin(other.people, other.people[shared])
