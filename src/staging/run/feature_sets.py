"""The features that an arm sees: marker groups and the sets of a grid."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from staging.core.errors import InputError
from staging.core.settings import Compare, Settings
from staging.data.cohort import Cohort
from staging.data.cohort.markers import among, members
from staging.selection.base import Selector


def marker_sets(compare: Compare) -> dict[str, tuple[str, ...]]:
    """The groups in each row of a grid, by its title."""
    groups, base = compare.groups, compare.base
    designs: dict[str, list[tuple[str, ...]]] = {
        "alone": [(group,) for group in groups],
        "pairs": [*((group,) for group in groups), *combinations(groups, 2)],
        "added": [groups[: count + 1] for count in range(len(groups))],
    }
    sets = [base, *((*base, *chosen) for chosen in designs[compare.design])]
    # Groups named on the command line replace a recipe's own sets.
    return {" + ".join(chosen): chosen for chosen in sets if chosen} or dict(compare.sets)


def main_groups(settings: Settings) -> tuple[str, ...]:
    """The marker groups of the main arm: its own, or else all that are compared."""
    compared = (name for groups in marker_sets(settings.compare).values() for name in groups)
    return settings.modality.groups or tuple(dict.fromkeys(compared))


def group_members(cohort: Cohort, settings: Settings, name: str) -> list[str]:
    """The features of one marker group; in a fusion, `genes` is a group too."""
    features = cohort.features
    if name == "genes" and features.gene_count:
        return features.genes
    return members(name, settings.group(name).replace(optional=True), features.markers)


def with_groups(cohort: Cohort, settings: Settings, groups: Sequence[str], *, alone: bool = False) -> Cohort:
    """The cohort with the features of some groups and, unless `alone`, the genes and the markers named singly."""
    if not groups:
        return cohort
    if not settings.modality.clinical:
        raise InputError("Marker groups need modality=clinical or modality=fusion.")
    found = {name: group_members(cohort, settings, name) for name in groups}
    reductions = {name: (found[name], count) for name in groups if (count := settings.group(name).components)}
    raw = {marker for name in groups if name not in reductions for marker in found[name]}
    if not alone:
        raw |= {*cohort.features.genes, *among(cohort.features.markers, settings.modality.markers)}
    reduced = {marker for names, _ in reductions.values() for marker in names}
    features = cohort.features.only(raw | reduced)
    return cohort.with_features(replace(features, reductions=reductions, also_raw=tuple(sorted(raw & reduced))))


def main_cohort(cohort: Cohort, settings: Settings, selector: Selector) -> Cohort:
    """The cohort with the features that the main arm may choose from."""
    return eligible(with_groups(cohort, settings, main_groups(settings)), selector)


def eligible(cohort: Cohort, selector: Selector) -> Cohort:
    """The cohort with the features that a selector allows by name."""
    names = selector.eligible(cohort.features.table, cohort.origin)
    return cohort if names is None else cohort.only(names)
