"""Telling a text matrix's numbers from its names and notes, and parsing them quickly."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from staging.core.arrays import Array
from staging.core.errors import InputError, option
from staging.data.files.cells import check_points, decimal_points, parse_numbers, uses_decimal_comma
from staging.data.files.names import plain
from staging.data.files.text import TextTable

_BLOCK_CHARACTERS = 2_000_000
SAMPLE_ID_NAMES = ("sample_id", "sample", "id")
ID_NAME = re.compile(r"(?i)|unnamed: 0|(sample|probe|probe.?set|gene|entrez.*)(.?id)?|(.*[ ._])?id(.ref)?")


@dataclass(frozen=True)
class NonNumeric:
    """The plain names of what is kept apart from the numbers, and of those that are ids."""

    text: set[str]
    ids: set[str]

    @classmethod
    def of(cls, text: Collection[str], ids: Collection[str]) -> NonNumeric:
        """From names as users spell them."""
        plain_ids = set(map(plain, (*ids, *SAMPLE_ID_NAMES)))
        return cls(set(map(plain, text)) | plain_ids, plain_ids)

    def first_is_id(self, name: str, holds_words: object) -> bool:
        """Whether a first column names the rows. One that describes samples, such as the label, may repeat."""
        return plain(name) in self.ids or (
            plain(name) not in self.text and bool(holds_words or ID_NAME.fullmatch(name))
        )


@dataclass(frozen=True)
class Columns:
    """For a table with features in rows: masks of the columns that are `samples`, and of those not worth keeping."""

    samples: Array
    skipped: Array

    @property
    def noted(self) -> Array:
        """The columns that are kept as text."""
        return ~self.samples & ~self.skipped


class MatrixParser:
    """Splits blocks of lines with Arrow, which takes no longer for wide rows than for narrow ones."""

    def __init__(self, table: TextTable, names: NonNumeric, missing: Collection[str], known: Columns | None) -> None:
        """Judge from the first rows which rows hold text and, unless `known`, which columns are `numeric`."""
        self.table, self.missing = table, missing
        self.text_rows: list[list[str]] = []
        head = np.array([table.fit_width(row) for row in table.head[table.header_at + 1 :]] or [table.header], object)
        judged = head[:, known.samples] if known else head
        self.decimal_comma = uses_decimal_comma(judged[:, :200].ravel(), table.delimiter, table.file.name)
        # Apart, because one word sends all cells down the slower path, and the first column usually has words.
        kinds = zip(self._kinds(judged[:, :1]), self._kinds(judged[:, 1:]), strict=True)
        is_word, is_number = map(np.hstack, kinds)
        if known and not self.decimal_comma:
            check_points(judged[:, :40].ravel(), table.file.name)
        if known:
            self.first_is_id, self.numeric, self.noted = bool(known.noted[0]), known.samples, known.noted
            text_rows = is_word.mean(axis=1) > 0.9
            self._text_row_names = names.text | set(map(plain, head[text_rows, 0])) if self.first_is_id else set()
            return

        self.first_is_id = names.first_is_id(table.header[0], is_word[:, 0].mean() > 0.5)
        text_rows = is_word[:, 1:].mean(axis=1) > 0.9 if table.width > 1 else np.zeros(len(head), dtype=bool)
        self._text_row_names = names.text | set(map(plain, head[text_rows, 0])) if self.first_is_id else set()

        mostly_numbers = is_word[~text_rows].sum(axis=0) <= is_number[~text_rows].sum(axis=0)
        kept_apart = np.array([plain(name) in names.text for name in table.header])
        kept_apart[0] |= self.first_is_id
        # Where the header names columns, one with no name is padding; where it names none, an empty one is.
        padding = np.array(table.header) == "" if any(table.header[3:]) else ~is_number.any(axis=0)
        self.numeric = mostly_numbers & ~kept_apart & ~padding
        self.noted = ~self.numeric

    def blocks(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the numeric lines in blocks, each with the position of its first row."""
        start, size, block = 0, 0, []
        for line in islice(self.table.lines(), self.table.header_at + 1, None):
            end = line.find(self.table.delimiter)
            if plain(line if end < 0 else line[:end]) in self._text_row_names:
                self.text_rows.append(self.table.fit_width(self.table.cells(line)))
            elif end >= 0:  # anything else is a footnote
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
        number_cells = cells.filter(numeric)
        numbers, stray = self._numbers(number_cells)
        if len(stray):
            row, column = divmod(int(stray[0]), out.shape[1])
            value, at = number_cells[stray[0]].as_py()[:40], np.flatnonzero(self.numeric)[column]
            raise InputError(
                f"{table.file.name}: '{value}' in row '{cells[row * table.width].as_py()[:40]}', column "
                f"'{table.header[at] or at + 1}' is not a number. Correct it, or declare it with "
                f"{option('data.missing', [number_cells[stray[0]].as_py().strip()[:200]])}."
            )
        out[:] = numbers.reshape(out.shape)
        notes = pc.utf8_trim(cells.filter(np.tile(self.noted, len(lines))), ' \t\u00a0"')
        return notes.to_numpy(zero_copy_only=False).reshape(len(lines), -1)

    def _kinds(self, cells: Array) -> tuple[Array, Array]:
        """Which cells are words, and which are numbers. A missing value is neither."""
        numbers, stray = self._numbers(pa.array(cells.ravel(), pa.large_string()))
        is_word = np.zeros(cells.shape, dtype=bool)
        is_word.flat[stray] = True
        return is_word, ~np.isnan(numbers.reshape(cells.shape))

    def _numbers(self, cells: pa.Array) -> tuple[Array, Array]:
        if self.decimal_comma:
            grouped = pc.any(pc.match_substring(cells, ".")).as_py()
            cells = decimal_points(cells) if grouped else pc.replace_substring(cells, ",", ".")
        return parse_numbers(cells, self.missing)
