"""An arm's results, which are all that the run folder is written from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.data.cohort import Cohort
from staging.data.preprocess.censoring import censoring_weights
from staging.evaluation.comparison import Cell
from staging.evaluation.intervals import HeldOut, Measure, Scores, score
from staging.evaluation.metrics import MACRO_AUC, macro_auc
from staging.models.predictors import Classifier
from staging.run.results import Prepared, Scored

type Role = Literal[
    "main", "baseline", "variant", "cell", "leaky", "horizon", "learning", "size", "random", "permutation", "transfer"
]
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
        if self.pooled and not self.cohort.unit and not len(self.cohort.features.names):
            # Each fold's constant leans away from the people that it holds out, which pooling would score as skill.
            probabilities = np.broadcast_to(probabilities.mean(axis=0), probabilities.shape)
        repeat, cohorts = self.by_row([one.repeat for one in self.scored]), self.cohort.units[rows]
        return HeldOut(
            repeat, rows, probabilities, predicted, len(self.scored) > 1, cohorts if self.cohort.unit else None
        )

    @cached_property
    def scores(self) -> Scores:
        """Every metric in every repeat."""
        return self.measured(None)

    def measured(self, measure: Measure | None) -> Scores:
        """Some score in every repeat. A permutation needs no interval, and is spared the bootstrap."""
        overlap: float | None = float(np.mean([len(one.rows) / max(one.training_rows, 1) for one in self.scored]))
        if (self.pooled or len(self.scored) == 1) and self.role != "permutation":
            overlap = None
        return score(self.held_out, self.cohort, self.weights, overlap, self.seed, measure)

    def macro_auc_of(self, by_split: Sequence[Array]) -> Scores:
        """The macro AUC of other probabilities for the same held-out rows."""
        probabilities = np.concatenate(by_split)
        return self.measured(lambda at, y, weightings: {MACRO_AUC: macro_auc(y, probabilities[at], weightings)})

    def predictions(self, censored: bool = False) -> pd.DataFrame:
        """`predictions.csv`, or those of the `censored`. A model that learns from them has them in both."""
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
            table["fold"] = self.by_row([one.fold for one in self.scored])
        if cohort.unit:
            table["cohort"] = held.cohorts
        if cohort.horizon:
            time, event = (cohort.samples[name].to_numpy()[held.rows] for name in ("time", "event"))
            table = table.assign(time=time, event=event.astype(int), weight=self.weights[held.rows])
        return table if self.lists_censored and not censored else table[table["label"].isna() == censored]

    @cached_property
    def panels(self) -> pd.DataFrame:
        """`panels.csv`."""
        rows = [(one.repeat, feature, one.fold) for one in self.scored for feature in one.panel]
        table = pd.DataFrame(rows, columns=["resplit", "feature", "fold"])
        return table if self.pooled else table.drop(columns="fold")

    def by_row(self, by_split: Sequence[Any]) -> Array:
        """Each split's value, repeated for each of its held-out rows."""
        return np.repeat(by_split, [len(one.rows) for one in self.scored], axis=0)


def constant_of(results: Sequence[Evaluated]) -> Evaluated:
    """The constant prediction, which every run has among its arms."""
    return next(result for result in results if result.name == CONSTANT)
