"""Numbers such as 99, 888.8 and -4 that stand for unknown, told from real values by where they lie."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.core.errors import InputError, option, some
from staging.data.cohort import Cohort
from staging.data.cohort.markers import among
from staging.data.cohort.request import Request
from staging.data.cohort.roles import Roles
from staging.data.files.cells import numeric_codes, try_numbers

_CODE = re.compile(r"-[1-9]|-?(9+[5-9]|8{2,}|7{2,}|6{3,}|[789])(\.[89]+)?")
_MOST_CODES = 12


def refuse_missing_codes(sheet: pd.DataFrame, cohort: Cohort, request: Request) -> None:
    """Stop where a column in use holds undeclared codes, or where `data.missing` would erase real values."""
    data, roles = request.data, Roles.of(sheet, request)
    described = [name for role, name in roles.columns.items() if role not in ("subject_id", *roles.technical)]
    times = among(sheet, list(filter(None, (data.time, data.event_time))))
    used = {*cohort.features.markers, *described, *times} - {*among(sheet, (*data.keep, *data.categorical))}
    columns = {name: try_numbers(sheet[name])[0].dropna().to_numpy() for name in sheet if name in used}
    declared = numeric_codes(data.missing)
    erased = [name for name, values in columns.items() if _among_real_values(values, declared)]
    # Once the declared codes are known to be wrong somewhere, each column is judged afresh.
    left = {name: values if erased else values[~np.isin(values, declared)] for name, values in columns.items()}
    found = {name: _codes(values, alone=False) for name, values in left.items()}
    if any(found.values()):  # a table that uses codes is more readily believed to hold one more
        found = {name: _codes(values, alone=True) for name, values in left.items()}
    if erased:
        for name in columns.keys() - erased:
            found[name] = list({*found[name], *(code for code in declared if code in columns[name])})
        words = option("data.missing", [word for word in data.missing if not numeric_codes([word])])
        raise InputError(
            f"data.missing would erase ordinary values of {some(map(repr, erased))}. Give each column its own codes "
            f"instead: {' '.join([words, *_options(found, request)])}"
        )
    if names := [name for name, codes in found.items() if codes]:
        raise InputError(
            f"{some(map(repr, names), 30)} hold numbers that look like codes for unknown, far from their other values. "
            f"If they are, add: {' '.join(_options(found, request))}\nIf they are real, add "
            f"{option('data.keep', [*data.keep, *names])}."
        )


def _options(found: dict[str, list[float]], request: Request) -> list[str]:
    given = request.data.missing_in
    return [
        option(f"data.missing_in.{name}", [*given.get(name, ()), *(f"{code:.10g}" for code in sorted(codes))])
        for name, codes in found.items()
        if codes
    ]


def _among_real_values(values: Array, codes: Sequence[float]) -> bool:
    """Whether a code is just one more value of a column of whole numbers, as 88 is of ages."""
    others = np.unique(values[~np.isin(values, [*codes, *_codes(values, alone=True)])])
    if len(others) < 5 or (others % 1).any():
        return False
    return any(code in values and others[0] < code < others[-1] for code in codes)


def _codes(values: Array, alone: bool) -> list[float]:
    """Values that look like codes and lie beyond a wide gap. With `alone`, one occurrence is more readily enough."""
    distinct, counts = np.unique(values, return_counts=True)
    like = np.zeros(len(distinct), dtype=bool)
    for end in (slice(None, _MOST_CODES), slice(-_MOST_CODES, None)):
        like[end] = [bool(_CODE.fullmatch(f"{value:.10g}")) for value in distinct[end]]
    if (~like).sum() < 2:
        return []
    low, high = distinct[~like][[0, -1]]
    middle = np.median(values[(values >= low) & (values <= high)])
    # A long tail throws up the odd large value, and that may happen to be 98.
    long_tailed = high - middle > 2 * (middle - low)
    found: list[float] = []

    above = np.flatnonzero(distinct > high)
    gaps = np.diff(np.r_[high, distinct[above]])
    if len(wide := np.flatnonzero(gaps >= np.maximum(0.75 * (distinct[above] - gaps - low), 3))):
        beyond, very_far = above[wide[0] :], gaps[wide[0]] > 2 * (high - low)
        repeated = counts[beyond].sum() >= (3 if long_tailed else 2)
        if repeated or sum((alone, very_far, not long_tailed)) >= 2:
            found += distinct[beyond].tolist()

    if low >= 0 and 0 < len(below := np.flatnonzero(distinct < 0)) <= 3:
        # A change or a contrast goes on through zero in steps; a code stands apart, or is heaped up.
        apart = low - distinct[below[-1]] > max(1, (high - low) / 10) or (
            distinct[below[0]] <= -4 and counts[below[0]] > 2
        )
        heaped = (~like).sum() > 5 and counts[below].max() >= max(5, 3 * int(counts[len(below) :][:2].max()))
        found += distinct[below].tolist() if apart or heaped else []
    return found
