"""The Python interface. Each command of the command line is one function here.

Options are those of the command line. Write a dotted one with two underscores (`data__path="X.csv"`), or give
a section as a dict. Heavy libraries are imported only by the functions that need them.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from staging.config import from_options
from staging.errors import InputError, some, suggest
from staging.run.folder import Run, check_free, with_folder
from staging.run.progress import Progress
from staging.settings import Compare, Modality, Settings
from staging.sources import read_records
from staging.storage import check_empty, write_csv
from staging.tasks import labelled_cohort, unlabelled_cohort

if TYPE_CHECKING:
    from staging.evaluation.checks import Inspection

log = logging.getLogger(__name__)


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
    check_free(Path(settings.out or ""), settings)
    if settings.accelerator == "gpu":  # an absent one is worth knowing about before any wait
        from staging.run.engine import Devices

        Devices.choose(settings)
    with progress.step("Reading"):
        inspection = _inspected(settings, table, samples)
    with progress.step("Loading libraries"):
        from staging.report.page import write_report
        from staging.run.study import run_study
    return run_study(inspection, settings, progress, write_report)


def inspect(table: Any = None, samples: Any = None, **options: Any) -> "Inspection":
    """Read and check the data without training. The result has the `cohort` and the `findings`."""
    return _inspected(from_options(options), table, samples)


def predict(run: Run | str | Path, table: Any = None, samples: Any = None, **options: Any) -> pd.DataFrame:
    """Score new samples with a run's final model, or with a model folder. With `out`, also write a CSV file."""
    from staging.files.names import find
    from staging.run.saved_model import SavedModel

    model, about = SavedModel.load(run.path if isinstance(run, Run) else run)
    settings = from_options(_data_options(options, table, "predict"))
    if settings.out:
        check_empty(Path(settings.out))
    markers = [name for name, feature in about["features"].items() if not feature["gene"]]
    modality = Modality(
        genes=len(markers) < len(model.features), clinical=bool(markers), default_markers=tuple(markers)
    )
    inherited = settings.data.batch == "auto" and about["batch_column"]
    settings = settings.but(
        modality=modality,
        preprocess=settings.preprocess.but(remove=about["removed"]),
        data=settings.data.but(batch=inherited or settings.data.batch),
    )
    records = read_records(settings, table, _sheet(samples), model.features)
    if inherited and not find(records.sheet, inherited):
        settings = settings.but(data=settings.data.but(batch="auto"))
    cohort = unlabelled_cohort(records, settings, markers, model.categories)
    scored = model.predict(cohort, simulated=about["simulated"] or cohort.origin.simulated)
    for note in cohort.origin.notes:
        log.info(note)
    if cohort.excluded:
        log.warning("Not scored: %s", some(f"{name} ({why})" for name, why in cohort.excluded.items()))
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
    for name, value, choices in (
        ("mode", mode, ("frozen", "refit")),
        ("harmonise", harmonise, ("auto", "always", "never")),
    ):
        if value not in choices:
            raise InputError(f"Unknown choice {name}={value}. {suggest(value, choices)}")
    trained, given, progress = (open_run(run), from_options(_data_options(options, table, "validate")), Progress())
    if "external" in trained.record:
        raise InputError(f"{trained.path} is itself a validation. Name the run that was trained.")
    own = trained.settings
    extras = {
        "permutations": 0,
        "leakage_demo": False,
        "panel_curves": False,
        "learning_curve": False,
        "compare": Compare(),
    }
    execution = {name: getattr(given, name) for name in ("out", "workers", "accelerator", "scheduler")}
    settings = with_folder(own.but(data=given.data, task=own.task.but(horizons=()), **extras, **execution))
    check_free(Path(settings.out or ""), settings)
    inspection = _inspected(settings, table, samples)
    cohort = None
    if mode == "refit":
        if not training and not trained.record["checksums"]:
            raise InputError("The run was trained on tables in memory. Pass them as training=(table, samples).")
        cohort = _inspected(own, *(training or (None, None))).cohort
        if not trained.record["data"].endswith(cohort.fingerprint):
            raise InputError(f"The training data of {trained.path} has changed since that run.")

    from staging.report.page import write_report
    from staging.run import external

    return external.validate(trained, inspection, settings, cohort, harmonise, progress, write_report)


def open_run(run: Run | str | Path) -> Run:
    """A finished run."""
    return run if isinstance(run, Run) else Run.open(run)


def explain_sample(run: Run | str | Path, sample: str, label: str | None = None) -> dict[str, Any]:
    """SHAP and LIME contributions of one sample of a finished run, toward `label` or the predicted class."""
    from staging.run import inquiry

    return inquiry.explain_sample(open_run(run), str(sample), label)


def compare(first: Run | str | Path, second: Run | str | Path) -> pd.DataFrame:
    """Corrected paired differences, first minus second, between two runs on the same splits."""
    from staging.run.inquiry import compare_runs

    return compare_runs(open_run(first), open_run(second))


def redraw(run: Run | str | Path) -> Path:
    """Draw a run's figures and `report.html` again from its folder."""
    from staging.report.page import write_report

    return write_report(open_run(run))


def share(run: Run | str | Path, out: str | Path) -> Path:
    """Export the report, figures and gene lists with nothing about any one participant."""
    from staging.report.page import export_aggregates

    return export_aggregates(open_run(run), Path(out).expanduser())


def _data_options(options: dict[str, Any], table: Any, command: str) -> dict[str, Any]:
    """Refuse options that the stored run already decides."""
    allowed = ("data", "out", "workers", "accelerator", "scheduler", "config_dir")
    if other := [name for name in options if name.replace("__", ".").partition(".")[0] not in allowed]:
        raise InputError(
            f"Unknown option for {command}: {some(other)}. It takes run, out and the data options; the rest "
            "comes from the run."
        )
    if table is None and "data" not in options:
        raise InputError(f"Say which samples to {command}, as in data=table data.path=new.csv.")
    return options


def _sheet(samples: Any) -> pd.DataFrame | None:
    if isinstance(samples, pd.Series):
        samples = samples.to_frame("label")
    if samples is not None and not isinstance(samples, pd.DataFrame):
        raise InputError("samples must be a DataFrame, or a Series of labels, indexed by sample id.")
    return samples


def _inspected(settings: Settings, table: Any, samples: Any) -> "Inspection":
    cohort = labelled_cohort(read_records(settings, table, _sheet(samples)), settings)

    from staging.evaluation import checks

    inspection = checks.inspect(cohort, settings)
    counts = ", ".join(
        f"{count:,} {name}" for name, count in cohort.samples["label"].value_counts()[list(cohort.classes)].items()
    )
    left_out = len(cohort.excluded) + len(cohort.y) - len(cohort.labelled)
    log.info(
        "%s: %s; %s features; %s samples excluded or censored",
        cohort.origin.name,
        counts,
        f"{len(cohort.features.names):,}",
        f"{left_out:,}",
    )
    for note in cohort.origin.notes:
        log.info(note)
    for finding in inspection.findings:
        log.warning("Check: %s%s", finding.message, f" ({some(finding.samples, 4)})" if finding.samples else "")
    return inspection
