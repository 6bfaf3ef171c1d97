"""Readers: each turns the files of one kind of source into Records."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from staging.cohort import Records
from staging.settings import Settings
from staging.sources.adni import read_adni
from staging.sources.geo import read_geo
from staging.sources.simulated import read_simulated
from staging.sources.table import add_annotation, add_sample_sheet, read_table
from staging.sources.tidy import tidy

__all__ = ["read_records"]


def read_records(settings: Settings, table: Any = None, samples: Any = None, features: Collection[str] = ()) -> Records:
    """Read the source that the settings name, or a table in memory.

    `features`, the names that a saved model expects, tell which way round a matrix lies.
    """
    data = settings.data
    if table is not None or data.kind == "table":
        records = read_table(settings, table, samples, features)
    else:
        records = {"adni": read_adni, "geo": read_geo, "simulated": read_simulated}[data.kind](settings)
        records = add_sample_sheet(records, settings)
    records.origin.tissue = data.tissue or records.origin.tissue
    if records.genes and data.annotation:
        records = replace(records, genes=add_annotation(records.genes, data.annotation, records.origin))
    # A saved model names its features, so nothing has to be guessed about them.
    return tidy(records, data.but(keep=(*data.keep, *features)), required=not features)
