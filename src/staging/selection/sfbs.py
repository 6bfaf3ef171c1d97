"""Sequential floating backward selection from a shortlist by the F test."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from staging.core.arrays import Array, take, top
from staging.core.errors import InputError
from staging.core.settings import Count
from staging.core.targets import resolve
from staging.data.splits import fold_indices
from staging.selection.base import PANEL_SIZES, Candidates, Selection, Selector
from staging.selection.distil import Distillation
from staging.selection.floating import Path, closed_form_sfbs, mlxtend_sfbs
from staging.selection.inner_cv import LEAST_RANKING_PENALTY, PENALTIES, InnerChoice
from staging.selection.ranking import MOST_SCREENED, class_targets
from staging.selection.ridge_blend import Ridges, blend_shares, cross_fitted

_CRITERIA = {"ridge": "ridge regression on one-hot labels", "least_squares": "least squares on the class number"}
# The inner folds only calibrate, so they start SFBS from fewer features: twice the panel and this many more.
_INNER_SPARES = 20
# For models that take a penalty from the selection, by the panel's size: little for one marker, much for a hundred.
_PENALTY_A_FEATURE_A_ROW = 5.0


class Sfbs(Selector):
    """By default SFBS matches a blend of ridge regressions. With any other criterion or penalty, it fits the labels.

    That is in closed form or, with an `estimator` or a `scoring`, through mlxtend.
    """

    shortlist: int = Field(default=300, ge=1, le=2000)
    criterion: Literal["ridge", "least_squares"] = "ridge"
    penalty: Annotated[float, Field(gt=0)] | Literal["auto"] = "auto"
    estimator: Any = None
    scoring: str | None = None
    min_features: Count = 1
    max_features: Count | None = 100

    @property
    def screened(self) -> int | None:
        return MOST_SCREENED

    @property
    def batches_products(self) -> bool:
        return self._blends and self.screened is not None

    @property
    def most_chosen(self) -> int:
        return self.max_features or self.shortlist

    def select(self, candidates: Candidates) -> Selection:
        most = min(self.most_chosen, candidates.x.shape[1])
        return self._match_blend(candidates, most) if self._blends else self._fit_labels(candidates, most)

    def shortlisted(self, candidates: Candidates, penalty: float, blend: Array | None = None) -> Selection:
        """The columns that SFBS starts from. `blend` ranks them by their weight in the blend, if there is one."""
        return Selection(top(candidates.f[0], self.shortlist))

    def describe(self, done: Mapping[str, Any]) -> str:
        if self._blends:
            return (
                f"Ridge regressions on the best 1 to {MOST_SCREENED:,} features were averaged by their likelihood in "
                f"{self.folds}-fold cross-validation within the training rows. Sequential floating backward selection "
                f"then found the smallest panel that reproduced that score, with a median size of {done['panel']:.0f}."
            )
        criterion = self.estimator or self.scoring or _CRITERIA[self.criterion]
        return (
            f"Sequential floating backward selection ({criterion}, {self.folds} inner folds) chose a median of "
            f"{done['panel']:.0f} features."
        )

    @property
    def _blends(self) -> bool:
        return self.criterion == "ridge" and self.penalty == "auto" and self.estimator is None and not self.scoring

    def _match_blend(self, candidates: Candidates, most: int) -> Selection:
        x, y = candidates.standardised(), candidates.y
        fits, unseen = cross_fitted(x, y, candidates.fold, candidates.f)
        shares = blend_shares(unseen, y)
        weights, *inner_weights = (fit.blended(shares, x.shape[1]) for fit in fits)
        ranked = self.shortlisted(candidates, LEAST_RANKING_PENALTY, _heaviest(weights, self.shortlist))
        [problem] = Distillation.each([(x, weights, self._with_unscreened(ranked.columns, candidates))])
        size = problem.sufficient_size(self.min_features, most)
        scores = _unseen_scores(x, candidates.fold, fits[1:], inner_weights, size)
        inner = candidates.calibrated(_PENALTY_A_FEATURE_A_ROW * size / len(y), scores)
        sizes = [size, *(other for other in PANEL_SIZES if other <= len(problem.shortlist))]
        chosen, *by_size = (candidates.linear_panel(*problem.panel(count), inner) for count in sizes)
        survivors = ranked.survivors | {"shortlist": len(problem.shortlist), "SFBS": size}
        curve = problem.path.scores
        return Selection(chosen.columns, inner, ranked.gain, curve, survivors, chosen.score, tuple(by_size))

    def _fit_labels(self, candidates: Candidates, most: int) -> Selection:
        inner = candidates.cross_validate(most, PENALTIES if self.penalty == "auto" else (self.penalty,))
        ranked = self.shortlisted(candidates, max(inner.penalty, LEAST_RANKING_PENALTY))
        shortlist = self._with_unscreened(ranked.columns, candidates)
        path = self._path(candidates.x[:, shortlist], candidates, inner)
        columns = shortlist[path.best(self.min_features, most)]
        survivors = ranked.survivors | {"shortlist": len(shortlist), "SFBS": len(columns)}
        return Selection(columns, inner, ranked.gain, path.scores, survivors)

    def _with_unscreened(self, shortlist: Array, candidates: Candidates) -> Array:
        if candidates.unscreened is None or len(candidates.unscreened) > self.shortlist:
            return shortlist
        return np.r_[shortlist, np.setdiff1d(candidates.unscreened, shortlist)]

    def _path(self, x: Array, candidates: Candidates, inner: InnerChoice) -> Path:
        y, folds = candidates.y, fold_indices(candidates.fold)
        if self.estimator is not None or self.scoring:
            named = "sklearn.linear_model.LinearRegression" if self.estimator is None else self.estimator
            try:
                estimator = found() if isinstance(found := resolve(named), type) else found
                return mlxtend_sfbs(x, y, folds, estimator, self.scoring)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"selection.estimator={named} with selection.scoring={self.scoring} fails: {error}"
                ) from None
        if self.criterion == "least_squares":
            return closed_form_sfbs(x, y[:, None].astype(float), folds)
        return closed_form_sfbs(
            x / np.maximum(x.std(axis=0), 1e-6), class_targets(y), folds, inner.penalty * len(folds[0][0])
        )


def _unseen_scores(x: Array, fold: Array, fits: list[Ridges], weights: list[Array], size: int) -> Array:
    """Each row's scores by the panel that was cut from the blend of the inner fit that left it out."""
    folds, scores = fold_indices(fold), np.zeros((len(x), weights[0].shape[1]))
    known = (
        (take(x, rows, fit.columns), own[fit.columns], _heaviest(own[fit.columns], 2 * size + _INNER_SPARES))
        for (rows, _), fit, own in zip(folds, fits, weights, strict=True)
    )
    for (_, validation), fit, problem in zip(folds, fits, Distillation.each(known, size), strict=True):
        at, found = problem.panel(size)
        scores[validation] = (take(x, validation, fit.columns[at]) - fit.mean[at]) @ found
    return scores


def _heaviest(weights: Array, count: int) -> Array:
    return top((weights**2).sum(axis=1), count)
