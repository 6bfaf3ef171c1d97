"""What a study asks of its data."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from staging.core.settings import Data, Group, Modality


@dataclass(frozen=True)
class Request:
    """The columns' roles, and the kinds of feature to read.

    Attributes
    ----------
    groups
        The marker groups in use.
    removed
        The covariates to regress out.
    needs
        What the task needs beyond the diagnosis, for a source that keeps it in other files.
    features
        The names that a saved model expects, which also tell which way round a matrix lies.
    score_column
        Chooses among the columns a score that selection predicts in place of the label.
    one_of_several
        Whether other cohorts may have the classes that this one lacks.
    """

    data: Data = field(default_factory=Data)
    modality: Modality = field(default_factory=Modality)
    groups: dict[str, Group] = field(default_factory=dict)
    removed: Collection[str] = ()
    needs: Collection[str] = ()
    features: Collection[str] = ()
    score_column: Callable[[list[str]], str | None] | None = None
    one_of_several: bool = False

    def with_data(self, **changes: Any) -> Request:
        """The request with some data options changed."""
        return replace(self, data=self.data.replace(**changes))
