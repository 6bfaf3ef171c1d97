"""A quick linear version of the whole pipeline, cross-validated within the training rows.

Once features have been selected, every training row flatters them, so no score on those rows can choose a
penalty or say how confident to be. This one repeats the selection inside each inner fold, and can.
"""

from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array, top
from staging.core.calibration import calibrated_loss, fit_temperature, matching_bias, within_class_spread
from staging.data.splits import fold_indices
from staging.selection.ranking import MOST_SCREENED, class_targets, ridge_elimination, ridge_weights

PENALTIES = (30.0, 3.0, 0.3, 0.03)
# Ranking by a lighter penalty than this follows the noise.
LEAST_RANKING_PENALTY = 3.0


@dataclass(frozen=True)
class InnerChoice:
    """What a selection achieved on rows that it had not seen.

    Attributes
    ----------
    penalty
        The ridge penalty per row, on standardised features.
    logits
        Each row's calibrated log-odds, from the inner fit that left it out.
    temperature, bias
        What turned the inner fits' scores into those.
    logit_spread
        Their within-class SD, which measures the confidence that the signal supports.
    """

    penalty: float
    logits: Array
    temperature: float
    bias: Array
    logit_spread: float

    @classmethod
    def of(cls, penalty: float, scores: Array, y: Array, weights: Array) -> InnerChoice:
        """Calibrate the scores of unseen rows."""
        temperature = fit_temperature(scores, y, weights)
        bias = matching_bias(temperature * scores, weights, np.bincount(y, weights) / weights.sum())
        spread = temperature * within_class_spread(scores, y)
        return cls(penalty, temperature * scores + bias, temperature, bias, spread)


def cross_validate(
    x: Array, y: Array, fold: Array, fold_f: Array, size: int, penalties: tuple[float, ...]
) -> tuple[float, Array]:
    """The best penalty for a panel of some size, and its scores. `fold_f` holds F statistics without each fold."""
    targets, size = class_targets(y), min(size, x.shape[1], MOST_SCREENED)
    scores = {penalty: np.zeros(targets.shape) for penalty in penalties}
    for (fit, validation), f in zip(fold_indices(fold), fold_f, strict=True):
        screened = x[:, top(f, MOST_SCREENED)]
        screened = (screened - screened[fit].mean(axis=0)) / np.maximum(screened.std(axis=0), 1e-6)
        known, unseen = screened[fit], screened[validation]
        for ranking in {max(penalty, LEAST_RANKING_PENALTY) for penalty in penalties}:
            sharing = tuple(penalty for penalty in penalties if max(penalty, LEAST_RANKING_PENALTY) == ranking)
            panel = ridge_elimination(known, targets[fit], ranking, size)
            for penalty, weights in zip(sharing, ridge_weights(known[:, panel], targets[fit], sharing), strict=True):
                scores[penalty][validation] = unseen[:, panel] @ weights / np.sqrt(np.bincount(y))

    def cost(penalty: float) -> float:
        # Each step to a lighter penalty must earn half a unit of log likelihood.
        return calibrated_loss(scores[penalty], y) + 0.5 * penalties.index(penalty) / len(y)

    best = min(penalties, key=cost) if len(penalties) > 1 else penalties[0]
    return best, scores[best]
