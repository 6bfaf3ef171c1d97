"""From a source's Records to the Cohort of a study."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from staging.arrays import Array, column_chunks
from staging.cohort import Cohort, Features, Records
from staging.cohort.labels import check_classes
from staging.cohort.markers import groups_in_use
from staging.cohort.roles import Roles
from staging.errors import InputError, some
from staging.files.cells import categories, numbers
from staging.files.names import find, require
from staging.settings import Data, Settings
from staging.tasks.conversion import conversion, onset
from staging.tasks.features import gather_features, marker_groups, typed_markers
from staging.tasks.outcome import first_reason
from staging.tasks.row_filter import filtered
from staging.tasks.stage import stage
from staging.tasks.tau import tau
from staging.tasks.technical import with_technical_variables

_ADAS_COG = ("ADAS13", "ADAS11", "ADAS_cog", "ADAS")
TASKS = {"stage": stage, "conversion": conversion, "onset": onset, "tau": tau}


def labelled_cohort(records: Records, settings: Settings) -> Cohort:
    """Apply the row filter and the task, and gather the features of those who remain."""
    chosen = filtered(records, settings.data.where)
    # The filter chooses people by their first visit. Hiding later visits from the task would change their outcome.
    records = records if settings.task.name in ("conversion", "onset") else chosen
    roles = Roles.of(records.sheet, settings)
    samples = roles.describe(records.sheet, settings.data, records.origin.notes)
    outcome = TASKS[settings.task.name](records, samples["subject_id"], settings)
    groups = marker_groups(records, roles, outcome.outcome_columns, settings) if settings.modality.clinical else {}
    # Groups are compared on identical people, so everyone needs some value in each.
    compared = [name for name in groups_in_use(settings) if name != "modality.markers" and groups.get(name)]
    unmeasured = {f"no value in the group {name}": records.sheet[groups[name]].isna().all(axis=1) for name in compared}
    left_out = first_reason(unmeasured).to_dict() | outcome.excluded.to_dict()
    left_out |= {name: chosen.excluded[name] for name in records.sheet.index.difference(chosen.sheet.index)}
    samples = pd.concat([samples.iloc[:, :1], outcome.table, samples.iloc[:, 1:]], axis=1).drop(list(left_out))
    samples, technical, uncorrectable = with_technical_variables(samples, roles)
    excluded = records.excluded | left_out | uncorrectable
    _check_enough_left(samples, outcome.classes, excluded, settings.data if settings.task.name == "stage" else None)
    if target := _lasso_target(records, settings):
        samples["score"] = numbers(records.sheet[target], settings.data.missing)
    names = sorted({name for found in groups.values() for name in found} - {target})
    markers = typed_markers(records.sheet.loc[samples.index], names, settings)
    features = gather_features(records, markers, settings)
    if features.levels:
        records.origin.notes.append(f"Read as categories: {some(features.levels, 20)}.")
    order = _canonical_order(samples, features, records.ids_given, "subject_id" in roles.columns)
    if (order != np.arange(len(order))).any():
        for chunk in column_chunks(*features.values.shape):
            features.values[:, chunk] = features.values[order, chunk]
    covariates = [roles.covariates[name] for name in settings.data.covariates]
    removed = {name: roles.covariates[name] for name in settings.preprocess.remove}
    return Cohort(
        features,
        samples.iloc[order],
        records.origin,
        classes=outcome.classes,
        ordered=outcome.ordered,
        covariates=covariates,
        removed=removed,
        excluded=excluded,
        technical=technical,
        subject_column=roles.columns.get("subject_id"),
        outcome_columns=outcome.outcome_columns,
    )


def unlabelled_cohort(records: Records, settings: Settings, wanted: Collection[str], text: Collection[str]) -> Cohort:
    """Every sample, in the file's order, for a saved model that reads the markers `wanted`."""
    records = filtered(records, settings.data.where)
    roles = Roles.of(records.sheet, settings)
    samples = roles.describe(records.sheet, settings.data, records.origin.notes).assign(label=None)
    missing = settings.data.missing
    found = {name: records.sheet[column] for name in wanted if (column := find(records.sheet, name))}
    markers = {name: (categories if name in text else numbers)(cells, missing) for name, cells in found.items()}
    features = gather_features(records, pd.DataFrame(markers, samples.index), settings)
    return Cohort(features, samples, records.origin, excluded=records.excluded, technical=roles.technical)


def _check_enough_left(
    samples: pd.DataFrame, classes: Sequence[str], excluded: dict[str, str], data: Data | None
) -> None:
    try:
        check_classes(samples, classes, data)
    except InputError as error:
        reasons = some((f"{count} for {why}" for why, count in Counter(excluded.values()).most_common()), 4)
        raise InputError(f"{error} Samples left out: {reasons}." if excluded else str(error)) from None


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


def _canonical_order(samples: pd.DataFrame, features: Features, ids_given: bool, subjects_given: bool) -> Array:
    """By subject and id; rows that a file does not name go by their content."""
    content = pd.util.hash_pandas_object(
        pd.DataFrame(features.values[:, :200]).assign(label=samples["label"].to_numpy()), index=False
    )
    own = samples.index.to_numpy(str) if ids_given else content.to_numpy()
    return np.lexsort([own, samples["subject_id"].to_numpy(str)] if subjects_given else [own])
