"""SHAP values of any fitted model, with additivity checked."""

from dataclasses import replace

import numpy as np

from staging.core.arrays import Array
from staging.models.predictors import Classifier


def shap_values(classifier: Classifier, x: Array, background: Array, seed: int = 0) -> Array:
    """Each input's part in moving each class's output from its mean over the background.

    The shape is (rows, inputs, classes). Log-odds are the calibrated ones, centred over the classes.
    """
    predictor = classifier.predictor
    values = predictor.attributions(x, background, seed)
    expected = predictor.output(x) - predictor.output(background).mean(axis=0)
    error = np.abs(values.sum(axis=1) - expected).max(initial=0)
    if not error <= 1e-3 * max(1, np.abs(expected).max(initial=0)):
        raise RuntimeError(f"SHAP values miss the model's output by {error:.2g}. Is it the same on every call?")
    if predictor.units == "log-odds":
        values = classifier.temperature * (values - values.mean(axis=2, keepdims=True))
    return values.astype(np.float32)


def main_part(classifier: Classifier, x: Array) -> tuple[Array, Classifier, Array | None]:
    """The inputs to explain, the classifier of those, and what any others add to each row's output."""
    if not (found := classifier.predictor.main_part()):
        return np.arange(x.shape[1]), classifier, None
    kept, part = found
    return kept, replace(classifier, predictor=part), classifier.predictor.output(x) - part.output(x[:, kept])


def for_row(part: Classifier, others: Array | None, row: int) -> Classifier:
    """A `main_part` with the other inputs held at one row's values."""
    return part if others is None else replace(part, bias=part.bias + part.temperature * others[row])
