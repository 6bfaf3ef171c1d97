"""What a model adds to age, sex, APOE4 and the like."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from staging.core.arrays import Array
from staging.data.cohort import Cohort, Features
from staging.data.preprocess.transform import Preprocessor
from staging.data.splits import Split
from staging.run.results import Prepared


def technical_columns(cohort: Cohort) -> list[str]:
    """The known variables that describe the measurement."""
    return cohort.known(*cohort.technical, "rin", "phase")


def demographic_columns(cohort: Cohort) -> list[str]:
    """The known variables that describe the person."""
    technical = (*cohort.technical, "rin", "phase")
    return cohort.known("age", "sex", "apoe4", *(name for name in cohort.covariates if name not in technical))


def from_sheet(cohort: Cohort, columns: list[str]) -> Cohort:
    """The same people with some of their variables as the features, so that none of them is corrected away."""
    return replace(cohort, features=Features.from_columns(cohort.samples[columns]), technical=(), removed={})


def with_demographics(cohort: Cohort, split: Split, prepared: Prepared, held_out: Array) -> Array | None:
    """Held-out probabilities from a logistic model of the demographics and of the model's own probabilities.

    It learns from the training rows' inner-fold scores, since the model's own would flatter them.
    """
    if not (columns := demographic_columns(cohort)) or prepared.unseen is None:
        return None
    people = from_sheet(cohort, columns)
    transform, x = Preprocessor(people, prepared.rows).fit(np.arange(len(columns)))
    known = np.hstack([x, _contrasts(prepared.unseen)])
    model = LogisticRegression(max_iter=300).fit(known, cohort.y[prepared.rows])
    return model.predict_proba(np.hstack([transform.apply(people, split.test), _contrasts(np.log(held_out + 1e-12))]))


def _contrasts(logits: Array) -> Array:
    return logits - logits.mean(axis=1, keepdims=True)
