"""The one marker that separates the classes best."""

from typing import ClassVar

import numpy as np

from staging.core.arrays import top
from staging.core.statistics import ranks
from staging.selection.base import Candidates, Selection, Selector
from staging.selection.ranking import f_statistics


class BestSingle(Selector):
    """By the Kruskal-Wallis statistic, which for two classes ranks markers as their AUC does."""

    learns: ClassVar[bool] = False  # one of a few markers flatters the rows too little to matter

    def select(self, candidates: Candidates) -> Selection:
        best = top(f_statistics(ranks(candidates.x), candidates.y, candidates.fold)[0], 1)
        return Selection(best, candidates.calibrated(1.0, np.zeros((len(candidates.y), candidates.y.max() + 1))))
