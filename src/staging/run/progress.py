"""Progress with time remaining, and the time that each step took."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """A bar on a terminal; elsewhere, such as in a job's log, a line now and then."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        """Time a step."""
        start = time.perf_counter()
        yield
        self.seconds[title] = round(self.seconds.get(title, 0) + time.perf_counter() - start, 2)

    def track[T](self, title: str, items: Iterator[T], total: int) -> Iterator[T]:
        """Yield items while showing how many remain."""
        console = Console(stderr=True)
        drawn = bool(total) and console.is_terminal and log.isEnabledFor(logging.INFO)
        columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("remaining"))
        # No refresh thread, because workers may be forked while the bar is up.
        bar = Bar(
            *columns, console=console, auto_refresh=False, transient=True, disable=not drawn, speed_estimate_period=3600
        )
        with self.step(title), bar:
            task, start, spoke = bar.add_task(title, total=total), time.perf_counter(), 0.0
            for done, item in enumerate(items, start=1):
                yield item
                bar.update(task, completed=done, refresh=True)
                elapsed = time.perf_counter() - start
                if not drawn and done < total and (elapsed - spoke > _SECONDS_BETWEEN_LINES or done == total // 4):
                    remaining = elapsed / done * (total - done)
                    log.info("%s: %d of %d, about %.0f s remaining", title, done, total, remaining)
                    spoke = elapsed
