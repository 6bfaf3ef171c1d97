"""Reading the data and selecting genes on other cores, in the seconds that torch and Lightning take to import."""

import gc
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from staging.core.quiet import quiet_libraries
from staging.data.cohort import Cohort
from staging.data.splits import Split, everyone, make_splits
from staging.run.aside import Aside
from staging.run.feature_sets import main_cohort
from staging.run.plan import Pipeline, Plan
from staging.run.preparation import Assignment, GenePreparation
from staging.run.results import Prepared
from staging.run.workers import Job, Workers, allotted_cores, can_fork

if TYPE_CHECKING:
    from staging.data.checks import Inspection

# In steps, between which this process can turn to other things. What selection needs comes first.
_SLOW_IMPORTS = ("scipy.stats", "xgboost", "matplotlib.figure", "torch", "torch._dynamo", "lightning")
_GENE_DATAMODULE = "staging.data_modules.genes.GeneDataModule"


def read_while_importing(plan: Plan, table: Any, samples: Any, last: str) -> Inspection:
    """Files are read by another process, while this one imports the libraries and then the module `last`."""
    overlaps = table is None and "lightning" not in sys.modules
    with Aside(lambda _: plan.inspect(table, samples), plan.settings.workers if overlaps else 1) as reading:
        for library in (*_SLOW_IMPORTS, last):
            if reading.waiting and (library != "xgboost" or _selects_genes(plan)):  # an error must not wait
                _import(library)
        return reading.result()


def select_while_importing(plan: Plan, cohort: Cohort, last: str) -> dict[str, Prepared]:
    """Import the module `last`. Return, by name, the main arm's splits that other cores have prepared by then."""
    settings = plan.settings
    spare = (settings.workers or allotted_cores()) - 1
    if "lightning" in sys.modules or not (can_fork() and spare and _selects_genes(plan)) or settings.scheduler:
        _import(last)
        return {}
    _import("xgboost")
    splits = [everyone(cohort), *make_splits(cohort, settings.split, settings.resplits, settings.seed)]
    shared = (main_cohort(cohort, settings, plan.pipeline.selector), plan.pipeline)
    with Workers([shared], min(spare, len(splits))) as workers:
        done = workers.finished_during([Job(_prepare, 0, (split,)) for split in splits], lambda: _import(last))
    return {splits[at].name: prepared for at, prepared in done.items()}


def _import(name: str) -> None:
    """A library's million objects live for ever, so they go straight to the generation that is seldom searched."""
    if name in sys.modules or not gc.isenabled():
        import_module(name)
        return
    gc.disable()
    try:
        import_module(name)
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def _selects_genes(plan: Plan) -> bool:
    """Whether the DataModule is the built-in one, whose `setup` can be run without it, and has work to do."""
    return plan.pipeline.datamodule == _GENE_DATAMODULE and plan.pipeline.selector.learns


def _prepare(shared: tuple[Cohort, Pipeline], split: Split) -> Prepared:
    with quiet_libraries():
        return GenePreparation(Assignment(shared[0], split, shared[1])).prepare()
