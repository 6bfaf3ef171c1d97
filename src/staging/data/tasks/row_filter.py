"""`data.where`."""

import re
from dataclasses import replace

import pandas as pd

from staging.core.errors import InputError, some
from staging.data.cohort import Records
from staging.data.files.cells import try_numbers
from staging.data.files.names import find


def filtered(records: Records, where: str | None) -> Records:
    """The records that meet a condition on their columns, with the others excluded."""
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
