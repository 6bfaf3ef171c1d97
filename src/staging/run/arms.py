"""A study is arms by shared splits. This module says which arms a study has."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array, generator
from staging.core.errors import InputError
from staging.core.settings import Explain, Settings
from staging.core.statistics import differs_by_class
from staging.data.cohort import Cohort
from staging.data.cohort.labels import MIN_PEOPLE, check_classes
from staging.data.cohort.markers import among
from staging.data.splits import Split, everyone, hold_out, make_splits
from staging.data.tasks.follow_up import label_at
from staging.evaluation.comparison import Cell
from staging.models.base import Learner
from staging.models.constant import Constant
from staging.models.logistic import Logistic
from staging.run.all_features import AllFeaturesDataModule
from staging.run.demographics import demographic_columns, from_sheet, technical_columns
from staging.run.evaluated import CONSTANT, Role
from staging.run.feature_sets import eligible, main_groups, marker_sets, with_groups
from staging.run.plan import Pipeline, Plan
from staging.selection.base import PANEL_SIZES
from staging.selection.best_single import BestSingle
from staging.selection.none import KeepAll

MAX_CELLS = 500
_MARKERS_DATAMODULE = "staging.data_modules.clinical.ClinicalDataModule"
_RANDOM_PANELS, _MOST_TRANSFERS = 10, 12
_TRAINING_SHARES = (0.25, 0.5, 0.75)
_OUTCOME_COLUMNS = ("label", "time", "event", "free", "score")


@dataclass(frozen=True, eq=False)
class Arm:
    """Some features and a pipeline, on some splits.

    Attributes
    ----------
    role, position, cell
        For the report alone: what the arm is for, where it lies on that role's curve, and its place in a grid.
    panel_size
        If set, the selected panel is cut to this many inputs.
    leaks
        Whether it selects on everyone, as only the demonstration of leakage does.
    inspected
        Whether it gets importances and, if `refitted`, a final model.
    explained
        Whether its models are all stored, logged, and explained by SHAP and LIME.
    self_contained
        Whether each split is prepared in the job that fits it, because no other arm could use the result.
    """

    name: str
    role: Role
    cohort: Cohort
    splits: Sequence[Split]
    pipeline: Pipeline
    explain: Explain = field(default_factory=Explain)
    position: float | None = None
    cell: Cell | None = None
    panel_size: int | None = None
    leaks: bool = False
    inspected: bool = False
    explained: bool = False
    refitted: bool = True
    self_contained: bool = False

    @property
    def fitted_splits(self) -> list[Split]:
        """Its splits, then that of its final model if it has one."""
        return [*self.splits, everyone(self.cohort)] if self.inspected and self.refitted else list(self.splits)

    def prepared_on(self, split: Split) -> Split:
        """The split whose preparation is used."""
        return everyone(self.cohort) if self.leaks else split

    def keeps_model(self, split: Split) -> bool:
        """Whether a fit is stored; a grid's thousands of forests are not."""
        return self.explained or split.final

    def variant(self, name: str, role: Role, **changes: Any) -> Arm:
        """Another arm, like this one but for some changes."""
        return replace(replace(self, name=name, role=role, inspected=False, explained=False, cell=None), **changes)


def study_arms(cohort: Cohort, splits: Sequence[Split], plan: Plan) -> list[Arm]:
    """The main arm first, then the baselines and whatever else the settings ask for."""
    settings = plan.settings
    grouped = with_groups(cohort, settings, main_groups(settings))
    own = eligible(grouped, plan.pipeline.selector)
    main = Arm("main", "main", own, splits, plan.pipeline, settings.explain, inspected=True, explained=True)
    defining = settings.modality.defining if plan.task.predicts_diagnosis else ()
    arms = [
        main,
        *_baselines(main, grouped),
        *_variants(main, defining),
        *_cells(main, cohort, plan),
        *_transfers(main),
    ]
    if settings.leakage_demo:
        arms.append(main.variant("inflated_by_leakage", "leaky", leaks=True))
    arms += [_at_horizon(main, horizon, settings) for horizon in plan.task.further_horizons]
    if settings.learning_curve:
        arms += [_with_fewer_people(main, share) for share in _TRAINING_SHARES]
    return arms + [_shuffled(main, number, settings) for number in range(settings.permutations)]


def panel_arms(main: Arm, everything: Cohort, size: int) -> list[Arm]:
    """The main panel cut to smaller sizes, and random panels of its own size."""
    arms = [
        main.variant(f"top_{count}", "size", position=count, panel_size=count) for count in PANEL_SIZES if count < size
    ]
    unselected, names = replace(main.pipeline, selector=KeepAll()), everything.features.names
    for number in range(_RANDOM_PANELS):
        rng = generator(main.pipeline.seed, "random panel", number)
        cohort = everything.only(rng.choice(names, min(size, len(names)), replace=False))
        arms.append(main.variant(f"random_{number + 1}", "random", cohort=cohort, pipeline=unselected, position=size))
    return arms


def _baselines(main: Arm, cohort: Cohort) -> Iterator[Arm]:
    plain = replace(main.pipeline, datamodule=AllFeaturesDataModule, selector=KeepAll(), scaling="standard")

    def baseline(name: str, own: Cohort, learner: Learner) -> Arm:
        return main.variant(name, "baseline", cohort=own, pipeline=replace(plain, learner=learner), self_contained=True)

    yield baseline(CONSTANT, from_sheet(cohort, []), Constant())
    for name, columns in (("demographic", demographic_columns(cohort)), ("technical", technical_columns(cohort))):
        if columns:
            yield baseline(name, from_sheet(cohort, columns), Logistic(params={"C": 1.0}))
    unreduced = cohort.with_features(replace(cohort.features, reductions={})) if cohort.features.reductions else cohort
    yield baseline("ridge", unreduced, Logistic())
    if len(markers := unreduced.features.markers) > 1:
        single = replace(
            plain, datamodule=_MARKERS_DATAMODULE, selector=BestSingle(), learner=Logistic(params={"C": 1.0})
        )
        yield main.variant(
            "best_marker", "baseline", cohort=unreduced.only(markers), pipeline=single, self_contained=True
        )


def _variants(main: Arm, defining_scores: Sequence[str]) -> Iterator[Arm]:
    cohort, features = main.cohort, main.cohort.features
    if features.genes and features.markers:
        yield main.variant("genes", "variant", cohort=cohort.only(features.genes))
        yield main.variant("clinical", "variant", cohort=cohort.only(features.markers))
    if 0 < len(defining := set(among(features.markers, defining_scores))) < len(features.names):
        yield main.variant("without_defining_scores", "variant", cohort=cohort.only(set(features.names) - defining))


def _cells(main: Arm, everything: Cohort, plan: Plan) -> Iterator[Arm]:
    settings, pipeline = plan.settings, main.pipeline
    sets, own = marker_sets(settings.compare), main_groups(settings)
    if not (sets or plan.learners or plan.selectors):
        return
    if not any(set(groups) == set(own) for groups in sets.values()):
        sets[" + ".join(own) or "all features"] = own
    learners = plan.learners or {pipeline.model: pipeline.learner}
    selectors = plan.selectors or {pipeline.selection: pipeline.selector}
    grid = list(product(sets, learners, selectors))
    if len(grid) > MAX_CELLS:
        raise InputError(
            f"The comparison has {len(grid):,} cells, over the limit of {MAX_CELLS}. Compare fewer groups or models."
        )
    cohorts = {
        title: main.cohort if set(groups) == set(own) else with_groups(everything, settings, groups, alone=True)
        for title, groups in sets.items()
    }
    for number, (title, model, selection) in enumerate(grid, start=1):
        yield main.variant(
            re.sub(r"\W+", "_", f"{number:02d} {title[:60]} {model}"),
            "cell",
            cohort=cohorts[title],
            pipeline=replace(
                pipeline, learner=learners[model], model=model, selector=selectors[selection], selection=selection
            ),
            cell=Cell(title, sets[title], model, selection, selectors[selection].learns),
            inspected=cohorts[title] is main.cohort and selection == pipeline.selection,
        )


def _transfers(main: Arm) -> Iterator[Arm]:
    """Train on each cohort that has every class, and test on each other. With two, the main arm has done so."""
    cohort, names = main.cohort, np.unique(main.cohort.units)
    if not 2 < len(names) <= _MOST_TRANSFERS or len(main.splits) == 1:
        return
    for number, name in enumerate(names, start=1):
        own = cohort.units == name
        if (
            np.bincount(
                cohort.y[np.intersect1d(cohort.one_row_each, np.flatnonzero(own))], minlength=len(cohort.classes)
            ).min()
            >= MIN_PEOPLE
        ):
            test = np.flatnonzero(~np.isin(cohort.groups, cohort.groups[own]))
            split = replace(main.splits[0], name="00", train=np.flatnonzero(own), test=test)
            yield main.variant(f"trained_on_{number}", "transfer", splits=[split], position=number, self_contained=True)


def _at_horizon(main: Arm, horizon: float, settings: Settings) -> Arm:
    samples = main.cohort.samples.assign(label=label_at(main.cohort.samples, horizon))
    try:
        check_classes(samples, main.cohort.classes)
    except InputError as error:
        raise InputError(f"task.horizons: at {horizon:g} years. {error}") from None
    cohort = replace(main.cohort, samples=samples, horizon=horizon)
    splits = make_splits(cohort, settings.split, settings.resplits, settings.seed)
    return main.variant(f"horizon_{horizon:g}", "horizon", cohort=cohort, splits=splits, position=horizon)


def _with_fewer_people(main: Arm, share: float) -> Arm:
    y, people, splits = main.cohort.y, main.cohort.groups, []
    for number, split in enumerate(main.splits):
        dropped = hold_out(y[split.train], people[split.train], 1 - share, main.pipeline.seed, -1 - number)
        splits.append(replace(split, train=split.train[~dropped]))
    size = float(np.mean([(y[split.train] >= 0).sum() for split in splits]))
    return main.variant(f"training_share_{share:g}", "learning", splits=splits, position=size)


def _shuffled(main: Arm, number: int, settings: Settings) -> Arm:
    """The main arm with outcomes shuffled between people of one batch who have as many rows, and among those rows."""
    samples = main.cohort.samples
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
    return main.variant(f"permutations/{number + 1}", "permutation", cohort=cohort, splits=splits, self_contained=True)


def _permutation_strata(cohort: Cohort) -> Array:
    """The batch, crossed with any other technical variable that differs by class. Tiny batches are one stratum."""
    strata, rows = pd.DataFrame({"all": ""}, cohort.samples.index), cohort.one_row_each
    for name in cohort.technical:
        column = cohort.samples[name]
        if name == "batch" or differs_by_class(column.iloc[rows], cohort.y[rows])[1] < 0.05:
            groups = pd.Series(cohort.groups).groupby(column.to_numpy()).transform("nunique")
            strata[name] = column.where(groups.to_numpy() > 1, "")
    return strata.groupby(list(strata)).ngroup().to_numpy()
