"""Fitted models as arrays: they are stored without pickle, and predict without torch or scikit-learn."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from staging.arrays import Array, column_chunks, softmax, squared_distances
from staging.storage import storable


class Predictor:
    """Maps inputs of shape (rows, inputs) to one output for each class."""

    units: ClassVar[str] = "log-odds"
    takes_missing: ClassVar[bool] = False
    stores_rows: ClassVar[bool] = False

    def output(self, x: Array) -> Array:
        """The quantity that attributions add up to."""
        raise NotImplementedError

    def logits(self, x: Array) -> Array:
        """Log-odds, up to a constant for each row."""
        output = self.output(x)
        return np.log(output.clip(1e-4)) if self.units == "probability" else output


@storable
@dataclass(frozen=True)
class Linear(Predictor):
    """Logistic regression, LDA and the constant prediction."""

    weights: Array
    bias: Array

    def output(self, x: Array) -> Array:  # noqa: D102
        return x @ self.weights + self.bias


@storable
@dataclass(frozen=True)
class Hazard(Linear):
    """A Cox model. The second output is the log cumulative hazard at the horizon, and the first is zero."""

    units: ClassVar[str] = "log hazard"

    def logits(self, x: Array) -> Array:  # noqa: D102
        hazard = np.exp(self.output(x)[:, 1].clip(-30, 30))
        return np.column_stack([-hazard, np.log(-np.expm1(-hazard))])


@storable
@dataclass(frozen=True)
class Network(Predictor):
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

    def output(self, x: Array) -> Array:  # noqa: D102
        return self.member_logits(x).mean(axis=0)


@storable
@dataclass(frozen=True)
class Forest(Predictor):
    """A sum of decision trees whose nodes lie end to end. A leaf is its own child on both sides."""

    units: ClassVar[str] = "probability"

    roots: Array
    children: Array
    feature: Array
    threshold: Array
    value: Array
    bias: Array

    def output(self, x: Array) -> Array:  # noqa: D102
        blocks = column_chunks(8 * len(self.roots), len(x), least=16)
        return np.concatenate([self.value[self._leaves(x[rows])].sum(axis=0) for rows in blocks]) + self.bias

    def spans(self) -> list[slice]:
        """The nodes of each tree."""
        return [slice(start, stop) for start, stop in pairwise([*self.roots, len(self.feature)])]

    def parts(self, count: int) -> list["Forest"]:
        """Smaller forests whose outputs, with the bias, add up to this one's."""
        parts, spans = [], self.spans()
        for trees in np.array_split(np.arange(len(self.roots)), count):
            first = self.roots[trees[0]]
            nodes = slice(first, spans[trees[-1]].stop)
            arrays = (self.children[nodes] - first, self.feature[nodes], self.threshold[nodes], self.value[nodes])
            parts.append(Forest(self.roots[trees] - first, *arrays, np.zeros_like(self.bias)))
        return parts

    def _leaves(self, x: Array) -> Array:
        """Walk all rows down all trees at once."""
        flat, children = x.astype(np.float32).ravel(), self.children.ravel()
        node = np.repeat(self.roots, len(x))
        start = np.tile(np.arange(len(x)) * x.shape[1], len(self.roots))
        walking, at = np.arange(len(node)), node
        while len(walking):
            step = children[2 * at + (flat[start + self.feature[at]] > self.threshold[at])]
            node[walking] = step
            inner = children[2 * step] != step
            walking, at, start = walking[inner], step[inner], start[inner]
        return node.reshape(len(self.roots), len(x))


@storable
@dataclass(frozen=True)
class BoostedTrees(Forest):
    """Trees that add up to log-odds."""

    units: ClassVar[str] = "log-odds"


@storable
@dataclass(frozen=True)
class Kernel(Predictor):
    """An RBF support vector machine. Its support vectors are training rows."""

    stores_rows: ClassVar[bool] = True

    support: Array
    weights: Array
    bias: Array
    gamma: float

    def output(self, x: Array) -> Array:  # noqa: D102
        support, weights, outputs = self.support.astype(x.dtype), self.weights.astype(x.dtype), []
        for rows in column_chunks(4 * len(support), len(x), least=16):
            similarity = squared_distances(x[rows], support)
            similarity *= x.dtype.type(-self.gamma)
            outputs.append(np.exp(similarity, out=similarity) @ weights)
        return np.concatenate(outputs) + self.bias


@storable
@dataclass(frozen=True)
class Map(Predictor):
    """A self-organising map: a row gets the class shares of its nearest unit."""

    units: ClassVar[str] = "probability"

    codebook: Array
    shares: Array

    def output(self, x: Array) -> Array:  # noqa: D102
        return self.shares[squared_distances(x, self.codebook.astype(x.dtype)).argmin(axis=1)]


@storable
@dataclass(frozen=True)
class Classifier:
    """A predictor calibrated to the prevalence of its training rows. `impurity` and `record` are its fit's."""

    predictor: Predictor
    temperature: float
    bias: Array
    prevalence: Array
    impurity: Array | None = None
    record: dict[str, Any] = field(default_factory=dict)

    def probabilities(self, x: Array) -> Array:
        """Shape (rows, classes)."""
        blocks = (x[rows].astype(np.float64) for rows in column_chunks(x.shape[1], len(x)))
        logits = np.concatenate([self.predictor.logits(block) for block in blocks] or [np.empty((0, len(self.bias)))])
        return softmax(self.temperature * logits + self.bias)

    def decide(self, probabilities: Array) -> Array:
        """The class most raised above its prevalence; a plain argmax would hardly ever name a rare one."""
        lift = np.round(probabilities / self.prevalence, 9)
        return np.where(lift == lift.max(axis=1, keepdims=True), self.prevalence, -1).argmax(axis=1)
