"""Writing each model's Gini and permutation importance, its partial dependence, and the loadings of components."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.storage import write_csv
from staging.data.preprocess.transform import Transform
from staging.explain.importance import consistency
from staging.run.evaluated import Evaluated
from staging.run.results import MOST_PERMUTED_INPUTS
from staging.study.outputs import Entries

_PLOTTED_DEPENDENCES = 6


def importance_table(results: Sequence[Evaluated]) -> pd.DataFrame:
    """Each measure of importance, for each model on the main features."""
    tables = [
        _over_splits(result, measure)
        for result in _by_model(results).values()
        for measure in dict.fromkeys(name for scored in result.scored for name in scored.importance)
    ]
    return pd.concat(tables) if tables else pd.DataFrame()


def write_importance(folder: Path, results: Sequence[Evaluated], importance: pd.DataFrame) -> Entries:
    """Write the importances, and the final models' partial dependence on their most important features."""
    if len(importance):
        write_csv(folder / "explain" / "importance.csv", importance)
        if curves := [curve for result in _by_model(results).values() for curve in _dependences(result, importance)]:
            write_csv(folder / "explain" / "partial_dependence.csv", pd.concat(curves))
    main = results[0]
    if main.final and len(loadings := _loadings(main.final[0].transform)):
        write_csv(folder / "explain" / "loadings.csv", loadings)
    skipped = main.cohort.features.markers and any(
        "permutation" not in one.importance for one in main.scored if (main.cohort.y[one.rows] >= 0).any()
    )
    return {
        "notes": [f"Permutation importance was skipped where the model has over {MOST_PERMUTED_INPUTS} inputs."]
        * bool(skipped)
    }


def _loadings(transform: Transform) -> pd.DataFrame:
    """The unit-length weights of the scaled markers in each principal component, largest first."""
    if transform.projection is None:
        return pd.DataFrame()
    rows = [
        (name, transform.features[at], weights[at] / np.linalg.norm(weights))
        for name, weights in zip(transform.input_features, transform.projection.T, strict=True)
        if name not in transform.features
        for at in np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]
    ]
    return pd.DataFrame(rows, columns=["component", "feature", "loading"])


def _by_model(results: Sequence[Evaluated]) -> dict[str, Evaluated]:
    found: dict[str, Evaluated] = {}
    for result in filter(lambda result: result.final, results):
        found.setdefault(result.model, result)
    return found


def _over_splits(result: Evaluated, measure: str) -> pd.DataFrame:
    """A feature that a split did not select counts as zero there. A split that measured nothing does not count."""
    measured = [scored.importance[measure] for scored in result.scored if measure in scored.importance]
    by_split = pd.DataFrame(measured).T.fillna(0)
    columns = {
        "model": result.model,
        "measure": measure,
        "mean": by_split.mean(axis=1),
        "sd": by_split.std(axis=1),
        "consistency": consistency(by_split),
    }
    return pd.DataFrame(columns).sort_values("mean", ascending=False, kind="stable").reset_index(names="feature")


def _dependences(result: Evaluated, importance: pd.DataFrame) -> Iterator[pd.DataFrame]:
    curves, own = result.final[2].dependence if result.final else {}, importance[importance["model"] == result.model]
    ranked = own.loc[own["measure"] == own["measure"].max(), "feature"]
    for name in ranked[ranked.isin(list(curves))].head(_PLOTTED_DEPENDENCES):
        means = pd.DataFrame(curves[name][:, 1:], columns=result.cohort.classes).add_prefix("p_")
        yield means.assign(feature=name, value=curves[name][:, 0], model=result.model)
