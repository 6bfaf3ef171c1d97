"""Cells of text as numbers and dates."""

import re
from collections.abc import Collection
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from staging.core.arrays import Array
from staging.core.errors import InputError, option

DAYS_A_YEAR = 365.25
MISSING = frozenset(("", ".", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "#null!"))
# Where a number belongs these can only mean "missing"; in a text column they may be a category.
MISSING_NUMBER = MISSING | {"none", "missing", "filtered", "\u2013", "\u2014"}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_WHOLE = re.compile(r"-?\d+\.0")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(,\d{3})+"
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
)
_DAY_OR_MONTH_FIRST = (("%m/%d/%Y", "%d/%m/%Y"), ("%m/%d/%y", "%d/%m/%y"), ("%m-%d-%Y", "%d-%m-%Y"))


def uses_decimal_comma(cells: Collection[str], delimiter: str, name: str) -> bool:
    """Tell from a file's cells whether its commas are decimal marks or group thousands."""
    if not any("," in cell for cell in cells):
        return False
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


def check_points(cells: Array, name: str) -> None:
    """Refuse counts whose points group thousands, which would be read as a thousandth of their value."""
    text = pd.Series(cells, dtype=object)
    pointed = text[text.str.contains(r"\d\.\d")]
    if len(pointed) < 10 or not pointed.str.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+").all():
        return
    if text.str.fullmatch(r"[1-9]\d{0,2}").mean() > 0.05 or pointed.str.count(r"\.").max() > 1:
        raise InputError(
            f"{name}: the point in '{pointed.iloc[0]}' seems to group thousands, as all other numbers are whole. Save "
            "the file with no thousands separators, or else with decimals in every number."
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
    numbers, stray = _parse_numbers(cells, missing)
    return without_codes(numbers, missing), stray


def numeric_codes(missing: Collection[str]) -> list[float]:
    """Those of the user's missing values that are numbers, however the file spells them."""
    return [float(code) for code in missing if re.fullmatch(_NUMBER, code)]


def without_codes(values: Array, missing: Collection[str]) -> Array:
    """Numbers with NaN in place of the user's codes for missing. Files may have stored them in single precision."""
    if not (codes := numeric_codes(missing)):
        return values
    return np.where(np.isin(values, [*codes, *np.array(codes, np.float32)]), np.nan, values)


def is_missing(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """Which cells of any column hold one of the user's missing values."""
    text = text_cells(column)
    distinct = pd.Series(text.dropna().unique(), dtype=object)
    values = pd.to_numeric(distinct, errors="coerce").to_numpy(float)
    coded = np.isnan(without_codes(values, missing)) & ~np.isnan(values)
    return text.isin(distinct[distinct.str.lower().isin([word.lower() for word in missing]) | coded])


def _parse_numbers(cells: pa.Array, missing: Collection[str]) -> tuple[Array, Array]:
    if (numbers := _cast(cells)) is not None:
        return numbers, np.empty(0, dtype=int)
    cells = pc.utf8_trim(cells, ' \t\u00a0"')
    absent = pa.array(sorted(MISSING_NUMBER | {word.lower() for word in missing}), cells.type)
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
    codes, distinct = column.factorize()
    spelt = [str(value).strip() for value in distinct.array]
    spelt = [text[:-2] if text[-2:] == ".0" and _WHOLE.fullmatch(text) else text for text in spelt]
    return pd.Series(np.array([*spelt, None], dtype=object)[codes], column.index, object, column.name)


def try_numbers(column: pd.Series, missing: Collection[str] = ()) -> tuple[pd.Series, pd.Series]:
    """A column as numbers, and its cells that are not numbers."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = without_codes(column.to_numpy(float, na_value=np.nan), missing)
        stray = _too_large(numbers)
        return pd.Series(numbers, column.index, name=column.name).mask(stray), column[stray]
    cells = pa.array(column.astype("string").to_numpy(object, na_value=None), pa.string())
    numbers, positions = parse_numbers(cells, missing)
    return pd.Series(numbers, column.index, name=column.name), column.iloc[positions]


def numbers(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """A column that must be numeric."""
    values, stray = try_numbers(column, missing)
    if len(stray):
        raise InputError(_stray_word(stray))
    return values


def typed(column: pd.Series, missing: Collection[str] = (), could_be_categories: bool = True) -> pd.Series:
    """A column as numbers or as categories. Numbers with a stray word are an error, never a category."""
    values, stray = try_numbers(column, missing)
    if stray.empty:
        return values
    if values.count() >= len(stray) or values.nunique() > stray.nunique():
        hint = f" For a column of categories, use {option('data.categorical', [column.name])}."
        raise InputError(_stray_word(stray) + hint * could_be_categories)
    return categories(column, missing)


def categories(column: pd.Series, missing: Collection[str] = (), keep: Collection[str] = ()) -> pd.Series:
    """A column as text, in which spellings that differ only by case or spaces take the commonest one.

    Words in `keep` are categories although they usually mean missing.
    """
    text = text_cells(column.mask(is_missing(column, missing)) if missing else column)
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    commonest: dict[str, str] = {}
    spelling = {
        value: commonest.setdefault(" ".join(normalize("NFKC", value).casefold().split()).rstrip("."), value)
        for value in counts.index
        if value.lower() not in MISSING or value in keep or (value == "-" and "+" in counts)
    }
    return text_cells(text.map(spelling))


def _stray_word(stray: pd.Series) -> str:
    words = stray.astype(str).str.strip().unique()[:20]
    return (
        f"Column '{stray.name}' holds numbers, but '{words[0][:40]}' at {stray.index[0]} is not one. Correct it, or "
        f"declare it with {option('data.missing', [word[:200] for word in words])}."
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
