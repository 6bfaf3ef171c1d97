"""Every command and its Python function, on simulated tables that no default was tuned on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import staging
import staging.study.training  # so that no function's time includes the imports
from benchmarks.harness import Bench, show, timed
from staging.data.cohort.stages import STAGES

# The modality, then the people to train on, the people of another cohort, and the features.
_INPUTS = {
    "small genes": ("genes", 100, 40, 2000),
    "large genes": ("genes", 1500, 1000, 30_000),
    "small clinical": ("clinical", 100, 50, 12),
    "large clinical": ("clinical", 20_000, 10_000, 40),
}


def cohorts(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two labelled tables of correlated features, of which the first ten shift with stage."""
    _, trained, other, width = _INPUTS[name]
    rng, rows = np.random.default_rng(7), trained + other
    stage = rng.choice(3, rows, p=(0.4, 0.35, 0.25))
    values = rng.normal(7, 1, (rows, width)) + rng.normal(size=(rows, 5)) @ rng.normal(0, 0.3, (5, width))
    values[:, :10] += 0.4 * stage[:, None]
    table = pd.DataFrame(values.round(3)).add_prefix("f")
    table.insert(0, "label", np.array(STAGES)[stage])
    table.insert(0, "sample_id", [f"person_{number}x" for number in range(rows)])
    return table[:trained], table[trained:]


def _commands(bench: Bench, name: str) -> dict[str, float]:
    folder, modality = bench.scratch(), f"modality={_INPUTS[name][0]}"
    for table, file in zip(cohorts(name), ("own.csv", "other.csv"), strict=True):
        pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), folder / file)
    own, other = (("data=table", f"data.path={folder / file}") for file in ("own.csv", "other.csv"))
    trained = bench.command("train", modality, *own)
    run, without_out = f"run={trained.out}", partial(bench.python, "-m", "staging")
    runs = {
        "inspect": without_out("inspect", modality, *own),
        "train": trained,
        "predict": bench.command("predict", run, *other),
        "validate": bench.command("validate", run, *other),
        "validate, refit": bench.command("validate", run, "mode=refit", *other),
        "panel": bench.command("panel", run, "size=5"),
        "explain": without_out("explain", run, "sample=person_0x"),
        "compare": without_out("compare", run, f"other={trained.out}"),
        "report": without_out("report", run),
        "share": bench.command("share", run),
    }
    return {command: done.seconds for command, done in runs.items()}


def _functions(bench: Bench, name: str) -> dict[str, float]:
    (own, other), modality, run = cohorts(name), _INPUTS[name][0], bench.scratch()
    calls: dict[str, Callable[[Path], object]] = {
        "inspect": lambda out: staging.inspect(own, modality=modality),
        "train": lambda out: staging.train(own, modality=modality, out=run),
        "predict": lambda out: staging.predict(run, other),
        "validate": lambda out: staging.validate(run, other, out=out),
        "validate, refit": lambda out: staging.validate(run, other, mode="refit", training=(own, None), out=out),
        "panel": lambda out: staging.panel(run, 5, own, out=out),
        "explain": lambda out: staging.explain_sample(run, "person_0x"),
        "compare": lambda out: staging.compare(run, run),
        "report": lambda out: staging.redraw(run),
        "share": lambda out: staging.share(run, out),
    }
    with bench.empty_cache():
        return {command: timed(call, bench.scratch())[0] for command, call in calls.items()}


def interfaces(bench: Bench) -> None:
    """Seconds for each command on files, and for its function on tables in memory."""
    for title, measure in (("command", _commands), ("function", _functions)):
        show(pd.DataFrame({name: measure(bench, name) for name in _INPUTS}).reset_index(names=title))
    show([{"simulate s": bench.command("simulate").seconds}])
