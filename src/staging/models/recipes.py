"""Every model but the MLP: how it is fitted, its default parameters, and what a search tries."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from staging.models.bayesian_network import fit_network
from staging.models.classical import fit_constant, fit_cox, fit_lda, fit_som, fit_svm
from staging.models.logistic import fit_logistic
from staging.models.predictors import Predictor
from staging.models.training import Fitted
from staging.models.trees import fit_cart, fit_gradient_boosting, fit_random_forest


@dataclass(frozen=True)
class Recipe:
    """A function of a `Training` and of `model.params`, their `defaults`, and the `grid` of `model.search=true`."""

    fit: Callable[..., Predictor | Fitted]
    defaults: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)


RECIPES = {
    "constant": Recipe(fit_constant),
    "logistic": Recipe(fit_logistic, {"C": "auto"}),
    "lda": Recipe(fit_lda, {"solver": "lsqr", "shrinkage": "auto"}, {"shrinkage": [0.01, 0.1, 0.5, 0.9]}),
    "cart": Recipe(fit_cart, {"min_samples_leaf": 5}, {"max_depth": [2, 3, 5, None]}),
    "random_forest": Recipe(
        fit_random_forest,
        {"n_estimators": 200, "max_features": "sqrt", "min_samples_leaf": 3},
        {"min_samples_leaf": [1, 5, 15]},
    ),
    "gradient_boosting": Recipe(
        fit_gradient_boosting,
        {"learning_rate": 0.05, "max_depth": 2, "subsample": 0.7, "max_features": "sqrt", "min_samples_leaf": 5},
        {"max_depth": [1, 2, 3], "learning_rate": [0.02, 0.1]},
    ),
    "svm": Recipe(fit_svm, {"gamma": "scale"}, {"C": [0.1, 1.0, 10.0]}),
    "som": Recipe(fit_som, {"side": None, "epochs": 20}, {"side": [3, 5, 7]}),
    "cox": Recipe(fit_cox, {"penalty": "auto"}, {"penalty": [1.0, 10.0, 100.0]}),
    "bayesian_network": Recipe(fit_network, {}, {"alpha": [0.01, 0.05, 0.2]}),
}
