"""The worksheets of a workbook, and which of them holds a table."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from staging.core.errors import InputError, option, some, suggest
from staging.data.files.file import File, members
from staging.data.files.names import find

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_JUDGED_ROWS = 60
_LEAST_ROWS = 10
# Beside the values, a worksheet with under this share of their numbers only describes them.
_MINOR = 0.1


def worksheet_text(file: File) -> str:
    """The file's worksheet, or else the first with data, as lines with tabs."""
    with _opened(file) as workbook:
        sheets = _with_data(workbook, [file.worksheet] if file.worksheet else workbook.sheet_names)
        rows: list[list[Any]] = next((sheet.to_python() for sheet in sheets), [])
    text = io.StringIO()
    whole = ([int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(whole)
    return text.getvalue()


def with_worksheet(
    file: File, named: str | None, setting: str, notes: list[str], expected: Collection[str] = (), numbers: bool = True
) -> File:
    """The file with the worksheet that the option `setting` named, or else the one that evidently holds the table.

    That table is a matrix, unless its header is `expected` to hold some name. It may need to hold `numbers`.
    """
    if file.suffix not in WORKBOOKS:
        if named:
            raise InputError(f"{setting} names a worksheet, but {file.name} is no workbook. Drop the option.")
        return file
    with _opened(file) as workbook:
        names = workbook.sheet_names
        if named:
            if (match := find(names, named)) is None:
                raise InputError(f"{file.name} has no worksheet '{named}'. {suggest(named, names)}")
            return replace(file, worksheet=match)
        sheets = _with_data(workbook, names if len(names) > 1 else [])
        heads = {sheet.name: (sheet.to_python(nrows=_JUDGED_ROWS), sheet.height) for sheet in sheets}
    if len(heads) < 2:
        return file
    amounts = {name: _count_numbers(head) * height / len(head) for name, (head, height) in heads.items()}
    if expected:
        merits = {
            name: (numbers and amounts[name] > 0, _header_has(head, expected), height > _LEAST_ROWS)
            for name, (head, height) in heads.items()
        }
        fitting = [name for name in heads if merits[name] == max(merits.values())]
    else:
        fitting = [name for name in heads if amounts[name] >= _MINOR * max(amounts.values())]
    if len(fitting) > 1 and fitting[0] != next(iter(heads)):
        raise InputError(
            f"{file.name} has several worksheets that could be the table: {some(fitting, 20)}. Choose one, as in "
            f"{option(setting, fitting[0])}."
        )
    others = some(name for name in heads if name != fitting[0])
    notes.append(f"Read the worksheet '{fitting[0]}' of {file.name}. {setting} chooses another: {others}.")
    return replace(file, worksheet=fitting[0])


@contextmanager
def _opened(file: File) -> Iterator[CalamineWorkbook]:
    if file.suffix != ".xls" and not file.member:
        file.check_unpacked_size(sum(entry.file_size for entry in members(file.path)))
    try:
        with file.open() as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        yield workbook
    except CalamineError as error:
        raise InputError(f"{file.name} cannot be read as a workbook ({error}).") from None


def _with_data(workbook: CalamineWorkbook, names: list[str]) -> Iterator[Any]:
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    return (sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1)


def _count_numbers(rows: list[list[Any]]) -> int:
    """Numbers may have been stored as text."""
    return sum(str(cell).lstrip("-").replace(".", "", 1).isdigit() for row in rows for cell in row)


def _header_has(rows: list[list[Any]], expected: Collection[str]) -> bool:
    """A data dictionary lists the same names, but below its header."""
    filled = [[str(cell) for cell in row if cell != ""] for row in rows]
    widest = max(map(len, filled))
    return find(next((row for row in filled if len(row) > widest / 2), []), *expected) is not None
