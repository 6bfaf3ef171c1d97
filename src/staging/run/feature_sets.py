"""The features that an arm sees: marker groups, the sets of a grid, or a published panel."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from staging.cohort import Cohort
from staging.cohort.markers import among, group_named, members
from staging.cohort.symbols import SYMBOL_COLUMNS, probes_of, repair_date
from staging.errors import InputError, some
from staging.files.file import File
from staging.files.names import find
from staging.files.text import text_lines
from staging.settings import Compare, Selection, Settings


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
    return settings.feature_groups or tuple(dict.fromkeys(compared))


def group_members(cohort: Cohort, settings: Settings, name: str) -> list[str]:
    """The features of one marker group; in a fusion, `genes` is a group too."""
    features = cohort.features
    if name == "genes" and features.gene_count:
        return features.genes
    return members(name, group_named(settings, name).but(optional=True), features.markers)


def with_groups(cohort: Cohort, settings: Settings, groups: Sequence[str], *, alone: bool = False) -> Cohort:
    """The cohort with the features of some groups and, unless `alone`, the genes and the markers named singly."""
    if not groups:
        return cohort
    if not settings.modality.clinical:
        raise InputError("Marker groups need modality=clinical or modality=fusion.")
    found = {name: group_members(cohort, settings, name) for name in groups}
    reductions = {name: (found[name], count) for name in groups if (count := group_named(settings, name).components)}
    raw = {marker for name in groups if name not in reductions for marker in found[name]}
    if not alone:
        raw |= {*cohort.features.genes, *among(cohort.features.markers, settings.modality.markers)}
    reduced = {marker for names, _ in reductions.values() for marker in names}
    features = cohort.features.only(raw | reduced)
    return cohort.with_features(replace(features, reductions=reductions, also_raw=tuple(sorted(raw & reduced))))


def with_fixed_panel(cohort: Cohort, selection: Selection) -> Cohort:
    """The cohort with the features that a published list names, by id or by gene symbol."""
    wanted = list(selection.features)
    if selection.file:
        wanted += _listed_in(cohort.origin.read(File.at(selection.file)))
    by_case = {name.casefold(): name for name in cohort.features.names}
    by_symbol = probes_of(cohort.features.table, {name: [name] for name in wanted})
    found = {name: [by_case[name.casefold()]] if name.casefold() in by_case else by_symbol[name] for name in wanted}
    absent = [name for name, matches in found.items() if not matches]
    if 2 * len(absent) >= len(found):
        raise InputError(
            f"The data lacks {len(absent)} of the {len(found)} features in the fixed panel: {some(absent)}. For "
            "symbols, give data.annotation."
        )
    if absent:
        cohort.origin.notes.append(
            f"The data lacks {len(absent)} of the fixed panel's {len(found)} entries: {some(absent, 30)}."
        )
    return cohort.only({name for matches in found.values() for name in matches})


def _listed_in(file: File) -> list[str]:
    """The first cell of each line, but for comments and a header."""
    firsts = [re.split(r"[,;\t]", line)[0].strip().strip('"') for line in text_lines(file) if not line.startswith("#")]
    headers = ("feature", "probe", "marker", *SYMBOL_COLUMNS)
    return [repair_date(name) for name in firsts if name and not find([name], *headers)]
