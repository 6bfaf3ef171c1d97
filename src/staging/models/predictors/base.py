"""The interface of a fitted model, and its calibrated form."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from staging.core.arrays import Array, column_chunks, generator, softmax
from staging.core.storage import storable
from staging.core.targets import name_of

_LEAST_ORDERINGS = 20


class Predictor:
    """Maps inputs of shape (rows, inputs) to one output for each class. Make a subclass a `storable` dataclass."""

    units = "log-odds"
    takes_missing: ClassVar[bool] = False
    stores_rows: ClassVar[bool] = False

    def output(self, x: Array) -> Array:
        """The quantity that attributions add up to."""
        raise NotImplementedError

    def logits(self, x: Array) -> Array:
        """Log-odds, up to a constant for each row."""
        return self.as_logits(self.output(x))

    def as_logits(self, output: Array) -> Array:
        """From the units of `output`."""
        return np.log(output.clip(1e-4)) if self.units == "probability" else output

    def attributions(self, x: Array, background: Array, seed: int) -> Array:
        """Shapley values of shape (rows, inputs, classes). They are sampled, unless a subclass can do better."""
        return permutation_shap(self, x, background, seed)

    def main_part(self) -> tuple[Array, Predictor] | None:
        """If it has too many inputs to explain: those that matter most, and a model to which the rest merely add."""
        return None

    def for_storage(self) -> Predictor:
        """The form that is saved, and sent between processes."""
        return self

    @property
    def used_inputs(self) -> list[int] | None:
        """The inputs that can change its output, if that is not all of them."""
        return None

    @property
    def needs(self) -> list[str]:
        """The names of the code from outside staging that it runs."""
        return [] if (name := name_of(self)).startswith("staging.") else [name]


@storable
@dataclass(frozen=True)
class Classifier:
    """A predictor calibrated to the prevalence of its training rows. `impurity` and `record` are its fit's.

    `cutoffs` gives, for each rule, the lower and upper probability of each class, of shape (classes, 2).
    """

    predictor: Predictor
    temperature: float
    bias: Array
    prevalence: Array
    impurity: Array | None = None
    record: dict[str, Any] = field(default_factory=dict)
    cutoffs: dict[str, Array] = field(default_factory=dict)

    def probabilities(self, x: Array) -> Array:
        """Shape (rows, classes)."""
        blocks = (x[rows].astype(np.float64) for rows in column_chunks(x.shape[1], len(x)))
        logits = np.concatenate([self.predictor.logits(block) for block in blocks] or [np.empty((0, len(self.bias)))])
        return softmax(self.temperature * logits + self.bias)

    def decide(self, probabilities: Array) -> Array:
        """The class most raised above its prevalence; a plain argmax would hardly ever name a rare one."""
        lift = np.round(probabilities / self.prevalence, 9)
        return np.where(lift == lift.max(axis=1, keepdims=True), self.prevalence, -1).argmax(axis=1)

    def for_storage(self) -> Classifier:
        """With its predictor in the form that is saved."""
        return replace(self, predictor=self.predictor.for_storage())


def per_class(values: Array) -> Array:
    """Two classes come with one log-odds; share it between them."""
    return np.concatenate([-values, values], axis=-1) / 2 if values.shape[-1] == 1 else values


def permutation_shap(predictor: Predictor, x: Array, background: Array, seed: int) -> Array:
    """Shapley values by sampling: walk from each background row to the sample, one input at a time."""
    count, rng = x.shape[1], generator(seed, "shap")
    starts = np.repeat(background, -(-_LEAST_ORDERINGS // len(background)), axis=0)
    values = np.zeros((*x.shape, predictor.output(x[:1]).shape[1]))
    turn = np.arange(count)
    for number, start in enumerate(starts):
        # Every other walk reverses the last, which cancels most of the sampling error.
        turn = count - 1 - turn if number % 2 else rng.permutation(count)
        switched = np.arange(count + 1)[:, None] > turn
        for rows in column_chunks(count * count * 4, len(x), least=1):
            walk = np.where(switched, x[rows, None], start)
            outputs = predictor.output(walk.reshape(-1, count)).reshape(len(walk), count + 1, -1)
            values[rows] += np.diff(outputs, axis=1)[:, turn]
    return values / len(starts)
