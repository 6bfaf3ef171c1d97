"""ANOVA, then the lasso (Liu et al. 2016)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import fdtrc
from sklearn.linear_model import LassoCV, lasso_path

from staging.core.arrays import Array, top
from staging.core.errors import InputError
from staging.core.settings import Count, Name, Share
from staging.data.files.names import find, require
from staging.data.splits import fold_indices
from staging.selection.base import Candidates, Selection, Selector

_ADAS_COG = ("ADAS13", "ADAS11", "ADAS_cog", "ADAS")
_SOLVER = {"tol": 1e-3, "max_iter": 10_000}


class AnovaLasso(Selector):
    """A step that keeps nothing passes on its best column, and is counted as zero."""

    max_missing: float = Field(default=0.2, ge=0, le=1)
    anova_p: Share = 0.05
    lasso_target: Name | None = "auto"
    max_features: Count | None = 100

    @property
    def missing_allowed(self) -> float:
        return self.max_missing

    def score_column(self, columns: list[str]) -> str | None:
        if self.lasso_target == "auto":
            return find(columns, *_ADAS_COG)
        return self.lasso_target and require(columns, self.lasso_target, "selection.lasso_target")

    def select(self, candidates: Candidates) -> Selection:
        y, f = candidates.y, candidates.f[0]
        differing = int((fdtrc(y.max(), len(y) - y.max() - 1, f) <= self.anova_p).sum())
        columns = top(f, max(differing, 1))
        target = y.astype(float) if candidates.score is None else candidates.score
        known = ~np.isnan(target)
        if len(np.unique(candidates.fold[known])) < 2 or not np.ptp(target[known]):
            raise InputError(f"selection.lasso_target={self.lasso_target} is missing or constant in the training rows.")
        size = np.abs(_lasso_weights(candidates.x[known][:, columns], target[known], candidates.fold[known]))
        kept = int((size > 0).sum())
        inner = candidates.cross_validate(self.max_features or len(f))
        chosen = columns[top(size, min(max(kept, 1), self.max_features or len(size)))]
        return Selection(chosen, inner, survivors={"ANOVA": differing, "lasso": kept})

    def describe(self, done: Mapping[str, Any]) -> str:
        score = "ADAS-cog" if self.lasso_target == "auto" else self.lasso_target
        return (
            f"Markers missing in over {self.max_missing:.0%} of training rows were dropped, those with an ANOVA p of "
            f"at most {self.anova_p:g} kept, and a cross-validated lasso against "
            f"{score if done['on_score'] else 'the label'} chose a median of {done['panel']:.0f} features."
        )


def _lasso_weights(x: Array, target: Array, fold: Array) -> Array:
    x = x.astype(float)
    x = x / np.maximum(x.std(axis=0), 1e-6)
    alphas, weights, _ = lasso_path(x - x.mean(axis=0), target - target.mean(), eps=0.02, alphas=30, **_SOLVER)
    search = LassoCV(alphas=alphas, cv=fold_indices(fold), **_SOLVER).fit(x, target)
    return weights[:, (search.mse_path_ @ np.unique(fold, return_counts=True)[1]).argmin()]
