"""Where each stage's result is kept, under a key of everything upstream of it."""

import inspect
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from staging import storage
from staging.errors import InputError
from staging.run.arms import Arm
from staging.run.datamodule import SplitDataModule, datamodule_named
from staging.run.folder import versions
from staging.splits import Split

Stage = Literal["prepare", "fit", "score"]


@dataclass(frozen=True)
class Slot:
    """A file that holds one stage's result, and perhaps a `shared` copy that other runs look for."""

    path: Path
    key: str
    shared: Path | None = None

    def get(self) -> Any:
        """The stored result, or None."""
        found = self._read(self.path)
        if found is None and self.shared and (found := self._read(self.shared)) is not None:
            self._write(self.path, found)
        return found

    def put(self, value: Any) -> None:
        """Store a result."""
        self._write(self.path, value)
        if self.shared:
            with suppress(OSError):  # a read-only cache only costs time
                self._write(self.shared, value)

    def _read(self, path: Path) -> Any:
        with suppress(InputError):  # a damaged result is computed again
            if path.exists() and (found := storage.load(path))["key"] == self.key:
                return found["value"]
        return None

    def _write(self, path: Path, value: Any) -> None:
        storage.save(path, {"key": self.key, "value": value})


class Store:
    """The slots of one run folder."""

    def __init__(self, folder: Path, tree_device: str) -> None:
        self._folder, self._tree_device = folder, tree_device
        self._code = cache(_code)
        self.keys = cache(self._keys)

    def slot(self, arm: Arm, split: Split, stage: Stage) -> Slot:
        """The slot of one stage. Selections also go to the cache, for a run that changes only the model."""
        folder = self._folder if arm.role == "main" else self._folder / "arms" / arm.name
        key = self.keys(arm, split)[stage]
        selects = stage == "prepare" and arm.settings.selection.method not in ("none", "fixed")
        shared = storage.cache_folder() / "selections" / f"{key}.npz" if selects else None
        return Slot(folder / "resplits" / split.name / f"{stage}.npz", key, shared)

    def _keys(self, arm: Arm, split: Split) -> dict[Stage, str]:
        settings, cohort, source = arm.settings, arm.cohort, arm.prepared_on(split)
        data = (cohort.fingerprint, list(cohort.removed), source.name)
        options = (settings.seed, settings.data.scale, settings.preprocess, settings.selection, self._tree_device)
        prepare = storage.digest(self._code(settings.modality.datamodule), data, source.train, options)
        fit = storage.digest(prepare, split.train, settings.model, settings.task, arm.value)
        return {"prepare": prepare, "fit": fit, "score": storage.digest(fit, split.test, settings.explain)}


def _code(datamodule: str) -> str:
    """Changes with this package, with the libraries that it computes with, and with the modality's own code."""
    package = [path for path in Path(__file__).parents[1].rglob("*.py") if path.parent.name != "report"]
    classes = [base for base in datamodule_named(datamodule).__mro__ if issubclass(base, SplitDataModule)]
    try:
        modules = [Path(inspect.getfile(sys.modules[base.__module__])) for base in classes]
        return storage.digest(storage.text_digest([*package, *modules]), datamodule, versions())
    except (OSError, TypeError):  # a class from a notebook can change unseen, so nothing of it is reused
        return uuid.uuid4().hex
