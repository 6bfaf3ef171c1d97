"""Writing each model's Gini and permutation importance, and its partial dependence."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from staging.explain.importance import consistency, partial_dependence
from staging.run.evaluated import Evaluated
from staging.run.results import MOST_PERMUTED_INPUTS
from staging.run.stages import datamodule
from staging.storage import write_csv

_PLOTTED_DEPENDENCES = 6
_GRID_POINTS = 15


def write_importance(folder: Path, results: Sequence[Evaluated]) -> pd.DataFrame:
    """Write both files for each model on the main features, and return the importances."""
    by_model: dict[str, Evaluated] = {}
    for result in results:
        if result.arm.inspected:
            by_model.setdefault(result.arm.settings.model.name, result)
    tables, curves = [], []
    for model, result in by_model.items():
        if measures := list(dict.fromkeys(name for scored in result.scored for name in scored.importance)):
            tables += [_over_splits(result, measure) for measure in measures]
            curves += [curve.assign(model=model) for curve in _dependences(result, tables[-1]["feature"].tolist())]
    for name, parts in (("importance", tables), ("partial_dependence", curves)):
        if parts:
            write_csv(folder / "explain" / f"{name}.csv", pd.concat(parts))
    main = results[0]
    widest = max(len(prepared.transform.inputs) for prepared in main.prepared)
    if main.arm.settings.modality.clinical and widest > MOST_PERMUTED_INPUTS:
        main.arm.cohort.origin.notes.append(
            f"Permutation importance was skipped where the model has over {MOST_PERMUTED_INPUTS} inputs."
        )
    return pd.concat(tables) if tables else pd.DataFrame()


def _over_splits(result: Evaluated, measure: str) -> pd.DataFrame:
    """A feature that a split did not select counts as zero there. A split that measured nothing does not count."""
    measured = [scored.importance[measure] for scored in result.scored if measure in scored.importance]
    by_split = pd.DataFrame(measured).T.fillna(0)
    columns = {
        "model": result.arm.settings.model.name,
        "measure": measure,
        "mean": by_split.mean(axis=1),
        "sd": by_split.std(axis=1),
        "consistency": consistency(by_split),
    }
    return pd.DataFrame(columns).sort_values("mean", ascending=False, kind="stable").reset_index(names="feature")


def _dependences(result: Evaluated, ranked: list[str]) -> Iterator[pd.DataFrame]:
    """Curves of the final model for its most important numeric features, in their own units."""
    (prepared, classifier), classes = result.final, result.arm.cohort.classes
    transform, x = prepared.transform, datamodule(result.arm, result.units[-1]).training().x
    for name in [name for name in ranked if name in transform.inputs][:_PLOTTED_DEPENDENCES]:
        column = transform.inputs.index(name)
        values = x[:, column]
        low, high = values.mean() + np.array([-2, 2]) * values.std()
        grid = np.unique(values) if transform.discrete[column] else np.linspace(low, high, _GRID_POINTS)
        shown = grid = grid[(grid >= values.min()) & (grid <= values.max())]
        if name in transform.features:
            at = transform.features.index(name)
            shown = grid * transform.spread[at] + transform.shift[at] + transform.effects[0, at]
        means = pd.DataFrame(partial_dependence(classifier, x, column, grid), columns=classes)
        yield means.add_prefix("p_").assign(feature=name, value=shown)
