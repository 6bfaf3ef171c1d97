"""Tables with a row for each sample and feature."""

from typing import Any

import numpy as np
import pandas as pd

from staging.core.errors import InputError, option, some
from staging.data.cohort.request import Request
from staging.data.cohort.roles import sheet_names
from staging.data.files.cells import text_cells, try_numbers, typed
from staging.data.files.file import check_cells
from staging.data.files.matrix import Matrix, Preview
from staging.data.files.names import find, require
from staging.data.files.sheet import read_sheet
from staging.data.sources.sample_names import match_samples

_SAMPLES = ("sample_id", "sample", "sample_name", "R.FileName", "Run", "File.Name")
_FEATURES = (
    *("Assay", "OlinkID", "SeqId", "PG.ProteinGroups", "Protein.Group", "feature_id", "feature", "probe_id", "probe"),
    *("gene_id", "gene", "gene_name", "symbol", "gene_symbol", "protein_id", "protein", "analyte", "target", "marker"),
    *("biomarker", "metabolite", "variable", "name"),
)
_VALUES = (
    *("NPX", "PG.Quantity", "PG.MaxLFQ", "value", "count", "counts", "expression", "intensity", "abundance"),
    *("concentration", "result"),
)
_MOST_COLUMNS = 200
_LEAST_FEATURES, _EVIDENTLY_FEATURES = 2.5, 10


def read_long(
    table: Any, preview: Preview, sheet: pd.DataFrame | None, request: Request, feature: str | None, values: str | None
) -> tuple[Matrix, str] | None:
    """A long table as samples by features, and a sentence on how it was read. None for any other table."""
    header = preview.header
    if len(header) > _MOST_COLUMNS and not feature:
        return None
    data = request.data
    unspoken = [name for name in header if not find(filter(None, (data.label, data.subject, data.time)), name)]
    features = [require(header, feature, "data.feature")] if feature else _all_found(unspoken, _FEATURES)
    sample = features and _sample_column(preview, sheet, request, features, named=bool(feature))
    if not sample:
        if feature:
            raise InputError(f"Name the long table's column of samples with data.id. It has: {some(header, 25)}.")
        return None
    # Unless the user says so, a table is long only if it cannot be one of visits.
    repeats = any(_repeats(preview.head[:, header.index(name)]) for name in (sample, features[0]))
    if not feature and (not repeats or data.time or sample not in unspoken):
        return None
    rows = read_sheet(table)
    rows = rows[rows[sample].notna() & rows[features].notna().any(axis=1)]
    samples, distinct = text_cells(rows[sample]), rows[features[0]].nunique()
    pairs = len(rows[[sample, features[0]]].drop_duplicates())
    if not feature and pairs < max(_LEAST_FEATURES, distinct / 10) * max(1, samples.nunique()):
        return None
    is_evident = bool(feature or values) or distinct >= _EVIDENTLY_FEATURES
    measured = _value_columns(rows, sample, features, values, request)
    if not is_evident and (len(measured) != 1 or pairs < len(rows)):
        return None
    if len(measured) != 1:
        raise InputError(
            f"The table has a row for each '{sample}' and '{features[0]}', but its column of values is not evident. "
            f"Name it, as in {option('data.values', (measured or header)[-1])}. It has: {some(measured or header, 25)}."
        )
    numbers = typed(rows[measured[0]].set_axis(samples), request.data.missing, could_be_categories=False)
    if not pd.api.types.is_numeric_dtype(numbers):
        raise InputError(f"The column '{measured[0]}' holds no numbers. Name the column of values with data.values.")
    # Controls run on every plate repeat, and do no harm where the sheet leaves them out.
    used = samples.isin(list(match_samples(samples.unique(), sheet).ids)) if sheet is not None else samples.notna()
    for name in features:
        cells = pd.DataFrame({"sample": samples, "feature": text_cells(rows[name]), "value": numbers.to_numpy()})
        cells = cells.fillna({"feature": ""}).drop_duplicates()
        twice = cells[cells.duplicated(["sample", "feature"]) & used[cells.index]]
        if twice.empty:
            how = f"Read as a long table: samples in '{sample}', features in '{name}' and values in '{measured[0]}'."
            others = rows.drop(columns=[sample, measured[0]]).loc[cells.index]
            return _pivoted(others, cells, _all_found(header, (*sheet_names(request), *request.features))), how
    raise InputError(
        f"'{twice['sample'].iloc[0]}' has several values of '{twice['feature'].iloc[0]}' in the long table. Keep one "
        "row for each sample and feature, or name the columns that tell them apart with data.id and data.feature."
    )


def _all_found(header: list[str], wanted: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(filter(None, (find(header, name) for name in wanted))))


def _repeats(cells: np.ndarray) -> bool:
    return pd.Series(cells, dtype=object).nunique() <= 0.75 * len(cells)


def _sample_column(
    preview: Preview, sheet: pd.DataFrame | None, request: Request, features: list[str], named: bool
) -> str | None:
    """The column that is named so, or else the one of text that holds the sheet's ids."""
    others = [name for name in preview.header if name not in features]
    if usual := find(others, *filter(None, [request.data.id]), *_SAMPLES):
        return usual
    if sheet is None:
        return find(others, "id", "subject_id", "patient_id", "participant_id")
    ids = {cell for name in sheet if sheet[name].dropna().is_unique for cell in text_cells(sheet[name]).dropna()}
    for name in filter(None, others):
        cells = text_cells(pd.Series(preview.head[:, (at := preview.header.index(name))], dtype=object))
        if cells.isin(ids).mean() > 0.5 and (named or find(sheet, name) or not preview.holds_numbers(at)):
            return name
    return None


def _value_columns(
    rows: pd.DataFrame, sample: str, features: list[str], named: str | None, request: Request
) -> list[str]:
    """The columns that could hold the values: numbers that vary within a sample and within a feature."""
    if named:
        return [require(rows, named, "data.values")]
    usual = _all_found(list(rows), _VALUES)
    if len(usual) == 1:
        return usual
    numeric = [
        name
        for name in rows.columns.difference([sample, *features, ""], sort=False)
        if try_numbers(rows[name].head(1000), request.data.missing)[0].notna().mean() > 0.25
    ]
    keys = [pd.factorize(rows[name])[0] for name in (sample, features[0])]
    varied = [name for name in numeric if not _constant_within(rows[name], keys[0])]
    return [name for name in varied if not _constant_within(rows[name], keys[1])] or varied


def _constant_within(column: pd.Series, groups: np.ndarray) -> bool:
    return bool(pd.Series(pd.factorize(column)[0]).groupby(groups).nunique().max() == 1)


def _pivoted(others: pd.DataFrame, cells: pd.DataFrame, described: list[str]) -> Matrix:
    """The matrix, with each other column beside the samples or the features that it describes.

    A column with one value throughout goes with the features, unless it is `described` as the samples'.
    """
    (down, samples), (across, features) = pd.factorize(cells["sample"]), pd.factorize(cells["feature"])
    check_cells("The long table", len(samples), len(features))
    values = np.full((len(samples), len(features)), np.nan, dtype=np.float32)
    values[down, across] = cells["value"]
    of_features = [name for name in others if name not in described and _constant_within(others[name], across)]
    of_samples = [name for name in others if name not in of_features and _constant_within(others[name], down)]
    sides = [
        others[names].iloc[np.unique(codes, return_index=True)[1]].set_axis(pd.Index(ids, dtype=object))
        for names, codes, ids in ((of_samples, down, samples), (of_features, across, features))
    ]
    return Matrix(values, *sides)
