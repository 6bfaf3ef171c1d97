"""Fitting the preprocessing and the selection on the training rows of one split, without torch or Lightning."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, derive_seed, take, top
from staging.core.errors import InputError
from staging.core.statistics import orthonormal
from staging.data.cohort import Cohort
from staging.data.preprocess.censoring import censoring_weights
from staging.data.preprocess.transform import Preprocessor
from staging.data.splits import Split
from staging.run.plan import Pipeline
from staging.run.results import Prepared, SizedPanel
from staging.run.transfer import agreeing, class_model, with_mix_restored
from staging.selection.base import Candidates
from staging.selection.ranking import f_statistics_of_blocks


@dataclass(frozen=True)
class Assignment:
    """One split of a cohort, and what to fit on it."""

    cohort: Cohort
    split: Split
    pipeline: Pipeline


class Preparation:
    """What a DataModule's `setup` does.

    A modality overrides `candidates` and `unscreened`, which see `cohort`, `rows` and `y`: training people only.
    """

    corrects_markers: ClassVar[bool] = False

    def __init__(self, given: Assignment) -> None:
        self.selector = given.pipeline.selector
        self._everyone, self._split, self._pipeline = given.cohort, given.split, given.pipeline
        self._labelled = given.split.train[given.cohort.y[given.split.train] >= 0]
        self.y, self.rows = given.cohort.y[self._labelled], np.arange(len(self._labelled))
        self.classes, self.feature_table = list(given.cohort.classes), given.cohort.features.table
        self.seed = derive_seed(given.pipeline.seed, "resplit", given.split.name)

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

    def prepare(self) -> Prepared:
        """Preprocess and select."""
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
                f"No feature is usable in the training rows of split {self._split.name}: each is constant, or has more "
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

    @property
    def _weights(self) -> Array:
        rows = self._split.train
        return censoring_weights(self._everyone.samples.iloc[rows], self._everyone.horizon)[self._everyone.y[rows] >= 0]

    def _preprocessor(self, correct_markers: bool) -> Preprocessor:
        return Preprocessor(
            self._everyone,
            self._labelled,
            self._pipeline.scale,
            self._pipeline.scaling,
            correct_markers,
            self._pipeline.tame,
        )


class GenePreparation(Preparation):
    """Screens the probes a few at a time, so that the whole matrix is never copied."""

    def candidates(self, preprocessor: Preprocessor, fold: Array) -> Array:
        """The probes that pass the F-test screen on all training rows, or on those outside any inner fold."""
        count, kept = int(self.feature_table["gene"].sum()), self.selector.screened
        if kept is None or count <= kept:
            return super().candidates(preprocessor, fold)
        order = np.argsort(fold, kind="stable")
        blocks = (found.values for found in preprocessor.corrected_genes(order))
        f = f_statistics_of_blocks(blocks, self.y[order], fold[order])
        return np.union1d([top(scores, kept) for scores in f], np.arange(count, len(self.feature_table)))
