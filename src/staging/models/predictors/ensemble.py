"""The ensemble of small networks, and its SHAP values."""

from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array
from staging.core.device import Block, chunks, namespace, to_device, to_host
from staging.core.storage import storable
from staging.models.predictors.base import Predictor


@storable
@dataclass(frozen=True)
class MLPEnsemble(Predictor):
    """The mean logits of an ensemble of ReLU networks. Layers have shape (members, inputs, outputs)."""

    weights: list[Array]
    biases: list[Array]
    skip: Array

    def layers(self, x: Array) -> list[Array]:
        """Each layer's values before its ReLU, of shape (members, rows, units)."""
        values = [x @ self.weights[0] + self.biases[0]]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            values.append(np.maximum(values[-1], 0) @ weight + bias)
        return values

    def member_logits(self, x: Array) -> Array:
        """Shape (members, rows, classes)."""
        return self.layers(x)[-1] + x @ self.skip

    def output(self, x: Array) -> Array:
        return self.member_logits(x).mean(axis=0)

    def attributions(self, x: Array, background: Array, seed: int) -> Array:
        return deep_shap(self, x, background)


def deep_shap(network: MLPEnsemble, x: Array, background: Array) -> Array:
    """DeepLIFT's rescale rule, as in `shap.DeepExplainer`, for all members, rows and classes in a few products."""
    x, background = x.astype(np.float32), background.astype(np.float32)
    values = (x - background.mean(axis=0))[:, :, None] * network.skip.mean(axis=0)
    own, references = ([to_device(layer) for layer in network.layers(rows)[:-1]] for rows in (x, background))
    first, *middle, last = map(to_device, network.weights)
    (members, inputs, width), xp = first.shape, namespace(first)
    first, given, usual = first.mT.reshape(-1, inputs) / members / len(background), to_device(x), to_device(background)
    for rows in chunks(len(background) * max(members * width, inputs), len(x), least=1):
        slopes = [_secants(layer[:, rows], reference) for layer, reference in zip(own, references, strict=True)]
        difference = given[rows, None] - usual
        for label in range(last.shape[2]):
            multiplier = slopes[-1] * last[:, None, :, label]
            for slope, weight in zip(slopes[-2::-1], middle[::-1], strict=True):
                multiplier = slope * (multiplier @ weight.mT)
            gradient = multiplier.swapaxes(0, 1).reshape(-1, members * width) @ first
            values[rows, :, label] += to_host(xp.einsum("rbi,rbi->ri", gradient.reshape(difference.shape), difference))
    return values


def _secants(own: Block, reference: Block) -> Block:
    """ReLU's slope between each row and each background row; shape (members, rows x background, units)."""
    own, reference = own[:, :, None], reference[:, None]
    slopes = (own.clip(min=0) + reference.clip(min=0)) / (abs(own) + 1e-30 + abs(reference))
    return slopes.reshape(len(own), -1, own.shape[-1])
