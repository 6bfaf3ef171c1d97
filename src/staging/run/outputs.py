"""Writing a run's people, predictions, metrics and audit."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.cohort import Cohort
from staging.cohort.markers import among
from staging.cohort.roles import USUAL_NAMES
from staging.evaluation.audit import audit, cohort_table, subgroup_scores
from staging.evaluation.checks import Finding
from staging.evaluation.curves import calibration_line
from staging.evaluation.intervals import nest
from staging.evaluation.metrics import MACRO_AUC
from staging.evaluation.statistics import nogueira_stability
from staging.models.bayesian_network import BayesianNetwork
from staging.run.evaluated import Evaluated
from staging.storage import write_csv, write_json, write_text
from staging.tasks.conversion import CENSORED

_MOST_TABULATED_MARKERS = 40
_GAINS = (MACRO_AUC, ("pr_auc", "macro"), ("balanced_accuracy",), ("accuracy",), ("f1_macro",), ("brier",))


def write_results(
    folder: Path, cohort: Cohort, findings: Sequence[Finding], results: Sequence[Evaluated]
) -> dict[str, Any]:
    """Write the files that every run has, and return its entries for `run.json`. The main arm comes first."""
    main, origin = results[0], cohort.origin
    settings = main.arm.settings
    _write_people(folder, cohort, main)
    write_csv(folder / "predictions.csv", main.predictions())
    write_csv(folder / "panels.csv", main.panels())
    write_csv(folder / "resplits.csv", _resplits(main))
    write_csv(folder / "subgroups.csv", subgroup_scores(main.held_out, cohort, main.weights, settings.seed))
    metrics = {
        **main.scores.nested(),
        "calibration": _calibration(main),
        "simulated": origin.simulated,
        "baselines": {},
    }
    arms = []
    for other in (result for result in results[1:] if result.arm.role != "permutation"):
        arm, own = other.arm, other.scores.nested()
        if arm.role in ("baseline", "variant", "leaky", "random"):
            own["gain"] = nest({name: main.scores.gain(other.scores, name) for name in _GAINS})
        if arm.role in ("baseline", "variant"):
            metrics.setdefault(f"{arm.role}s", {})[arm.name] = own
        write_json(
            folder / "arms" / arm.name / "metrics.json",
            {**own, "simulated": origin.simulated, "inflated": arm.role == "leaky"},
        )
        write_csv(folder / "arms" / arm.name / "predictions.csv", other.predictions())
        if other.prepared and arm.role != "size":
            write_csv(folder / "arms" / arm.name / "panels.csv", other.panels())
        gain = own.get("gain", {}).get("auc", {}).get("macro")
        variables = arm.cohort.features.names.tolist() if arm.name in ("demographic", "technical") else []
        about = {"name": arm.name, "role": arm.role, "value": arm.value, "variables": variables}
        arms.append({**about, "auc": own["auc"]["macro"], "gain": gain})
    if shuffled := [result for result in results if result.arm.role == "permutation"]:
        metrics["permutation"] = permutation_test(main, shuffled)
    if main.prepared:
        times = main.panels()["feature"].value_counts().to_numpy()
        metrics["stability"] = nogueira_stability(times, len(main.prepared), len(main.arm.cohort.features.names))
    write_json(folder / "metrics.json", metrics)
    if origin.simulated:
        write_text(
            folder / "SIMULATED.txt", "Every file here comes from simulated data. No person, gene or result is real.\n"
        )

    constant = next(result for result in results if result.arm.name == "constant")
    if unseen := sum(scored.unseen_batch for scored in main.scored):
        origin.notes.append(
            f"{unseen} held-out predictions were for a batch not seen in training, and got the pooled transform."
        )
    features = main.arm.cohort.features
    return {
        "source": origin.name,
        "simulated": origin.simulated,
        "classes": list(cohort.classes),
        "ordered": cohort.ordered,
        "overlap": main.scores.overlap if main.scores.draws is None else None,
        "samples": dict(
            zip(cohort.classes, np.bincount(cohort.y[cohort.labelled], minlength=len(cohort.classes)), strict=True)
        ),
        "people": len(cohort.one_row_each),
        "censored": int((cohort.y < 0).sum()),
        "features": {"genes": features.gene_count, "markers": len(features.names) - features.gene_count},
        "batch_corrected": bool(main.prepared and main.prepared[0].transform.nuisance.shares.get("batch")),
        "lasso_on_score": "score" in cohort.samples,
        "checksums": origin.checksums,
        "notes": list(dict.fromkeys(origin.notes)),
        "checks": [asdict(finding) for finding in findings],
        "audit": audit(cohort, settings.task, main.scores, constant.scores, [scored.shared for scored in main.scored]),
        "arms": arms,
    }


def _write_people(folder: Path, cohort: Cohort, main: Evaluated) -> None:
    samples = cohort.samples.drop(columns=["person", "free", "score"], errors="ignore").rename_axis("sample_id")
    samples = samples[["subject_id", "label", *samples.columns.drop(["subject_id", "label"])]]
    if "time" in samples:
        samples["weight"] = main.weights
    if cohort.origin.simulated:
        samples["simulated"] = True
    left_out = (cohort.y < 0) & (main.arm.settings.model.name != "cox")
    write_csv(folder / "cohort.csv", samples[~left_out].reset_index())
    excluded = cohort.excluded | dict.fromkeys(samples.index[left_out], CENSORED)
    write_csv(folder / "excluded.csv", pd.DataFrame(sorted(excluded.items()), columns=["sample_id", "reason"]))
    features = main.arm.cohort.features
    markers = features.names[features.gene_count :].tolist()
    described = among(markers, [name for role in cohort.known(*USUAL_NAMES) for name in USUAL_NAMES[role]])
    markers = [name for name in markers if name not in described] if len(markers) <= _MOST_TABULATED_MARKERS else []
    write_csv(folder / "cohort_table.csv", cohort_table(cohort.with_features(features), markers))


def _resplits(main: Evaluated) -> pd.DataFrame:
    """What each split's selection and fit did, with class counts before and after oversampling."""
    classes, rows = main.arm.cohort.classes, []
    for unit in main.units:
        row: dict[str, Any] = {
            "split": unit.split.name,
            "training_rows": len(unit.prepared.rows if unit.prepared else unit.split.train),
            "held_out_rows": len(unit.split.test),
        }
        if unit.prepared:
            row |= {f"after {step}": count for step, count in unit.prepared.survivors.items()}
            row |= {"panel": len(set(unit.prepared.transform.owners)), "penalty": unit.prepared.penalty}
        if unit.classifier and isinstance(network := unit.classifier.predictor, BayesianNetwork):
            row["after connecting"] = len(network.nodes) - 1
        record = unit.classifier.record if unit.classifier else {}
        if folds := record.get("oversampling"):
            for when in ("before", "after"):
                row |= {
                    f"{name} {when} oversampling": count for name, count in zip(classes, folds[0][when], strict=True)
                }
            row["plain_smote"] = " ".join(sorted({classes[code] for fold in folds for code in fold["fallback"]}))
            row["epochs"] = np.mean(record["epochs"])
        rows.append(row | {f"searched {name}": str(value) for name, value in record.get("search", {}).items()})
    return pd.DataFrame(rows)


def _calibration(main: Evaluated) -> dict[str, dict[str, float]]:
    held, cohort = main.held_out, main.arm.cohort
    y, weights = cohort.y[held.rows], main.weights[held.rows]
    return {
        name: calibration_line(y == code, held.probabilities[:, code], weights)
        for code, name in enumerate(cohort.classes)
    }


def permutation_test(main: Evaluated, shuffled: Sequence[Evaluated]) -> dict[str, Any]:
    """The share of shuffled runs that score as well as the real one, over the same resplits."""
    null = np.array([result.scores.values[MACRO_AUC] for result in shuffled])
    observed = main.scores.values[MACRO_AUC][: null.shape[1]].mean()
    reached = int((null.mean(axis=1) >= observed - 1e-12).sum())
    return {
        "p": (1 + reached) / (1 + len(null)),
        "observed": observed,
        "resplits": null.shape[1],
        "null": null.mean(axis=1),
    }
