"""PREPARE, FIT and SCORE: what a worker does for one arm. Each result depends on its arguments alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from staging.core import device
from staging.core.arrays import Array, derive_seed, generator, softmax
from staging.data.splits import Split
from staging.explain.attributions import for_row, main_part, shap_values
from staging.explain.importance import dependence_curves, permutation_importance
from staging.explain.local import lime_explanation
from staging.models.base import Runtime
from staging.models.constant import Constant
from staging.models.fitting import fit_classifiers
from staging.models.predictors import Classifier
from staging.run.all_features import AllFeaturesDataModule
from staging.run.arms import Arm
from staging.run.datamodule import SplitDataModule, datamodule_class
from staging.run.demographics import with_demographics
from staging.run.preparation import Assignment
from staging.run.results import MOST_EXPLAINED_INPUTS, MOST_PERMUTED_INPUTS, Explained, Prepared, Scored


@dataclass(frozen=True)
class SplitState:
    """One split of an arm, with the results of the stages already done."""

    split: Split
    prepared: Prepared | None = None
    classifier: Classifier | None = None
    scored: Scored | None = None


def datamodule(arm: Arm, state: SplitState) -> SplitDataModule:
    """The arm's DataModule for one split, set up."""
    module = datamodule_class(arm.pipeline.datamodule)(Assignment(arm.cohort, state.split, arm.pipeline))
    if prepared := state.prepared:
        module.restore(prepared.leading(arm.panel_size) if arm.panel_size else prepared)
    module.setup("fit")
    return module


def prepare(arm: Arm, split: Split) -> Prepared:
    """Preprocess and select. The audit goes by the rows that the DataModule was given, not by its own account."""
    return replace(datamodule(arm, SplitState(split)).prepared, rows=split.train[arm.cohort.y[split.train] >= 0])


def fit_and_score(
    arm: Arm, states: Sequence[SplitState], runtime: Runtime, card: str | None = None
) -> list[SplitState]:
    """Take some splits through whichever stages they still need. Only models that will be stored come back."""
    with device.using(card):
        modules = device.together([partial(datamodule, arm, state) for state in states])
        fitted = [state.classifier for state in states if state.classifier]
        classifiers = fitted if len(fitted) == len(states) else _fit(arm, modules, runtime)
        return [
            SplitState(
                state.split,
                classifier=classifier.for_storage() if arm.keeps_model(state.split) else None,
                scored=_score(arm, state.split, module, classifier),
            )
            for state, module, classifier in zip(states, modules, classifiers, strict=True)
        ]


def refit(arm: Arm, final: SplitState, numbers: range) -> list[Any]:
    """Some of the learner's own bootstrap refits of the final model."""
    training, record = datamodule(arm, final).training(), final.scored.record if final.scored else {}
    return [arm.pipeline.learner.refit(training, record, number) for number in numbers]


def _fit(arm: Arm, modules: Sequence[SplitDataModule], runtime: Runtime) -> list[Classifier]:
    learner = arm.pipeline.learner if modules[0].training().x.shape[1] else Constant()
    if not arm.explained:
        return fit_classifiers(learner, modules, Runtime(runtime.device))
    return fit_classifiers(learner, modules, runtime, arm.pipeline.cutoffs)


def _score(arm: Arm, split: Split, module: SplitDataModule, classifier: Classifier) -> Scored:
    cohort, test, x = arm.cohort, split.test, module.held_out()
    scored = Scored.of(
        classifier, test, module.held_out(keep_missing=True) if classifier.predictor.takes_missing else x
    )
    prepared = None if isinstance(module, AllFeaturesDataModule) else module.prepared
    learnt = (split.train, prepared.rows if prepared else split.train)
    shared = [len(np.intersect1d(cohort.people[rows], cohort.people[test])) for rows in learnt]
    scored = replace(
        scored, shared=shared, split=split.name, repeat=split.repeat, fold=split.fold, training_rows=len(split.train)
    )
    if not prepared:
        return scored
    scored = scored.through(prepared.transform, classifier, cohort.samples.iloc[test])
    as_trained = scored.probabilities
    scored = scored.at_mixes(module.held_out_columns[1], cohort.units[test], classifier.prevalence)
    if not arm.inspected:
        return scored
    if arm.explained and len(test):
        by_size = {
            str(len(panel.transform.inputs)): softmax(panel.score.logits(panel.transform.apply(cohort, test)))
            for panel in prepared.by_size
        }
        combined = with_demographics(cohort, split, prepared, as_trained)
        scored = replace(scored, by_size=by_size, with_demographics=combined)
    known, survivors = cohort.y[test] >= 0, {f"after {step}": count for step, count in prepared.survivors.items()}
    explainable = arm.explained and (x.shape[1] <= MOST_EXPLAINED_INPUTS or classifier.predictor.main_part())
    has_importance = classifier.impurity is not None or (cohort.features.markers and x.shape[1] <= MOST_PERMUTED_INPUTS)
    return replace(
        scored,
        steps={"training_rows": len(prepared.rows), **survivors, **scored.steps, "penalty": prepared.penalty},
        gain=prepared.gain,
        curve=prepared.curve,
        importance=_importance(arm, module, classifier, x[known], cohort.y[test[known]]),
        dependence=dependence_curves(classifier, prepared.transform, module.training().x)
        if split.final and has_importance
        else {},
        explained=_explain(arm, split, module, classifier, x[known], test[known]) if explainable else None,
    )


def _importance(
    arm: Arm, module: SplitDataModule, classifier: Classifier, x: Array, y: Array
) -> dict[str, dict[str, float]]:
    features, found = module.prepared.transform.input_features, {}
    if classifier.impurity is not None:
        found["gini"] = dict.fromkeys(features, 0.0)
        for name, value in zip(features, classifier.impurity.tolist(), strict=True):
            found["gini"][name] += value
    if len(y) and arm.cohort.features.markers and len(features) <= MOST_PERMUTED_INPUTS:
        found["permutation"] = permutation_importance(classifier, x, y, module.training().x, features, module.seed)
    return found


def _explain(
    arm: Arm, split: Split, module: SplitDataModule, classifier: Classifier, x: Array, rows: Array
) -> Explained:
    cohort, training, transform = arm.cohort, module.training(), module.prepared.transform
    x = training.x if split.final else x  # kept so that a sample which was never held out can be explained later
    kept, classifier, others = main_part(classifier, x)
    ids, names = (
        cohort.samples.index,
        [[found[at] for at in kept] for found in (transform.inputs, transform.input_features)],
    )
    x, background = (
        x[:, kept],
        generator(module.seed, "background").permutation(training.x[:, kept])[: arm.explain.background],
    )
    if split.final:
        return Explained(ids[cohort.labelled].tolist(), x, background, None, [], names[0], names[1], others)
    shap = shap_values(classifier, x, background, module.seed) if len(x) else np.empty((*x.shape, training.classes))
    examples, seed = [], derive_seed(module.seed, "lime")
    for label, name in enumerate(cohort.classes):
        if split.name == next((other.name for other in arm.splits if (cohort.y[other.test] == label).any()), None):
            for at in np.flatnonzero(cohort.y[rows] == label)[: arm.explain.lime_per_class].tolist():
                own = for_row(classifier, others, at)
                found = lime_explanation(own, x[at], label, background, shap[at, :, label], seed)
                examples.append({"sample_id": ids[rows[at]], "class": name, **found})
    return Explained(ids[rows].tolist(), x, background, shap, examples, names[0], names[1], others)
