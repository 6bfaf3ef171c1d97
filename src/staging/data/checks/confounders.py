"""Variables that differ by class and shift the features: reporting known ones, and stopping at unexplained ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from staging.core.arrays import Array, one_hot, standardised
from staging.core.errors import InputError, option, some
from staging.core.settings import Data
from staging.core.statistics import CONFOUNDED_P, Regression, differs_by_class, q_values
from staging.data.checks.findings import Finding
from staging.data.checks.repeats import merged
from staging.data.cohort import Cohort
from staging.data.files.cells import categories, try_numbers
from staging.data.preprocess.nuisance import Nuisance

# A batch of fewer people often leaves too few training rows to be corrected.
_TINY_BATCH = 8
_LEAST_GROUPS_A_CLASS = 5
_MOST_NUMERIC_CATEGORIES = 12
_SEVERITY = 0.3  # of its variance between classes; a difference of 1.3 SD
# The share of the features that differ by class that a column must explain, and their least number.
_EXPLAINED_GENES, _EXPLAINED_MARKERS = (0.2, 5), (0.6, 3)


def confounding(cohort: Cohort) -> Iterator[Finding]:
    """Each technical or demographic variable that differs by class."""
    rows = cohort.one_row_each
    for name in cohort.known(*cohort.technical, "phase", "rin", "age", "sex", *cohort.covariates):
        test, p = differs_by_class(cohort.samples[name].iloc[rows], cohort.y[rows])
        if p < CONFOUNDED_P:
            baseline = "technical" if name in (*cohort.technical, "phase", "rin") else "demographic"
            message = f"The label is confounded with {name} ({test}, p = {p:.1g}). See the {baseline} baseline."
            yield Finding("confounding", message)


def with_tiny_batches_whole(cohort: Cohort) -> tuple[Cohort, list[Finding]]:
    """Keep each tiny batch on one side of every split, where such batches tell the class.

    They are too small to correct, so a held-out sample would otherwise be recognised by its batch-mates.
    """
    groups, findings, rows = cohort.people, [], cohort.one_row_each
    for name in cohort.known(*cohort.technical):
        column = cohort.samples[name]
        tiny = (pd.Series(cohort.people).groupby(column.to_numpy()).transform("nunique") < _TINY_BATCH).to_numpy()
        judged = rows[tiny[rows]]
        if not differs_by_class(column.iloc[judged], cohort.y[judged])[1] < 0.05:
            continue
        at = np.flatnonzero(tiny)
        first = pd.Series(at).groupby(column.to_numpy()[at]).transform("first").to_numpy()
        joined = merged(groups, np.column_stack([first, at]))
        groups_by_class = [len(np.unique(joined[cohort.y == code])) for code in range(len(cohort.classes))]
        # A few such batches are corrected like any other, since a class needs several groups to be split.
        if min(groups_by_class) >= _LEAST_GROUPS_A_CLASS:
            groups = joined
            message = (
                f"The {column[tiny].nunique()} values of {name} with under {_TINY_BATCH} people differ by class and "
                "are too small to correct. Each stays on one side of every split."
            )
            findings.append(Finding("tiny batches", message))
    return replace(cohort, samples=cohort.samples.assign(split_group=groups)) if findings else cohort, findings


def refuse_unassigned(
    cohort: Cohort, sketched: pd.DataFrame, unassigned: pd.DataFrame, batches: Sequence[str], data: Data
) -> None:
    """Stop at a column with no role that would change the answer if it had one.

    The values cannot tell a site, which must be allowed for, from a consequence of the disease, which must not.
    """
    rows, features = cohort.one_row_each, cohort.features
    y, samples = cohort.y[rows], cohort.samples.iloc[rows]
    known = cohort.known(*cohort.technical, "age", "sex", *cohort.covariates)
    share, least = _EXPLAINED_GENES if features.gene_count else _EXPLAINED_MARKERS
    found = {}
    # Among markers, a number that explains the others is a good marker. Only a category can be a site.
    for name in unassigned if features.gene_count else unassigned.columns.intersection(list(features.levels)):
        for column in _readings(unassigned[name].iloc[rows]):
            if not differs_by_class(column, y)[1] < CONFOUNDED_P or _grades_the_disease(column, y):
                continue
            z = standardised(sketched.drop(columns=name, errors="ignore").to_numpy(float)[rows])
            explained, differing = _explained(z, y, Nuisance.fit(samples, known, least=1).design(samples), column)
            if name in batches or explained >= max(least, share * differing):
                found[name] = not pd.api.types.is_numeric_dtype(column) or column.nunique() == 2
    if not found:
        return
    name = next(iter(found))  # allowing for one may settle the others
    choices = {
        "says where or how samples were measured": option("data.technical", [*data.technical, name]) * found[name],
        "is a trait to adjust for, such as age": option("data.covariates", [*data.covariates, name]),
        "follows from the disease": option("data.keep", [*data.keep, name]),
    }
    advice = " ".join(f"If it {case}, add {word}." for case, word in choices.items() if word)
    others = f" The same goes for {some(map(repr, list(found)[1:]))}." * (len(found) > 1)
    raise InputError(
        f"The column '{name}' differs by class, and accounts for much of the classes' difference. {advice}{others}"
    )


def _grades_the_disease(column: pd.Series, y: Array) -> bool:
    """Whether a column is a graded score that follows the class more closely than age or RNA quality ever does."""
    numbers, words = try_numbers(column)
    if len(words) or numbers.nunique() <= 3:
        return False
    return bool(numbers.groupby(y).transform("mean")[numbers.notna()].var() > _SEVERITY * numbers.var())


def _readings(column: pd.Series) -> list[pd.Series]:
    """A column as numbers, as categories, or as both where a few whole numbers could be either."""
    numbers, words = try_numbers(column)
    distinct = column.nunique()
    as_text = [categories(column)] if 1 < distinct <= column.count() / 2 else []
    if len(words):
        return as_text
    return [numbers, *(as_text if 2 < distinct <= _MOST_NUMERIC_CATEGORIES and not (numbers % 1 > 0).any() else [])]


def _explained(z: Array, y: Array, design: Array, column: pd.Series) -> tuple[int, int]:
    """How many features follow the column within classes and lose half their difference to it, and how many differ."""
    present = column.notna().to_numpy()
    z, design, frame = z[present], design[present], column[present].to_frame("column")
    classes = one_hot(pd.factorize(y[present])[0], len(np.unique(y[present])))[:, 1:]
    own = Nuisance.fit(frame, ["column"], least=1).design(frame)[:, 1:]
    before, after = Regression(design, classes), Regression(np.hstack([design, own]), classes)
    if not z.size or not before.identified or not after.identified:
        return 0, 0
    differing = q_values(before.fit(z)["p"]) <= 0.05
    follows = q_values(Regression(np.hstack([design, classes]), own).fit(z)["p"]) <= 0.05
    centred = classes - classes.mean(axis=0)
    sizes = [np.linalg.norm(centred @ test.slopes(z), axis=0) for test in (before, after)]
    return int((differing & follows & (sizes[1] < sizes[0] / 2)).sum()), int(differing.sum())
