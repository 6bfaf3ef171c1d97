"""Telling a table's sample columns from its annotation, before any cell is read as a number."""

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.data.cohort.request import Request
from staging.data.cohort.symbols import ENTREZ_COLUMNS, SYMBOL_COLUMNS, without_version
from staging.data.files.cells import text_cells
from staging.data.files.matrix import Preview
from staging.data.files.matrix_parser import ID_NAME, SAMPLE_ID_NAMES, Columns
from staging.data.files.names import find, plain
from staging.data.sources.feature_rows import FLAG_COLUMNS
from staging.data.sources.sample_names import (
    BEST_VALUES,
    NOT_VALUES,
    SampleMatch,
    match_samples,
    shape_of,
    with_words,
)

# Only a sheet can tell every sample from annotation. Without one, these at least are no samples.
_ANNOTATION = {
    *map(plain, (*SYMBOL_COLUMNS, *ENTREZ_COLUMNS, *FLAG_COLUMNS)),
    *("chr", "chrom", "chromosome", "start", "end", "stop", "strand", "length", "genelength", "width", "gc"),
    *("description", "score"),
}
_ID_COLUMNS = 3
_MOST_SAMPLES_LIKELY = 2000


def listed_columns(
    preview: Preview, sheet: pd.DataFrame, column: str | None, values: str | None, notes: list[str]
) -> tuple[Columns, SampleMatch, list[str]] | None:
    """If the sheet's samples lie in columns: those columns, their ids, and the samples that it does not list."""
    header = preview.header
    down = share_in_rows(preview, sheet)
    if down > 0.5 and len(header) > _MOST_SAMPLES_LIKELY:
        return None
    try:
        match = match_samples(header, sheet, column, values)
    except InputError:
        if down > 0.5:  # features' names may hold numbers that are also ids
            return None
        raise
    if len(match.ids) < min(2, len(sheet)) or len(match.ids) / (len(header) - 1 or 1) <= down:
        return None
    listed, of_other_kinds = np.array([name in match.ids for name in header]), _other_kinds(header, match)
    shapes, (first, last) = {shape_of(name) for name in match.ids}, np.flatnonzero(listed)[[0, -1]]
    skipped, unlisted = np.zeros(len(header), dtype=bool), []
    for at in np.flatnonzero(~listed).tolist():
        name = header[at]
        names_features = not at and not (name in of_other_kinds and preview.holds_numbers(at))
        if not name or names_features or plain(name) in _ANNOTATION:
            continue
        could_be_sample = name not in of_other_kinds and (first < at < last or re.search(r"\d", name))
        if is_sample := shape_of(name) in shapes or bool(could_be_sample and preview.holds_numbers(at)):
            unlisted.append(name)
        skipped[at] = is_sample or name in of_other_kinds
    _note_others(preview, ~listed & ~np.isin(header, unlisted), notes)
    return Columns(listed, skipped), match, unlisted


def evident_columns(preview: Preview, request: Request, values: str | None, notes: list[str]) -> Columns | None:
    """With no sheet, the sample columns as their names show them, if the samples evidently lie in columns."""
    header = preview.header
    if request.features:
        in_columns = not without_version(header).isin(without_version(request.features)).any()
    else:
        label = request.data.label or "label"
        in_columns = not find(header, label) and find(map(str, preview.head[:, 0]), label) is not None
    if not in_columns:
        return None
    names = [name for name in header[1:] if name and plain(name) not in _ANNOTATION and not ID_NAME.fullmatch(name)]
    names = [name for name in names if not NOT_VALUES.search(name)]
    best = with_words(names, values) if values else list(filter(BEST_VALUES.search, names))
    if values and (leading := [name for name in best if plain(name).startswith(plain(values))]):
        best = leading  # of `Intensity` and `LFQ intensity`
    chosen = np.isin(header, best or names) & [preview.holds_numbers(at) for at in range(len(header))]
    chosen[0] = False
    if not chosen.any():
        return None
    _note_others(preview, ~chosen, notes)
    return Columns(chosen, np.array([bool(at and NOT_VALUES.search(name)) for at, name in enumerate(header)]) & ~chosen)


def share_in_rows(preview: Preview, sheet: pd.DataFrame) -> float:
    """About how many of the rows are named in the sheet, as a share."""
    cells = {cell for name in sheet for cell in text_cells(sheet[name]).dropna()}
    usual = find(preview.header, *SAMPLE_ID_NAMES)
    columns = [*preview.head[:, :_ID_COLUMNS].T, *([preview.head[:, preview.header.index(usual)]] if usual else [])]
    shares = [text_cells(pd.Series(column, dtype=object)).isin(cells).mean() for column in columns]
    return max(shares) * min(1, len(sheet) / max(1, preview.rows))


def _other_kinds(header: list[str], match: SampleMatch) -> set[str]:
    """The names of columns that give the samples another kind of value, such as a p value."""
    found = {name for name, count in Counter(header).items() if count > 1 or NOT_VALUES.search(name)}
    kinds = [around for around, count in Counter(match.passed_over.values()).items() if 2 * count >= len(match.ids)]
    of_a_kind = re.compile("|".join(re.escape(around).replace(r"\*", ".+") for around in kinds) or "$^")
    by_shape = defaultdict(list)
    for name in header:
        by_shape[shape_of(name)].append(name)
    numbers = [re.findall(r"\d+", name) for name in header if name in match.ids]
    for shape, names in by_shape.items():
        if of_a_kind.fullmatch(shape) or [re.findall(r"\d+", name) for name in names] == numbers:
            found.update(names)
    return found


def _note_others(preview: Preview, others: np.ndarray, notes: list[str]) -> None:
    alike = defaultdict(list)
    for name in (preview.header[at] for at in np.flatnonzero(others) if at and preview.header[at]):
        alike[shape_of(name)].append(name)
    if alike:
        kinds = (first + f" (and {len(rest)} like it)" * bool(rest) for first, *rest in alike.values())
        notes.append(f"Columns not read as samples: {some(kinds, 12)}.")
