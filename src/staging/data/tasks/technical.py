"""Batch, site and their like: which of them a cohort has, and what a gap in one means."""

import pandas as pd

from staging.core.errors import InputError, option
from staging.core.statistics import CONFOUNDED_P, differs_by_class
from staging.data.cohort.roles import Roles

UNKNOWN = "unknown"


def with_technical_variables(samples: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, list[str], dict[str, str]]:
    """Return the samples, the technical variables that they have, and the reason for each sample left out.

    Where a variable differs by class, a sample that lacks it would carry its effect into the model uncorrected,
    so it is left out. Otherwise the samples that lack it count as one more batch.
    """
    technical = [role for role in roles.technical if role in samples]
    y = pd.factorize(samples["label"])[0]
    left_out: dict[str, str] = {}
    for role in technical:
        name, column = roles.columns[role], samples[role]
        if role != "batch" and _coincides(column, samples["label"]):
            raise InputError(
                f"Each class has its own '{name}', so no analysis can tell the disease from that. If the column "
                f"only restates the label, add {option('data.exclude', [name])}."
            )
        if differs_by_class(column[y >= 0], y[y >= 0])[1] < CONFOUNDED_P:
            left_out |= dict.fromkeys(samples.index[column.isna()], f"no {name}, which differs by class")
    filled = samples.fillna(dict.fromkeys(technical, UNKNOWN))
    return filled.drop(list(left_out)), technical, left_out


def _coincides(column: pd.Series, labels: pd.Series) -> bool:
    pairs = pd.DataFrame({"level": column, "label": labels}).dropna().drop_duplicates()
    return len(pairs) > 1 and pairs["level"].is_unique and pairs["label"].is_unique
