"""Leak-free staging and prognosis of Alzheimer's disease from gene expression and clinical markers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from staging.errors import InputError

if TYPE_CHECKING:
    from staging.api import compare, explain_sample, inspect, open_run, predict, redraw, share, train, validate
    from staging.estimators import SFBS, EnsembleClassifier, PanelSelector

__all__ = [
    "SFBS",
    "EnsembleClassifier",
    "InputError",
    "PanelSelector",
    "compare",
    "explain_sample",
    "inspect",
    "open_run",
    "predict",
    "redraw",
    "share",
    "train",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'staging' has no attribute '{name}'")
    return getattr(import_module("staging.estimators" if name[0].isupper() else "staging.api"), name)
