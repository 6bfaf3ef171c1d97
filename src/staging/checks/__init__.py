"""What must be known about a cohort before training on it. Nothing here is fitted."""

import numpy as np
import pandas as pd

from staging.checks import confounders, leaks, people, quality
from staging.checks.findings import Finding, Inspection
from staging.checks.missing_codes import refuse_missing_codes
from staging.checks.repeats import sketch
from staging.cohort import Cohort, Records
from staging.cohort.markers import among
from staging.cohort.roles import Roles
from staging.errors import InputError, option
from staging.preprocess.scale import DESCRIPTIONS, Scale
from staging.settings import Settings
from staging.tasks import labelled_cohort

__all__ = ["Finding", "Inspection", "inspect"]


def inspect(records: Records, settings: Settings) -> Inspection:
    """Assemble the cohort and run every check. What would give a wrong answer, and has no sure remedy, is an error."""
    data, notes = settings.data, records.origin.notes
    read_notes = len(notes)
    cohort = labelled_cohort(records, settings)
    scale = Scale.fit(cohort.features, np.arange(len(cohort.y)), data.scale)
    sketched, unassigned = sketch(cohort, scale), _unassigned(records, cohort, settings)
    marking = people.marking_columns(cohort, sketched, unassigned, data)
    if marking.people:
        settings = settings.but(data=data.but(subject=marking.people[0], exclude=(*data.exclude, *marking.people[1:])))
        del notes[read_notes:]
        cohort = _by_person(records, settings)
        sketched, unassigned = sketch(cohort, scale), _unassigned(records, cohort, settings)
    if not records.roles_known:
        refuse_missing_codes(records.sheet.loc[cohort.samples.index], cohort, settings)
    leaks.refuse_leaks(cohort, data)
    confounders.refuse_unassigned(cohort, sketched, unassigned, marking.batches, data)
    cohort, found, findings = people.with_repeats_merged(cohort, sketched, unassigned, marking, data)
    cohort, kept_together = confounders.with_tiny_batches_whole(cohort)
    findings += [*confounders.confounding(cohort), *kept_together, *quality.findings(cohort, scale, sketched)]
    if cohort.features.gene_count:
        notes.append(f"Expression values are {DESCRIPTIONS[scale.kind]}.")
    notes[:] = dict.fromkeys(notes)
    return Inspection(cohort, findings, sketched, found)


def _unassigned(records: Records, cohort: Cohort, settings: Settings) -> pd.DataFrame:
    """The sheet's columns, features included, that neither a name nor an option has given a role."""
    sheet, data = records.sheet, settings.data
    taken = {*Roles.of(sheet, settings).columns.values(), *among(sheet, (*data.exclude, *data.keep))}
    names = [] if records.roles_known else [name for name in sheet if name not in (*taken, *cohort.outcome_columns)]
    return sheet.loc[cohort.samples.index, names]


def _by_person(records: Records, settings: Settings) -> Cohort:
    try:
        return labelled_cohort(records, settings)
    except InputError as error:
        name = str(settings.data.subject)
        raise InputError(
            f"{error} The column '{name}' was taken to name people; if it does not, add "
            f"{option('data.exclude', [*settings.data.exclude, name])}."
        ) from None
