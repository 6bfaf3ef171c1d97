"""Writing files whole or not at all, without pickle, and so that text stays text."""

import dataclasses
import hashlib
import io
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.core.errors import InputError
from staging.core.targets import require_trust, resolve

FORMAT_VERSION = 2
# What format 1 called some classes and their fields.
_RENAMED_TYPES = {"Network": "MLPEnsemble"}
_RENAMED_FIELDS = {"owners": "input_features", "sharpness": "logit_spread"}

_ROWS_AT_ONCE = 50_000
_POWERS_OF_TEN = 10.0 ** np.arange(23)
_STORABLE: dict[str, type] = {}
# What a spreadsheet would run as a formula. Leading apostrophes are included so that escaping is reversible.
_FORMULA = r"'*(?![+-]?([\d.]+(e[+-]?\d+)?)?$)[=+\-@\t\r]"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_empty(path: Path) -> None:
    """Refuse to write over a file, or into a folder that holds anything."""
    if path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
        problem = "is not an empty folder" if path.is_dir() else "already exists"
        raise InputError(f"{path} {problem}, and is never overwritten. Choose another out=.")


def digest(*parts: Any) -> str:
    """A short fingerprint of arrays and JSON-like values."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part.T).data)
        else:
            state.update(json.dumps(part, sort_keys=True, default=str).encode())
    return state.hexdigest()[:16]


def text_digest(paths: Iterable[Path]) -> str:
    """A fingerprint of some text files, wherever they lie."""
    return digest(sorted({path.read_text(encoding="utf-8") for path in paths}))


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON, in which an undefined number is null."""
    strict = json.loads(json.dumps(value, default=lambda item: item.tolist()), parse_constant=lambda _: None)
    write_text(path, json.dumps(strict, indent=2) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError) as error:
        raise damaged(path, error) from None


def damaged(path: Path, cause: object) -> InputError:
    """The error for a stored file that is not as it was written."""
    return InputError(f"{path} is missing or damaged ({cause}). Copy it again from the original run.")


def as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell[:1] in "'=+-@\t\r" and re.match(_FORMULA, cell) else cell


def _from_text(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and re.match(_FORMULA, cell) else cell


def write_lines(path: Path, rows: Iterable[Iterable[str]]) -> None:
    """Write rows of tab-separated cells with no header, as gene lists are."""
    lines = ("\t".join(as_text(" ".join(cell.split())) for cell in row) for row in rows)
    write_text(path, "".join(f"{line}\n" for line in lines))


def csv_text(table: pd.DataFrame, digits: int | None = None) -> str:
    """A table as CSV that is safe to open in a spreadsheet, with numbers cut to some significant `digits`."""
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.assign(**{name: table[name].astype(object).map(as_text) for name in text}).rename(columns=as_text)
    return _rounded_csv(safe, digits) if digits and safe.size else str(safe.to_csv(index=False, lineterminator="\n"))


def _rounded_csv(table: pd.DataFrame, digits: int) -> str:
    """Arrow spells numbers several times faster than pandas, which shows on a table of all probes."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def spelt(column: pd.Series) -> pa.Array:
        if column.dtype.kind != "f":
            text = pa.array(column.astype(str).to_numpy(object), pa.string(), mask=column.isna().to_numpy())
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            return pc.if_else(pc.match_substring_regex(text, '[",\r\n]'), quoted, text)
        values = column.to_numpy(float)
        with np.errstate(all="ignore"):
            places = np.nan_to_num(digits - 1 - np.floor(np.log10(np.abs(values))), posinf=0, neginf=0)
            # Powers of ten are exact only in this range, so the few numbers beyond it are spelt one by one.
            extreme, scale = (places < 0) | (places > 22), _POWERS_OF_TEN[places.clip(0, 22).astype(int)]
            text = pa.array(np.rint(values * scale) / scale, from_pandas=True).cast(pa.string())
        others = pa.array([f"{one:.{digits}g}" for one in values[extreme]], pa.string())
        return pc.replace_with_mask(text, extreme, others) if len(others) else text

    lines = pc.binary_join_element_wise(*(spelt(column) for _, column in table.items()), ",", null_handling="replace")
    return str(table[:0].to_csv(index=False, lineterminator="\n")) + "\n".join([*lines.to_pylist(), ""])


def write_csv(path: Path, table: pd.DataFrame, digits: int | None = None) -> None:
    """Write `csv_text`, a few rows at a time, since text takes many times the memory of numbers."""
    header = csv_text(table.iloc[:0])
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        stream.write(header)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            stream.write(csv_text(table.iloc[start : start + _ROWS_AT_ONCE], digits).removeprefix(header))


_TEXT_COLUMNS = (
    *("sample_id", "subject_id", "label", "predicted", "feature", "symbol", "entrez", "class", "level"),
    *("batch", "site", "from", "to", "arm", "group", "marker", "input", "stand_ins", "split", "variable", "markers"),
    *("cohort", "trained_on", "tested_on"),
)


def read_csv(path: Path) -> pd.DataFrame:
    """Read back a table of `write_csv`, keeping ids and labels as text."""
    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(_TEXT_COLUMNS, object), keep_default_na=False, na_values=[""])
    except (FileNotFoundError, ValueError) as error:
        raise damaged(path, error) from None
    for name in table:
        if not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = table[name].astype(object).map(_from_text).astype(object)
    return table.rename(columns=_from_text)


@dataclasses.dataclass(frozen=True)
class Attachment:
    """Bytes in another library's safe format, which are stored as a file of that format beside the archive."""

    suffix: str
    content: bytes


def storable[T](cls: type[T]) -> type[T]:
    """Allow a dataclass of arrays and plain values to pass through `save` and `load`."""
    _STORABLE[cls.__name__ if cls.__module__.startswith("staging.") else f"{cls.__module__}.{cls.__name__}"] = cls
    return cls


def dumps(value: Any) -> tuple[bytes, list[Attachment]]:
    """A value as an `.npz` archive of its arrays, with a JSON description that refers to them; and its attachments."""
    arrays: dict[str, Any] = {}
    attachments = []

    def describe(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays[name := f"array{len(arrays)}"] = item
            return {"$array": name}
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, Attachment):
            attachments.append(item)
            return {"$attachment": item.suffix, "sha256": hashlib.sha256(item.content).hexdigest()}
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        return {"$type": type(item).__name__, "$module": type(item).__module__, **fields}

    description = np.frombuffer(json.dumps(value, default=describe).encode(), dtype=np.uint8)
    np.savez(stream := io.BytesIO(), allow_pickle=False, description=description, **arrays)
    return stream.getvalue(), attachments


def loads(archive: bytes, path: Path = Path()) -> Any:
    """A value of `dumps`. Only arrays and `storable` classes come back, and another package's only if trusted."""
    with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:

        def restore(item: dict[str, Any]) -> Any:
            if "$array" in item:
                return arrays[item["$array"]]
            if "$attachment" in item:
                content = path.with_suffix(item["$attachment"]).read_bytes()
                if hashlib.sha256(content).hexdigest() != item["sha256"]:
                    raise damaged(path.with_suffix(item["$attachment"]), "it is not the file that was written")
                return Attachment(item["$attachment"], content)
            if "$type" not in item:
                return item
            kind = _storable_class(item.pop("$type"), item.pop("$module", "staging"))
            return kind(**{_RENAMED_FIELDS.get(name, name): value for name, value in item.items()})

        return json.loads(arrays["description"].tobytes(), object_hook=restore)


def save(path: Path, value: Any) -> None:
    """Store a value as an `.npz` file."""
    archive, attachments = dumps(value)
    for target, content in (*((path.with_suffix(one.suffix), one.content) for one in attachments), (path, archive)):
        with replacing(target) as partial:
            partial.write_bytes(content)


def load(path: Path) -> Any:
    """Read a value of `save`."""
    try:
        return loads(path.read_bytes(), path)
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in zipfile, zlib, NumPy or json
        raise damaged(path, error) from error


def check_format(record: dict[str, Any], path: Path) -> None:
    """Refuse a stored run or model that this release cannot read."""
    if record.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {record.get('format_version')}, and this release reads "
            f"versions up to {FORMAT_VERSION}. Upgrade ad-staging."
        )


def _storable_class(name: str, module: str) -> type:
    if module.partition(".")[0] != "staging":
        require_trust([name := f"{module}.{name}"])
        resolve(name)
    elif name not in _STORABLE and module.startswith("staging.models."):
        import_module(module)
    return _STORABLE[_RENAMED_TYPES.get(name, name)]
