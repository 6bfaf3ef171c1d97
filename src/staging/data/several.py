"""Joining cohorts that each have their own scale, platform and spelling of labels."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, take
from staging.core.errors import InputError, option, some
from staging.core.settings import Data
from staging.data.checks import Finding, Inspection
from staging.data.checks.confounders import confounding
from staging.data.checks.findings import PeopleFound
from staging.data.checks.overlap import shared_with
from staging.data.checks.repeats import sketch
from staging.data.cohort import Cohort, Features, Origin, Records
from staging.data.cohort.labels import check_classes, class_order, read_labels
from staging.data.cohort.matching import ONE_PROBE_A_GENE, best_probes, match_features
from staging.data.cohort.stages import stage_of
from staging.data.files.cells import categories
from staging.data.files.names import require
from staging.data.preprocess.harmonise import LEAST_SAMPLES, moments
from staging.data.preprocess.scale import Scale
from staging.data.tasks.technical import UNKNOWN

MAX_COHORTS = 50


def check_count(names: list[str]) -> None:
    """Refuse too few cohorts, or too many."""
    if not 2 <= len(names) <= MAX_COHORTS:
        raise InputError(
            f"A study of several cohorts takes 2 to {MAX_COHORTS}, and this has {len(names)}: {some(names)}."
        )


def split_by(records: Records, column: str) -> dict[str, Records]:
    """One table as a source for each value of a column."""
    column = require(records.sheet, column, "data.cohort")
    names = categories(records.sheet[column])
    check_count(sorted(names.dropna().unique()))
    excluded = records.excluded | dict.fromkeys(names.index[names.isna()], f"no {column}")
    markers, parts = tuple(name for name in records.markers if name != column), dict[str, Records]()
    for name, sheet in records.sheet.drop(columns=column).groupby(names):
        origin = replace(records.origin, notes=list(records.origin.notes))
        parts[str(name)] = replace(
            records, sheet=sheet, markers=markers, origin=origin, excluded={} if parts else excluded
        )
    return parts


def joined(parts: Mapping[str, Inspection], scales: Mapping[str, str], data: Data, reads_classes: bool) -> Inspection:
    """One cohort, whose `site` names each sample's part. Genes become z-scores within their part, without any label."""
    cohorts, statements, findings = dict[str, Cohort](), dict[str, str](), list[Finding]()
    for name, part in parts.items():
        scale = Scale.fit(part.cohort.features, np.arange(len(part.cohort.y)), scales[name])
        cohort, statements[name] = part.cohort.with_features(scale.applied(part.cohort.features)), scale.statement
        cohorts[name], overlap = _without_earlier_people(name, cohort, cohorts)
        findings += [*overlap, *(replace(one, message=f"{name}: {one.message}") for one in part.findings)]
        if cohort.features.gene_count and len(cohorts[name].y) < LEAST_SAMPLES:
            raise InputError(
                f"The cohort '{name}' has {len(cohorts[name].y)} samples that no earlier cohort has, and needs "
                f"{LEAST_SAMPLES} to show its own scale. Leave it out."
            )
    origin, first = _origin(cohorts), next(iter(cohorts.values()))
    samples, excluded, technical = _samples(cohorts)
    features, log_units = _features(cohorts, origin.notes)
    covariates = list(dict.fromkeys(name for one in cohorts.values() for name in one.covariates))
    whole = replace(first, features=features, samples=samples, origin=origin, excluded=excluded, technical=technical)
    whole = replace(whole, covariates=covariates, log_units=log_units)
    whole = _in_shared_classes(whole, data) if reads_classes else whole
    check_classes(whole.samples, whole.classes, data if reads_classes else None)
    findings += [one for one in confounding(replace(whole, technical=["site"])) if "with site" in one.message]
    people = " ".join(f"{name}: {part.people.statement}" for name, part in parts.items())
    about_scale = " ".join(f"{name}: {statement}" for name, statement in statements.items())
    about_scale = f"{about_scale} Each gene was then standardised within each cohort." * bool(features.gene_count)
    found = PeopleFound(people, all(part.people.checked for part in parts.values()))
    return Inspection(whole, findings, sketch(whole.in_log_units(), Scale()), found, about_scale)


def _without_earlier_people(name: str, cohort: Cohort, earlier: Mapping[str, Cohort]) -> tuple[Cohort, list[Finding]]:
    findings = []
    for other, theirs in earlier.items():
        sketched = sketch(theirs, Scale())
        shared = shared_with(sketched.to_numpy(), theirs.features.table.loc[sketched.columns], theirs.samples, cohort)
        if shared.any():
            ids = cohort.samples.index[shared].tolist()
            findings.append(
                Finding("overlap", f"{len(ids)} samples of {name} are also in {other}, and count only there.", ids)
            )
            cohort = replace(
                cohort.at(np.flatnonzero(~shared)), excluded=cohort.excluded | dict.fromkeys(ids, f"also in {other}")
            )
        if not len(cohort.y):
            raise InputError(f"Everyone in the cohort '{name}' is also in '{other}'. Leave one of them out.")
    return cohort, findings


def _origin(cohorts: Mapping[str, Cohort]) -> Origin:
    origins = {name: cohort.origin for name, cohort in cohorts.items()}
    everywhere = set.intersection(*(set(origin.notes) for origin in origins.values()))
    notes = [note if note in everywhere else f"{name}: {note}" for name, one in origins.items() for note in one.notes]
    return replace(
        next(iter(origins.values())),
        name=", ".join(dict.fromkeys(origin.name for origin in origins.values())),
        simulated=any(origin.simulated for origin in origins.values()),
        checksums={f"{name}/{file}": found for name, one in origins.items() for file, found in one.checksums.items()},
        notes=list(dict.fromkeys(notes)),
    )


def _samples(cohorts: Mapping[str, Cohort]) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """Batches and sites of one name in two cohorts are different, and so are ids: both get their cohort's name."""
    ids = pd.Index([sample for cohort in cohorts.values() for sample in (*cohort.samples.index, *cohort.excluded)])
    frames, excluded, technical, first = [], dict[str, str](), {"site": None}, 0
    for name, cohort in cohorts.items():
        prefix = f"{name}:" * (not ids.is_unique)
        own = {
            "centre" if column == "site" else column: f"{name}:" + cohort.samples[column] for column in cohort.technical
        }
        numbers = {"person": first + cohort.people, "split_group": first + cohort.groups}
        frames.append(cohort.samples.assign(**own, **numbers, site=name).set_axis(prefix + cohort.samples.index))
        excluded |= {prefix + sample: why for sample, why in cohort.excluded.items()}
        technical, first = technical | dict.fromkeys(own), first + len(cohort.y)
    samples = pd.concat(frames).astype({"site": object})
    return samples.fillna(dict.fromkeys(technical, samples["site"] + f":{UNKNOWN}")), excluded, list(technical)


def _features(cohorts: Mapping[str, Cohort], notes: list[str]) -> tuple[Features, Array | None]:
    """The features that every cohort has, under the first one's names; and the genes' average mean and SD."""
    own = {name: cohort.features for name, cohort in cohorts.items()}
    first = next(iter(own.values()))
    matches = {name: match_features(first.table, features) for name, features in own.items()}
    usable, ways = np.ones(len(first.names), dtype=bool), {match.by for match in matches.values()} - {"name"}
    for by in ways:
        usable[: first.gene_count] &= np.isin(np.arange(first.gene_count), best_probes(first, by))
    for name, match in matches.items():
        usable &= (match.columns >= 0) & ~np.isnan(np.fmax.reduce(own[name].values, axis=0))[match.columns]
        if not usable.any():
            raise InputError(
                f"The cohort '{name}' shares no feature with those before it ({some(own[name].names, 3)} against "
                f"{some(first.names, 3)}). Across platforms, each needs symbols or Entrez ids: give "
                f"data.cohorts.{name}.annotation."
            )
    lost = some(
        (f"{len(one.names) - usable.sum():,} of {len(one.names):,} in {name}" for name, one in own.items()), MAX_COHORTS
    )
    notes.append(
        f"The cohorts share {usable.sum():,} features, matched by {' and '.join(sorted(ways)) or 'name'}. Lost: {lost}."
    )
    notes += [ONE_PROBE_A_GENE] * bool(ways)
    table, genes = first.table[usable], int(usable[: first.gene_count].sum())
    edges = np.cumsum([0, *(len(features.values) for features in own.values())])
    values, units = (
        np.empty((edges[-1], len(table)), dtype=np.float32, order="F"),
        np.zeros((2, genes), dtype=np.float32),
    )
    levels: dict[str, list[str]] = {
        name: [] for features in own.values() for name in features.levels if name in table.index
    }
    for (name, features), start, stop in zip(own.items(), edges, edges[1:], strict=False):
        columns, block = matches[name].columns[usable], values[start:stop]
        for chunk in column_chunks(len(block), genes):
            mean, spread = found = moments(part := take(features.values, np.arange(len(block)), columns[chunk]))
            block[:, chunk] = (part - mean) / np.maximum(spread, 1e-6)
            units[:, chunk] += np.divide(found, len(own))
        for at, marker in enumerate(table.index[genes:], genes):
            column = features.column(features.names[columns[at]])
            block[:, at] = _coded(column, levels[marker]) if marker in levels else column
    return Features(values, table, levels), units if genes else None


def _coded(column: pd.Series, levels: list[str]) -> pd.Series:
    """Each value's position among some levels, to which new ones are added."""
    column = column.map(lambda value: value if isinstance(value, str) else f"{value:g}", na_action="ignore")
    codes = {level.casefold(): code for code, level in enumerate(levels)}
    for level in sorted(column.dropna().unique()):
        if codes.setdefault(level.casefold(), len(levels)) == len(levels):
            levels.append(level)
    return column.map(lambda value: codes[value.casefold()], na_action="ignore").astype(float)


def _in_shared_classes(cohort: Cohort, data: Data) -> Cohort:
    labels, reasons = read_labels(cohort.samples["label"], data.replace(rename={}))
    classes, ordered = class_order(labels, data.classes)
    present = pd.crosstab(labels, cohort.samples["site"]) > 0
    for pair in combinations(classes, 2):
        if not (present.loc[pair[0]] & present.loc[pair[1]]).any() and not all(map(stage_of, pair)):
            other, stray = sorted(pair, key=lambda name: stage_of(name) is None)
            raise InputError(
                f"No cohort has both '{other}' and '{stray}', so no analysis can tell them from their cohorts. If they "
                f"are one class, add {option(f'data.rename.{stray}', other)}."
            )
    excluded = cohort.excluded | reasons.to_dict()
    cohort = replace(
        cohort, samples=cohort.samples.assign(label=labels), classes=classes, ordered=ordered, excluded=excluded
    )
    return cohort.at(np.flatnonzero(labels.notna())) if len(reasons) else cohort
