"""Generated cohorts."""

import io
import re
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import staging
from staging.core import storage
from staging.core.config import from_options, parse_words
from staging.data.datamodule import TrainingDataModule
from staging.data.sources import read_records
from staging.data.sources.simulated import Simulation, simulated_download
from staging.data.training import Training
from staging.models.base import Learner
from staging.models.fitting import fit_classifiers
from staging.run.plan import Plan, request_of

SMALL = {"data__simulation": {"samples": 300, "probes": 2500, "people": 900}}


def expression(rows=90, columns=400, shift=1.2, seed=0, classes=("CN", "MCI", "AD"), prefix="s"):
    """Log expression in which the first five genes rise with stage and the next five fall."""
    rng = np.random.default_rng(seed)
    stage = np.arange(rows) % len(classes)
    values = rng.normal(size=(rows, columns))
    values[:, :10] += shift * stage[:, None] * np.repeat([1, -1], 5)
    ids = pd.Index([f"{prefix}{seed}x{number:03d}" for number in range(rows)], name="sample_id")
    table = pd.DataFrame((7 + 0.3 * values).round(4), ids, [f"g{number:04d}" for number in range(columns)])
    return table, pd.DataFrame({"label": np.array(classes)[stage]}, ids)


def markers(rows=150, seed=0, classes=("CN", "AD")):
    """A clinical table with a strong marker, a weak one, noise, a category and some gaps."""
    rng = np.random.default_rng(seed)
    stage = np.arange(rows) % len(classes)
    return pd.DataFrame(
        {
            "sample_id": [f"m{seed}x{number:03d}" for number in range(rows)],
            "label": np.array(classes)[stage],
            "strong": (rng.normal(size=rows) + 1.8 * stage).round(3),
            "weak": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows) - 0.5 * stage).round(3),
            "noise": rng.normal(50, 5, rows).round(2),
            "age": rng.normal(72, 6, rows).round(1),
            "sex": rng.choice(["Female", "Male"], rows),
            "town": rng.choice(["Zürich", "Oslo", "Saint-Étienne, Loire"], rows),
        }
    )


def cohort_of(table=None, samples=None, **options):
    return staging.inspect(table, samples, **options).cohort


def training(rows=120, columns=5, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.resize([*range(classes), 0], rows))
    x = (rng.normal(size=(rows, columns)) + y[:, None] * (np.arange(columns) < 2)).astype(np.float32)
    return Training(x - x.mean(axis=0), y, np.arange(rows), np.ones(rows), np.full(columns, -1), seed)


def probabilities(run):
    return run.predictions.filter(like="p_").to_numpy()


def auc(run):
    return run.metrics["auc"]["macro"]["mean"]


def listed(run):
    """The features in the risk, moderate-risk and suppressor lists."""
    ranked = run.table("genes/ranked")
    return set(ranked.loc[ranked["category"].isin(["risk", "moderate_risk", "suppressor"]), "feature"])


def noise(rows, columns, seed=0):
    ids = pd.Index([f"n{seed}x{number:03d}" for number in range(rows)], name="sample_id")
    return pd.DataFrame(np.random.default_rng(seed).normal(7, 1, (rows, columns)).round(3), ids).add_prefix("g")


def shifted(table, by, size=1.0, seed=1):
    """A table in which rows with one value of `by` share a shift in every column."""
    codes = pd.factorize(np.asarray(by))[0]
    return (table + size * np.random.default_rng(seed).normal(size=(codes.max() + 1, table.shape[1]))[codes]).round(3)


def advice(match, function, *arguments, **options):
    """The options that a call's error tells the user to paste into a shell, parsed as the command line would."""
    with pytest.raises(staging.InputError, match=match) as caught:
        function(*arguments, **options)
    words = re.findall(
        r"""'data\.[^=']+=(?:[^']|'"'"')*'|\b[a-z_.]+(?:\.\w+)?=(?:\[\S*?\]|[\w/-]+)""", str(caught.value)
    )
    return parse_words([word for found in words for word in shlex.split(found)])


CONVERSION = {"modality": "clinical", "task": "conversion", "data__event": "event", "data__event_time": "time"}


def followed(rows=200):
    rng = np.random.default_rng(0)
    onset, left = rng.exponential(5, rows), rng.uniform(1, 9, rows)
    table = noise(rows, 6).assign(time=np.minimum(onset, left).round(2) + 0.01, event=(onset < left) * 1)
    return table.assign(age=rng.normal(72, 6, rows).round(1))


def annotated(table, samples, prefix="g"):
    """The genes on a platform with its own probe ids."""
    probes = pd.DataFrame(
        {"entrez": [str(1000 + at) for at in range(table.shape[1])]}, table.columns.str.replace("g", prefix)
    )
    return anndata.AnnData(table.to_numpy(), samples, probes)


def plan_of(**options):
    return Plan.of(from_options(options))


def small_download(**changes):
    return simulated_download(Simulation(**SMALL["data__simulation"] | changes), 0)


def adni_records(folder, **options):
    plan = plan_of(data="adni", data__dir=folder, **options)
    return read_records(plan.source, request_of(plan.settings, plan.task))


def fit(rows, name, **options):
    """A built-in model's classifier for some prepared rows."""
    return fit_classifiers(Learner.named(name, **options), [TrainingDataModule(rows)])[0]


def fitted_state(run):
    """The bytes of everything that the first resplit fitted."""
    state = []
    for stage in ("prepare", "fit"):
        value = storage.load(run.path / "resplits" / "00" / f"{stage}.npz")["value"]
        if stage == "fit" and hasattr(value.predictor, "archive"):  # a skops file has its own ids in it
            probe = np.random.default_rng(0).normal(size=(20, run.table("resplits")["panel"][0]))
            value = value.probabilities(probe)
        with np.load(io.BytesIO(storage.dumps(value)[0])) as arrays:
            state += [arrays[name].tobytes() for name in arrays]
    return state


ROOT = Path(__file__).parents[1]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(*command, **options):
    # A shell's background job ignores Ctrl-C, and so would its children.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()
