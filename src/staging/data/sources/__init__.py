"""Readers: each turns the files of one kind of source into Records."""

from dataclasses import replace
from typing import Any

from staging.data.cohort import Records, Request
from staging.data.sources.annotation import add_annotation
from staging.data.sources.base import Source
from staging.data.sources.table import Layout, read_table
from staging.data.sources.tidy import tidy

__all__ = ["Source", "read_records"]


def read_records(source: Source, request: Request, table: Any = None, samples: Any = None) -> Records:
    """Read a source, with any `table` or `samples` in memory taking the place of its own."""
    data = request.data
    if table is None and samples is not None:
        table = source.tables()[0]
    layout = source if isinstance(source, Layout) else None
    records = source.read(request) if table is None else read_table(request, table, samples, layout=layout)
    records.origin.tissue = data.tissue or records.origin.tissue
    if records.genes and data.annotation:
        records = replace(records, genes=add_annotation(records.genes, data.annotation, records.origin))
    # A saved model names its features, so nothing has to be guessed about them.
    return tidy(records, data.replace(keep=(*data.keep, *request.features)), required=not request.features)
