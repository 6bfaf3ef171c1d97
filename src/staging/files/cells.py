"""Cells of text as numbers and dates."""

import re
from collections.abc import Collection, Iterable
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from staging.arrays import Array
from staging.errors import InputError

DAYS_A_YEAR = 365.25
MISSING = frozenset(("", ".", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null"))
# Where a number belongs these can only mean "missing"; in a text column they may be a category.
_MISSING_NUMBER = MISSING | {"none", "missing", "\u2013", "\u2014"}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(,\d{3})+"
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
)
_DAY_OR_MONTH_FIRST = (("%m/%d/%Y", "%d/%m/%Y"), ("%m/%d/%y", "%d/%m/%y"), ("%m-%d-%Y", "%d-%m-%Y"))


def uses_decimal_comma(cells: Iterable[str], delimiter: str, name: str) -> bool:
    """Tell from a file's cells whether its commas are decimal marks or group thousands."""
    numeric = [cell for cell in cells if re.fullmatch(r"[<>]?[+-]?[\d.,\s]+([eE][+-]?\d+)?", cell)]
    with_comma = [cell for cell in numeric if cell.count(",") == 1 and cell.rfind(",") > cell.rfind(".")]
    with_point = [cell for cell in numeric if re.search(r"^[^.]*\.(\d{1,2}|\d{4,})$|^-?0\.|,.*\.", cell)]
    certain = [cell for cell in with_comma if not re.fullmatch(_THOUSANDS, cell)]
    if not with_comma or len(with_point) > len(certain):
        return False
    if certain or delimiter == ";":
        return True
    raise InputError(
        f"{name}: the comma in '{with_comma[0]}' could mark decimals or thousands. "
        "Save the file with decimal points and no thousands separators."
    )


def decimal_points(cells: pa.Array) -> pa.Array:
    """Respell numbers that have a decimal comma, leaving other text alone."""
    grouped = pc.match_substring_regex(cells, r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$")
    cells = pc.if_else(grouped, pc.replace_substring(cells, ".", ""), cells)
    return pc.replace_substring_regex(cells, r"^([<>]?=? ?[+-]?[\d\pZ]*),(\d+([eE][+-]?\d+)?)$", r"\1.\2")


def parse_numbers(cells: pa.Array, missing: Collection[str] = ()) -> tuple[Array, Array]:
    """Return the numbers, with NaN for missing values, and the positions of cells that are neither.

    A censored value such as `>1700` keeps its limit.
    """
    if not missing and (numbers := _cast(cells)) is not None:
        return numbers, np.empty(0, dtype=int)
    cells = pc.utf8_trim(cells, ' \t\u00a0"')
    absent = pa.array(sorted(_MISSING_NUMBER | {word.lower() for word in missing}), cells.type)
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), absent), None, cells)
    if (numbers := _cast(cells)) is not None:
        return numbers, np.empty(0, dtype=int)
    cells = pc.utf8_ltrim(pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-"), "<>=\u2264\u2265 ")
    grouped = pc.match_substring_regex(cells, r"^[+-]?[1-9]\d{0,2}([, '\x{2019}]\d{3})+(\.\d+)?$")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, r"[^\d.+-]", ""), cells)
    valid = pc.match_substring_regex(cells, _NUMBER)
    numbers = pc.cast(pc.if_else(valid, cells, None), pa.float64()).to_numpy(zero_copy_only=False)
    stray = ~pc.fill_null(valid, True).to_numpy(zero_copy_only=False) | _too_large(numbers)
    return np.where(stray, np.nan, numbers), np.flatnonzero(stray)


def _too_large(numbers: Array) -> Array:
    return np.abs(numbers) > 1e18  # squares must fit in float32


def _cast(cells: pa.Array) -> Array | None:
    try:
        numbers = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if _too_large(numbers).any() else numbers


def text_cells(column: pd.Series) -> pd.Series:
    """A column as text, with None for missing values and `3` for the number 3.0."""
    spelt = {value: re.sub(r"^(-?\d+)\.0$", r"\1", str(value).strip()) for value in column.dropna().unique()}
    text = column.astype(object).map(spelt).astype(object)
    return text.where(text.notna(), None)


def try_numbers(column: pd.Series, missing: Collection[str] = ()) -> tuple[pd.Series, pd.Series]:
    """A column as numbers, and its cells that are not numbers."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.astype(float)
        stray = _too_large(values.to_numpy())
        return values.mask(stray | column.astype(str).isin(missing) if missing else stray), column[stray]
    cells = pa.array(column.astype("string").to_numpy(object, na_value=None), pa.string())
    numbers, positions = parse_numbers(cells, missing)
    return pd.Series(numbers, column.index, name=column.name), column.iloc[positions]


def numbers(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """A column that must be numeric."""
    values, stray = try_numbers(column, missing)
    if len(stray):
        raise stray_word(str(column.name), str(stray.index[0]), str(stray.iloc[0]))
    return values


def typed(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """A column as numbers or as categories. Numbers with a stray word are an error, never a category."""
    values, stray = try_numbers(column, missing)
    if stray.empty:
        return values
    if values.count() >= len(stray) or values.nunique() > stray.nunique():
        raise stray_word(str(column.name), str(stray.index[0]), str(stray.iloc[0]))
    return categories(column, missing)


def categories(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """A column as text, in which spellings that differ only by case or spaces take the commonest one."""
    text = text_cells(column)
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    absent = MISSING | {word.lower() for word in missing}
    commonest: dict[str, str] = {}
    spelling = {
        value: commonest.setdefault(" ".join(normalize("NFKC", value).casefold().split()).rstrip("."), value)
        for value in counts.index
        if value.lower() not in absent or (value == "-" and "+" in counts)
    }
    return text_cells(text.map(spelling))


def stray_word(column: str, row: str, value: str) -> InputError:
    """The error for a word among numbers."""
    return InputError(
        f"Column '{column}' holds numbers, but '{value[:40]}' at {row} is not one. Correct it, or declare it "
        f"with data.missing=[{value[:40]}]. For a column of categories, use data.categorical=[{column}]."
    )


def dates(column: pd.Series, name: str) -> pd.Series:
    """A column of dates in any one usual spelling; day and month are never guessed."""
    text = text_cells(column).str.replace(r"[ T]\d{1,2}:\d\d.*$", "", regex=True)
    text = text.mask(text.isin(("-1", "-4")))
    known = pd.Series(text.dropna().unique(), dtype=object)
    if known.str.fullmatch(r"[345]\d{4}").all():  # a spreadsheet's count of days
        # Whole days, because pandas can warn of overflow when it converts NaN.
        days = pd.to_timedelta(text.astype(float).fillna(0).astype(int), unit="D")
        return (pd.Timestamp("1899-12-30") + days).where(text.notna())
    unread = known
    for formats in (*((one,) for one in _DATE_FORMATS), *_DAY_OR_MONTH_FIRST):
        readings = [pd.to_datetime(known, format=one, errors="coerce") for one in formats]
        whole = [reading for reading in readings if reading.notna().all()]
        if len(whole) == 2 and (differ := whole[0] != whole[1]).any():
            raise InputError(
                f"{name}: the date '{known[differ].iloc[0]}' in {column.name} could have the day or the "
                "month first. Write dates as YYYY-MM-DD."
            )
        if whole:
            return pd.to_datetime(text.map(dict(zip(known, whole[0], strict=True))))
        unread = min(unread, *(known[reading.isna()] for reading in readings), key=len)
    raise InputError(f"{name}: '{unread.iloc[0]}' in {column.name} is not a date. Write dates as YYYY-MM-DD.")
