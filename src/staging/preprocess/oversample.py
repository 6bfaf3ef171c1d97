"""Borderline-SMOTE (Han et al. 2005) on the rows that a network trains on."""

from dataclasses import dataclass

import numpy as np
from imblearn.over_sampling import SMOTE, BorderlineSMOTE

from staging.arrays import Array, derive_seed, generator, squared_distances
from staging.splits import deal, fold_indices

_NEIGHBOURS, _DANGER_NEIGHBOURS = 5, 10


@dataclass(frozen=True)
class Fold:
    """Rows to train on, real ones first, and the real rows set aside for early stopping.

    Attributes
    ----------
    stopping
        Positions among the split's training rows. Neither they nor points made from them are in `x`.
    record
        The class counts `before` and `after`, and the classes that needed a fallback.
    """

    x: Array
    y: Array
    stopping: Array
    record: dict[str, list[int]]


def stopping_folds(
    x: Array, y: Array, people: Array, discrete: Array, *, folds: int, used: int, oversample: bool, seed: int
) -> list[Fold]:
    """Deal the training people into folds and, for the first `used`, oversample the rows outside each."""
    made = []
    for number, (fit, stopping) in enumerate(fold_indices(deal(y, people, folds, generator(seed, "stopping")))[:used]):
        before = np.bincount(y[fit], minlength=y.max() + 1)
        rows, labels, plain = x[fit], y[fit], list[int]()
        if oversample:
            rows, labels, plain = borderline_smote(rows, labels, discrete, derive_seed(seed, "smote", number))
        after = np.bincount(labels, minlength=len(before))
        record = {"before": before.tolist(), "after": after.tolist(), "fallback": plain}
        made.append(Fold(rows, labels, stopping, record))
    return made


def borderline_smote(x: Array, y: Array, discrete: Array, seed: int) -> tuple[Array, Array, list[int]]:
    """Bring every class up to the largest. Return the rows, their labels, and the classes that needed a fallback.

    A class with no borderline rows gets plain SMOTE, and a class of one row is repeated. Discrete columns are
    copied from the nearest real row of the class, so that nobody is 0.4 female.
    """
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
        if discrete.any():
            made[:, discrete] = real[squared_distances(made, real).argmin(axis=1)][:, discrete]
        rows.append(made)
        labels.append(np.full(len(made), label))
    return np.concatenate(rows), np.concatenate(labels), fallback


def _interpolated(x: Array, y: Array, label: int, seed: int) -> tuple[Array, bool]:
    """New rows of one class, and whether it had borderline rows to make them from."""
    counts = np.bincount(y)
    neighbours = min(_NEIGHBOURS, counts[label] - 1)
    options = {"sampling_strategy": {label: counts.max()}, "k_neighbors": neighbours, "random_state": seed}
    rows, _ = BorderlineSMOTE(m_neighbors=min(_DANGER_NEIGHBOURS, len(x) - 1), **options).fit_resample(x, y)
    if len(rows) > len(x):
        return rows[len(x) :], True
    return SMOTE(**options).fit_resample(x, y)[0][len(x) :], False
