"""The options of a study, other than those that a source, task, selector or model declares for itself."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def as_list(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _as_name(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


_PLACES = ("source", "dir", "path", "samples", "annotation")


def _by_name(cohorts: Any) -> Any:
    """Let a list stand for a mapping, and an accession or a path for a cohort's options."""
    named = cohorts.items() if isinstance(cohorts, dict) else [(None, one) for one in as_list(cohorts)]
    found: dict[str, Any] = {}
    for name, one in named:
        if not isinstance(one, dict):
            is_series = re.search(r"(?i)^GSE\d+$|series_matrix", str(one))
            one = {"source" if is_series else "dir" if Path(one).expanduser().is_dir() else "path": str(one)}
        place = Path(next((str(one[key]) for key in _PLACES if key in one), "cohort"))
        own = str(name or re.split(r"\.|_series_matrix", place.name)[0])
        paths = {
            key: str(one[key]) for key in _PLACES if one.get(key) and not re.fullmatch(r"(?i)GSE\d+", str(one[key]))
        }
        paths = {key: str(Path(path).expanduser().absolute()) for key, path in paths.items()}
        found[own if own not in found else f"{own}_{len(found) + 1}"] = one | paths
    return found


Name = Annotated[str, BeforeValidator(_as_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Counts = Annotated[tuple[Count, ...], BeforeValidator(as_list)]
Seed = Annotated[int, Field(ge=0)]
Years = Annotated[float, Field(gt=0, le=100)]
Share = Annotated[float, Field(gt=0, lt=1)]
# Where and how the work runs, which cannot change a result.
EXECUTION = ("out", "workers", "accelerator", "scheduler", "logger", "config_dir")


class Section(BaseModel):
    """A frozen group of options, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def as_mapping(self) -> dict[str, Any]:
        """The options by the names that users write."""
        declared = {field.alias or name: getattr(self, name) for name, field in type(self).model_fields.items()}
        return declared | (self.model_extra or {})

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some options changed."""
        return self.model_validate(self.as_mapping() | changes)


class Choice(Section):
    """A source, task, selector, sampler or model, named but not yet imported, and the options for it.

    The target is a dotted name or, from Python, the class or object itself.
    """

    model_config = ConfigDict(extra="allow")

    name: str = Field(default="", alias="_name_")
    target: Any = Field(default=None, alias="_target_")

    @property
    def options(self) -> dict[str, Any]:
        """What the target's own class validates."""
        return dict(self.model_extra or {})


class Data(Choice):
    """The source, and what the columns of any source mean."""

    samples: Name | None = None
    annotation: Name | None = None
    label: Name | None = None
    id: Name | None = None
    subject: Name | None = "auto"
    batch: Name | None = "auto"
    site: Name | None = "auto"
    cohort: Name | None = None
    cohorts: Annotated[dict[Name, dict[str, Any]], BeforeValidator(_by_name)] = {}
    rename: dict[Name, Name] = {}
    technical: Names = ()
    same_batches: bool = False
    covariates: Names = ()
    classes: Names = ()
    exclude_classes: Names = ()
    exclude: Names = ()
    keep: Names = ()
    categorical: Names = ()
    missing: Names = ()
    missing_in: dict[Name, Names] = {}
    where: Name | None = None
    scale: Literal["auto", "log", "intensity", "counts", "normalised"] = "auto"
    tissue: Name | None = None
    time: Name | None = None
    time_unit: Literal["years", "months", "days"] = "years"
    event: Name | None = None
    event_time: Name | None = None

    @property
    def has_cohorts(self) -> bool:
        """Whether it names several cohorts, each with its own scale."""
        return bool(self.cohort or self.cohorts)


class Group(Section):
    """Named markers; `*` is a wildcard. With `components`, they enter as principal components."""

    markers: Names
    components: Count | None = None
    optional: bool = False


class Modality(Section):
    """Which features enter, and the DataModule that prepares them."""

    name: Name = "genes"
    datamodule: Any = "staging.data_modules.genes.GeneDataModule"
    genes: bool = True
    clinical: bool = False
    markers: Names = ()
    groups: Names = ()
    default_markers: Names = ()
    default_groups: Names = ()
    defining: Names = ()
    keep_defining: bool = True


class Splitting(Section):
    """How people are held out. `test_size` is a share, or a number of people."""

    scheme: Literal["auto", "resplit", "kfold", "leave_two_out", "leave_batch_out", "leave_site_out"] = "auto"
    test_size: float = Field(default=0.35, gt=0)
    folds: int = Field(default=10, ge=2, le=1000)

    @property
    def unit(self) -> str | None:
        """The variable of which one value at a time is held out."""
        return {"leave_batch_out": "batch", "leave_site_out": "site"}.get(self.scheme)


class Preprocess(Section):
    """What is removed from the features, and how they are scaled."""

    scaling: Literal["standard", "minmax"] = "standard"
    remove: Names = ()
    tame: bool = True


class Cutoffs(Section):
    """What the two-cutoff rule aims for."""

    sensitivity: Share = 0.95
    specificity: Share = 0.95


class Compare(Section):
    """A grid of marker groups by models by selections, on identical people and splits."""

    groups: Names = ()
    design: Literal["alone", "pairs", "added"] = "alone"
    base: Names = ()
    sets: dict[str, Names] = {}
    models: Names = ()
    selections: Names = ()
    params: dict[str, dict[str, Any]] = {}
    costs: dict[str, Annotated[float, Field(ge=0)]] = {}


class Explain(Section):
    """Attributions, gene lists and the network drawing."""

    background: int = Field(default=50, ge=50, le=1000)
    lime_per_class: int = Field(default=2, ge=0, le=50)
    pathways: Name | None = None
    cell_markers: Name | None = None
    network_bootstraps: Count = 100
    prevalence: dict[Name, Share] = {}


class Settings(Section):
    """One study."""

    out: Name | None = None
    seed: Seed = 0
    resplits: int = Field(default=20, ge=1, le=1000)
    workers: int | None = Field(default=None, ge=1, le=1024)
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    scheduler: str | None = None
    logger: Literal["csv", "tensorboard"] | None = None
    config_dir: Name | None = None
    permutations: int = Field(default=0, ge=0, le=10_000)
    permutation_resplits: Count | None = None
    leakage_demo: bool = False
    panel_curves: bool = False
    learning_curve: bool = False
    data: Data = Data()
    modality: Modality = Modality()
    task: Choice = Choice()
    split: Splitting = Splitting()
    preprocess: Preprocess = Preprocess()
    selection: Choice = Choice()
    sampler: Choice | None = None
    model: Choice = Choice()
    compare: Compare = Compare()
    cutoffs: Cutoffs = Cutoffs()
    explain: Explain = Explain()
    groups: dict[str, Group] = {}

    @property
    def named_groups(self) -> list[str]:
        """The marker groups of the main arm and of the comparison."""
        in_sets = (name for groups in self.compare.sets.values() for name in groups)
        return [*self.modality.groups, *self.compare.base, *self.compare.groups, *in_sets]

    def group(self, name: str) -> Group:
        """A group from the config; any other name stands for the marker of that name."""
        return self.groups.get(name) or Group(markers=(name,))

    def without_extra_arms(self) -> Self:
        """The main arm and its baselines alone."""
        curves = dict.fromkeys(("leakage_demo", "panel_curves", "learning_curve"), False)
        return self.replace(permutations=0, compare=Compare(), **curves)
