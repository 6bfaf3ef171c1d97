"""Delimited text or a worksheet as lines, with the header found under any title."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice

import chardet

from staging.core.errors import InputError
from staging.data.files.file import MAX_LINE_BYTES, File, check_cells
from staging.data.files.names import plain
from staging.data.files.workbook import WORKBOOKS, worksheet_text

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_HEAD_LINES = 120
TOTAL = r"(?i)(grand )?totals?:?"
_TOTALS = re.compile(rf'(?i)"?{TOTAL[4:]}"?[,;\t|]+"?[-\d.]')  # a spreadsheet's row of sums
_BLOCK_BYTES = 4 * 2**20


class TextTable:
    """The lines of a table.

    Parameters
    ----------
    file
        Delimited text, packed or not, or a worksheet.
    expected
        Names of which the header holds at least one, if any are known.
    comments
        Prefixes of lines to skip, besides `# `.
    totals
        Whether to keep a row named Total, which in a table of features may be a feature.
    """

    def __init__(
        self, file: File, expected: Collection[str] = (), comments: tuple[str, ...] = (), totals: bool = False
    ) -> None:
        self.file, self._totals = file, totals
        self._comments = ("# ", "##", "sep=", *comments)
        self._sheet = worksheet_text(file) if file.suffix in WORKBOOKS else None
        self._doubled_quotes = False
        self.comments: list[str] = []
        self.delimiter = "\t"
        if self._sheet is None:
            self.line_count, self._encoding = _survey(file)
        else:
            self.line_count = self._sheet.count("\n")
        with closing(self.lines()) as lines:
            head = list(islice(lines, _HEAD_LINES))
        if self._sheet is None:
            self._doubled_quotes = any(re.match(r'""[^",;\t]', line) for line in head)
            self.delimiter = _delimiter([line.replace('""', '"') for line in head] if self._doubled_quotes else head)
        with closing(self.rows()) as rows:
            self.head = list(islice(rows, _HEAD_LINES if len(head) < 2 or len(head[-1]) < 20_000 else 20))
        if not self.head:
            raise InputError(f"{file.name} holds no rows of data.")
        self.header_at = _header_position(self.head, {plain(name) for name in expected})
        self.header = self.head[self.header_at]
        widths = Counter(len(row) for row in self.head[self.header_at + 1 :])
        self.width = widths.most_common(1)[0][0] if widths else len(self.header)
        if self.width == len(self.header) + 1 and any(row[-1] for row in self.head[self.header_at + 1 :]):
            self.header = ["", *self.header]  # R writes no header cell above its row names
        self.width = max(self.width, len(self.header))
        self.header = self.header + [""] * (self.width - len(self.header))
        check_cells(file.name, self.line_count, self.width)

    def lines(self) -> Generator[str]:
        """Yield each line that holds a value; a quoted cell may span line ends."""
        if self._sheet is not None:
            yield from self._with_values(io.StringIO(self._sheet))
            return
        with closing(text_lines(self.file, self._encoding)) as text:
            yield from self._with_values(text)

    def rows(self) -> Generator[list[str]]:
        """Yield each line as its cells."""
        with closing(self.lines()) as lines:
            yield from map(self.cells, lines)

    def cells(self, line: str) -> list[str]:
        """Split one line, dropping quotes and stray spaces."""
        try:
            cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{self.file.name}: cannot split the row '{line[:40]}' ({error}).") from None
        return list(map(str.strip, cells))

    def fit_width(self, row: list[str]) -> list[str]:
        """Give a row the table's width, unless that would lose values or shift columns."""
        if len(row) < self.width and (len(row) == 1 or not any(self.header[len(row) :])):
            return row + [""] * (self.width - len(row))
        if len(row) < self.width or any(row[self.width :]):
            raise InputError(
                f"{self.file.name}: the row that starts '{self.delimiter.join(row)[:40]}' has {len(row):,} "
                f"cells, and the others have {self.width:,}. Is the file cut short, or a separator unquoted?"
            )
        return row[: self.width]

    def _with_values(self, text: Iterable[str]) -> Iterator[str]:
        lines = iter(text)
        self.comments = []
        for line in lines:
            if line.startswith(self._comments):
                self.comments.append(line.rstrip("\n"))
                continue
            if re.fullmatch(r'[\s,;|"]*', line):
                continue
            if not self._totals and _TOTALS.match(line):
                continue
            if self._doubled_quotes:
                line = line.replace('""', '"')
            quotes = line.count('"')
            if quotes % 2 and re.search(r'(^|[,;\t|])"(?:[^"]|"")*+$', line):
                parts = [line]
                for part in lines:
                    parts.append(part)
                    if (quotes := quotes + part.count('"')) % 2 == 0:
                        break
                else:
                    raise InputError(f"{self.file.name}: a quote opens in '{line[:40]}' and never closes.")
                line = "".join(parts)
            yield line.rstrip("\n")


def text_lines(file: File, encoding: str | None = None) -> Generator[str]:
    """Yield the decoded lines of a file."""
    with file.open() as stream, io.TextIOWrapper(stream, encoding or _survey(file)[1]) as text:
        try:
            for line in text:
                if "\0" in line:
                    raise InputError(f"{file.name} holds NUL bytes, so it is not plain text. Save it as UTF-8 CSV.")
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise InputError(f"{file.name} mixes text encodings. Save it as UTF-8.") from None


def _survey(file: File) -> tuple[int, str]:
    """Count the lines and name the encoding in one pass, which also enforces the size limits."""
    if not file.member:
        file.check_unpacked_size(file.path.stat().st_size)
    size, lines, unbroken, beyond_ascii = 0, 1, 0, b""
    with file.open() as stream:
        while block := stream.read(_BLOCK_BYTES):
            file.check_unpacked_size(size := size + len(block))
            ends = block.count(b"\n") + (block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0)
            lines, unbroken = lines + ends, 0 if ends else unbroken + len(block)
            if unbroken > MAX_LINE_BYTES:
                raise InputError(f"{file.name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
            beyond_ascii = beyond_ascii or (b"" if block.isascii() else block)
    encoding = chardet.detect(beyond_ascii, max_bytes=_BLOCK_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{file.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    return lines, encoding


def _delimiter(head: list[str]) -> str:
    from clevercsv import Detector  # slow to import, and a process that only trains has no use for it

    sample = "\n".join(line[:600].replace('"', "") if len(line) > 600 else line for line in head[:40])
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|"]) if sample else None
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _header_position(head: list[list[str]], expected: set[str]) -> int:
    """The first row that names most columns; a title names few."""
    filled = [sum(map(bool, row)) for row in head]
    typical = sorted(filled)[len(filled) // 2]
    wide = [at for at, count in enumerate(filled) if count > typical / 2]
    named = (at for at, row in enumerate(head[:30]) if expected & {plain(cell) for cell in row[:200]})
    first_named = next(named, None)
    # Further down, an expected name labels a row of a table that has its samples in columns.
    if first_named is not None and (first_named <= wide[0] or typical <= 3 or filled[first_named] < typical / 2):
        return first_named
    return wide[0]
