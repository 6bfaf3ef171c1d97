"""Joining a sample sheet to a source's samples."""

from dataclasses import replace

import pandas as pd

from staging.core.settings import Data
from staging.data.cohort import Origin, Records
from staging.data.cohort.roles import SAMPLE_IDS
from staging.data.files.cells import text_cells
from staging.data.files.file import File
from staging.data.files.names import find, plain
from staging.data.files.sheet import check_unique, read_sheet
from staging.data.files.workbook import with_worksheet
from staging.data.sources.sample_names import SampleMatch, closest_names, match_samples, no_match

REPEATED_IDS = "Give each row its own id; if rows are visits of one person, name that column with data.subject."
UNLISTED = "not in the sample sheet"


def read_sample_sheet(
    data: Data, origin: Origin, samples: pd.DataFrame | None = None, worksheet: str | None = None
) -> pd.DataFrame | None:
    """The `samples` in memory, or else `data.samples`, if either is given."""
    expected = (data.label or "label", "sample_id")
    if samples is not None:
        return read_sheet(samples, expected)
    if not data.samples:
        return None
    file, usual = origin.read(File.at(data.samples)), (*expected, data.id or "sample", "diagnosis")
    return read_sheet(with_worksheet(file, worksheet, "data.samples_worksheet", origin.notes, usual, False), expected)


def with_id_of(sheet: pd.DataFrame | None, data: Data) -> Data:
    """The options for joining a sheet, where `data.id` may have named a column of another table."""
    return data if sheet is None or find(sheet, data.id or "") else data.replace(id=None)


def join(
    records: Records, sheet: pd.DataFrame, data: Data, match: SampleMatch | None = None, keep_unlisted: bool = False
) -> Records:
    """The records with the sheet's columns. Unless `keep_unlisted`, the sheet says who takes part, and names them."""
    own = records.sheet.index
    match = match or match_samples(own, sheet, data.id)
    if not match.ids:
        raise no_match(records.genes.columns.index if records.genes else [], own, sheet, data.id)
    ids = text_cells(sheet[match.column])
    sheet = _indexed(sheet[ids.notna()], ids.dropna())
    check_unique(sheet.index, "sample ids in the sample sheet", REPEATED_IDS)
    if match.respelt:
        name, found = next(iter(match.respelt.items()))
        records.origin.notes.append(
            f"{len(match.respelt):,} sample names were matched to the sheet's '{match.column}': '{name}' is '{found}'"
            + (", and so on." if len(match.respelt) > 1 else ".")
        )
    if keep_unlisted:
        sheet = _indexed(sheet.loc[list(match.ids.values())], list(match.ids))
    else:
        records, sheet = _listed(records, sheet, match)
    replaced = {plain(name) for name in sheet}
    replaced |= {"unlabelledbecause"} if "label" in replaced else set()
    kept = records.sheet[[name for name in records.sheet if plain(name) not in replaced]]
    joined = pd.concat([kept, sheet.reindex(kept.index)], axis=1)
    return replace(records, sheet=joined, markers=tuple(name for name in records.markers if name in kept))


def _listed(records: Records, sheet: pd.DataFrame, match: SampleMatch) -> tuple[Records, pd.DataFrame]:
    """The samples that both have, under the sheet's names."""
    own, names = records.sheet.index, match.ids
    unlisted, absent = own.difference(list(names)), sheet.index.difference(list(names.values()))
    spare = [*unlisted, *(name for name, why in records.excluded.items() if why == UNLISTED)]
    if spare and len(absent):
        close = "; ".join(f"'{name}' and '{found}'" for name, found in closest_names(spare, absent))
        records.origin.notes.append(
            f"Left unmatched: {len(spare):,} of the table's samples, and {len(absent):,} of the sheet's."
            + (f" The closest are {close}." if close else "")
        )
    # A title or a file name that led to a row is not that sample's id.
    usual = find(sheet, *SAMPLE_IDS[:-2]) if match.respelt else None
    if usual and (ids := text_cells(sheet[usual])).notna().all() and ids.is_unique and not ids.isin(unlisted).any():
        names, absent = {name: ids[found] for name, found in names.items()}, ids[absent]
        sheet = _indexed(sheet, ids)
    excluded = records.excluded | dict.fromkeys(unlisted, UNLISTED)
    excluded |= dict.fromkeys(absent, "in the sample sheet, but has no values")
    genes = records.genes and replace(records.genes, rows=records.genes.rows.rename(index=names))
    listed = records.sheet[own.isin(list(names))].rename(index=names)
    return replace(records, sheet=listed, genes=genes, excluded=excluded), sheet


def _indexed(sheet: pd.DataFrame, ids: pd.Series | list[str]) -> pd.DataFrame:
    return sheet.set_axis(pd.Index(list(ids), dtype=object))
