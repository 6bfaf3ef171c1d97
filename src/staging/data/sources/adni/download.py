"""Finding ADNI's tables in a folder, its zips and the ADNIMERGE2 archive."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pandas as pd

from staging.core.errors import InputError, some
from staging.data.cohort import Origin
from staging.data.files.file import File, is_table, tables_in
from staging.data.files.sheet import read_sheet
from staging.data.sources.adni.archive import packed_tables
from staging.data.sources.adni.table import Table

PROFILE = "ADNI_Gene_Expression_Profile"
# Short names that other tables' names contain. RMT marks the remote cohort, which has no RID.
_WHOLE_NAMES = ("REGISTRY", "PTDEMOG", "APOERES", "ARM", "MMSE", "CDR", "FAQ", "MOCA", "NEUROBAT", "PACC")
_PLAIN_NAMES = (
    *("DXSUM", "UWNPSYCHSUM", "UCSFFSX6", "UCSFFSX7", "UCBERKELEYAV45", "UCBERKELEYFBB", "UCBERKELEYAV1451_PVC"),
    *("UPENNBIOMK_ROCHE_ELECSYS", "UPENN_PLASMA_FUJIREBIO_QUANTERIX", "C2N_PRECIVITYAD2_PLASMA", "UGOTPTAU181"),
    "BLENNOWPLASMANFLLONG",
)
# Each table's name in messages, and the pattern of its file names in upper case, without dates and suffixes.
_FILE_NAMES = {
    **{name: rf"(^|_)(?<!RMT_){name}[^A-Z]*$" for name in _WHOLE_NAMES},
    **{name: name for name in _PLAIN_NAMES},
    PROFILE: r"GENE.?EXPRESSION.?PROFILE",
    "ADNIMERGE": r"ADNIMERGE(?!2(?!\d))",
    "ADAS": r"(^|_)ADAS(_ADNIGO23)?[^A-Z]*$",
    "adni_plasma_qc_multiplex": r"PLASMA_QC_MULTIPLEX",
    "VITALS": r"(^|_)VITALS",
    "UCSFFSX": r"UCSFFSX(?!\d)",
    "UCSFFSX51": r"UCSFFSX51(?!_ADNI1)",
    "UCBERKELEYFDG_8mm": r"UCBERKELEYFDG_8MM",
    "UCBERKELEY_AMY_6MM": r"UCBERKELEY_AMY",
    "UCBERKELEY_TAU_6MM": r"UCBERKELEY_TAU(?!PVC)",
    "UCBERKELEYAV1451": r"UCBERKELEYAV1451(?!_PVC)",
    "UCBERKELEY_TAUPVC_6MM": r"UCBERKELEY_TAUPVC",
}
_DAY = r"(?i)\d\d(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\d{4}"
_ARCHIVE = r"(?i)ADNIMERGE2.*\.(tar|tar\.gz|tgz)"


class Download:
    """The tables in a folder, its subfolders, its zips and its archive. Each is parsed only when asked for."""

    def __init__(self, folder: str | Path, origin: Origin, missing: Collection[str]) -> None:
        self.folder, self.origin, self._missing = Path(folder), origin, missing
        if not self.folder.exists():
            raise InputError(f"data.dir {folder} does not exist. Name the folder of ADNI downloads.")
        paths = sorted(self.folder.rglob("*")) if self.folder.is_dir() else [self.folder]
        paths = [path for path in paths if not path.name.startswith(".") and path.is_file()]
        self._files = [File(path) for path in paths if is_table(path.name) or _is_known_rda(path.name)]
        self._files += [file for path in paths if path.suffix.lower() == ".zip" for file in tables_in(path)]
        self._archives = [File(path) for path in paths if re.fullmatch(_ARCHIVE, path.name)]

    def has(self, table: str) -> bool:
        """Whether the table was downloaded."""
        return bool(self._matching(table) or self._in_archive(table))

    def lacks(self, table: str, needed_by: str) -> InputError:
        """The error for a table that was not downloaded."""
        found = some(file.name for file in (*self._archives, *self._files)) or "no tables"
        return InputError(
            f"{self.folder} has no {table} table, which is needed by {needed_by}. Download it from ADNI into that "
            f"folder. Found: {found}."
        )

    def file(self, table: str, needed_by: str = "this study") -> File:
        """A table's own file; the latest download, where there are several."""
        if not (found := self._matching(table)):
            raise self.lacks(table, needed_by)
        return self._latest(found, table)

    def table(self, table: str, needed_by: str = "this study") -> Table:
        """Read a table. A file of its own goes before the archive, which lags behind."""
        if not self._matching(table) and (name := self._in_archive(table)):
            name, packed = f"{name} in {self._archive.name}", self._packed[name]
        elif (file := self.file(table, needed_by)).suffix == ".rda":
            name, packed = file.name, None
        else:
            return Table(read_sheet(file, ("RID", "PTID")), file.name, self._missing)

        from staging.data.sources.adni.rda import MAX_TABLE_BYTES, read_rda

        if packed is None:
            with file.path.open("rb") as stream:
                packed = stream.read(MAX_TABLE_BYTES + 1)
        return Table(read_rda(packed, name), name, self._missing)

    @cached_property
    def _archive(self) -> File:
        return self._latest(self._archives, "ADNIMERGE2")

    @cached_property
    def _packed(self) -> dict[str, bytes]:
        return packed_tables(self._archive, _is_known_rda) if self._archives else {}

    def _in_archive(self, table: str) -> str | None:
        return min((name for name in self._packed if _is_named(name, table)), default=None)

    def _matching(self, table: str) -> list[File]:
        return [file for file in self._files if _is_named(file.name, table)]

    def _latest(self, files: list[File], what: str) -> File:
        latest = max(files, key=lambda file: (file.suffix != ".rda", _downloaded(file), file.path.stat().st_mtime))
        if len({file.name for file in files}) > 1:
            self.origin.notes.append(f"Of several {what} files, {latest.name} was read.")
        return self.origin.read(latest)


def _is_named(file_name: str, table: str) -> bool:
    stem = re.sub(rf"{_DAY}|(\.[a-z]+)+$", "", file_name)
    return bool(re.search(_FILE_NAMES[table], stem.upper()))


def _is_known_rda(name: str) -> bool:
    is_rda = name.lower().endswith(".rda") and not name.startswith(".") and "_DICT" not in name.upper()
    return is_rda and any(_is_named(name, table) for table in _FILE_NAMES if table != PROFILE)


def _downloaded(file: File) -> datetime:
    days = re.findall(_DAY, file.name)
    return pd.to_datetime(days[-1], format="%d%b%Y") if days else datetime.min
