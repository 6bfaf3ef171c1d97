"""One long call in a forked process, so that it overlaps with whatever this one does next."""

import multiprocessing
import os
import pickle
import socket
import traceback
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from select import select
from typing import Any, Self

from staging.core.errors import InputError
from staging.run import workers


class Aside[T]:
    """The call is given a function that waits for what is `sent`. With one worker or no fork, `result` makes it."""

    def __init__(self, call: Callable[[Callable[[], Any]], T], worker_count: int | None) -> None:
        self._call, self._forks = call, workers.FORKS and (worker_count or workers.allotted_cores()) > 1
        self._stack = ExitStack()
        self._sent: Any = None

    def __enter__(self) -> Self:
        if self._forks:
            lifeline, (self._channel, theirs) = os.pipe(), socket.socketpair()
            process = multiprocessing.get_context("fork").Process(target=self._serve, args=(theirs, lifeline))
            with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # as for the workers
                process.start()
            for end in lifeline:
                self._stack.callback(os.close, end)
            for step in (self._channel.close, process.join, process.kill):
                self._stack.callback(step)
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def waiting(self) -> bool:
        """Whether `result` would have to wait for another process."""
        return self._forks and not select([self._channel], [], [], 0)[0]

    def send(self, value: Any) -> None:
        """Hand over what the call waits for."""
        self._sent = value
        if self._forks:
            with suppress(ConnectionError):  # it has failed, and `result` says how
                _write(self._channel, value)

    def result(self) -> T:
        """What the call returns or raises."""
        if not self._forks:
            return self._call(lambda: self._sent)
        try:
            value, error = _read(self._channel)
        except EOFError, pickle.UnpicklingError, ConnectionError:
            raise InputError(workers.KILLED) from None
        if error:
            raise error
        found: T = value
        return found

    def _serve(self, channel: socket.socket, lifeline: tuple[int, int]) -> None:
        workers.start_forked(*lifeline)
        try:
            answer: tuple[Any, Exception | None] = self._call(lambda: _read(channel)), None
        except Exception as error:
            if not isinstance(error, InputError):
                error.add_note(traceback.format_exc())
            answer = None, error
        _write(channel, answer)


def _write(channel: socket.socket, value: Any) -> None:
    """A stream, unlike `multiprocessing`'s pipes, makes no extra copy of a large matrix."""
    with channel.makefile("wb") as stream:
        pickle.dump(value, stream, protocol=5)


def _read(channel: socket.socket) -> Any:
    with channel.makefile("rb") as stream:
        return pickle.load(stream)
