"""A study is arms by shared splits. This module says which arms a study has."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal

import numpy as np
import pandas as pd

from staging.arrays import Array, generator
from staging.cohort import Cohort, Features
from staging.cohort.labels import check_classes
from staging.cohort.markers import among, group_named, members
from staging.cohort.symbols import SYMBOL_COLUMNS, probes_of, repair_date
from staging.errors import InputError, some
from staging.evaluation.comparison import Cell
from staging.files.file import File
from staging.files.names import find
from staging.files.text import text_lines
from staging.settings import Model, Preprocess, Selection, Settings
from staging.splits import Split, hold_out, make_splits
from staging.tasks.conversion import label_at

Role = Literal["main", "baseline", "variant", "cell", "leaky", "horizon", "learning", "size", "random", "permutation"]

MAX_CELLS = 500
_PANEL_SIZES = (1, 2, 5, 10, 20, 50)
_RANDOM_PANELS = 10
_TRAINING_SHARES = (0.25, 0.5, 0.75)


@dataclass(frozen=True, eq=False)
class Arm:
    """A feature set, a selection and a model, on some splits.

    Attributes
    ----------
    value
        Where it lies on a curve: the horizon, the panel size or the number of training people.
    inspected
        Whether it gets importances and, if `refitted`, a final model.
    """

    name: str
    role: Role
    cohort: Cohort
    splits: Sequence[Split]
    settings: Settings
    value: float | None = None
    cell: Cell | None = None
    inspected: bool = False
    refitted: bool = True

    def variant(self, name: str, role: Role, **changes: object) -> "Arm":
        """Another arm, like this one but for some changes."""
        return replace(self, **{"name": name, "role": role, "inspected": False, "cell": None, **changes})  # type: ignore[arg-type]

    def on(self, names: Sequence[str] | Array) -> Cohort:
        """The arm's people with some of its features."""
        return self.cohort.with_features(self.cohort.features.only(names))


def study_arms(cohort: Cohort, splits: Sequence[Split], settings: Settings) -> list[Arm]:
    """The main arm first, then the baselines and whatever else the settings ask for."""
    settings = settings.but(model=settings.model_named(settings.model.name))
    everything = Arm("main", "main", cohort, splits, settings, inspected=True)
    used = _grouped(cohort, settings, settings.feature_groups or _compared_groups(settings))
    main = replace(
        everything, cohort=_fixed_panel(used, settings.selection) if settings.selection.method == "fixed" else used
    )
    arms = [
        main,
        *_baselines(everything.variant("", "baseline", cohort=used)),
        *_variants(main),
        *_cells(everything, main),
    ]
    if settings.leakage_demo:
        arms.append(main.variant("inflated_by_leakage", "leaky"))
    arms += _horizons(main)
    if settings.learning_curve:
        arms += [_with_fewer_people(main, share) for share in _TRAINING_SHARES]
    return arms + [_shuffled(main, number) for number in range(settings.permutations)]


def panel_arms(main: Arm, everything: Cohort, size: int) -> list[Arm]:
    """The main panel cut to smaller sizes, and random panels of its own size."""
    arms = [main.variant(f"top_{count}", "size", value=count) for count in _PANEL_SIZES if count < size]
    unselected = main.settings.but(selection=Selection(method="none"))
    for number in range(_RANDOM_PANELS):
        names = everything.features.names
        drawn = generator(main.settings.seed, "random panel", number).choice(
            names, min(size, len(names)), replace=False
        )
        cohort = everything.with_features(everything.features.only(drawn))
        arms.append(main.variant(f"random_{number + 1}", "random", cohort=cohort, settings=unselected, value=size))
    return arms


def group_members(cohort: Cohort, settings: Settings, name: str) -> list[str]:
    """The features of one marker group; in a fusion, `genes` is a group too."""
    features = cohort.features
    if name == "genes" and features.gene_count:
        return features.names[: features.gene_count].tolist()
    return members(name, group_named(settings, name).but(optional=True), features.names[features.gene_count :].tolist())


def _compared_groups(settings: Settings) -> list[str]:
    return list(dict.fromkeys(name for groups in _marker_sets(settings).values() for name in groups))


def _grouped(cohort: Cohort, settings: Settings, groups: Sequence[str], all_genes: bool = True) -> Cohort:
    """The cohort with the features of some groups, or as it is if none is named."""
    if not groups:
        return cohort
    if not settings.modality.clinical:
        raise InputError("Marker groups need modality=clinical or modality=fusion.")
    found = {name: group_members(cohort, settings, name) for name in groups}
    reductions = {name: (found[name], count) for name in groups if (count := group_named(settings, name).components)}
    raw = {marker for name in groups if name not in reductions for marker in found[name]}
    if all_genes:
        raw |= {
            *cohort.features.names[: cohort.features.gene_count],
            *among(cohort.features.names, settings.modality.markers),
        }
    reduced = {marker for names, _ in reductions.values() for marker in names}
    return cohort.with_features(
        replace(cohort.features.only(raw | reduced), reductions=reductions, also_raw=tuple(sorted(raw & reduced)))
    )


def _fixed_panel(cohort: Cohort, selection: Selection) -> Cohort:
    """The features that a published list names, by id or by gene symbol."""
    wanted = list(selection.features)
    if selection.file:
        lines = text_lines(cohort.origin.read(File.at(selection.file)))
        firsts = [re.split(r"[,;\t]", line)[0].strip().strip('"') for line in lines if not line.startswith("#")]
        wanted += [
            repair_date(name)
            for name in firsts
            if name and not find([name], "feature", "probe", "marker", *SYMBOL_COLUMNS)
        ]
    features = cohort.features
    by_case = {name.casefold(): name for name in features.names}
    by_symbol = probes_of(features.table, {name: [name] for name in wanted})
    found = {name: [by_case[name.casefold()]] if name.casefold() in by_case else by_symbol[name] for name in wanted}
    absent = [name for name, matches in found.items() if not matches]
    if 2 * len(absent) >= max(len(found), 1) or not found:
        raise InputError(
            f"The data lacks {len(absent)} of the {len(found)} features in the fixed panel: {some(absent)}. For "
            "symbols, give data.annotation."
        )
    if absent:
        cohort.origin.notes.append(
            f"The data lacks {len(absent)} of the fixed panel's {len(found)} entries: {some(absent, 30)}."
        )
    return cohort.with_features(features.only({name for matches in found.values() for name in matches}))


def _baselines(arm: Arm) -> Iterator[Arm]:
    cohort = arm.cohort
    plain = arm.settings.but(selection=Selection(method="none"), preprocess=Preprocess())

    def from_sheet(name: str, columns: list[str], model: Model) -> Arm:
        # These variables are the features here, so none of them is corrected away.
        samples = cohort.samples.drop(columns="batch", errors="ignore")
        sheet = replace(cohort, features=Features.from_columns(cohort.samples[columns]), samples=samples, removed={})
        return arm.variant(name, "baseline", cohort=sheet, settings=plain.but(model=model))

    yield from_sheet("constant", [], Model(name="constant"))
    for name, columns in (("demographic", ("age", "sex", "apoe4")), ("technical", ("batch", "rin", "phase"))):
        if known := cohort.known(*columns):
            yield from_sheet(name, known, Model(name="logistic", params={"C": 1.0}))
    unreduced = cohort.with_features(replace(cohort.features, reductions={})) if cohort.features.reductions else cohort
    yield arm.variant("ridge", "baseline", cohort=unreduced, settings=plain.but(model=Model(name="logistic")))


def _variants(main: Arm) -> Iterator[Arm]:
    features, settings = main.cohort.features, main.settings
    genes, markers = np.split(features.names, [features.gene_count])
    if len(genes) and len(markers):
        yield main.variant("genes", "variant", cohort=main.on(genes))
        yield main.variant("clinical", "variant", cohort=main.on(markers))
    defining = among(markers, settings.modality.defining)
    if settings.task.name in ("stage", "onset") and 0 < len(defining) < len(features.names):
        yield main.variant(
            "without_defining_scores", "variant", cohort=main.on(features.names[~np.isin(features.names, defining)])
        )


def _marker_sets(settings: Settings) -> dict[str, tuple[str, ...]]:
    compare = settings.compare
    groups, base = compare.groups, compare.base
    designs: dict[str, list[tuple[str, ...]]] = {
        "alone": [(group,) for group in groups],
        "pairs": [*((group,) for group in groups), *combinations(groups, 2)],
        "added": [groups[: count + 1] for count in range(len(groups))],
    }
    sets = [base] * bool(base) + [(*base, *chosen) for chosen in designs[compare.design]]
    # Groups named on the command line replace a recipe's own sets.
    return {" + ".join(chosen): chosen for chosen in sets} or dict(compare.sets)


def _cells(everything: Arm, main: Arm) -> Iterator[Arm]:
    settings, compare = main.settings, main.settings.compare
    sets = _marker_sets(settings)
    if not (sets or compare.models or compare.selections):
        return
    own = settings.feature_groups or tuple(_compared_groups(settings))
    if not any(set(groups) == set(own) for groups in sets.values()):
        sets[" + ".join(own) or "all features"] = own
    cohorts = {
        title: main.cohort if set(groups) == set(own) else _grouped(everything.cohort, settings, groups, False)
        for title, groups in sets.items()
    }
    grid = list(
        product(sets, compare.models or [settings.model.name], compare.selections or [settings.selection.method])
    )
    if len(grid) > MAX_CELLS:
        raise InputError(
            f"The comparison has {len(grid):,} cells, over the limit of {MAX_CELLS}. Compare fewer groups or models."
        )
    for number, (title, name, method) in enumerate(grid, start=1):
        model = settings.model_named(name)
        changed = settings.model_copy(update={"model": model, "selection": settings.selection.but(method=method)})
        folder = re.sub(r"\W+", "_", f"{number:02d} {title[:60]} {name}")
        cell = Cell(title, sets[title], name, method)
        inspected = cohorts[title] is main.cohort and method == settings.selection.method
        yield main.variant(folder, "cell", cohort=cohorts[title], settings=changed, cell=cell, inspected=inspected)


def _horizons(main: Arm) -> Iterator[Arm]:
    for horizon in main.settings.task.horizons:
        samples = main.cohort.samples.assign(label=label_at(main.cohort.samples, horizon))
        try:
            check_classes(samples, main.cohort.classes)
        except InputError as error:
            raise InputError(f"task.horizons: at {horizon:g} years. {error}") from None
        cohort, settings = (
            replace(main.cohort, samples=samples),
            main.settings.but(task=main.settings.task.but(horizon_years=horizon)),
        )
        splits = make_splits(cohort, settings.split, settings.resplits, settings.seed)
        yield main.variant(
            f"horizon_{horizon:g}", "horizon", cohort=cohort, splits=splits, settings=settings, value=horizon
        )


def _with_fewer_people(main: Arm, share: float) -> Arm:
    y, people, splits = main.cohort.y, main.cohort.people, []
    for number, split in enumerate(main.splits):
        dropped = hold_out(y[split.train], people[split.train], 1 - share, main.settings.seed, -1 - number)
        splits.append(replace(split, train=split.train[~dropped]))
    size = float(np.mean([(y[split.train] >= 0).sum() for split in splits]))
    return main.variant(f"training_share_{share:g}", "learning", splits=splits, value=size)


def _shuffled(main: Arm, number: int) -> Arm:
    """The main arm with outcomes shuffled between people of one batch who have the same number of rows."""
    cohort, settings = main.cohort, main.settings
    rows = pd.DataFrame(
        {"person": cohort.people, "batch": cohort.samples.get("batch", pd.Series("", cohort.samples.index)).to_numpy()}
    )
    of_person = rows.groupby("person").indices
    people = rows.groupby("person").agg(batch=("batch", "first"), size=("batch", "size"))
    rng, source = generator(settings.seed, "permutation", number), np.arange(len(rows))
    for _, alike in people.groupby(["batch", "size"], dropna=False):
        source[np.concatenate([of_person[one] for one in alike.index])] = np.concatenate(
            [of_person[one] for one in rng.permutation(alike.index)]
        )
    outcome = [name for name in ("label", "time", "event", "free", "score") if name in cohort.samples]
    shuffled = replace(
        cohort, samples=cohort.samples.assign(**{name: cohort.samples[name].to_numpy()[source] for name in outcome})
    )
    splits = make_splits(
        shuffled,
        settings.split,
        min(settings.resplits, settings.permutation_resplits or settings.resplits),
        settings.seed,
    )
    return main.variant(f"permutations/{number + 1}", "permutation", cohort=shuffled, splits=splits)
