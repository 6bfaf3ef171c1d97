"""Sequential floating backward selection (Pudil et al. 1994), with mlxtend's rules for floating."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dger

from staging.core.arrays import Array

Folds = list[tuple[Array, Array]]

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
    return _search(_Tableau(np.asarray(x, dtype=np.float64), targets, folds, penalty))


def quadratic_sfbs(covariance: Array, cross: Array) -> Path:
    """SFBS on the variance that least squares explains, from the features' covariance and that with the targets."""
    return _search(_Sweep(covariance, cross))


def _search(tableau: "_Tableau | _Sweep") -> Path:
    count = len(tableau.inside)
    subsets, errors = np.zeros((count + 1, count), dtype=bool), np.full(count + 1, np.inf)

    def record(size: int, error: float) -> None:
        if _improves(error, errors[size]):
            subsets[size], errors[size] = tableau.inside, error

    size = count
    error, toggled = tableau.errors()
    record(size, error)
    while size > 1:
        removed = int(np.where(tableau.inside, toggled, np.inf).argmin())
        error, toggled = tableau.toggle(removed)
        record(size := size - 1, error)
        while count - size > 2:
            candidates = np.where(tableau.inside, np.inf, toggled)
            candidates[removed] = np.inf
            added = int(candidates.argmin())
            if not _improves(candidates[added], min(error, errors[size + 1])):
                break
            expected = candidates[added]
            error, toggled = tableau.toggle(added)
            # The smaller of the two, so that rounding cannot offer the same move for ever.
            record(size := size + 1, min(error, expected))
    return Path(subsets[1:], -errors[1:])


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
    return bool(error + 1e-11 * abs(error) < best)


class _Sweep:
    """A well-conditioned covariance, swept on the features inside. Its error is minus the variance explained."""

    def __init__(self, covariance: Array, cross: Array) -> None:
        self.inside = np.ones(len(cross), dtype=bool)
        inverse = cho_solve(cho_factor(covariance), np.eye(len(cross)))
        self._swept, self._right = np.asfortranarray(-inverse), inverse @ cross
        self._error = -float((self._right * cross).sum())

    def errors(self) -> tuple[float, Array]:
        """The error now, and the error if each feature were toggled."""
        return self._error, self._error - np.einsum("jc,jc->j", self._right, self._right) / self._swept.diagonal()

    def toggle(self, feature: int) -> tuple[float, Array]:
        """Remove or add a feature, and return `errors`."""
        swept, column, right = self._swept, self._swept[:, feature].copy(), self._right[feature].copy()
        pivot, sign = column[feature], -1 if self.inside[feature] else 1
        self._error -= float(right @ right) / pivot
        dger(-1 / pivot, column, column, a=swept, overwrite_a=True)
        self._right -= column[:, None] * (right / pivot)
        swept[feature] = swept[:, feature] = sign * column / pivot
        swept[feature, feature], self._right[feature] = -1 / pivot, sign * right / pivot
        self.inside[feature] ^= True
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
