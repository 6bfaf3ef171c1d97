"""An arm with its finished units and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from staging.arrays import Array
from staging.evaluation.intervals import HeldOut, Scores, score
from staging.models.predictors import Classifier
from staging.preprocess.censoring import censoring_weights
from staging.run.arms import Arm
from staging.run.results import Prepared, Scored, Unit


@dataclass(frozen=True)
class Evaluated:
    """`units` follow the arm's splits, with the final model's last where there is one."""

    arm: Arm
    units: Sequence[Unit]

    @property
    def scored(self) -> list[Scored]:
        """The result of each split."""
        return [unit.scored for unit in self.units[: len(self.arm.splits)] if unit.scored]

    @property
    def prepared(self) -> list[Prepared]:
        """The preparation of each split."""
        return [unit.prepared for unit in self.units[: len(self.arm.splits)] if unit.prepared]

    @property
    def final(self) -> tuple[Prepared, Classifier]:
        """The model refitted on everyone."""
        return self.units[-1].model

    @property
    def pooled(self) -> bool:
        """Whether a repeat is made of several folds."""
        return len({split.repeat for split in self.arm.splits}) < len(self.arm.splits)

    @cached_property
    def weights(self) -> Array:
        """Each sample's weight in the scores."""
        return censoring_weights(self.arm.cohort.samples, self.arm.settings.task.horizon_years)

    @cached_property
    def held_out(self) -> HeldOut:
        """All held-out predictions."""
        rows, probabilities, predicted = (
            np.concatenate([getattr(one, name) for one in self.scored])
            for name in ("rows", "probabilities", "predicted")
        )
        if self.pooled and self.arm.settings.model.name == "constant":
            # Each fold's constant leans away from the people that it holds out, which pooling would score as skill.
            probabilities = np.broadcast_to(probabilities.mean(axis=0), probabilities.shape)
        repeats = self._by_row([split.repeat for split in self.arm.splits])
        return HeldOut(repeats, rows, probabilities, predicted, crossed=len(self.arm.splits) > 1)

    @cached_property
    def scores(self) -> Scores:
        """Every metric in every repeat."""
        splits = self.arm.splits
        overlap: float | None = float(np.mean([len(split.test) / max(len(split.train), 1) for split in splits]))
        if (self.pooled or len(splits) == 1) and self.arm.role != "permutation":
            overlap = None
        return score(self.held_out, self.arm.cohort, self.weights, overlap, self.arm.settings.seed)

    def predictions(self) -> pd.DataFrame:
        """`predictions.csv`. The censored appear, with no label, only for the model that learns from them."""
        held, cohort = self.held_out, self.arm.cohort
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
            table["fold"] = self._by_row([split.fold for split in self.arm.splits])
        return table if self.arm.settings.model.name == "cox" else table[table["label"].notna()]

    @cached_property
    def panels(self) -> pd.DataFrame:
        """`panels.csv`."""
        units = self.units[: len(self.arm.splits)]
        rows = [(unit.split.repeat, feature, unit.split.fold) for unit in units for feature in unit.panel]
        table = pd.DataFrame(rows, columns=["resplit", "feature", "fold"])
        return table if self.pooled else table.drop(columns="fold")

    def _by_row(self, by_split: list[int]) -> Array:
        return np.repeat(by_split, [len(one.rows) for one in self.scored])


def constant_of(results: Sequence[Evaluated]) -> Evaluated:
    """The constant prediction, which every run has among its arms."""
    return next(result for result in results if result.arm.name == "constant")
