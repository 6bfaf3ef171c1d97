"""External validation: a run from one cohort, tested on another."""

from dataclasses import asdict, replace

from staging.core.settings import Settings
from staging.core.storage import digest
from staging.data.checks import Inspection
from staging.data.cohort import Cohort
from staging.data.preprocess.harmonise import Mode
from staging.data.tasks import Task
from staging.run.description import description
from staging.run.folder import Run
from staging.run.plan import Plan
from staging.run.progress import Progress
from staging.run.saved_model import SavedModel
from staging.study.lifecycle import finish, writing
from staging.study.outputs import merged
from staging.study.outputs.evidence import feature_evidence, write_evidence
from staging.study.outputs.scores import what_was_done
from staging.study.reuse.frozen import score_frozen
from staging.study.reuse.independence import independent
from staging.study.reuse.replication import write_replication


def validate(
    trained: Run,
    inspection: Inspection,
    settings: Settings,
    task: Task,
    harmonise: Mode,
    refit: tuple[Cohort, Plan] | None,
) -> Run:
    """Score another cohort with a run's frozen model or, given its training cohort and plan, with a `refit`."""
    model, described = SavedModel.load(trained.path)
    inspection, progress = independent(trained, inspection, settings.data, model.transform.scale), Progress()
    test, entries = inspection.cohort, {name: trained.record[name] for name in ("question", "methods")}
    test.origin.simulated |= trained.record["simulated"]
    if refit:
        from staging.study.reuse.refit import joined, score_refit  # a frozen model needs no torch

        both, alignment = joined(trained, refit[0], test, harmonise, model.transform.scale)
    else:
        results, alignment = score_frozen(trained, model, described, test, harmonise)
    with writing(settings, digest(test.fingerprint, trained.record["data"], refit is None, harmonise)) as run:
        if run.finished:
            return run
        if refit:
            results = score_refit(
                run.path, both, test, replace(refit[1], settings=settings), progress, alignment.harmonised
            )
            if (mix := results[0].scored[0].mixes.get("")) is not None:
                alignment = replace(alignment, mix=dict(zip(test.classes, mix.tolist(), strict=True)))
            pipeline, done = refit[1].pipeline, what_was_done(results[0])
            entries = description(
                task,
                pipeline.selector,
                pipeline.learner,
                pipeline.sampler,
                test.classes,
                0,
                done,
                "score" in refit[0].samples,
            )
        entries["methods"] = entries["methods"] | {"task": task.describe(int((test.y < 0).sum()))}
        about = {**asdict(alignment), "mode": "refit" if refit else "frozen", "trained_on": trained.record["source"]}
        entries |= {"external": about, "genes": None, "notes": alignment.notes()}
        evidence = write_evidence(run.path, results[0], feature_evidence(results[0]))
        return finish(
            run,
            inspection,
            results,
            task,
            lambda: merged(entries, evidence, write_replication(run.path, trained, test)),
            progress,
        )
