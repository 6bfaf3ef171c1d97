"""External validation: train on one cohort, and test on another."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from staging import storage
from staging.arrays import Array, column_means, derive_seed
from staging.cohort import Cohort, Features
from staging.errors import InputError, some
from staging.evaluation.checks import Finding, Inspection
from staging.explain.attributions import shap_values
from staging.preprocess.scale import Scale
from staging.run import evidence, matching, study
from staging.run.arms import Arm, study_arms
from staging.run.engine import Devices, Engine
from staging.run.evaluated import Evaluated
from staging.run.folder import Run
from staging.run.progress import Progress
from staging.run.results import Explained, Prepared, Scored
from staging.run.saved_model import MOST_MISSING, SavedModel
from staging.run.stages import Unit
from staging.settings import Model, Settings
from staging.splits import Split

# Over the shared features, a typical mean this many SDs away, or a typical SD this many times off, is another scale.
_SHIFT, _STRETCH = 1.0, 2.0


def validate(
    trained: Run,
    inspection: Inspection,
    settings: Settings,
    training: Cohort | None,
    harmonise: str,
    progress: Progress,
    report: study.Report,
) -> Run:
    """Score another cohort with a run's frozen model or, given the `training` cohort, with a refit."""
    inspection = _independent(trained, inspection, settings)
    cohort = inspection.cohort
    data = storage.digest(cohort.fingerprint, trained.record["data"], training is None, harmonise)
    found, about = (
        _frozen(trained, cohort, settings, harmonise)
        if training is None
        else _joined(training, trained, cohort, harmonise)
    )
    with study.writing(settings, data) as run:
        if run.record["status"] == "finished":
            return run
        results = (
            _refit(found, cohort, settings, Engine(run.path, settings, Devices.choose(settings), progress))
            if isinstance(found, Cohort)
            else found
        )
        evidence.write_evidence(run.path, results[0])
        about |= {"mode": "frozen" if training is None else "refit", "trained_on": trained.record["source"]}
        cohort.origin.simulated |= trained.record["simulated"]
        cohort.origin.notes += _notes(about)
        return study.finish(run, inspection, results, {"external": about, "genes": None}, progress, report)


def _independent(trained: Run, inspection: Inspection, settings: Settings) -> Inspection:
    """The test cohort on a log scale, in the model's classes, without anyone who was trained on."""
    cohort = inspection.cohort
    cohort = cohort.with_features(matching.logged(cohort.features, settings.data.scale))
    stored = storage.load(trained.path / "sketch.npz")
    sketch = pd.DataFrame(stored["values"], stored["samples"], stored["features"])
    shared = matching.in_both(
        sketch, pd.DataFrame(stored["annotation"], sketch.columns), trained.table("cohort")["subject_id"], cohort
    )
    labels = cohort.samples["label"]
    foreign = (labels.notna() & ~labels.isin(trained.classes)).to_numpy()
    ids, keep = cohort.samples.index, ~shared & ~foreign
    if labels[keep].nunique() < 2:
        raise InputError(
            f"Fewer than two classes are left to test on: {shared.sum()} samples are also in the training cohort, and "
            f"{foreign.sum()} are in none of the model's classes ({some(trained.classes)})."
        )
    excluded = (
        cohort.excluded
        | dict.fromkeys(ids[foreign], "not one of the model's classes")
        | dict.fromkeys(ids[shared], "also in the training cohort")
    )
    findings = [
        Finding(
            "overlap",
            f"{shared.sum()} samples are also in the training cohort, and were left out.",
            ids[shared].tolist(),
        )
    ] * bool(shared.any())
    features = replace(cohort.features, values=np.asfortranarray(cohort.features.values[keep]))
    # A batch of another cohort is never one of ours, whatever its name.
    samples = cohort.samples[keep].drop(columns="batch", errors="ignore")
    cohort = replace(
        cohort,
        features=features,
        samples=samples,
        classes=trained.classes,
        ordered=trained.record["ordered"],
        excluded=excluded,
    )
    return replace(inspection, cohort=cohort, findings=[*findings, *inspection.findings])


def _harmonised(
    values: Array, continuous: Array, mean: Array, spread: Array, match: matching.Match, harmonise: str
) -> tuple[Array, bool]:
    """Give columns the training mean and SD, if asked or needed. Only this step learns from the test cohort."""
    own_mean = column_means(values)
    own_spread = np.sqrt(column_means((values - own_mean) ** 2))
    judged = continuous & (own_spread > 0) & (spread > 0)
    shift, stretch = (
        np.abs(own_mean - mean)[judged] / spread[judged],
        np.abs(np.log(own_spread[judged] / spread[judged])),
    )
    differs = judged.any() and (np.median(shift) > _SHIFT or np.median(stretch) > np.log(_STRETCH))
    if harmonise == "never" or (harmonise == "auto" and match.by == "name" and not differs):
        return values, False
    return np.where(continuous, mean + (values - own_mean) / np.maximum(own_spread, 1e-6) * spread, values), True


def _frozen(trained: Run, cohort: Cohort, settings: Settings, harmonise: str) -> tuple[list[Evaluated], dict[str, Any]]:
    model, about = SavedModel.load(trained.path)
    wanted = pd.DataFrame(about["features"]).T
    match = matching.match_features(wanted, cohort.features)
    if (absent := match.columns < 0).mean() > MOST_MISSING:
        raise InputError(
            f"The test cohort lacks {absent.sum()} of the model's {len(absent)} features "
            f"({some(wanted.index[absent], 4)}). "
            "Use mode=refit. Across platforms, both cohorts need symbols or Entrez ids (data.annotation)."
        )
    cohort = cohort.with_features(matching.renamed(wanted, cohort.features, match))
    transform, classifier = replace(model.transform, scale=Scale()), model.classifier
    model = replace(model, transform=transform)
    continuous = transform.is_gene if transform.is_gene.any() else transform.numeric
    encoded, harmonised = _harmonised(
        model.encoded(cohort), continuous, transform.effects[0], transform.deviation, match, harmonise
    )
    if not harmonised and (problem := model.off_scale(cohort, encoded, typical=True)):
        raise InputError(f"{problem} Use harmonise=always.")
    probabilities, x = model.probabilities(cohort, encoded)
    split = Split("00", 0, np.empty(0, dtype=int), np.arange(len(x)))
    background, known = (
        storage.load(trained.path / "resplits" / "final" / "score.npz")["value"].explained,
        cohort.labelled,
    )
    explained = background and Explained(
        cohort.samples.index[known].tolist(),
        x[known],
        background.background,
        shap_values(classifier, x[known], background.background, derive_seed(settings.seed)),
        [],
    )
    scored = Scored(split.test, probabilities, classifier.decide(probabilities), [0, 0], explained=explained)
    prepared = Prepared(transform, split.train, 0, None, {}, None, {})
    main = Arm("main", "main", cohort, [split], settings)
    prevalence = np.tile(classifier.prevalence, (len(x), 1))
    constant = Unit(split, scored=Scored(split.test, prevalence, classifier.decide(prevalence), [0, 0]))
    results = [
        Evaluated(main, [Unit(split, prepared, classifier, scored)]),
        Evaluated(
            main.variant("constant", "baseline", settings=settings.but(model=Model(name="constant"))), [constant]
        ),
    ]
    return results, {"matched_by": match.by, "shared_features": int((~absent).sum()), "harmonised": harmonised}


def _joined(training: Cohort, trained: Run, test: Cohort, harmonise: str) -> tuple[Cohort, dict[str, Any]]:
    """Both cohorts as one, on the features that they share, with the training people first."""
    ours = matching.logged(training.features, trained.settings.data.scale)
    match = matching.match_features(ours.table, test.features)
    usable = match.columns >= 0
    if match.by != "name":
        usable &= np.isin(np.arange(len(usable)), matching.best_probes(ours, match.by)) | ~ours.table["gene"].to_numpy(
            bool
        )
    if not usable.any():
        raise InputError(
            "The cohorts share no feature. Across platforms, both need symbols or Entrez ids (data.annotation)."
        )
    theirs = matching.renamed(ours.table, test.features, replace(match, columns=np.where(usable, match.columns, -1)))
    ours = ours.only(ours.names[usable])
    for at in np.flatnonzero([name in ours.levels or name in theirs.levels for name in ours.names]):
        codes = {level.casefold(): code for code, level in enumerate(ours.levels.get(ours.names[at], []))}
        theirs.values[:, at] = theirs.column(ours.names[at]).astype(str).str.casefold().map(codes)
    continuous = ours.table["gene"].to_numpy(bool) if ours.gene_count else ~ours.table.index.isin(list(ours.levels))
    mean = column_means(ours.values)
    values, harmonised = _harmonised(
        theirs.values, continuous, mean, np.sqrt(column_means((ours.values - mean) ** 2)), match, harmonise
    )
    features = Features(np.asfortranarray(np.vstack([ours.values, values]), np.float32), ours.table, ours.levels)
    person = np.r_[training.people, training.people.max() + 1 + test.people]
    samples = pd.concat([training.samples, test.samples]).assign(person=person)
    return replace(training, features=features, samples=samples), {
        "matched_by": match.by,
        "shared_features": len(ours.names),
        "harmonised": harmonised,
    }


def _refit(both: Cohort, test: Cohort, settings: Settings, engine: Engine) -> list[Evaluated]:
    """Run the usual arms on the one split, then describe them in terms of the test cohort alone."""
    first = len(both.y) - len(test.y)
    split = Split("00", 0, np.arange(first), np.arange(first, len(both.y)))
    arms = study_arms(both, [split], settings.but(data=settings.data.but(scale="log")))
    results = []
    for result in study.evaluate(engine, [replace(arm, refitted=False) for arm in arms if arm.name != "technical"]):
        features, (unit,) = result.arm.cohort.features, result.units
        own = test.with_features(replace(features, values=features.values[first:]))
        scored = replace(result.scored[0], rows=split.test - first, unseen_batch=0)
        results.append(Evaluated(replace(result.arm, cohort=own), [replace(unit, scored=scored)]))
    return results


def _notes(about: dict[str, Any]) -> list[str]:
    notes = [f"{about['shared_features']:,} features were matched by {about['matched_by']}."]
    if about["matched_by"] != "name":
        notes.append(
            "A gene is represented by its probe with the highest mean expression; probes shared by genes are not used."
        )
    if about["harmonised"]:
        notes.append(
            "Scales were harmonised: each feature of the test cohort was given the training mean and SD, using "
            "that cohort's unlabelled values."
        )
    return notes
