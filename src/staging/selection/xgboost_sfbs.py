"""The default selection: an F-test screen, ranking by XGBoost and ridge, then SFBS."""

from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from staging.core.arrays import Array, derive_seed, top
from staging.core.settings import Count, as_list
from staging.selection.base import Candidates, Selection
from staging.selection.ranking import MOST_SCREENED, Trees, class_targets, ridge_elimination, xgboost_gain
from staging.selection.sfbs import Sfbs


class XgboostSfbs(Sfbs):
    """SFBS from a shortlist that the rankers fill in turn."""

    screen: Count | None = MOST_SCREENED
    rankers: Annotated[tuple[Literal["xgboost", "ridge"], ...], BeforeValidator(as_list)] = Field(
        default=("xgboost", "ridge"), min_length=1
    )
    trees: Trees = Trees()

    @property
    def screened(self) -> int | None:
        return self.screen and max(self.screen, MOST_SCREENED)

    def shortlisted(self, candidates: Candidates, penalty: float, blend: Array | None = None) -> Selection:
        f, y = candidates.f[0], candidates.y
        if len(f) <= self.shortlist:
            return super().shortlisted(candidates, penalty)
        screened = top(f, self.screen or len(f))
        gain, rankings = None, []
        if "xgboost" in self.rankers:
            gain = np.zeros(len(f))
            seed = derive_seed(candidates.seed, "xgboost")
            gain[screened] = found = xgboost_gain(candidates.x[:, screened], y, self.trees, seed)
            rankings.append(screened[top(found, int((found > 0).sum()))])  # never padded with zero-gain columns
        if "ridge" in self.rankers and blend is not None:
            rankings.append(blend[np.isin(blend, screened)])
        elif "ridge" in self.rankers:
            kept = ridge_elimination(candidates.standardised(screened), class_targets(y), penalty, self.shortlist)
            rankings.append(screened[kept])
        in_turn = [column for column in dict.fromkeys(chain(*zip_longest(*rankings))) if column is not None]
        # Trees that found no split at all leave the best column of the screen.
        shortlist = np.array(in_turn[: self.shortlist] or screened[:1])
        return Selection(shortlist, gain=gain, survivors={"screen": len(screened)})

    def describe(self, done: Mapping[str, Any]) -> str:
        if "screen" not in done:
            return super().describe(done)
        screen = f"the {done['screen']:,.0f} features with the highest F statistic" if self.screen else "all features"
        names = {
            "xgboost": f"XGBoost gain ({self.trees.rounds} rounds, depth {self.trees.depth})",
            "ridge": "their ridge weights" if self._blends else "recursive ridge elimination",
        }
        rankers = " and by ".join(names[name] for name in self.rankers)
        return (
            f"Within each training set, {screen} were ranked by {rankers}, "
            f"and up to {self.shortlist} shortlisted. {super().describe(done)}"
        )
