"""Ordinary tables: features with a label column, or with a sample sheet joined by id."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from staging.core.errors import InputError
from staging.core.settings import Data, Name
from staging.data.cohort import Origin, Records
from staging.data.cohort.labels import names_stages
from staging.data.cohort.request import Request
from staging.data.cohort.roles import SAMPLE_IDS, USUAL_NAMES, sheet_names
from staging.data.cohort.symbols import ENTREZ_COLUMNS, SYMBOL_COLUMNS, without_version
from staging.data.files.cells import text_cells, try_numbers
from staging.data.files.file import File
from staging.data.files.frames import TYPED_SUFFIXES, Layer, read_typed
from staging.data.files.matrix import Matrix, Preview, read_matrix
from staging.data.files.matrix_parser import Columns
from staging.data.files.names import find, plain, require
from staging.data.files.sheet import check_unique, read_sheet
from staging.data.files.text import TOTAL, TextTable
from staging.data.files.unread import check_format, check_layout
from staging.data.files.workbook import with_worksheet
from staging.data.sources.base import Source
from staging.data.sources.feature_rows import with_distinct_names, without_decoys
from staging.data.sources.long_table import read_long
from staging.data.sources.sample_columns import evident_columns, listed_columns, share_in_rows
from staging.data.sources.sample_names import match_samples, no_match
from staging.data.sources.sample_sheet import REPEATED_IDS, UNLISTED, join, read_sample_sheet, with_id_of
from staging.data.sources.tidy import is_sum

IN_MEMORY = "a table in memory"
_VISITS_OR_LONG = f"{REPEATED_IDS} If each row holds one feature, name the column of features with data.feature."
_ANNOTATION = (*SYMBOL_COLUMNS, *ENTREZ_COLUMNS, "description")


class Layout(Source):
    """The options of any source that reads a file of values, for where that file leaves a choice.

    Attributes
    ----------
    worksheet, samples_worksheet
        The worksheets of the values and of `data.samples`.
    layer
        An AnnData's layer, or `raw`.
    values
        A long table's column of values; or words of the wanted columns, where each sample has several.
    feature
        A long table's column of feature names.
    """

    worksheet: Name | None = None
    samples_worksheet: Name | None = None
    layer: Name | None = None
    values: Name | None = None
    feature: Name | None = None


class Table(Layout):
    """A file of features, with a label column or a sample sheet."""

    path: Name | None = None

    def tables(self) -> tuple[Any, Any]:
        """The file, which is parsed once the study's columns are known."""
        if not self.path:
            raise InputError("data=table needs data.path, the file of features.")
        return File.at(self.path), None

    def read(self, request: Request) -> Records:
        """The samples of the file."""
        return read_table(request, *self.tables(), type(self).__name__, self)


def read_table(
    request: Request, table: Any, samples: Any = None, name: str = IN_MEMORY, layout: Layout | None = None
) -> Records:
    """Read a file, DataFrame, AnnData or array, with labels or a sheet given here or as `data.samples`."""
    data, origin, layout = request.data, Origin(name), layout or Layout()
    if isinstance(table, File):
        origin.name = origin.read(table).name
    table, samples = _as_frames(table, samples)
    if isinstance(table, pd.DataFrame) and samples is not None and _only_values(table):
        table, samples = (frame.set_axis(frame.index.map(str)) for frame in (table, samples))
    sheet = read_sample_sheet(data, origin, samples, layout.samples_worksheet)
    if request.modality.genes:
        records = read_expression(table, sheet, request, origin, layout)
        return replace(records, markers=tuple(records.sheet))
    expected = (data.label or "label", "sample_id", *request.features)
    table, preview = _opened(table, layout, origin, expected)
    if preview and (long := _from_long(table, preview, sheet, request, origin, layout)):
        long, data = without_decoys(long, origin.notes), with_id_of(sheet, data)
        values = pd.DataFrame(long.values.astype(float), long.rows.index, long.columns.index)
        table = pd.concat([long.rows, values], axis=1).rename_axis(data.id or "sample_id")
    elif layout.values:
        raise _values_unused(layout.values)
    records = _read_markers(read_sheet(table, expected), data, origin, request.features)
    return records if sheet is None else join(records, sheet, data)


def read_expression(
    table: Any, sheet: pd.DataFrame | None, request: Request, origin: Origin, layout: Layout
) -> Records:
    """Read an expression matrix that lies either way round, or long."""
    data, notes = request.data, origin.notes
    table, preview = _opened(table, layout, origin)
    matrix = preview and _from_long(table, preview, sheet, request, origin, layout)
    known, match, unlisted = None, None, list[str]()
    if matrix:
        data = with_id_of(sheet, data)
    elif preview and sheet is None:
        known = evident_columns(preview, request, layout.values, notes)
    elif preview and (listed := listed_columns(preview, sheet, data.id, layout.values, notes)):
        known, match, unlisted = listed
    if not matrix and not known and layout.values:
        raise _values_unused(layout.values)
    matrix = matrix or _samples_by_features(table, preview, known, sheet, request, notes)
    if matrix.rows.index.has_duplicates and data.subject and find(matrix.rows, data.subject) and sheet is None:
        counted = pd.Index([f"row{number + 1}" for number in range(len(matrix.rows))], dtype=object)
        matrix = replace(matrix, rows=matrix.rows.set_axis(counted), rows_named=False)
    if sheet is not None and not (match := match or match_samples(matrix.rows.index, sheet, data.id)).ids:
        raise no_match(preview.header[1:] if preview else matrix.columns.index, matrix.rows.index, sheet, data.id)
    check_unique(matrix.rows.index, f"sample ids in {origin.name}", _VISITS_OR_LONG)
    matrix = with_distinct_names(without_decoys(matrix, notes), notes)
    records = Records(
        matrix.rows, origin, matrix, excluded=dict.fromkeys(unlisted, UNLISTED), ids_given=matrix.rows_named
    )
    return records if sheet is None else join(records, sheet, data, match)


def add_sample_sheet(records: Records, request: Request, worksheet: str | None = None) -> Records:
    """Join `data.samples`, if given, to any source."""
    sheet = read_sample_sheet(request.data, records.origin, worksheet=worksheet)
    if sheet is None:
        return records
    joined = join(records, sheet, request.data, keep_unlisted=True)
    return replace(joined, markers=tuple(dict.fromkeys([*records.markers, *joined.sheet])))


def _opened(table: Any, layout: Layout, origin: Origin, expected: Collection[str] = ()) -> tuple[Any, Preview | None]:
    """The chosen part of a table as a TextTable, a DataFrame or a Layer; and the first rows of the first two."""
    if isinstance(table, File):
        check_format(table)
        table = with_worksheet(table, layout.worksheet, "data.worksheet", origin.notes, expected)
        table = read_typed(table) if table.suffix in TYPED_SUFFIXES else TextTable(table, expected, totals=True)
    if isinstance(table, TextTable):
        check_layout(table)
    if not isinstance(table, TextTable | pd.DataFrame):
        return Layer.of(table, layout.layer, origin.notes), None
    if layout.layer:
        raise InputError(f"data.layer names a layer, but {origin.name} is no AnnData. Drop the option.")
    return table, Preview.of(table)


def _from_long(
    table: Any, preview: Preview, sheet: pd.DataFrame | None, request: Request, origin: Origin, layout: Layout
) -> Matrix | None:
    if (found := read_long(table, preview, sheet, request, layout.feature, layout.values)) is None:
        return None
    origin.notes.append(found[1])
    return found[0]


def _values_unused(values: str) -> InputError:
    return InputError(
        f"data.values names '{values}', but the table is not long and has no choice of sample columns. For a long "
        "table, also name its column of features with data.feature."
    )


def _samples_by_features(
    table: Any,
    preview: Preview | None,
    known: Columns | None,
    sheet: pd.DataFrame | None,
    request: Request,
    notes: list[str],
) -> Matrix:
    data, described = request.data, sheet_names(request)
    key = [] if sheet is None else [name for name in sheet.columns[:1] if name and not find(described, name)]
    try:
        matrix = read_matrix(table, described, data.missing, [*key, *_ANNOTATION], known)
    except InputError:
        # With no sample to go by, annotation was read as numbers. That is not the cause.
        if sheet is not None and preview and not known and not share_in_rows(preview, sheet):
            names = [str(name) for name in preview.head[:, 0]]
            if preview.rows > len(preview.header) and not match_samples(names, sheet, data.id).ids:
                raise no_match(preview.header[1:], names, sheet, data.id) from None
        raise
    if (sums := is_sum(matrix.rows.index, matrix.values, notes)).any():
        matrix = matrix.without_rows(sums)
    if known:
        return matrix.transposed()
    if not matrix.rows_named:  # the subject names the rows where each person has one
        column = find(matrix.rows, *filter(None, (data.id, data.subject)), *USUAL_NAMES["subject_id"])
        if column and (ids := text_cells(matrix.rows[column]).fillna("")).is_unique:
            matrix = replace(matrix, rows=matrix.rows.set_axis(pd.Index(list(ids), dtype=object)), rows_named=True)
    in_columns = _samples_in_columns(matrix, sheet, data, request.features)
    if in_columns is None:  # an AnnData's rows are its samples, and otherwise features are the many
        in_columns = not isinstance(table, Layer) and matrix.rows_named and len(matrix.rows) > len(matrix.columns)
    return matrix.transposed() if in_columns else matrix


def _as_frames(table: Any, samples: Any) -> tuple[Any, pd.DataFrame | None]:
    """Arrays and lists, which name nothing, are matched by position."""
    if isinstance(table, np.ndarray):
        if table.ndim != 2:
            raise InputError(f"The features must have shape (samples, features), not {table.shape}.")
        names = [f"x{column:0{len(str(table.shape[1] - 1))}d}" for column in range(table.shape[1])]
        table = pd.DataFrame(table, getattr(samples, "index", None) if hasattr(samples, "iloc") else None, names)
    if isinstance(samples, np.ndarray | list | tuple) and np.ndim(samples) == 1 and not isinstance(table, File):
        if len(samples) != len(table):
            raise InputError(f"There are {len(samples):,} labels for {len(table):,} samples.")
        samples = pd.Series(samples, table.index if isinstance(table, pd.DataFrame) else table.obs_names)
    if isinstance(samples, pd.Series):
        samples = samples.to_frame("label")
    if samples is not None and not isinstance(samples, pd.DataFrame):
        raise InputError("samples must be a DataFrame or a Series indexed by sample id, or a list of labels.")
    return table, samples


def _only_values(table: pd.DataFrame) -> bool:
    """Whether the index, even one of integers, is all that names a DataFrame's rows."""
    first = table.iloc[:, 0]
    return find(table.columns.astype(str), *SAMPLE_IDS) is None and (
        pd.api.types.is_numeric_dtype(first) or not first.is_unique
    )


def _samples_in_columns(
    matrix: Matrix, sheet: pd.DataFrame | None, data: Data, features: Collection[str]
) -> bool | None:
    """By the sheet's ids, the model's features or the label; None if nothing shows it."""
    down, across = matrix.rows.index, matrix.columns.index
    if sheet is not None:
        cells = {cell for name in sheet for cell in text_cells(sheet[name])}
        return across.isin(cells).mean() > down.isin(cells).mean()
    if features:
        in_rows, in_columns = (without_version(side).isin(without_version(features)).sum() for side in (down, across))
        if in_rows or in_columns:
            return in_rows > in_columns
    label = data.label or "label"
    if find(matrix.rows, label) or find(matrix.columns, label):
        return not find(matrix.rows, label)
    beside, above = (any(names_stages(side[name]) for name in side) for side in (matrix.rows, matrix.columns))
    return None if beside == above else above


def _read_markers(sheet: pd.DataFrame, data: Data, origin: Origin, features: Collection[str]) -> Records:
    label = data.label or "label"
    first = pd.Index(text_cells(sheet.iloc[:, 0]).fillna(""))
    if not find(sheet, label, *features) and find(first, label, *features):  # the samples lie in columns
        sums = is_sum(first, sheet.apply(lambda column: try_numbers(column)[0]).to_numpy(), origin.notes)
        sheet = sheet[~sums].set_index(sheet.columns[0]).T.rename_axis("sample_id").reset_index()
        check_unique(sheet.columns, f"feature names in {origin.name}")
    elif (sums := first.str.fullmatch(TOTAL)).any():
        origin.notes.append(f"The row '{first[sums][0]}' is no sample, and was left out.")
        sheet = sheet[~sums]
    name = _id_column(sheet, data)
    if name is None:
        return Records(sheet, origin, markers=tuple(sheet), ids_given=False)
    ids = text_cells(sheet[name])
    ids = ids.where(ids.notna(), sheet.index.to_series())
    check_unique(ids, f"sample ids in column '{name}' of {origin.name}", _VISITS_OR_LONG)
    counts_rows = name in ("", "Unnamed: 0") and ids.str.fullmatch(r"\d+").all() and not data.samples
    markers = tuple(column for column in sheet if column != name)
    return Records(
        sheet.set_axis(pd.Index(ids, dtype=object).rename(None)), origin, markers=markers, ids_given=not counts_rows
    )


def _id_column(sheet: pd.DataFrame, data: Data) -> str | None:
    if data.id and (not data.samples or find(sheet, data.id)):
        return require(sheet, data.id, "data.id")
    subject = data.subject and find(sheet, *(USUAL_NAMES["subject_id"] if data.subject == "auto" else [data.subject]))
    others = [name for name in sheet if name != subject and plain(name) != plain(data.label or "label")]
    if (usual := find(others, *SAMPLE_IDS)) is not None:
        return usual
    if subject and sheet[subject].is_unique:
        return subject
    first = sheet.iloc[:, 0]
    all_words = len(try_numbers(first)[1]) == len(first)
    return str(first.name) if first.name in others and all_words and first.is_unique and len(first) > 9 else None
