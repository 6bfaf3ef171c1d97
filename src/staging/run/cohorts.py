"""Reading and checking each of several cohorts by itself, before they are joined."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from staging.core import config
from staging.core.errors import InputError
from staging.core.settings import Data
from staging.core.targets import TARGET, resolve
from staging.data import checks, several
from staging.data.cohort import Request
from staging.data.cohort.roles import label_column
from staging.data.sources import Source, read_records
from staging.data.tasks import Task

# Classes are chosen once the cohorts are joined, since one cohort may lack some.
_OF_THE_WHOLE = ("name", "target", "cohort", "cohorts", "classes", "exclude_classes")


def inspect_cohorts(
    source: Source, request: Request, task: Task, table: Any, samples: Any, config_dir: str | None
) -> checks.Inspection:
    """With `data.cohorts`, any `table` and `samples` in memory are dicts by cohort."""
    data, inspected, scales = request.data, {}, {}
    if data.cohort and data.cohorts:
        raise InputError("Give either data.cohorts, for several sources, or data.cohort, for a column of one table.")
    parts = {}
    if data.cohort:  # named as technical, so that a table of genes does not take it for one
        whole = request.with_data(technical=(*data.technical, data.cohort))
        records = read_records(source, whole, table, samples)
        parts = several.split_by(records, data.cohort)
        data = data.replace(label=label_column(records.sheet, data.label)) if task.reads_classes else data
    several.check_count(names := list(parts or data.cohorts))
    for name in names:
        with _naming(name):
            own = replace(request, data=_own_options(data, name, config_dir), one_of_several=True)
            records = parts.get(name) or read_records(
                Source.build(own.data), own, (table or {}).get(name), (samples or {}).get(name)
            )
            inspected[name], scales[name] = checks.inspect(records, own, task), own.data.scale
    return several.joined(inspected, scales, data, task.reads_classes)


def _own_options(data: Data, name: str, config_dir: str | None) -> Data:
    """The study's data options, under any of the cohort's own."""
    own = data.cohorts.get(name, {})
    kind = own.get("_name_") or next((kind for key, kind in config.IMPLIED_SOURCES.items() if key in own), "table")
    choice = config.choice("data", kind, config_dir).as_mapping()
    fields = {*resolve(own.get(TARGET, choice[TARGET])).model_fields, *Data.model_fields} - set(_OF_THE_WHOLE)
    # The column that names the cohorts is no batch or site within one.
    shared = {
        key: value for key, value in data.as_mapping().items() if key in fields and value not in (None, data.cohort)
    }
    turned_off = {key: None for key in ("subject", "batch", "site") if getattr(data, key) is None}
    return config.validated(Data, choice | shared | turned_off | own, f"data.cohorts.{name}")


@contextmanager
def _naming(cohort: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the cohort '{cohort}': {error}") from None
