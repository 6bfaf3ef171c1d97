"""What the three stages store for one split."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.core.storage import storable
from staging.data.preprocess.harmonise import ClassModel, at_prevalence
from staging.data.preprocess.transform import Transform
from staging.data.training import LinearScore
from staging.models.predictors import Classifier

MOST_EXPLAINED_INPUTS = 2000
MOST_PERMUTED_INPUTS = 500


@storable
@dataclass(frozen=True)
class SizedPanel:
    """A linear model of a panel of one size."""

    transform: Transform
    score: LinearScore


@storable
@dataclass(frozen=True)
class Prepared:
    """The transform of the chosen panel, most useful input first.

    Attributes
    ----------
    rows
        The rows that it was given to learn from, for the audit.
    penalty, logit_spread, guide, unseen
        As in `Training`.
    gain, curve, survivors, by_size
        As in `Selection`, with gain by feature name.
    class_model
        For the final model, and wherever another cohort is held out: what harmonising needs.
    """

    transform: Transform
    rows: Array
    penalty: float
    logit_spread: float | None
    gain: dict[str, float]
    curve: Array | None
    survivors: dict[str, int]
    guide: LinearScore | None = None
    unseen: Array | None = None
    by_size: list[SizedPanel] = field(default_factory=list)
    class_model: ClassModel | None = None

    def leading(self, count: int) -> Prepared:
        """With only the most useful inputs."""
        kept = np.arange(min(count, len(self.transform.inputs)))
        guide = self.guide and replace(self.guide, weights=self.guide.weights[kept])
        return replace(self, transform=self.transform.keep(kept), guide=guide, unseen=None, class_model=None)


@storable
@dataclass(frozen=True)
class Explained:
    """Held-out inputs and their SHAP values (rows, inputs, classes), with the background that these refer to.

    Where only some inputs are explained, `others` is what the rest add to each row's output.
    """

    sample_ids: list[str]
    x: Array
    background: Array
    shap: Array | None
    lime: list[dict[str, Any]]
    inputs: list[str] = field(default_factory=list)
    input_features: list[str] = field(default_factory=list)
    others: Array | None = None


@storable
@dataclass(frozen=True)
class Scored:
    """One split's predictions for its held-out rows, and all else that the run folder says of that split.

    Attributes
    ----------
    shared
        How many held-out people the model, and the preparation, had learnt from. Both should be zero.
    record
        The classifier's, which outlives a model that is not stored.
    importance
        For each measure (`permutation`, `gini`), a value for each feature.
    panel, corrected
        The features that the model uses, and the technical variables that were removed from them.
    steps, gain, curve
        Counts and choices of the preparation, for `resplits.csv`; XGBoost's gain by feature; SFBS's scores.
    dependence
        For the final model, each numeric feature's values beside the mean probabilities at them.
    cutoffs
        The classifier's.
    by_size, with_demographics
        The probabilities of a linear panel of each size; and of the model and the demographics together.
    mixes, as_trained
        For each harmonised cohort, its estimated mix of classes or None; and the probabilities before they were moved
        to those mixes, to which the cutoffs apply.
    """

    rows: Array
    probabilities: Array
    predicted: Array
    shared: list[int] = field(default_factory=lambda: [0, 0])
    unseen_batch: int = 0
    record: dict[str, Any] = field(default_factory=dict)
    importance: dict[str, dict[str, float]] = field(default_factory=dict)
    explained: Explained | None = None
    split: str = "00"
    repeat: int = 0
    fold: int = 0
    training_rows: int = 0
    panel: list[str] = field(default_factory=list)
    corrected: list[str] = field(default_factory=list)
    steps: dict[str, Any] = field(default_factory=dict)
    gain: dict[str, float] = field(default_factory=dict)
    curve: Array | None = None
    dependence: dict[str, Array] = field(default_factory=dict)
    cutoffs: dict[str, Array] = field(default_factory=dict)
    by_size: dict[str, Array] = field(default_factory=dict)
    with_demographics: Array | None = None
    mixes: dict[str, Array | None] = field(default_factory=dict)
    as_trained: Array | None = None

    @classmethod
    def of(cls, classifier: Classifier, rows: Array, x: Array) -> Scored:
        """The predictions of a classifier for some rows' inputs."""
        probabilities = classifier.probabilities(x)
        return cls(
            rows, probabilities, classifier.decide(probabilities), record=classifier.record, cutoffs=classifier.cutoffs
        )

    def at_mixes(self, mixes: dict[str, Array | None], cohorts: Array, prevalence: Array) -> Scored:
        """With each cohort's probabilities moved from the training `prevalence` to its own mix."""
        moved = self.probabilities.copy()
        for name, mix in mixes.items():
            if mix is not None:
                moved[cohorts == name] = at_prevalence(moved[cohorts == name], prevalence, mix)
        return replace(self, probabilities=moved, mixes=mixes, as_trained=self.probabilities) if mixes else self

    def through(self, transform: Transform, classifier: Classifier, samples: pd.DataFrame) -> Scored:
        """With what the transform of these `samples` did, and which of its features the classifier uses."""
        features, used = transform.input_features, classifier.predictor.used_inputs
        panel = list(dict.fromkeys(features if used is None else (features[at] for at in used)))
        return replace(
            self,
            panel=panel,
            corrected=transform.nuisance.corrected,
            unseen_batch=int(transform.nuisance.unseen_batch(samples).sum()),
            steps={"panel": len(set(features))} | ({} if used is None else {"after connecting": len(panel)}),
        )
