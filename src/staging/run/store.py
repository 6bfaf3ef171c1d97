"""Where each stage's result is kept, under a key of everything upstream of it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from staging.core import storage
from staging.core.cache import cache_folder, used
from staging.core.errors import InputError
from staging.core.targets import described, fingerprint, has_file, names_in, resolve
from staging.data.splits import Split
from staging.run.arms import Arm
from staging.run.datamodule import datamodule_class
from staging.run.folder import versions
from staging.run.plan import Pipeline

type Stage = Literal["prepare", "fit", "score"]


@dataclass(frozen=True)
class Slot:
    """A file that holds one stage's result, and perhaps a `shared` copy that other runs look for."""

    path: Path
    key: str
    shared: Path | None = None

    def get(self) -> Any:
        """The stored result, or None."""
        found = self._read(self.path)
        if found is None and self.shared and (found := self._read(used(self.shared))) is not None:
            self._write(self.path, found)
        return found

    def put(self, value: Any) -> None:
        """Store a result."""
        self._write(self.path, value)
        if self.shared:
            with suppress(OSError), storage.replacing(self.shared) as partial:  # a read-only cache only costs time
                shutil.copyfile(self.path, partial)

    def _read(self, path: Path) -> Any:
        with suppress(InputError):  # a damaged result is computed again
            if path.exists() and (found := storage.load(path))["key"] == self.key:
                return found["value"]
        return None

    def _write(self, path: Path, value: Any) -> None:
        storage.save(path, {"key": self.key, "value": value})


class Store:
    """The slots of one run folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        sources = [path for path in Path(__file__).parents[1].rglob("*.py") if path.parent.name != "report"]
        sources += Path(str(files("staging.data_modules"))).glob("*.py")
        self._package = storage.digest(storage.text_digest(sources), versions())
        self._pipeline = cache(_pipeline_keys)
        self.keys = cache(self._keys)

    def slot(self, arm: Arm, split: Split, stage: Stage) -> Slot:
        """The slot of one stage. Selections also go to the cache, for a run that changes only the model."""
        folder = self._folder if arm.explained else self._folder / "arms" / arm.name
        key, shared = self.keys(arm, split)[stage], None
        if stage == "prepare" and self._pipeline(arm.pipeline).shareable:
            shared = cache_folder() / "selections" / f"{key}.npz"
        return Slot(folder / "resplits" / split.name / f"{stage}.npz", key, shared)

    def _keys(self, arm: Arm, split: Split) -> dict[Stage, str]:
        cohort, source, pipeline = arm.cohort, arm.prepared_on(split), self._pipeline(arm.pipeline)
        data = (cohort.fingerprint, list(cohort.removed), source.name, cohort.unit, split.harmonise)
        prepare = storage.digest(self._package, pipeline.preparing, data, source.train)
        fit = storage.digest(prepare, split.train, pipeline.fitting, cohort.horizon, arm.panel_size)
        return {"prepare": prepare, "fit": fit, "score": storage.digest(fit, split.test, arm.explain)}


class _PipelineKeys(NamedTuple):
    preparing: str
    fitting: str
    shareable: bool


def _pipeline_keys(pipeline: Pipeline) -> _PipelineKeys:
    """They change with any option and with users' own code. Code with no file may change unseen, so is not shared."""
    selector = pipeline.selector
    named = [resolve(estimator)] if (estimator := getattr(selector, "estimator", None)) is not None else []
    code = [datamodule_class(pipeline.datamodule), selector, *named]
    preparing = fingerprint([*code, pipeline.seed, pipeline.scale, pipeline.scaling, pipeline.tame])
    in_files = all(map(has_file, [*code, *map(resolve, names_in(described(selector)))]))
    return _PipelineKeys(
        preparing, fingerprint([pipeline.learner, pipeline.sampler, pipeline.cutoffs]), selector.learns and in_files
    )
