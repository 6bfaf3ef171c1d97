"""PREPARE, FIT and SCORE: what a worker does for one arm. Each result depends on its arguments alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

from staging.arrays import Array, derive_seed, generator
from staging.explain.attributions import shap_values
from staging.explain.importance import permutation_importance
from staging.explain.local import lime_explanation
from staging.models.bayesian_network import resampled_arcs
from staging.models.fitting import fit_classifiers
from staging.models.predictors import Classifier
from staging.models.training import Training
from staging.run.arms import Arm
from staging.run.datamodule import AllFeaturesDataModule, SplitDataModule, datamodule_named
from staging.run.results import MOST_EXPLAINED_INPUTS, MOST_PERMUTED_INPUTS, Explained, Prepared, Scored, Unit
from staging.splits import Split

_LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}


def datamodule(arm: Arm, unit: Unit, tree_device: str = "cpu") -> SplitDataModule:
    """The arm's DataModule for one split."""
    kind = AllFeaturesDataModule if arm.role == "baseline" else datamodule_named(arm.settings.modality.datamodule)
    module = kind(arm.cohort, unit.split, arm.settings, tree_device)
    if prepared := unit.prepared:
        if arm.role == "size":
            leading = np.arange(min(int(arm.value or 0), len(prepared.transform.inputs)))
            prepared = replace(prepared, transform=prepared.transform.keep(leading))
        module.load_state_dict({"prepared": prepared})
    return module


def prepare(arm: Arm, split: Split, tree_device: str) -> Prepared:
    """Preprocess and select."""
    return datamodule(arm, Unit(split), tree_device).prepared


def fit(arm: Arm, units: Sequence[Unit], device: str, logs: Path | None) -> list[Unit]:
    """Fit the models of some prepared splits together."""
    classifiers = _fit(arm, units, [datamodule(arm, unit).training() for unit in units], device, logs)
    return [replace(unit, classifier=classifier) for unit, classifier in zip(units, classifiers, strict=True)]


def fit_and_score(arm: Arm, units: Sequence[Unit], logs: Path | None) -> list[Unit]:
    """Take some splits through whichever stages they still need. Only models that will be stored come back."""
    modules = [datamodule(arm, unit) for unit in units]
    trainings = [module.training() for module in modules]
    stored = [unit.classifier for unit in units if unit.classifier]
    classifiers = stored if len(stored) == len(units) else _fit(arm, units, trainings, "cpu", logs)
    done = []
    for module, training, classifier in zip(modules, trainings, classifiers, strict=True):
        kept = classifier if keeps_model(arm, module.split) else None
        done.append(Unit(module.split, None, kept, _score(arm, module, training, classifier)))
    return done


def keeps_model(arm: Arm, split: Split) -> bool:
    """Whether a fit is stored; a grid's thousands of forests are not."""
    return arm.role == "main" or split.final


def bootstrap_arcs(arm: Arm, unit: Unit, numbers: range) -> list[set[tuple[int, int]]]:
    """The arcs of the Bayesian network over some bootstrap refits, with the parameters of the unit's own fit."""
    training = datamodule(arm, unit).training()
    searched = unit.classifier.record.get("search", {}) if unit.classifier else {}
    return [resampled_arcs(training, number, **arm.settings.model.params | searched) for number in numbers]


def _fit(
    arm: Arm, units: Sequence[Unit], trainings: Sequence[Training], device: str, logs: Path | None
) -> list[Classifier]:
    settings, logger = arm.settings, None
    if logs and settings.logger and arm.role == "main":
        logger = _LOGGERS[settings.logger](logs, name="", version=units[0].split.name)
    model = settings.model if trainings[0].x.shape[1] else settings.model.but(name="constant", params={})
    return fit_classifiers(trainings, model, device, logger or False)


def _score(arm: Arm, module: SplitDataModule, training: Training, classifier: Classifier) -> Scored:
    cohort, test = arm.cohort, module.split.test
    x = module.held_out()
    probabilities = classifier.probabilities(module.held_out(True) if classifier.predictor.takes_missing else x)
    learnt = (module.split.train, module.rows if arm.role == "baseline" else module.prepared.rows)
    shared = [len(np.intersect1d(cohort.people[rows], cohort.people[test])) for rows in learnt]
    scored = Scored(test, probabilities, classifier.decide(probabilities), shared, record=classifier.record)
    if not arm.inspected:
        return scored
    known = cohort.y[test] >= 0
    explainable = arm.role == "main" and x.shape[1] <= MOST_EXPLAINED_INPUTS
    return replace(
        scored,
        unseen_batch=int(module.prepared.transform.nuisance.unseen_batch(cohort.samples.iloc[test]).sum()),
        importance=_importance(module, training, classifier, x[known], cohort.y[test[known]]),
        explained=_explain(arm, module, training, classifier, x[known], test[known]) if explainable else None,
    )


def _importance(
    module: SplitDataModule, training: Training, classifier: Classifier, x: Array, y: Array
) -> dict[str, dict[str, float]]:
    owners, found = module.prepared.transform.owners, {}
    if classifier.impurity is not None:
        found["gini"] = dict.fromkeys(owners, 0.0)
        for name, value in zip(owners, classifier.impurity.tolist(), strict=True):
            found["gini"][name] += value
    if len(y) and module.settings.modality.clinical and len(owners) <= MOST_PERMUTED_INPUTS:
        found["permutation"] = permutation_importance(classifier, x, y, training.x, owners, module.seed)
    return found


def _explain(
    arm: Arm, module: SplitDataModule, training: Training, classifier: Classifier, x: Array, rows: Array
) -> Explained:
    settings, cohort = arm.settings.explain, arm.cohort
    ids = cohort.samples.index
    background = generator(module.seed, "background").permutation(training.x)[: settings.background]
    if module.split.final:  # kept so that a sample which was never held out can be explained later
        return Explained(ids[module.rows].tolist(), training.x, background, None, [])
    shap = shap_values(classifier, x, background, module.seed) if len(x) else np.empty((*x.shape, training.classes))
    examples, seed = [], derive_seed(module.seed, "lime")
    for label, name in enumerate(cohort.classes):
        first = next((split.name for split in arm.splits if (cohort.y[split.test] == label).any()), None)
        if first == module.split.name:
            for at in np.flatnonzero(cohort.y[rows] == label)[: settings.lime_per_class]:
                found = lime_explanation(classifier, x[at], label, background, shap[at, :, label], seed)
                examples.append({"sample_id": ids[rows[at]], "class": name, **found})
    return Explained(ids[rows].tolist(), x, background, shap, examples)
