"""PREPARE, FIT and SCORE: what a worker does for one arm. Each result depends on its arguments alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from staging.arrays import Array, derive_seed, generator
from staging.explain.attributions import shap_values
from staging.explain.importance import permutation_importance
from staging.explain.local import lime_explanation
from staging.models.bayesian_network import resampled_arcs
from staging.models.fitting import fit_classifiers
from staging.models.predictors import Classifier
from staging.models.training import Training
from staging.run.arms import Arm
from staging.run.datamodule import AllFeaturesDataModule, SplitDataModule
from staging.run.results import Explained, Prepared, Scored
from staging.splits import Split

MOST_EXPLAINED_INPUTS = 2000
_MOST_PERMUTED_INPUTS = 500


@dataclass(frozen=True)
class Unit:
    """One split of an arm, with the results of the stages already done."""

    split: Split
    prepared: Prepared | None = None
    classifier: Classifier | None = None
    scored: Scored | None = None


def datamodule(arm: Arm, unit: Unit, tree_device: str = "cpu") -> SplitDataModule:
    """The arm's DataModule for one split."""
    kind = AllFeaturesDataModule if arm.role == "baseline" else resolve_name(arm.settings.modality.datamodule)
    module: SplitDataModule = kind(arm.cohort, unit.split, arm.settings, tree_device)
    if prepared := unit.prepared:
        if arm.role == "size":
            leading = np.arange(min(int(arm.value or 0), len(prepared.transform.inputs)))
            prepared = replace(prepared, transform=prepared.transform.keep(leading))
        module.load_state_dict({"prepared": prepared})
    return module


def prepare(arm: Arm, split: Split, tree_device: str) -> Prepared:
    """Preprocess and select."""
    return datamodule(arm, Unit(split), tree_device).prepared


def fit(arm: Arm, units: Sequence[Unit], device: str, logs: Path | None) -> list[Classifier]:
    """Fit the models of some prepared splits together."""
    return _fit(arm, [datamodule(arm, unit).training() for unit in units], units, device, logs)


def fit_and_score(arm: Arm, units: Sequence[Unit], logs: Path | None) -> list[Unit]:
    """Take some splits through whichever stages they still need. Only models that will be stored come back."""
    modules = [datamodule(arm, unit) for unit in units]
    trainings = [module.training() for module in modules]
    stored = [unit.classifier for unit in units if unit.classifier]
    classifiers = stored if len(stored) == len(units) else _fit(arm, trainings, units, "cpu", logs)
    return [
        Unit(
            module.split,
            None,
            classifier if keeps_model(arm, module.split) else None,
            _score(arm, module, training, classifier),
        )
        for module, training, classifier in zip(modules, trainings, classifiers, strict=True)
    ]


def keeps_model(arm: Arm, split: Split) -> bool:
    """Whether a fit is stored; a grid's thousands of forests are not."""
    return arm.role == "main" or split.name == "final"


def bootstrap_arcs(arm: Arm, unit: Unit, numbers: range) -> list[set[tuple[int, int]]]:
    """The arcs of the Bayesian network over some bootstrap refits."""
    training = datamodule(arm, unit).training()
    return [resampled_arcs(training, number, **arm.settings.model.params) for number in numbers]


def _fit(
    arm: Arm, trainings: Sequence[Training], units: Sequence[Unit], device: str, logs: Path | None
) -> list[Classifier]:
    logger: Any = False
    if logs and arm.role == "main":
        from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

        logger = (CSVLogger if arm.settings.logger == "csv" else TensorBoardLogger)(
            logs, name="", version=units[0].split.name
        )
    model = arm.settings.model if trainings[0].x.shape[1] else arm.settings.model.but(name="constant", params={})
    return fit_classifiers(trainings, model, device, logger)


def _score(arm: Arm, module: SplitDataModule, training: Training, classifier: Classifier) -> Scored:
    cohort, test = arm.cohort, module.split.test
    x = module.held_out(classifier.predictor.takes_missing)
    probabilities = classifier.probabilities(x)
    learnt = (module.split.train, module.rows if arm.role == "baseline" else module.prepared.rows)
    shared = [len(np.intersect1d(cohort.people[rows], cohort.people[test])) for rows in learnt]
    scored = Scored(test, probabilities, classifier.decide(probabilities), shared, record=classifier.record)
    if not arm.inspected:
        return scored
    transform, known = module.prepared.transform, cohort.y[test] >= 0
    x, rows = module.held_out()[known], test[known]
    importance = {}
    if classifier.impurity is not None:
        importance["gini"] = {
            name: float(classifier.impurity[np.array(transform.owners) == name].sum()) for name in transform.owners
        }
    if len(rows) and arm.settings.modality.clinical and x.shape[1] <= _MOST_PERMUTED_INPUTS:
        importance["permutation"] = permutation_importance(
            classifier, x, cohort.y[rows], training.x, transform.owners, module.seed
        )
    explained = None
    if arm.role == "main" and x.shape[1] <= MOST_EXPLAINED_INPUTS:
        explained = _explain(arm, module, classifier, training, x, rows)
    unseen = int(transform.nuisance.unseen_batch(cohort.samples.iloc[test]).sum())
    return replace(scored, unseen_batch=unseen, importance=importance, explained=explained)


def _explain(
    arm: Arm, module: SplitDataModule, classifier: Classifier, training: Training, x: Array, rows: Array
) -> Explained:
    settings, ids = arm.settings.explain, arm.cohort.samples.index
    background = generator(module.seed, "background").permutation(training.x)[: settings.background]
    if module.split.name == "final":  # kept so that a sample which was never held out can be explained later
        return Explained(ids[module.rows].tolist(), training.x, background, None, [])
    shap = shap_values(classifier, x, background, module.seed) if len(x) else np.empty((*x.shape, training.classes))
    examples = []
    for label, name in enumerate(arm.cohort.classes):
        first = next((split for split in arm.splits if (arm.cohort.y[split.test] == label).any()), None)
        if first and first.name == module.split.name:
            for at in np.flatnonzero(arm.cohort.y[rows] == label)[: settings.lime_per_class]:
                found = lime_explanation(
                    classifier, x[at], label, background, shap[at, :, label], derive_seed(module.seed, "lime")
                )
                examples.append({"sample_id": ids[rows[at]], "class": name, **found})
    return Explained(ids[rows].tolist(), x, background, shap, examples)
