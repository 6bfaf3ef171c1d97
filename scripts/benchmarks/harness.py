"""Timing commands and calls, and the data sets that the sections share."""

import operator
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
import psutil
from joblib import Memory

from staging.core.config import from_options, parse_words
from staging.data.sources.simulated import Simulation, simulated_download
from staging.data.splits import Split, make_splits
from staging.models.base import Runtime
from staging.report.summary import cell_text
from staging.run.arms import Arm, study_arms
from staging.run.plan import Plan
from staging.run.results import Scored
from staging.run.stages import SplitState, fit_and_score
from staging.run.workers import Job, Workers

_EXPRESSION_SETS = {
    "gse150693": [],
    "gse33000": [],
    "tox171": [],
    "all_leukemia": ["data.classes=[NEG,BCR/ABL,ALL1/AF4]", "data.covariates=[BT]"],
    "bladderbatch": ["data.batch=null"],  # its batch all but is its label
    "khan": [],
    "gse97760": [],
}
_CLINICAL_SETS = {"wu_adrc_neuropsych": ["data.label=group"], "csf_craig_schapiro": []}


@dataclass(frozen=True)
class Timed:
    """Wall time, and peak memory over all processes: with shared pages counted once, and once a process."""

    seconds: float
    gigabytes: float
    resident_gigabytes: float
    out: Path


class Bench(tempfile.TemporaryDirectory[str]):
    """A scratch folder, where the public data is, and where peers' untimed results are `kept` by their inputs."""

    def __init__(self, data: Path | None, resplits: int, kept: Path | None = None) -> None:
        super().__init__()
        self.data, self.resplits, self.kept = data, resplits, Memory(kept, verbose=0)

    def __enter__(self) -> Any:
        return self

    def scratch(self) -> Path:
        """A new, empty folder."""
        return Path(tempfile.mkdtemp(dir=self.name))

    def public_sets(self) -> dict[str, list[str]]:
        """The command-line words of each public data set."""
        if not (root := self.data):
            return {}
        genes = {
            name: [f"data.path={root / name}/X.csv.gz", f"data.samples={root / name}/samples.csv", *more]
            for name, more in _EXPRESSION_SETS.items()
        }
        clinical = {
            name: ["modality=clinical", f"data.path={root / name}/data.csv", *more]
            for name, more in _CLINICAL_SETS.items()
        }
        return {name: ["data=table", *words] for name, words in (genes | clinical).items()}

    @contextmanager
    def empty_cache(self) -> Iterator[None]:
        """Keep earlier selections from being reused, here and in child processes."""
        with patch.dict(os.environ, STAGING_CACHE=str(self.scratch())):
            yield

    def python(self, *arguments: str, out: Path = Path(), status: int = 0, weigh: bool = False) -> Timed:
        """Time a new Python process that has an empty cache. To `weigh` its memory slows it by up to a tenth."""
        start, shared, resident = time.perf_counter(), 0, 0
        with self.empty_cache(), tempfile.TemporaryFile("w+") as log:
            process = psutil.Popen([sys.executable, *arguments], stdout=log, stderr=subprocess.STDOUT)
            while weigh and process.poll() is None:
                with suppress(psutil.Error):
                    process.wait(0.5)
                with suppress(psutil.Error):
                    sizes = [one.memory_full_info() for one in (process, *process.children(recursive=True))]
                    shared = max(shared, sum(getattr(size, "pss", size.rss) for size in sizes))
                    resident = max(resident, sum(size.rss for size in sizes))
            process.wait()
            seconds = time.perf_counter() - start
            if process.returncode != status:
                log.seek(0)
                raise RuntimeError(f"{arguments} failed:\n{log.read()[-2000:]}")
        return Timed(seconds, shared / 1e9, resident / 1e9, out)

    def command(self, *words: str, weigh: bool = False) -> Timed:
        """Time a whole command."""
        out = self.scratch() / "out"
        return self.python("-m", "staging", *words, f"out={out}", out=out, weigh=weigh)

    def weighed(self, *words: str) -> Timed:
        """A command's memory from one run, and its time from another."""
        return replace(self.command(*words, weigh=True), seconds=self.command(*words).seconds)


def simulated(**size: Any) -> list[str]:
    """The words that read a simulated download from disk, as real files would be."""
    return ["data=adni", f"data.dir={simulated_download(Simulation(**size), 0)}"]


def plan_of(*words: str) -> Plan:
    """What some command-line words name."""
    return Plan.of(from_options(parse_words(words)))


def arms_of(*words: str, table: Any = None) -> list[Arm]:
    """A study's arms, with no explanations of the main one."""
    named: dict[str, Any] = {"data.cohorts": {name: {} for name in table}} if isinstance(table, dict) else {}
    settings = (plan := Plan.of(from_options(parse_words(words) | named))).settings
    cohort = plan.inspect(table).cohort
    main, *others = study_arms(cohort, make_splits(cohort, settings.split, settings.resplits, settings.seed), plan)
    return [main.variant("benchmark", "variant"), *others]


def arm_of(*words: str, table: Any = None) -> Arm:
    """A study's main arm."""
    return arms_of(*words, table=table)[0]


def held_out(arm: Arm, split: Split) -> Scored:
    """One split of an arm, through every stage."""
    scored = fit_and_score(arm, [SplitState(split)], Runtime())[0].scored
    assert scored is not None
    return scored


def on_all_cores(call: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Any]:
    """The result for each input, in order."""
    with Workers(calls := [partial(call, one) for one in inputs]) as workers:
        found = dict(workers.run([Job(operator.call, at, ()) for at in range(len(calls))]))
    return [found[at] for at in sorted(found)]


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def show(rows: Any) -> None:
    """Print rows as a Markdown table."""
    table = pd.DataFrame(rows)
    lines = [
        list(map(str, table)),
        ["---"] * table.shape[1],
        *(list(map(cell_text, row)) for row in table.astype(object).to_numpy()),
    ]
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)
