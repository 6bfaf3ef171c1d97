"""Fitting any model: an optional search within the training rows, the fit, and calibration."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from staging.core.arrays import Array, generator
from staging.core.calibration import calibrated_loss, fit_temperature, matching_bias, within_class_spread
from staging.data.datamodule import TrainingDataModule
from staging.data.splits import fold_indices, group_folds
from staging.models.base import Fitted, Learner, Runtime
from staging.models.predictors import Classifier

_INNER_FOLDS = 3


def fit_classifiers(
    learner: Learner, datamodules: Sequence[TrainingDataModule], runtime: Runtime | None = None
) -> list[Classifier]:
    """One calibrated classifier for each DataModule."""
    runtime = runtime or Runtime()
    if learner.search:
        return [_searched(learner, module, runtime) for module in datamodules]
    fits = zip(datamodules, learner.fit(datamodules, runtime), strict=True)
    return [_calibrated(learner, module, fitted, runtime.device) for module, fitted in fits]


def _searched(learner: Learner, module: TrainingDataModule, runtime: Runtime) -> Classifier:
    grid, fixed = learner.search if isinstance(learner.search, dict) else learner.grid, learner.replace(search=False)

    def loss(point: dict[str, Any]) -> float:
        return calibrated_loss(_inner_logits(fixed.with_parameters(point), module, runtime.device), module.training().y)

    best = min((dict(zip(grid, values, strict=True)) for values in product(*grid.values())), key=loss)
    classifier = fit_classifiers(fixed.with_parameters(best), [module], runtime)[0]
    return replace(classifier, record={**classifier.record, "search": best})


def _inner_logits(learner: Learner, module: TrainingDataModule, device: str) -> Array:
    """Each row's logits from a fit on the other inner folds."""
    training = module.training()
    logits = np.zeros((len(training.y), training.classes))
    folds = fold_indices(group_folds(training.y, training.groups, _INNER_FOLDS, generator(training.seed, "search")))
    fits = learner.fit([module.with_rows(rows) for rows, _ in folds], Runtime(device))
    for (_, validation), fitted in zip(folds, fits, strict=True):
        logits[validation] = fitted.predictor.logits(training.x[validation].astype(float))
    return logits


def _calibrated(learner: Learner, module: TrainingDataModule, fitted: Fitted, device: str) -> Classifier:
    """Scale the logits to the confidence that unseen rows support, and shift them to the real prevalence."""
    training, predictor, unseen = module.training(), fitted.predictor, fitted.unseen
    y, weights, prevalence = training.y, training.weights, training.prevalence
    if learner.needs_calibration:
        unseen = _inner_logits(learner, module, device), y, weights
    temperature = 1.0 if unseen is None else fit_temperature(*unseen)
    if unseen is None and training.logit_spread is None and not learner.oversample:
        # The model's own probabilities stand, once they allow for censoring.
        bias = np.log(prevalence * len(y) / np.bincount(y)) * (not learner.learns_from_censored)
    else:
        logits = predictor.logits(training.x.astype(float))
        if training.logit_spread is not None:
            temperature = min(temperature, training.logit_spread / max(within_class_spread(logits, y), 1e-12))
        bias = matching_bias(temperature * logits, weights, prevalence)
    return Classifier(predictor, temperature, bias, prevalence, fitted.impurity, fitted.record)
