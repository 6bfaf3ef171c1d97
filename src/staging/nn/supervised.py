"""Training a user's own network: a LightningModule round a plain torch module, and early stopping for either."""

from collections.abc import Callable
from typing import Any

import lightning
import torch
from torch import Tensor, nn

STOPPING_LOSS = "stopping_loss"


class Supervised(lightning.LightningModule):
    """Minimises `loss(logits, classes)` of a network with `optimizer(parameters)`."""

    def __init__(self, network: nn.Module, loss: Callable[..., Tensor], optimizer: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.loss, self._optimizer = network, loss, optimizer

    def forward(self, x: Tensor) -> Tensor:
        """Logits of shape (rows, classes)."""
        return self.network(x)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        """The loss of one batch."""
        loss = self.loss(self(batch[0]), batch[1])
        self.log("train_loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        """The same loss on the early-stopping rows."""
        self.log("val_loss", self.loss(self(batch[0]), batch[1]))

    def configure_optimizers(self) -> Any:
        """The user's optimiser."""
        return self._optimizer(self.parameters())


class KeepBest(lightning.Callback):
    """Logs the loss that early stopping watches, and ends training with the weights of its best epoch.

    That is the module's `val_loss` if it logs one, and otherwise the cross-entropy of the early-stopping rows.
    """

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self._x, self._y = x, y
        self.loss, self.epoch, self._weights = torch.inf, 0, dict[str, Tensor]()

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        """Judge the epoch."""
        loss = trainer.callback_metrics.get("val_loss")
        if loss is None:
            module.eval()
            with torch.no_grad():
                logits = module(self._x.to(next(module.parameters())))
            loss = nn.functional.cross_entropy(logits.float(), self._y.to(module.device))
            module.train()
        module.log(STOPPING_LOSS, loss)
        if loss < self.loss:
            self.loss, self.epoch = float(loss), trainer.current_epoch
            self._weights = {name: value.clone() for name, value in module.state_dict().items()}

    def on_train_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        """Go back to the best epoch."""
        if self._weights:
            module.load_state_dict(self._weights)
