"""Fitting any model: optional search within the training rows, the fit, and calibration."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from staging.arrays import Array, generator
from staging.errors import InputError
from staging.models.bayesian_network import fit_network
from staging.models.classical import RECIPES, Recipe
from staging.models.predictors import Classifier, Hazard, Kernel, Predictor
from staging.models.training import Training
from staging.selection.calibration import calibrated_loss, fit_temperature, matching_bias, within_class_spread
from staging.settings import Model
from staging.splits import deal, fold_indices

_RECIPES = {**RECIPES, "bayesian_network": Recipe(fit_network, {}, {"alpha": [0.01, 0.05, 0.2]})}
_MLP_GRID: dict[str, list[Any]] = {"hidden": [[16], [32, 32]], "weight_decay": [0.003, 0.03, 0.3]}
_INNER_FOLDS = 3


@dataclass(frozen=True)
class _Fitted:
    predictor: Predictor
    impurity: Array | None = None
    unseen: tuple[Array, Array] | None = None  # rows, and their logits from fits that left them out
    record: dict[str, Any] = field(default_factory=dict)


def fit_classifiers(
    trainings: Sequence[Training], settings: Model, device: str = "cpu", logger: Any = False
) -> list[Classifier]:
    """One calibrated classifier for each split. Networks are trained together."""
    if not settings.search:
        return list(map(_calibrated, trainings, _fit(trainings, settings, device, logger), [settings] * len(trainings)))
    classifiers = []
    for training in trainings:
        choice = min(
            _candidates(settings),
            key=lambda found: calibrated_loss(_inner_logits(training, _with(settings, found), device), training.y),
        )
        classifier = fit_classifiers([training], _with(settings, choice), device, logger)[0]
        classifiers.append(replace(classifier, record={**classifier.record, "search": choice}))
    return classifiers


def _candidates(settings: Model) -> list[dict[str, Any]]:
    default = _MLP_GRID if settings.name == "mlp" else _RECIPES[settings.name].grid
    grid = settings.search if isinstance(settings.search, dict) else default
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _with(settings: Model, choice: dict[str, Any]) -> Model:
    try:
        return settings.but(
            search=False, **(choice if settings.name == "mlp" else {"params": settings.params | choice})
        )
    except ValueError as error:
        raise InputError(f"model.search cannot try {choice}: {error}") from None


def _fit(trainings: Sequence[Training], settings: Model, device: str, logger: Any = False) -> list[_Fitted]:
    if settings.name == "mlp":
        from staging.models.mlp import fit_ensembles

        if settings.params:
            raise InputError(
                "The MLP takes no model.params. Set its options directly, as in "
                f"model.{next(iter(settings.params))}=..."
            )
        ensembles = fit_ensembles(trainings, settings, device, logger)
        return [
            _Fitted(found.network, None, (found.stopping_rows, found.stopping_logits), found.record)
            for found in ensembles
        ]
    recipe = _RECIPES[settings.name]
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return [_Fitted(*recipe.fit(training, **recipe.defaults | settings.params)) for training in trainings]
    except (TypeError, ValueError) as error:
        if not settings.params:
            raise
        raise InputError(f"model={settings.name} cannot use the parameters {settings.params}: {error}") from None


def _inner_logits(training: Training, settings: Model, device: str) -> Array:
    """Each row's logits from a fit on the other inner folds."""
    if settings.name == "cox":
        raise InputError("model.search does not cover model=cox. Set model.params.penalty, or leave it automatic.")
    logits = np.zeros((len(training.y), training.classes))
    folds = fold_indices(deal(training.y, training.people, _INNER_FOLDS, generator(training.seed, "search")))
    for (_, validation), fitted in zip(
        folds, _fit([training.rows(fit) for fit, _ in folds], settings, device), strict=True
    ):
        logits[validation] = fitted.predictor.logits(training.x[validation].astype(float))
    return logits


def _calibrated(training: Training, fitted: _Fitted, settings: Model) -> Classifier:
    """Scale the logits to the confidence that unseen rows support, and shift them to the real prevalence."""
    predictor, y, weights, prevalence = fitted.predictor, training.y, training.weights, training.prevalence
    unseen = (
        (np.arange(len(y)), _inner_logits(training, settings, "cpu"))
        if isinstance(predictor, Kernel)
        else fitted.unseen
    )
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
