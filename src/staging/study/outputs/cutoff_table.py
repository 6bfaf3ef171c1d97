"""Writing `cutoffs.csv`: the final model's cutoffs, and how those of each split did on its held-out people."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.core.cutoffs import zones
from staging.core.storage import write_csv
from staging.evaluation.metrics import Name, class_key
from staging.run.evaluated import Evaluated

_MARKER_GRID = 4001


def write_cutoffs(folder: Path, main: Evaluated, prevalences: Mapping[str, float]) -> None:
    """Predictive values are at a stated prevalence, or else at the cohort's own."""
    final = (main.final[2] if main.final else main.scored[0]).cutoffs
    cohort, rows = main.cohort, []
    probabilities = np.concatenate(
        [one.probabilities if one.as_trained is None else one.as_trained for one in main.scored]
    )
    for code in cohort.positive_classes:
        name = cohort.classes[code]
        prevalence = prevalences.get(name, float(np.average(cohort.y == code, weights=main.weights)))
        for rule, cutoffs in final.items():
            used = main.by_row([scored.cutoffs[rule][code] for scored in main.scored])
            zone = zones(probabilities[:, code], *used.T)
            learnt = dict(zip(("lower", "upper"), cutoffs[code], strict=True))
            held_out = _performance(main, code, zone, prevalence)
            rows.append({"rule": rule, "class": name, **held_out, **learnt, **_in_own_units(main, code, learnt)})
    if rows:
        write_csv(folder / "cutoffs.csv", pd.DataFrame(rows))


def _performance(main: Evaluated, code: int, zone: Array, prevalence: float) -> dict[str, float]:
    """Sensitivity is the share of cases not called negative, and specificity that of the others not called positive."""
    key, cells = class_key(main.cohort.classes[code]), np.eye(3)[zone]

    def measure(at: Array, y: Array, weightings: Array) -> dict[Name, Array]:
        with np.errstate(invalid="ignore", divide="ignore"):
            counts = [(weightings * side) @ cells[at] for side in (y == code, y != code)]
            cases, others = (count / count.sum(axis=1, keepdims=True) for count in counts)
            true_share = prevalence * cases / (prevalence * cases + (1 - prevalence) * others)
        return {
            ("sensitivity", key): 1 - cases[:, 0],
            ("specificity", key): 1 - others[:, 2],
            ("intermediate", key): weightings @ cells[at, 1] / weightings.sum(axis=1),
            ("ppv", key): true_share[:, 2],
            ("npv", key): 1 - true_share[:, 0],
        }

    scores, found = main.measured(measure), dict[str, float]()
    for name in scores.values:
        estimate = scores.estimate(name)
        if name[0] == "intermediate" and not cells[:, 1].any():
            estimate["high"] = 0.0
        found |= {name[0]: estimate["mean"], f"{name[0]}_low": estimate["low"], f"{name[0]}_high": estimate["high"]}
    return found | {"prevalence": prevalence}


def _in_own_units(main: Evaluated, code: int, cutoffs: Mapping[str, float]) -> dict[str, Any]:
    """For a model of one numeric feature: the values at which it crosses each cutoff, if it does so once."""
    if not main.final:
        return {}
    (prepared, classifier, _), found = main.final, dict[str, Any]()
    transform = prepared.transform
    if len(transform.features) > 1 or not transform.numeric.all():
        return {}
    x = transform.apply(main.cohort, prepared.rows)
    grid = np.linspace(x.min() - 0.01, x.max() + 0.01, _MARKER_GRID)
    probability = classifier.probabilities(grid[:, None])[:, code]
    for side, cutoff in cutoffs.items():
        if len(crossings := np.flatnonzero(np.diff(probability >= cutoff))) == 1:
            pair = crossings[0] + np.argsort(probability[crossings[0] : crossings[0] + 2])
            value = transform.in_own_units(0, np.asarray(np.interp(cutoff, probability[pair], grid[pair])))
            found |= {f"{side}_value": float(value), "positive_side": "above" if pair[1] > pair[0] else "below"}
    return {"marker": transform.features[0], **found}
