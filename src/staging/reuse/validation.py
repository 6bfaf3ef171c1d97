"""External validation: a run from one cohort, tested on another."""

from dataclasses import asdict

from staging.checks import Inspection
from staging.cohort import Cohort
from staging.lifecycle import finish, writing
from staging.outputs.evidence import write_evidence
from staging.reuse.frozen import score_frozen
from staging.reuse.independence import independent
from staging.run.folder import Run
from staging.run.progress import Progress
from staging.settings import Settings
from staging.storage import digest


def validate(trained: Run, inspection: Inspection, settings: Settings, training: Cohort | None, harmonise: str) -> Run:
    """Score another cohort with a run's frozen model or, given the `training` cohort, with a refit."""
    inspection, progress = independent(trained, inspection, settings), Progress()
    test = inspection.cohort
    if training:
        from staging.reuse import refit  # a frozen model needs no torch

        both, alignment = refit.joined(training, trained.settings.data.scale, test, harmonise)
    else:
        results, alignment = score_frozen(trained, test, settings, harmonise)
    with writing(settings, digest(test.fingerprint, trained.record["data"], training is None, harmonise)) as run:
        if run.finished:
            return run
        if training:
            results = refit.score_refit(run.path, both, test, settings, progress)
        write_evidence(run.path, results[0])
        test.origin.simulated |= trained.record["simulated"]
        test.origin.notes += alignment.notes()
        about = {**asdict(alignment), "mode": "refit" if training else "frozen", "trained_on": trained.record["source"]}
        return finish(run, inspection, results, {"external": about, "genes": None}, progress)
