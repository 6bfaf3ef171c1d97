"""Every option, with its default and its legal values. Imports nothing heavy."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_name(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Name = Annotated[str, BeforeValidator(_as_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Counts = Annotated[tuple[Count, ...], BeforeValidator(_as_list)]
Seed = Annotated[int, Field(ge=0)]
Years = Annotated[float, Field(gt=0, le=100)]
Share = Annotated[float, Field(gt=0, lt=1)]
SelectionMethod = Literal["xgboost_sfbs", "sfbs", "anova_lasso", "fixed", "none"]
ModelName = Literal[
    "mlp",
    "logistic",
    "cart",
    "random_forest",
    "gradient_boosting",
    "svm",
    "lda",
    "som",
    "bayesian_network",
    "cox",
    "constant",
]


class Section(BaseModel):
    """A frozen group of options, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        """A validated copy with some options changed."""
        return self.model_validate({**dict(self), **changes})


class Simulation(Section):
    """The size and content of the simulated download."""

    samples: int = Field(default=744, ge=40, le=20_000)
    probes: int = Field(default=49_386, ge=200, le=1_000_000)
    people: int = Field(default=2400, ge=100, le=50_000)
    signal: Literal["genes", "none", "plate"] = "genes"


class Data(Section):
    """Where the files are, and what their columns mean."""

    kind: Literal["simulated", "adni", "geo", "table"] = "simulated"
    dir: Name | None = None
    path: Name | None = None
    source: Name | None = None
    platform: Name | None = None
    samples: Name | None = None
    annotation: Name | None = None
    label: Name | None = None
    id: Name | None = None
    subject: Name | None = "auto"
    batch: Name | None = "auto"
    site: Name | None = "auto"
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
    scale: Literal["auto", "log", "intensity", "counts"] = "auto"
    tissue: Name | None = None
    time: Name | None = None
    time_unit: Literal["years", "months", "days"] = "years"
    event: Name | None = None
    event_time: Name | None = None
    seed: Seed = 0
    simulation: Simulation = Simulation()


class Group(Section):
    """Named markers; `*` is a wildcard. With `components`, they enter as principal components."""

    markers: Names
    components: Count | None = None
    optional: bool = False


class Modality(Section):
    """Which features enter, and the DataModule that prepares them."""

    name: Name = "genes"
    datamodule: str = "staging.data_modules.genes.GeneDataModule"
    genes: bool = True
    clinical: bool = False
    markers: Names = ()
    groups: Names = ()
    default_markers: Names = ()
    default_groups: Names = ()
    defining: Names = ()
    keep_defining: bool = True


class Task(Section):
    """Which people are studied, and with which label."""

    name: Literal["stage", "conversion", "onset", "tau"] = "stage"
    horizon_years: Years = 3
    horizons: Annotated[tuple[Years, ...], BeforeValidator(_as_list)] = ()
    at_risk: bool = False


class Splitting(Section):
    """How people are held out. `test_size` is a share, or a number of people."""

    scheme: Literal["resplit", "kfold", "leave_two_out", "leave_batch_out", "leave_site_out"] = "resplit"
    test_size: float = Field(default=0.35, gt=0)
    folds: int = Field(default=10, ge=2, le=1000)


class Preprocess(Section):
    """What is removed from the features, and how they are scaled."""

    scaling: Literal["standard", "minmax"] = "standard"
    remove: Names = ()


class Trees(Section):
    """The XGBoost ranker."""

    rounds: Count = 30
    depth: int = Field(default=2, ge=1, le=20)
    bins: int = Field(default=16, ge=2, le=1024)
    column_share: float = Field(default=0.1, gt=0, le=1)
    learning_rate: float = Field(default=0.2, gt=0, le=1)


class Selection(Section):
    """Which features survive."""

    method: SelectionMethod = "xgboost_sfbs"
    screen: Count | None = 2000
    rankers: Annotated[tuple[Literal["xgboost", "ridge"], ...], BeforeValidator(_as_list)] = Field(
        default=("xgboost", "ridge"), min_length=1
    )
    trees: Trees = Trees()
    shortlist: int = Field(default=300, ge=1, le=2000)
    criterion: Literal["ridge", "least_squares"] = "ridge"
    penalty: Annotated[float, Field(gt=0)] | Literal["auto"] = "auto"
    estimator: str | None = None
    scoring: str | None = None
    folds: int = Field(default=5, ge=2, le=20)
    min_features: Count = 1
    max_features: Count | None = 100
    features: Names = ()
    file: Name | None = None
    max_missing: float = Field(default=0.2, ge=0, le=1)
    anova_p: Share = 0.05
    lasso_target: Name | None = "auto"


class Model(Section):
    """What is fitted. `params` go to models other than the MLP; the fields after `search` are the MLP's."""

    name: ModelName = "mlp"
    params: dict[str, Any] = {}
    search: bool | dict[str, list[Any]] = False
    members: int = Field(default=8, ge=1, le=256)
    hidden: Counts = Field(default=(16,), min_length=1, max_length=8)
    skip: bool = True
    dropout: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: Annotated[float, Field(ge=0)] | Literal["auto"] = "auto"
    learning_rate: float = Field(default=0.015, gt=0)
    batch_size: Count = 256
    max_epochs: Count = 40
    patience: Count = 6
    stopping_folds: int = Field(default=4, ge=2, le=20)
    oversample: bool = True


class Compare(Section):
    """A grid of marker groups by models by selections, on identical people and splits."""

    groups: Names = ()
    design: Literal["alone", "pairs", "added"] = "alone"
    base: Names = ()
    sets: dict[str, Names] = {}
    models: Annotated[tuple[ModelName, ...], BeforeValidator(_as_list)] = ()
    selections: Annotated[tuple[SelectionMethod, ...], BeforeValidator(_as_list)] = ()
    params: dict[ModelName, dict[str, Any]] = {}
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
    permutations: int = Field(default=0, ge=0, le=10_000)
    permutation_resplits: Count | None = None
    leakage_demo: bool = False
    panel_curves: bool = False
    learning_curve: bool = False
    data: Data = Data()
    modality: Modality = Modality()
    task: Task = Task()
    split: Splitting = Splitting()
    preprocess: Preprocess = Preprocess()
    selection: Selection = Selection()
    model: Model = Model()
    compare: Compare = Compare()
    explain: Explain = Explain()
    groups: dict[str, Group] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "cox" in (self.model.name, *self.compare.models) and self.task.name != "conversion":
            raise ValueError("model=cox needs times to an event. Add task=conversion")
        if (self.task.horizons or self.task.at_risk) and self.task.name != "conversion":
            raise ValueError("task.horizons and task.at_risk belong to task=conversion")
        fixed = "fixed" in (self.selection.method, *self.compare.selections)
        if fixed != bool(self.selection.features or self.selection.file):
            raise ValueError("selection=fixed goes with selection.file=genes.txt or selection.features=[A,B]")
        return self

    @property
    def feature_groups(self) -> tuple[str, ...]:
        """The marker groups of the main arm."""
        modality = self.modality
        by_default = self.data.kind in ("adni", "simulated") and not modality.markers
        return modality.groups or (modality.default_groups if by_default else ())

    @property
    def named_groups(self) -> list[str]:
        """The marker groups of the main arm and of the comparison."""
        in_sets = (name for groups in self.compare.sets.values() for name in groups)
        return [*self.feature_groups, *self.compare.base, *self.compare.groups, *in_sets]

    def model_named(self, name: ModelName) -> Model:
        """One model of the study. `model.params` and a search grid belong to the main one alone."""
        own = name == self.model.name
        params = self.compare.params.get(name, {}) | (self.model.params if own else {})
        return self.model.but(name=name, params=params, search=self.model.search if own else bool(self.model.search))

    def without_extra_arms(self) -> Self:
        """The main arm and its baselines alone."""
        curves = dict.fromkeys(("leakage_demo", "panel_curves", "learning_curve"), False)
        return self.but(permutations=0, compare=Compare(), task=self.task.but(horizons=()), **curves)

    def science(self) -> dict[str, Any]:
        """The options that can change a result, which leaves out where and how the work runs."""
        return self.model_dump(mode="json", exclude={"out", "workers", "accelerator", "scheduler", "logger"})
