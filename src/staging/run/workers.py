"""Running jobs in this process, in forked workers, in threads, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple

from joblib import cpu_count
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from staging.core.errors import InputError

FORKS = sys.platform == "linux"
KILLED = "A worker was killed, most likely for lack of memory. Run again with fewer workers."
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
_THREAD = threading.local()
_SHARED: dict[str, Sequence[Any]] = {}


class Job(NamedTuple):
    """A call whose first argument is the shared item at `position`."""

    function: Callable[..., Any]
    position: int
    arguments: tuple[Any, ...]


def allotted_cores() -> int:
    """The cores that this process may use, under affinity, container and Slurm limits."""
    return min(cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or cpu_count()))


def can_fork() -> bool:
    """Whether workers that train can be forked. CUDA does not survive it."""
    torch = sys.modules.get("torch")
    return FORKS and not (torch and torch.cuda.is_initialized())


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep numerical libraries to one thread.

    Workers then do not oversubscribe the cores, results do not depend on their number, forking is safe, and
    XGBoost and torch never run two OpenMP teams in one process, which crashes on macOS.
    """
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


class Workers:
    """A pool whose jobs see some large `shared` items without each being sent a copy."""

    def __init__(
        self,
        shared: Sequence[Any],
        count: int | None = None,
        scheduler: str | None = None,
        trains: bool = True,
        gpu: Literal["forked", "fresh"] | None = None,
    ) -> None:
        """Where there is no safe fork, workers are threads; jobs that do not train then run one by one.

        Workers see no GPU, unless `gpu` says how to start ones that do. Even one is forked, to keep CUDA out of here.
        """
        self._name, self._shared = uuid.uuid4().hex, shared
        self._count = (count or allotted_cores()) if trains or FORKS else 1
        self._scheduler, self._trains, self._gpu = scheduler, trains, gpu
        self._stack = ExitStack()
        self._executor: Executor | None = None

    def __enter__(self) -> Workers:
        _SHARED[self._name] = self._shared
        self._stack.callback(_SHARED.pop, self._name, None)
        self._stack.enter_context(single_threaded())
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Yield the position and result of each job as it finishes. Jobs that are appended meanwhile run too."""
        if not jobs or not (executor := self._started()):
            yield from ((at, _call(self._name, job)) for at, job in enumerate(jobs))
            return
        running: dict[Future[Any], int] = {}
        finished, submitted = SimpleQueue[Future[Any]](), 0
        try:
            while running or submitted < len(jobs):
                for at in range(submitted, submitted := len(jobs)):
                    running[future := executor.submit(_call, self._name, jobs[at])] = at
                    future.add_done_callback(finished.put)
                yield running.pop(future := finished.get()), future.result()
        except BrokenProcessPool:
            raise InputError(KILLED) from None

    def finished_during(self, jobs: Sequence[Job], meanwhile: Callable[[], object]) -> dict[int, Any]:
        """The results, by position, of the jobs that succeed before `meanwhile` returns. The rest are given up."""
        executor = self._owned(self._processes())
        futures = [executor.submit(_call, self._name, job) for job in jobs]
        meanwhile()
        return {at: future.result() for at, future in enumerate(futures) if future.done() and not future.exception()}

    def _started(self) -> Executor | None:
        if self._executor is None and self._scheduler:
            self._executor = self._dask(self._scheduler)
        elif self._executor is None and (self._count > 1 or self._gpu == "forked"):
            self._executor = self._owned(self._processes() if FORKS or self._gpu else ThreadPoolExecutor(self._count))
        return self._executor

    def _owned(self, executor: Executor) -> Executor:
        abandon = "kill_workers" if isinstance(executor, loky.ProcessPoolExecutor) else "cancel_futures"
        self._stack.callback(executor.shutdown, wait=False, **{abandon: True})
        return executor

    def _processes(self) -> Executor:
        if self._gpu == "fresh" or (self._trains and not can_fork()):
            given, hidden = (self._name, self._shared, bool(self._gpu)), None if self._gpu else _NO_GPU
            executor: Executor = loky.ProcessPoolExecutor(
                self._count, initializer=_start_afresh, initargs=given, env=hidden
            )
            return executor
        lifeline = os.pipe()
        for end in lifeline:
            self._stack.callback(os.close, end)
        pool = ProcessPoolExecutor(
            self._count, multiprocessing.get_context("fork"), start_forked, (*lifeline, bool(self._gpu))
        )
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the other threads are idle pools
            pool.submit(int).result()
        # While this end is open, the pool waits for ever for the rest of a result whose worker has been stopped.
        pool._result_queue._writer.close()  # type: ignore[attr-defined]
        return pool

    def _dask(self, address: str) -> Executor:
        try:
            from distributed import Client, WorkerPlugin
        except ImportError:
            raise InputError('scheduler= needs Dask. Install the cluster extra: pip install ".[cluster]".') from None
        try:
            client = self._stack.enter_context(Client(address, timeout=30, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address} ({error}).") from None
        name, shared = self._name, self._shared

        class Share(WorkerPlugin):
            """Gives the shared items once to each worker, also to one that joins later."""

            def setup(self, worker: object) -> None:
                _share(name, shared)

            def teardown(self, worker: object) -> None:
                _share(name, None)

        client.register_plugin(Share(), name=name)
        self._stack.callback(client.unregister_worker_plugin, self._name)
        executor: Executor = client.get_executor(pure=False)
        return executor


def _call(name: str, job: Job) -> Any:
    if not hasattr(_THREAD, "limit") and threading.current_thread() is not threading.main_thread():
        _THREAD.limit = threadpool_limits(1, "openmp")  # OpenMP keeps its limit for each thread
    return job.function(_SHARED[name][job.position], *job.arguments)


def _share(name: str, shared: Sequence[Any] | None) -> None:
    if shared is None:
        _SHARED.pop(name, None)
        return
    import torch

    import staging.run.stages  # noqa: F401  (loads the libraries whose threads are limited next)

    torch.set_num_threads(1)
    threadpool_limits(1)
    _SHARED[name] = shared


def _hide_gpus() -> None:
    """Lightning and the optimisers start CUDA wherever they see it, even to train on the CPU."""
    os.environ.update(_NO_GPU)
    if torch := sys.modules.get("torch"):  # it remembers what the parent found, so the variable is not enough
        torch.cuda.is_available = lambda: False
        torch.cuda.device_count = lambda: 0


def _start_afresh(name: str, shared: Sequence[Any], gpu: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _share(name, shared)
    if not gpu:
        _hide_gpus()


def start_forked(reading: int, writing: int, gpu: bool = False) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even after `kill -9`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.close(writing)
    if not gpu:
        _hide_gpus()

    def watch() -> None:
        os.read(reading, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
