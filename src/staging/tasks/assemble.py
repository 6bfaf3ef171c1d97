"""From a source's Records to the Cohort of a study."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from staging.arrays import column_chunks
from staging.cohort import Cohort, Features, Records
from staging.cohort.labels import check_classes
from staging.cohort.markers import among, groups_in_use, members
from staging.cohort.roles import Roles
from staging.cohort.symbols import annotate
from staging.errors import InputError, some
from staging.files.cells import categories, numbers, try_numbers, typed
from staging.files.names import find, matching, require
from staging.settings import Group, Settings
from staging.tasks.conversion import conversion, onset
from staging.tasks.outcome import first_reason
from staging.tasks.stage import stage
from staging.tasks.tau import tau

_ADAS_COG = ("ADAS13", "ADAS11", "ADAS_cog", "ADAS")
TASKS = {"stage": stage, "conversion": conversion, "onset": onset, "tau": tau}


def labelled_cohort(records: Records, settings: Settings) -> Cohort:
    """Apply the row filter and the task, and gather the features of those who remain."""
    filtered = _filtered(records, settings.data.where)
    # The filter chooses people by their first visit. Hiding later visits from the task would change their outcome.
    records = records if settings.task.name in ("conversion", "onset") else filtered
    roles = Roles.of(records.sheet, settings)
    samples = roles.describe(records.sheet, settings.data, records.origin.notes)
    outcome = TASKS[settings.task.name](records, samples["subject_id"], settings)
    groups = _marker_groups(records, roles, outcome.outcome_columns, settings) if settings.modality.clinical else {}
    # Groups are compared on identical people, so everyone needs some value in each.
    compared = [name for name in groups_in_use(settings) if name != "modality.markers" and groups.get(name)]
    unmeasured = {f"no value in the group {name}": records.sheet[groups[name]].isna().all(axis=1) for name in compared}
    left_out = first_reason(unmeasured).to_dict() | outcome.excluded.to_dict()
    left_out |= {name: filtered.excluded[name] for name in records.sheet.index.difference(filtered.sheet.index)}
    samples = pd.concat([samples.iloc[:, :1], outcome.table, samples.iloc[:, 1:]], axis=1).drop(list(left_out))
    excluded = records.excluded | left_out
    try:
        check_classes(samples, outcome.classes)
    except InputError as error:
        reasons = some((f"{count} for {why}" for why, count in Counter(excluded.values()).most_common()), 4)
        raise InputError(f"{error} Samples left out: {reasons}." if excluded else str(error)) from None
    if target := _lasso_target(records, settings):
        samples["score"] = numbers(records.sheet[target], settings.data.missing)
    names = sorted({name for found in groups.values() for name in found} - {target})
    markers = _markers(records.sheet.loc[samples.index], names, settings)
    features = _features(records, markers, settings)
    if features.levels:
        records.origin.notes.append(f"Read as categories: {some(features.levels, 20)}.")
    order = _canonical_order(samples, features, records.ids_given, "subject_id" in roles.columns)
    if (order != np.arange(len(order))).any():
        for chunk in column_chunks(*features.values.shape):
            features.values[:, chunk] = features.values[order, chunk]
    covariates = [roles.covariates[name] for name in settings.data.covariates]
    removed = {name: roles.covariates[name] for name in settings.preprocess.remove}
    return Cohort(
        features, samples.iloc[order], records.origin, outcome.classes, outcome.ordered, covariates, removed, excluded
    )


def unlabelled_cohort(records: Records, settings: Settings, wanted: Collection[str], text: Collection[str]) -> Cohort:
    """Every sample, in the file's order, for a saved model that reads the markers `wanted`."""
    records = _filtered(records, settings.data.where)
    roles = Roles.of(records.sheet, settings)
    samples = roles.describe(records.sheet, settings.data, records.origin.notes).assign(label=None)
    missing = settings.data.missing
    found = {name: records.sheet[column] for name in wanted if (column := find(records.sheet, name))}
    markers = {name: (categories if name in text else numbers)(cells, missing) for name, cells in found.items()}
    features = _features(records, pd.DataFrame(markers, samples.index), settings)
    return Cohort(features, samples, records.origin, excluded=records.excluded)


def _lasso_target(records: Records, settings: Settings) -> str | None:
    """The score that the lasso predicts. It is no feature, since it would only select itself."""
    named = settings.selection.lasso_target
    if not named or "anova_lasso" not in (settings.selection.method, *settings.compare.selections):
        return None
    column = (
        find(records.sheet, *_ADAS_COG) if named == "auto" else require(records.sheet, named, "selection.lasso_target")
    )
    records.origin.notes.append(f"The lasso's target is {column or 'the label'}.")
    return column


def _filtered(records: Records, where: str | None) -> Records:
    if not where:
        return records
    sheet = records.sheet
    columns = {"sample_id": sheet.index.to_series()}
    for word in map("".join, re.findall(r"`([^`]+)`|(\w+)", where)):
        if word not in columns and (name := find(sheet, word)):
            values, stray = try_numbers(sheet[name])
            columns[word] = values if len(stray) < values.count() else sheet[name]
    try:
        keep = pd.DataFrame(columns, sheet.index).eval(where, engine="python", local_dict={}, global_dict={})
        if keep.dtype != bool:
            raise TypeError("it gives values, not true or false")
    except Exception as error:  # pandas raises a dozen kinds for a bad expression
        raise InputError(
            f"data.where={where} is not a condition on the columns ({error}). Write it as in "
            f"\"data.where=age >= 65 and sex == 'female'\". The columns are: {some(sheet, 20)}."
        ) from None
    if (kept := sheet[keep]).empty:
        raise InputError(f"data.where={where} keeps no rows.")
    dropped = dict.fromkeys(sheet.index.difference(kept.index), "does not meet data.where")
    return replace(records, sheet=kept, excluded=records.excluded | dropped)


def _marker_groups(
    records: Records, roles: Roles, outcome_columns: Sequence[str], settings: Settings
) -> dict[str, list[str]]:
    """The columns of each marker group in use; with no group, the source's default markers."""
    modality, notes = settings.modality, records.origin.notes
    allowed = [name for name in records.markers if name not in outcome_columns]
    defaults = [name for name in allowed if roles.is_feature(name)]
    groups = groups_in_use(settings)
    if not groups and records.history is not None:
        groups = {"the default markers": Group(markers=modality.default_markers, optional=True)}
    found = {} if groups else {"all columns": defaults}
    for name, group in groups.items():
        if told := [marker for marker in group.markers if "*" not in marker and find(outcome_columns, marker)]:
            raise InputError(f"'{name}' names {some(told)}, which tells the outcome and cannot be a feature.")
        # A wildcard never brings in an identifier; naming one does.
        named = among(allowed, [pattern for pattern in group.markers if "*" not in pattern])
        found[name] = members(name, group, [*defaults, *named], notes)
    if not groups and not modality.genes and (left := [name for name in allowed if name and name not in defaults]):
        notes.append(f"Not used as features, being identifiers or technical: {some(left)}.")
    names = {name for columns in found.values() for name in columns}
    dropped = set(among(names, settings.data.exclude))
    if not modality.keep_defining and (defining := set(among(names, modality.defining)) - set(modality.markers)):
        notes.append(f"Left out, because they define the diagnosis: {some(sorted(defining))}.")
        dropped |= defining
    if not names - dropped:
        raise InputError(
            f"modality={modality.name} found no clinical markers. Give them as columns of the table or sheet."
        )
    return {name: [column for column in columns if column not in dropped] for name, columns in found.items()}


def _markers(sheet: pd.DataFrame, names: list[str], settings: Settings) -> pd.DataFrame:
    data = settings.data
    text = among(names, data.categorical)
    read = {name: (categories if name in text else typed)(sheet[name], data.missing) for name in names}
    return pd.DataFrame(read, sheet.index)


def _features(records: Records, markers: pd.DataFrame, settings: Settings) -> Features:
    """Genes in order of name, then markers, for the rows of `markers`."""
    clinical, genes = Features.from_columns(markers), records.genes
    probes = genes.columns.index if genes else pd.Index([])
    dropped = [match for pattern in settings.data.exclude for match in matching(probes, pattern)]
    for pattern in settings.data.exclude:
        if not matching([*records.sheet, *dropped], pattern):
            raise InputError(f"data.exclude names '{pattern}', which is not in the data.")
    if genes is None:
        return clinical
    columns = np.argsort(probes.to_numpy(str), kind="stable")
    columns = columns[~probes[columns].isin([*dropped, *clinical.names, ""])]
    rows = genes.rows.index.get_indexer(markers.index)
    values = np.empty((len(rows), len(columns) + len(clinical.names)), dtype=np.float32, order="F")
    for chunk in column_chunks(len(rows), len(columns)):
        values[:, chunk] = genes.values[:, columns[chunk]][rows]
    values[:, len(columns) :] = clinical.values
    table = annotate(genes.columns.iloc[columns])
    return Features(values, pd.concat([table, clinical.table]) if len(clinical.names) else table, clinical.levels)


def _canonical_order(samples: pd.DataFrame, features: Features, ids_given: bool, subjects_given: bool) -> np.ndarray:
    """By subject and id; rows that a file does not name go by their content."""
    content = pd.util.hash_pandas_object(
        pd.DataFrame(features.values[:, :200]).assign(label=samples["label"].to_numpy()), index=False
    )
    own = samples.index.to_numpy(str) if ids_given else content.to_numpy()
    return np.lexsort([own, samples["subject_id"].to_numpy(str)] if subjects_given else [own])
