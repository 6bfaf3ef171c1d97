"""The DataModule that every model trains from. It sets rows aside for early stopping, then oversamples the rest."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate

from staging.core.arrays import Array, derive_seed, generator, squared_distances
from staging.data.samplers import BorderlineSmote, Resampled, Sampler
from staging.data.splits import fold_indices, group_folds
from staging.data.training import Training


@dataclass(frozen=True)
class Fold:
    """Rows to train on, and the real rows set aside for early stopping.

    Attributes
    ----------
    stopping
        Positions among the split's training rows. Neither they nor points made from them are in `x`.
    record
        The class counts `before` and `after`, and the classes that needed a fallback.
    """

    x: Array
    y: Array
    stopping: Array
    record: dict[str, list[int]]


class TrainingDataModule(lightning.LightningDataModule):
    """Serves prepared training rows as batches of `(x, y)`.

    Attributes
    ----------
    stopping_folds, stopping_fold
        The training people are divided into folds, and this one of them is the validation set.
    oversample
        Whether the sampler is applied.
    """

    def __init__(self, training: Training | None = None, sampler: Sampler | None = None, name: str = "") -> None:
        super().__init__()
        self.name: str = name
        self.sampler = sampler or BorderlineSmote()
        self.batch_size, self.stopping_folds, self.stopping_fold, self.oversample = 32, 4, 0, True
        self._training = training
        self._folds: dict[tuple[int, int, bool], Fold] = {}

    def training(self) -> Training:
        """The real training rows."""
        if self._training is None:
            self._training = self._make_training()
        return self._training

    def train_dataloader(self) -> DataLoader[Any]:
        """Oversampled training rows, without the early-stopping ones."""
        fold = self.fold()
        return self._loader(fold.x, fold.y, shuffle=True)

    def val_dataloader(self) -> DataLoader[Any]:
        """Real training rows set aside for early stopping."""
        training, rows = self.training(), self.fold().stopping
        return self._loader(training.x[rows], training.y[rows])

    def fold(self) -> Fold:
        """What the two loaders serve."""
        if (key := (self.stopping_folds, self.stopping_fold, self.oversample)) not in self._folds:
            training, (fit, stopping) = self.training(), self._divisions()[self.stopping_fold]
            x, y, fallback = self._resampled(fit, derive_seed(training.seed, "smote", self.stopping_fold))
            before, after = (np.bincount(found, minlength=training.classes).tolist() for found in (training.y[fit], y))
            self._folds[key] = Fold(x, y, stopping, {"before": before, "after": after, "fallback": fallback})
        return self._folds[key]

    def stopping_weights(self, count: int) -> Array:
        """The censoring weights of the `count` validation rows; ones if a subclass serves other rows."""
        weights = self.training().weights[self.fold().stopping]
        return weights if len(weights) == count else np.ones(count)

    def oversampled(self) -> Training:
        """All training rows through the sampler, for a model with no early stopping."""
        real = self.training()
        x, y, _ = self._resampled(np.arange(len(real.y)), derive_seed(real.seed, "smote"))
        nearest = squared_distances(x, real.x).argmin(axis=1)  # whose person a made row counts as
        return replace(real, x=x, y=y, groups=real.groups[nearest], weights=real.weights[nearest])

    def configured(self, **attributes: Any) -> Self:
        """A copy with other attributes, such as a model's batch size."""
        vars(other := copy.copy(self)).update(attributes)
        return other

    def each_fold(self) -> list[Self]:
        """One copy for each choice of the early-stopping fold, for the members of an ensemble."""
        return [self.configured(stopping_fold=number) for number in range(len(self._divisions()))]

    def with_rows(self, rows: Array) -> Self:
        """A copy that has only some of the training rows, for cross-validation within them."""
        return self.configured(_training=self.training().rows(rows), _folds={})

    def _make_training(self) -> Training:
        raise NotImplementedError

    def _divisions(self) -> list[tuple[Array, Array]]:
        training = self.training()
        rng = generator(training.seed, "stopping")
        return fold_indices(group_folds(training.y, training.groups, self.stopping_folds, rng))

    def _resampled(self, rows: Array, seed: int) -> Resampled:
        training = self.training()
        x, y = training.x[rows], training.y[rows]
        return self.sampler.resample(x, y, training.categories >= 0, seed) if self.oversample else Resampled(x, y, [])

    def _loader(self, x: Array, y: Array, shuffle: bool = False) -> DataLoader[Any]:
        rows = TensorDataset(torch.from_numpy(np.array(x, np.float32)), torch.from_numpy(np.array(y, np.int64)))
        order = torch.Generator().manual_seed(self.training().seed)
        lone_row = shuffle and len(y) % self.batch_size == 1 < len(y)  # batch normalisation cannot train on one
        return DataLoader(rows, batch_size=self.batch_size, shuffle=shuffle, generator=order, drop_last=lone_row)


def rows_of(loader: Any) -> tuple[Array, Array]:
    """Everything that a loader serves in one pass, in the data set's own order where that can be read directly."""
    if type(getattr(loader, "dataset", None)) is TensorDataset and loader.collate_fn is default_collate:
        x, y = loader.dataset.tensors
    else:
        x, y = (torch.cat(parts) for parts in zip(*loader, strict=True))
    return x.numpy(), y.numpy()
