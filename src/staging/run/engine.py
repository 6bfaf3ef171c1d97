"""Takes every arm through the stages, skipping what is stored and storing what is new."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

from staging.core.settings import Settings
from staging.core.targets import trust
from staging.data.splits import Split
from staging.models.base import Runtime
from staging.run import stages
from staging.run.arms import Arm
from staging.run.devices import Devices
from staging.run.evaluated import Evaluated
from staging.run.progress import Progress
from staging.run.results import Prepared
from staging.run.stages import SplitState
from staging.run.store import Slot, Store
from staging.run.workers import Job, Workers

_REFITS_A_JOB = 5
_LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}

# The state of each arm's splits, in their order.
_States = dict[Arm, list[SplitState]]
# An arm, and a run of its splits that are fitted together.
_Group = tuple[Arm, slice]


@dataclass(frozen=True)
class _Logs:
    folder: Path
    kind: str

    def __call__(self, split: str) -> Any:
        return _LOGGERS[self.kind](self.folder, name="", version=split)


class Engine:
    """Runs arms. Only this process stores results, so workers need no shared file system."""

    def __init__(self, folder: Path, settings: Settings, devices: Devices, progress: Progress) -> None:
        self._folder, self._devices, self._progress = folder, devices, progress
        self._worker_count, self._scheduler, self._logger = settings.workers, settings.scheduler, settings.logger
        self._store = Store(folder, devices.trees)
        self._prepared: dict[str, Prepared] = {}
        self.reused = {"prepare": 0, "score": 0}

    def run(self, arms: Sequence[Arm]) -> list[Evaluated]:
        """Finish some arms, of which the first is the main one."""
        main = arms[0]
        states = {
            arm: [self._stored(arm, split) for split in arm.fitted_splits]
            for arm in arms
            if not self._repeats(main, arm)
        }
        with self._workers(list(states)) as workers:
            if self._devices.networks == "gpu":
                workers.start()  # while they can still be forked
            self._prepare(states, workers)
            if self._devices.networks == "gpu":
                self._fit_on_gpu(states, workers)
            self._fit_and_score(states, workers, _unfinished(states, "cpu"))
        return [_evaluated(arm, states.get(arm, states[main])) for arm in arms]

    def refits(self, arm: Arm, result: Evaluated) -> list[Any]:
        """The learner's own bootstrap refits of its final model, spread over the workers."""
        count = arm.pipeline.learner.refits(arm.explain)
        if not count or not result.final:
            return []
        final = SplitState(arm.fitted_splits[-1], *result.final)
        shares = [range(count)[start : start + _REFITS_A_JOB] for start in range(0, count, _REFITS_A_JOB)]
        with self._workers([arm]) as workers:
            jobs = [Job(stages.refit, 0, (final, numbers)) for numbers in shares]
            results = dict(self._track("Bootstrapping the final model", workers, jobs))
        return list(chain.from_iterable(results[at] for at in range(len(shares))))

    def _prepare(self, states: _States, workers: Workers) -> None:
        """Arms with the same features and selection share one preparation of each split."""
        sharing = [(at, arm) for at, arm in enumerate(states) if not arm.self_contained]
        wanted: dict[str, tuple[Slot, Job]] = {}
        for at, arm in sharing:
            for source in (arm.prepared_on(state.split) for state in states[arm]):
                slot = self._store.slot(arm, source, "prepare")
                if slot.key in self._prepared or slot.key in wanted:
                    continue
                if found := slot.get():
                    self._prepared[slot.key] = found
                    self.reused["prepare"] += 1
                else:
                    wanted[slot.key] = slot, Job(stages.prepare, at, (source, self._devices.trees))
        slots, jobs = [slot for slot, _ in wanted.values()], [job for _, job in wanted.values()]
        for at, prepared in self._track("Selecting features", workers, jobs, here=self._devices.trees == "cuda"):
            slots[at].put(prepared)
            self._prepared[slots[at].key] = prepared
        for _, arm in sharing:
            keys = (self._store.keys(arm, state.split)["prepare"] for state in states[arm])
            states[arm] = [
                replace(state, prepared=self._prepared[key]) for state, key in zip(states[arm], keys, strict=True)
            ]

    def _fit_on_gpu(self, states: _States, workers: Workers) -> None:
        """Splits that train together are scored later by the workers. One that trains alone is finished here."""
        groups = [
            (arm, group)
            for arm, group in _unfinished(states, "gpu")
            if arm.pipeline.learner.uses_gpu and not arm.self_contained
        ]
        alone = [found for found in groups if found[0].pipeline.learner.splits_together("gpu") == 1]
        together = [
            (arm, group)
            for arm, group in groups
            if (arm, group) not in alone and not all(state.classifier for state in states[arm][group])
        ]
        for arm, group in self._progress.track("Training on the GPU", iter(together), len(together)):
            states[arm][group] = stages.fit(arm, states[arm][group], self._runtime(arm, "gpu"))
            for state in states[arm][group]:
                self._store.slot(arm, state.split, "fit").put(state.classifier)
        self._fit_and_score(states, workers, alone, "gpu")

    def _fit_and_score(self, states: _States, workers: Workers, groups: list[_Group], device: str = "cpu") -> None:
        position = {arm: at for at, arm in enumerate(states)}
        # Split by split, so that cheap and costly jobs mix and the time remaining is a fair guess.
        groups = sorted(groups, key=lambda found: found[1].start / len(states[found[0]]))
        jobs = [
            Job(stages.fit_and_score, position[arm], (states[arm][group], self._runtime(arm, device)))
            for arm, group in groups
        ]
        for at, done in self._track("Fitting and scoring", workers, jobs, here=device == "gpu"):
            arm, group = groups[at]
            for state in done:
                if state.classifier:
                    trust(state.classifier.predictor.needs)  # this process's own workers have just made it
                    self._store.slot(arm, state.split, "fit").put(state.classifier)
                self._store.slot(arm, state.split, "score").put(state.scored)
            pairs = zip(states[arm][group], done, strict=True)
            states[arm][group] = [replace(after, prepared=before.prepared) for before, after in pairs]

    def _repeats(self, main: Arm, arm: Arm) -> bool:
        """Whether a cell is the main arm over again."""
        return bool(arm.cell) and self._store.keys(arm, arm.splits[0]) == self._store.keys(main, main.splits[0])

    def _stored(self, arm: Arm, split: Split) -> SplitState:
        classifier = self._store.slot(arm, split, "fit").get()
        scored = self._store.slot(arm, split, "score").get() if classifier or not arm.keeps_model(split) else None
        if classifier and not scored and classifier.predictor.needs:
            classifier = None  # fitted again, since code that a file names is not run unasked
        self.reused["score"] += scored is not None
        return SplitState(split, None, classifier, scored)

    def _runtime(self, arm: Arm, device: str) -> Runtime:
        kind = self._logger or ("csv" if arm.pipeline.learner.always_logs else None)
        return Runtime(device, _Logs(self._folder / "logs", kind)) if kind else Runtime(device)

    def _workers(self, arms: Sequence[Arm]) -> Workers:
        return Workers(arms, self._worker_count, self._scheduler)

    def _track(
        self, title: str, workers: Workers, jobs: Sequence[Job], here: bool = False
    ) -> Iterator[tuple[int, Any]]:
        return self._progress.track(title, workers.run(jobs, here), len(jobs))


def _unfinished(states: _States, device: str) -> list[_Group]:
    """Runs of splits to fit together. They depend on the settings alone, never on the workers."""
    groups = []
    for arm, found in states.items():
        # The final model has more rows, so it shares no schedule, and is better off on another worker.
        starts = range(0, len(arm.splits), arm.pipeline.learner.splits_together(device))
        runs = (slice(*edges) for edges in pairwise(sorted({*starts, len(arm.splits), len(found)})))
        groups += [(arm, run) for run in runs if not all(state.scored for state in found[run])]
    return groups


def _evaluated(arm: Arm, states: Sequence[SplitState]) -> Evaluated:
    last, pipeline = states[-1], arm.pipeline
    return Evaluated(
        arm.name,
        arm.role,
        arm.cohort,
        [state.scored for state in states if state.scored and not state.split.final],
        pipeline.seed,
        model=pipeline.model,
        position=arm.position,
        cell=arm.cell,
        lists_censored=pipeline.learner.learns_from_censored,
        final=(last.prepared, last.classifier, last.scored)
        if last.split.final and last.prepared and last.classifier and last.scored
        else None,
    )
