"""What to know about a cohort before training on it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from staging.arrays import Array, column_chunks, mean_filled, one_hot, take
from staging.cohort import Cohort
from staging.cohort.symbols import MARKER_GENES, SEXES, probes_of
from staging.errors import InputError, some
from staging.evaluation.duplicates import merged_people, near_duplicates, sketch, standardised
from staging.evaluation.statistics import differs_by_class
from staging.preprocess.scale import DESCRIPTIONS, Scale
from staging.settings import Settings

_HEAVY_MISSINGNESS = 0.3
_SMALL_CLASS = 10
_CONFOUNDED_P = 0.01


@dataclass(frozen=True)
class Finding:
    """One thing noticed. The message names nobody, so it can be shared; `samples` cannot."""

    check: str
    message: str
    samples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Inspection:
    """The cohort with duplicates counted as one person, the findings, and a sketch of each sample."""

    cohort: Cohort
    findings: list[Finding]
    sketch: pd.DataFrame


def inspect(cohort: Cohort, settings: Settings) -> Inspection:
    """Run every check. A feature that copies the label, or identifies the sample, is an error."""
    _refuse_identifiers(cohort)
    missing = _refuse_label_copies(cohort)
    scale = Scale.fit(cohort.features, np.arange(len(cohort.y)), settings.data.scale)
    if cohort.features.gene_count:
        cohort.origin.notes.append(f"Expression values are {DESCRIPTIONS[scale.kind]}.")
    sketched = sketch(cohort, scale)
    findings = []
    pairs = near_duplicates(sketched.to_numpy())
    if len(pairs := pairs[cohort.people[pairs[:, 0]] != cohort.people[pairs[:, 1]]]):
        differing = int((cohort.y[pairs[:, 0]] != cohort.y[pairs[:, 1]]).sum())
        message = (
            f"{len(pairs)} pairs of samples are duplicates or nearly so ({differing} with different labels). Each "
            "pair stays on one side of every split."
        )
        findings.append(Finding("duplicates", message, [" = ".join(cohort.samples.index[pair]) for pair in pairs]))
        cohort = replace(cohort, samples=cohort.samples.assign(person=merged_people(cohort.people, pairs)))
    findings += [*_confounding(cohort), *_missingness(cohort, *missing), *_small_classes(cohort)]
    if cohort.features.gene_count:
        findings += [*_outlying_arrays(cohort, sketched), *_contradicted_sex(cohort, scale)]
    return Inspection(cohort, findings, sketched)


def marker_scores(cohort: Cohort, scale: Scale, sets: dict[str, list[str]], rows: Array) -> dict[str, Array]:
    """The standardised log values of each set's probes, for the sets that the platform has."""
    features, factors = cohort.features, scale.row_factors(cohort.features, rows)
    found = {name: probes for name, probes in probes_of(features.table, sets).items() if probes}
    return {
        name: standardised(scale.logged(take(features.values, rows, features.positions(probes)), factors))
        for name, probes in found.items()
    }


def _stop(names: list[str], problem: str) -> InputError:
    return InputError(
        f"The feature {some(repr(name) for name in names)} {problem}. Remove it with "
        f"data.exclude=[{','.join(names[:20])}]."
    )


def _refuse_identifiers(cohort: Cohort) -> None:
    features, found = cohort.features, []
    for name in features.markers:
        column = features.column(name).dropna()
        distinct = column.nunique()
        if name in features.levels:
            identifies = distinct > max(20, len(column) / 2) or (distinct == len(column) > 9)
        else:
            whole = distinct == len(column) >= 20 and (column % 1 == 0).all()
            identifies = whole and (
                np.ptp(column) < 1.5 * distinct or re.search(r"(?i)(\b|_)(id|no|number|index)$", name)
            )
        if identifies:
            found.append(name)
    if found:
        raise _stop(found, "is different for nearly every sample, like an identifier or a date")


def _refuse_label_copies(cohort: Cohort) -> tuple[Array, Array]:
    """Also return, from the same pass, the share missing of each sample and of each feature."""
    features, rows = cohort.features, cohort.labelled
    members = one_hot(cohort.y[rows], len(cohort.classes)).astype(np.float32)
    by_sample, by_feature, copies = np.zeros(len(rows)), np.zeros(len(features.names)), []
    for chunk in column_chunks(len(rows), len(features.names)):
        values = take(features.values, rows, chunk)
        missing = np.isnan(values)
        by_sample += missing.sum(axis=1)
        by_feature[chunk] = missing.mean(axis=0)
        values = mean_filled(values)
        values -= values.mean(axis=0)
        between = ((members.T @ values) ** 2 / members.sum(axis=0)[:, None]).sum(axis=0)
        total = np.einsum("ij,ij->j", values, values)
        # Among few rows, one of many real genes can part the classes this cleanly by luck.
        if len(rows) >= 30:
            copies += (chunk.start + np.flatnonzero((between > 0.998 * total) & (total > 1e-8))).tolist()
    markers = range(features.gene_count, len(features.names))
    copies += [at for at in markers if _tells_label(features.values[rows, at], cohort.y[rows])]
    if copies:
        raise _stop(features.names[np.unique(copies)].tolist(), "is a copy of the label, or tells it exactly")
    return by_sample / len(features.names), by_feature


def _tells_label(values: Array, y: Array) -> bool:
    """Whether a feature with few values has, at each of them, one class."""
    known = ~np.isnan(values)
    codes, levels = pd.factorize(values[known])
    if not 1 < len(levels) <= min(3 * (y.max() + 1), known.sum() / 5) or len(np.unique(y[known])) < 2:
        return False
    counts = one_hot(codes, len(levels)).T @ one_hot(y[known], y.max() + 1)
    errors, errors_without = known.sum() - counts.max(axis=1).sum(), known.sum() - counts.sum(axis=0).max()
    return bool(errors <= 0.03 * errors_without and errors_without >= 5)


def _confounding(cohort: Cohort) -> Iterator[Finding]:
    rows = cohort.one_row_each
    for name in cohort.known("batch", "phase", "rin", "age", "sex"):
        test, p = differs_by_class(cohort.samples[name].iloc[rows], cohort.y[rows])
        if p < _CONFOUNDED_P:
            baseline = "demographic" if name in ("age", "sex") else "technical"
            yield Finding(
                "confounding",
                f"The label is confounded with {name} ({test}, p = {p:.1g}). See the {baseline} baseline.",
            )


def _missingness(cohort: Cohort, by_sample: Array, by_feature: Array) -> Iterator[Finding]:
    limit = f"over {_HEAVY_MISSINGNESS:.0%} of their values"
    if len(names := cohort.features.names[by_feature > _HEAVY_MISSINGNESS]):
        yield Finding("missingness", f"{len(names)} features lack {limit}: {some(names, 6)}.")
    if len(ids := cohort.samples.index[cohort.labelled][by_sample > _HEAVY_MISSINGNESS]):
        yield Finding("missingness", f"{len(ids)} samples lack {limit}.", ids.tolist())


def _small_classes(cohort: Cohort) -> Iterator[Finding]:
    for name, count in zip(cohort.classes, np.bincount(cohort.y[cohort.one_row_each]), strict=False):
        if count < _SMALL_CLASS:
            yield Finding("small class", f"Class {name} has only {count} people, so its scores are very uncertain.")


def _outlying_arrays(cohort: Cohort, sketched: pd.DataFrame) -> Iterator[Finding]:
    distance = np.sqrt((standardised(sketched.to_numpy()) ** 2).mean(axis=1))
    middle = np.median(distance)
    far = distance > max(middle + 5 * 1.4826 * np.median(np.abs(distance - middle)), 1.5 * middle)
    if far.any():
        message = f"{far.sum()} arrays lie far from the rest. They are kept; leave them out with data.where."
        yield Finding("outliers", message, cohort.samples.index[far].tolist())


def _contradicted_sex(cohort: Cohort, scale: Scale) -> Iterator[Finding]:
    sets = cohort.origin.marker_genes or MARKER_GENES
    found = marker_scores(cohort, scale, {sex: sets[sex] for sex in SEXES}, np.arange(len(cohort.y)))
    recorded = {sex: (cohort.samples.get("sex", pd.Series(dtype=object)) == sex).to_numpy() for sex in SEXES}
    if not found or min(rows.sum() for rows in recorded.values()) < 3:
        return
    maleness = np.hstack([values if sex == "male" else -values for sex, values in found.items()]).mean(axis=1)
    female, male = (np.median(maleness[recorded[sex]]) for sex in SEXES)
    if male - female < 1:  # the probes do not tell the sexes apart on this platform
        return
    position = (maleness - female) / (male - female)
    wrong = (recorded["female"] & (position > 0.7)) | (recorded["male"] & (position < 0.3))
    if wrong.any():
        message = f"Expression contradicts the recorded sex of {wrong.sum()} samples, which suggests mix-ups."
        yield Finding("sex", message, cohort.samples.index[wrong].tolist())
