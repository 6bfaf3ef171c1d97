"""How every run begins and ends, whether it is a study or a validation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from staging.core.quiet import quiet_libraries
from staging.core.settings import Settings
from staging.data.checks import Inspection
from staging.data.tasks import Task
from staging.report import page
from staging.run.aside import Aside
from staging.run.evaluated import Evaluated
from staging.run.folder import Run, claim, versions
from staging.run.progress import Progress
from staging.run.workers import single_threaded
from staging.study.outputs import Entries, merged
from staging.study.outputs.people import write_people
from staging.study.outputs.scores import write_predictions, write_scores


@contextmanager
def writing(settings: Settings, data: str) -> Iterator[Run]:
    """Hold the run's folder, with libraries quiet and on one thread."""
    with claim(settings, data) as run, quiet_libraries(), single_threaded():
        yield run


def finish(
    run: Run,
    inspection: Inspection,
    results: Sequence[Evaluated],
    task: Task,
    findings: Callable[[], Entries],
    progress: Progress,
) -> Run:
    """Write what every run has beside its own `findings`, and only then mark it as finished. The main arm is first."""

    def scores(_: object) -> Entries:
        people = write_people(run.path, inspection, results[0])
        return merged(people, write_scores(run.path, inspection, results, task, run.settings.explain.prevalence))

    with (
        progress.step("Scores and findings"),
        Aside(scores, run.settings.workers) as scoring,
        ThreadPoolExecutor(1) as beside,
    ):
        predicting, own = beside.submit(write_predictions, run.path, results), findings()
        predicting.result()
        run = run.update(**merged(scoring.result(), own), versions=versions())
    with progress.step("Report"):
        page.write_report(run)
    return run.update(status="finished", seconds=progress.seconds, files=run.file_sizes())
