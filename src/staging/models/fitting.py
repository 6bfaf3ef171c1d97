"""Fitting any model: an optional search within the training rows, the fit, calibration and cutoffs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from staging.core.arrays import Array, generator, softmax
from staging.core.calibration import calibrated_loss, fit_temperature, matching_bias, within_class_spread
from staging.core.cutoffs import learn_cutoffs
from staging.core.settings import Cutoffs
from staging.data.datamodule import TrainingDataModule
from staging.data.splits import fold_indices, group_folds
from staging.data.training import Training
from staging.models.base import Fitted, Learner, Runtime
from staging.models.predictors import Classifier, Linear

_INNER_FOLDS = 3
# With this many rows for each coefficient, a linear model does as well on new rows as on its own.
_ROWS_A_COEFFICIENT = 40


def fit_classifiers(
    learner: Learner,
    datamodules: Sequence[TrainingDataModule],
    runtime: Runtime | None = None,
    aims: Cutoffs | None = None,
) -> list[Classifier]:
    """One calibrated classifier for each DataModule; with cutoffs, if their `aims` are given."""
    runtime = runtime or Runtime()
    if learner.search:
        return [_searched(learner, module, runtime, aims) for module in datamodules]
    fits = zip(datamodules, learner.fit(datamodules, runtime), strict=True)
    return [_finished(learner, module, fitted, runtime.device, aims) for module, fitted in fits]


def _searched(learner: Learner, module: TrainingDataModule, runtime: Runtime, aims: Cutoffs | None) -> Classifier:
    grid, fixed = learner.search if isinstance(learner.search, dict) else learner.grid, learner.replace(search=False)

    def loss(point: dict[str, Any]) -> float:
        return calibrated_loss(_inner_logits(fixed.with_parameters(point), module, runtime.device), module.training().y)

    best = min((dict(zip(grid, values, strict=True)) for values in product(*grid.values())), key=loss)
    classifier = fit_classifiers(fixed.with_parameters(best), [module], runtime, aims)[0]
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


def _finished(
    learner: Learner, module: TrainingDataModule, fitted: Fitted, device: str, aims: Cutoffs | None
) -> Classifier:
    training = module.training()
    y, weights = training.y, training.weights
    if learner.needs_calibration:
        fitted = replace(fitted, unseen=(_inner_logits(learner, module, device), y, weights))
    temperature, bias = _calibration(learner, training, fitted)
    classifier = Classifier(fitted.predictor, temperature, bias, training.prevalence, fitted.impurity, fitted.record)
    if aims is None:
        return classifier
    if training.logit_spread is not None and training.unseen is not None:
        logits = training.unseen  # any fit on the panel flatters these rows, even one that leaves them out
    elif fitted.unseen:
        logits, y, weights = temperature * fitted.unseen[0] + bias, *fitted.unseen[1:]
    elif fitted.out_of_bag is not None:
        logits = temperature * fitted.out_of_bag() + bias
    elif isinstance(fitted.predictor, Linear) and len(y) >= _ROWS_A_COEFFICIENT * training.x.shape[1]:
        logits = temperature * fitted.predictor.logits(training.x.astype(float)) + bias
    else:
        logits = temperature * _inner_logits(learner, module, device) + bias
    return replace(classifier, cutoffs=learn_cutoffs(softmax(logits), y, weights, aims))


def _calibration(learner: Learner, training: Training, fitted: Fitted) -> tuple[float, Array]:
    """Scale the logits to the confidence that unseen rows support, and shift them to the real prevalence."""
    y, prevalence, unseen = training.y, training.prevalence, fitted.unseen
    temperature = 1.0 if unseen is None else fit_temperature(*unseen)
    if training.logit_spread is None and not learner.oversample:
        if unseen is not None:
            return temperature, matching_bias(temperature * unseen[0], unseen[2], prevalence)
        # The model's own probabilities stand, once they allow for censoring.
        return temperature, np.log(prevalence * len(y) / np.bincount(y)) * (not learner.learns_from_censored)
    logits = fitted.predictor.logits(training.x.astype(float))
    if training.logit_spread is not None and training.guide:
        # The training rows flatter the model and the guide alike, and the guide is calibrated on unseen ones.
        guide = training.guide.logits(training.x)
        temperature = min(temperature, _spread(guide) / _spread(logits))
        return temperature, guide.mean(axis=0) - temperature * logits.mean(axis=0)
    if training.logit_spread is not None:
        temperature = min(temperature, training.logit_spread / max(within_class_spread(logits, y), 1e-12))
    return temperature, matching_bias(temperature * logits, training.weights, prevalence)


def _spread(logits: Array) -> float:
    return max(within_class_spread(logits, np.zeros(len(logits), dtype=int)), 1e-12)
