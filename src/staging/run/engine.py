"""Takes every arm through the stages, skipping what is stored and storing what is new."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from staging.run import stages
from staging.run.arms import Arm
from staging.run.devices import Devices
from staging.run.evaluated import Evaluated
from staging.run.progress import Progress
from staging.run.results import Prepared, Unit
from staging.run.store import Slot, Store
from staging.run.workers import Job, Workers
from staging.settings import Settings
from staging.splits import Split

# Below about this many rows in a step, a CPU spends its time on overhead, so more splits share the step.
_ROWS_A_STEP = 1024
_MOST_SPLITS_TOGETHER = {"cpu": 10, "gpu": 64}
_REPEATS_A_JOB = 5

# Each arm's units, in the order of its splits.
_Units = dict[Arm, list[Unit]]


class Engine:
    """Runs arms. Only this process writes, so workers need no shared file system."""

    def __init__(self, folder: Path, settings: Settings, devices: Devices, progress: Progress) -> None:
        self._settings, self._devices, self._progress = settings, devices, progress
        self._store = Store(folder, devices.trees)
        self._logs = folder / "logs" if settings.logger else None
        self._prepared: dict[str, Prepared] = {}
        self.reused = {"prepare": 0, "score": 0}

    def run(self, arms: Sequence[Arm]) -> list[Evaluated]:
        """Finish some arms, of which the first is the main one."""
        main = arms[0]
        units = {
            arm: [self._stored(arm, split) for split in arm.fitted_splits]
            for arm in arms
            if not self._repeats(main, arm)
        }
        with self._workers(list(units)) as workers:
            if self._devices.networks == "gpu":
                workers.start()  # while they can still be forked
            self._prepare(units, workers)
            if self._devices.networks == "gpu":
                self._fit_on_gpu(units)
            self._fit_and_score(units, workers)
        return [Evaluated(arm, units.get(arm, units[main])) for arm in arms]

    def repeat(self, arm: Arm, title: str, function: Callable[..., list[Any]], unit: Unit, count: int) -> list[Any]:
        """Call a stage function for each of `count` numbers, spread over the workers."""
        shares = [range(count)[start : start + _REPEATS_A_JOB] for start in range(0, count, _REPEATS_A_JOB)]
        with self._workers([arm]) as workers:
            results = dict(self._track(title, workers, [Job(function, 0, (unit, numbers)) for numbers in shares]))
        return list(chain.from_iterable(results[at] for at in range(len(shares))))

    def _prepare(self, units: _Units, workers: Workers) -> None:
        """Arms with the same features and selection share one preparation of each split."""
        sharing = [(at, arm) for at, arm in enumerate(units) if arm.role not in ("baseline", "permutation")]
        wanted: dict[str, tuple[Slot, Job]] = {}
        for at, arm in sharing:
            for source in (arm.prepared_on(unit.split) for unit in units[arm]):
                slot = self._store.slot(arm, source, "prepare")
                if slot.key in self._prepared or slot.key in wanted:
                    continue
                if found := slot.get():
                    self._prepared[slot.key] = found
                    self.reused["prepare"] += 1
                else:
                    wanted[slot.key] = slot, Job(stages.prepare, at, (source, self._devices.trees))
        slots = [slot for slot, _ in wanted.values()]
        jobs, on_gpu = [job for _, job in wanted.values()], self._devices.trees == "cuda"
        for at, prepared in self._track("Selecting features", workers, jobs, here=on_gpu):
            slots[at].put(prepared)
            self._prepared[slots[at].key] = prepared
        for _, arm in sharing:
            units[arm] = [
                replace(unit, prepared=self._prepared[self._store.keys(arm, unit.split)["prepare"]])
                for unit in units[arm]
            ]

    def _fit_on_gpu(self, units: _Units) -> None:
        groups = [
            (arm, group)
            for arm in units
            if arm.settings.model.name == "mlp" and arm.role != "permutation"
            for group in _unfinished_groups(arm, units[arm], "gpu")
            if not all(unit.classifier for unit in units[arm][group])
        ]
        for arm, group in self._progress.track("Training on the GPU", iter(groups), len(groups)):
            units[arm][group] = stages.fit(arm, units[arm][group], "gpu", self._logs)
            for unit in units[arm][group]:
                self._store.slot(arm, unit.split, "fit").put(unit.classifier)

    def _fit_and_score(self, units: _Units, workers: Workers) -> None:
        position = {arm: at for at, arm in enumerate(units)}
        groups = [(arm, group) for arm in units for group in _unfinished_groups(arm, units[arm], "cpu")]
        # Split by split, so that cheap and costly jobs mix and the time remaining is a fair guess.
        groups.sort(key=lambda found: found[1].start / len(units[found[0]]))
        jobs = [Job(stages.fit_and_score, position[arm], (units[arm][group], self._logs)) for arm, group in groups]
        for at, done in self._track("Fitting and scoring", workers, jobs):
            arm, group = groups[at]
            for unit in done:
                if unit.classifier:
                    self._store.slot(arm, unit.split, "fit").put(unit.classifier)
                self._store.slot(arm, unit.split, "score").put(unit.scored)
            units[arm][group] = [
                replace(before, classifier=after.classifier, scored=after.scored)
                for before, after in zip(units[arm][group], done, strict=True)
            ]

    def _repeats(self, main: Arm, arm: Arm) -> bool:
        """Whether a cell is the main arm over again."""
        return arm.role == "cell" and self._store.keys(arm, arm.splits[0]) == self._store.keys(main, main.splits[0])

    def _stored(self, arm: Arm, split: Split) -> Unit:
        classifier = self._store.slot(arm, split, "fit").get()
        whole = classifier or not stages.keeps_model(arm, split)
        scored = self._store.slot(arm, split, "score").get() if whole else None
        self.reused["score"] += scored is not None
        return Unit(split, None, classifier, scored)

    def _workers(self, arms: Sequence[Arm]) -> Workers:
        return Workers(arms, self._settings.workers, self._settings.scheduler)

    def _track(
        self, title: str, workers: Workers, jobs: Sequence[Job], here: bool = False
    ) -> Iterator[tuple[int, Any]]:
        return self._progress.track(title, workers.run(jobs, here), len(jobs))


def _unfinished_groups(arm: Arm, units: list[Unit], device: str) -> list[slice]:
    """Runs of splits to fit together. They depend on the settings alone, never on the workers."""
    model, size = arm.settings.model, _MOST_SPLITS_TOGETHER[device]
    if device == "cpu":
        size = min(size, max(1, _ROWS_A_STEP // (model.members * model.batch_size))) if model.name == "mlp" else 1
    # The final model has more rows, so it shares no schedule, and is better off on another worker.
    edges = sorted({*range(0, len(arm.splits), size), len(arm.splits), len(units)})
    groups = [slice(start, stop) for start, stop in pairwise(edges)]
    return [group for group in groups if not all(unit.scored for unit in units[group])]
