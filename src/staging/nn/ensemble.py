"""Many small networks, from one split or many, trained as one batched product."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import lightning
import numpy as np
import torch
from torch import Tensor, nn

from staging.core.arrays import Array, derive_seed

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
    steps: int
    batch: int
    skip_decay: float
    hidden_decay: float


class EnsembleModule(lightning.LightningModule):
    """The networks of several splits side by side, padded to one shape.

    Random numbers and early stopping belong to each split's own networks, so the company that a split
    keeps does not change its result. One Lightning step is one epoch, since its overhead exceeds a minibatch's work.
    """

    x: Tensor
    y: Tensor
    rows: Tensor
    stopping_x: Tensor
    stopping_y: Tensor
    stopping_weights: Tensor
    guide: Tensor
    best_loss: Tensor
    best_epoch: Tensor

    def __init__(self, splits: Sequence[Ensemble], settings: Hyperparameters) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.splits, self.settings = splits, settings
        members = [member for split in splits for member in split.members]
        tensors: dict[str, list[Array]] = {
            **{name: [getattr(member, name) for member in members] for name in Member._fields},
            "rows": [np.array([len(member.y)]) for member in members],
            "stopping_weights": [_stopping_weights(member, splits[0].classes) for member in members],
            "guide": [_guide(split) for split in splits for _ in split.members],
        }
        for name, arrays in tensors.items():
            self.register_buffer(name, _padded(arrays), persistent=False)
        self.register_buffer("best_loss", torch.full((len(members),), torch.inf))
        self.register_buffer("best_epoch", torch.zeros(len(members), dtype=torch.int64))
        layers = [_initial_weights(split, settings) for split in splits]
        self.weights = nn.ParameterList(
            _padded([w for split in layer for w in split]) for layer in zip(*layers, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(len(members), 1, weight.shape[2]) for weight in self.weights)
        self.skip = nn.Parameter(torch.zeros(len(members), self.x.shape[2], self.weights[-1].shape[2]), settings.skip)

    def forward(self, x: Tensor, kept: Tensor | None = None) -> Tensor:
        """Logits (networks, rows, classes) from inputs (networks, rows, features), and a dropout mask if training."""
        hidden, masks = x, () if kept is None else kept.split(list(self.settings.hidden), dim=2)
        for depth, (weight, bias) in enumerate(self._layers):
            if depth:
                hidden = hidden.relu() * masks[depth - 1] if masks else hidden.relu()
            hidden = torch.baddbmm(bias, hidden, weight)
        return torch.baddbmm(hidden, x, self.skip + self.guide) if self.settings.skip else hidden

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Adam with an L2 penalty. It treats each weight alone, so networks do not affect one another."""
        rate = self.settings.learning_rate
        decayed = (
            (list(self.weights), self.settings.hidden_decay),
            ([self.skip], self.settings.skip_decay),
            (list(self.biases), 0.0),
        )
        # Strong decay leaves small weights, which need small steps.
        groups = [{"params": params, "weight_decay": decay, "lr": rate / (1 + 10 * decay)} for params, decay in decayed]
        return torch.optim.Adam(groups, fused=True)

    def on_train_start(self) -> None:
        """Seed each split's stream of random numbers on the device."""
        self._streams = [
            torch.Generator(self.device).manual_seed(derive_seed(split.seed, "batches")) for split in self.splits
        ]
        self._layers = list(zip(self.weights, self.biases, strict=True))
        self._best = [parameter.detach().clone() for parameter in self._parameters_in_order()]

    def training_step(self, epoch: int) -> None:
        """Train every network for one epoch, then check it on its early-stopping rows."""
        optimizer, batch = self.trainer.optimizers[0], self.settings.batch
        length, dropout = self.settings.steps * batch, self.settings.dropout
        # A shuffle that wraps round to fill the last batch, from another row each epoch.
        order = (self._shuffles(length) + epoch * 7919) % self.rows
        firsts = torch.arange(len(order), device=self.device)[:, None] * self.x.shape[1]
        x = self.x.flatten(0, 1).index_select(0, (firsts + order).ravel()).unflatten(0, order.shape)
        y = self.y.gather(1, order)
        kept = (self._uniform(length, sum(self.settings.hidden)) >= dropout) / (1 - dropout) if dropout else None
        for start in range(0, length, batch):
            rows = slice(start, start + batch)
            loss = _losses(self(x[:, rows], None if kept is None else kept[:, rows]), y[:, rows]).sum() / batch
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        self._keep_best(epoch)

    def best(self, at: int) -> tuple[list[Array], list[Array], Array, list[int]]:
        """The weights, biases and skip paths of one split's networks at their best epochs, and those epochs."""
        count, depth, width = self.settings.members, len(self.weights), self.splits[at].members[0].x.shape[1]
        members = slice(at * count, (at + 1) * count)
        first, *rest, skip = (value[members].cpu().numpy() for value in self._best)
        skip = skip + self.guide[members].cpu().numpy()
        epochs = (self.best_epoch[members] + 1).tolist()
        return [first[:, :width], *rest[: depth - 1]], rest[depth - 1 :], skip[:, :width], epochs

    def _parameters_in_order(self) -> list[Tensor]:
        return [*self.weights, *self.biases, self.skip]

    def _shuffles(self, length: int) -> Tensor:
        if self.device.type != "cpu":  # one sort beats a kernel launch for each network
            return self._uniform(length).argsort(dim=1)
        members = range(self.settings.members)
        return torch.stack([torch.randperm(length, generator=stream) for stream in self._streams for _ in members])

    def _uniform(self, *shape: int) -> Tensor:
        size = (self.settings.members, *shape)
        return torch.cat([torch.rand(size, generator=stream, device=self.device) for stream in self._streams])

    @torch.no_grad()
    def _keep_best(self, epoch: int) -> None:
        loss = (_losses(self(self.stopping_x), self.stopping_y) * self.stopping_weights).sum(dim=1)
        better = (loss < self.best_loss - _LEAST_IMPROVEMENT) & (epoch - self.best_epoch <= self.settings.patience)
        self.best_loss.copy_(loss.where(better, self.best_loss))
        self.best_epoch.masked_fill_(better, epoch)
        for best, parameter in zip(self._best, self._parameters_in_order(), strict=True):
            best.copy_(parameter.where(better[:, None, None], best))
        for split, losses in zip(self.splits, loss.split(self.settings.members), strict=True):
            if split.logger:
                split.logger.log_metrics({"stopping_loss": losses.mean().item()}, epoch)
        self.trainer.should_stop = bool((epoch - self.best_epoch >= self.settings.patience).all())


def _losses(logits: Tensor, y: Tensor) -> Tensor:
    # With classes in the middle, the softmax runs along whole rows of memory.
    return nn.functional.cross_entropy(logits.transpose(1, 2), y, reduction="none")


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
    stacked = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)), dtype=arrays[0].dtype)
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)
