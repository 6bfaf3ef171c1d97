"""The table of who was studied, for the researcher and for sharing."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from staging.core.arrays import Array
from staging.core.errors import counted
from staging.core.statistics import differs_by_class
from staging.data.cohort import Cohort

SMALLEST_CELL = 5
DESCRIBED = ("age", "sex", "education", "apoe4", "ethnicity", "race", "rin", "phase")
_HEADINGS = ("variable", "test", "p")
_MOST_LEVELS = 12
_MOST_SKEW = 1.0
_OTHER = "all others"


def cohort_table(cohort: Cohort, markers: Sequence[str] = (), shareable: bool = False) -> pd.DataFrame:
    """Mean (SD) or count (share) by class, one row a person and class, with a t, ANOVA or chi-square test.

    A skewed variable has its median [quartiles] and a rank test. In a `shareable` table no cell has under five
    people, none can be worked out from the others, and there are no medians, since each is some person's value.
    """
    rows = cohort.one_row_each
    columns = {name: cohort.samples[name].iloc[rows] for name in cohort.known(*DESCRIBED, *cohort.covariates)}
    if "apoe4" in columns:
        columns["apoe4"] = columns["apoe4"].map(partial(counted, noun="allele"), na_action="ignore").astype(object)
    columns |= {name: cohort.features.column(name).iloc[rows] for name in markers}
    y, classes = cohort.y[rows], range(len(cohort.classes))
    if shareable:
        columns = _without_small_cells(columns, y)
    paired = len(rows) > cohort.people_count  # these tests are for different people
    table: list[list[Any]] = [["people", *(str((y == code).sum()) for code in classes), "", np.nan]]
    for name, column in columns.items():
        skewed = not shareable and _is_skewed(column, y)
        test, p = ("", np.nan) if paired else (_rank_test if skewed else differs_by_class)(column, y)
        p = float(f"{p:.1g}") if shareable else p
        groups = [column[y == code].dropna() for code in classes]
        if pd.api.types.is_numeric_dtype(column):
            cells = [(_median if skewed else _mean)(group) if len(group) > 2 else "too few" for group in groups]
            table.append([name, *cells, test, p])
            continue
        for at, level in enumerate(sorted(column.dropna().unique())[:_MOST_LEVELS]):
            cells = [
                f"{(group == level).sum()} ({(group == level).sum() / max(len(group), 1):.0%})" for group in groups
            ]
            table.append([f"{name}: {level}", *cells, *(("", np.nan) if at else (test, p))])
    headings = [f"class {name}" if name in _HEADINGS else name for name in cohort.classes]
    return pd.DataFrame(table, columns=["variable", *headings, "test", "p"])


def _is_skewed(column: pd.Series, y: Array) -> bool:
    """Judged within classes, since a small class that lies far from the others is no skew."""
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 3:
        return False
    return bool(abs((column - column.groupby(y).transform("mean")).skew()) > _MOST_SKEW)


def _rank_test(column: pd.Series, y: Array) -> tuple[str, float]:
    """Kruskal and Wallis's test. SciPy's would add a second of imports to `staging inspect`."""
    ranks = column.rank()
    by_class = ranks.groupby(y).agg(["count", "mean"]).dropna()
    statistic = (by_class["count"] * (by_class["mean"] - ranks.mean()) ** 2).sum() / ranks.var()
    return ("Kruskal-Wallis", float(chdtrc(len(by_class) - 1, statistic))) if len(by_class) > 1 else ("", np.nan)


def _mean(values: pd.Series) -> str:
    return f"{_short(values.mean())} ({_short(values.std())})"


def _median(values: pd.Series) -> str:
    return "{} [{} to {}]".format(*map(_short, values.quantile([0.5, 0.25, 0.75])))


def _without_small_cells(columns: Mapping[str, pd.Series], y: Array) -> dict[str, pd.Series]:
    """Pool rare categories, and drop variables that would still describe fewer than five people."""
    safe: dict[str, pd.Series] = {}
    for name, column in columns.items():
        codes, levels = pd.factorize(column, sort=True)
        counts = pd.DataFrame(0, levels, np.unique(y))
        for code in counts:
            counts[code] = np.bincount(codes[(y == code) & (codes >= 0)], minlength=len(levels))
        if pd.api.types.is_numeric_dtype(column):
            # A mean and an SD give away the counts of a few values, or the odd one out among many alike.
            if len(counts) > 3:
                safe |= {name: column} if (counts.sum() - counts.max()).min() >= SMALLEST_CELL else {}
                continue
            column, counts = column.map("{:g}".format, na_action="ignore"), counts.rename("{:g}".format)
        shown = counts.min(axis=1).loc[lambda least: least >= SMALLEST_CELL].nlargest(_MOST_LEVELS - 1).index
        while 0 < len(shown) < len(counts) and counts.drop(shown).sum().min() < SMALLEST_CELL:
            shown = shown[:-1]
        if len(shown) and len(counts) > 1:
            safe[name] = column.astype(object).where(column.isin(shown) | column.isna(), _OTHER)
    return safe


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
