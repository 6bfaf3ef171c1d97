"""What must be known about a cohort before training on it. Nothing here is fitted."""

import numpy as np
import pandas as pd

from staging.core.errors import InputError, option, some
from staging.data.checks import confounders, leaks, people, quality
from staging.data.checks.findings import Finding, Inspection
from staging.data.checks.missing_codes import refuse_missing_codes
from staging.data.checks.repeats import sketch
from staging.data.cohort import Cohort, Records
from staging.data.cohort.markers import among
from staging.data.cohort.request import Request
from staging.data.cohort.roles import Roles
from staging.data.preprocess.scale import Scale, refuse_unsure_scale
from staging.data.tasks import Task, labelled_cohort

__all__ = ["Finding", "Inspection", "inspect"]

_FEW_GENES = 50
_MAY_BE_MARKERS = "The few features ({}) were taken to be genes. If they are clinical markers, add modality=clinical."


def inspect(records: Records, request: Request, task: Task) -> Inspection:
    """Assemble the cohort and run every check. What would give a wrong answer, and has no sure remedy, is an error."""
    data, notes = request.data, records.origin.notes
    read_notes = len(notes)
    cohort = labelled_cohort(records, request, task)
    refuse_unsure_scale(cohort.features, data.scale)
    scale = Scale.fit(cohort.features, np.arange(len(cohort.y)), data.scale, cohort.y)
    sketched, unassigned = sketch(cohort, scale), _unassigned(records, cohort, request)
    marking = people.marking_columns(cohort, sketched, unassigned, data)
    if marking.people:
        request = request.with_data(subject=marking.people[0], exclude=(*data.exclude, *marking.people[1:]))
        del notes[read_notes:]
        cohort = _by_person(records, request, task)
        sketched, unassigned = sketch(cohort, scale), _unassigned(records, cohort, request)
    if not records.roles_known:
        refuse_missing_codes(records.sheet.loc[cohort.samples.index], cohort, request)
    leaks.refuse_leaks(cohort, data)
    confounders.refuse_unassigned(cohort, sketched, unassigned, marking.batches, data)
    cohort, found, findings = people.with_repeats_merged(cohort, sketched, unassigned, marking, data)
    cohort, kept_together = confounders.with_tiny_batches_whole(cohort)
    findings += [*confounders.confounding(cohort), *kept_together, *quality.findings(cohort, scale, sketched)]
    if not request.modality.clinical and not records.roles_known and cohort.features.gene_count < _FEW_GENES:
        findings.append(Finding("modality", _MAY_BE_MARKERS.format(some(cohort.features.genes, 4))))
    about_scale = scale.statement * bool(cohort.features.gene_count)
    notes[:] = dict.fromkeys(notes)
    return Inspection(cohort, findings, sketched, found, about_scale)


def _unassigned(records: Records, cohort: Cohort, request: Request) -> pd.DataFrame:
    """The sheet's columns, features included, that neither a name nor an option has given a role."""
    sheet, data = records.sheet, request.data
    taken = {*Roles.of(sheet, request).columns.values(), *among(sheet, (*data.exclude, *data.keep))}
    names = [] if records.roles_known else [name for name in sheet if name not in (*taken, *cohort.outcome_columns)]
    return sheet.loc[cohort.samples.index, names]


def _by_person(records: Records, request: Request, task: Task) -> Cohort:
    try:
        return labelled_cohort(records, request, task)
    except InputError as error:
        name = str(request.data.subject)
        raise InputError(
            f"{error} The column '{name}' was taken to name people; if it does not, add "
            f"{option('data.exclude', [*request.data.exclude, name])}."
        ) from None
