"""From settings to the objects that they name. Every mistake in an option shows here, before any data is read."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from staging.core import config
from staging.core.components import Component
from staging.core.errors import InputError
from staging.core.settings import Choice, Cutoffs, Group, Settings
from staging.core.targets import described, names_in, require_trust, resolve, trust
from staging.data.cohort import Request
from staging.data.samplers import BorderlineSmote, Sampler
from staging.data.sources import Source, read_records
from staging.data.tasks import Task
from staging.models.base import Learner
from staging.selection.base import Selector

if TYPE_CHECKING:
    from staging.data.checks import Inspection

_BUILT_IN_DATAMODULE = re.compile(r"staging\.data_modules\.\w+\.\w+DataModule")


@dataclass(frozen=True, eq=False)
class Pipeline:
    """All that is fitted in a split, with its options. `model` and `selection` name the learner and the selector."""

    datamodule: Any
    selector: Selector
    sampler: Sampler
    learner: Learner
    seed: int = 0
    scale: str = "auto"
    scaling: str = "standard"
    model: str = ""
    selection: str = ""
    tame: bool = True
    cutoffs: Cutoffs = field(default_factory=Cutoffs)


@dataclass(frozen=True, eq=False)
class Plan:
    """A study's settings, with every default filled in, and what they name. A comparison's are by name."""

    settings: Settings
    source: Source
    task: Task
    pipeline: Pipeline
    learners: dict[str, Learner]
    selectors: dict[str, Selector]

    @classmethod
    def of(cls, settings: Settings) -> Plan:
        """Build what the user's own settings name, and trust it from now on."""
        trust(_foreign_names(settings))
        source, task = Source.build(settings.data), Task.build(settings.task)
        selector, sampler = Selector.build(settings.selection), settings.sampler and Sampler.build(settings.sampler)
        learner = _main_learner(settings)
        compare, modality = settings.compare, settings.modality
        learners = {
            name: learner if name == settings.model.name else _other_learner(name, settings) for name in compare.models
        }
        selectors = {
            name: Selector.named(name, settings.config_dir, **settings.selection.options)
            if name != settings.selection.name
            else selector
            for name in compare.selections
        }
        if not task.has_follow_up and any(one.learns_from_censored for one in (learner, *learners.values())):
            raise InputError("This model needs times to an event. Add task=conversion.")
        if source.has_standard_markers and not modality.markers and not modality.groups:
            modality = modality.replace(groups=modality.default_groups)
        several, split = settings.data.has_cohorts, settings.split
        if split.scheme == "auto":
            split = split.replace(scheme="leave_site_out" if several else "resplit")
        settings = settings.replace(
            split=split,
            data=_with_defaults(settings.data, source),
            task=_with_defaults(settings.task, task),
            selection=_with_defaults(settings.selection, selector),
            model=_with_defaults(settings.model, learner),
            modality=modality,
        )
        pipeline = Pipeline(
            modality.datamodule,
            selector,
            sampler or BorderlineSmote(),
            learner,
            settings.seed,
            "normalised" if several else settings.data.scale,
            settings.preprocess.scaling,
            settings.model.name,
            settings.selection.name,
            settings.preprocess.tame,
            settings.cutoffs,
        )
        return cls(settings, source, task, pipeline, learners, selectors)

    def inspect(self, table: Any = None, samples: Any = None) -> Inspection:
        """Read the data, and check it."""
        selectors = [self.pipeline.selector, *self.selectors.values()]
        return inspect(self.settings, self.source, self.task, table, samples, _first_score(selectors))


def inspect(
    settings: Settings,
    source: Source,
    task: Task,
    table: Any = None,
    samples: Any = None,
    score_column: Callable[[list[str]], str | None] | None = None,
) -> Inspection:
    """Read and check the cohort of a task."""
    request, data = replace(request_of(settings, task), score_column=score_column), settings.data
    if data.has_cohorts:
        from staging.run.cohorts import inspect_cohorts

        inspection = inspect_cohorts(source, request, task, table, samples, settings.config_dir)
    else:
        records = read_records(source, request, table, samples)

        from staging.data import checks

        inspection = checks.inspect(records, request, task)
    return replace(inspection, cohort=replace(inspection.cohort, unit=settings.split.unit))


def request_of(settings: Settings, task: Task) -> Request:
    """What a study asks of its source."""
    modality = settings.modality
    # In a fusion, `genes` names the other features.
    groups = {name: settings.group(name) for name in settings.named_groups if name != "genes" or not modality.genes}
    groups |= {"modality.markers": Group(markers=modality.markers)} if modality.markers else {}
    return Request(settings.data, modality, groups, settings.preprocess.remove, task.needs)


def require_trusted(*stored: Any) -> None:
    """Refuse settings from a run folder that name code which the user has not trusted."""
    require_trust(name for section in stored for name in _foreign_names(section))


def _foreign_names(section: Any) -> list[str]:
    names = list(names_in(described(section)))
    if isinstance(section, Settings):
        names += [
            name
            for name in (section.modality.datamodule, section.selection.options.get("estimator"))
            if isinstance(name, str)
        ]
    built_in = {config.target_of(group, name) for group in config.COMPONENTS for name in config.choices(group)}
    return [name for name in names if name not in built_in and not _BUILT_IN_DATAMODULE.fullmatch(name)]


def _main_learner(settings: Settings) -> Learner:
    """A sampler that the user chose is applied, even by a model that would otherwise train on real rows."""
    choice = settings.model
    if settings.sampler and choice.options.get("oversample") is False:
        raise InputError("The sampler would be ignored, since model.oversample=false.")
    learner = Learner.build(choice.replace(oversample=True) if settings.sampler else choice)
    shared = settings.compare.params.get(choice.name)
    own = choice.options.get("params") or {}
    return (
        learner.with_parameters({key: value for key, value in shared.items() if key not in own}) if shared else learner
    )


def _other_learner(name: str, settings: Settings) -> Learner:
    options = {"search": bool(settings.model.options.get("search"))} | (
        {"oversample": True} if settings.sampler else {}
    )
    return Learner.named(name, settings.config_dir, **options).with_parameters(settings.compare.params.get(name, {}))


def _with_defaults(choice: Choice, built: Component) -> Any:
    """A choice with the options that were left unsaid, so that the run's record has them all."""
    target = resolve(choice.target)
    is_adapted = not isinstance(target, Component) and type(built) is not target
    return choice if is_adapted else choice.replace(**built.as_mapping() | choice.options)


def _first_score(selectors: list[Selector]) -> Callable[[list[str]], str | None]:
    return lambda columns: next(filter(None, (selector.score_column(columns) for selector in selectors)), None)
