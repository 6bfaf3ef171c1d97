"""Random-effects meta-analysis of each probe's effect across cohorts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from staging.core.arrays import Array
from staging.core.statistics import q_values
from staging.data.cohort import Cohort
from staging.data.cohort.labels import MIN_PEOPLE
from staging.genes.association import Association
from staging.genes.differential import TREND

_Z = 1.959964
REPLICATION_P = 0.05
# The correlation, over all probes, at which each cohort's broad shift counts as that of the others.
_SAME_SHIFT = 0.5


def random_effects(effects: Array, errors: Array) -> pd.DataFrame:
    """DerSimonian and Laird's estimate for each column of (cohorts, probes), from the cohorts that have a value."""
    known = ~np.isnan(effects) & (errors > 0)
    effects, variances, count = np.where(known, effects, 0), np.where(known, errors**2, np.inf), known.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = 1 / variances
        total = weights.sum(axis=0)
        spread = (weights * (effects - (weights * effects).sum(axis=0) / total) ** 2).sum(axis=0)
        excess = np.where(count > 1, spread - (count - 1), 0).clip(0)
        tau2 = np.where(excess > 0, excess / (total - (weights**2).sum(axis=0) / total), 0)
        total = (weights := 1 / (variances + tau2)).sum(axis=0)
        effect, error = (weights * effects).sum(axis=0) / total, total**-0.5
        effect, error, spread = (values.astype(float) for values in (effect, error, spread))  # for tiny p values
        found = {"effect": effect, "effect_low": effect - _Z * error, "effect_high": effect + _Z * error}
        found |= {"z": effect / error, "p": 2 * ndtr(-np.abs(effect / error)), "cohorts": count, "tau2": tau2}
        return pd.DataFrame(
            found | {"i2": excess / np.maximum(spread, 1e-300), "heterogeneity_p": chdtrc(count - 1, spread)}
        )


def testable_cohorts(cohort: Cohort, column: str) -> dict[str, Array]:
    """Each cohort's rows in its classes of enough people, where it has two such classes."""
    found, counted = {}, cohort.samples.iloc[cohort.one_row_each].groupby([column, "label"]).size()
    for name, sizes in counted[counted >= MIN_PEOPLE].groupby(level=0):
        if len(classes := [label for label in cohort.classes if (name, label) in sizes.index]) > 1:
            found[str(name)] = np.flatnonzero((cohort.samples[column] == name) & cohort.samples["label"].isin(classes))
    return found


def own_effects(cohort: Cohort, rows: Array, scale: str) -> dict[str, Array]:
    """For the trend, or for each class with no order: effects and their errors, of shape (2, 2, probes).

    The first pair has hidden factors allowed for, and the second has not. A trend is scaled to the whole range of
    classes, even if these `rows` lack some.
    """
    classes = list(cohort.classes)
    part = replace(cohort.at(rows), classes=[classes[code] for code in np.unique(cohort.y[rows])])
    line = part.ordered or len(classes) == 2
    association = Association(replace(part, ordered=line), scale)
    fitted = association.fitted(association.design)  # not cached, which would keep each copy alive in a cycle
    steepest = TREND if TREND in fitted.contrasts else next(iter(fitted.contrasts))
    names = {TREND: steepest} if line else {name: name for name in part.classes}
    both = [fitted.tests(allow, names.values()) for allow in (True, False)]
    stretch = (len(classes) - 1) / (classes.index(part.classes[-1]) - classes.index(part.classes[0])) if line else 1
    tables = {name: [tests[own] for tests in both] for name, own in names.items()}
    return {
        name: stretch * np.array([(one["effect"], _error(one)) for one in pair], np.float32)
        for name, pair in tables.items()
    }


def _error(tested: pd.DataFrame) -> pd.Series:
    return (tested["effect_high"] - tested["effect_low"]) / 2 / _Z


def meta_analysis(own: Mapping[str, dict[str, Array]], probes: list[str]) -> pd.DataFrame:
    """Pool each cohort's `own_effects`: a row a probe or, for classes with no order, for each against the rest."""
    genes = pd.Index(probes, dtype=object, name="feature")
    absent, tables = np.full((2, 2, len(genes)), np.nan, np.float32), []
    for contrast in dict.fromkeys(name for found in own.values() for name in found):
        table = _pooled(np.stack([found.get(contrast, absent) for found in own.values()], axis=2), list(own))
        tables.append((table if contrast == TREND else table.assign(**{"class": contrast})).set_axis(genes))
    table = pd.concat(tables)
    tested = table["p"].notna().to_numpy()
    table.insert(list(table).index("p") + 1, "q", np.nan)
    table.loc[tested, "q"] = q_values(table["p"].to_numpy()[tested])
    return table


def _pooled(own: Array, names: list[str]) -> pd.DataFrame:
    """From an array of shape (with and without allowance, effect and error, cohorts, probes)."""
    allowed, plain = (random_effects(*pair) for pair in own)
    with_shift = (2 * plain["p"] < allowed["p"]).to_numpy() & _shift_replicates(own[1, 0] - own[0, 0])
    effects, errors = np.where(with_shift, own[1], own[0])
    table = random_effects(effects, errors)
    table["p"] = (table["p"] * (1 + with_shift)).where(table["cohorts"] > 1)
    survives = (ndtr(-table["z"].abs()) <= REPLICATION_P).to_numpy(copy=True)
    held = [one.compress(survives, axis=1) for one in (effects, errors)]
    without_one = [random_effects(*(np.delete(one, at, axis=0) for one in held))["z"] for at in range(len(names))]
    weakest = (np.array(without_one) * np.sign(table["z"].to_numpy()[survives])).min(axis=0)
    survives[survives] = ndtr(-weakest) <= REPLICATION_P
    table = table.assign(survives_leaving_one_out=survives, with_shift=with_shift)
    by_cohort = (("effect", effects), ("error", errors))
    own_columns = {f"{kind} in {name}": row for kind, rows in by_cohort for name, row in zip(names, rows, strict=True)}
    return pd.concat([table, pd.DataFrame(own_columns)], axis=1)


def _shift_replicates(shifts: Array) -> bool:
    """Whether what was removed from each cohort's effects resembles what was removed from the others'."""
    shifts = np.nan_to_num(shifts)
    others = shifts.sum(axis=0) - shifts
    lengths = np.linalg.norm(shifts, axis=1) * np.linalg.norm(others, axis=1)
    return bool(((shifts * others).sum(axis=1) > _SAME_SHIFT * lengths).all())
