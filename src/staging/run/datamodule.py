"""The DataModule of one split, which fits the preprocessing and the selection on its training rows alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader

from staging.core import config, storage
from staging.core.arrays import Array, column_chunks, derive_seed, take
from staging.core.errors import InputError, some
from staging.core.statistics import orthonormal
from staging.core.targets import name_of, resolve
from staging.data.cohort import Cohort
from staging.data.datamodule import TrainingDataModule
from staging.data.preprocess.censoring import censoring_weights
from staging.data.preprocess.harmonise import LEAST_SAMPLES, harmonised
from staging.data.preprocess.transform import Preprocessor
from staging.data.splits import Split, everyone, make_splits
from staging.data.training import Survival, Training
from staging.run.feature_sets import main_cohort
from staging.run.plan import Pipeline, Plan
from staging.run.results import Prepared, SizedPanel
from staging.run.transfer import agreeing, class_model, with_mix_restored
from staging.selection.base import Candidates

_OPTIONS = (
    *("data", "modality", "task", "split", "preprocess", "selection", "sampler", "groups", "seed", "config_dir"),
)


@dataclass(frozen=True)
class Assignment:
    """One split of a cohort, and what to fit on it."""

    cohort: Cohort
    split: Split
    pipeline: Pipeline


class SplitDataModule(TrainingDataModule):
    """Imputes, corrects, scales, selects and oversamples the training rows of one split.

    A modality overrides `candidates` and `unscreened`, which see `cohort`, `rows` and `y`: training people only.

    Parameters
    ----------
    table, samples, options
        As for `staging.train`, with the options that concern data, splits, selection and the sampler.
    resplit
        Which of the study's splits to serve; None trains on everyone.
    """

    modality: ClassVar[str] = "genes"
    corrects_markers: ClassVar[bool] = False

    def __init__(
        self, table: Any = None, samples: Any = None, *, resplit: int | None = 0, batch_size: int = 32, **options: Any
    ) -> None:
        given = table if isinstance(table, Assignment) else self._assigned(table, samples, resplit, options)
        super().__init__(sampler=given.pipeline.sampler, name=given.split.name)
        self.batch_size, self.selector = batch_size, given.pipeline.selector
        self._everyone, self._split, self._pipeline = given.cohort, given.split, given.pipeline
        self._labelled = given.split.train[given.cohort.y[given.split.train] >= 0]
        self.y, self.rows = given.cohort.y[self._labelled], np.arange(len(self._labelled))
        self.classes, self.feature_table = list(given.cohort.classes), given.cohort.features.table
        self.seed = derive_seed(given.pipeline.seed, "resplit", given.split.name)
        self._prepared: Prepared | None = None

    @cached_property
    def cohort(self) -> Cohort:
        """The labelled training people. It is a copy, made only if a hook asks for it."""
        return self._everyone.at(self._labelled)

    def candidates(self, preprocessor: Preprocessor, fold: Array) -> Array:
        """The positions of the features that selection should see."""
        return np.arange(len(self.feature_table))

    def unscreened(self, is_gene: Array) -> Array | None:
        """The inputs that reach SFBS whatever their rank."""
        return None

    def setup(self, stage: str | None = None) -> None:
        """Fit the preprocessing and choose the panel, unless a stored result was restored."""
        self._prepared = self.prepared

    @property
    def prepared(self) -> Prepared:
        """Everything fitted before the model."""
        if self._prepared is None:
            self._prepared = self._prepare()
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

    @property
    def _weights(self) -> Array:
        rows = self._split.train
        return censoring_weights(self._everyone.samples.iloc[rows], self._everyone.horizon)[self._everyone.y[rows] >= 0]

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

    def _preprocessor(self, correct_markers: bool) -> Preprocessor:
        return Preprocessor(
            self._everyone,
            self._labelled,
            self._pipeline.scale,
            self._pipeline.scaling,
            correct_markers,
            self._pipeline.tame,
        )

    def _prepare(self) -> Prepared:
        cohort, rows, selector = self._everyone, self._labelled, self.selector
        features, preprocessor = cohort.features, self._preprocessor(self.corrects_markers)
        fold = selector.inner_folds(self.y, cohort.groups[rows], self.seed)
        at = np.asarray(self.candidates(preprocessor, fold))
        survivors = {"features": len(features.names)}
        if selector.missing_allowed < 1:
            chunks = (take(features.values, rows, at[chunk]) for chunk in column_chunks(len(rows), len(at)))
            at = at[np.concatenate([np.isnan(chunk).mean(axis=0) for chunk in chunks]) <= selector.missing_allowed]
            survivors["few missing values"] = len(at)
        transform, x = preprocessor.fit(at)
        if not x.shape[1]:
            raise InputError(
                f"No feature is usable in the training rows of split {self.name}: each is constant, or has more "
                "missing values than the selection allows."
            )
        design, cohorts = preprocessor.nuisance.design(cohort.samples.iloc[rows]), pd.factorize(cohort.units[rows])[0]
        if selector.learns and cohorts.any() and (kept := agreeing(x, self.y, cohorts)).any():
            transform, x = transform.keep(np.flatnonzero(kept)), x[:, kept]
            survivors["agreement between cohorts"] = x.shape[1]
        basis, across = orthonormal(design), bool(cohorts.any())
        is_gene = np.isin(features.positions(transform.input_features), np.arange(features.gene_count))
        score = cohort.samples["score"].to_numpy()[rows] if "score" in cohort.samples else None
        candidates = Candidates(
            x,
            self.y,
            fold,
            self.seed,
            transform.inputs,
            self.unscreened(is_gene),
            score,
            self._weights,
            basis if across else None,
        )
        found, inner, flattered = selector.choose(candidates)
        gained = () if found.gain is None else zip(transform.input_features, found.gain.tolist(), strict=True)
        gain = {name: share for name, share in gained if share}
        panel, model = transform.keep(found.columns), None
        if across or self._split.final or self._split.harmonise != "never":
            columns = replace(panel, projection=None).apply(cohort, rows)
            linear = found.guide or candidates.ridge_panel(found.columns, inner).score
            model = class_model(panel, columns, self.y, basis, linear, inner.logits)
        return Prepared(
            with_mix_restored(panel, design, self.y, model) if model and across else panel,
            rows,
            inner.penalty,
            inner.logit_spread if flattered else None,
            gain,
            found.curve,
            survivors | found.survivors,
            found.guide,
            inner.logits,
            [SizedPanel(transform.keep(one.columns), one.score) for one in found.by_size],
            model,
        )


def datamodule_class(target: Any) -> type[SplitDataModule]:
    """The class that `modality.datamodule` names."""
    found = resolve(target)
    if not (isinstance(found, type) and issubclass(found, SplitDataModule)):
        raise InputError(f"modality.datamodule={name_of(found)} is not a subclass of {name_of(SplitDataModule)}.")
    return found
