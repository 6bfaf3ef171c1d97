"""No selection."""

from collections.abc import Mapping
from typing import Any, ClassVar

from staging.core.arrays import Array, top
from staging.selection.base import Candidates, Selector


class KeepAll(Selector):
    """Every feature, in order of its F statistic."""

    learns: ClassVar[bool] = False

    def select(self, candidates: Candidates) -> Array:
        return top(candidates.f[0], candidates.x.shape[1])

    def describe(self, done: Mapping[str, Any]) -> str:
        return ""
