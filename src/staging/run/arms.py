"""A study is arms by shared splits. This module says which arms a study has."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from staging.arrays import Array, generator
from staging.cohort import Cohort, Features
from staging.cohort.labels import check_classes
from staging.cohort.markers import among
from staging.errors import InputError
from staging.evaluation.comparison import Cell
from staging.run.feature_sets import main_groups, marker_sets, with_fixed_panel, with_groups
from staging.settings import Model, Preprocess, Selection, Settings
from staging.splits import Split, everyone, hold_out, make_splits
from staging.statistics import differs_by_class
from staging.tasks.conversion import label_at

Role = Literal["main", "baseline", "variant", "cell", "leaky", "horizon", "learning", "size", "random", "permutation"]

MAX_CELLS = 500
_PANEL_SIZES = (1, 2, 5, 10, 20, 50)
_RANDOM_PANELS = 10
_TRAINING_SHARES = (0.25, 0.5, 0.75)
_OUTCOME_COLUMNS = ("label", "time", "event", "free", "score")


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

    @property
    def fitted_splits(self) -> list[Split]:
        """Its splits, then that of its final model if it has one."""
        return [*self.splits, everyone(self.cohort)] if self.inspected and self.refitted else list(self.splits)

    def prepared_on(self, split: Split) -> Split:
        """The split whose preparation is used. Only the leakage demonstration uses another's."""
        return everyone(self.cohort) if self.role == "leaky" else split

    def variant(self, name: str, role: Role, **changes: Any) -> "Arm":
        """Another arm, like this one but for some changes."""
        return replace(replace(self, name=name, role=role, inspected=False, cell=None), **changes)


def study_arms(cohort: Cohort, splits: Sequence[Split], settings: Settings) -> list[Arm]:
    """The main arm first, then the baselines and whatever else the settings ask for."""
    settings = settings.but(model=settings.model_named(settings.model.name))
    grouped = with_groups(cohort, settings, main_groups(settings))
    own = with_fixed_panel(grouped, settings.selection) if settings.selection.method == "fixed" else grouped
    main = Arm("main", "main", own, splits, settings, inspected=True)
    arms = [main, *_baselines(main, grouped), *_variants(main), *_cells(main, cohort)]
    if settings.leakage_demo:
        arms.append(main.variant("inflated_by_leakage", "leaky"))
    arms += [_at_horizon(main, horizon) for horizon in settings.task.horizons]
    if settings.learning_curve:
        arms += [_with_fewer_people(main, share) for share in _TRAINING_SHARES]
    return arms + [_shuffled(main, number) for number in range(settings.permutations)]


def panel_arms(main: Arm, everything: Cohort, size: int) -> list[Arm]:
    """The main panel cut to smaller sizes, and random panels of its own size."""
    arms = [main.variant(f"top_{count}", "size", value=count) for count in _PANEL_SIZES if count < size]
    unselected, names = main.settings.but(selection=Selection(method="none")), everything.features.names
    for number in range(_RANDOM_PANELS):
        rng = generator(main.settings.seed, "random panel", number)
        cohort = everything.only(rng.choice(names, min(size, len(names)), replace=False))
        arms.append(main.variant(f"random_{number + 1}", "random", cohort=cohort, settings=unselected, value=size))
    return arms


def _baselines(main: Arm, cohort: Cohort) -> Iterator[Arm]:
    plain = main.settings.but(selection=Selection(method="none"), preprocess=Preprocess())

    def from_sheet(name: str, columns: list[str], model: Model) -> Arm:
        # These variables are the features here, so none of them is corrected away.
        sheet = replace(cohort, features=Features.from_columns(cohort.samples[columns]), technical=(), removed={})
        return main.variant(name, "baseline", cohort=sheet, settings=plain.but(model=model))

    yield from_sheet("constant", [], Model(name="constant"))
    technical = (*cohort.technical, "rin", "phase")
    demographic = ("age", "sex", "apoe4", *(name for name in cohort.covariates if name not in technical))
    for name, columns in (("demographic", demographic), ("technical", technical)):
        if known := cohort.known(*columns):
            yield from_sheet(name, known, Model(name="logistic", params={"C": 1.0}))
    unreduced = cohort.with_features(replace(cohort.features, reductions={})) if cohort.features.reductions else cohort
    yield main.variant("ridge", "baseline", cohort=unreduced, settings=plain.but(model=Model(name="logistic")))


def _variants(main: Arm) -> Iterator[Arm]:
    cohort, features = main.cohort, main.cohort.features
    if features.genes and features.markers:
        yield main.variant("genes", "variant", cohort=cohort.only(features.genes))
        yield main.variant("clinical", "variant", cohort=cohort.only(features.markers))
    defining = set(among(features.markers, main.settings.modality.defining))
    if main.settings.task.name in ("stage", "onset") and 0 < len(defining) < len(features.names):
        yield main.variant("without_defining_scores", "variant", cohort=cohort.only(set(features.names) - defining))


def _cells(main: Arm, everything: Cohort) -> Iterator[Arm]:
    settings, compare = main.settings, main.settings.compare
    sets, own = marker_sets(compare), main_groups(settings)
    if not (sets or compare.models or compare.selections):
        return
    if not any(set(groups) == set(own) for groups in sets.values()):
        sets[" + ".join(own) or "all features"] = own
    models, methods = compare.models or [settings.model.name], compare.selections or [settings.selection.method]
    grid = list(product(sets, models, methods))
    if len(grid) > MAX_CELLS:
        raise InputError(
            f"The comparison has {len(grid):,} cells, over the limit of {MAX_CELLS}. Compare fewer groups or models."
        )
    cohorts = {
        title: main.cohort if set(groups) == set(own) else with_groups(everything, settings, groups, alone=True)
        for title, groups in sets.items()
    }
    for number, (title, name, method) in enumerate(grid, start=1):
        changes = {"model": settings.model_named(name), "selection": settings.selection.but(method=method)}
        yield main.variant(
            re.sub(r"\W+", "_", f"{number:02d} {title[:60]} {name}"),
            "cell",
            cohort=cohorts[title],
            settings=settings.model_copy(update=changes),
            cell=Cell(title, sets[title], name, method),
            inspected=cohorts[title] is main.cohort and method == settings.selection.method,
        )


def _at_horizon(main: Arm, horizon: float) -> Arm:
    samples = main.cohort.samples.assign(label=label_at(main.cohort.samples, horizon))
    try:
        check_classes(samples, main.cohort.classes)
    except InputError as error:
        raise InputError(f"task.horizons: at {horizon:g} years. {error}") from None
    cohort = replace(main.cohort, samples=samples)
    settings = main.settings.but(task=main.settings.task.but(horizon_years=horizon))
    splits = make_splits(cohort, settings.split, settings.resplits, settings.seed)
    name = f"horizon_{horizon:g}"
    return main.variant(name, "horizon", cohort=cohort, splits=splits, settings=settings, value=horizon)


def _with_fewer_people(main: Arm, share: float) -> Arm:
    y, people, splits = main.cohort.y, main.cohort.groups, []
    for number, split in enumerate(main.splits):
        dropped = hold_out(y[split.train], people[split.train], 1 - share, main.settings.seed, -1 - number)
        splits.append(replace(split, train=split.train[~dropped]))
    size = float(np.mean([(y[split.train] >= 0).sum() for split in splits]))
    return main.variant(f"training_share_{share:g}", "learning", splits=splits, value=size)


def _shuffled(main: Arm, number: int) -> Arm:
    """The main arm with outcomes shuffled between people of one batch who have as many rows, and among those rows."""
    settings, samples = main.settings, main.cohort.samples
    rows = pd.DataFrame({"person": main.cohort.groups, "batch": _permutation_strata(main.cohort)}, samples.index)
    rows_of = rows.groupby("person").indices
    people = rows.groupby("person").agg(batch=("batch", "first"), size=("batch", "size"))
    rng, source = generator(settings.seed, "permutation", number), np.arange(len(rows))
    for _, alike in people.groupby(["batch", "size"], dropna=False):
        takers = np.concatenate([rows_of[person] for person in alike.index])
        # In a paired design everyone has the same classes, so only their order can change.
        source[takers] = np.concatenate([rng.permutation(rows_of[person]) for person in rng.permutation(alike.index)])
    outcome = {name: samples[name].to_numpy()[source] for name in _OUTCOME_COLUMNS if name in samples}
    cohort = replace(main.cohort, samples=samples.assign(**outcome))
    repeats = min(settings.resplits, settings.permutation_resplits or settings.resplits)
    splits = make_splits(cohort, settings.split, repeats, settings.seed)
    return main.variant(f"permutations/{number + 1}", "permutation", cohort=cohort, splits=splits)


def _permutation_strata(cohort: Cohort) -> Array:
    """The batch, crossed with any other technical variable that differs by class. Tiny batches are one stratum."""
    strata, rows = pd.DataFrame({"all": ""}, cohort.samples.index), cohort.one_row_each
    for name in cohort.technical:
        column = cohort.samples[name]
        if name == "batch" or differs_by_class(column.iloc[rows], cohort.y[rows])[1] < 0.05:
            groups = pd.Series(cohort.groups).groupby(column.to_numpy()).transform("nunique")
            strata[name] = column.where(groups.to_numpy() > 1, "")
    return strata.groupby(list(strata)).ngroup().to_numpy()
