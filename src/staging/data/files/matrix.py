"""Large numeric tables, read at one speed whichever way round they lie."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed

from staging.core.arrays import Array
from staging.core.errors import InputError
from staging.data.files.cells import MISSING_NUMBER, text_cells, typed, without_codes
from staging.data.files.file import File
from staging.data.files.frames import TYPED_SUFFIXES, Layer, read_typed, with_id_column
from staging.data.files.matrix_parser import ID_NAME, SAMPLE_ID_NAMES, Columns, MatrixParser, NonNumeric
from staging.data.files.names import find, plain
from staging.data.files.text import TextTable

_PREVIEWED_CELLS = 100_000
_NUMERIC = re.compile(r"[<>=\s+\u2212-]*[\d.,'\s]+([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Matrix:
    """Numbers, with the names and the text that go with their rows and columns."""

    values: Array
    rows: pd.DataFrame
    columns: pd.DataFrame
    rows_named: bool = True

    def transposed(self) -> Matrix:
        """The same table the other way round."""
        return Matrix(self.values.T, self.columns, self.rows)

    def without_rows(self, dropped: Array) -> Matrix:
        """The table without the rows of a mask."""
        return replace(self, values=self.values[~dropped], rows=self.rows[~dropped])


@dataclass(frozen=True)
class Preview:
    """A table's header, its first rows as they stand, and about how many `rows` it has."""

    header: list[str]
    head: Array
    rows: int

    @classmethod
    def of(cls, table: TextTable | pd.DataFrame) -> Preview:
        """A DataFrame's index counts as its first column where it names the rows."""
        if isinstance(table, pd.DataFrame):
            head = with_id_column(table.head(_PREVIEWED_CELLS // max(1, table.shape[1]) + 2).head(120))
            return cls(list(head), head.to_numpy(object, na_value=""), len(table))
        rows = [row + [""] * (table.width - len(row)) for row in table.head[table.header_at + 1 :] or [[]]]
        return cls(table.header, np.array([row[: table.width] for row in rows], dtype=object), table.line_count)

    def holds_numbers(self, column: int) -> bool:
        """Whether a column starts with numbers or gaps rather than with words."""
        cells = [str(cell) for cell in self.head[:, column]]
        words = sum(cell.lower() not in MISSING_NUMBER and not _NUMERIC.fullmatch(cell) for cell in cells)
        return 2 * words <= len(cells)


def read_matrix(
    source: File | Any,
    text: Collection[str] = (),
    missing: Collection[str] = (),
    ids: Collection[str] = (),
    known: Columns | None = None,
) -> Matrix:
    """Read a file, TextTable, DataFrame or AnnData.

    Rows and columns named in `text` describe samples, and are kept apart from the numbers. So are those named in
    `ids`, which as a first column name the rows. Where the samples' columns are `known`, no other is read as numbers.
    """
    if isinstance(source, File):
        source = read_typed(source) if source.suffix in TYPED_SUFFIXES else TextTable(source, totals=True)
    if isinstance(source, TextTable):
        return parse_matrix(source, text, missing, ids, known)
    if isinstance(source, pd.DataFrame):
        matrix = _from_frame(with_id_column(source), NonNumeric.of(text, ids), missing, known)
    else:
        layer = Layer.of(source)
        matrix = Matrix(layer.values, layer.obs, layer.var)
    if np.isinf(matrix.values).any():
        raise InputError("The table holds infinite values. Replace them with missing ones.")
    return replace(matrix, values=without_codes(matrix.values, missing))


def parse_matrix(
    table: TextTable,
    text: Collection[str] = (),
    missing: Collection[str] = (),
    ids: Collection[str] = (),
    known: Columns | None = None,
) -> Matrix:
    """Parse the rows under the header, in blocks and on all cores."""
    parser = MatrixParser(table, NonNumeric.of(text, ids), missing, known)
    values = np.empty((table.line_count, int(parser.numeric.sum())), dtype=np.float32)
    jobs = (delayed(parser.parse)(block, values[start : start + len(block)]) for start, block in parser.blocks())
    notes = np.concatenate(Parallel(min(cpu_count(), 8), prefer="threads")(jobs) or [np.empty((0, 0))])
    pa.default_memory_pool().release_unused()
    if not len(notes) or not values.shape[1]:
        raise InputError(f"{table.file.name} holds no numbers. Is it the table of values?")
    header = np.array(table.header, dtype=object)
    columns = pd.DataFrame({row[0]: np.array(row)[parser.numeric] for row in parser.text_rows}, header[parser.numeric])
    notes[notes == ""] = None
    rows = pd.DataFrame(notes, columns=header[parser.noted], dtype=object)
    return _named(values[: len(notes)], rows, columns, parser.first_is_id, known is not None)


def _named(values: Array, rows: pd.DataFrame, columns: pd.DataFrame, first_is_id: bool, of_features: bool) -> Matrix:
    rows = rows.loc[:, ~rows.columns.duplicated()]
    first = rows.columns[0] if first_is_id else None
    name = _feature_column(rows, first) if of_features else _id_column(rows, first)
    ids = [f"row{at + 1}" for at in range(len(rows))] if name is None else text_cells(rows[name]).fillna("")
    return Matrix(values, rows.set_axis(pd.Index(list(ids), dtype=object)), columns, name is not None)


def _id_column(rows: pd.DataFrame, first: str | None) -> str | None:
    """The column that names the rows. R and pandas write row numbers in an unnamed one, before the real ids."""
    if plain(first or "") not in ("", "unnamed0"):
        return first
    following = []
    if first is not None and _counts_rows(rows[first]):
        following = [name for name in rows.columns[1:2] if rows[name].is_unique and ID_NAME.fullmatch(name)]
    return find(rows, *SAMPLE_ID_NAMES, *following) or first


def _feature_column(rows: pd.DataFrame, first: str | None) -> str | None:
    """The first column, unless that numbers the rows or mostly repeats, as a chromosome does."""

    def is_distinct(name: str) -> bool:
        return 2 * rows[name].nunique() > len(rows)

    if (
        first is not None
        and is_distinct(first)
        and not (plain(first) in ("", "unnamed0") and _counts_rows(rows[first]))
    ):
        return first
    for name in filter(is_distinct, (name for name in rows if name != first)):
        has_letters = text_cells(rows[name].head(200)).dropna().str.contains("[A-Za-z]").mean() > 0.5
        if has_letters or (ID_NAME.fullmatch(name) and not _counts_rows(rows[name])):
            return name
    return first


def _counts_rows(column: pd.Series) -> bool:
    numbers = pd.to_numeric(column, errors="coerce")
    return bool(numbers.min() <= 1 and (numbers.diff().iloc[1:] == 1).all())


def _from_frame(frame: pd.DataFrame, names: NonNumeric, missing: Collection[str], known: Columns | None) -> Matrix:
    numeric = np.array([pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes])
    apart = np.array([plain(name) in names.text for name in frame.columns])
    first_is_id = names.first_is_id(frame.columns[0], not numeric[0])
    apart[0] |= first_is_id
    if known:
        apart, first_is_id = ~known.samples, bool(known.noted[0])
    for at in np.flatnonzero(~numeric & ~apart):
        frame.isetitem(at, column := typed(frame.iloc[:, at], missing, could_be_categories=False))
        numeric[at] = pd.api.types.is_numeric_dtype(column)
    numeric &= ~apart
    values = frame.loc[:, numeric].to_numpy(np.float32, na_value=np.nan)
    rows = frame.loc[:, known.noted if known else ~numeric]
    return _named(values, rows, pd.DataFrame(index=frame.columns[numeric]), first_is_id, known is not None)
