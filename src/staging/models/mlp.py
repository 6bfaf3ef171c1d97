"""The Lightning MLP: many small networks, from one split or many, trained as one batched product."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor, nn

from staging.arrays import Array, derive_seed
from staging.models.predictors import Network
from staging.models.training import Fitted, Training
from staging.preprocess.oversample import Fold, stopping_folds
from staging.quiet import quiet_libraries
from staging.settings import Model

# From the rehearsal's least-squares penalty to the decay that matches it under the log loss.
_DECAY_A_PENALTY = 0.1
# Where early stopping can be trusted, hidden layers stay free to find what a linear rehearsal cannot see.
_FREE_HIDDEN_DECAY = 0.01
_LEAST_STEPS = 3
_LEAST_IMPROVEMENT = 1e-4


@dataclass(frozen=True)
class Schedule:
    """What networks must share to be trained together."""

    steps: int
    batch: int
    skip_decay: float
    hidden_decay: float

    @classmethod
    def of(cls, training: Training, folds: list[Fold], settings: Model) -> "Schedule":
        """The schedule of one split, which depends on that split alone."""
        rows = max(len(fold.y) for fold in folds)
        steps = ceil(rows / settings.batch_size)
        batch = min(settings.batch_size, 16 * ceil(rows / steps / 16))
        steps = max(steps, _LEAST_STEPS)
        if settings.weight_decay != "auto":
            return cls(steps, batch, settings.weight_decay, settings.weight_decay)
        decay = _DECAY_A_PENALTY * training.penalty
        return cls(steps, batch, decay, min(decay, _FREE_HIDDEN_DECAY) if training.sharpness is None else decay)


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
    best_loss: Tensor
    best_epoch: Tensor

    def __init__(self, splits: Sequence[tuple[Training, list[Fold]]], schedule: Schedule, settings: Model) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.splits, self.schedule, self.settings = splits, schedule, settings
        members = [
            (training, folds[member % len(folds)]) for training, folds in splits for member in range(settings.members)
        ]
        tensors: dict[str, list[Array]] = {
            "x": [fold.x.astype(np.float32) for _, fold in members],
            "y": [fold.y.astype(np.int64) for _, fold in members],
            "rows": [np.array([len(fold.y)]) for _, fold in members],
            "stopping_x": [training.x[fold.stopping].astype(np.float32) for training, fold in members],
            "stopping_y": [training.y[fold.stopping].astype(np.int64) for training, fold in members],
            "stopping_weights": [_stopping_weights(training, fold) for training, fold in members],
        }
        for name, arrays in tensors.items():
            self.register_buffer(name, _padded(arrays), persistent=False)
        self.register_buffer("best_loss", torch.full((len(members),), torch.inf))
        self.register_buffer("best_epoch", torch.zeros(len(members), dtype=torch.int64))
        layers = [_initial_weights(training, settings) for training, _ in splits]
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
        return torch.baddbmm(hidden, x, self.skip) if self.settings.skip else hidden

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Adam with an L2 penalty. It treats each weight alone, so networks do not affect one another."""
        rate, schedule = self.settings.learning_rate, self.schedule
        decayed = (
            (list(self.weights), schedule.hidden_decay),
            ([self.skip], schedule.skip_decay),
            (list(self.biases), 0.0),
        )
        # Strong decay leaves small weights, which need small steps.
        groups = [{"params": params, "weight_decay": decay, "lr": rate / (1 + 10 * decay)} for params, decay in decayed]
        return torch.optim.Adam(groups, fused=True)

    def on_train_start(self) -> None:
        """Seed each split's stream of random numbers on the device."""
        self._streams = [
            torch.Generator(self.device).manual_seed(derive_seed(t.seed, "batches")) for t, _ in self.splits
        ]
        self._layers = list(zip(self.weights, self.biases, strict=True))
        self._best = [parameter.detach().clone() for parameter in self._parameters_in_order()]

    def training_step(self, epoch: int) -> None:
        """Train every network for one epoch, then check it on its early-stopping rows."""
        optimizer, batch = self.trainer.optimizers[0], self.schedule.batch
        length, dropout = self.schedule.steps * batch, self.settings.dropout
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

    def ensembles(self) -> list[Fitted]:
        """Each split's networks at their best epochs."""
        best, depth, count = ([value.cpu().numpy() for value in self._best], len(self.weights), self.settings.members)
        fitted = []
        for at, (training, folds) in enumerate(self.splits):
            members, width = slice(at * count, (at + 1) * count), training.x.shape[1]
            first, *rest, skip = (value[members] for value in best)
            network = Network([first[:, :width], *rest[: depth - 1]], rest[depth - 1 :], skip[:, :width])
            logits = network.member_logits(training.x)
            unseen = [logits[number :: len(folds), fold.stopping].mean(axis=0) for number, fold in enumerate(folds)]
            record = {
                "epochs": (self.best_epoch[members] + 1).tolist(),
                "oversampling": [fold.record for fold in folds],
            }
            rows = np.concatenate([fold.stopping for fold in folds])
            fitted.append(Fitted(network, unseen=(rows, np.concatenate(unseen)), record=record))
        return fitted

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
        if self.logger:
            self.logger.log_metrics({"stopping_loss": loss.mean().item()}, epoch)
        self.trainer.should_stop = bool((epoch - self.best_epoch >= self.settings.patience).all())


def training_folds(training: Training, settings: Model) -> list[Fold]:
    """The rows that each member trains on and stops on. Members take the folds in turn."""
    return stopping_folds(
        training.x,
        training.y,
        training.people,
        training.categories >= 0,
        folds=settings.stopping_folds,
        used=settings.members,
        oversample=settings.oversample,
        seed=training.seed,
    )


def fit_ensembles(
    trainings: Sequence[Training], settings: Model, device: str = "cpu", logger: Any = False
) -> list[Fitted]:
    """Train one ensemble for each split, all those with the same schedule at once."""
    splits = [(training, training_folds(training, settings)) for training in trainings]
    together: dict[Schedule, list[int]] = {}
    for at, split in enumerate(splits):
        together.setdefault(Schedule.of(*split, settings), []).append(at)
    fitted: dict[int, Fitted] = {}
    for schedule, group in together.items():
        module = EnsembleModule([splits[at] for at in group], schedule, settings)
        with quiet_libraries(), _interruptible():
            _trainer(device, logger).fit(module, range(settings.max_epochs))
        fitted |= dict(zip(group, module.ensembles(), strict=True))
    return [fitted[at] for at in range(len(splits))]


@contextmanager
def _interruptible() -> Iterator[None]:
    """Lightning answers Ctrl-C and SIGTERM by exiting, even with status 0, and then ignores further Ctrl-Cs."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None


def _trainer(device: str, logger: Any) -> lightning.Trainer:
    return lightning.Trainer(
        accelerator=device,
        devices=1,
        max_epochs=1,
        logger=logger,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        plugins=LightningEnvironment(),  # resplits are independent, so Slurm must not be detected
    )


def _losses(logits: Tensor, y: Tensor) -> Tensor:
    # With classes in the middle, the softmax runs along whole rows of memory.
    return nn.functional.cross_entropy(logits.transpose(1, 2), y, reduction="none")


def _initial_weights(training: Training, settings: Model) -> list[Array]:
    """Glorot-uniform layers of shape (members, inputs, outputs). Beside a skip path, the last starts small."""
    rng = np.random.default_rng(derive_seed(training.seed, "weights"))
    widths = (training.x.shape[1], *settings.hidden, training.classes)
    layers = [rng.uniform(-1, 1, (settings.members, *shape)) * np.sqrt(6 / sum(shape)) for shape in pairwise(widths)]
    layers[-1] *= 0.1 if settings.skip else 1
    return [layer.astype(np.float32) for layer in layers]


def _stopping_weights(training: Training, fold: Fold) -> Array:
    """Weights that give the early-stopping rows the class shares of the rows trained on."""
    y = training.y[fold.stopping]
    weights = np.array(fold.record["after"])[y] / np.bincount(y)[y]
    return (weights / max(weights.sum(), 1e-12)).astype(np.float32)


def _padded(arrays: list[Array]) -> Tensor:
    stacked = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)), dtype=arrays[0].dtype)
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)
