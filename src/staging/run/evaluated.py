"""An arm's results, which are all that the run folder is written from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.data.cohort import Cohort
from staging.data.preprocess.censoring import censoring_weights
from staging.evaluation.comparison import Cell
from staging.evaluation.intervals import HeldOut, Scores, score
from staging.models.predictors import Classifier
from staging.run.results import Prepared, Scored

Role = Literal["main", "baseline", "variant", "cell", "leaky", "horizon", "learning", "size", "random", "permutation"]
CONSTANT = "constant"


@dataclass(frozen=True, eq=False)
class Evaluated:
    """The held-out results of each split, and those of the `final` model if there is one.

    Attributes
    ----------
    role, position, cell
        As for an arm.
    lists_censored
        Whether the model learnt from the censored, who then count among its people.
    """

    name: str
    role: Role
    cohort: Cohort
    scored: Sequence[Scored]
    seed: int
    model: str = ""
    position: float | None = None
    cell: Cell | None = None
    lists_censored: bool = False
    final: tuple[Prepared, Classifier, Scored] | None = None

    @property
    def pooled(self) -> bool:
        """Whether a repeat is made of several folds."""
        return len({one.repeat for one in self.scored}) < len(self.scored)

    @cached_property
    def weights(self) -> Array:
        """Each sample's weight in the scores."""
        return censoring_weights(self.cohort.samples, self.cohort.horizon)

    @cached_property
    def held_out(self) -> HeldOut:
        """All held-out predictions."""
        rows, probabilities, predicted = (
            np.concatenate([getattr(one, name) for one in self.scored])
            for name in ("rows", "probabilities", "predicted")
        )
        if self.pooled and not len(self.cohort.features.names):
            # Each fold's constant leans away from the people that it holds out, which pooling would score as skill.
            probabilities = np.broadcast_to(probabilities.mean(axis=0), probabilities.shape)
        return HeldOut(self._by_row("repeat"), rows, probabilities, predicted, crossed=len(self.scored) > 1)

    @cached_property
    def scores(self) -> Scores:
        """Every metric in every repeat. A permutation needs no interval, and is spared the bootstrap."""
        overlap: float | None = float(np.mean([len(one.rows) / max(one.training_rows, 1) for one in self.scored]))
        if (self.pooled or len(self.scored) == 1) and self.role != "permutation":
            overlap = None
        return score(self.held_out, self.cohort, self.weights, overlap, self.seed)

    def predictions(self) -> pd.DataFrame:
        """`predictions.csv`. The censored appear, with no label, only for a model that learns from them."""
        held, cohort = self.held_out, self.cohort
        table = pd.DataFrame(
            {
                "resplit": held.repeat,
                "sample_id": cohort.samples.index[held.rows],
                "label": cohort.samples["label"].to_numpy()[held.rows],
                "predicted": np.array(cohort.classes, dtype=object)[held.predicted],
                **{f"p_{name}": column for name, column in zip(cohort.classes, held.probabilities.T, strict=True)},
            }
        )
        if self.pooled:
            table["fold"] = self._by_row("fold")
        return table if self.lists_censored else table[table["label"].notna()]

    @cached_property
    def panels(self) -> pd.DataFrame:
        """`panels.csv`."""
        rows = [(one.repeat, feature, one.fold) for one in self.scored for feature in one.panel]
        table = pd.DataFrame(rows, columns=["resplit", "feature", "fold"])
        return table if self.pooled else table.drop(columns="fold")

    def _by_row(self, attribute: str) -> Array:
        return np.repeat([getattr(one, attribute) for one in self.scored], [len(one.rows) for one in self.scored])


def constant_of(results: Sequence[Evaluated]) -> Evaluated:
    """The constant prediction, which every run has among its arms."""
    return next(result for result in results if result.name == CONSTANT)
