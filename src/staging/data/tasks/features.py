"""Which columns of a source become features, and their values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from staging.core.arrays import column_chunks, take
from staging.core.errors import InputError, some
from staging.core.settings import Group
from staging.data.cohort import Features, Records
from staging.data.cohort.markers import among, members
from staging.data.cohort.request import Request
from staging.data.cohort.roles import Roles
from staging.data.cohort.symbols import annotate
from staging.data.files.cells import categories, typed
from staging.data.files.names import find, matching


def marker_groups(
    records: Records, roles: Roles, outcome_columns: Sequence[str], request: Request
) -> dict[str, list[str]]:
    """The columns of each marker group in use; with no group, the source's default markers."""
    modality, notes = request.modality, records.origin.notes
    allowed = [name for name in records.markers if name not in outcome_columns]
    kept = among(allowed, request.data.keep)
    defaults = [name for name in allowed if roles.is_feature(name) or name in kept]
    groups = request.groups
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
    dropped = set(among(names, request.data.exclude))
    if not modality.keep_defining and (defining := set(among(names, modality.defining)) - set(modality.markers)):
        notes.append(f"Left out, because they define the diagnosis: {some(sorted(defining))}.")
        dropped |= defining
    if not names - dropped:
        raise InputError(
            f"modality={modality.name} found no clinical markers. Give them as columns of the table or sheet."
        )
    return {name: [column for column in columns if column not in dropped] for name, columns in found.items()}


def typed_markers(sheet: pd.DataFrame, names: list[str], request: Request) -> pd.DataFrame:
    """Some columns, each as numbers or as categories."""
    data = request.data
    text = among(names, data.categorical)
    read = {name: (categories if name in text else typed)(sheet[name], data.missing) for name in names}
    return pd.DataFrame(read, sheet.index)


def gather_features(records: Records, markers: pd.DataFrame, request: Request, barred: Sequence[str] = ()) -> Features:
    """Genes in order of name, then markers, for the rows of `markers`. No gene is among the `barred`."""
    clinical, genes = Features.from_columns(markers), records.genes
    probes = genes.columns.index if genes else pd.Index([])
    dropped = [match for pattern in request.data.exclude for match in matching(probes, pattern)]
    for pattern in request.data.exclude:
        if not matching([*records.sheet, *dropped], pattern):
            raise InputError(f"data.exclude names '{pattern}', which is not in the data.")
    if genes is None:
        return clinical
    columns = np.argsort(probes.to_numpy(str), kind="stable")
    columns = columns[~probes[columns].isin([*dropped, *barred, *clinical.names, ""])]
    if not len(columns):
        raise InputError(f"{records.origin.name} has no genes left: each has no name, or is in data.exclude.")
    rows = genes.rows.index.get_indexer(markers.index)
    values = np.empty((len(rows), len(columns) + len(clinical.names)), dtype=np.float32, order="F")
    for chunk in column_chunks(len(rows), len(columns)):
        values[:, chunk] = take(genes.values, rows, columns[chunk])
    values[:, len(columns) :] = clinical.values
    table = annotate(genes.columns.iloc[columns])
    return Features(values, pd.concat([table, clinical.table]) if len(clinical.names) else table, clinical.levels)
