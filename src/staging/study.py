"""One study, from an inspected cohort to a run folder with its report."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from staging.checks import Inspection
from staging.cohort import Cohort
from staging.cohort.symbols import read_gene_sets
from staging.errors import InputError, some
from staging.lifecycle import finish, writing
from staging.outputs.evidence import write_evidence
from staging.outputs.final_model import write_model
from staging.outputs.gene_lists import write_gene_lists
from staging.outputs.grid import write_comparison
from staging.outputs.importance import write_importance
from staging.outputs.network import write_network
from staging.outputs.people import write_sketch
from staging.run import stages
from staging.run.arms import panel_arms, study_arms
from staging.run.devices import Devices
from staging.run.engine import Engine
from staging.run.evaluated import Evaluated
from staging.run.folder import Run
from staging.run.progress import Progress
from staging.settings import Settings
from staging.splits import make_splits

log = logging.getLogger(__name__)


def run_study(inspection: Inspection, settings: Settings, progress: Progress) -> Run:
    """Run or resume a study. A finished one is returned as it is."""
    cohort, devices = inspection.cohort, Devices.choose(settings)
    _check_requests(cohort, settings)
    arms = study_arms(cohort, make_splits(cohort, settings.split, settings.resplits, settings.seed), settings)
    with writing(settings, arms[0].cohort.fingerprint + cohort.fingerprint) as run:
        if run.finished:
            run.check_whole()
            log.info("This run is already finished, and was left as it is")
            return run
        log.info("Writing to %s", run.path)
        engine = Engine(run.path, settings, devices, progress)
        results = engine.run(arms)
        main = results[0]
        if settings.panel_curves:
            size = round(fmean(len(set(prepared.transform.owners)) for prepared in main.prepared))
            results += engine.run([main.arm, *panel_arms(main.arm, cohort, size)])[1:]
        if settings.model.name == "bayesian_network":
            count = settings.explain.network_bootstraps
            refits = engine.repeat(main.arm, "Bootstrapping the network", stages.bootstrap_arcs, main.units[-1], count)
            write_network(run.path, main, refits)
        with progress.step("Explanations and gene lists"):
            genes = _write_explanations(run.path, cohort, results)
        write_sketch(run.path, inspection)
        entries = {"genes": genes, "reused": engine.reused, "devices": vars(devices)}
        return finish(run, inspection, results, entries, progress)


def _write_explanations(folder: Path, cohort: Cohort, results: Sequence[Evaluated]) -> dict[str, Any] | None:
    """Write what the models lean on, and the final model. Return the summary of the gene lists, if there are genes."""
    main = results[0]
    by_feature = write_evidence(folder, main)
    write_model(folder, main, by_feature)
    write_comparison(folder, results, write_importance(folder, results))
    if not cohort.features.gene_count:
        return None
    return write_gene_lists(folder, cohort, main.arm.settings, by_feature, main.units[-1].panel)


def _check_requests(cohort: Cohort, settings: Settings) -> None:
    """Fail now on anything that would only be noticed after training."""
    if settings.logger == "tensorboard" and not find_spec("tensorboard"):
        raise InputError('logger=tensorboard needs the tensorboard extra: pip install ".[tensorboard]".')
    for path in filter(None, (settings.explain.pathways, settings.explain.cell_markers)):
        read_gene_sets(path)
    if unknown := set(settings.explain.prevalence) - set(cohort.classes):
        raise InputError(f"explain.prevalence names {some(unknown)}, but the classes are {some(cohort.classes)}.")
    groups = set(settings.named_groups)
    if unknown := set(settings.compare.costs) - groups:
        raise InputError(f"compare.costs names {some(unknown)}, but the groups compared are {some(sorted(groups))}.")
