"""Many small networks, from one split or many, trained as one batched product."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import lightning
import numpy as np
import torch
from torch import Tensor

from staging.core.arrays import Array, derive_seed, generator, one_hot
from staging.nn.perceptrons import Perceptrons

_LEAST_IMPROVEMENT = 1e-4


class Member(NamedTuple):
    """The rows that one network trains on, and those that it stops on."""

    x: Array
    y: Array
    stopping_x: Array
    stopping_y: Array


@dataclass(frozen=True)
class Ensemble:
    """The networks of one split, the logger that gets their loss, and the linear weights that they add to."""

    members: Sequence[Member]
    classes: int
    seed: int
    logger: Any = None
    guide: Array | None = None


@dataclass(frozen=True)
class Hyperparameters:
    """What networks must share to be trained together. An epoch is `steps` batches of `batch` rows."""

    members: int
    hidden: tuple[int, ...]
    skip: bool
    dropout: float
    learning_rate: float
    patience: int
    epochs: int
    steps: int
    batch: int
    skip_decay: float
    hidden_decay: float


class EnsembleModule(lightning.LightningModule):
    """The networks of several splits side by side, padded to one shape.

    Random numbers and early stopping belong to each split's own networks, so neither the company that a split keeps
    nor the device changes its result. One Lightning step is one epoch, since its overhead exceeds a minibatch's work.
    """

    x: Tensor
    y: Tensor
    stopping_x: Tensor
    stopping_y: Tensor
    stopping_weights: Tensor

    def __init__(self, splits: Sequence[Ensemble], settings: Hyperparameters) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.splits, self.settings = splits, settings
        members, classes = [member for split in splits for member in split.members], splits[0].classes
        tensors = {
            "x": [member.x for member in members],
            "y": [one_hot(member.y, classes) for member in members],
            "stopping_x": [member.stopping_x for member in members],
            "stopping_y": [one_hot(member.stopping_y, classes).T for member in members],
            "stopping_weights": [_stopping_weights(member, classes) for member in members],
        }
        for name, arrays in tensors.items():
            self.register_buffer(name, _padded(arrays), persistent=False)
        layers = zip(*(_initial_weights(split, settings) for split in splits), strict=True)
        self.networks = Perceptrons(
            [_padded([weight for split in layer for weight in split]) for layer in layers],
            _padded([_guide(split) for split in splits for _ in split.members]) if settings.skip else None,
            settings.learning_rate,
            settings.hidden_decay,
            settings.skip_decay,
        )
        self._rows = np.array([[len(member.y)] for member in members])
        self._streams = [generator(split.seed, "batches") for split in splits]
        self._best_loss, self._best_epoch = np.full(len(members), np.inf), np.zeros(len(members), dtype=int)

    def configure_optimizers(self) -> None:
        """The networks make their own steps."""

    def training_step(self, epoch: int) -> None:
        """Train every network for one epoch, then check it on its early-stopping rows."""
        steps, batch, hidden = self.settings.steps, self.settings.batch, self.settings.hidden
        positions = np.tile(np.arange(steps * batch), (self.settings.members, 1))
        # A shuffle that wraps round to fill the last batch, from another row each epoch.
        order = (np.vstack([rng.permuted(positions, axis=1) for rng in self._streams]) + epoch * 7919) % self._rows
        order += np.arange(len(order))[:, None] * self.x.shape[1]
        at = torch.from_numpy(order.reshape(-1, steps, batch).swapaxes(0, 1).ravel()).to(self.device)
        x, y = (
            rows.flatten(0, 1).index_select(0, at).view(steps, len(order), batch, -1).mT for rows in (self.x, self.y)
        )
        masks = zip(*map(self._dropout_masks, hidden), strict=True) if self.settings.dropout else [()] * steps
        for inputs, truth, kept in zip(x, y, masks, strict=True):
            self.networks.step(inputs, truth, kept)
        self._keep_best(epoch)

    def best(self, at: int) -> tuple[list[Array], list[Array], Array, list[int]]:
        """The weights, biases and skip paths of one split's networks at their best epochs, and those epochs."""
        count, width = self.settings.members, self.splits[at].members[0].x.shape[1]
        members = slice(at * count, (at + 1) * count)
        (first, *rest), biases, skip = self.networks.kept(members)
        return [first[:, :width], *rest], biases, skip[:, :width], (self._best_epoch[members] + 1).tolist()

    def _dropout_masks(self, units: int) -> Tensor:
        share, shape = self.settings.dropout, (self.settings.steps, self.settings.members, units, self.settings.batch)
        kept = np.hstack([rng.random(shape, np.float32) >= share for rng in self._streams])
        return torch.from_numpy(kept).to(self.device) / (1 - share)

    def _keep_best(self, epoch: int) -> None:
        fitted = self.networks(self.stopping_x.mT)[-1].log_softmax(dim=1)
        loss = -((fitted * self.stopping_y).sum(dim=1) * self.stopping_weights).sum(dim=1).cpu().numpy()
        waiting = epoch - self._best_epoch <= self.settings.patience
        better = waiting & (loss < self._best_loss - _LEAST_IMPROVEMENT)
        self._best_loss[better], self._best_epoch[better] = loss[better], epoch
        self.networks.keep(torch.from_numpy(better | (epoch == 0)).to(self.device))
        for split, losses in zip(self.splits, loss.reshape(len(self.splits), -1), strict=True):
            if split.logger:
                split.logger.log_metrics({"stopping_loss": float(losses.mean())}, epoch)
        self.trainer.should_stop = bool((epoch - self._best_epoch >= self.settings.patience).all())


def _initial_weights(split: Ensemble, settings: Hyperparameters) -> list[Array]:
    """Glorot-uniform layers of shape (members, inputs, outputs). Beside a skip path, the last starts small."""
    rng = np.random.default_rng(derive_seed(split.seed, "weights"))
    widths = (split.members[0].x.shape[1], *settings.hidden, split.classes)
    layers = [rng.uniform(-1, 1, (settings.members, *shape)) * np.sqrt(6 / sum(shape)) for shape in pairwise(widths)]
    layers[-1] *= 0.1 if settings.skip else 1
    return [layer.astype(np.float32) for layer in layers]


def _guide(split: Ensemble) -> Array:
    none = np.zeros((split.members[0].x.shape[1], split.classes))
    return (none if split.guide is None else split.guide).astype(np.float32)


def _stopping_weights(member: Member, classes: int) -> Array:
    """Weights that give the early-stopping rows the class shares of the rows trained on."""
    y = member.stopping_y
    weights = np.bincount(member.y, minlength=classes)[y] / np.bincount(y)[y]
    return (weights / max(weights.sum(), 1e-12)).astype(np.float32)


def _padded(arrays: list[Array]) -> Tensor:
    stacked = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)), dtype=np.float32)
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)
