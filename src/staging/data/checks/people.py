"""Which rows are of one person: by a column under any name, or else by their values."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtr

from staging.core import statistics
from staging.core.arrays import Array
from staging.core.errors import InputError, option
from staging.core.settings import Data
from staging.data.checks.findings import Finding, PeopleFound
from staging.data.checks.repeats import FEATURES_TO_RULE_OUT, merged, repeats, residuals, searchable
from staging.data.cohort import Cohort
from staging.data.files.cells import categories, try_numbers
from staging.data.files.names import plain

_PERSON = (
    r"(subj(ect)?|patient|pat|pt|participant|person|donor|individual|indiv|volunteer|proband|case|record|animal|mouse)"
    r"(u?id|no|nr|num|number|code|name|identifier)?"
)
_LEAST_PEOPLE, _MOST_ROWS_EACH = 8, 25
_PAIRS_A_VALUE = 3
_CHANCE = 1e-5


@dataclass(frozen=True)
class Marking:
    """Columns whose repeated values mark `people`, best first and with the `reason`, or `batches` of several people."""

    people: list[str] = field(default_factory=list)
    reason: str = ""
    batches: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Pairs:
    """Rows that share a value, and rows with neighbouring values.

    Equal values of a measurement, such as a test score, are hardly more alike than neighbouring ones. Equal ids are.
    """

    codes: Array
    same: Array
    neighbouring: Array

    @classmethod
    def of(cls, codes: Array) -> _Pairs:
        members = list(pd.Series(codes).groupby(codes).indices.items())
        groups = [rows for code, rows in members if code >= 0]
        same = [(rows[at], rows[at + 1]) for rows in groups for at in range(min(len(rows) - 1, _PAIRS_A_VALUE))]
        neighbouring = [
            (rows[at], after[(at + 1) % len(after)])
            for rows, after in pairwise(groups)
            for at in range(min(len(rows), _PAIRS_A_VALUE))
        ]
        return cls(codes, np.array(same), np.array(neighbouring))

    def likeness(self, z: Array) -> float:
        """How often a pair with one value is closer than a neighbouring pair, or zero if that could be chance."""
        same, other = (
            ((z[first] - z[second]) ** 2).sum(axis=1) for first, second in (self.same.T, self.neighbouring.T)
        )
        ranks = statistics.ranks(-np.r_[same, other])[: len(same)]
        share = (ranks.mean() - (len(same) + 1) / 2) / len(other)
        p = ndtr((0.5 - share) / np.sqrt((len(same) + len(other) + 1) / (12 * len(same) * len(other))))
        return float(share) if (share >= 0.7 and p < _CHANCE) or (share >= 0.95 and p < 1e-3) else 0.0

    def agreement(self, trait: Array, within: float = 0) -> tuple[float, bool]:
        """The share of pairs with one value that agree in a trait, and whether that is more than among neighbours."""
        table = []
        for pairs in (self.same, self.neighbouring):
            difference = np.abs(trait[pairs[:, 0]] - trait[pairs[:, 1]])
            table.append([(difference <= within).sum(), (difference > within).sum()])
        share = table[0][0] / sum(table[0]) if sum(table[0]) >= 5 else np.nan
        from scipy.stats import fisher_exact  # slow to import, and seldom needed

        return share, bool(share >= 0.75 and fisher_exact(table, "greater").pvalue < _CHANCE)


def marking_columns(cohort: Cohort, sketched: pd.DataFrame, unassigned: pd.DataFrame, data: Data) -> Marking:
    """Judge each column with many repeated values. One that could mark people or batches alike is an error."""
    candidates = {name: codes for name in unassigned if (codes := _repeated_values(unassigned[name])) is not None}
    if not candidates:
        return Marking()
    sought = data.subject == "auto" and cohort.samples["subject_id"].is_unique
    structure = _structure(cohort, unassigned.drop(columns=list(candidates)))
    words = [name for name in candidates if len(try_numbers(unassigned[name])[1])]
    values = sketched.drop(columns=words, errors="ignore")
    everything = residuals(values.to_numpy(), structure)
    reasons, merit, batches, unclear = {}, {}, [], []
    for name, codes in candidates.items():
        pairs = _Pairs.of(codes)
        is_number_in_use = name in values
        z = residuals(values.drop(columns=name).to_numpy(), structure) if is_number_in_use else everything
        likeness, traits = pairs.likeness(z), _traits(cohort, pairs)
        if traits == "differ" or not sought:
            if likeness and not is_number_in_use:
                batches.append(name)
        elif reason := _why_people(name, pairs, cohort.y, likeness, traits):
            reasons[name], merit[name] = (
                reason,
                (_named_like_people(name), round(likeness, 1), codes.max(), name in words),
            )
        elif likeness:
            unclear.append(name)
    if reasons:
        best = max(merit, key=merit.__getitem__)
        twins = [name for name in reasons if name != best and _same_groups(candidates[name], candidates[best])]
        return Marking([best, *twins], reasons[best], batches)
    if unclear:
        name = unclear[0]
        raise InputError(
            f"Rows that share a value of '{name}' are alike. If they are of one person, add "
            f"{option('data.subject', name)}. If they were measured together, add "
            f"{option('data.technical', [*data.technical, name])}. If neither, add "
            f"{option('data.keep', [*data.keep, name])}."
        )
    return Marking(batches=batches)


def with_repeats_merged(
    cohort: Cohort, sketched: pd.DataFrame, unassigned: pd.DataFrame, marking: Marking, data: Data
) -> tuple[Cohort, PeopleFound, list[Finding]]:
    """Count samples whose values show them to be of one person as one, and say how the people are known."""
    batches = unassigned.filter(marking.batches).apply(categories)
    known = _structure(cohort, unassigned).join(batches, suffixes=("", " batch"))
    pairs = repeats(sketched.to_numpy(), known, by_design=cohort.samples["subject_id"].is_unique)
    findings, by_id = [], cohort.people_count
    if len(pairs := pairs[cohort.people[pairs[:, 0]] != cohort.people[pairs[:, 1]]]):
        cohort = replace(cohort, samples=cohort.samples.assign(person=merged(cohort.people, pairs)))
        differing = int((cohort.y[pairs[:, 0]] != cohort.y[pairs[:, 1]]).sum())
        message = (
            f"{len(pairs)} pairs of samples are alike as one person's are ({differing} with different labels). Each "
            "counts as one person, and stays on one side of every split."
        )
        findings.append(Finding("duplicates", message, [" = ".join(cohort.samples.index[pair]) for pair in pairs]))
    searched = sketched.shape[1] >= FEATURES_TO_RULE_OUT and searchable(sketched.to_numpy())
    evidence = []
    if cohort.subject_column:
        evidence.append(f"the column '{cohort.subject_column}' names them{marking.reason}")
    elif data.subject is None:
        evidence.append("data.subject=null says that each row is another person")
    if cohort.people_count < by_id:
        evidence.append("repeats were found from their values")
    elif searched:
        evidence.append(f"their values show no {'further ' * (by_id < len(cohort.labelled))}repeats")
    how = ", and ".join(evidence) or (
        "no column names them, and there are too few varied features to search for repeats. Name their column with "
        "data.subject, or add data.subject=null if each row is another person"
    )
    counts = f"{len(cohort.labelled):,} samples {'are' if evidence else 'were taken to be'}"
    return cohort, PeopleFound(f"{counts} of {cohort.people_count:,} people: {how}.", bool(evidence)), findings


def _named_like_people(name: str) -> bool:
    return bool(re.fullmatch(_PERSON, plain(name)))


def _repeated_values(column: pd.Series) -> Array | None:
    """The rank of each row's value, if the column holds many names or whole numbers that a few rows share."""
    known, distinct = column.count(), column.nunique()
    if not _LEAST_PEOPLE <= distinct < known <= _MOST_ROWS_EACH * distinct or known < len(column) / 2:
        return None
    numbers, words = try_numbers(column)
    if words.empty and (numbers % 1 > 0).any():
        return None
    codes = pd.factorize(numbers if words.empty else categories(column), sort=True)[0]
    sizes = np.bincount(codes[codes >= 0])
    return codes if len(sizes) > 1 and 1 < sizes.max() <= len(codes) / 4 else None


def _structure(cohort: Cohort, unassigned: pd.DataFrame) -> pd.DataFrame:
    """What makes different people alike: their class, their batches, and categories such as the tissue."""
    features = cohort.features
    few = [
        name
        for name in unassigned
        if 1 < unassigned[name].nunique() <= min(20, len(unassigned) / 8)
        and (name in features.levels or name not in features.markers)
    ]
    few = sorted(few, key=lambda name: unassigned[name].nunique())
    terms = np.cumsum([unassigned[name].nunique() - 1 for name in few])
    few = [name for name, total in zip(few, terms, strict=True) if total <= len(unassigned) / 6]
    known = cohort.samples[["label", *cohort.technical]].astype(object)
    return known.join(unassigned[few].astype(object).map(str).astype(object), suffixes=("", " column"))


def _traits(cohort: Cohort, pairs: _Pairs) -> str | None:
    """Whether rows with one value `agree` in sex and age as one person's do, or `differ`."""
    found = []
    for name in cohort.known("sex", "age"):
        column = cohort.samples[name]
        trait = (
            column.to_numpy(float)
            if name == "age"
            else pd.Series(pd.factorize(column)[0]).mask(column.isna().to_numpy()).to_numpy(float)
        )
        found.append(pairs.agreement(trait, within=10 if name == "age" else 0))
    if any(share < 0.8 for share, _ in found):
        return "differ"
    return "agree" if any(beyond_chance for _, beyond_chance in found) else None


def _why_people(name: str, pairs: _Pairs, y: Array, likeness: float, traits: str | None) -> str:
    """The evidence that a column names people, or nothing."""
    if _named_like_people(name):
        return " (by its name and its repeats)"
    if traits == "agree":
        return " (its repeats agree in sex or age)"
    share, beyond_neighbours = pairs.agreement(y)
    sizes, shares = np.bincount(pairs.codes[pairs.codes >= 0]), np.bincount(y + 1) / len(y)
    by_chance = bdtrc(round(share * len(pairs.same)) - 1, len(pairs.same), shares @ shares) if share >= 0 else 1
    regular = sizes.var() < sizes.mean() / 4 and sizes.min() > 1
    if beyond_neighbours or (share >= 0.75 and by_chance < _CHANCE and (likeness or (regular and share == 1))):
        return " (its repeats agree in their class)"
    if likeness and share <= 0.05 and (sizes <= len(shares) - 1).all():
        return " (its repeats are alike, with one in each class)"
    return ""


def _same_groups(first: Array, second: Array) -> bool:
    return len(np.unique(first)) == len(np.unique(second)) == len(np.unique(np.column_stack([first, second]), axis=0))
