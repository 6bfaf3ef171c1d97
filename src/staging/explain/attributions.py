"""SHAP values of any fitted model, with additivity checked."""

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
