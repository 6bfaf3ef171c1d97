"""Selection that runs while the libraries are imported."""

import subprocess
import sys
import time

import pytest

from helpers import expression
from staging import open_run
from staging.run.workers import FORKS, Job, Workers

pytestmark = pytest.mark.skipif(not FORKS, reason="it needs forked workers")

SCRIPT = """
import gc, sys, time
import staging
from staging.run import head_start

def slowly(name, plain=head_start._import):
    plain(name)
    time.sleep(2 * name.startswith("staging"))

def counted(*given, plain=head_start.select_while_importing):
    print("early" if "lightning" not in sys.modules else "late", *sorted(found := plain(*given)))
    return found

head_start._import, head_start.select_while_importing = slowly, counted
import pandas as pd
table = pd.read_csv(sys.argv[1], index_col=0)
staging.train(table.drop(columns="label"), table["label"], resplits=3, workers=2, accelerator="cpu", out=sys.argv[2])
import torch
print(gc.isenabled(), torch.get_num_threads())
"""


def test_a_head_start_changes_neither_the_result_nor_the_process(train, tmp_path, monkeypatch):
    table, samples = expression(columns=1200)
    table.join(samples).to_csv(path := tmp_path / "X.csv")
    expected = train(table, samples)
    monkeypatch.setenv("STAGING_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    command = [sys.executable, "-c", SCRIPT, path, tmp_path / "early"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout.splitlines(), done.stderr) == (["early 00 01 02 final", "True 2"], "")
    run = open_run(tmp_path / "early")
    assert run.predictions.equals(expected.predictions)
    assert run.table("panel").equals(expected.table("panel"))
    assert not run.record["reused"]["prepare"]


def wait_and_mark(folder, seconds):
    time.sleep(seconds)
    (folder / str(seconds)).touch()
    return 1 / seconds


def test_jobs_that_fail_or_outlast_the_wait_are_given_up(tmp_path, capfd):
    jobs = [Job(wait_and_mark, 0, (seconds,)) for seconds in (0, 0.01, *[1.5] * 9)]
    with Workers([tmp_path], 1) as workers:
        assert workers.finished_during(jobs, lambda: time.sleep(0.7)) == {1: 100}
    time.sleep(1.3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "0.01"]
    assert not capfd.readouterr().err
