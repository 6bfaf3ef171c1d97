"""Ordinary tables: features with a label column, or with a sample sheet joined by id."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.core.settings import Data, Name
from staging.data.cohort import Origin, Records
from staging.data.cohort.request import Request
from staging.data.cohort.roles import SAMPLE_IDS, USUAL_NAMES, sheet_names
from staging.data.cohort.symbols import ENTREZ_COLUMNS, JOINER, SYMBOL_COLUMNS
from staging.data.files.cells import text_cells, try_numbers
from staging.data.files.file import File
from staging.data.files.matrix import Matrix, read_matrix
from staging.data.files.names import find, plain, require
from staging.data.files.sheet import check_unique, read_sheet
from staging.data.files.text import TOTAL
from staging.data.sources.base import Source
from staging.data.sources.tidy import is_sum

IN_MEMORY = "a table in memory"
_REPEATED_IDS = "Give each row its own id; if rows are visits of one person, name that column with data.subject."
_ANNOTATION = (*SYMBOL_COLUMNS, *ENTREZ_COLUMNS, "description")


class Table(Source):
    """A file of features, with a label column or a sample sheet."""

    path: Name | None = None

    def tables(self) -> tuple[Any, Any]:
        """The file, which is parsed once the study's columns are known."""
        if not self.path:
            raise InputError("data=table needs data.path, the file of features.")
        return File.at(self.path), None


def read_table(request: Request, table: Any, samples: Any = None, name: str = IN_MEMORY) -> Records:
    """Read a file, DataFrame, AnnData or array, with labels or a sheet given here or as `data.samples`."""
    data, features, origin = request.data, request.features, Origin(name)
    if isinstance(table, File):
        origin.name = origin.read(table).name
    table, samples = _as_frames(table, samples)
    if isinstance(table, pd.DataFrame) and samples is not None and _only_values(table):
        table, samples = (frame.set_axis(frame.index.astype(str)) for frame in (table, samples))
    sheet = _sample_sheet(data, origin, samples)
    if request.modality.genes:
        records = read_expression(table, sheet, request, origin)
        return replace(records, markers=tuple(records.sheet))
    records = _read_markers(table, data, origin, features)
    return records if sheet is None else _join(records, sheet, data)


def read_expression(table: Any, sheet: pd.DataFrame | None, request: Request, origin: Origin) -> Records:
    """Read an expression matrix that lies either way round."""
    data = request.data
    described = sheet_names(request)
    key = [] if sheet is None else [name for name in sheet.columns[:1] if name and not find(described, name)]
    matrix = read_matrix(table, described, data.missing, [*key, *_ANNOTATION])
    if (sums := is_sum(matrix.rows.index, matrix.values, origin.notes)).any():
        matrix = matrix.without_rows(sums)
    if not matrix.rows_named:  # the subject names the rows where each person has one
        column = find(matrix.rows, *filter(None, (data.id, data.subject)), *USUAL_NAMES["subject_id"])
        if column and (ids := text_cells(matrix.rows[column]).fillna("")).is_unique:
            matrix = replace(matrix, rows=matrix.rows.set_axis(pd.Index(list(ids), dtype=object)), rows_named=True)
    if _samples_in_columns(matrix, sheet, data, request.features):
        matrix = matrix.transposed()
    if matrix.rows.index.has_duplicates and data.subject and find(matrix.rows, data.subject) and sheet is None:
        counted = pd.Index([f"row{number + 1}" for number in range(len(matrix.rows))], dtype=object)
        matrix = replace(matrix, rows=matrix.rows.set_axis(counted), rows_named=False)
    check_unique(matrix.rows.index, f"sample ids in {origin.name}", _REPEATED_IDS)
    if nameless := int((matrix.columns.index == "").sum()):
        origin.notes.append(f"{nameless} features have no name, and were left out.")
    check_unique(matrix.columns.index[matrix.columns.index != ""], f"feature names in {origin.name}")
    records = Records(matrix.rows, origin, matrix, ids_given=matrix.rows_named)
    return records if sheet is None else _join(records, sheet, data)


def add_sample_sheet(records: Records, request: Request) -> Records:
    """Join `data.samples`, if given, to any source."""
    sheet = _sample_sheet(request.data, records.origin)
    if sheet is None:
        return records
    joined = _join(records, sheet, request.data, keep_unlisted=True)
    return replace(joined, markers=tuple(dict.fromkeys([*records.markers, *joined.sheet])))


def add_annotation(genes: Matrix, path: Any, origin: Origin) -> Matrix:
    """Add symbols and Entrez ids from a probe annotation file, such as a GEO platform."""
    file = origin.read(File.at(path))
    sheet = read_sheet(file, SYMBOL_COLUMNS, comments=("!", "^", "#"))
    ids = _best_id_column(sheet, genes.columns.index)
    kept = [name for names in (SYMBOL_COLUMNS, ENTREZ_COLUMNS) if (name := find(sheet, *names))]
    if ids is None or not kept:
        raise InputError(
            f"{file.name} must have a column with the probe ids ({some(genes.columns.index, 3)}) and a "
            f"column 'symbol' or 'entrez'. It has: {some(sheet)}."
        )
    named = sheet[kept].set_axis(ids)[ids.notna().to_numpy()]
    if named.index.has_duplicates:  # one row for each gene of a probe
        named = named.groupby(level=0).agg(lambda cells: JOINER.join(sorted(set(text_cells(cells).dropna()))))
    return replace(genes, columns=named.reindex(genes.columns.index))


def _as_frames(table: Any, samples: Any) -> tuple[Any, pd.DataFrame | None]:
    """Arrays and lists, which name nothing, are matched by position."""
    if isinstance(table, np.ndarray):
        if table.ndim != 2:
            raise InputError(f"The features must have shape (samples, features), not {table.shape}.")
        names = [f"x{column:0{len(str(table.shape[1] - 1))}d}" for column in range(table.shape[1])]
        table = pd.DataFrame(table, getattr(samples, "index", None) if hasattr(samples, "iloc") else None, names)
    if isinstance(samples, np.ndarray | list | tuple) and np.ndim(samples) == 1 and not isinstance(table, File):
        if len(samples) != len(table):
            raise InputError(f"There are {len(samples):,} labels for {len(table):,} samples.")
        samples = pd.Series(samples, table.index if isinstance(table, pd.DataFrame) else table.obs_names)
    if isinstance(samples, pd.Series):
        samples = samples.to_frame("label")
    if samples is not None and not isinstance(samples, pd.DataFrame):
        raise InputError("samples must be a DataFrame or a Series indexed by sample id, or a list of labels.")
    return table, samples


def _only_values(table: pd.DataFrame) -> bool:
    """Whether the index, even one of integers, is all that names a DataFrame's rows."""
    first = table.iloc[:, 0]
    return find(table.columns.astype(str), *SAMPLE_IDS) is None and (
        pd.api.types.is_numeric_dtype(first) or not first.is_unique
    )


def _sample_sheet(data: Data, origin: Origin, samples: Any = None) -> pd.DataFrame | None:
    if samples is None and not data.samples:
        return None
    source = origin.read(File.at(data.samples or "")) if samples is None else samples
    return read_sheet(source, (data.label or "label", "sample_id"))


def _samples_in_columns(matrix: Matrix, sheet: pd.DataFrame | None, data: Data, features: Collection[str]) -> bool:
    down, across = matrix.rows.index, matrix.columns.index
    if sheet is not None:
        cells = {cell for name in sheet for cell in text_cells(sheet[name])}
        return across.isin(cells).mean() > down.isin(cells).mean()
    if down.isin(features).any() or across.isin(features).any():
        return down.isin(features).sum() > across.isin(features).sum()
    label = data.label or "label"
    if find(matrix.rows, label) or find(matrix.columns, label):
        return not find(matrix.rows, label)
    return matrix.rows_named and len(down) > len(across)


def _read_markers(table: Any, data: Data, origin: Origin, features: Collection[str]) -> Records:
    label = data.label or "label"
    sheet = read_sheet(table, (label, "sample_id", *features), totals=True)
    first = pd.Index(text_cells(sheet.iloc[:, 0]).fillna(""))
    if not find(sheet, label, *features) and find(first, label, *features):  # the samples lie in columns
        sums = is_sum(first, sheet.apply(lambda column: try_numbers(column)[0]).to_numpy(), origin.notes)
        sheet = sheet[~sums].set_index(sheet.columns[0]).T.rename_axis("sample_id").reset_index()
        check_unique(sheet.columns, f"feature names in {origin.name}")
    elif (sums := first.str.fullmatch(TOTAL)).any():
        origin.notes.append(f"The row '{first[sums][0]}' is no sample, and was left out.")
        sheet = sheet[~sums]
    name = _id_column(sheet, data)
    if name is None:
        return Records(sheet, origin, markers=tuple(sheet), ids_given=False)
    ids = text_cells(sheet[name])
    ids = ids.where(ids.notna(), sheet.index.to_series())
    check_unique(ids, f"sample ids in column '{name}' of {origin.name}", _REPEATED_IDS)
    counts_rows = name in ("", "Unnamed: 0") and ids.str.fullmatch(r"\d+").all() and not data.samples
    markers = tuple(column for column in sheet if column != name)
    return Records(
        sheet.set_axis(pd.Index(ids, dtype=object).rename(None)), origin, markers=markers, ids_given=not counts_rows
    )


def _id_column(sheet: pd.DataFrame, data: Data) -> str | None:
    if data.id and (not data.samples or find(sheet, data.id)):
        return require(sheet, data.id, "data.id")
    subject = data.subject and find(sheet, *(USUAL_NAMES["subject_id"] if data.subject == "auto" else [data.subject]))
    others = [name for name in sheet if name != subject and plain(name) != plain(data.label or "label")]
    if (usual := find(others, *SAMPLE_IDS)) is not None:
        return usual
    if subject and sheet[subject].is_unique:
        return subject
    first = sheet.iloc[:, 0]
    all_words = len(try_numbers(first)[1]) == len(first)
    return str(first.name) if first.name in others and all_words and first.is_unique and len(first) > 9 else None


def _best_id_column(sheet: pd.DataFrame, ids: pd.Index) -> pd.Series | None:
    """The column that holds most of the ids; among equals, the one named like an id."""
    usual = find(sheet, *SAMPLE_IDS)
    columns = (text_cells(sheet[name]) for name in sorted(sheet, key=lambda name: name != usual))
    best = max(columns, key=lambda column: ids.isin(column).sum())
    return best if ids.isin(best).any() else None


def _join(records: Records, sheet: pd.DataFrame, data: Data, keep_unlisted: bool = False) -> Records:
    own = records.sheet.index
    ids = text_cells(sheet[require(sheet, data.id, "data.id")]) if data.id else _best_id_column(sheet, own)
    if ids is None or not own.isin(ids).any():
        raise InputError(
            f"The sample sheet has none of the table's sample ids ({some(own, 3)}). Its first column holds "
            f"{some(sheet.iloc[:, 0], 3)}. Both files need the same ids, spelt alike."
        )
    sheet = sheet[ids.notna()].set_axis(pd.Index(ids.dropna(), dtype=object).rename(None))
    check_unique(sheet.index, "sample ids in the sample sheet", _REPEATED_IDS)
    excluded = dict(records.excluded)
    if not keep_unlisted:
        excluded |= dict.fromkeys(own.difference(sheet.index), "not in the sample sheet")
        excluded |= dict.fromkeys(sheet.index.difference(own), "in the sample sheet, but has no values")
        own = own[own.isin(sheet.index)]
    replaced = {plain(name) for name in sheet}
    replaced |= {"unlabelledbecause"} if "label" in replaced else set()
    kept = records.sheet.loc[own, [name for name in records.sheet if plain(name) not in replaced]]
    joined = pd.concat([kept, sheet.reindex(own)], axis=1)
    markers = tuple(name for name in records.markers if name in kept)
    return replace(records, sheet=joined, excluded=excluded, markers=markers)
