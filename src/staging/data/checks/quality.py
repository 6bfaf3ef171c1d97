"""Things to know about a cohort's values, none of which stops a run."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, standardised, take
from staging.core.errors import some
from staging.data.checks.findings import Finding
from staging.data.cohort import Cohort
from staging.data.cohort.symbols import MARKER_GENES, SEXES, probes_of
from staging.data.preprocess.scale import Scale

_HEAVY_MISSINGNESS = 0.3
_SMALL_CLASS = 10


def findings(cohort: Cohort, scale: Scale, sketched: pd.DataFrame) -> Iterator[Finding]:
    """Gaps, small classes, outlying arrays and contradicted sex."""
    yield from _missingness(cohort)
    yield from _small_classes(cohort)
    if cohort.features.gene_count:
        yield from _outlying_arrays(cohort, sketched)
        yield from _contradicted_sex(cohort, scale)


def marker_scores(cohort: Cohort, scale: Scale, sets: dict[str, list[str]], rows: Array) -> dict[str, Array]:
    """The standardised log values of each set's probes, for the sets that the platform has."""
    features, factors = cohort.features, scale.row_factors(cohort.features, rows)
    found = {name: probes for name, probes in probes_of(features.table, sets).items() if probes}
    return {
        name: standardised(scale.logged(take(features.values, rows, features.positions(probes)), factors))
        for name, probes in found.items()
    }


def _missingness(cohort: Cohort) -> Iterator[Finding]:
    features, rows = cohort.features, cohort.labelled
    by_sample, by_feature = np.zeros(len(rows)), np.zeros(len(features.names))
    for chunk in column_chunks(len(rows), len(features.names)):
        missing = np.isnan(features.values[:, chunk])
        if missing.any():
            by_sample += missing[rows].sum(axis=1) / len(features.names)
            by_feature[chunk] = missing[rows].mean(axis=0)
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
