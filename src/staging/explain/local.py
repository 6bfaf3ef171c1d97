"""LIME for one sample. The only module that knows the `lime` package."""

from typing import Any

import numpy as np
from lime.lime_tabular import LimeTabularExplainer

from staging.core.arrays import Array, correlations
from staging.models.predictors import Classifier

_PERTURBATIONS = 2000


def lime_explanation(
    classifier: Classifier, row: Array, label: int, background: Array, shap: Array, seed: int
) -> dict[str, Any]:
    """A local linear fit to the probability of one class.

    Returns each input's `contributions` (its weight times its distance from the background mean), the
    `local_fit` as R squared, and the `agreement`: the correlation of contributions with the row's SHAP values.
    """
    explainer = LimeTabularExplainer(
        background.astype(float),
        discretize_continuous=False,
        sample_around_instance=True,
        feature_selection="none",
        random_state=seed,
    )
    found = explainer.explain_instance(
        row.astype(float), classifier.probabilities, labels=(label,), num_features=len(row), num_samples=_PERTURBATIONS
    )
    weights = np.array([weight for _, weight in sorted(found.local_exp[label])])
    contributions = weights * (row - explainer.scaler.mean_) / explainer.scaler.scale_
    return {
        "probability": float(found.predict_proba[label]),
        "contributions": contributions,
        "local_fit": float(found.score),
        "agreement": float(correlations(contributions[:, None], shap[:, None])[0, 0]) if len(row) > 2 else np.nan,
    }
