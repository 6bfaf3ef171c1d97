"""Writing every arm's predictions and metrics, and the audit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.checks import Inspection
from staging.evaluation.audit import audit, subgroup_scores
from staging.evaluation.curves import calibration_line
from staging.evaluation.intervals import nest
from staging.evaluation.metrics import MACRO_AUC, class_key
from staging.run.evaluated import Evaluated, constant_of
from staging.run.results import Unit
from staging.statistics import nogueira_stability
from staging.storage import write_csv, write_json

_GAINS = (MACRO_AUC, ("pr_auc", "macro"), ("balanced_accuracy",), ("accuracy",), ("f1_macro",), ("brier",))


def write_scores(folder: Path, inspection: Inspection, results: Sequence[Evaluated]) -> dict[str, Any]:
    """Write the scores, and return their entries for `run.json`. The main arm comes first."""
    main, cohort = results[0], inspection.cohort
    simulated = cohort.origin.simulated
    settings = main.arm.settings
    write_csv(folder / "predictions.csv", main.predictions())
    write_csv(folder / "panels.csv", main.panels)
    write_csv(folder / "resplits.csv", pd.DataFrame([_what_was_done(unit, cohort.classes) for unit in main.units]))
    write_csv(folder / "subgroups.csv", subgroup_scores(main.held_out, cohort, main.weights, settings.seed))
    metrics = {**main.scores.nested(), "calibration": _calibration(main), "simulated": simulated}
    arms = []
    for other in (result for result in results[1:] if result.arm.role != "permutation"):
        arm, own = other.arm, _write_arm(folder / "arms" / other.arm.name, other, main, simulated)
        if arm.role in ("baseline", "variant"):
            metrics.setdefault(f"{arm.role}s", {})[arm.name] = own
        variables = arm.cohort.features.markers if arm.name in ("demographic", "technical") else []
        scores = {"auc": own["auc"]["macro"], "gain": own["gain"]["auc"]["macro"] if "gain" in own else None}
        arms.append({"name": arm.name, "role": arm.role, "value": arm.value, "variables": variables, **scores})
    if shuffled := [result for result in results if result.arm.role == "permutation"]:
        metrics["permutation"] = permutation_test(main, shuffled)
    times_selected = main.panels["feature"].value_counts().to_numpy()
    metrics["stability"] = nogueira_stability(times_selected, len(main.prepared), len(main.arm.cohort.features.names))
    write_json(folder / "metrics.json", metrics)
    if unseen := sum(scored.unseen_batch for scored in main.scored):
        cohort.origin.notes.append(
            f"{unseen} held-out predictions were for a batch not seen in training, and got the pooled transform."
        )
    shared = [scored.shared for scored in main.scored]
    return {
        "overlap": main.scores.overlap if main.scores.draws is None else None,
        "bootstrap_widened": main.held_out.crossed,
        "corrected": list(dict.fromkeys(name for one in main.prepared for name in one.transform.nuisance.corrected)),
        "pooled": main.pooled,
        "audit": audit(cohort, settings.task, main.scores, constant_of(results).scores, shared, inspection.people),
        "arms": arms,
    }


def permutation_test(main: Evaluated, shuffled: Sequence[Evaluated]) -> dict[str, Any]:
    """The share of shuffled runs that score as well as the real one, over the same resplits."""
    by_resplit = np.array([result.scores.values[MACRO_AUC] for result in shuffled])
    resplits, null = by_resplit.shape[1], by_resplit.mean(axis=1)
    observed = main.scores.values[MACRO_AUC][:resplits].mean()
    reached = int((null >= observed - 1e-12).sum())
    return {"p": (1 + reached) / (1 + len(null)), "observed": observed, "resplits": resplits, "null": null}


def _write_arm(folder: Path, result: Evaluated, main: Evaluated, simulated: bool) -> dict[str, Any]:
    """Write one of the other arms, and return its metrics."""
    role, metrics = result.arm.role, result.scores.nested()
    if role in ("baseline", "variant", "leaky", "random"):
        metrics["gain"] = nest({name: main.scores.gain(result.scores, name) for name in _GAINS})
    write_json(folder / "metrics.json", {**metrics, "simulated": simulated, "inflated": role == "leaky"})
    write_csv(folder / "predictions.csv", result.predictions())
    if result.prepared and role != "size":
        write_csv(folder / "panels.csv", result.panels)
    return metrics


def _what_was_done(unit: Unit, classes: Sequence[str]) -> dict[str, Any]:
    """One split's selection and fit, with class counts before and after oversampling."""
    prepared, classifier = unit.model
    record = classifier.record
    row = {
        "split": unit.split.name,
        "training_rows": len(prepared.rows),
        "held_out_rows": len(unit.split.test),
        **{f"after {step}": count for step, count in prepared.survivors.items()},
        "panel": len(set(prepared.transform.owners)),
        "penalty": prepared.penalty,
    }
    if "connected" in record:
        row["after connecting"] = len(unit.panel)
    if folds := record.get("oversampling"):
        for when in ("before", "after"):
            row |= {f"{name} {when} oversampling": count for name, count in zip(classes, folds[0][when], strict=True)}
        row["plain_smote"] = " ".join(sorted({classes[code] for fold in folds for code in fold["fallback"]}))
        row["epochs"] = np.mean(record["epochs"])
    return row | {f"searched {name}": str(value) for name, value in record.get("search", {}).items()}


def _calibration(main: Evaluated) -> dict[str, dict[str, float]]:
    held, cohort = main.held_out, main.arm.cohort
    y, weights = cohort.y[held.rows], main.weights[held.rows]
    return {
        class_key(name): calibration_line(y == code, held.probabilities[:, code], weights)
        for code, name in enumerate(cohort.classes)
    }
