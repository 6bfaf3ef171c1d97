"""The DataModule of one split, which fits the preprocessing and the selection on its training rows alone."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils.data import DataLoader

from staging.core import config, storage
from staging.core.arrays import Array
from staging.core.errors import InputError, some
from staging.core.targets import name_of, resolve
from staging.data.datamodule import TrainingDataModule
from staging.data.preprocess.harmonise import LEAST_SAMPLES, harmonised
from staging.data.splits import everyone, make_splits
from staging.data.training import Survival, Training
from staging.run.feature_sets import main_cohort
from staging.run.plan import Plan
from staging.run.preparation import Assignment, Preparation
from staging.run.results import Prepared

_OPTIONS = (
    *("data", "modality", "task", "split", "preprocess", "selection", "sampler", "groups", "seed", "config_dir"),
)


class SplitDataModule(Preparation, TrainingDataModule):
    """Imputes, corrects, scales, selects and oversamples the training rows of one split.

    Parameters
    ----------
    table, samples, options
        As for `staging.train`, with the options that concern data, splits, selection and the sampler.
    resplit
        Which of the study's splits to serve; None trains on everyone.
    """

    modality: ClassVar[str] = "genes"

    def __init__(
        self, table: Any = None, samples: Any = None, *, resplit: int | None = 0, batch_size: int = 32, **options: Any
    ) -> None:
        given = table if isinstance(table, Assignment) else self._assigned(table, samples, resplit, options)
        TrainingDataModule.__init__(self, sampler=given.pipeline.sampler, name=given.split.name)
        Preparation.__init__(self, given)
        self.batch_size = batch_size
        self._prepared: Prepared | None = None

    def setup(self, stage: str | None = None) -> None:
        """Fit the preprocessing and choose the panel, unless a stored result was restored."""
        self._prepared = self.prepared

    @property
    def prepared(self) -> Prepared:
        """Everything fitted before the model."""
        if self._prepared is None:
            self._prepared = self.prepare()
        return self._prepared

    @property
    def inputs(self) -> list[str]:
        """The name of each column of a batch, most useful first."""
        return self.prepared.transform.inputs

    def restore(self, prepared: Prepared) -> None:
        """Take a stored result in place of running `setup`."""
        self._prepared, self._training, self._folds = prepared, None, {}

    def state_dict(self) -> dict[str, Any]:
        """The result of `setup` as one tensor of bytes, so that a checkpoint loads with `weights_only`."""
        archive = np.frombuffer(storage.dumps(self.prepared)[0], dtype=np.uint8)
        return {"prepared": torch.from_numpy(archive.copy()), "learnt_from": self._learnt_from}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore a checkpoint's preprocessing and panel, provided that they came from these training people."""
        if state_dict["learnt_from"] != self._learnt_from:
            raise InputError("The checkpoint learnt from other people. Use the data, seed and resplit that made it.")
        self.restore(storage.loads(state_dict["prepared"].cpu().numpy().tobytes()))

    def held_out(self, keep_missing: bool = False) -> Array:
        """The held-out rows, through the fitted transform. Only scoring calls this."""
        design = self.prepared.transform.nuisance.design(self._everyone.samples.iloc[self._split.test])
        return self.prepared.transform.finish(self.held_out_columns[0], design, keep_missing)

    @cached_property
    def held_out_columns(self) -> tuple[Array, dict[str, Array | None]]:
        """The held-out rows' encoded columns, and the estimated mix of each cohort among them that was harmonised."""
        cohort, split, transform, model = (
            self._everyone,
            self._split,
            self.prepared.transform,
            self.prepared.class_model,
        )
        encoded, units, mixes = (
            transform.encoded(cohort.features, split.test),
            cohort.units[split.test],
            dict[str, Array | None](),
        )
        for name in np.unique(units):
            if model and (own := units == name).sum() >= LEAST_SAMPLES:
                comparable, genes = split.harmonise == "auto", bool(transform.is_gene.any())
                found = harmonised(encoded[own], transform.continuous, model, split.harmonise, comparable, genes)
                encoded[own] = found.values
                mixes |= {str(name): found.mix} if found.changed else {}
        return encoded, mixes

    def test_dataloader(self) -> DataLoader[Any]:
        """The labelled held-out rows."""
        y = self._everyone.y[self._split.test]
        return self._loader(self.held_out()[y >= 0], y[y >= 0])

    predict_dataloader = test_dataloader

    def _assigned(self, table: Any, samples: Any, resplit: int | None, options: dict[str, Any]) -> Assignment:
        if other := [name for name in options if name.replace("__", ".").partition(".")[0] not in _OPTIONS]:
            raise InputError(f"A DataModule would ignore {some(other)}. It takes the options {some(_OPTIONS, 20)}.")
        plan = Plan.of(config.from_options({"modality": self.modality} | options, in_memory=table is not None))
        cohort = main_cohort(plan.inspect(table, samples).logged().cohort, plan.settings, plan.pipeline.selector)
        if resplit is None:
            return Assignment(cohort, everyone(cohort), plan.pipeline)
        splits = make_splits(cohort, plan.settings.split, max(resplit, 0) + 1, plan.settings.seed)
        if not 0 <= resplit < len(splits):
            raise InputError(f"resplit={resplit} is not among the {len(splits)} splits of this scheme.")
        return Assignment(cohort, splits[resplit], plan.pipeline)

    @property
    def _learnt_from(self) -> str:
        return storage.digest(self._everyone.samples.index[self._labelled].tolist(), self.y)

    def _make_training(self) -> Training:
        cohort, prepared, rows = self._everyone, self.prepared, self._split.train
        x, samples = prepared.transform.apply(cohort, rows), cohort.samples.iloc[rows]
        survival = None
        if cohort.horizon:
            time, event = samples["time"].to_numpy(), samples["event"].to_numpy(bool)
            survival = Survival(x, time, event, cohort.groups[rows], cohort.horizon)
        return Training(
            x=np.ascontiguousarray(x[cohort.y[rows] >= 0]),
            y=self.y,
            groups=cohort.groups[self._labelled],
            weights=self._weights,
            categories=prepared.transform.categories,
            seed=self.seed,
            penalty=prepared.penalty,
            logit_spread=prepared.logit_spread,
            survival=survival,
            guide=prepared.guide,
            unseen=prepared.unseen if np.array_equal(prepared.rows, self._labelled) else None,
        )


def datamodule_class(target: Any) -> type[SplitDataModule]:
    """The class that `modality.datamodule` names."""
    found = resolve(target)
    if not (isinstance(found, type) and issubclass(found, SplitDataModule)):
        raise InputError(f"modality.datamodule={name_of(found)} is not a subclass of {name_of(SplitDataModule)}.")
    return found
