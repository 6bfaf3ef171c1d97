"""Stratified splits by person, outer and inner."""

from dataclasses import dataclass

import numpy as np

from staging.core.arrays import Array, generator
from staging.core.errors import InputError, option
from staging.core.settings import Splitting
from staging.data.cohort import Cohort
from staging.data.preprocess.harmonise import Mode

_LEAST_TRAINING_PEOPLE = 3


@dataclass(frozen=True, eq=False)
class Split:
    """The rows to learn from and the rows held out. Folds of one `repeat` are pooled before scoring.

    `harmonise` says whether held-out rows are put on the training scale, by their own unlabelled values.
    """

    name: str
    repeat: int
    train: Array
    test: Array
    harmonise: Mode = "never"

    @property
    def final(self) -> bool:
        """Whether this is the split of the final model."""
        return self.name == "final"

    @property
    def fold(self) -> int:
        """Its number within its repeat."""
        return int(self.name.partition("-")[2] or 0)

    def __post_init__(self) -> None:
        if np.intersect1d(self.train, self.test).size:
            raise ValueError(f"Split {self.name} has rows on both sides.")


def everyone(cohort: Cohort) -> Split:
    """The split of the final model, which holds nobody out."""
    return Split("final", -1, np.arange(len(cohort.y)), np.empty(0, dtype=int))


def make_splits(cohort: Cohort, settings: Splitting, repeats: int, seed: int) -> list[Split]:
    """The splits of a study. Rows of one person never straddle one."""
    y, people = cohort.y, cohort.groups
    resplit = settings.scheme in ("resplit", "auto")
    if resplit:
        held = [[hold_out(y, people, settings.test_size, seed, repeat)] for repeat in range(repeats)]
    elif settings.scheme in ("kfold", "leave_two_out"):
        count = len(np.unique(people[y >= 0]))
        folds = count // 2 if settings.scheme == "leave_two_out" else min(settings.folds, count)
        repeats = 1 if settings.scheme == "leave_two_out" else repeats
        dealt = (group_folds(y, people, folds, generator(seed, "folds", repeat)) for repeat in range(repeats))
        held = [[fold == number for number in range(folds)] for fold in dealt]
    else:
        column = str(settings.unit)
        if not cohort.known(column):
            raise InputError(f"split.scheme={settings.scheme} needs two or more values in data.{column}.")
        values = cohort.samples[column].fillna("unknown").to_numpy(str)
        held = [[values == value for value in np.unique(values[y >= 0])]]
    splits = []
    harmonise: Mode = "never" if not settings.unit else "auto" if cohort.log_units is None else "always"
    for repeat, masks in enumerate(held):
        for fold, test in enumerate(masks):
            train = ~np.isin(people, people[test])
            name = f"{repeat:02d}" if resplit else f"{repeat:02d}-{fold:02d}"
            splits.append(Split(name, repeat, np.flatnonzero(train), np.flatnonzero(test), harmonise))
            _check_training_classes(cohort, splits[-1])
    return splits


def hold_out(y: Array, people: Array, size: float, seed: int, repeat: int) -> Array:
    """A mask of the rows of a share, or a number, of the people, with every class on both sides."""
    strata = _strata(y, people)
    counts = np.array([len(members) for stratum, members in strata.items() if stratum >= 0])
    if size >= 1 and not len(counts) <= size <= (counts - _LEAST_TRAINING_PEOPLE).sum():
        raise InputError(
            f"split.test_size={size:g} people cannot be held out of {counts.sum()}. Give a share, such as 0.3."
        )
    total = int(size) if size >= 1 else int(np.ceil(round(size * counts.sum(), 6)))
    share = total / counts.sum()
    taken = np.floor(share * counts).astype(int)
    taken[np.argsort(taken - share * counts, kind="stable")[: total - taken.sum()]] += 1
    sizes = iter(np.maximum(np.minimum(taken, counts - _LEAST_TRAINING_PEOPLE), 1))
    chosen = []
    for stratum, members in strata.items():
        count = next(sizes) if stratum >= 0 else round(share * len(members))  # the censored have no class
        chosen.append(generator(seed, "split", repeat, stratum).permutation(members)[:count])
    return np.isin(people, np.concatenate(chosen))


def group_folds(y: Array, people: Array, folds: int, rng: np.random.Generator) -> Array:
    """A fold number for each row, by person and stratified by class."""
    strata = _strata(y, people)
    order = np.concatenate([rng.permutation(strata[stratum]) for stratum in sorted(strata, reverse=True)])
    fold_of = np.empty(people.max() + 1, dtype=int)
    fold_of[order] = np.arange(len(order)) % folds
    return fold_of[people]


def fold_indices(fold: Array) -> list[tuple[Array, Array]]:
    """Folds as scikit-learn's pairs of training and validation rows."""
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in np.unique(fold)]


def _strata(y: Array, people: Array) -> dict[int, Array]:
    """The people of each class. One whose rows differ counts under the rarest of their classes."""
    _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
    rarest_first = np.lexsort([y, counts[classes]])
    person, first = np.unique(people[rarest_first], return_index=True)
    stratum = y[rarest_first][first]
    return {int(label): person[stratum == label] for label in np.unique(stratum)}


def _check_training_classes(cohort: Cohort, split: Split) -> None:
    for code, name in enumerate(cohort.classes):
        if len(np.unique(cohort.groups[split.train][cohort.y[split.train] == code])) < 2:
            raise InputError(
                f"Split {split.name} leaves fewer than two people of class '{name}' to learn from. The class is "
                "too small, or nearly all of it is in one batch or site. Leave it out with "
                f"{option('data.exclude_classes', [name])}, or change split.scheme."
            )
