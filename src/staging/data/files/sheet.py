"""Tables of mixed columns: sample sheets, clinical tables and annotations."""

from collections import Counter
from collections.abc import Collection
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from staging.core.errors import InputError, some
from staging.data.files.cells import MISSING, decimal_points, uses_decimal_comma
from staging.data.files.file import File, check_cells
from staging.data.files.frames import TYPED_SUFFIXES, Layer, read_typed, with_id_column
from staging.data.files.names import find
from staging.data.files.text import TextTable


def read_sheet(
    source: File | Any, expected: Collection[str] = (), comments: tuple[str, ...] = (), totals: bool = False
) -> pd.DataFrame:
    """Read a file, TextTable, DataFrame or AnnData, with rows named `row1`, `row2` and so on.

    Cells of a text file stay text, so that ids keep their zeros; missing ones are None. The first `expected`
    column keeps its `NA`s, since that may be the name of a class.
    """
    name = "The table"
    if isinstance(source, File):
        name = source.name
        source = (
            read_typed(source) if source.suffix in TYPED_SUFFIXES else TextTable(source, expected, comments, totals)
        )
    if isinstance(source, TextTable):
        name, source = source.file.name, _read_text(source, [*expected][:1])
    if not isinstance(source, pd.DataFrame):
        layer = Layer.of(source)
        source = pd.DataFrame(layer.values, layer.obs.index, layer.var.index).join(layer.obs)
    sheet = with_id_column(source)
    if comments:  # GEO's annotations repeat the names of columns that are never used
        sheet = sheet.loc[:, ~sheet.columns.duplicated()]
    check_unique(sheet.columns, f"column names in {name}")
    return sheet.set_axis([f"row{number + 1}" for number in range(len(sheet))])


def check_unique(names: Collection[str], what: str, fix: str = "Rename or remove the repeats.") -> None:
    """Refuse repeated names."""
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"Duplicate {what}: {some(repeated)}. {fix}")


def _read_text(table: TextTable, label: list[str]) -> pd.DataFrame:
    check_cells(table.file.name, table.line_count, table.width, bytes_each=100)
    rows = (row for row in islice(table.rows(), table.header_at + 1, None) if row != table.header)
    body = [row if len(row) == table.width else table.fit_width(row) for row in rows]
    if not body:
        raise InputError(f"{table.file.name} holds no rows of data.")
    flat = np.fromiter(chain.from_iterable(body), object, len(body) * table.width)
    codes, distinct = pd.factorize(flat)
    cells = distinct.tolist()
    if uses_decimal_comma(cells, table.delimiter, table.file.name):
        cells = decimal_points(pa.array(cells)).to_pylist()
    cells = [None if cell.lower() in MISSING and cell != "-" else cell for cell in cells]
    grid = np.array(cells, dtype=object)[codes].reshape(len(body), table.width)
    if (name := find(table.header, *label)) is not None:
        at = table.header.index(name)
        grid[[row[at] == "NA" for row in body], at] = "NA"
    used = pd.notna(grid).any(axis=0) | np.array([bool(name) for name in table.header])
    names = [name for name, keep in zip(table.header, used, strict=True) if keep]
    names = [name or ("" if at == 0 else f"column{at + 1}") for at, name in enumerate(names)]
    return pd.DataFrame(grid[:, used], columns=names, dtype=object)
