"""A quick linear version of the whole pipeline, cross-validated within the training rows.

Once features have been selected, every training row flatters them, so no score on those rows can choose a
penalty or say how confident to be. This one repeats the selection inside each inner fold, and can.
"""

from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array, top
from staging.core.calibration import calibrated_loss, fit_temperature, within_class_spread
from staging.data.splits import fold_indices
from staging.selection.ranking import class_targets, ridge_elimination, ridge_weights

PENALTIES = (30.0, 3.0, 0.3, 0.03)
# Ranking by a lighter penalty than this follows the noise.
_LEAST_RANKING_PENALTY = 3.0
MOST_SCREENED = 2000


@dataclass(frozen=True)
class InnerChoice:
    """What worked best on rows that the selection had not seen.

    Attributes
    ----------
    penalty
        The ridge penalty per row, on standardised features.
    size
        The most features worth keeping.
    logit_spread
        The within-class SD of calibrated log-odds, which measures the confidence that the signal supports.
    """

    penalty: float
    size: int
    logit_spread: float

    @property
    def ranking_penalty(self) -> float:
        """The penalty with which to rank."""
        return max(self.penalty, _LEAST_RANKING_PENALTY)


def cross_validate(
    x: Array, y: Array, fold: Array, fold_f: Array, sizes: list[int], penalties: tuple[float, ...] = PENALTIES
) -> InnerChoice:
    """Try each penalty with each of some falling panel sizes. `fold_f` holds F statistics that left each fold out."""
    sizes = sorted({min(size, x.shape[1], MOST_SCREENED) for size in sizes}, reverse=True)
    targets = class_targets(y)
    scores = {(penalty, size): np.zeros(targets.shape) for size in sizes for penalty in penalties}
    for (fit, validation), f in zip(fold_indices(fold), fold_f, strict=True):
        screened = x[:, top(f, MOST_SCREENED)]
        screened = (screened - screened[fit].mean(axis=0)) / np.maximum(screened.std(axis=0), 1e-6)
        known, unseen = screened[fit], screened[validation]
        for ranking in {max(penalty, _LEAST_RANKING_PENALTY) for penalty in penalties}:
            sharing = tuple(penalty for penalty in penalties if max(penalty, _LEAST_RANKING_PENALTY) == ranking)
            for size, panel in zip(sizes, ridge_elimination(known, targets[fit], ranking, sizes), strict=True):
                fits = ridge_weights(known[:, panel], targets[fit], sharing)
                for penalty, weights in zip(sharing, fits, strict=True):
                    scores[penalty, size][validation] = unseen[:, panel] @ weights
    logits = {choice: found / np.sqrt(np.bincount(y)) for choice, found in scores.items()}

    def cost(choice: tuple[float, int]) -> float:
        # Each step to a lighter penalty or a smaller panel must earn half a unit of log likelihood.
        steps = penalties.index(choice[0]) + sizes.index(choice[1])
        return calibrated_loss(logits[choice], y) + 0.5 * steps / len(y)

    penalty, size = best = min(logits, key=cost)
    temperature = fit_temperature(logits[best], y, np.ones(len(y)))
    return InnerChoice(penalty, size, temperature * within_class_spread(logits[best], y))
