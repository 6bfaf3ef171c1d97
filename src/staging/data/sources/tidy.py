"""Setting apart what a table holds beside its measurements: sums, row numbers, clinical scores and missing codes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from staging.core.arrays import Array, mean_filled
from staging.core.errors import InputError, some, suggest
from staging.core.settings import Data
from staging.data.cohort import Records
from staging.data.cohort.markers import among
from staging.data.files.cells import is_missing, try_numbers, without_codes
from staging.data.files.matrix import Matrix
from staging.data.files.names import find
from staging.data.files.text import TOTAL

# For tables of counts, in which a score's whole numbers do not give it away.
_CLINICAL_NAMES = (
    r"(?i)(mmse|moca|braak|cerad|thal|adas.?(cog)?.?(11|13)?|cdr.?(sb|sob|global)|cdr|pmi|bmi)"
    r"([\W_]?(score|stage|total))?"
)
# What HTSeq, STAR and featureCounts write beside the genes; R puts an X before an underscore.
_READ_SUMMARIES = (
    r"(?i)(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+"
)
_LEAST_COUNTED = 10
_MOST_DECIMALS = 2
_JUDGED_ROWS, _LEAST_JUDGED_COLUMNS, _MOST_SCORES = 60, 8, 200
_CHANCE = 1e-4


def tidy(records: Records, data: Data, required: bool = True) -> Records:
    """The records with only measurements as features. Unless `required`, `data.missing_in` may name absent columns."""
    if not records.roles_known:
        records = _without_row_numbers(_with_scores_in_sheet(_without_summaries(records), data), data)
    return _with_codes_blanked(records, data, required)


def is_sum(names: pd.Index, values: Array, notes: list[str]) -> Array:
    """Which rows are named Total and do hold the sum of the others, as a spreadsheet's last row may."""
    found = np.zeros(len(names), dtype=bool)
    for at in np.flatnonzero(names.astype(str).str.fullmatch(TOTAL)):
        known = ~np.isnan(values[at])
        others = np.nansum(values, axis=0, dtype=float)[known] - values[at, known]
        found[at] = known.any() and np.isclose(values[at, known], others, rtol=1e-3, atol=0.5).mean() > 0.5
    if found.any():
        notes.append(f"'{names[found][0]}' is the sum of the others, and was left out.")
    return found


def counts_rows(values: Array) -> Array:
    """Which columns are whole numbers that rise down the file in small steps, as no measurement does."""
    if len(values) < _LEAST_COUNTED:
        return np.zeros(values.shape[1], dtype=bool)
    found: Array = np.all(np.diff(values[:_LEAST_COUNTED], axis=0) > 0, axis=0)
    steps = np.diff(values[:, found], axis=0)
    found[found] = ((steps > 0) & (steps % 1 == 0)).all(axis=0) & (np.median(steps, axis=0) <= 10)
    return found


def _without_summaries(records: Records) -> Records:
    if (genes := records.genes) is None or not (found := genes.columns.index.str.fullmatch(_READ_SUMMARIES)).any():
        return records
    records.origin.notes.append(f"Not used as genes, being reads that match none: {some(genes.columns.index[found])}.")
    return replace(records, genes=replace(genes, values=genes.values[:, ~found], columns=genes.columns[~found]))


def _without_row_numbers(records: Records, data: Data) -> Records:
    sheet, roles = records.sheet, (data.time, data.event_time, data.subject, *data.keep)
    head = sheet[list(records.markers)].head(3).apply(pd.to_numeric, errors="coerce")
    rising = head.columns[(head.diff().iloc[1:] > 0).all()].difference(among(sheet, list(filter(None, roles))))
    found = [name for name in rising if counts_rows(try_numbers(sheet[name])[0].to_numpy()[:, None])[0]]
    if not found or records.genes:
        return records
    records.origin.notes.append(f"Not used as features, being row numbers: {some(found)}.")
    return replace(records, markers=tuple(name for name in records.markers if name not in found))


def _with_scores_in_sheet(records: Records, data: Data) -> Records:
    """Move columns that are unlike the genes round them to the sheet, where they can still take a role."""
    if (genes := records.genes) is None:
        return records
    names = genes.columns.index
    scores = _of_another_resolution(genes.values) | names.str.fullmatch(_CLINICAL_NAMES)
    numbers = counts_rows(genes.values) | _numbers_people(genes.values)
    moved = (scores | numbers) & ~names.isin([*among(names, data.keep), ""])
    if not moved.any() or moved.mean() > 0.5:
        return records
    records.origin.notes.append(
        f"Not used as genes, being row numbers or values of another kind: {some(names[moved], 30)}. Name any that is a "
        "gene in data.keep."
    )
    # Through text, so that a single-precision 13.1 stays 13.1.
    columns = pd.DataFrame(genes.values[:, moved].astype(str).astype(float), genes.rows.index, names[moved])
    columns = columns.drop(columns=records.sheet.columns, errors="ignore")
    return replace(
        records,
        sheet=records.sheet.join(columns),
        genes=Matrix(genes.values[:, ~moved], genes.rows, genes.columns[~moved], genes.rows_named),
        markers=(*records.markers, *(name for name in columns if name not in names[numbers])),
    )


def _numbers_people(values: Array) -> Array:
    """Which columns are whole numbers that fill their range too evenly to be measurements, in any order of rows."""
    found = np.zeros(values.shape[1], dtype=bool)
    for at in np.flatnonzero(
        (values[:_LEAST_COUNTED] % 1 == 0).all(axis=0) & (np.ptp(values, axis=0) < 5 * len(values))
    ):
        # The chance that n draws from a range of r are all different is at most exp(-n^2 / 2r).
        found[at] = len(np.unique(values[:, at])) == len(values) and (
            len(values) ** 2 / (2 * np.ptp(values[:, at]) + 2) > np.log(values.shape[1] / _CHANCE)
        )
    return found


def _of_another_resolution(values: Array) -> Array:
    """Which columns have fewer decimals than nearly all the others, or have some where those are whole numbers."""
    sample = values[np.linspace(0, len(values) - 1, min(len(values), _JUDGED_ROWS)).astype(int)]
    known = (sample != 0) & (np.abs(sample) < 2**20)  # single precision holds no decimals of larger numbers
    usable, found = known.sum(axis=0) >= 5, np.zeros(values.shape[1], dtype=bool)
    for decimals in range(_MOST_DECIMALS + 1) if usable.sum() >= _LEAST_JUDGED_COLUMNS else ():
        is_round = known & (sample == np.round(sample.astype(float), decimals).astype(np.float32))
        all_round = usable & (is_round == known).all(axis=0)
        share = all_round.sum() / usable.sum()
        if decimals == 0 and share > 0.95:
            return _at_the_ends(usable & ~all_round)
        if share > 0.25 or all_round.sum() > _MOST_SCORES:
            break
        # Some values are round by nature, such as a floor or the log of a small count, so compare like with like.
        step = max(1, len(found) // 2000)
        others = (known & ~all_round)[:, ::step]
        pool, pool_is_round = sample[:, ::step][others], is_round[:, ::step][others]
        for at in np.flatnonzero(all_round & ~found):
            own = sample[known[:, at], at]
            alike = (pool >= own.min()) & (pool <= own.max())
            chance = (pool_is_round[alike].sum() + 0.1) / (alike.sum() + 1)
            found[at] = np.ptp(np.nan_to_num(sample[:, at])) > 0 and chance ** len(own) < _CHANCE**2 / len(found)
    if not found.any():
        return found
    # A panel of separate assays has every scale and resolution, so there only columns joined on at an end count.
    low, high = np.quantile(mean_filled(sample[:, usable]).std(axis=0), (0.05, 0.95))
    return found if high < 10 * low else _at_the_ends(found)


def _at_the_ends(found: Array) -> Array:
    """Those of some columns that lie in a run at either end of the table, give or take two between them."""
    kept = np.zeros(len(found), dtype=bool)
    for view, flags in ((kept, found), (kept[::-1], found[::-1])):
        at = np.flatnonzero(flags)
        view[at[np.logical_and.accumulate(np.diff(at, prepend=-1) <= 3)]] = True
    return kept


def _with_codes_blanked(records: Records, data: Data, required: bool) -> Records:
    sheet, genes = records.sheet, records.genes
    for name, codes in data.missing_in.items():
        if (column := find(sheet, name)) is not None:
            sheet = sheet.assign(**{column: sheet[column].mask(is_missing(sheet[column], codes))})
        elif genes and (probe := find(genes.columns.index, name)):
            at, genes = genes.columns.index.get_loc(probe), replace(genes, values=genes.values.copy())
            genes.values[:, at] = without_codes(genes.values[:, at], codes)
        elif required:
            raise InputError(f"data.missing_in names the column '{name}', which is absent. {suggest(name, sheet)}")
    return replace(records, sheet=sheet, genes=genes)
