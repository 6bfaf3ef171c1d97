"""The Python interface. Each command of the command line is one function here.

Options are those of the command line. Write a dotted one with two underscores (`data__path="X.csv"`), or give
a section as a dict. Heavy libraries are imported only by the functions that need them.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from staging.cohort import Cohort
from staging.config import from_options
from staging.errors import InputError, some, suggest
from staging.run.folder import Run, check_free, with_folder
from staging.run.progress import Progress
from staging.settings import Settings
from staging.sources import read_records
from staging.storage import check_empty, write_csv

if TYPE_CHECKING:
    from staging.checks import Inspection

log = logging.getLogger(__name__)

_EXECUTION = ("out", "workers", "accelerator", "scheduler")


def train(table: Any = None, samples: Any = None, **options: Any) -> Run:
    """Run a whole study, or resume it, and return its folder.

    Parameters
    ----------
    table
        Features as a DataFrame or AnnData, in place of files.
    samples
        The sample sheet as a DataFrame, or the labels as a Series, indexed by sample id.

    Examples
    --------
    >>> run = train(expression, samples, data__label="diagnosis", resplits=10)  # doctest: +SKIP
    >>> run.metrics["auc"]["macro"]  # doctest: +SKIP
    """
    settings, progress = with_folder(from_options(options)), Progress()
    if table is not None:
        settings = settings.but(data=settings.data.but(kind="table"))
    check_free(settings)
    if settings.accelerator == "gpu":  # an absent one is worth knowing about before any wait
        from staging.run.devices import Devices

        Devices.choose(settings)
    with progress.step("Reading"):
        inspection = _inspected(settings, table, samples)
    with progress.step("Loading libraries"):
        from staging.study import run_study
    return run_study(inspection, settings, progress)


def inspect(table: Any = None, samples: Any = None, **options: Any) -> "Inspection":
    """Read and check the data without training. The result has the `cohort` and the `findings`."""
    return _inspected(from_options(options), table, samples)


def predict(run: Run | str | Path, table: Any = None, samples: Any = None, **options: Any) -> pd.DataFrame:
    """Score new samples with a run's final model, or with a model folder. With `out`, also write a CSV file."""
    from staging.reuse import prediction
    from staging.run.saved_model import SavedModel

    model, about = SavedModel.load(run.path if isinstance(run, Run) else run)
    settings = _data_settings(options, table, "predict")
    if settings.out:
        check_empty(Path(settings.out))
    scored = prediction.predict(model, about, settings, table, _sheet(samples))
    if settings.out:
        write_csv(Path(settings.out), scored)
    return scored


def validate(
    run: Run | str | Path,
    table: Any = None,
    samples: Any = None,
    *,
    mode: str = "frozen",
    harmonise: str = "auto",
    training: tuple[Any, Any] | None = None,
    **options: Any,
) -> Run:
    """Test a run on another labelled cohort, and return a new run folder with the same report.

    Parameters
    ----------
    mode
        `frozen` uses the run's final model; `refit` trains again on the features that both cohorts have.
    harmonise
        `auto`, `always` or `never`: whether to give the test cohort's features the training mean and SD.
    training
        For a refit of a run that was trained on tables in memory, that table and its samples.
    """
    _check_choice("mode", mode, ("frozen", "refit"))
    _check_choice("harmonise", harmonise, ("auto", "always", "never"))
    trained, given = open_run(run), _data_settings(options, table, "validate")
    if "external" in trained.record:
        raise InputError(f"{trained.path} is itself a validation. Name the run that was trained.")
    execution = {name: getattr(given, name) for name in _EXECUTION}
    settings = with_folder(trained.settings.without_extra_arms().but(data=given.data, **execution))
    check_free(settings)
    inspection = _inspected(settings, table, samples)
    cohort = _training_cohort(trained, training) if mode == "refit" else None

    from staging.reuse import validation

    return validation.validate(trained, inspection, settings, cohort, harmonise)


def open_run(run: Run | str | Path) -> Run:
    """A finished run."""
    return run if isinstance(run, Run) else Run.open(run)


def explain_sample(run: Run | str | Path, sample: str, label: str | None = None) -> dict[str, Any]:
    """SHAP and LIME contributions of one sample of a finished run, toward `label` or the predicted class."""
    from staging.reuse import inquiry

    return inquiry.explain_sample(open_run(run), str(sample), label)


def compare(first: Run | str | Path, second: Run | str | Path) -> pd.DataFrame:
    """Corrected paired differences, first minus second, between two runs on the same splits."""
    from staging.reuse.inquiry import compare_runs

    return compare_runs(open_run(first), open_run(second))


def redraw(run: Run | str | Path) -> Path:
    """Draw a run's figures and `report.html` again from its folder."""
    from staging.report.page import write_report

    return write_report(open_run(run))


def share(run: Run | str | Path, out: str | Path) -> Path:
    """Export the report, figures and gene lists with nothing about any one participant."""
    from staging.report.page import export_aggregates

    return export_aggregates(open_run(run), Path(out).expanduser())


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"Unknown choice {name}={value}. {suggest(value, choices)}")


def _training_cohort(trained: Run, in_memory: tuple[Any, Any] | None) -> Cohort:
    """Read again what a run was trained on."""
    if not in_memory and not trained.record["checksums"]:
        raise InputError("The run was trained on tables in memory. Pass them as training=(table, samples).")
    cohort = _inspected(trained.settings, *(in_memory or (None, None))).cohort
    if not trained.was_trained_on(cohort):
        raise InputError(f"The training data of {trained.path} has changed since that run.")
    return cohort


def _data_settings(options: dict[str, Any], table: Any, command: str) -> Settings:
    """Refuse options that the stored run already decides."""
    allowed = ("data", "config_dir", *_EXECUTION)
    if other := [name for name in options if name.replace("__", ".").partition(".")[0] not in allowed]:
        raise InputError(
            f"Unknown option for {command}: {some(other)}. It takes run, out and the data options; the rest "
            "comes from the run."
        )
    if table is None and "data" not in options:
        raise InputError(f"Say which samples to {command}, as in data=table data.path=new.csv.")
    return from_options(options)


def _sheet(samples: Any) -> pd.DataFrame | None:
    if isinstance(samples, pd.Series):
        samples = samples.to_frame("label")
    if samples is not None and not isinstance(samples, pd.DataFrame):
        raise InputError("samples must be a DataFrame, or a Series of labels, indexed by sample id.")
    return samples


def _inspected(settings: Settings, table: Any, samples: Any) -> "Inspection":
    records = read_records(settings, table, _sheet(samples))

    from staging import checks

    inspection = checks.inspect(records, settings)
    cohort = inspection.cohort
    counts = cohort.samples["label"].value_counts()
    classes = ", ".join(f"{counts[name]:,} {name}" for name in cohort.classes)
    left_out = len(cohort.excluded) + len(cohort.y) - len(cohort.labelled)
    sizes = f"{len(cohort.features.names):,} features; {left_out:,} samples excluded or censored"
    log.info("%s: %s; %s", cohort.origin.name, classes, sizes)
    for note in (inspection.people.statement, *cohort.origin.notes):
        log.info(note)
    for finding in inspection.findings:
        log.warning("Check: %s%s", finding.message, f" ({some(finding.samples, 4)})" if finding.samples else "")
    return inspection
