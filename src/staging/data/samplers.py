"""Resampling the rows that a model trains on: Borderline-SMOTE (Han et al. 2005), or any of imbalanced-learn's."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from staging.core.arrays import Array, squared_distances
from staging.core.components import Component, estimator_with, seeded
from staging.core.errors import InputError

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
    """Bring every class up to the largest. One with no borderline rows gets plain SMOTE, and one row is repeated."""

    def resample(self, x: Array, y: Array, discrete: Array, seed: int) -> Resampled:
        counts = np.bincount(y)
        rows, labels, fallback = [x], [y], []
        for label in np.flatnonzero((counts > 0) & (counts < counts.max())):
            real = x[y == label]
            if len(real) == 1:
                made, borderline = np.repeat(real, counts.max() - 1, axis=0), False
            else:
                made, borderline = _interpolated(x, y, int(label), seed)
            if not borderline:
                fallback.append(int(label))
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


def _interpolated(x: Array, y: Array, label: int, seed: int) -> tuple[Array, bool]:
    """New rows of one class, and whether it had borderline rows to make them from."""
    from imblearn.over_sampling import SMOTE, BorderlineSMOTE
    from sklearn import config_context

    counts = np.bincount(y)
    neighbours = min(_NEIGHBOURS, counts[label] - 1)
    options = {"sampling_strategy": {label: counts.max()}, "k_neighbors": neighbours, "random_state": seed}
    with config_context(assume_finite=True, skip_parameter_validation=True):  # which would take most of the time
        rows, _ = BorderlineSMOTE(m_neighbors=min(_DANGER_NEIGHBOURS, len(x) - 1), **options).fit_resample(x, y)
        if len(rows) > len(x):
            return rows[len(x) :], True
        return SMOTE(**options).fit_resample(x, y)[0][len(x) :], False
