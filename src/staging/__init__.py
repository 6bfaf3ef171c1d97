"""Leak-free staging and prognosis of Alzheimer's disease from gene expression and clinical markers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from staging.core.errors import InputError

if TYPE_CHECKING:
    from staging.api import compare, explain_sample, inspect, open_run, panel, predict, redraw, share, train, validate
    from staging.core.storage import storable
    from staging.data.samplers import Sampler
    from staging.data.sources import Source
    from staging.data.tasks import Target, Task
    from staging.data_modules.clinical import ClinicalDataModule
    from staging.data_modules.genes import GeneDataModule
    from staging.estimators import SFBS, EnsembleClassifier, PanelSelector
    from staging.models.base import Learner, RowsLearner
    from staging.models.predictors import Predictor
    from staging.selection.base import Selector

_HOMES = {
    "api": (
        "compare",
        "explain_sample",
        "inspect",
        "open_run",
        "panel",
        "predict",
        "redraw",
        "share",
        "train",
        "validate",
    ),
    "estimators": ("SFBS", "EnsembleClassifier", "PanelSelector"),
    "data_modules.genes": ("GeneDataModule",),
    "data_modules.clinical": ("ClinicalDataModule",),
    "data.sources": ("Source",),
    "data.tasks": ("Target", "Task"),
    "data.samplers": ("Sampler",),
    "selection.base": ("Selector",),
    "models.base": ("Learner", "RowsLearner"),
    "models.predictors": ("Predictor",),
    "core.storage": ("storable",),
}
__all__ = [
    "SFBS",
    "ClinicalDataModule",
    "EnsembleClassifier",
    "GeneDataModule",
    "InputError",
    "Learner",
    "PanelSelector",
    "Predictor",
    "RowsLearner",
    "Sampler",
    "Selector",
    "Source",
    "Target",
    "Task",
    "compare",
    "explain_sample",
    "inspect",
    "open_run",
    "panel",
    "predict",
    "redraw",
    "share",
    "storable",
    "train",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts at once."""
    if home := next((module for module, names in _HOMES.items() if name in names), None):
        return getattr(import_module(f"staging.{home}"), name)
    raise AttributeError(f"module 'staging' has no attribute '{name}'")
