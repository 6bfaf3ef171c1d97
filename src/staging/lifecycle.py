"""How every run begins and ends, whether it is a study or a validation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from staging.checks import Inspection
from staging.outputs.people import write_people
from staging.outputs.scores import write_scores
from staging.quiet import quiet_libraries
from staging.report import page
from staging.run.evaluated import Evaluated
from staging.run.folder import Run, claim, versions
from staging.run.progress import Progress
from staging.run.workers import single_threaded
from staging.settings import Settings


@contextmanager
def writing(settings: Settings, data: str) -> Iterator[Run]:
    """Hold the run's folder, with libraries quiet and on one thread."""
    with claim(settings, data) as run, quiet_libraries(), single_threaded():
        yield run


def finish(
    run: Run, inspection: Inspection, results: Sequence[Evaluated], entries: dict[str, Any], progress: Progress
) -> Run:
    """Write what every run has, and only then mark the run as finished. The main arm comes first."""
    with progress.step("Scores"):
        scores = write_scores(run.path, inspection, results)
        people = write_people(run.path, inspection, results[0])
        run = run.update(**people, **scores, **entries, versions=versions())
    with progress.step("Report"):
        page.write_report(run)
    return run.update(status="finished", seconds=progress.seconds, files=run.file_sizes())
