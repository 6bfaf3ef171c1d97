"""Formats that store types: Parquet and AnnData."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from staging.core.errors import InputError
from staging.data.files.file import File, check_cells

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
        check_cells(file.name, *store["X"].attrs.get("shape", getattr(store["X"], "shape", (0, 0))))
    return anndata.read_h5ad(file.path)


def dense_values(annotated: Any) -> np.ndarray:
    """The matrix of an AnnData."""
    check_cells("The AnnData", *annotated.shape)
    values = annotated.X.astype(np.float32, copy=False)
    return values.toarray() if hasattr(values, "toarray") else np.asarray(values)


def with_id_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Move an index that names the rows into a first column with no name, as a CSV file has it."""
    frame = frame.rename(columns=lambda name: str(name).strip())
    counts_rows = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    ids = [] if counts_rows else [pd.Series(frame.index.astype(str), name=frame.index.name or "")]
    ids = [column for column in ids if column.name not in frame]
    return pd.concat([*ids, frame.reset_index(drop=True)], axis=1)
