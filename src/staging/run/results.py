"""What the PREPARE and SCORE stages store. FIT stores a Classifier."""

from dataclasses import dataclass, field
from typing import Any

from staging.arrays import Array
from staging.preprocess.transform import Transform
from staging.storage import storable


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
