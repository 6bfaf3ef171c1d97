"""Finding ADNI's tables in a folder, and the conventions that they share."""

import re
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

import pandas as pd

from staging.core.errors import InputError, some
from staging.data.cohort import Origin
from staging.data.files.cells import DAYS_A_YEAR, dates, numbers, text_cells, try_numbers
from staging.data.files.file import File, is_table, tables_in
from staging.data.files.names import find, plain
from staging.data.files.sheet import read_sheet

# Each table's name in messages, and the pattern of its file names in upper case.
_FILE_NAMES = {
    "ADNI_Gene_Expression_Profile": r"GENE.?EXPRESSION.?PROFILE",
    "ADNIMERGE": r"ADNIMERGE",
    "DXSUM": r"DXSUM",
    "adni_plasma_qc_multiplex": r"PLASMA_QC_MULTIPLEX",
    "UWNPSYCHSUM": r"UWNPSYCHSUM",
    "VITALS": r"(^|_)VITALS",
    "UCSFFSX": r"UCSFFSX(?!\d)",
    "UCSFFSX51": r"UCSFFSX51(?!_ADNI1)",
    "UCSFFSX6": r"UCSFFSX6",
    "UCSFFSX7": r"UCSFFSX7",
    "UCBERKELEY_AMY_6MM": r"UCBERKELEY_AMY",
    "UCBERKELEYAV45": r"UCBERKELEYAV45",
    "UCBERKELEY_TAU_6MM": r"UCBERKELEY_TAU(?!PVC)",
    "UCBERKELEYAV1451": r"UCBERKELEYAV1451(?!_PVC)",
    "UCBERKELEY_TAUPVC_6MM": r"UCBERKELEY_TAUPVC",
    "UCBERKELEYAV1451_PVC": r"UCBERKELEYAV1451_PVC",
}
_BASELINE_CODES = ("sc", "scmri", "m0", "m00", "v01", "v02", "v03", "4_sc", "4_bl")


class Download:
    """The tables in a folder, its subfolders and its zips."""

    def __init__(self, folder: str | Path, origin: Origin, missing: Collection[str]) -> None:
        self.folder, self.origin, self._missing = Path(folder), origin, missing
        if not self.folder.exists():
            raise InputError(f"data.dir {folder} does not exist. Name the folder of ADNI downloads.")
        paths = sorted(self.folder.rglob("*")) if self.folder.is_dir() else [self.folder]
        self._files = [File(path) for path in paths if is_table(path.name) and path.is_file()]
        zips = (path for path in paths if path.suffix.lower() == ".zip" and not path.name.startswith("."))
        self._files += [file for path in zips for file in tables_in(path)]

    def has(self, table: str) -> bool:
        """Whether the table was downloaded."""
        return bool(self._matching(table))

    def file(self, table: str, needed_by: str = "this study") -> File:
        """A table's file; the latest download, where there are several."""
        found = self._matching(table)
        if not found:
            raise InputError(
                f"{self.folder} has no {table} table, which is needed by {needed_by}. Download it from ADNI into "
                f"that folder. Found: {some(file.name for file in self._files) or 'no tables'}."
            )
        latest = max(found, key=_downloaded)
        if len({file.name for file in found}) > 1:
            self.origin.notes.append(f"Of several {table} files, {latest.name} was read.")
        return self.origin.read(latest)

    def table(self, table: str, needed_by: str = "this study") -> "Table":
        """Read a table."""
        file = self.file(table, needed_by)
        return Table(read_sheet(file, ("RID", "PTID")), file.name, self._missing)

    def _matching(self, table: str) -> list[File]:
        return [file for file in self._files if re.search(_FILE_NAMES[table], file.name.upper())]


class Table:
    """A table's cells, with `keys`: each row's `rid`, translated visit `code`, and `date`."""

    def __init__(self, cells: pd.DataFrame, name: str, missing: Collection[str]) -> None:
        self.cells, self.name, self._missing = cells, name, missing
        self._by_plain = {plain(column): column for column in cells}
        person = self.text("RID") if self.has("RID") else self.required("PTID")
        code = self.text("VISCODE2", "VISCODE", "Visit_Code").str.lower()
        date = self.dates("EXAMDATE", "VISDATE", "SCANDATE")
        self.keys = pd.DataFrame(
            {"rid": rid_of(person), "code": code.mask(code.isin(_BASELINE_CODES), "bl"), "date": date}
        )

    def has(self, name: str) -> bool:
        """Whether there is such a column."""
        return plain(name) in self._by_plain

    def text(self, *names: str) -> pd.Series:
        """The first of some columns that is present, or blanks."""
        name = find(self.cells, *names)
        return text_cells(self.cells[name]) if name else pd.Series(None, self.cells.index, dtype=object)

    def dates(self, *names: str) -> pd.Series:
        """The first of some date columns that is present."""
        return dates(self.text(*names), self.name).astype("datetime64[ns]")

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


def rid_of(person: pd.Series) -> pd.Series:
    """The RID, from itself or from the tail of a PTID."""
    return try_numbers(person.str.replace(r".*_", "", regex=True))[0]


def years_between(start: pd.Series | pd.Timestamp, end: pd.Series) -> pd.Series:
    """Elapsed years."""
    return (end - start).dt.days / DAYS_A_YEAR


def nearest(wanted: pd.DataFrame, rows: pd.DataFrame, before: float, after: float) -> pd.DataFrame:
    """For each wanted `rid` and `date`, that person's closest row within so many days; the earlier on a tie."""
    pairs = wanted[["rid", "date"]].reset_index(names="wanted").merge(rows, on="rid", suffixes=("_wanted", ""))
    pairs["days"] = (pairs["date"] - pairs.pop("date_wanted")).dt.days
    pairs = pairs[pairs["days"].between(-before, after)].assign(gap=lambda near: near["days"].abs())
    closest = pairs.sort_values(["gap", "days"], kind="stable").drop_duplicates("wanted")
    return closest.drop(columns="gap").set_index("wanted").reindex(wanted.index)


def _downloaded(file: File) -> datetime:
    days = re.findall(r"\d\d(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\d{4}", file.name)
    return pd.to_datetime(days[-1], format="%d%b%Y") if days else datetime.min
