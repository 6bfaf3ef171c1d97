"""A batch of ReLU networks, with their gradients and Adam written out.

For networks this small, autograd and an optimiser spend several times longer on bookkeeping than on arithmetic.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from staging.core.arrays import Array

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8


class _Layers(NamedTuple):
    """Views of one flat tensor: weights (networks, outputs, inputs), biases (networks, outputs, 1) and skip paths."""

    weights: list[Tensor]
    biases: list[Tensor]
    skip: Tensor


class Perceptrons(nn.Module):
    """Networks that start from `weights` of shape (networks, inputs, outputs).

    With a `guide`, each has a linear skip path that starts from it, and decays towards it.
    """

    values: Tensor
    best: Tensor
    guide: Tensor
    rate: Tensor
    decay: Tensor
    network: Tensor
    state: Tensor

    def __init__(
        self, weights: Sequence[Tensor], guide: Tensor | None, rate: float, hidden_decay: float, skip_decay: float
    ) -> None:
        super().__init__()
        count, self._skips, self._steps = len(weights[0]), guide is not None, 0
        biases = [torch.zeros(count, weight.shape[2], 1) for weight in weights]
        guide = torch.zeros(count, weights[0].shape[1], weights[-1].shape[2]) if guide is None else guide
        parts = [*(weight.mT for weight in weights), *biases, torch.zeros_like(guide.mT)]
        self._shapes, sizes = [part.shape for part in parts], torch.tensor([part.numel() for part in parts])
        decay = torch.tensor([hidden_decay] * len(weights) + [0.0] * len(biases) + [skip_decay]).repeat_interleave(
            sizes
        )
        values = torch.cat([part.flatten() for part in parts])
        buffers = {
            "values": values,
            "best": values.clone(),
            "guide": guide.mT.contiguous(),
            "rate": rate / (1 + 10 * decay),  # strong decay leaves small weights, which need small steps
            "decay": decay,
            "network": torch.cat([torch.arange(count).repeat_interleave(part[0].numel()) for part in parts]),
            "state": torch.zeros(3, len(values)),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def forward(self, x: Tensor, kept: Sequence[Tensor] = ()) -> list[Tensor]:
        """Each layer's input, then the logits, all as (networks, units, rows). `kept` holds any dropout masks."""
        (weights, biases, skip), layers = self._live[0], [x]
        for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            layers.append(values := torch.baddbmm(bias, weight, layers[-1]))
            if depth < len(weights) - 1:
                values.relu_()
            if depth < len(kept):
                values.mul_(kept[depth])
        if self._skips:
            layers[-1].baddbmm_(skip + self.guide, x)
        return layers

    def step(self, x: Tensor, truth: Tensor, kept: Sequence[Tensor] = ()) -> None:
        """One step of Adam with an L2 penalty, on the mean cross-entropy against one-hot `truth`."""
        *inputs, logits = self.forward(x, kept)
        own, slopes, (values, rate, decay, gradient, mean, square) = self._live
        errors = logits.softmax(dim=1).sub_(truth).div_(x.shape[2])
        if self._skips:
            torch.bmm(errors, x.mT, out=slopes.skip)
        for depth in reversed(range(len(inputs))):
            torch.bmm(errors, inputs[depth].mT, out=slopes.weights[depth])
            torch.sum(errors, dim=2, keepdim=True, out=slopes.biases[depth])
            if depth:
                errors = torch.bmm(own.weights[depth].mT, errors).mul_(inputs[depth].sign())
                errors = errors.mul_(kept[depth - 1]) if kept else errors
        self._steps += 1
        gradient.addcmul_(decay, values)
        mean.lerp_(gradient, 1 - _MOMENTUM)
        square.mul_(_MEMORY).addcmul_(gradient, gradient, value=1 - _MEMORY)
        seen = (1 - _MEMORY**self._steps) ** 0.5
        direction = mean / square.sqrt().add_(_EPSILON * seen)
        values.addcmul_(rate, direction, value=-seen / (1 - _MOMENTUM**self._steps))

    def keep(self, networks: Tensor) -> None:
        """Remember the present weights of the networks of a mask."""
        self.best = self.values.where(networks[self.network], self.best)

    def kept(self, networks: slice) -> tuple[list[Array], list[Array], Array]:
        """Some networks' remembered weights, biases and skip paths, with inputs before outputs."""
        weights, biases, skip = self._views(self.best)

        def arrays(*parts: Tensor) -> list[Array]:
            return [part[networks].mT.cpu().numpy().copy() for part in parts]

        return arrays(*weights), arrays(*biases), arrays(skip + self.guide)[0]

    @cached_property
    def _live(self) -> tuple[_Layers, _Layers, tuple[Tensor, ...]]:
        """The weights, their gradients, and the flat tensors. It is first asked for once all are on the device."""
        return self._views(self.values), self._views(self.state[0]), (self.values, self.rate, self.decay, *self.state)

    def _views(self, flat: Tensor) -> _Layers:
        parts = flat.split([shape.numel() for shape in self._shapes])
        *layers, skip = (part.view(shape) for part, shape in zip(parts, self._shapes, strict=True))
        return _Layers(layers[: len(layers) // 2], layers[len(layers) // 2 :], skip)
