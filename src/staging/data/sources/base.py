"""The interface of a source."""

from typing import Any, ClassVar

from staging.core.components import Component
from staging.core.errors import InputError
from staging.data.cohort import Records, Request


class Source(Component):
    """Where samples come from. Its fields are its `data.` options.

    Attributes
    ----------
    has_standard_markers
        Whether its markers have the names that `modality.default_groups` expects.
    """

    group: ClassVar[str] = "data"
    has_standard_markers: ClassVar[bool] = False

    def tables(self) -> tuple[Any, Any]:
        """The features as a DataFrame or AnnData, and a sample sheet or None. Most sources need only this."""
        raise InputError(f"{type(self).__name__} gives no plain tables. Name a sheet with data.samples.")

    def read(self, request: Request) -> Records:
        """The samples, with the features that a study asks for."""
        from staging.data.sources.table import read_table

        table, samples = self.tables()
        return read_table(request, table, samples, type(self).__name__)
