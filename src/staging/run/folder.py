"""The run folder: claiming it, and reading it back."""

from __future__ import annotations  # so that signatures can be read without the slow imports that they name

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from staging.core import storage
from staging.core.config import validated
from staging.core.errors import InputError, some, suggest
from staging.core.settings import EXECUTION, Settings
from staging.core.targets import described
from staging.data.cohort import Cohort
from staging.evaluation.metrics import class_key

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLE_SUFFIXES = (".csv", ".parquet")
_LOCK = ".lock"
_RESULT_SUFFIXES = (".csv", ".json", ".yaml", ".parquet", ".txt", ".gmt", ".rnk")
_PACKAGES = (
    *("ad-staging", "numpy", "scipy", "pandas", "scikit-learn", "xgboost", "xgboost-cpu", "imbalanced-learn"),
    *("mlxtend", "torch", "lightning", "shap", "lime", "skops"),
)


@dataclass(frozen=True)
class Run:
    """A run folder. `metrics`, `predictions`, `table` and `figure` give its results."""

    path: Path

    @classmethod
    def open(cls, path: str | Path) -> Run:
        """A finished run."""
        run = cls(Path(path).expanduser())
        if not (run.path / "run.json").is_file():
            raise InputError(f"{path} is not a run folder: it has no run.json. Name the folder that training wrote.")
        storage.check_format(run.record, run.path)
        if not run.finished:
            raise InputError(f"The run in {path} is not finished. Repeat its command to resume it.")
        run.check_whole()
        return run

    def file_sizes(self) -> dict[str, int]:
        """The size of each result file, by which one that was later cut short is noticed."""
        paths = (path for pattern in ("*.*", "*/*.*") for path in self.path.glob(pattern))
        results = (path for path in paths if path.suffix in _RESULT_SUFFIXES and path.name != "run.json")
        return {path.relative_to(self.path).as_posix(): path.stat().st_size for path in sorted(results)}

    def check_whole(self) -> None:
        """Refuse a run whose files are shorter than when they were written, as after an interrupted copy."""
        if "files" not in self.record:  # format 1 kept no sizes, so its predictions are counted instead
            self._check_predictions()
        for name, written in self.record.get("files", {}).items():
            if (path := self.path / name).exists() and (size := path.stat().st_size) < written:
                raise storage.damaged(path, f"it has {size:,} of the {written:,} bytes that were written")

    def _check_predictions(self) -> None:
        path, splits = self.path / "predictions.csv", self.table("resplits").query("split != 'final'")
        whole = len(self.predictions) == splits["held_out_rows"].sum()
        if self.record["censored"]:  # they are held out, but not listed
            whole = len(self.predictions.filter(["resplit", "fold"]).drop_duplicates()) == len(splits)
        if not whole or not path.read_bytes().endswith(b"\n"):
            raise storage.damaged(path, "it lacks some held-out rows")

    def was_trained_on(self, cohort: Cohort) -> bool:
        """Whether a cohort has this run's files, people and labels, even if this release describes them more fully."""
        if self.record["data"].endswith(cohort.fingerprint):
            return True
        checksums = cohort.origin.checksums
        labels = self.table("cohort").set_index("sample_id")["label"].dropna().to_dict()
        same_files = all(self.record["checksums"].get(name) == found for name, found in checksums.items())
        same_values = same_files if checksums else self.record["format_version"] < storage.FORMAT_VERSION
        return same_values and labels == cohort.samples["label"].dropna().to_dict()

    @cached_property
    def record(self) -> dict[str, Any]:
        """`run.json`."""
        record = dict(storage.read_json(self.path / "run.json"))
        if record.get("format_version") != 1:
            return record
        from staging.run import format1

        return format1.record(record, self.path)

    @cached_property
    def settings(self) -> Settings:
        """`config.yaml`."""
        tree = yaml.safe_load((self.path / "config.yaml").read_text(encoding="utf-8"))
        if self.record["format_version"] == 1:
            tree = {name: tree[name] for name in EXECUTION if name in tree} | self.record["settings"]
        return validated(Settings, tree)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """`metrics.json`."""
        return dict(storage.read_json(self.path / "metrics.json"))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`predictions.csv`."""
        return storage.read_csv(self.path / "predictions.csv")

    @property
    def classes(self) -> list[str]:
        """The classes, in the order of the probability columns."""
        return list(self.record["classes"])

    @property
    def positive_classes(self) -> list[str]:
        """The classes to set against the rest. Of two in a known order, that is the affected one."""
        return self.classes[1:] if len(self.classes) == 2 and self.record["ordered"] else self.classes

    @property
    def finished(self) -> bool:
        """Whether every file has been written."""
        return bool(self.record["status"] == "finished")

    @cached_property
    def weights(self) -> pd.Series:
        """Each sample's weight in the scores, by sample id."""
        people = self.table("cohort").set_index("sample_id")
        return people["weight"] if "time" in people else pd.Series(1.0, people.index)

    def table(self, name: str) -> pd.DataFrame:
        """A CSV or Parquet file by its name without the suffix, such as `genes/ranked`."""
        if not (path := self._table_file(name)):
            paths = (path for suffix in _TABLE_SUFFIXES for path in self.path.glob(f"**/*{suffix}"))
            found = (path.relative_to(self.path).with_suffix("").as_posix() for path in paths)
            raise InputError(
                f"The run has no table '{name}'. {suggest(name, sorted(found, key=lambda one: one.count('/')))}"
            )
        if name not in self._tables:
            self._tables[name] = storage.read_csv(path) if path.suffix == ".csv" else _read_parquet(path)
        return self._tables[name].copy()

    def optional_table(self, name: str) -> pd.DataFrame:
        """A table that only some studies write; empty if this one did not."""
        return self.table(name) if self._table_file(name) else pd.DataFrame()

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def _table_file(self, name: str) -> Path | None:
        files = (f"{name}{suffix}" for suffix in _TABLE_SUFFIXES)
        written = (file for file in files if (self.path / file).exists() or file in self.record.get("files", ()))
        return next((self.path / file for file in written), None)

    @property
    def figures(self) -> list[str]:
        """The names of the figures that `figure` can draw for this run."""
        return list(_notebook().figure_names(self))

    def figure(self, name: str) -> Figure:
        """One of the report's figures, drawn afresh as a Matplotlib figure to restyle and save."""
        figure: Figure = _notebook().figure(self, name)
        return figure

    def _repr_html_(self) -> str | None:
        return str(_notebook().summary_html(self)) if self.finished else None

    def of_class(self, metric: str, name: str) -> Any:
        """One class's entry in a metric such as `auc`."""
        return self.metrics[metric].get(class_key(name)) or self.metrics[metric][name]

    def update(self, **entries: Any) -> Run:
        """Add to `run.json`."""
        storage.write_json(self.path / "run.json", self.record | entries)
        return Run(self.path)


def _notebook() -> Any:
    """The report is built on `Run`, and loads Matplotlib, so it is looked up only when a run is to be shown."""
    return import_module("staging.report.notebook")


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise storage.damaged(path, error) from None


def with_folder(settings: Settings) -> Settings:
    """The settings with `out` filled in: a new folder under `runs` unless one is named."""
    stem = Path("runs", datetime.now().strftime("%Y-%m-%d_%H-%M-%S")).absolute()
    names = (Path(f"{stem}_{number}" if number > 1 else stem) for number in count(1))
    return settings if settings.out else settings.replace(out=str(next(path for path in names if not path.exists())))


def check_free(settings: Settings) -> None:
    """Refuse a folder that holds anything but a run with these settings. Quick, so it comes before reading data."""
    path = Path(settings.out or "")
    if (path / "run.json").is_file():
        earlier = Run(path)
        storage.check_format(earlier.record, path)
        before, now = _flat(earlier.record["settings"]), _flat(_science(settings))
        added_since = earlier.record["format_version"] < storage.FORMAT_VERSION
        names = [name for name in now | before if not added_since or (name in now and name in before)]
        if changed := [name for name in names if before.get(name) != now.get(name)]:
            raise InputError(
                f"{path} holds a run with other settings ({some(changed)}), which is never overwritten. Choose "
                "another out=."
            )
    else:
        storage.check_empty(path)


@contextmanager
def claim(settings: Settings, data: str) -> Iterator[Run]:
    """Hold a folder for one run, new or resumed. `data` is the fingerprint of its input."""
    path = Path(settings.out or "")
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _LOCK)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        raise InputError(f"Another run is writing to {path}. Wait for it, or choose another out=.") from None
    try:
        check_free(settings)
        new = not (path / "run.json").exists()
        run = _begun(path, settings, data) if new else _resumed(Run(path), data)
        if not run.finished:
            for partial in path.rglob(".*.partial.*"):
                partial.unlink()
            text = yaml.safe_dump(described(settings), sort_keys=False, allow_unicode=True)
            storage.write_text(path / "config.yaml", text)
        try:
            yield run
        except InputError:
            # A mistake that shows only in the first fit must not block the corrected command.
            if new and not any(path.glob("resplits/*/score.npz")):
                for written in path.glob("[!.]*"):
                    shutil.rmtree(written) if written.is_dir() else written.unlink()
            raise
    finally:
        lock.release()


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the packages that shape a result."""
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _science(settings: Settings) -> dict[str, Any]:
    """The options that can change a result."""
    return {name: value for name, value in described(settings).items() if name not in EXECUTION}


def _begun(path: Path, settings: Settings, data: str) -> Run:
    record = {"format_version": storage.FORMAT_VERSION, "status": "running", "data": data}
    storage.write_json(path / "run.json", record | {"settings": _science(settings)})
    return Run(path)


def _resumed(run: Run, data: str) -> Run:
    if run.record["format_version"] < storage.FORMAT_VERSION:
        if not run.finished:
            raise InputError(
                f"An earlier release began the run in {run.path}, and results are never mixed. Choose another out=."
            )
    elif run.record["data"] != data:
        raise InputError(
            f"The data has changed since the run in {run.path} was started, and results are never mixed. Choose "
            "another out=."
        )
    return run


def _flat(tree: dict[str, Any]) -> dict[str, Any]:
    """Options by dotted name, one level deep."""
    sections = {
        name: value if isinstance(value, dict) and name != "groups" else {"": value} for name, value in tree.items()
    }
    return {f"{name}.{key}".rstrip("."): value for name, section in sections.items() for key, value in section.items()}
