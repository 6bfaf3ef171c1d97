"""Formats that store types: Parquet and AnnData."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from staging.core.arrays import Array
from staging.core.errors import InputError, option, some, suggest
from staging.data.files.file import File, check_cells
from staging.data.files.names import find

TYPED_SUFFIXES = (".parquet", ".pq", ".h5ad")


def read_typed(file: File) -> Any:
    """Read a Parquet file as a DataFrame, or an `.h5ad` file as AnnData."""
    try:
        return _read_anndata(file) if file.suffix == ".h5ad" else _read_parquet(file)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{file.name} cannot be read as {file.suffix[1:]} ({error}).") from None


def _read_parquet(file: File) -> pd.DataFrame:
    import pyarrow.parquet as pq

    with file.open() as stream:
        table = pq.ParquetFile(stream, thrift_string_size_limit=2**30, thrift_container_size_limit=2**26)
        check_cells(file.name, table.metadata.num_rows, table.metadata.num_columns)
        return table.read().to_pandas()


def _read_anndata(file: File) -> Any:
    import anndata
    import h5py

    with h5py.File(file.path) as store:
        for name in ("X", "raw/X", *(f"layers/{layer}" for layer in store.get("layers", ()))):
            if name in store:
                check_cells(file.name, *store[name].attrs.get("shape", getattr(store[name], "shape", None) or (0, 0)))
    return anndata.read_h5ad(file.path)


@dataclass(frozen=True)
class Layer:
    """One matrix of an AnnData, dense and in memory."""

    values: Array
    obs: pd.DataFrame
    var: pd.DataFrame

    @classmethod
    def of(cls, annotated: Any, named: str | None = None, notes: list[str] | None = None) -> Layer:
        """The layer that `data.layer` named, which may be `raw`; otherwise X, or the only matrix that there is."""
        if isinstance(annotated, Layer):
            return annotated
        has_x = "X" in annotated.file if annotated.isbacked else annotated.X is not None
        layers = filter(None, annotated.layers)  # X is among them, under None
        names = [*["X"] * has_x, *layers, *["raw"] * (annotated.raw is not None)]
        if not names:
            raise InputError("The AnnData holds no matrix: it has no X, layers or raw.")
        if not named and not has_x and len(names) > 1:
            raise InputError(
                f"The AnnData has no X. Choose from {some(names)}, as in {option('data.layer', names[0])}."
            )
        if (name := find(names, named or names[0])) is None:
            raise InputError(f"The AnnData has no layer '{named}'. {suggest(named or '', names)}")
        if notes is not None and not named and len(names) > 1:
            notes.append(f"Read the AnnData's X. data.layer chooses another matrix: {some(names[1:])}.")
        holder = annotated.raw if name == "raw" and name not in annotated.layers else annotated
        is_layer = name in annotated.layers
        check_cells("The AnnData", *holder.shape)
        values = annotated.layers[name] if is_layer else holder.X
        values = values.to_memory() if hasattr(values, "to_memory") else values  # sparse, and backed by a file
        values = values.astype(np.float32).toarray() if hasattr(values, "toarray") else np.asarray(values, np.float32)
        return cls(values, annotated.obs.copy(), holder.var.copy())


def with_id_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Move an index that names the rows into a first column with no name, as a CSV file has it."""
    frame = frame.rename(columns=lambda name: str(name).strip())
    counts_rows = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    ids = [] if counts_rows else [pd.Series(frame.index.map(str), name=frame.index.name or "")]
    ids = [column for column in ids if column.name not in frame]
    return pd.concat([*ids, frame.reset_index(drop=True)], axis=1)
