"""Choosing a panel from training rows, by any of the selection methods."""

from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pkgutil import resolve_name

import numpy as np
from scipy.stats import f as f_distribution

from staging.arrays import Array, derive_seed, generator, top
from staging.errors import InputError
from staging.selection.ranking import class_targets, f_statistics, ridge_elimination, xgboost_gain
from staging.selection.rehearsal import PENALTIES, Rehearsal, rehearse
from staging.selection.sfbs import Path, closed_form_sfbs, mlxtend_sfbs
from staging.settings import Selection
from staging.splits import deal, fold_indices

# With fewer rows than this for each candidate, selection flatters the training rows enough to matter.
_ROWS_A_CANDIDATE = 4


@dataclass(frozen=True)
class Panel:
    """The chosen columns, most useful first, and how they were arrived at.

    Attributes
    ----------
    penalty, sharpness
        From the rehearsal. `sharpness` is None where the training rows are a fair guide to confidence.
    gain
        XGBoost's share of gain for every candidate column.
    curve
        SFBS's inner score at each size from one up. It is optimistic, and never a measure of performance.
    survivors
        How many columns were left after each step.
    """

    columns: Array
    penalty: float
    sharpness: float | None = None
    gain: Array | None = None
    curve: Array | None = None
    survivors: dict[str, int] = field(default_factory=dict)


def inner_folds(y: Array, people: Array, settings: Selection, seed: int) -> Array:
    """The fold of each training row, for SFBS, the lasso and the rehearsal."""
    return deal(y, people, settings.folds, generator(seed, "inner"))


def choose_panel(
    x: Array,
    y: Array,
    fold: Array,
    settings: Selection,
    seed: int,
    *,
    unscreened: Array | None = None,
    score: Array | None = None,
    device: str = "cpu",
) -> Panel:
    """Select columns of `x`, which holds training rows only.

    Parameters
    ----------
    unscreened
        Columns that go to the shortlist whatever their rank.
    score
        The lasso's target, such as ADAS-cog; the label where None.
    """
    f = f_statistics(x, y, fold)
    count = x.shape[1]
    if settings.method in ("none", "fixed"):
        return Panel(top(f[0], count), rehearse(x, y, fold, f[1:], [count]).penalty)
    most = min(settings.max_features or settings.shortlist, count)
    flattered = _ROWS_A_CANDIDATE * count > len(y)
    tuned = settings.method != "anova_lasso" and settings.criterion == "ridge" and settings.penalty == "auto"
    sizes = [most, max(most // 3, settings.min_features)] if tuned and count > settings.shortlist else [most]
    rehearsal = rehearse(x, y, fold, f[1:], sizes, PENALTIES if settings.penalty == "auto" else (settings.penalty,))
    sharpness = rehearsal.sharpness if flattered else None
    if settings.method == "anova_lasso":
        columns, survivors = _anova_lasso(x, y, f[0], fold, score, settings)
        return Panel(columns, rehearsal.penalty, sharpness, survivors=survivors)
    shortlist, gain, survivors = _shortlist(x, y, f[0], settings, rehearsal, derive_seed(seed, "xgboost"), device)
    if unscreened is not None:
        shortlist = np.r_[shortlist, np.setdiff1d(unscreened, shortlist)]
    path = _sfbs(x[:, shortlist], y, fold, settings, rehearsal)
    columns = shortlist[path.best(settings.min_features, rehearsal.size)]
    survivors |= {"shortlist": len(shortlist), "SFBS": len(columns)}
    return Panel(columns, rehearsal.penalty, sharpness, gain, path.scores, survivors)


def _shortlist(
    x: Array, y: Array, f: Array, settings: Selection, rehearsal: Rehearsal, seed: int, device: str
) -> tuple[Array, Array | None, dict[str, int]]:
    if x.shape[1] <= settings.shortlist or settings.method == "sfbs":
        return top(f, settings.shortlist), None, {}
    screened = top(f, settings.screen or len(f))
    x = x[:, screened]
    gain, rankings = None, []
    if "xgboost" in settings.rankers:
        gain = np.zeros(len(f))
        gain[screened] = found = xgboost_gain(x, y, settings.trees, seed, device)
        rankings.append(top(found, int((found > 0).sum())))  # never padded with zero-gain columns
    if "ridge" in settings.rankers:
        x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-6)
        rankings += ridge_elimination(x, class_targets(y), rehearsal.ranking_penalty, [settings.shortlist])
    in_turn = [column for column in dict.fromkeys(chain(*zip_longest(*rankings))) if column is not None]
    # Trees that found no split at all leave the best column of the screen.
    return screened[in_turn[: settings.shortlist] or [0]], gain, {"screen": len(screened)}


def _sfbs(x: Array, y: Array, fold: Array, settings: Selection, rehearsal: Rehearsal) -> Path:
    folds = fold_indices(fold)
    if settings.estimator or settings.scoring:
        name = settings.estimator or "sklearn.linear_model.LinearRegression"
        try:
            return mlxtend_sfbs(x, y, folds, resolve_name(name)(), settings.scoring)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"selection.estimator={name} with selection.scoring={settings.scoring} fails: {error}"
            ) from None
    if settings.criterion == "least_squares":
        return closed_form_sfbs(x, y[:, None].astype(float), folds)
    penalty = (
        rehearsal.penalty if settings.penalty != "auto" or x.shape[1] <= rehearsal.size else rehearsal.ranking_penalty
    )
    return closed_form_sfbs(x / np.maximum(x.std(axis=0), 1e-6), class_targets(y), folds, penalty * len(folds[0][0]))


def _anova_lasso(
    x: Array, y: Array, f: Array, fold: Array, score: Array | None, settings: Selection
) -> tuple[Array, dict[str, int]]:
    """Liu et al. 2016. A step that keeps nothing passes on its best column, and is counted as zero."""
    from sklearn.linear_model import lasso_path

    classes = y.max() + 1
    differing = int((f_distribution.sf(f, classes - 1, len(y) - classes) <= settings.anova_p).sum())
    columns = top(f, max(differing, 1))
    target = y.astype(float) if score is None else score
    known = ~np.isnan(target)
    if len(np.unique(fold[known])) < 2 or not np.ptp(target[known]):
        raise InputError(f"selection.lasso_target={settings.lasso_target} is missing or constant in the training rows.")
    x, target = x[known][:, columns].astype(float), target[known]
    x = x / np.maximum(x.std(axis=0), 1e-6)

    def path(rows: Array, alphas: Array | int) -> tuple[Array, Array]:
        centred, response = x[rows] - x[rows].mean(axis=0), target[rows] - target[rows].mean()
        return lasso_path(centred, response, eps=0.02, alphas=alphas, tol=1e-3, max_iter=10_000)[:2]

    alphas, weights = path(np.arange(len(x)), 30)
    errors = np.zeros(len(alphas))
    for fit, validation in fold_indices(fold[known]):
        predicted = (x[validation] - x[fit].mean(axis=0)) @ path(fit, alphas)[1] + target[fit].mean()
        errors += ((predicted - target[validation, None]) ** 2).sum(axis=0)
    size = np.abs(weights[:, errors.argmin()])
    kept = int((size > 0).sum())
    most = min(max(kept, 1), settings.max_features or len(size))
    return columns[top(size, most)], {"ANOVA": differing, "lasso": kept}
