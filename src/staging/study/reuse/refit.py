"""Training again on the features that two cohorts share, and scoring the second."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.errors import InputError
from staging.data.cohort import Cohort, Features
from staging.data.cohort.matching import best_probes, match_features, recode_categories, renamed
from staging.data.preprocess.harmonise import ClassModel, Mode, harmonised, moments
from staging.data.preprocess.scale import Scale
from staging.data.splits import Split
from staging.run.arms import study_arms
from staging.run.devices import Devices
from staging.run.engine import Engine
from staging.run.evaluated import Evaluated
from staging.run.folder import Run
from staging.run.plan import Plan
from staging.run.progress import Progress
from staging.study.reuse.alignment import Alignment, logged


def joined(trained: Run, training: Cohort, test: Cohort, harmonise: Mode, scale: Scale) -> tuple[Cohort, Alignment]:
    """Both cohorts as one, on the features that they share, with the training people first."""
    ours = logged(training.features, trained.settings.data.scale if training.log_units is None else "normalised", scale)
    match = match_features(ours.table, test.features)
    usable = match.columns >= 0
    if match.by != "name":
        usable[: ours.gene_count] &= np.isin(np.arange(ours.gene_count), best_probes(ours, match.by))
    if not usable.any():
        raise InputError(
            "The cohorts share no feature. Across platforms, both need symbols or Entrez ids (data.annotation)."
        )
    theirs = renamed(ours.table, test.features, replace(match, columns=np.where(usable, match.columns, -1)))
    ours = ours.only(ours.names[usable])
    recode_categories(theirs, ours)
    continuous = ours.table["gene"].to_numpy(bool) if ours.gene_count else ~ours.table.index.isin(list(ours.levels))
    # Enough for the baselines. Each model then estimates the mix of classes from its own panel.
    (mean, spread), comparable = moments(ours.values), match.by == "name" and training.log_units is None
    found = harmonised(
        theirs.values,
        continuous,
        ClassModel(np.ones(1), mean[None], spread),
        harmonise,
        comparable,
        bool(ours.gene_count),
    )
    values, changed = found.values, found.changed
    features = Features(np.asfortranarray(np.vstack([ours.values, values]), np.float32), ours.table, ours.levels)
    person = np.r_[training.groups, training.groups.max() + 1 + test.groups]
    samples = pd.concat([training.samples, test.samples]).assign(person=person, split_group=person)
    return replace(training, features=features, samples=samples, unit=None), Alignment(
        match.by, len(ours.names), changed
    )


def score_refit(
    folder: Path, both: Cohort, test: Cohort, plan: Plan, progress: Progress, harmonise: bool
) -> list[Evaluated]:
    """Run the usual arms on the one split, then describe them in terms of the test cohort alone."""
    first, settings = len(both.y) - len(test.y), plan.settings
    split = Split("00", 0, np.arange(first), np.arange(first, len(both.y)), "always" if harmonise else "never")
    arms = study_arms(both, [split], replace(plan, pipeline=replace(plan.pipeline, scale="log")))
    arms = [replace(arm, refitted=False) for arm in arms if arm.name != "technical" and arm.role != "horizon"]
    engine, results = Engine(folder, settings, Devices.choose(settings.accelerator), progress), []
    for result in engine.run(arms):
        features = result.cohort.features
        own = test.with_features(replace(features, values=features.values[first:]))
        results.append(
            replace(result, cohort=own, scored=[replace(result.scored[0], rows=split.test - first, unseen_batch=0)])
        )
    return results
