"""Resampling the rows that a model trains on: Borderline-SMOTE (Han et al. 2005), or any of imbalanced-learn's."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from staging.core.arrays import Array, squared_distances
from staging.core.components import Component, estimator_with, seeded
from staging.core.errors import InputError
from staging.core.neighbours import nearest

_NEIGHBOURS, _DANGER_NEIGHBOURS = 5, 10


class Resampled(NamedTuple):
    """Rows, their labels, and the classes that needed a fallback."""

    x: Array
    y: Array
    fallback: list[int]


class Sampler(Component):
    """Changes the balance of classes. It is handed training rows only, after the early-stopping ones are set aside."""

    group: ClassVar[str] = "sampler"

    def resample(self, x: Array, y: Array, discrete: Array, seed: int) -> Resampled:
        """The rows to train on. `discrete` marks the columns that must not be interpolated."""
        raise NotImplementedError

    def describe(self) -> str:
        """Its name, for the methods paragraph."""
        return type(self).__name__

    @classmethod
    def adapt(cls, target: Any, options: dict[str, Any]) -> Any:
        if not hasattr(target, "fit_resample"):
            return super().adapt(target, options)
        return ImbalancedLearn(estimator=estimator_with(target, options, cls.group))


class ImbalancedLearn(Sampler):
    """Any sampler with `fit_resample`."""

    estimator: Any

    def resample(self, x: Array, y: Array, discrete: Array, seed: int) -> Resampled:
        try:
            rows, labels = seeded(self.estimator, seed).fit_resample(x, y)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{self.describe()} fails on classes of {np.bincount(y).tolist()} rows: {error}") from None
        rows = rows.astype(x.dtype)
        for label in np.unique(labels):
            rows[labels == label] = _with_real_categories(rows[labels == label], x[y == label], discrete)
        return Resampled(rows, labels, [])

    def describe(self) -> str:
        return type(self.estimator).__name__


class BorderlineSmote(Sampler):
    """Bring every class up to the largest. One with no borderline rows gets plain SMOTE, and one row is repeated.

    It makes imbalanced-learn's rows, without the checks that take most of its time.
    """

    def resample(self, x: Array, y: Array, discrete: Array, seed: int) -> Resampled:
        counts = np.bincount(y)
        rows, labels, fallback = [x], [y], []
        for label in np.flatnonzero((counts > 0) & (counts < counts.max())):
            real = x[members := np.flatnonzero(y == label)]
            strangers = y[nearest(x, _DANGER_NEIGHBOURS, members)[0]] != label
            borderline = (2 * strangers.sum(axis=1) >= strangers.shape[1]) & ~strangers.all(axis=1)
            if not borderline.any():
                fallback.append(int(label))
            made = _interpolated(
                real, np.flatnonzero(borderline | ~borderline.any()), int(counts.max()) - len(real), seed
            )
            rows.append(_with_real_categories(made, real, discrete))
            labels.append(np.full(len(made), label))
        return Resampled(np.concatenate(rows), np.concatenate(labels), fallback)

    def describe(self) -> str:
        return "Borderline-SMOTE"


def _with_real_categories(made: Array, real: Array, discrete: Array) -> Array:
    """Discrete columns are copied from the nearest real row, so that nobody is 0.4 female."""
    if discrete.any():
        made[:, discrete] = real[squared_distances(made, real).argmin(axis=1)][:, discrete]
    return made


def _interpolated(real: Array, starts: Array, count: int, seed: int) -> Array:
    """New rows, each on the way from one of the real rows at `starts` to one of its nearest."""
    if len(real) == 1:
        return np.repeat(real, count, axis=0)
    neighbours, state = nearest(real, _NEIGHBOURS, starts)[0], np.random.RandomState(seed)
    at, rank = np.divmod(state.randint(neighbours.size, size=count), neighbours.shape[1])
    start, end = real[starts[at]], real[neighbours[at, rank]]
    return (start + state.uniform(size=(count, 1)) * (end - start)).astype(real.dtype)
