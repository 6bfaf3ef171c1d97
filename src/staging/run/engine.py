"""Takes every arm through the stages, skipping what is stored and storing what is new."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import torch

from staging import storage
from staging.errors import InputError
from staging.run import stages
from staging.run.arms import Arm
from staging.run.progress import Progress
from staging.run.stages import Unit
from staging.run.workers import Job, Workers
from staging.settings import Settings
from staging.splits import Split, everyone

# Below about this many rows in a step, a CPU spends its time on overhead, so more splits share the step.
_ROWS_A_STEP = 1024
_MOST_SPLITS_TOGETHER = {"cpu": 10, "gpu": 64}


@dataclass(frozen=True)
class Devices:
    """Where networks (`cpu` or `gpu`) and XGBoost (`cpu` or `cuda`) run."""

    networks: str = "cpu"
    trees: str = "cpu"

    @classmethod
    def choose(cls, settings: Settings) -> "Devices":
        """Honour `accelerator`, and check the optional packages that the settings need."""
        if settings.logger == "tensorboard" and not find_spec("tensorboard"):
            raise InputError('logger=tensorboard needs the tensorboard extra: pip install ".[tensorboard]".')
        os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # looks for a GPU without spoiling later forks
        present = settings.accelerator != "cpu" and torch.cuda.is_available()
        if settings.accelerator == "gpu" and not present:
            raise InputError(
                f"accelerator=gpu, but torch {torch.__version__} finds no CUDA GPU. Use accelerator=cpu, or "
                "install a CUDA build of torch."
            )
        if settings.accelerator != "gpu" or settings.scheduler or torch.cuda.is_initialized():
            return cls("gpu" if present else "cpu")
        import xgboost

        return cls("gpu", "cuda" if xgboost.build_info().get("USE_CUDA") else "cpu")


@dataclass(frozen=True)
class Slot:
    """A file that holds one stage's result, valid only for the key of everything upstream of it."""

    path: Path
    key: str

    def get(self) -> Any:
        """The stored result, or None."""
        with suppress(InputError):
            if self.path.exists() and (found := storage.load(self.path))["key"] == self.key:
                return found["value"]
        return None

    def put(self, value: Any) -> None:
        """Store a result."""
        storage.save(self.path, {"key": self.key, "value": value})


class Engine:
    """Runs arms. Only this process writes, so workers need no shared file system."""

    def __init__(self, folder: Path, settings: Settings, devices: Devices, progress: Progress) -> None:
        self._folder, self._settings, self._devices, self._progress = folder, settings, devices, progress
        self._logs = folder / "logs" if settings.logger else None
        self._prepared: dict[str, Any] = {}
        self.reused = {"prepare": 0, "score": 0}

    def run(self, arms: Sequence[Arm]) -> dict[str, list[Unit]]:
        """Each arm's finished units, in the order of its splits; the final model's comes last."""
        # A cell that is the main arm over again is not run twice.
        twins = {
            arm.name
            for arm in arms[1:]
            if arm.role == "cell" and self._keys(arm, arm.splits[0]) == self._keys(arms[0], arms[0].splits[0])
        }
        distinct = [arm for arm in arms if arm.name not in twins]
        units = {arm.name: [self._stored(arm, split) for split in self._splits(arm)] for arm in distinct}
        with Workers(distinct, self._settings.workers, self._settings.scheduler) as workers:
            self._prepare(distinct, units, workers)
            if self._devices.networks == "gpu":
                workers.start()
                self._fit_on_gpu(distinct, units)
            self._fit_and_score(distinct, units, workers)
        return units | dict.fromkeys(twins, units[arms[0].name])

    def repeat(self, arm: Arm, title: str, function: Callable[..., list[Any]], unit: Unit, count: int) -> list[Any]:
        """Call a stage function for each of `count` numbers, spread over the workers."""
        jobs: list[Job] = [(function, 0, (unit, range(start, min(start + 5, count)))) for start in range(0, count, 5)]
        with Workers([arm], self._settings.workers, self._settings.scheduler) as workers:
            results = dict(self._progress.track(title, workers.run(jobs), len(jobs)))
        return list(chain.from_iterable(results[at] for at in range(len(jobs))))

    def _prepare(self, arms: Sequence[Arm], units: dict[str, list[Unit]], workers: Workers) -> None:
        sharing = [(at, arm) for at, arm in enumerate(arms) if arm.role not in ("baseline", "permutation")]
        wanted: dict[str, tuple[Job, Slot, Slot | None]] = {}
        for at, arm in sharing:
            for unit in units[arm.name]:
                source = self._source(arm, unit.split)
                slot = self._slot(arm, source, "prepare")
                if slot.key in self._prepared or slot.key in wanted:
                    continue
                # Selections also go to the cache, where a run that changes only the model finds them.
                selects = arm.settings.selection.method not in ("none", "fixed")
                cached = Slot(storage.cache_folder() / "selections" / f"{slot.key}.npz", slot.key) if selects else None
                if (found := slot.get()) is None and cached and (found := cached.get()):
                    slot.put(found)
                if found:
                    self._prepared[slot.key] = found
                    self.reused["prepare"] += 1
                else:
                    wanted[slot.key] = ((stages.prepare, at, (source, self._devices.trees)), slot, cached)
        pending = list(wanted.values())
        for at, prepared in self._progress.track(
            "Selecting features", workers.run([job for job, *_ in pending]), len(pending)
        ):
            _, slot, cached = pending[at]
            slot.put(prepared)
            self._prepared[slot.key] = prepared
            if cached:
                with suppress(OSError):  # a read-only cache only costs time
                    cached.put(prepared)
        for _, arm in sharing:
            units[arm.name] = [
                replace(unit, prepared=self._prepared[self._keys(arm, unit.split)[0]]) for unit in units[arm.name]
            ]

    def _fit_on_gpu(self, arms: Sequence[Arm], units: dict[str, list[Unit]]) -> None:
        groups = [
            (arm, group)
            for arm in arms
            if arm.settings.model.name == "mlp" and arm.role != "permutation"
            for group in self._groups(arm, units[arm.name], "gpu")
            if not all(units[arm.name][at].classifier for at in group)
        ]
        for arm, group in self._progress.track("Training on the GPU", iter(groups), len(groups)):
            own = units[arm.name]
            for at, classifier in zip(
                group, stages.fit(arm, [own[at] for at in group], "gpu", self._logs), strict=True
            ):
                self._slot(arm, own[at].split, "fit").put(classifier)
                own[at] = replace(own[at], classifier=classifier)

    def _fit_and_score(self, arms: Sequence[Arm], units: dict[str, list[Unit]], workers: Workers) -> None:
        groups = [(at, group) for at, arm in enumerate(arms) for group in self._groups(arm, units[arm.name], "cpu")]
        # Split by split, so that cheap and costly jobs mix and the time remaining is a fair guess.
        groups.sort(key=lambda job: job[1].start / len(units[arms[job[0]].name]))
        jobs: list[Job] = [
            (stages.fit_and_score, at, ([units[arms[at].name][one] for one in group], self._logs))
            for at, group in groups
        ]
        for number, done in self._progress.track("Fitting and scoring", workers.run(jobs), len(jobs)):
            arm, group = arms[groups[number][0]], groups[number][1]
            for at, unit in zip(group, done, strict=True):
                if unit.classifier:
                    self._slot(arm, unit.split, "fit").put(unit.classifier)
                self._slot(arm, unit.split, "score").put(unit.scored)
                units[arm.name][at] = replace(unit, prepared=units[arm.name][at].prepared)

    def _groups(self, arm: Arm, units: list[Unit], device: str) -> Iterator[range]:
        """Unfinished runs of splits to fit together. They depend on the settings alone, never on the workers."""
        model, size = arm.settings.model, _MOST_SPLITS_TOGETHER[device]
        if device == "cpu":
            size = min(size, max(1, _ROWS_A_STEP // (model.members * model.batch_size))) if model.name == "mlp" else 1
        # The final model has more rows, so it shares no schedule, and is better off on another worker.
        edges = sorted({*range(0, len(arm.splits), size), len(arm.splits), len(units)})
        groups = (range(start, stop) for start, stop in pairwise(edges))
        return (group for group in groups if not all(units[at].scored for at in group))

    def _stored(self, arm: Arm, split: Split) -> Unit:
        classifier, scored = (self._slot(arm, split, stage).get() for stage in ("fit", "score"))
        scored = scored if classifier or not stages.keeps_model(arm, split) else None
        self.reused["score"] += scored is not None
        return Unit(split, None, classifier, scored)

    @staticmethod
    def _splits(arm: Arm) -> list[Split]:
        return [*arm.splits, everyone(arm.cohort)] if arm.inspected and arm.refitted else list(arm.splits)

    @staticmethod
    def _source(arm: Arm, split: Split) -> Split:
        """The split whose preparation is used. Only the leakage demonstration uses another's."""
        return everyone(arm.cohort) if arm.role == "leaky" else split

    def _slot(self, arm: Arm, split: Split, stage: str) -> Slot:
        folder = self._folder if arm.role == "main" else self._folder / "arms" / arm.name
        key = self._keys(arm, split)[("prepare", "fit", "score").index(stage)]
        return Slot(folder / "resplits" / split.name / f"{stage}.npz", key)

    def _keys(self, arm: Arm, split: Split) -> tuple[str, str, str]:
        settings, source = arm.settings, self._source(arm, split)
        upstream = (
            settings.seed,
            settings.data.scale,
            settings.modality.datamodule,
            settings.preprocess,
            settings.selection,
        )
        prepared = storage.digest(
            _code(),
            arm.cohort.fingerprint,
            list(arm.cohort.removed),
            source.name,
            source.train,
            upstream,
            self._devices.trees,
        )
        fitted = storage.digest(prepared, split.train, settings.model, settings.task, arm.value)
        return prepared, fitted, storage.digest(fitted, split.test, settings.explain)


@cache
def _code() -> str:
    """Changes with this package's source and with the libraries that it computes with."""
    package = Path(__file__).parents[1]
    sources = [
        path.read_text(encoding="utf-8") for path in sorted(package.rglob("*.py")) if path.parent.name != "report"
    ]
    return storage.digest(sources, [version(name) for name in ("numpy", "scikit-learn", "torch")])
