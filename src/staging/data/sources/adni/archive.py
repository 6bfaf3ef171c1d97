"""The tables in ADNIMERGE2.tar.gz. Nothing is unpacked to disk."""

import io
import tarfile
from collections.abc import Callable
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO

from staging.core.errors import InputError
from staging.data.files.file import File

# Version 0.1.1 is 83 MB, with 217 tables and their help pages.
MAX_ARCHIVE_BYTES = 2**30
MAX_ENTRIES = 20_000
MAX_HEADER_BYTES = 2**16
_MOST_HEADER_FIELDS = 100


def packed_tables(archive: File, is_known: Callable[[str], bool]) -> dict[str, bytes]:
    """The bytes of each known `.rda` file, by its name."""
    tables = {}
    try:
        with archive.open() as stream, tarfile.open(fileobj=(limited := _Limited(stream, archive)), mode="r|") as tar:
            for count, entry in enumerate(tar, start=1):
                if count > MAX_ENTRIES:
                    raise InputError(f"{archive.name} has more entries than the limit of {MAX_ENTRIES:,}.")
                _check_plain(archive, entry)
                limited.allow(entry.offset_data + entry.size)
                name = PurePosixPath(entry.name).name
                if is_known(name) and (content := tar.extractfile(entry)):
                    tables[name] = content.read()
            while limited.read(tarfile.RECORDSIZE):  # gzip compares its checksum only at the end
                pass
    except (tarfile.TarError, RecursionError) as error:
        raise InputError(f"{archive.path} is damaged or cut short ({error}). Download it again.") from None
    return tables


class _Limited(io.BytesIO):
    """Unpacks only what has been checked, since tarfile reads a header of any size before it shows the entry."""

    def __init__(self, stream: IO[bytes], archive: File) -> None:
        self._stream, self._archive, self._allowed = stream, archive, 0

    def allow(self, size: int) -> None:
        if size > MAX_ARCHIVE_BYTES:
            raise InputError(f"{self._archive.name} unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB.")
        self._archive.check_unpacked_size(size)
        self._allowed = size

    def read(self, size: int | None = -1, /) -> bytes:
        if self._stream.tell() > self._allowed + MAX_HEADER_BYTES:
            raise InputError(f"{self._archive.name} has a header over the limit of {MAX_HEADER_BYTES >> 10} KiB.")
        return self._stream.read(size or 0)


def _check_plain(archive: File, entry: tarfile.TarInfo) -> None:
    path = PureWindowsPath(entry.name)  # which knows both kinds of slash
    if path.anchor or ".." in path.parts:
        problem = "points outside the archive"
    elif entry.issparse() or entry.size < 0 or not (entry.isfile() or entry.isdir()):
        problem = "is a link or a special file"
    elif len(path.name) > 255 or len(entry.pax_headers) > _MOST_HEADER_FIELDS:
        problem = "has too long a name or header"
    else:
        return
    raise InputError(f"{archive.name} is not as ADNI gives it: {entry.name[:80]!r} {problem}. Download it again.")
