"""The data frame in an `.rda` file."""

import bz2
import lzma
import struct
import zlib
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectType
from rdata.parser._xdr import ParserXDR

from staging.core.errors import InputError

# ADNI's largest table of those read, UCSFFSX7, has 4 million cells in about 35 MiB.
MAX_TABLE_BYTES = 128 * 2**20
MAX_CELLS = 20_000_000
MAX_OBJECTS = 500_000
_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": partial(zlib.decompressobj, wbits=31),
    b"BZ": bz2.BZ2Decompressor,
    b"\xfd7": partial(lzma.LZMADecompressor, memlimit=2 * MAX_TABLE_BYTES),
}
_HEADERS = (b"RDX2\nX\n", b"RDX3\nX\n")
_DATE_COLUMNS = ("EXAMDATE", "VISDATE", "SCANDATE", "RUNDATE")
_PLAIN_STRING_MASK = 0x6FF  # an object's type, and its flags for attributes and a tag


def read_rda(packed: bytes, name: str) -> pd.DataFrame:
    """A table with labels in place of factors, and its dates as text."""
    try:
        data = _unpacked(packed, name)
        frame = _Parser(memoryview(data)[len(_HEADERS[0]) :], name).parse_all().object.value[0]
        about = _attributes(frame)
        if "data.frame" not in _strings(about.get("class")):
            raise InputError(f"{name} holds no table. Download it again.")
        named = zip(_strings(about["names"]), frame.value, strict=True)
        columns = {column: _cells(values, column) for column, values in named if values.info.type != RObjectType.VEC}
        if len({len(column) for column in columns.values()}) > 1:
            raise ValueError("its columns differ in length")
        return pd.DataFrame(columns).rename(lambda number: f"row{number + 1}")
    except InputError:
        raise
    except Exception as error:  # rdata has no error of its own, and raises a dozen kinds
        raise InputError(f"{name} is damaged or cut short ({str(error)[:80]}). Download it again.") from None


def _unpacked(data: bytes, name: str) -> bytes:
    if unpacker := _UNPACKERS.get(data[:2]):
        data = (stream := unpacker()).decompress(data, MAX_TABLE_BYTES + 1)
        if not stream.eof and len(data) <= MAX_TABLE_BYTES:
            raise EOFError("it ends early")
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
    if not data.startswith(_HEADERS):
        raise InputError(f"{name} is not a table as R saves it. Download it again.")
    return data


class _Parser(ParserXDR):
    """rdata's parser, with limits, and reading each distinct string once: ADNI's tables are mostly repeated labels."""

    def __init__(self, data: memoryview, name: str) -> None:
        constructors = {kind: partial(self._expand, kind) for kind in DEFAULT_ALTREP_MAP}
        super().__init__(data, expand_altrep=True, altrep_constructor_dict=constructors)
        self._name, self._objects, self._expanded = name, 0, 0
        self._seen: dict[bytes, RObject] = {}

    def parse_R_object(self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None) -> Any:
        start, string = self.file.tell(), b""
        flags, length = struct.unpack(">ii", (head := self.file.read(8)).ljust(8))
        if flags & _PLAIN_STRING_MASK == RObjectType.CHAR.value and info_int is None:
            string = head + self.file.read(max(length, 0))
            if seen := self._seen.get(string):
                return seen
        self.file.seek(start)
        self._count(objects=1)
        parsed = super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        if string:
            self._seen[string] = parsed
        return parsed

    def _expand(self, kind: bytes, state: RObject) -> Any:
        """R stores 1:n as three numbers, however large n is."""
        if kind.startswith(b"compact"):
            self._count(cells=abs(state.value[0]))
        elif kind == b"deferred_string":
            self._count(objects=len(state.value[0].value))
        return DEFAULT_ALTREP_MAP[kind](state)

    def _count(self, objects: int = 0, cells: float = 0) -> None:
        self._objects += objects
        self._expanded += int(cells)
        if self._objects > MAX_OBJECTS or self._expanded > MAX_CELLS:
            raise InputError(
                f"{self._name} is over the limit of {MAX_CELLS:,} cells or {MAX_OBJECTS:,} different texts and objects."
            )


def _attributes(owner: RObject) -> dict[str, RObject]:
    """Unconverted, as those that R's packages add may hold code, on which rdata's converter fails."""
    found, node = {}, owner.attributes
    while node and node.tag:
        symbol = node.tag.referenced_object or node.tag
        found[symbol.value.value.decode()], node = node.value
    return found


def _strings(vector: RObject | None) -> list[Any]:
    cells = [cell.value for cell in vector.value] if vector else []
    decoded = {cell: (cell or b"").decode(errors="replace").strip() or None for cell in set(cells)}
    return [decoded[cell] for cell in cells]


def _cells(column: RObject, name: str) -> pd.Series:
    if column.info.type == RObjectType.STR:
        return pd.Series(_strings(column), dtype=object)
    values = pd.Series(np.ma.filled(column.value.astype(float), np.nan))
    about = _attributes(column)
    kinds = _strings(about.get("class"))
    if "factor" in kinds:
        return values.map(dict(enumerate(_strings(about["levels"]), start=1))).astype(object)
    if "Date" in kinds or name.upper() in _DATE_COLUMNS:
        days = values // (86_400 if "POSIXct" in kinds else 1)
        return days.map({day: str(np.datetime64(int(day), "D")) for day in days.dropna().unique()}).astype(object)
    return values
