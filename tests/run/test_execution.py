"""Workers, clusters, interruptions and the folder's safety."""

import errno
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from distributed import Client
from filelock import FileLock

from helpers import expression, markers, running, wait_for
from staging import InputError, open_run
from staging.run.aside import Aside
from staging.run.workers import Job, Workers

COMMAND = [sys.executable, "-m", "staging", "train", "accelerator=cpu"]


def assert_same(run, expected):
    pd.testing.assert_frame_equal(run.predictions, expected.predictions, check_exact=True)
    assert run.metrics == expected.metrics


@pytest.fixture
def new_cache(monkeypatch, tmp_path):
    numbers = iter(range(100))
    return lambda: monkeypatch.setenv("STAGING_CACHE", str(tmp_path / f"cache{next(numbers)}"))


@pytest.mark.parametrize("forks", [True, False])
def test_results_do_not_depend_on_the_workers(forks, train, genes, new_cache, monkeypatch):
    alone = train(*genes)
    new_cache()
    monkeypatch.setattr("staging.run.workers.FORKS", forks and sys.platform == "linux")
    assert_same(train(*genes, workers=2), alone)


@pytest.mark.parametrize("interruption", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_resumes_to_the_same_result(interruption, train, tmp_path, new_cache):
    table, samples = expression()
    table.join(samples).to_csv(path := tmp_path / "X.csv")
    options, out = {"data": "table", "data__path": path, "resplits": 6}, tmp_path / "interrupted"
    with running(*COMMAND, "data=table", f"data.path={path}", "resplits=6", "workers=2", f"out={out}") as process:
        wait_for((out / "resplits" / "01" / "score.npz").exists)
        process.send_signal(interruption)
        assert process.wait() == (130 if interruption == signal.SIGINT else -9)
    with pytest.raises(InputError, match="not finished"):
        open_run(out)
    resumed = train(**options, out=out)
    assert resumed.record["reused"]["score"] > 0
    new_cache()
    assert_same(resumed, train(**options))


ABANDONS_HALF_A_RESULT = """
import os, time
from multiprocessing.connection import Connection
from staging.run.workers import Job, Workers

def stall(pipe, message):
    os.write(pipe.fileno(), bytes(message)[:8])
    os.write(told, b".")
    time.sleep(60)

def job(_):
    Connection._send = stall

heard, told = os.pipe()
with Workers([None], 2) as workers:
    workers.finished_during([Job(job, 0, ())], lambda: os.read(heard, 1) and time.sleep(0.2))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only there")
def test_a_worker_that_is_stopped_halfway_through_a_result_does_not_hang_the_exit():
    assert subprocess.run([sys.executable, "-c", ABANDONS_HALF_A_RESULT], timeout=20).returncode == 0


def test_a_full_disk_loses_nothing(train, genes, tmp_path, monkeypatch):
    write, room = Path.write_bytes, iter(range(12))

    def until_full(path, content):
        if next(room, None) is None:
            write(path, b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", until_full)
        train(*genes, out=tmp_path / "full")
    (tmp_path / "full" / "resplits" / "00" / "prepare.npz").write_bytes(b"damaged")
    assert_same(train(*genes, out=tmp_path / "full"), train(*genes))


def test_a_folder_is_never_overwritten_or_mixed(train, tmp_path):
    options = {"modality": "clinical", "model": "lda", "out": tmp_path / "kept"}
    train(markers(), **options)
    files = {path: path.stat().st_mtime_ns for path in options["out"].rglob("[!.]*")}
    train(markers(), **options, workers=2)
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        train(markers(), **options, seed=1)
    with pytest.raises(InputError, match="data has changed"):
        train(markers(seed=1), **options)
    with FileLock(options["out"] / ".lock"), pytest.raises(InputError, match="Another run is writing"):
        train(markers(), **options)
    with pytest.raises(InputError, match="not an empty folder"):
        train(markers(), **options | {"out": tmp_path})
    assert files == {path: path.stat().st_mtime_ns for path in options["out"].rglob("[!.]*")}


def test_changing_only_the_model_reuses_the_selection(train, genes, new_cache):
    new_cache()
    assert train(*genes, model="lda").record["reused"]["prepare"] == 0
    assert train(*genes, model="logistic").record["reused"]["prepare"] == 4
    assert train(*genes, model="lda", selection__shortlist=50).record["reused"]["prepare"] == 0


def test_a_dask_cluster_survives_a_killed_worker(train, genes, tmp_path, new_cache):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"

    class Local(torch.nn.Linear):
        """Like a notebook's class, it cannot be imported by a worker."""

    dask = [sys.executable, "-m", "dask"]
    worker = [*dask, "worker", address, "--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
    new_cache()
    with (
        running(*dask, "scheduler", "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        running(*worker),
        running(*worker) as victim,
    ):
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        started = (tmp_path / "cluster" / "resplits" / "00" / "prepare.npz").exists
        killer = threading.Thread(target=lambda: (wait_for(started), victim.kill()))
        killer.start()
        clustered = train(*genes, resplits=6, scheduler=address, out=tmp_path / "cluster")
        killer.join()
        own = {"modality": "clinical", "model": Local, "model__max_epochs": 2, "resplits": 1}
        assert_same(train(markers(), **own, scheduler=address), train(markers(), **own))
        assert victim.wait() == -9
    new_cache()
    assert_same(clustered, train(*genes, resplits=6))


@pytest.mark.parametrize(("logger", "pattern"), [("csv", "metrics.csv"), ("tensorboard", "events.*")])
def test_lightning_loggers(logger, pattern, train):
    run = train(markers(), modality="clinical", resplits=2, logger=logger, model__members=2)  # trained together
    assert {path.parent.name for path in run.path.glob(f"logs/*/{pattern}")} == {"00", "01", "final"}


def test_slurm_is_not_taken_for_distributed_training(train, monkeypatch):
    for name, value in {
        "SLURM_NTASKS": "4",
        "SLURM_JOB_NAME": "study",
        "SLURM_PROCID": "2",
        "SLURM_CPUS_PER_TASK": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert train(markers(), modality="clinical", resplits=1, workers=None).metrics["auc"]["macro"]["mean"] > 0.8


def test_a_modality_of_your_own_never_reuses_selections_from_before_it_was_edited(train, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for column, name in ((0, "age"), (1, "noise")):
        (tmp_path / "yours.py").write_text(
            "import numpy as np\nfrom staging.run.datamodule import SplitDataModule\n"
            f"class Yours(SplitDataModule):\n    candidates = lambda *_: np.array([{column}])\n"
        )
        run = train(markers(), modality="clinical", model="lda", modality__datamodule="yours.Yours")
        del sys.modules["yours"]
        assert run.table("panel")["feature"].tolist() == [name]


@pytest.mark.parametrize(
    ("name", "message"), [("absent.Module", "cannot be imported"), ("json.loads", "not a subclass")]
)
def test_a_datamodule_that_is_none_is_an_error(name, message, train):
    with pytest.raises(InputError, match=message):
        train(markers(), modality="clinical", modality__datamodule=name)


def _sees_a_gpu(_):
    return torch.cuda.is_available(), os.getppid(), getattr(torch, "inherited", False)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are threads")
@pytest.mark.parametrize("used", [False, True])
def test_workers_never_see_a_gpu_and_are_not_forked_from_a_process_that_used_one(used, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: used)
    monkeypatch.setattr(torch, "inherited", True, raising=False)
    with Workers([None], 2) as workers:
        assert dict(workers.run([Job(_sees_a_gpu, 0, ())])) == {0: (False, os.getpid(), not used)}


def test_a_study_after_one_that_used_cuda_gives_the_same_result(train, genes, new_cache, monkeypatch):
    expected = train(*genes, resplits=2)
    new_cache()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert_same(train(*genes, resplits=2, workers=2), expected)


@pytest.mark.parametrize("count", [1, 2])
def test_a_call_aside_gets_what_is_sent_and_gives_its_result_or_error(count):
    with Aside(lambda received: (received() * 2, os.getpid()), count) as doubling:
        doubling.send(np.arange(10**6))
        doubled, process = doubling.result()
    assert doubled[-1] == 1_999_998 and (process == os.getpid()) == (count == 1 or sys.platform != "linux")
    with Aside(lambda _: open_run("absent"), count) as failing, pytest.raises(InputError, match="not a run folder"):
        failing.send(np.arange(10**6))
        failing.result()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere nothing is forked")
def test_a_call_aside_that_is_killed_is_an_error():
    with Aside(lambda _: os._exit(9), 2) as killed, pytest.raises(InputError, match="lack of memory"):
        killed.result()
