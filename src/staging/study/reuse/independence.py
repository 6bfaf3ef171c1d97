"""Making a test cohort independent of the people whom a run was trained on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from staging.core import storage
from staging.core.arrays import Array
from staging.core.errors import InputError, some
from staging.core.settings import Data
from staging.data.checks import Finding, Inspection
from staging.data.checks.overlap import shared_with
from staging.data.cohort import Cohort
from staging.data.preprocess.scale import Scale
from staging.run.folder import Run
from staging.study.reuse.alignment import logged


def independent(trained: Run, inspection: Inspection, data: Data, scale: Scale) -> Inspection:
    """The test cohort on a log scale, in the model's classes, without anyone who was trained on."""
    features = logged(inspection.cohort.features, data.scale, scale)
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
    sketch, people = storage.load(trained.path / "sketch.npz"), trained.table("cohort").set_index("sample_id")
    annotation = pd.DataFrame(sketch["annotation"], sketch["features"])
    return shared_with(sketch["values"], annotation, people.reindex(sketch["samples"]), other)
