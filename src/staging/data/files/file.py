"""A file on disk or inside a zip, and the limits on its size."""

import gzip
import hashlib
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from psutil import virtual_memory

from staging.core.errors import InputError, some

MAX_CELLS = 4_000_000_000
MAX_BYTES = 100 * 2**30
MAX_LINE_BYTES = 64 * 2**20
# Real tables pack 3 to 50 times; a decompression bomb about 1,000 times.
MAX_PACKING = 200
_ALWAYS_ALLOWED_BYTES = 64 * 2**20
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".gz", ".parquet", ".annot")


@dataclass(frozen=True)
class File:
    """A path, the member to read where the path is a zip, and the worksheet where it is a workbook."""

    path: Path
    member: str | None = None
    worksheet: str | None = None

    @classmethod
    def at(cls, path: str | Path) -> File:
        """The file that a user named; for a zip, the one table in it."""
        path = Path(path)
        if not path.is_file():
            problem = "is a folder, not a file" if path.is_dir() else "does not exist"
            raise InputError(f"{path} {problem}. Check the path, and put quotes round one with spaces.")
        if path.suffix.lower() != ".zip":
            return cls(path)
        entries = [entry for entry in members(path) if not entry.is_dir() and not entry.flag_bits & 1]
        tables = [cls(path, entries[0].filename)] if len(entries) == 1 else tables_in(path)
        if len(tables) != 1:
            held = some(table.name for table in tables) or "none"
            raise InputError(f"{path} must hold one table, and holds: {held}. Unzip it and name the file.")
        return tables[0]

    @property
    def name(self) -> str:
        """The file's own name, without folders."""
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def suffix(self) -> str:
        """The lower-case suffix that tells the format."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes."""
        try:
            with ExitStack() as stack:
                stream: Any = stack.enter_context(self.path.open("rb"))
                if self.member:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
                if stream.peek(2)[:2] == b"\x1f\x8b":
                    stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(f"{self.path} is damaged or cut short ({error}). Download it again.") from None

    def checksum(self) -> str:
        """SHA-256 of the file as it lies on disk."""
        with self.path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def check_unpacked_size(self, size: int) -> None:
        """Refuse a file that is, or unpacks to, more than any real table."""
        if size > MAX_BYTES:
            raise InputError(f"{self.name} is larger than the limit of {MAX_BYTES >> 30} GiB.")
        if size > max(_ALWAYS_ALLOWED_BYTES, MAX_PACKING * self.path.stat().st_size):
            raise InputError(
                f"{self.name} unpacks to over {MAX_PACKING} times its size, which is the limit. "
                "If it is a real table, unpack it first."
            )


def check_cells(name: str, rows: int, columns: int, bytes_each: int = 8) -> None:
    """Refuse a table with too many cells for the limit, or for this machine's memory."""
    size = f"{name} has {rows:,} x {columns:,} cells"
    if rows * columns > MAX_CELLS:
        raise InputError(f"{size}, over the limit of {MAX_CELLS:,}.")
    if (needed := rows * columns * bytes_each) > (memory := virtual_memory().total):
        raise InputError(f"{size}, and needs about {needed >> 30} GiB to read. This machine has {memory >> 30} GiB.")


def is_table(name: str) -> bool:
    """Whether a name is that of a data table, and no dictionary or hidden file."""
    name = name.lower()
    return (
        name.endswith(_TABLE_SUFFIXES)
        and not name.startswith((".", "~$", "readme"))
        and not re.search(r"_dict|\.tar\.gz$", name)
    )


def members(path: Path) -> list[zipfile.ZipInfo]:
    """The entries of a zip."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.infolist()
    except zipfile.BadZipFile:
        raise InputError(f"{path} is damaged or cut short. Download it again.") from None


def tables_in(path: Path) -> list[File]:
    """The tables in a zip."""
    found = (File(path, entry.filename) for entry in members(path) if not entry.flag_bits & 1)
    return [file for file in found if is_table(file.name)]
