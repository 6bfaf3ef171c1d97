"""From a source's Records to the Cohort of a study."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks
from staging.core.errors import InputError, some
from staging.core.settings import Data
from staging.data.cohort import Cohort, Features, Records
from staging.data.cohort.labels import check_classes
from staging.data.cohort.request import Request
from staging.data.cohort.roles import Roles
from staging.data.files.cells import categories, numbers
from staging.data.files.names import find
from staging.data.tasks.base import Target, Task, first_reason
from staging.data.tasks.features import gather_features, marker_groups, typed_markers
from staging.data.tasks.row_filter import filtered
from staging.data.tasks.technical import with_technical_variables


def labelled_cohort(records: Records, request: Request, task: Task) -> Cohort:
    """Apply the row filter and the task, and gather the features of those who remain."""
    chosen = filtered(records, request.data.where)
    # The filter chooses people by their first visit. Hiding later visits from the task would change their target.
    records = records if task.follows_visits else chosen
    roles = Roles.of(records.sheet, request)
    samples = roles.describe(records.sheet, request.data, records.origin.notes)
    target = task.label(replace(records, subjects=samples["subject_id"]), request.data)
    if not task.reads_classes and not task.follows_visits:
        _refuse_adjusting_for_outcome(roles, target)
    outcome, unlabelled = _outcome_table(target, records.sheet.index)
    groups = marker_groups(records, roles, target.outcome_columns, request) if request.modality.clinical else {}
    # Groups are compared on identical people, so everyone needs some value in each.
    compared = [name for name in request.groups if name != "modality.markers" and groups.get(name)]
    unmeasured = {f"no value in the group {name}": records.sheet[groups[name]].isna().all(axis=1) for name in compared}
    left_out = first_reason(unmeasured).to_dict() | unlabelled | target.excluded.to_dict()
    left_out |= {name: chosen.excluded[name] for name in records.sheet.index.difference(chosen.sheet.index)}
    samples = pd.concat([samples.iloc[:, :1], outcome, samples.iloc[:, 1:]], axis=1).drop(list(left_out))
    samples, technical, uncorrectable = with_technical_variables(samples, roles)
    excluded = records.excluded | left_out | uncorrectable
    if not request.one_of_several or samples.empty:
        _check_enough_left(samples, target.classes, excluded, request.data if task.reads_classes else None)
    if score := request.score_column and request.score_column(list(records.sheet)):
        samples["score"] = numbers(records.sheet[score], request.data.missing)
        records.origin.notes.append(f"Selection predicts {score}, which is therefore no feature.")
    names = sorted({name for found in groups.values() for name in found} - {score})
    markers = typed_markers(records.sheet.loc[samples.index], names, request)
    features = gather_features(records, markers, request, target.outcome_columns)
    if features.levels:
        records.origin.notes.append(f"Read as categories: {some(features.levels, 20)}.")
    order = _canonical_order(samples, features, records.ids_given, "subject_id" in roles.columns)
    if (order != np.arange(len(order))).any():
        for chunk in column_chunks(*features.values.shape):
            features.values[:, chunk] = features.values[order, chunk]
    covariates = [roles.covariates[name] for name in request.data.covariates]
    removed = {name: roles.covariates[name] for name in request.removed}
    return Cohort(
        features,
        samples.iloc[order],
        records.origin,
        classes=target.classes,
        ordered=target.ordered,
        covariates=covariates,
        removed=removed,
        excluded=excluded,
        technical=technical,
        subject_column=roles.columns.get("subject_id"),
        outcome_columns=target.outcome_columns,
        horizon=target.follow_up.horizon if target.follow_up else None,
    )


def unlabelled_cohort(records: Records, request: Request, wanted: Collection[str], text: Collection[str]) -> Cohort:
    """Every sample, in the file's order, for a saved model that reads the markers `wanted`."""
    records = filtered(records, request.data.where)
    roles = Roles.of(records.sheet, request)
    samples = roles.describe(records.sheet, request.data, records.origin.notes).assign(label=None)
    missing = request.data.missing
    found = {name: records.sheet[column] for name in wanted if (column := find(records.sheet, name))}
    markers = {name: (categories if name in text else numbers)(cells, missing) for name, cells in found.items()}
    features = gather_features(records, pd.DataFrame(markers, samples.index), request)
    return Cohort(features, samples, records.origin, excluded=records.excluded, technical=roles.technical)


def _refuse_adjusting_for_outcome(roles: Roles, target: Target) -> None:
    """What is regressed out, or corrected as a batch, reaches the features of held-out people too."""
    adjusted = {roles.columns[role] for role in (*roles.technical, *roles.covariates.values())}
    if told := sorted(adjusted & set(target.outcome_columns)):
        raise InputError(f"{some(told)} tells the outcome, and cannot be a covariate, a batch or regressed out.")


def _outcome_table(target: Target, ids: pd.Index) -> tuple[pd.DataFrame, dict[str, str]]:
    """A target as columns of the samples, and the reason for each sample that it leaves without a label."""
    labels = target.labels.reindex(ids).astype(object)
    table = pd.DataFrame({"label": labels, "label_source": target.source}, ids)
    if unknown := set(labels.drop(target.excluded.index).dropna()) - set(target.classes):
        raise InputError(f"The task gives the labels {some(unknown)}, but its classes are {some(target.classes)}.")
    if target.follow_up:
        return target.follow_up.course.join(table), {}
    return table, dict.fromkeys(ids[labels.isna()], "no label")


def _check_enough_left(
    samples: pd.DataFrame, classes: Sequence[str], excluded: dict[str, str], data: Data | None
) -> None:
    try:
        check_classes(samples, classes, data)
    except InputError as error:
        reasons = some((f"{count} for {why}" for why, count in Counter(excluded.values()).most_common()), 4)
        raise InputError(f"{error} Samples left out: {reasons}." if excluded else str(error)) from None


def _canonical_order(samples: pd.DataFrame, features: Features, ids_given: bool, subjects_given: bool) -> Array:
    """By subject and id; rows that a file does not name go by their content."""
    # As integers, since pandas' hash of a float has changed between versions, and with it a seed's splits.
    bits = pd.DataFrame(features.values[:, :200].view(np.uint32))
    content = pd.util.hash_pandas_object(bits.assign(label=samples["label"].to_numpy()), index=False)
    own = samples.index.to_numpy(str) if ids_given else content.to_numpy()
    return np.lexsort([own, samples["subject_id"].to_numpy(str)] if subjects_given else [own])
