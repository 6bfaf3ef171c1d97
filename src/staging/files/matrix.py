"""Large numeric tables, read at one speed whichever way round they lie."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from joblib import Parallel, cpu_count, delayed

from staging.arrays import Array
from staging.errors import InputError
from staging.files.cells import decimal_points, parse_numbers, text_cells, typed, uses_decimal_comma
from staging.files.file import File
from staging.files.frames import TYPED_SUFFIXES, dense_values, read_typed, with_id_column
from staging.files.names import find, plain
from staging.files.text import TextTable

_BLOCK_CHARACTERS = 2_000_000
_SAMPLE_ID_NAMES = ("sample_id", "sample", "id")
_ID_NAME = re.compile(r"(?i)|unnamed: 0|(sample|probe|probe.?set|gene|entrez.*)(.?id)?|(.*[ ._])?id(.ref)?")


@dataclass(frozen=True)
class Matrix:
    """Numbers, with the names and the text that go with their rows and columns."""

    values: Array
    rows: pd.DataFrame
    columns: pd.DataFrame
    rows_named: bool = True

    def transposed(self) -> "Matrix":
        """The same table the other way round."""
        return Matrix(self.values.T, self.columns, self.rows)


def read_matrix(
    source: File | Any, text: Collection[str] = (), missing: Collection[str] = (), ids: Collection[str] = ()
) -> Matrix:
    """Read a file, DataFrame or AnnData.

    Rows and columns named in `text` describe samples, and are kept apart from the numbers. So are those named in
    `ids`, which as a first column name the rows.
    """
    if isinstance(source, File) and source.suffix not in TYPED_SUFFIXES:
        return parse_matrix(TextTable(source), text, missing, ids)
    if isinstance(source, File):
        source = read_typed(source)
    if isinstance(source, pd.DataFrame):
        matrix = _from_frame(with_id_column(source), _Names.of(text, ids), missing)
    else:
        matrix = Matrix(dense_values(source), source.obs.copy(), source.var.copy())
    if np.isinf(matrix.values).any():
        raise InputError("The table holds infinite values. Replace them with missing ones.")
    return matrix


def parse_matrix(
    table: TextTable, text: Collection[str] = (), missing: Collection[str] = (), ids: Collection[str] = ()
) -> Matrix:
    """Parse the rows under the header, in blocks and on all cores."""
    parser = _Parser(table, _Names.of(text, ids), missing)
    values = np.empty((table.line_count, int(parser.numeric.sum())), dtype=np.float32)
    jobs = (delayed(parser.parse)(block, values[start : start + len(block)]) for start, block in parser.blocks())
    notes = np.concatenate(Parallel(min(cpu_count(), 8), prefer="threads")(jobs) or [np.empty((0, 0))])
    pa.default_memory_pool().release_unused()
    if not len(notes) or not values.shape[1]:
        raise InputError(f"{table.file.name} holds no numbers. Is it the table of values?")
    header = np.array(table.header, dtype=object)
    columns = pd.DataFrame({row[0]: np.array(row)[parser.numeric] for row in parser.text_rows}, header[parser.numeric])
    notes[notes == ""] = None
    rows = pd.DataFrame(notes, columns=header[~parser.numeric], dtype=object)
    return _named(values[: len(notes)], rows, columns, parser.first_is_id)


@dataclass(frozen=True)
class _Names:
    """The plain names of what is kept apart from the numbers, and of those that are ids."""

    text: set[str]
    ids: set[str]

    @classmethod
    def of(cls, text: Collection[str], ids: Collection[str]) -> "_Names":
        plain_ids = set(map(plain, (*ids, *_SAMPLE_ID_NAMES)))
        return cls(set(map(plain, text)) | plain_ids, plain_ids)

    def first_is_id(self, name: str, holds_words: object) -> bool:
        """Whether a first column names the rows. One that describes samples, such as the label, may repeat."""
        return plain(name) in self.ids or (
            plain(name) not in self.text and bool(holds_words or _ID_NAME.fullmatch(name))
        )


def _named(values: Array, rows: pd.DataFrame, columns: pd.DataFrame, first_is_id: bool) -> Matrix:
    rows = rows.loc[:, ~rows.columns.duplicated()]
    first = rows.columns[0] if first_is_id else None
    id_column = first
    if plain(first or "") in ("", "unnamed0"):
        # R and pandas write row numbers in an unnamed first column, before the real ids.
        numbers = None if first is None else pd.to_numeric(rows[first], errors="coerce")
        counting = numbers is not None and numbers.min() <= 1 and (numbers.diff().iloc[1:] == 1).all()
        following = [
            name for name in rows.columns[1:2] if counting and rows[name].is_unique and _ID_NAME.fullmatch(name)
        ]
        id_column = find(rows, *_SAMPLE_ID_NAMES, *following) or first
    ids = [f"row{at + 1}" for at in range(len(rows))] if id_column is None else text_cells(rows[id_column]).fillna("")
    return Matrix(values, rows.set_axis(pd.Index(list(ids), dtype=object)), columns, id_column is not None)


def _from_frame(frame: pd.DataFrame, names: _Names, missing: Collection[str]) -> Matrix:
    numeric = np.array([pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes])
    apart = np.array([plain(name) in names.text for name in frame.columns])
    first_is_id = names.first_is_id(frame.columns[0], not numeric[0])
    apart[0] |= first_is_id
    for at in np.flatnonzero(~numeric & ~apart):
        frame.isetitem(at, column := typed(frame.iloc[:, at], missing))
        numeric[at] = pd.api.types.is_numeric_dtype(column)
    numeric &= ~apart
    values = frame.loc[:, numeric].to_numpy(np.float32, na_value=np.nan)
    return _named(values, frame.loc[:, ~numeric], pd.DataFrame(index=frame.columns[numeric]), first_is_id)


class _Parser:
    """Splits blocks of lines with Arrow, which takes no longer for wide rows than for narrow ones."""

    def __init__(self, table: TextTable, names: _Names, missing: Collection[str]) -> None:
        self.table, self.missing = table, missing
        self.text_rows: list[list[str]] = []
        head = [table.fit_width(row) for row in table.head[table.header_at + 1 :]] or [table.header]
        grid = np.array(head, dtype=object)
        sample = [cell for cell in grid[:, :200].ravel() if isinstance(cell, str)]
        self.decimal_comma = uses_decimal_comma(sample, table.delimiter, table.file.name)
        numbers, stray = self._numbers(pa.array(grid.ravel(), pa.large_string()))
        words = np.zeros(grid.shape, dtype=bool)
        words.flat[stray] = True
        known = ~np.isnan(numbers.reshape(grid.shape))
        named = np.array([plain(name) in names.text for name in table.header])
        self.first_is_id = names.first_is_id(table.header[0], words[:, 0].mean() > 0.5)
        wordy = words[:, 1:].mean(axis=1) > 0.9 if table.width > 1 else np.zeros(len(grid), dtype=bool)
        self._text_row_names = names.text | {plain(name) for name in grid[wordy, 0]} if self.first_is_id else set()
        self.numeric = (words[~wordy].sum(axis=0) <= known[~wordy].sum(axis=0)) & ~named
        self.numeric[0] &= not self.first_is_id
        # A first row of ids (ADNI) may stand in for the header; other unnamed columns are padding.
        if any(table.header[3:]):
            self.numeric &= np.array([bool(name) for name in table.header])
        else:
            self.numeric &= known.any(axis=0)

    def blocks(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the numeric lines in blocks, each with the position of its first row."""
        start, size, block = 0, 0, []
        for line in islice(self.table.lines(), self.table.header_at + 1, None):
            first, separated, _ = line[:200].partition(self.table.delimiter)
            if plain(first) in self._text_row_names:
                self.text_rows.append(self.table.fit_width(self.table.cells(line)))
            elif separated:  # anything else is a footnote
                block.append(line)
                size += len(line)
            if size > _BLOCK_CHARACTERS:
                yield start, block
                start, size, block = start + len(block), 0, []
        if block:
            yield start, block

    def parse(self, lines: list[str], out: Array) -> Array:
        """Write the numbers of some lines into `out`, and return their text cells."""
        table = self.table
        split = pc.split_pattern(pa.array(lines, pa.large_string()), table.delimiter)
        irregular = pc.list_value_length(split).to_numpy() != table.width
        if irregular.any():  # a separator inside quotes, or a ragged row
            lines = [
                "\0".join(table.fit_width(table.cells(line))) if odd else line.replace(table.delimiter, "\0")
                for line, odd in zip(lines, irregular, strict=True)
            ]
            split = pc.split_pattern(pa.array(lines, pa.large_string()), "\0")
        cells, numeric = split.flatten(), np.tile(self.numeric, len(lines))
        if len(cells) != len(numeric):
            raise InputError(f"{table.file.name} holds NUL characters. Save it as UTF-8 text.")
        number_cells = cells.filter(numeric)
        numbers, stray = self._numbers(number_cells)
        if len(stray):
            row, column = divmod(int(stray[0]), out.shape[1])
            value, at = number_cells[stray[0]].as_py()[:40], np.flatnonzero(self.numeric)[column]
            raise InputError(
                f"{table.file.name}: '{value}' in row '{cells[row * table.width].as_py()[:40]}', column "
                f"'{table.header[at] or at + 1}' is not a number. Correct it, or declare it with "
                f"data.missing=[{value}]."
            )
        out[:] = numbers.reshape(out.shape)
        notes = pc.utf8_trim(cells.filter(~numeric), ' \t\u00a0"')
        return notes.to_numpy(zero_copy_only=False).reshape(len(lines), -1)

    def _numbers(self, cells: pa.Array) -> tuple[Array, Array]:
        if self.decimal_comma:
            grouped = pc.any(pc.match_substring(cells, ".")).as_py()
            cells = decimal_points(cells) if grouped else pc.replace_substring(cells, ",", ".")
        return parse_numbers(cells, self.missing)
