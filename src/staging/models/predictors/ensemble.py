"""The ensemble of small networks, and its SHAP values."""

from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array, column_chunks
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
    members, inputs, width = network.weights[0].shape
    classes = network.skip.shape[2]
    references = network.layers(background)[:-1]
    values = (x - background.mean(axis=0))[:, :, None] * network.skip.mean(axis=0)
    first = network.weights[0].transpose(0, 2, 1).reshape(members * width, inputs) / members
    for rows in column_chunks(len(background) * max(members * width, inputs), len(x), least=1):
        slopes = [
            _secants(own, reference) for own, reference in zip(network.layers(x[rows])[:-1], references, strict=True)
        ]
        difference = x[rows, None] - background
        for label in range(classes):
            multiplier = slopes[-1] * network.weights[-1][:, None, :, label]
            for slope, weight in zip(slopes[-2::-1], network.weights[-2:0:-1], strict=True):
                multiplier = slope * (multiplier @ weight.transpose(0, 2, 1))
            gradient = multiplier.transpose(1, 0, 2).reshape(-1, members * width) @ first
            parts = np.einsum("rbi,rbi->ri", gradient.reshape(difference.shape), difference)
            values[rows, :, label] += parts / len(background)
    return values


def _secants(own: Array, reference: Array) -> Array:
    """ReLU's slope between each row and each background row; shape (members, rows x background, units)."""
    own, reference = own[:, :, None], reference[:, None]
    rise = np.maximum(own, 0) + np.maximum(reference, 0)
    return (rise / (np.abs(own) + np.abs(reference) + np.float32(1e-30))).reshape(len(own), -1, own.shape[-1])
