"""Any torch module or LightningModule, trained by Lightning and stored with safetensors."""

import copy
import inspect
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import lightning
import numpy as np
import safetensors.torch
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from pydantic import BeforeValidator, Field

from staging.core import config
from staging.core.arrays import Array, derive_seed
from staging.core.errors import InputError, suggest
from staging.core.settings import Count, as_list
from staging.core.storage import Attachment, storable
from staging.core.targets import described, instantiate, name_of, names_in, require_trust
from staging.data.datamodule import TrainingDataModule, rows_of
from staging.models.base import Fitted, Learner, Runtime
from staging.models.predictors import Predictor
from staging.nn.supervised import STOPPING_LOSS, KeepBest, Supervised
from staging.nn.trainer import trainer

# Torch's generator belongs to the process, so workers that are threads take turns.
_SEEDED = threading.Lock()
_OF_A_PLAIN_MODULE = ("loss", "optimizer", "learning_rate")


class TorchModule(Learner):
    """A network built as `network(inputs, classes, **arguments)`, which returns logits.

    Attributes
    ----------
    loss, optimizer, learning_rate
        For a plain module: `loss(logits, classes)` and `optimizer(parameters)`; by default cross-entropy, and Adam.
    trainer
        Options of `lightning.Trainer`.
    """

    always_logs: ClassVar[bool] = True

    network: Any
    arguments: dict[str, Any] = {}
    loss: Any = None
    optimizer: Any = None
    learning_rate: float | None = Field(default=None, gt=0)
    callbacks: Annotated[tuple[Any, ...], BeforeValidator(as_list)] = ()
    trainer: dict[str, Any] = {}
    batch_size: Count = 32
    max_epochs: Count = 200
    patience: Count = 10
    stopping_folds: int = Field(default=4, ge=2, le=20)
    oversample: bool = True

    @classmethod
    def wrapping(cls, network: Any, options: dict[str, Any]) -> Self:
        """From a class or a function. An option goes to it if it has a parameter of that name."""
        if isinstance(network, torch.nn.Module):
            raise InputError(
                "Give the network's class, not an instance: each resplit builds its own as Net(inputs, classes)."
            )
        if not callable(network) or (inspect.isclass(network) and not issubclass(network, torch.nn.Module)):
            raise InputError(
                f"model={name_of(network)} is no torch module, scikit-learn classifier or staging.Learner."
            )
        learner = cls(network=network).with_parameters(options)
        if learner.search is True:
            raise InputError("model.search needs the values to try, as in model.search.width=[16,64].")
        return learner

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        signature = inspect.signature(self.network)
        ours = {name for name in parameters if name in type(self).model_fields and name not in signature.parameters}
        arguments = self.arguments | {name: value for name, value in parameters.items() if name not in ours}
        try:
            signature.bind(1, 2, **arguments)
            inspect.signature(lightning.Trainer.__init__).bind(None, **parameters.get("trainer", {}))
        except TypeError as error:
            known = [*signature.parameters, *type(self).model_fields]
            known += inspect.signature(lightning.Trainer).parameters if "trainer" in parameters else ()
            hint = suggest(str(error).split("'")[-2], known) if "unexpected" in str(error) else ""
            raise InputError(
                f"The options of {name_of(self.network)}(inputs, classes, ...) do not fit: {error}. {hint}"
            ) from None
        if "_object_" in repr(described(arguments)):
            raise InputError(
                "A network's arguments are stored with it, so they must be plain values, classes or functions."
            )
        changes = {name: parameters[name] for name in ours} | {"arguments": arguments}
        learner = config.validated(type(self), self.as_mapping() | changes, self.group)
        if learner.optimizer and learner.learning_rate:
            raise InputError("model.learning_rate is for the default optimiser. Give model.optimizer its own.")
        return learner

    def fit(self, datamodules: Sequence[TrainingDataModule], runtime: Runtime) -> list[Fitted]:
        with _SEEDED, torch.random.fork_rng(devices=[]):
            return [self._fit(module, runtime) for module in datamodules]

    def describe(self, sampler: str) -> str:
        arguments = ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in self.arguments.items())
        balanced = f" before the rest were balanced with {sampler}"
        return (
            f"the neural network {self.network.__name__}{f' ({arguments})' if arguments else ''}, stopped early on "
            f"training samples that were set aside{balanced * self.oversample}"
        )

    def step_size(self, inputs: int, classes: int) -> int:
        with torch.random.fork_rng(devices=[]):
            network = self.network(inputs, classes, **self.arguments)
        weights = (one.numel() for one in network.parameters() if not torch.nn.parameter.is_lazy(one))
        return self.batch_size * max(sum(weights), 1)

    def _fit(self, datamodule: TrainingDataModule, runtime: Runtime) -> Fitted:
        datamodule = datamodule.configured(
            batch_size=self.batch_size, stopping_folds=self.stopping_folds, oversample=self.oversample
        )
        training = datamodule.training()
        torch.manual_seed(derive_seed(training.seed, "weights"))
        build = partial(self.network, training.x.shape[1], training.classes, **self.arguments)
        network, (x, y) = build(), rows_of(datamodule.val_dataloader())
        best = KeepBest(torch.from_numpy(x), torch.from_numpy(y))
        with trainer(runtime.device, **self._trainer_options(best, runtime.logger(datamodule.name))) as fitter:
            fitter.fit(self._lightning_module(network), datamodule=datamodule)
        predictor = _Network(network, build)
        logits = predictor.output(x)
        if logits.shape != (len(y), training.classes) or not np.isfinite(logits).all():
            raise InputError(
                f"{name_of(self.network)} must give finite logits of shape (rows, {training.classes}), and in split "
                f"{datamodule.name} gave {logits.shape} with {(~np.isfinite(logits)).sum()} that are not finite."
            )
        # On several devices other processes did the training, and only the weights come back.
        record = {
            "epochs": [best.epoch + 1] if best.loss < torch.inf else [],
            "oversampling": [datamodule.fold().record],
        }
        return Fitted(predictor, unseen=(logits, y, datamodule.stopping_weights(len(y))), record=record)

    def _lightning_module(self, network: torch.nn.Module) -> lightning.LightningModule:
        if isinstance(network, lightning.LightningModule):
            if given := [name for name in _OF_A_PLAIN_MODULE if getattr(self, name) is not None]:
                raise InputError(f"model.{given[0]} would be ignored, since a LightningModule defines its own.")
            return network
        loss: Any = self.loss() if inspect.isclass(self.loss) else copy.deepcopy(self.loss)
        optimizer = self.optimizer or partial(torch.optim.Adam, lr=self.learning_rate or 1e-3)
        return Supervised(network, torch.nn.functional.cross_entropy if loss is None else loss, optimizer)

    def _trainer_options(self, best: KeepBest, logger: Any) -> dict[str, Any]:
        """Callbacks are copied, so that none carries anything from one split into another."""
        options = copy.deepcopy(self.trainer)
        own = [*copy.deepcopy(self.callbacks), *as_list(options.pop("callbacks", []))]
        own = [callback() if inspect.isclass(callback) else callback for callback in own]
        stopping = EarlyStopping(STOPPING_LOSS, patience=self.patience, check_on_train_epoch_end=True)
        defaults = {
            "callbacks": [best, stopping, *own],
            "max_epochs": self.max_epochs,
            "logger": logger or False,
            "num_sanity_val_steps": 0,
            "enable_checkpointing": any(isinstance(callback, ModelCheckpoint) for callback in own),
        }
        devices = options.get("devices", 1)
        if devices not in (1, "1") and not (isinstance(devices, list) and len(devices) == 1):
            defaults["strategy"] = "ddp_spawn"  # the usual one would start this whole command again
        return defaults | options


class _Network(Predictor):
    def __init__(self, network: torch.nn.Module, build: partial[Any]) -> None:
        self._network, self._build = network.cpu().float().eval(), build

    def output(self, x: Array) -> Array:
        with torch.no_grad():
            return self._network(torch.from_numpy(np.array(x, np.float32))).double().numpy()

    def for_storage(self) -> Predictor:
        weights = {name: value.clone().contiguous() for name, value in self._network.state_dict().items()}
        return StoredNetwork(Attachment(".safetensors", safetensors.torch.save(weights)), described(self._build))


@storable
@dataclass(frozen=True)
class StoredNetwork(Predictor):
    """A network's weights and how to `build` it. It is built when first used, and only if its class is trusted."""

    weights: Attachment
    build: dict[str, Any]

    def output(self, x: Array) -> Array:
        return self._loaded.output(x)

    @property
    def needs(self) -> list[str]:
        return list(names_in(self.build))

    @cached_property
    def _loaded(self) -> _Network:
        require_trust(self.needs)
        network = (build := instantiate(self.build))()
        try:
            network.load_state_dict(safetensors.torch.load(self.weights.content))
        except RuntimeError as error:
            raise InputError(f"{self.needs[0]} has changed since it was trained: {error}") from None
        return _Network(network, build)
