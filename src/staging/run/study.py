"""One study, from files to a run folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from staging import storage
from staging.cohort import Cohort
from staging.cohort.symbols import read_gene_sets
from staging.errors import InputError, some
from staging.evaluation.checks import Inspection
from staging.quiet import quiet_libraries
from staging.run import evidence, stages
from staging.run.arms import Arm, panel_arms, study_arms
from staging.run.engine import Devices, Engine
from staging.run.evaluated import Evaluated
from staging.run.folder import Run, claim, versions
from staging.run.gene_lists import write_gene_lists
from staging.run.grid import write_comparison
from staging.run.network import write_network
from staging.run.outputs import write_results
from staging.run.progress import Progress
from staging.run.workers import single_threaded
from staging.settings import Settings
from staging.splits import make_splits

log = logging.getLogger(__name__)

Report = Callable[[Run], object]


def run_study(inspection: Inspection, settings: Settings, progress: Progress, report: Report) -> Run:
    """Run or resume a study of an inspected cohort. A finished one is returned as it is."""
    cohort, devices = inspection.cohort, Devices.choose(settings)
    _check_requests(cohort, settings)
    arms = study_arms(cohort, make_splits(cohort, settings.split, settings.resplits, settings.seed), settings)
    with writing(settings, arms[0].cohort.fingerprint + cohort.fingerprint) as run:
        if run.record["status"] == "finished":
            log.info("This run is already finished, and was left as it is")
            return run
        log.info("Writing to %s", run.path)
        engine = Engine(run.path, settings, devices, progress)
        results = evaluate(engine, arms)
        main = results[0]
        if settings.panel_curves:
            size = round(len(main.panels()) / len(main.arm.splits))
            results += evaluate(engine, [main.arm, *panel_arms(main.arm, cohort, size)])[1:]
        if settings.model.name == "bayesian_network":
            refits = engine.repeat(
                main.arm,
                "Bootstrapping the network",
                stages.bootstrap_arcs,
                main.units[-1],
                settings.explain.network_bootstraps,
            )
            write_network(run.path, main, refits)
        with progress.step("Explanations and gene lists"):
            by_feature = evidence.write_evidence(run.path, main)
            panel = evidence.write_model(run.path, main, by_feature)
            write_comparison(run.path, results, evidence.write_importance(run.path, results))
            genes = (
                write_gene_lists(run.path, cohort, settings, by_feature, panel) if cohort.features.gene_count else None
            )
        sketch = inspection.sketch
        storage.save(
            run.path / "sketch.npz",
            {
                "values": sketch.to_numpy(),
                "samples": list(sketch.index),
                "features": list(sketch),
                "annotation": cohort.features.table.loc[sketch.columns].to_dict("list"),
            },
        )
        entries = {"genes": genes, "reused": engine.reused, "devices": vars(devices)}
        return finish(run, inspection, results, entries, progress, report)


@contextmanager
def writing(settings: Settings, data: str) -> Iterator[Run]:
    """Hold the run's folder, with libraries quiet and on one thread."""
    with claim(Path(settings.out or ""), settings, data) as run, quiet_libraries(), single_threaded():
        yield run


def evaluate(engine: Engine, arms: Sequence[Arm]) -> list[Evaluated]:
    """Run some arms."""
    units = engine.run(arms)
    return [Evaluated(arm, units[arm.name]) for arm in arms]


def finish(
    run: Run,
    inspection: Inspection,
    results: Sequence[Evaluated],
    entries: dict[str, Any],
    progress: Progress,
    report: Report,
) -> Run:
    """Write the scores and the report, and only then mark the run as finished."""
    with progress.step("Scores"):
        run = run.update(
            **write_results(run.path, inspection.cohort, inspection.findings, results), **entries, versions=versions()
        )
    with progress.step("Report"):
        report(run)
    return run.update(status="finished", seconds=progress.seconds)


def _check_requests(cohort: Cohort, settings: Settings) -> None:
    """Fail now on anything that would only be noticed after training."""
    for path in filter(None, (settings.explain.pathways, settings.explain.cell_markers)):
        read_gene_sets(path)
    if unknown := set(settings.explain.prevalence) - set(cohort.classes):
        raise InputError(f"explain.prevalence names {some(unknown)}, but the classes are {some(cohort.classes)}.")
    compare = settings.compare
    compared = {*compare.base, *compare.groups, *(group for groups in compare.sets.values() for group in groups)}
    if unknown := set(compare.costs) - compared - set(settings.feature_groups):
        raise InputError(f"compare.costs names {some(unknown)}, but the groups compared are {some(sorted(compared))}.")
