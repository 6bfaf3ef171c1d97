"""What the three stages store for one split."""

from dataclasses import dataclass, field
from typing import Any

from staging.arrays import Array
from staging.models.predictors import Classifier
from staging.preprocess.transform import Transform
from staging.splits import Split
from staging.storage import storable

MOST_EXPLAINED_INPUTS = 2000
MOST_PERMUTED_INPUTS = 500


@storable
@dataclass(frozen=True)
class Prepared:
    """The transform of the chosen panel, most useful input first.

    Attributes
    ----------
    rows
        The rows that it learnt from, for the audit.
    penalty, sharpness, gain, curve, survivors
        As in `selection.panel.Panel`, with gain by feature name.
    """

    transform: Transform
    rows: Array
    penalty: float
    sharpness: float | None
    gain: dict[str, float]
    curve: Array | None
    survivors: dict[str, int]


@storable
@dataclass(frozen=True)
class Explained:
    """Held-out inputs and their SHAP values (rows, inputs, classes), with the background that these refer to."""

    sample_ids: list[str]
    x: Array
    background: Array
    shap: Array | None
    lime: list[dict[str, Any]]


@storable
@dataclass(frozen=True)
class Scored:
    """One split's predictions for its held-out rows.

    Attributes
    ----------
    shared
        How many held-out people the model, and the preparation, had learnt from. Both should be zero.
    record
        The classifier's, which outlives a model that is not stored.
    importance
        For each measure (`permutation`, `gini`), a value for each feature.
    """

    rows: Array
    probabilities: Array
    predicted: Array
    shared: list[int]
    unseen_batch: int = 0
    record: dict[str, Any] = field(default_factory=dict)
    importance: dict[str, dict[str, float]] = field(default_factory=dict)
    explained: Explained | None = None


@dataclass(frozen=True)
class Unit:
    """One split of an arm, with the results of the stages already done."""

    split: Split
    prepared: Prepared | None = None
    classifier: Classifier | None = None
    scored: Scored | None = None

    @property
    def model(self) -> tuple[Prepared, Classifier]:
        """The preparation and the fit of a split whose model is stored."""
        if not self.prepared or not self.classifier:
            raise RuntimeError(f"Split {self.split.name} has no stored model.")
        return self.prepared, self.classifier

    @property
    def panel(self) -> list[str]:
        """The features that the model uses: those selected, less any that a network failed to connect."""
        owners = self.prepared.transform.owners if self.prepared else []
        fit = self.classifier or self.scored
        used = fit.record.get("connected") if fit else None
        return list(dict.fromkeys(owners if used is None else (owners[at] for at in used)))
