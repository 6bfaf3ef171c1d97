"""The Python interface. Each command of the command line is one function here.

Options are those of the command line. Write a dotted one with two underscores (`data__path="X.csv"`), or give
a section as a dict. Heavy libraries are imported only by the functions that need them.
"""

from __future__ import annotations  # so that signatures can be read without the slow imports that they name

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from staging.core import targets
from staging.core.config import from_options
from staging.core.errors import InputError, some, suggest
from staging.core.settings import EXECUTION, Settings, Splitting
from staging.core.storage import check_empty, write_csv
from staging.data.preprocess.harmonise import Mode
from staging.data.sources import Source
from staging.data.sources.table import IN_MEMORY
from staging.data.tasks import Task
from staging.run.folder import Run, check_free, with_folder
from staging.run.progress import Progress

if TYPE_CHECKING:
    from staging.data.checks import Inspection

_LARGEST_PANEL = 300
_TRAINING = "staging.study.training"


def train(table: Any = None, samples: Any = None, **options: Any) -> Run:
    """Run a whole study, or resume it, and return its folder.

    Parameters
    ----------
    table
        Features as a DataFrame, AnnData or array, in place of files. A dict or list of them is several cohorts.
    samples
        The sample sheet as a DataFrame, or the labels as a Series or list.
    options
        `model`, `selection`, `sampler`, `task` and `data` take a name, a class or an object.

    Examples
    --------
    >>> run = train(expression, samples, data__label="diagnosis", resplits=10)  # doctest: +SKIP
    >>> run.metrics["auc"]["macro"]  # doctest: +SKIP
    """
    from staging.run import head_start
    from staging.run.plan import Plan

    table, samples, options = _by_cohort(table, samples, options)
    plan, progress = Plan.of(with_folder(from_options(options, table is not None))), Progress()
    check_free(plan.settings)
    if plan.settings.accelerator == "gpu":  # an absent one is worth knowing about before any wait
        from staging.run.devices import Devices

        Devices.choose("gpu")
    with progress.step("Reading and importing"):
        inspection = head_start.read_while_importing(plan, table, samples, _TRAINING).logged()
        prepared = head_start.select_while_importing(plan, inspection.cohort, _TRAINING)
    from staging.study.training import run_study

    return run_study(inspection, plan, progress, prepared)


def inspect(table: Any = None, samples: Any = None, **options: Any) -> Inspection:
    """Read and check the data without training. The result has the `cohort` and the `findings`."""
    from staging.run.plan import Plan

    table, samples, options = _by_cohort(table, samples, options)
    return Plan.of(from_options(options, table is not None)).inspect(table, samples).logged()


def predict(
    run: Run | str | Path, table: Any = None, samples: Any = None, *, trust: Sequence[Any] = (), **options: Any
) -> pd.DataFrame:
    """Score new samples with a run's final model, or with a model folder. With `out`, also write a CSV file.

    `trust` names, or gives, the classes from outside staging that a user's own model may run.
    """
    from staging.run.saved_model import SavedModel
    from staging.study.reuse import prediction

    targets.trust(trust)
    model, about = SavedModel.load(run.path if isinstance(run, Run) else run)
    settings = _data_settings(options, table, "predict")
    if settings.out:
        check_empty(Path(settings.out))
    scored = prediction.predict(model, about, settings.data, table, samples)
    if settings.out:
        write_csv(Path(settings.out), scored)
    return scored


def validate(
    run: Run | str | Path,
    table: Any = None,
    samples: Any = None,
    *,
    mode: str = "frozen",
    harmonise: Mode = "auto",
    training: tuple[Any, Any] | None = None,
    trust: Sequence[Any] = (),
    **options: Any,
) -> Run:
    """Test a run on another labelled cohort, and return a new run folder with the same report.

    Parameters
    ----------
    mode
        `frozen` uses the run's final model; `refit` trains again on the features that both cohorts have.
    harmonise
        `auto`, `always` or `never`: whether to put the test cohort's features on the training scale.
    training
        For a refit of a run that was trained on tables in memory, that table and its samples.
    trust
        As for `predict`.
    """
    from staging.run import plan

    _check_choice("mode", mode, ("frozen", "refit"))
    _check_choice("harmonise", harmonise, ("auto", "always", "never"))
    targets.trust(trust)
    trained, given = open_run(run), _data_settings(options, table, "validate")
    if "external" in trained.record:
        raise InputError(f"{trained.path} is itself a validation. Name the run that was trained.")
    stored = trained.settings.without_extra_arms()
    plan.require_trusted(stored if mode == "refit" else stored.task)
    settings = with_folder(
        stored.replace(
            data=given.data, split=Splitting(scheme="resplit"), **{name: getattr(given, name) for name in EXECUTION}
        )
    )
    check_free(settings)
    task = Task.build(settings.task)
    inspection = plan.inspect(settings, Source.build(settings.data), task, table, samples).logged()
    refit = None
    if mode == "refit":
        refit = _training_data(trained, training, "training=(table, samples)").cohort, plan.Plan.of(stored)

    from staging.study.reuse import validation

    return validation.validate(trained, inspection, settings, task, harmonise, refit)


def panel(
    run: Run | str | Path,
    size: int,
    table: Any = None,
    samples: Any = None,
    *,
    trust: Sequence[Any] = (),
    **options: Any,
) -> Run:
    """Repeat a run with a linear model of `size` features, which gives a formula and cutoffs with their own scores.

    The people and splits are the run's, so `compare` can set the two against each other. A run that was trained on
    tables in memory needs them again. The options are `out` and those that say where the work runs.
    """
    from staging.run.plan import Plan, require_trusted

    if other := [name for name in options if name not in EXECUTION]:
        raise InputError(f"Unknown option for panel: {some(other)}. It takes run, size and out; the rest is the run's.")
    if not (str(size).isdecimal() and 1 <= int(size) <= _LARGEST_PANEL):
        raise InputError(f"size={size} is not valid. Give a whole number from 1 to {_LARGEST_PANEL}.")
    targets.trust(trust)
    trained, sizes = open_run(run), dict.fromkeys(("selection__min_features", "selection__max_features"), int(size))
    if "external" in trained.record:
        raise InputError(f"{trained.path} is a validation. Name the run that was trained.")
    chosen = from_options({"model": "linear", **sizes, **options})
    own = {name: getattr(chosen, name) for name in ("model", "selection", "sampler", *EXECUTION)}
    settings = trained.settings.without_extra_arms().replace(**own)
    require_trusted(settings)
    plan, progress = Plan.of(with_folder(settings)), Progress()
    check_free(plan.settings)
    with progress.step("Reading"):
        inspection = _training_data(trained, None if table is None else (table, samples), "table and samples").logged()
    from staging.study.training import run_study

    return run_study(inspection, plan, progress)


def open_run(run: Run | str | Path) -> Run:
    """A finished run. Opening one runs none of the code that it names."""
    return run if isinstance(run, Run) else Run.open(run)


def explain_sample(
    run: Run | str | Path, sample: str, label: str | None = None, *, trust: Sequence[Any] = ()
) -> dict[str, Any]:
    """SHAP and LIME contributions of one sample of a finished run, toward `label` or the predicted class."""
    from staging.study.reuse import inquiry

    targets.trust(trust)
    return inquiry.explain_sample(open_run(run), str(sample), label)


def compare(first: Run | str | Path, second: Run | str | Path) -> pd.DataFrame:
    """Corrected paired differences, first minus second, between two runs on the same splits."""
    from staging.study.reuse.inquiry import compare_runs

    return compare_runs(open_run(first), open_run(second))


def redraw(run: Run | str | Path) -> Path:
    """Draw a run's figures and `report.html` again from its folder."""
    from staging.report.page import write_report

    return write_report(open_run(run))


def share(run: Run | str | Path, out: str | Path) -> Path:
    """Export the report, figures and gene lists with nothing about any one participant."""
    from staging.report.page import export_aggregates

    return export_aggregates(open_run(run), Path(out).expanduser())


def _by_cohort(table: Any, samples: Any, options: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Several tables in memory, and their sheets, as dicts by the names that `data.cohorts` then has."""
    tables = list(table.values()) if isinstance(table, dict) else table if isinstance(table, list | tuple) else []
    if not tables or not all(len(getattr(one, "shape", ())) == 2 for one in tables):
        return table, samples, options
    names = list(map(str, table if isinstance(table, dict) else (f"cohort {at + 1}" for at in range(len(tables)))))
    if isinstance(samples, dict):
        samples = {str(name): sheet for name, sheet in samples.items()}
    elif samples is not None:
        if not isinstance(samples, list | tuple) or len(samples) != len(tables):
            raise InputError(f"There are {len(tables)} tables, so samples must be a list or dict of as many sheets.")
        samples = dict(zip(names, samples, strict=True))
    return dict(zip(names, tables, strict=True)), samples, {"data.cohorts": {name: {} for name in names}} | options


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"Unknown choice {name}={value}. {suggest(value, choices)}")


def _training_data(trained: Run, in_memory: tuple[Any, Any] | None, argument: str) -> Inspection:
    """Read again what a run was trained on."""
    from staging.run.plan import Plan

    if not in_memory and trained.record["source"] == IN_MEMORY:
        raise InputError(f"The run was trained on tables in memory. Pass them as {argument}.")
    table, samples = in_memory or (None, None)
    inspection = Plan.of(trained.settings).inspect(*_by_cohort(table, samples, {})[:2])
    if not trained.was_trained_on(inspection.cohort):
        raise InputError(f"The training data of {trained.path} has changed since that run.")
    return inspection


def _data_settings(options: dict[str, Any], table: Any, command: str) -> Settings:
    """Refuse options that the stored run already decides."""
    sections = {name: name.replace("__", ".").partition(".")[0] for name in options}
    if other := [name for name, section in sections.items() if section not in ("data", *EXECUTION)]:
        raise InputError(
            f"Unknown option for {command}: {some(other)}. It takes run, out, trust and the data options; the rest "
            "comes from the run."
        )
    if any(name.replace("__", ".").startswith("data.cohort") for name in options):
        raise InputError(f"{command} takes one cohort at a time. Choose it with data.where.")
    if table is None and "data" not in sections.values():
        raise InputError(f"Say which samples to {command}, as in data=table data.path=new.csv.")
    return from_options(options, table is not None)
