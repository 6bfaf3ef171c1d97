"""The default model: an ensemble of small networks."""

from __future__ import annotations  # so that signatures can be read without the slow imports that they name

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from staging.core.arrays import Array
from staging.core.calibration import fit_temperature
from staging.core.settings import Count, Counts
from staging.data.training import Training
from staging.models.base import Fitted, Learner, Runtime
from staging.models.predictors import MLPEnsemble

if TYPE_CHECKING:  # torch takes seconds to import, which a mistyped option should not wait for
    from staging.data.datamodule import TrainingDataModule
    from staging.nn.ensemble import Ensemble

# From the selection's least-squares penalty to the decay that matches it under the log loss.
_DECAY_A_PENALTY = 0.1
# Where early stopping can be trusted, hidden layers stay free to find what a linear model cannot see.
_FREE_HIDDEN_DECAY = 0.01
# Where it cannot, they stay close to the guide, which learnt from all features and was tested on unseen rows.
_GUIDED_DECAY, _GUIDED_EPOCHS = 1.0, 8
_LEAST_STEPS = 3
# Below about this many rows in a step, a CPU spends its time on overhead, so more splits share the step.
_ROWS_A_STEP = 1024
_MOST_SPLITS_TOGETHER = {"cpu": 5, "cuda": 64}


class Mlp(Learner):
    """Members take the DataModule's early-stopping folds in turn, and all train as one batch."""

    grid: ClassVar[dict[str, list[Any]]] = {"hidden": [[16], [32, 32]], "weight_decay": [0.003, 0.03, 0.3]}

    members: int = Field(default=8, ge=1, le=256)
    hidden: Counts = Field(default=(16,), min_length=1, max_length=8)
    skip: bool = True
    dropout: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: Annotated[float, Field(ge=0)] | Literal["auto"] = "auto"
    learning_rate: float = Field(default=0.015, gt=0)
    batch_size: Count = 256
    max_epochs: Count = 40
    patience: Count = 6
    stopping_folds: int = Field(default=4, ge=2, le=20)
    oversample: bool = True

    def fit(self, datamodules: Sequence[TrainingDataModule], runtime: Runtime) -> list[Fitted]:
        from staging.nn.ensemble import EnsembleModule, Hyperparameters
        from staging.nn.trainer import trainer

        options = {"stopping_folds": self.stopping_folds, "oversample": self.oversample, "batch_size": self.batch_size}
        folds = [module.configured(**options).each_fold()[: self.members] for module in datamodules]
        ensembles = [self._ensemble(found, runtime) for found in folds]
        together: dict[Hyperparameters, list[int]] = {}
        for at, (module, ensemble) in enumerate(zip(datamodules, ensembles, strict=True)):
            together.setdefault(Hyperparameters(**self._schedule(module.training(), ensemble)), []).append(at)
        fitted = {}
        for hyperparameters, group in together.items():
            networks = EnsembleModule([ensembles[at] for at in group], hyperparameters)
            with trainer(runtime.device, max_epochs=1) as fitter:
                fitter.fit(networks, range(hyperparameters.epochs))
            for position, at in enumerate(group):
                weights, biases, skip, epochs = networks.best(position)
                fitted[at] = _with_unseen(MLPEnsemble(weights, biases, skip), epochs, ensembles[at], folds[at])
        for logger in filter(None, (ensemble.logger for ensemble in ensembles)):
            logger.finalize("success")
        return [fitted[at] for at in range(len(datamodules))]

    def describe(self, sampler: str) -> str:
        many = (
            f"an ensemble of {self.members} multilayer perceptrons" if self.members > 1 else "a multilayer perceptron"
        )
        shape = ", ".join(map(str, self.hidden)) + ", with a linear skip path" * self.skip
        return (
            f"{many} (hidden units {shape}), stopped early on training samples that were set aside"
            f"{f' before the rest were balanced with {sampler}' * self.oversample}"
        )

    def splits_together(self, device: str) -> int:
        most = _MOST_SPLITS_TOGETHER[device]
        return most if device == "cuda" else min(most, max(1, _ROWS_A_STEP // (self.members * self.batch_size)))

    def step_size(self, inputs: int, classes: int) -> int:
        return self.members * self.batch_size * sum(a * b for a, b in pairwise((inputs, *self.hidden, classes)))

    def _ensemble(self, folds: Sequence[TrainingDataModule], runtime: Runtime) -> Ensemble:
        from staging.data.datamodule import TrainingDataModule, rows_of
        from staging.nn.ensemble import Ensemble, Member

        rows = [Member(*rows_of(fold.train_dataloader()), *rows_of(fold.val_dataloader())) for fold in folds]
        training, logger = folds[0].training(), runtime.logger(folds[0].name)
        members = [rows[at % len(rows)] for at in range(self.members)]
        # A user's own loader says what is to be learnt from, and the guide did not learn from that.
        loaders = ("train_dataloader", "val_dataloader")
        guided = self.skip and all(getattr(type(folds[0]), one) is getattr(TrainingDataModule, one) for one in loaders)
        return Ensemble(members, training.classes, training.seed, logger, _start(training) if guided else None)

    def _schedule(self, training: Training, ensemble: Ensemble) -> dict[str, Any]:
        """The hyperparameters of one split, which depend on that split alone."""
        rows = max(len(member.y) for member in ensemble.members)
        steps, epochs = ceil(rows / self.batch_size), self.max_epochs
        skip_decay = hidden_decay = (
            _DECAY_A_PENALTY * training.penalty if self.weight_decay == "auto" else self.weight_decay
        )
        if self.weight_decay == "auto" and training.logit_spread is None:
            hidden_decay = min(hidden_decay, _FREE_HIDDEN_DECAY)
        elif self.weight_decay == "auto" and ensemble.guide is not None:
            skip_decay, hidden_decay, epochs = _GUIDED_DECAY, _GUIDED_DECAY, min(epochs, _GUIDED_EPOCHS)
        return {
            **{
                name: getattr(self, name)
                for name in ("members", "hidden", "skip", "dropout", "learning_rate", "patience")
            },
            "steps": max(steps, _LEAST_STEPS),
            "batch": min(self.batch_size, 16 * ceil(rows / steps / 16)),
            "epochs": epochs,
            "skip_decay": skip_decay,
            "hidden_decay": hidden_decay,
        }


def _start(training: Training) -> Array | None:
    """The guide, as confident as the training rows allow, so that the networks learn only what it misses."""
    if not (guide := training.guide):
        return None
    return guide.weights * fit_temperature(guide.logits(training.x), training.y, training.weights)


def _with_unseen(
    networks: MLPEnsemble, epochs: list[int], ensemble: Ensemble, folds: Sequence[TrainingDataModule]
) -> Fitted:
    """Add each early-stopping row's logits, from the members that never trained on it."""
    members = ensemble.members[: len(folds)]
    logits = [
        networks.member_logits(member.stopping_x)[at :: len(folds)].mean(axis=0) for at, member in enumerate(members)
    ]
    training = folds[0].training()
    trusted = training.logit_spread is None
    if trusted and ensemble.guide is not None and training.guide and training.unseen is not None:
        # The guide did learn from these rows, so the inner folds' guides stand in for it.
        optimism = training.guide.logits(training.x) - training.unseen
        logits = [own - optimism[fold.fold().stopping] for own, fold in zip(logits, folds, strict=True)]
    y = [member.stopping_y for member in members]
    weights = [fold.stopping_weights(len(own)) for fold, own in zip(folds, y, strict=True)]
    record = {"epochs": epochs, "oversampling": [fold.fold().record for fold in folds]}
    return Fitted(networks, unseen=(np.concatenate(logits), np.concatenate(y), np.concatenate(weights)), record=record)
