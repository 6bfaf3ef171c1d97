"""The conventions that ADNI's tables share."""

from collections.abc import Collection, Mapping
from unicodedata import normalize

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.data.files.cells import DAYS_A_YEAR, dates, numbers, text_cells, try_numbers
from staging.data.files.names import plain

KEYS = ["rid", "code", "date"]
# A visit's procedures are spread over some weeks.
VISIT_DAYS = 90
_SCREENING_CODES = ("sc", "scmri", "v01", "v02", "4_sc")
_BASELINE_CODES = (*_SCREENING_CODES, "m0", "m00", "v03", "4_bl")


class Table:
    """A table's cells.

    Attributes
    ----------
    keys
        Each row's `rid` and `date`; its `phase` and that phase's own `visit` code; the translated `code`, which is
        `bl`, `m06` and so on, or blank; and whether it is of a `screening` visit, which shares the baseline's code.
    """

    def __init__(self, cells: pd.DataFrame, name: str, missing: Collection[str] = ()) -> None:
        self.cells, self.name, self._missing = cells, name, missing
        self._by_plain = {plain(column): column for column in cells}
        visit, translated = visit_codes(self.text("VISCODE", "Visit_Code")), visit_codes(self.text("VISCODE2"))
        own = translated.where(translated.notna() & (translated != "-4"), visit)
        code = own.mask(own.isin(_BASELINE_CODES), "bl")
        date = self.dates("EXAMDATE")
        for other in filter(self.has, ("VISDATE", "SCANDATE")):
            date = date.fillna(self.dates(other)) if date.hasnans else date
        self.keys = pd.DataFrame(
            {
                "rid": rid_of(self.required("RID", "PTID"), name),
                "code": code.where(code.str.fullmatch(r"bl|m\d{1,3}", na=False), None),
                "date": date,
                "phase": self.text("PHASE", "COLPROT").str.upper(),
                "visit": visit,
                "screening": own.isin(_SCREENING_CODES) | visit.isin(_SCREENING_CODES),
            }
        )

    def has(self, name: str) -> bool:
        """Whether there is such a column."""
        return plain(name) in self._by_plain

    def text(self, *names: str) -> pd.Series:
        """The first of some columns that is present, or blanks."""
        name = next(filter(self.has, names), None)
        if name is None:
            return pd.Series(np.full(len(self.cells), None), self.cells.index, dtype=object)
        return text_cells(self.cells[self._by_plain[plain(name)]])

    def dates(self, name: str) -> pd.Series:
        """A column of dates, or blanks."""
        codes, distinct = pd.factorize(self.text(name))
        read = dates(pd.Series(distinct, name=name, dtype=object), self.name).astype("datetime64[ns]")
        return read.reindex(codes).set_axis(self.cells.index)

    def required(self, *names: str) -> pd.Series:
        """The first of some columns that is present."""
        if not any(map(self.has, names)):
            raise InputError(f"{self.name} has no column {' or '.join(names)}. It has: {some(self.cells)}.")
        return self.text(*names)

    def numbers(self, name: str, signed: bool = False) -> pd.Series:
        """A numeric column. ADNI's missing codes -1 and -4 are real values only in a `signed` one."""
        if not self.has(name):
            return pd.Series(float("nan"), self.cells.index)
        values = numbers(self.cells[self._by_plain[plain(name)]].rename(f"{name} of {self.name}"), self._missing)
        return values if signed else values.mask(values.isin((-1, -4)))

    def amounts(self, name: str, most: float = np.inf) -> pd.Series:
        """A raw score or a concentration, in which a value that cannot be is a code for missing."""
        values = self.numbers(name)
        return values.where(values.between(0, most))

    def coded(self, name: str, meanings: Mapping[str, object]) -> pd.Series:
        """A column that CSV files give as codes and R as labels. Each pattern is tried at the start of a cell."""
        cells = self.text(name)
        distinct = pd.Series(cells.dropna().unique(), dtype=object)
        found = {
            cell: meaning
            for pattern, meaning in reversed(list(meanings.items()))
            for cell in distinct[distinct.str.match(pattern, case=False)]
        }
        return cells.map(found)


def rid_of(person: pd.Series, table: str) -> pd.Series:
    """The RID, from itself or from the tail of a PTID."""
    spelt = person.dropna().unique()
    rids, stray = try_numbers(pd.Series([text.rpartition("_")[2] for text in spelt], spelt, dtype=object))
    if odd := [*stray.index, *rids.index[rids % 1 > 0]]:
        raise InputError(f"{table}: '{odd[0][:40]}' is no RID or PTID, which look like 1234 and 099_S_1234.")
    return person.map(rids.where(rids > 0)).astype(float)


def visit_codes(cells: pd.Series) -> pd.Series:
    """Visit codes in ADNI's own spelling."""
    spelling = {cell: normalize("NFKC", cell).lower().rstrip(".") for cell in cells.dropna().unique()}
    return text_cells(cells.map(spelling))


def months_of(code: pd.Series) -> pd.Series:
    """How long after the baseline a translated code lies."""
    return code.map({one: 0 if one == "bl" else int(one[1:]) for one in code.dropna().unique()}).astype(float)


def years_between(start: pd.Series | pd.Timestamp, end: pd.Series) -> pd.Series:
    """Elapsed years."""
    return (end - start).dt.days / DAYS_A_YEAR


def nearest(wanted: pd.DataFrame, rows: pd.DataFrame, before: float, after: float) -> pd.DataFrame:
    """For each wanted `rid` and `date`, that person's closest row within so many days; the earlier on a tie."""
    asked = wanted[["rid", "date"]].dropna().reset_index(names="wanted")
    pairs = asked.merge(rows, on="rid", suffixes=("_wanted", ""))
    pairs["days"] = (pairs["date"] - pairs.pop("date_wanted")).dt.days
    pairs = pairs[pairs["days"].between(-before, after)].assign(gap=lambda near: near["days"].abs())
    closest = pairs.sort_values(["gap", "days"], kind="stable").drop_duplicates("wanted")
    return closest.drop(columns="gap").set_index("wanted").reindex(wanted.index)


def stacked(*tables: pd.DataFrame) -> pd.DataFrame:
    """Tables one below another, with the columns of all. Pandas warns of those that are empty."""
    filled = [table.dropna(axis=1, how="all") for table in tables if len(table)]
    whole = pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()
    kinds = {name: kind for table in reversed(tables) for name, kind in table.dtypes.items()}
    blank = {name: kind for name, kind in kinds.items() if name not in whole}
    return whole.reindex(columns=[*whole, *blank]).astype(blank)
