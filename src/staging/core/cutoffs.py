"""Decision cutoffs for one class against the rest. A score at or above a cutoff is on its positive side."""

import numpy as np

from staging.core.arrays import Array
from staging.core.settings import Cutoffs

TWO_CUTOFFS = "two_cutoffs"
ZONES = ("negative", "intermediate", "positive")
_TARGETS = (0.90, 0.95)
# Enough to put a cutoff beside a tied score, whatever the rounding of that score when it is computed again.
_MARGIN = 1e-7


def learn_cutoffs(probabilities: Array, y: Array, weights: Array, aims: Cutoffs) -> dict[str, Array]:
    """For each rule, the lower and upper cutoff of each class, from the probabilities of rows that a fit left out."""
    by_class = [_of_one_class(column, y == code, weights, aims) for code, column in enumerate(probabilities.T)]
    return {rule: np.array([found[rule] for found in by_class]) for rule in by_class[0]}


def zones(probability: Array, lower: Array | float, upper: Array | float) -> Array:
    """Each score's position among ZONES."""
    return (probability >= lower).astype(int) + (probability >= upper)


def _of_one_class(score: Array, positive: Array, weights: Array, aims: Cutoffs) -> dict[str, tuple[float, float]]:
    def sensitive(target: float) -> float:
        return _quantile(score[positive], weights[positive], 1 - target) - _MARGIN

    def specific(target: float) -> float:
        return _quantile(score[~positive], weights[~positive], target) + _MARGIN

    single = {f"specificity_{target * 100:.0f}": specific(target) for target in _TARGETS}
    single |= {f"sensitivity_{target * 100:.0f}": sensitive(target) for target in _TARGETS}
    single["youden"] = _youden(score, positive, weights)
    lower, upper = sensitive(aims.sensitivity), specific(aims.specificity)
    if lower > upper:  # one cutoff meets both aims
        lower = upper = (lower + upper) / 2
    return {rule: (cutoff, cutoff) for rule, cutoff in single.items()} | {TWO_CUTOFFS: (lower, upper)}


def _quantile(values: Array, weights: Array, share: float) -> float:
    """The value that a new person is below with this chance: the k-th of n is so with chance k / (n + 1)."""
    if not len(values):  # the rows left out lack a class
        return 0.5
    order = np.argsort(values, kind="stable")
    shares = weights[order] / weights.mean()
    return float(np.interp(share, (shares.cumsum() - shares / 2 + 0.5) / (len(values) + 1), values[order]))


def _youden(score: Array, positive: Array, weights: Array) -> float:
    """Midway between the scores at which sensitivity plus specificity is highest."""
    values, at = np.unique(score, return_inverse=True)
    cases, controls = (np.bincount(at, weights * side, len(values)) for side in (positive, ~positive))
    best = int((controls / max(controls.sum(), 1e-12) - cases / max(cases.sum(), 1e-12)).cumsum().argmax())
    return float(values[best : best + 2].mean()) + _MARGIN
