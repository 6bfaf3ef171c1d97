"""The base DataModule: one split, prepared from its training rows alone."""

from collections.abc import Iterable
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, ClassVar

import lightning
import numpy as np
import torch
from scipy.linalg import solve_triangular
from torch.utils.data import DataLoader, TensorDataset

from staging.arrays import Array, column_chunks, derive_seed, take
from staging.cohort import Cohort
from staging.errors import InputError
from staging.models.logistic import span_coordinates
from staging.models.mlp import training_folds
from staging.models.training import Survival, Training
from staging.preprocess.censoring import censoring_weights
from staging.preprocess.transform import Preprocessor
from staging.run.results import Prepared
from staging.selection.panel import choose_panel, inner_folds
from staging.settings import Settings
from staging.splits import Split

# Inner products between rows cost their number squared.
_MOST_ROWS_FOR_SPAN = 1500


class SplitDataModule(lightning.LightningDataModule):
    """Imputes, corrects, scales, selects and oversamples the training rows of one split.

    A modality overrides `candidates` and `unscreened`. The built-in models take `training` and `held_out`;
    the three data loaders give the same rows to a LightningModule of your own.
    """

    corrects_markers: ClassVar[bool] = False

    def __init__(self, cohort: Cohort, split: Split, settings: Settings, tree_device: str = "cpu") -> None:
        super().__init__()
        self.cohort, self.split, self.settings, self.tree_device = cohort, split, settings, tree_device
        self.rows = split.train[cohort.y[split.train] >= 0]
        self.y, self.people = cohort.y[self.rows], cohort.groups[self.rows]
        self.seed = derive_seed(settings.seed, "resplit", split.name)
        self._prepared: Prepared | None = None

    def candidates(self, preprocessor: Preprocessor, fold: Array) -> Array:
        """The positions of the features that selection should see."""
        return np.arange(len(self.cohort.features.names))

    def unscreened(self, is_gene: Array) -> Array | None:
        """The inputs that reach SFBS whatever their rank."""
        return None

    def setup(self, stage: str | None = None) -> None:
        """Fit the preprocessing and choose the panel, unless a stored result was loaded."""
        self._prepared = self.prepared

    @property
    def prepared(self) -> Prepared:
        """Everything fitted before the model."""
        if self._prepared is None:
            self._prepared = self._prepare()
        return self._prepared

    def state_dict(self) -> dict[str, Any]:
        """The result of `setup`."""
        return {"prepared": self.prepared}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a stored result in place of running `setup`."""
        self._prepared = state_dict["prepared"]

    def training(self) -> Training:
        """The real training rows."""
        prepared, rows = self.prepared, self.split.train
        x, samples = prepared.transform.apply(self.cohort, rows), self.cohort.samples.iloc[rows]
        survival = None
        if "time" in samples:
            time, event = samples["time"].to_numpy(), samples["event"].to_numpy(bool)
            survival = Survival(x, time, event, self.cohort.groups[rows], self.settings.task.horizon_years)
        return Training(
            x=np.ascontiguousarray(x[self.cohort.y[rows] >= 0]),
            y=self.y,
            people=self.people,
            weights=self._weights,
            categories=prepared.transform.categories,
            seed=self.seed,
            penalty=prepared.penalty,
            sharpness=prepared.sharpness,
            survival=survival,
        )

    def held_out(self, keep_missing: bool = False) -> Array:
        """The held-out rows, through the fitted transform."""
        return self.prepared.transform.apply(self.cohort, self.split.test, keep_missing)

    def train_dataloader(self) -> DataLoader[Any]:
        """Oversampled training rows, without the early-stopping ones."""
        fold = training_folds(self.training(), self.settings.model.but(members=1))[0]
        return self._loader(fold.x, fold.y, shuffle=True)

    def val_dataloader(self) -> DataLoader[Any]:
        """Real training rows set aside for early stopping."""
        training = self.training()
        rows = training_folds(training, self.settings.model.but(members=1, oversample=False))[0].stopping
        return self._loader(training.x[rows], training.y[rows])

    def test_dataloader(self) -> DataLoader[Any]:
        """The labelled held-out rows."""
        y = self.cohort.y[self.split.test]
        return self._loader(self.held_out()[y >= 0], y[y >= 0])

    def _loader(self, x: Array, y: Array, shuffle: bool = False) -> DataLoader[Any]:
        rows = TensorDataset(torch.tensor(x, dtype=torch.float32), torch.tensor(y, dtype=torch.int64))
        generator = torch.Generator().manual_seed(self.seed)
        return DataLoader(rows, self.settings.model.batch_size, shuffle, generator=generator)

    @cached_property
    def _weights(self) -> Array:
        weights = censoring_weights(self.cohort.samples.iloc[self.split.train], self.settings.task.horizon_years)
        return weights[self.cohort.y[self.split.train] >= 0]

    def _prepare(self) -> Prepared:
        selection, features = self.settings.selection, self.cohort.features
        preprocessor = Preprocessor(self.cohort, self.rows, self.settings, self.corrects_markers)
        fold = inner_folds(self.y, self.people, selection, self.seed)
        at = self.candidates(preprocessor, fold)
        survivors = {"features": len(features.names)}
        if selection.method == "anova_lasso":
            chunks = (take(features.values, self.rows, at[chunk]) for chunk in column_chunks(len(self.rows), len(at)))
            at = at[np.concatenate([np.isnan(chunk).mean(axis=0) for chunk in chunks]) <= selection.max_missing]
            survivors["few missing values"] = len(at)
        transform, x = preprocessor.fit(at)
        if not x.shape[1]:
            raise InputError(
                f"No feature is usable in the training rows of split {self.split.name}: each is constant, "
                "or (with selection=anova_lasso) has more missing values than selection.max_missing."
            )
        score = self.cohort.samples["score"].to_numpy()[self.rows] if "score" in self.cohort.samples else None
        unscreened = self.unscreened(np.isin(features.positions(transform.owners), np.arange(features.gene_count)))
        panel = choose_panel(
            x, self.y, fold, selection, self.seed, unscreened=unscreened, score=score, device=self.tree_device
        )
        gained = () if panel.gain is None else zip(transform.owners, panel.gain.tolist(), strict=True)
        gain = {name: share for name, share in gained if share}
        kept = transform.keep(panel.columns)
        return Prepared(kept, self.rows, panel.penalty, panel.sharpness, gain, panel.curve, survivors | panel.survivors)


def datamodule_named(name: str) -> type[SplitDataModule]:
    """The class that `modality.datamodule` names."""
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"modality.datamodule={name} cannot be imported ({error}).") from None
    if not (isinstance(found, type) and issubclass(found, SplitDataModule)):
        raise InputError(f"modality.datamodule={name} is not a subclass of staging.run.datamodule.SplitDataModule.")
    return found


class AllFeaturesDataModule(SplitDataModule):
    """The baselines' rows: every feature and no selection.

    With few rows and many features it gives `span_coordinates`, which are gathered a few columns at a time.
    """

    def __init__(self, cohort: Cohort, split: Split, settings: Settings, tree_device: str = "cpu") -> None:
        super().__init__(cohort, split, settings, tree_device)
        self._x, self._held_out = self._inputs()

    def training(self) -> Training:
        """The real training rows."""
        return Training(self._x, self.y, self.people, self._weights, np.full(self._x.shape[1], -1), self.seed)

    def held_out(self, keep_missing: bool = False) -> Array:
        """The held-out rows."""
        return self._held_out

    def _inputs(self) -> tuple[Array, Array]:
        cohort, test = self.cohort, self.split.test
        features, count = cohort.features, len(cohort.features.names)
        if not count:
            return np.empty((len(self.rows), 0)), np.empty((len(test), 0))
        preprocessor = Preprocessor(cohort, self.rows, self.settings, not features.gene_count)
        if count <= len(self.rows):
            transform, x = preprocessor.fit(np.arange(count))
            return x.astype(float), transform.apply(cohort, test)
        design = preprocessor.nuisance.design(cohort.samples.iloc[test])
        factors = preprocessor.scale.row_factors(features, test)
        in_span = len(self.rows) <= _MOST_ROWS_FOR_SPAN
        blocks = (
            (x, transform.finish(transform.encoded(features, test, factors), design))
            for transform, x in preprocessor.chunks(count, least=len(self.rows) if in_span else 256)
        )
        if not in_span:
            return _side_by_side(blocks, len(self.rows), len(test), count + sum(map(len, features.levels.values())))
        own, crossed = np.zeros((len(self.rows),) * 2, np.float32), np.zeros((len(test), len(self.rows)), np.float32)
        for x, held in blocks:
            own += x @ x.T
            crossed += held @ x.T
        factor = span_coordinates(own)
        return factor, solve_triangular(factor, crossed.T, lower=True, check_finite=False).T


def _side_by_side(blocks: Iterable[tuple[Array, Array]], rows: int, held_rows: int, width: int) -> tuple[Array, Array]:
    """Join blocks of training and held-out columns without a second copy; spare columns stay zero.

    Held-out z-scores only enter one long sum each, so half precision is enough for them.
    """
    x, held, start = np.zeros((width, rows), np.float32).T, np.zeros((width, held_rows), np.float16).T, 0
    for block, held_block in blocks:
        columns = slice(start, start := start + block.shape[1])
        x[:, columns], held[:, columns] = block, held_block.clip(-1e4, 1e4)
    return x, held
