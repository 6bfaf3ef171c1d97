"""Takes every arm through the stages, skipping what is stored and storing what is new."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

from staging.core.settings import Settings
from staging.core.targets import trust
from staging.data.splits import Split
from staging.models.base import Runtime
from staging.run import stages
from staging.run.arms import Arm
from staging.run.devices import Devices, splits_on_a_card, splits_on_a_core
from staging.run.evaluated import Evaluated
from staging.run.progress import Progress
from staging.run.results import Prepared
from staging.run.stages import SplitState
from staging.run.store import Slot, Store
from staging.run.workers import Job, Workers, allotted_cores

_REFITS_A_JOB = 5
_LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}

# The state of each arm's splits, in their order.
type _States = dict[Arm, list[SplitState]]


class _Group(NamedTuple):
    """A run of an arm's splits that are fitted together."""

    arm: Arm
    splits: slice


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
        self._cores, self._scheduler = settings.workers or allotted_cores(), settings.scheduler
        self._logger, self._store = settings.logger, Store(folder)
        self._prepared: dict[str, Prepared] = {}
        self.reused, self.used = {"prepare": 0, "score": 0}, {"networks": "cpu", "permutations": "cpu"}

    def adopt(self, arm: Arm, prepared: Mapping[str, Prepared]) -> None:
        """Store preparations of an arm's splits, by name, that were made elsewhere."""
        for split in (split for split in arm.fitted_splits if split.name in prepared):
            if not (slot := self._store.slot(arm, split, "prepare")).get():
                self._keep_prepared(slot, prepared[split.name])

    def run(self, arms: Sequence[Arm]) -> list[Evaluated]:
        """Finish some arms, of which the first is the main one."""
        main, devices = arms[0], self._devices
        distinct = (arm for arm in arms if not self._repeats(main, arm))
        states = {arm: [self._stored(arm, split) for split in arm.fitted_splits] for arm in distinct}
        networks = [arm for arm in states if devices.trains(arm, self._cores)]
        permuted = [arm for arm in states if arm.role == "permutation" and not self._scheduler and devices.permutes]
        taken = {*networks, *permuted}
        others = _unfinished(states, (arm for arm in states if arm not in taken))
        self._finish("Selecting and fitting", states, others, self._workers(list(states)))
        if networks:
            groups, self.used["networks"] = _unfinished(states, networks, on_card=True), "gpu"
            self._finish("Training on the GPU", states, groups, devices.workers(list(states), 1), devices.card)
        if permuted:
            groups, self.used["permutations"] = _unfinished(states, permuted, on_card=True), "gpu"
            workers = devices.workers(list(states), min(self._cores, len(groups)))
            self._finish("Permuting on the GPU", states, groups, workers, devices.card)
        return [_evaluated(arm, self._with_preparations(arm, states.get(arm, states[main]))) for arm in arms]

    def refits(self, arm: Arm, result: Evaluated) -> list[Any]:
        """The learner's own bootstrap refits of its final model, spread over the workers."""
        count = arm.pipeline.learner.refits(arm.explain)
        if not count or not result.final:
            return []
        final = SplitState(arm.fitted_splits[-1], *result.final)
        shares = [range(count)[start : start + _REFITS_A_JOB] for start in range(0, count, _REFITS_A_JOB)]
        with self._workers([arm]) as workers:
            jobs = [Job(stages.refit, 0, (final, numbers)) for numbers in shares]
            results = dict(self._progress.track("Bootstrapping the final model", workers.run(jobs), len(jobs)))
        return list(chain.from_iterable(results[at] for at in range(len(shares))))

    def _finish(
        self, title: str, states: _States, groups: list[_Group], workers: Workers, card: str | None = None
    ) -> None:
        """Prepare whatever is missing, and fit each group as soon as its own splits are ready."""
        position = {arm: at for at, arm in enumerate(states)}
        wanted = self._unprepared(states)
        purposes: list[Slot | _Group] = [slot for slot, _, _ in wanted]
        jobs = [Job(stages.prepare, position[arm], (split,)) for _, arm, split in wanted]
        lacking = [(group, self._lacking(group.arm, states[group.arm][group.splits])) for group in groups]

        def release() -> None:
            for group in (group for group, keys in lacking if not keys):
                arm = group.arm
                runtime = self._runtime(arm, card or "cpu")
                own = self._with_preparations(arm, states[arm][group.splits])
                jobs.append(Job(stages.fit_and_score, position[arm], (own, runtime, card)))
                purposes.append(group)
            lacking[:] = [pair for pair in lacking if pair[1]]

        release()
        with workers:
            for at, result in self._progress.track(title, workers.run(jobs), len(wanted) + len(groups)):
                if isinstance(purpose := purposes[at], _Group):
                    self._keep(purpose.arm, result)
                    states[purpose.arm][purpose.splits] = result
                    continue
                self._keep_prepared(purpose, result)
                for _, keys in lacking:
                    keys.discard(purpose.key)
                release()

    def _unprepared(self, states: _States) -> list[tuple[Slot, Arm, Split]]:
        """Arms with the same features and selection share one preparation of each split."""
        wanted: dict[str, tuple[Slot, Arm, Split]] = {}
        for arm in (arm for arm in states if not arm.self_contained):
            for source in (arm.prepared_on(state.split) for state in states[arm]):
                slot = self._store.slot(arm, source, "prepare")
                if slot.key in self._prepared or slot.key in wanted:
                    continue
                if found := slot.get():
                    self._prepared[slot.key] = found
                    self.reused["prepare"] += 1
                else:
                    wanted[slot.key] = slot, arm, source
        return sorted(wanted.values(), key=lambda found: not found[2].final)  # the longest first

    def _lacking(self, arm: Arm, states: Sequence[SplitState]) -> set[str]:
        keys = () if arm.self_contained else (self._store.keys(arm, state.split)["prepare"] for state in states)
        return {key for key in keys if key not in self._prepared}

    def _with_preparations(self, arm: Arm, states: list[SplitState]) -> list[SplitState]:
        if arm.self_contained:
            return states
        return [replace(one, prepared=self._prepared[self._store.keys(arm, one.split)["prepare"]]) for one in states]

    def _keep_prepared(self, slot: Slot, prepared: Prepared) -> None:
        slot.put(prepared)
        self._prepared[slot.key] = prepared

    def _keep(self, arm: Arm, done: Sequence[SplitState]) -> None:
        for state in done:
            if state.classifier:
                trust(state.classifier.predictor.needs)  # this process's own workers have just made it
                self._store.slot(arm, state.split, "fit").put(state.classifier)
            self._store.slot(arm, state.split, "score").put(state.scored)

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
        return Workers(arms, self._cores, self._scheduler)


def _unfinished(states: _States, arms: Iterable[Arm], on_card: bool = False) -> list[_Group]:
    """Runs of splits to fit together. They depend on the settings and the device, never on the workers."""
    groups = []
    for arm in arms:
        size = splits_on_a_card(arm) if on_card else splits_on_a_core(arm)
        # The final model has more rows, so it shares no schedule, and is better off on another worker.
        edges = sorted({*range(0, len(arm.splits), size), len(arm.splits), len(states[arm])})
        runs = (slice(*pair) for pair in pairwise(edges))
        groups += [_Group(arm, run) for run in runs if not all(state.scored for state in states[arm][run])]
    # Split by split, so that cheap and costly jobs mix and the time remaining is a fair guess. A final model takes
    # longest, so it goes with the first split.
    return sorted(groups, key=lambda group: group.splits.start % len(group.arm.splits) / len(group.arm.splits))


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
