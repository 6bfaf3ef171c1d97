"""One study, from an inspected cohort to a run folder with its report."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from staging.core import cache
from staging.core.errors import InputError, some
from staging.core.settings import Settings
from staging.data.checks import Inspection
from staging.data.cohort import Cohort
from staging.data.cohort.symbols import read_gene_sets
from staging.data.splits import make_splits
from staging.run.arms import panel_arms, study_arms
from staging.run.aside import Aside
from staging.run.description import description
from staging.run.devices import Devices
from staging.run.engine import Engine
from staging.run.evaluated import Evaluated
from staging.run.folder import Run
from staging.run.plan import Plan
from staging.run.progress import Progress
from staging.run.results import Prepared
from staging.study.lifecycle import finish, writing
from staging.study.outputs import Entries, merged
from staging.study.outputs.cohorts import write_cohorts
from staging.study.outputs.evidence import feature_evidence, write_evidence
from staging.study.outputs.final_model import write_model, write_own_tables
from staging.study.outputs.formula import write_formula
from staging.study.outputs.gene_lists import FromModels, write_gene_lists
from staging.study.outputs.grid import write_comparison
from staging.study.outputs.importance import importance_table, write_importance
from staging.study.outputs.people import write_sketch
from staging.study.outputs.scores import what_was_done

log = logging.getLogger(__name__)


def run_study(
    inspection: Inspection, plan: Plan, progress: Progress, prepared: Mapping[str, Prepared] | None = None
) -> Run:
    """Run or resume a study, some of whose splits may be `prepared`. A finished one is returned as it is."""
    cohort, settings = inspection.cohort, plan.settings
    devices = Devices.choose(settings.accelerator)
    _check_requests(cohort, settings)
    cache.prune()
    arms = study_arms(cohort, make_splits(cohort, settings.split, settings.resplits, settings.seed), plan)
    with writing(settings, arms[0].cohort.fingerprint + cohort.fingerprint) as run:
        if run.finished:
            run.check_whole()
            if not run.was_trained_on(cohort):
                raise InputError(
                    f"The run in {run.path} had other data or people, and is never overwritten. Choose another out=."
                )
            log.info("This run is already finished, and was left as it is")
            return run
        log.info("Writing to %s", run.path)
        with Aside(partial(_write_genes, run.path, cohort, plan), settings.workers) as gene_lists:
            engine = Engine(run.path, settings, devices, progress)
            engine.adopt(arms[0], prepared or {})
            results = engine.run(arms)
            if settings.panel_curves:
                size = round(fmean(scored.steps["panel"] for scored in results[0].scored))
                results += engine.run([arms[0], *panel_arms(arms[0], cohort, size)])[1:]
            refits = engine.refits(arms[0], results[0])

            def findings() -> Entries:
                evidence, final = feature_evidence(results[0]), results[0].final
                gene_lists.send((evidence, final[2].panel if final else []))
                entries = _write_findings(run.path, inspection, results, plan, refits, evidence)
                return merged(entries, gene_lists.result(), {"reused": engine.reused, "devices": engine.used})

            return finish(run, inspection, results, plan.task, findings, progress)


def _write_genes(folder: Path, cohort: Cohort, plan: Plan, from_models: FromModels) -> Entries:
    if not cohort.features.gene_count:
        return {"genes": None}
    return write_gene_lists(folder, cohort.in_log_units(), plan.pipeline.scale, plan.settings, from_models)


def _write_findings(
    folder: Path,
    inspection: Inspection,
    results: Sequence[Evaluated],
    plan: Plan,
    refits: Sequence[Any],
    evidence: pd.DataFrame,
) -> Entries:
    """Write what the models lean on, and the final model."""
    cohort, main, settings, pipeline = inspection.cohort, results[0], plan.settings, plan.pipeline
    importance = importance_table(results)
    parts = (plan.task, pipeline.selector, pipeline.learner, pipeline.sampler)
    write_sketch(folder, inspection)
    write_formula(folder / "model", main, pipeline.selector.learns)
    return merged(
        description(*parts, cohort.classes, int((cohort.y < 0).sum()), what_was_done(main), "score" in cohort.samples),
        write_cohorts(folder, results),
        write_evidence(folder, main, evidence),
        write_importance(folder, results, importance),
        write_model(folder, main, evidence, settings),
        write_own_tables(folder, main, pipeline.learner, refits),
        write_comparison(folder, results, importance, settings),
    )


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
