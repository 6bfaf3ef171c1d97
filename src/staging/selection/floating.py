"""Sequential floating backward selection (Pudil et al. 1994), with mlxtend's rules for floating."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dger

from staging.core.arrays import Array
from staging.core.device import Block, inverted, namespace, to_device, to_host

type Folds = list[tuple[Array, Array]]

# Keeps least squares defined with collinear features, or with more features than rows.
_JITTER = 1e-9
_MOVES_BETWEEN_REBUILDS = 1000
_SHRINKAGE_BEFORE_REBUILD = 1e3


@dataclass(frozen=True)
class Path:
    """The best subset found at each size, as rows of a mask from the smallest up, and its score."""

    subsets: Array
    scores: Array

    @property
    def sizes(self) -> Array:
        """The size of each subset."""
        return self.subsets.sum(axis=1)

    def best(self, least: int = 1, most: int | None = None) -> Array:
        """The columns of the best subset within some sizes, those that survive longest first."""
        sizes = self.sizes
        allowed = (sizes >= min(least, most or least, sizes[-1])) & (sizes <= (most or sizes[-1]))
        columns = np.flatnonzero(self.subsets[np.where(allowed, self.scores, -np.inf).argmax()])
        return columns[np.argsort(-self.subsets[:, columns].sum(axis=0), kind="stable")]


def closed_form_sfbs(x: Array, targets: Array, folds: Folds, penalty: float = 0.0) -> Path:
    """SFBS on the cross-validated mean squared error of ridge regression, or least squares at penalty zero.

    Parameters
    ----------
    x, targets
        Training rows, of shapes (rows, features) and (rows, outputs).
    folds
        Pairs of positions to fit on and to validate on.
    penalty
        As `alpha` in scikit-learn's `Ridge`.
    """
    tableau = _Tableau(np.asarray(x, dtype=np.float64), targets, folds, penalty)
    search = _Search(*tableau.errors())
    while search.move is not None:
        search.moved(*tableau.toggle(search.move))
    return search.path


def quadratic_sfbs(covariances: Block, cross: Block, least: Block) -> list[Path]:
    """SFBS on the variance that least squares explains, down to the `least` sizes, for a batch of problems in step.

    Each has its features' covariance, and their covariance with the targets.
    """
    sweep = _Sweep(covariances, cross)
    searches = [_Search(*start) for start in zip(*sweep.errors(), to_host(least), strict=True)]
    while running := [at for at, search in enumerate(searches) if search.move is not None]:
        errors, toggled = sweep.toggle(np.array([search.move or 0 for search in searches]))
        for at in running:
            searches[at].moved(errors[at], toggled[at])
    return [search.path for search in searches]


class _Search:
    """The rules. It names a feature to `move` in or out, and is told the error, and the error after each next move."""

    def __init__(self, error: float, toggled: Array, least: int = 1) -> None:
        self._count = self._size = len(toggled)
        self._least, self._errors = min(least, self._count), [np.inf] * (self._count + 2)
        self._subsets = np.zeros((self._count + 1, self._count), bool)
        # Zero for a feature that is inside and infinity for the others; then the reverse.
        self._barred = np.repeat([[0], [np.inf]], self._count, axis=1)
        self._removed, self._expected = 0, np.inf
        self.move = self._next(error, toggled)

    @property
    def path(self) -> Path:
        """The best subsets so far."""
        return Path(self._subsets[self._least :], -np.array(self._errors[self._least : -1]))

    def moved(self, error: float, toggled: Array) -> None:
        """Take note of the move, and choose the next."""
        removed, barred = self.move == self._removed, self._barred
        barred[0, self.move], barred[1, self.move] = (np.inf, 0) if removed else (0, np.inf)
        self._size += -1 if removed else 1
        self.move = self._next(error, toggled)

    def _next(self, error: float, toggled: Array) -> int | None:
        size, offers = self._size, toggled + self._barred
        # The smaller of the two, so that rounding cannot offer the same move for ever.
        if _improves(reached := min(error, self._expected), self._errors[size]):
            self._subsets[size], self._errors[size] = self._barred[1], reached
        offers[1, self._removed] = np.inf
        removed, added = offers.argmin(axis=1).tolist()
        if self._count - size > 2 and _improves(offer := offers.item(1, added), min(error, self._errors[size + 1])):
            self._expected = offer
            return int(added)
        self._removed, self._expected = removed, np.inf
        return self._removed if size > self._least else None


def mlxtend_sfbs(x: Array, y: Array, folds: Folds, estimator: Any, scoring: str | None, jobs: int = 1) -> Path:
    """SFBS with any estimator and scorer, which mlxtend refits for every subset."""
    from mlxtend.feature_selection import SequentialFeatureSelector

    search = SequentialFeatureSelector(
        estimator, 1, forward=False, floating=True, scoring=scoring, cv=folds, n_jobs=jobs
    )
    search.fit(x, y)
    if search.interrupted_:  # mlxtend swallows Ctrl-C
        raise KeyboardInterrupt
    found = [search.subsets_[size] for size in sorted(search.subsets_)]
    if any(np.isnan(subset["cv_scores"]).any() for subset in found):  # and averages over failed folds
        raise ValueError(f"{estimator} could not be scored by '{scoring}' on some inner folds.")
    subsets = np.array([np.isin(np.arange(x.shape[1]), subset["feature_idx"]) for subset in found])
    return Path(subsets, np.array([subset["avg_score"] for subset in found]))


def _improves(error: float, best: float) -> bool:
    return error + 1e-11 * abs(error) < best


class _Sweep:
    """Well-conditioned covariances, swept on the features inside. The error is minus the variance explained.

    Each move is a rank-one update. They are kept as a list, since a move needs only one row of their sum. A row has
    an entry for each feature, and then one for each target.
    """

    def __init__(self, covariances: Block, cross: Block) -> None:
        xp, inverse = namespace(cross), inverted(covariances)
        self._right, self._diagonal = cross.mT @ inverse, -xp.einsum("bii->bi", inverse)
        self._start = xp.concat([-inverse, self._right.mT], axis=2)
        self._errors = -to_host((self._right * cross.mT).sum(axis=(1, 2)))
        self._updates, self._scaled, self._moves = xp.empty_like(self._start), xp.empty_like(inverse), 0
        self._xp, self._problems = xp, np.arange(len(cross))
        self._each = to_device(self._problems)

    def errors(self) -> tuple[list[float], Array]:
        """Each problem's error now, and its error if each feature were toggled."""
        change = self._xp.einsum("bti,bti->bi", self._right, self._right) / self._diagonal
        self._toggled = self._errors[:, None] - to_host(change)
        return self._errors.tolist(), self._toggled

    def toggle(self, features: Array) -> tuple[list[float], Array]:
        """Remove or add one feature in each problem, and return `errors`."""
        count = self._diagonal.shape[1]
        if self._moves == count:
            self._start, self._moves = self._start - self._scaled @ self._updates, 0
        # Plain indexing is several times faster, where it can be used.
        at = (slice(None), int(features[0])) if len(features) == 1 else (self._each, to_device(features))
        moves, inverse_pivot = self._moves, 1 / self._diagonal[at]
        update = self._start[at] - (self._scaled[at][:, None, :moves] @ self._updates[:, :moves])[:, 0]
        update[at] = self._diagonal[at] - self._xp.sign(inverse_pivot)  # the pivot of a feature inside is negative
        scaled = update[:, :count] * inverse_pivot[:, None]
        self._right -= update[:, count:, None] * scaled[:, None]
        self._diagonal -= update[:, :count] * scaled
        self._diagonal[at] = -inverse_pivot
        self._updates[:, moves], self._scaled[:, :, moves], self._moves = update, scaled, moves + 1
        self._errors = self._toggled[self._problems, features]
        return self.errors()


class _Tableau:
    """For each fold, the Gram matrix with the validation rows below it, swept on the features inside.

    The validation rows then hold the residuals, beside the direction in which each feature would move them.
    So the error after any one removal or addition can be read off, and making the move is a rank-one update.
    """

    def __init__(self, x: Array, targets: Array, folds: Folds, penalty: float) -> None:
        self.count = count = x.shape[1]
        self.inside = np.ones(count, dtype=bool)
        both = np.hstack([x, targets])
        longest = max(len(validation) for _, validation in folds)
        self._unswept = np.zeros((len(folds), count + longest, both.shape[1]))
        self._diagonal = np.arange(count)
        self._moves, self._peak = 0, np.zeros(len(folds))
        for table, (fit, validation) in zip(self._unswept, folds, strict=True):
            mean = both[fit].mean(axis=0)
            centred = both[fit] - mean
            table[:count] = (centred.T @ centred)[:count]
            table[self._diagonal, self._diagonal] += penalty + _JITTER * max(np.trace(table[:count]) / count, 1e-12)
            # Scaled so that summed squares are the mean over folds of each fold's mean error.
            weight = (len(folds) * len(validation) * targets.shape[1]) ** -0.5
            table[count : count + len(validation)] = weight * (both[validation] - mean)
        self._rebuild()

    def errors(self) -> tuple[float, Array]:
        """The error now, and the error if each feature were toggled."""
        count = self.count
        directions, residuals = self._swept[:, count:, :count], self._swept[:, count:, count:]
        steps = self._swept[:, :count, count:] / self._swept[:, self._diagonal, self._diagonal][..., None]
        lengths = np.einsum("fvj,fvj->fj", directions, directions)
        change = steps * (steps * lengths[..., None] - 2 * (directions.transpose(0, 2, 1) @ residuals))
        error = float(np.einsum("fvc,fvc->", residuals, residuals))
        return error, error + change.sum(axis=(0, 2))

    def toggle(self, feature: int) -> tuple[float, Array]:
        """Remove or add a feature, and return `errors`."""
        swept = self._swept
        pivots = swept[:, feature, feature, None].copy()
        rows, columns = swept[:, feature] / pivots, swept[:, :, feature].copy()
        for table, row, column in zip(swept, rows, columns, strict=True):
            dger(-1.0, row, column, a=table.T, overwrite_a=True)
        swept[:, feature], swept[:, :, feature] = rows, -columns / pivots
        swept[:, feature, feature] = 1 / pivots[:, 0]
        self.inside[feature] ^= True
        self._moves += 1
        # When the last collinear feature leaves, huge entries cancel and take the precision with them.
        largest = self._largest_inverse()
        self._peak = np.maximum(self._peak, largest)
        if self._moves >= _MOVES_BETWEEN_REBUILDS or (largest * _SHRINKAGE_BEFORE_REBUILD < self._peak).any():
            self._rebuild()
        return self.errors()

    def _largest_inverse(self) -> Array:
        inside = self._diagonal[self.inside]
        return self._swept[:, inside, inside].max(axis=1)

    def _rebuild(self) -> None:
        inside = np.flatnonzero(self.inside)
        self._swept = self._unswept.copy()
        for table in self._swept:
            inverse = cho_solve(cho_factor(table[np.ix_(inside, inside)], check_finite=False), np.eye(len(inside)))
            rows, columns = inverse @ table[inside], table[:, inside] @ inverse
            table -= table[:, inside] @ rows
            table[inside], table[:, inside] = rows, -columns
            table[np.ix_(inside, inside)] = inverse
        self._moves, self._peak = 0, self._largest_inverse()
