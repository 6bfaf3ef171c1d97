"""Fitting any model: optional search within the training rows, the fit, and calibration."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from staging.arrays import Array, generator
from staging.errors import InputError
from staging.models.predictors import Classifier, Hazard, Kernel
from staging.models.recipes import RECIPES
from staging.models.training import Fitted, Training
from staging.selection.calibration import calibrated_loss, fit_temperature, matching_bias, within_class_spread
from staging.settings import Model
from staging.splits import deal, fold_indices

_MLP_GRID: dict[str, list[Any]] = {"hidden": [[16], [32, 32]], "weight_decay": [0.003, 0.03, 0.3]}
_INNER_FOLDS = 3


def fit_classifiers(
    trainings: Sequence[Training], settings: Model, device: str = "cpu", logger: Any = False
) -> list[Classifier]:
    """One calibrated classifier for each split. Networks are trained together."""
    if settings.search:
        return [_searched(training, settings, device, logger) for training in trainings]
    fits = _fit(trainings, settings, device, logger)
    return [_calibrated(training, fitted, settings) for training, fitted in zip(trainings, fits, strict=True)]


def _searched(training: Training, settings: Model, device: str, logger: Any) -> Classifier:
    def loss(choice: dict[str, Any]) -> float:
        return calibrated_loss(_inner_logits(training, _with(settings, choice), device), training.y)

    best = min(_candidates(settings), key=loss)
    classifier = fit_classifiers([training], _with(settings, best), device, logger)[0]
    return replace(classifier, record={**classifier.record, "search": best})


def _candidates(settings: Model) -> list[dict[str, Any]]:
    default = _MLP_GRID if settings.name == "mlp" else RECIPES[settings.name].grid
    grid = settings.search if isinstance(settings.search, dict) else default
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _with(settings: Model, choice: dict[str, Any]) -> Model:
    changes = choice if settings.name == "mlp" else {"params": settings.params | choice}
    try:
        return settings.but(search=False, **changes)
    except ValueError as error:
        raise InputError(f"model.search cannot try {choice}: {error}") from None


def _fit(trainings: Sequence[Training], settings: Model, device: str, logger: Any = False) -> list[Fitted]:
    if settings.name == "mlp":
        from staging.models.mlp import fit_ensembles

        if settings.params:
            raise InputError(
                "The MLP takes no model.params. Set its options directly, as in "
                f"model.{next(iter(settings.params))}=..."
            )
        return fit_ensembles(trainings, settings, device, logger)
    recipe = RECIPES[settings.name]
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fits = [recipe.fit(training, **recipe.defaults | settings.params) for training in trainings]
    except (TypeError, ValueError) as error:
        if not settings.params:
            raise
        raise InputError(f"model={settings.name} cannot use the parameters {settings.params}: {error}") from None
    return [fit if isinstance(fit, Fitted) else Fitted(fit) for fit in fits]


def _inner_logits(training: Training, settings: Model, device: str) -> Array:
    """Each row's logits from a fit on the other inner folds."""
    logits = np.zeros((len(training.y), training.classes))
    folds = fold_indices(deal(training.y, training.people, _INNER_FOLDS, generator(training.seed, "search")))
    fits = _fit([training.rows(rows) for rows, _ in folds], settings, device)
    for (_, validation), fitted in zip(folds, fits, strict=True):
        logits[validation] = fitted.predictor.logits(training.x[validation].astype(float))
    return logits


def _calibrated(training: Training, fitted: Fitted, settings: Model) -> Classifier:
    """Scale the logits to the confidence that unseen rows support, and shift them to the real prevalence."""
    predictor, y, weights, prevalence = fitted.predictor, training.y, training.weights, training.prevalence
    unseen = fitted.unseen
    if isinstance(predictor, Kernel):  # a margin is no probability
        unseen = np.arange(len(y)), _inner_logits(training, settings, "cpu")
    temperature = 1.0 if unseen is None else fit_temperature(unseen[1], y[unseen[0]], weights[unseen[0]])
    if unseen is None and training.sharpness is None:
        # The model's own probabilities stand. Only a Cox model has already allowed for censoring.
        bias = np.log(prevalence * len(y) / np.bincount(y)) * (not isinstance(predictor, Hazard))
    else:
        logits = predictor.logits(training.x.astype(float))
        if training.sharpness is not None:
            temperature = min(temperature, training.sharpness / max(within_class_spread(logits, y), 1e-12))
        bias = matching_bias(temperature * logits, weights, prevalence)
    return Classifier(predictor, temperature, bias, prevalence, fitted.impurity, fitted.record)
