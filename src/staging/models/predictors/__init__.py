"""Fitted models. The built-in ones are arrays, which are stored without pickle and predict with NumPy alone."""

from staging.models.predictors.base import Classifier, Predictor, per_class
from staging.models.predictors.blend import Blended
from staging.models.predictors.ensemble import MLPEnsemble
from staging.models.predictors.forest import BoostedTrees, Forest
from staging.models.predictors.kernel import Kernel, Map
from staging.models.predictors.linear import Hazard, Linear

__all__ = [
    "Blended",
    "BoostedTrees",
    "Classifier",
    "Forest",
    "Hazard",
    "Kernel",
    "Linear",
    "MLPEnsemble",
    "Map",
    "Predictor",
    "per_class",
]
