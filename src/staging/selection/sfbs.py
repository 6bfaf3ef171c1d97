"""Sequential floating backward selection from a shortlist by the F test."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from staging.core.arrays import Array, top
from staging.core.errors import InputError
from staging.core.settings import Count
from staging.core.targets import resolve
from staging.data.splits import fold_indices
from staging.selection.base import Candidates, Selection, Selector
from staging.selection.floating import Path, closed_form_sfbs, mlxtend_sfbs
from staging.selection.inner_cv import MOST_SCREENED, PENALTIES, InnerChoice
from staging.selection.ranking import class_targets

_CRITERIA = {"ridge": "ridge regression on one-hot labels", "least_squares": "least squares on the class number"}


class Sfbs(Selector):
    """SFBS in closed form or, with an `estimator` or a `scoring`, through mlxtend."""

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

    def select(self, candidates: Candidates) -> Selection:
        count = candidates.x.shape[1]
        most = min(self.max_features or self.shortlist, count)
        sizes = [most, max(most // 3, self.min_features)] if self._tuned and count > self.shortlist else [most]
        inner = candidates.cross_validate(sizes, PENALTIES if self.penalty == "auto" else (self.penalty,))
        ranked = self.shortlisted(candidates, inner)
        shortlist = ranked.columns
        if candidates.unscreened is not None and len(candidates.unscreened) <= self.shortlist:
            shortlist = np.r_[shortlist, np.setdiff1d(candidates.unscreened, shortlist)]
        path = self._path(candidates.x[:, shortlist], candidates, inner)
        columns = shortlist[path.best(self.min_features, inner.size)]
        survivors = ranked.survivors | {"shortlist": len(shortlist), "SFBS": len(columns)}
        return Selection(columns, inner, ranked.gain, path.scores, survivors)

    def shortlisted(self, candidates: Candidates, inner: InnerChoice) -> Selection:
        """The columns that SFBS starts from."""
        return Selection(top(candidates.f[0], self.shortlist))

    def describe(self, done: Mapping[str, Any]) -> str:
        criterion = self.estimator or self.scoring or _CRITERIA[self.criterion]
        tuning = " Its penalty and size limit were chosen by nested cross-validation within the training rows."
        return (
            f"Sequential floating backward selection ({criterion}, {self.folds} inner folds) chose a median of "
            f"{done['panel']:.0f} features.{tuning * (self._tuned and self.estimator is None)}"
        )

    @property
    def _tuned(self) -> bool:
        return self.criterion == "ridge" and self.penalty == "auto"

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
        penalty = inner.penalty if self.penalty != "auto" or x.shape[1] <= inner.size else inner.ranking_penalty
        return closed_form_sfbs(
            x / np.maximum(x.std(axis=0), 1e-6), class_targets(y), folds, penalty * len(folds[0][0])
        )
