"""Writing every arm's predictions and metrics, and the audit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.core.statistics import nogueira_stability
from staging.core.storage import write_csv, write_json
from staging.data.checks import Inspection
from staging.data.tasks import Task
from staging.evaluation.audit import audit, subgroup_scores
from staging.evaluation.curves import calibration_line
from staging.evaluation.intervals import nest
from staging.evaluation.metrics import MACRO_AUC, class_key, mean_of_known
from staging.run.evaluated import Evaluated, constant_of
from staging.study.outputs import Entries
from staging.study.outputs.cutoff_table import write_cutoffs
from staging.study.outputs.panel_sizes import write_panel_sizes
from staging.study.outputs.survival import write_survival

_GAINS = (MACRO_AUC, ("pr_auc", "macro"), ("balanced_accuracy",), ("accuracy",), ("f1_macro",), ("brier",))


def write_predictions(folder: Path, results: Sequence[Evaluated]) -> None:
    """Write each arm's held-out predictions and panels. The main arm comes first."""
    main = results[0]
    write_csv(folder / "predictions.csv", main.predictions())
    write_csv(folder / "panels.csv", main.panels)
    if main.cohort.horizon:
        write_csv(folder / "predictions_censored.csv", main.predictions(censored=True))
    for other in (result for result in results[1:] if result.role != "permutation"):
        write_csv(folder / "arms" / other.name / "predictions.csv", other.predictions())
        if len(other.panels) and other.role != "size":
            write_csv(folder / "arms" / other.name / "panels.csv", other.panels)


def write_scores(
    folder: Path, inspection: Inspection, results: Sequence[Evaluated], task: Task, prevalences: Mapping[str, float]
) -> Entries:
    """Write the scores. The main arm comes first."""
    main, cohort = results[0], inspection.cohort
    simulated = cohort.origin.simulated
    write_csv(folder / "resplits.csv", what_was_done(main))
    write_csv(folder / "subgroups.csv", subgroup_scores(main.held_out, cohort, main.weights, main.seed))
    write_cutoffs(folder, main, prevalences)
    if cohort.horizon:
        write_survival(folder, main)
    metrics = {**main.scores.nested(), "calibration": _calibration(main), "simulated": simulated}
    arms = []
    for other in (result for result in results[1:] if result.role != "permutation"):
        own = _write_arm(folder / "arms" / other.name, other, main, simulated)
        if other.role in ("baseline", "variant"):
            metrics.setdefault(f"{other.role}s", {})[other.name] = own
        variables = other.cohort.features.markers if other.name in ("demographic", "technical") else []
        scores = {"auc": own["auc"]["macro"], "gain": own["gain"]["auc"]["macro"] if "gain" in own else None}
        arms.append(
            {"name": other.name, "role": other.role, "position": other.position, "variables": variables, **scores}
        )
    if added := _added_to_demographics(main, results):
        metrics["with_demographics"] = added
    if shuffled := [result for result in results if result.role == "permutation"]:
        metrics["permutation"] = permutation_test(main, shuffled)
    times_selected = main.panels["feature"].value_counts().to_numpy()
    metrics["stability"] = nogueira_stability(times_selected, len(main.scored), len(main.cohort.features.names))
    write_json(folder / "metrics.json", metrics)
    unseen = sum(scored.unseen_batch for scored in main.scored)
    note = f"{unseen} held-out predictions were for a batch not seen in training, and got the pooled transform."
    shared = [scored.shared for scored in main.scored]
    return {
        **write_panel_sizes(folder, main),
        "overlap": main.scores.overlap if main.scores.draws is None else None,
        "bootstrap_widened": main.held_out.crossed,
        "corrected": list(dict.fromkeys(name for scored in main.scored for name in scored.corrected)),
        "audit": audit(cohort, task.audit(), main.scores, constant_of(results).scores, shared, inspection.people),
        "arms": arms,
        "notes": [note] * bool(unseen),
    }


def what_was_done(main: Evaluated) -> pd.DataFrame:
    """`resplits.csv`: each split's selection and fit, with class counts before and after oversampling."""
    rows, classes = [], main.cohort.classes
    for scored in (*main.scored, *(main.final[2:] if main.final else ())):
        row = {
            "split": scored.split,
            "training_rows": scored.training_rows,
            "held_out_rows": len(scored.rows),
        } | scored.steps
        if folds := scored.record.get("oversampling"):
            for when in ("before", "after"):
                row |= {
                    f"{name} {when} oversampling": count for name, count in zip(classes, folds[0][when], strict=True)
                }
            row["plain_smote"] = " ".join(sorted({classes[code] for fold in folds for code in fold["fallback"]}))
            row["epochs"] = np.mean(scored.record["epochs"] or np.nan)
        rows.append(row | {f"searched {name}": str(value) for name, value in scored.record.get("search", {}).items()})
    return pd.DataFrame(rows)


def permutation_test(main: Evaluated, shuffled: Sequence[Evaluated]) -> dict[str, Any]:
    """The share of shuffled runs that score as well as the real one, over the same resplits."""
    aucs = (result.macro_auc_of([result.held_out.probabilities]) for result in shuffled)
    by_resplit = np.array([found.values[MACRO_AUC] for found in aucs])
    resplits, null = by_resplit.shape[1], mean_of_known(by_resplit.T)
    observed = float(mean_of_known(main.scores.values[MACRO_AUC][:resplits]))
    reached = int((null >= observed - 1e-12).sum())
    return {"p": (1 + reached) / (1 + len(null)), "observed": observed, "resplits": resplits, "null": null}


def _write_arm(folder: Path, result: Evaluated, main: Evaluated, simulated: bool) -> dict[str, Any]:
    """Write one of the other arms, and return its metrics."""
    role, metrics = result.role, result.scores.nested()
    if role in ("baseline", "variant", "leaky", "random"):
        metrics["gain"] = nest({name: main.scores.gain(result.scores, name) for name in _GAINS})
    write_json(folder / "metrics.json", {**metrics, "simulated": simulated, "inflated": role == "leaky"})
    return metrics


def _added_to_demographics(main: Evaluated, results: Sequence[Evaluated]) -> dict[str, Any] | None:
    """The macro AUC of the model and the demographics together, and its gain over the demographics alone."""
    alone = next((result for result in results if result.name == "demographic"), None)
    combined = [scored.with_demographics for scored in main.scored if scored.with_demographics is not None]
    if not alone or len(combined) < len(main.scored):
        return None
    scores = main.macro_auc_of(combined)
    return {"auc": scores.estimate(MACRO_AUC), "gain": scores.gain(alone.scores, MACRO_AUC)}


def _calibration(main: Evaluated) -> dict[str, dict[str, float]]:
    held, cohort = main.held_out, main.cohort
    y, weights = cohort.y[held.rows], main.weights[held.rows]
    return {
        class_key(name): calibration_line(y == code, held.probabilities[:, code], weights)
        for code, name in enumerate(cohort.classes)
    }
