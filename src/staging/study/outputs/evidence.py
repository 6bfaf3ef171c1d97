"""Writing what selection, SHAP and LIME made of each feature, pooled over resplits."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array, top
from staging.core.storage import replacing, write_csv, write_json
from staging.run.evaluated import Evaluated
from staging.run.results import MOST_EXPLAINED_INPUTS, Explained
from staging.study.outputs import Entries

_LIME_TERMS = 10


def feature_evidence(main: Evaluated) -> pd.DataFrame:
    """Each feature's selection frequency, gain and SHAP size, the most relied on first."""
    splits = len(main.scored)
    table = (main.panels["feature"].value_counts() / splits).rename("selection_frequency").to_frame()
    gain = pd.DataFrame([scored.gain for scored in main.scored]).sum() / splits
    table = table.join(gain.rename("xgboost_gain"), how="outer").join(_shap_summary(main), how="outer")
    table = table.fillna({name: 0 for name in table if name != "shap_direction"}).rename_axis("feature")
    return table.sort_index().sort_values("mean_abs_shap", ascending=False, kind="stable")


def write_evidence(folder: Path, main: Evaluated, evidence: pd.DataFrame) -> Entries:
    """Write SHAP, LIME and the SFBS curve."""
    folder, symbols = folder / "explain", main.cohort.features.table["symbol"].reindex(evidence.index).fillna("")
    write_csv(folder / "features.csv", symbols.to_frame().join(evidence).reset_index())
    _write_shap(folder, main)
    explained = [scored.explained for scored in main.scored if scored.explained]
    write_json(folder / "lime.json", [_largest_terms(found, one.inputs) for one in explained for found in one.lime])
    curves = [
        pd.DataFrame({"split": scored.split, "size": np.arange(len(scored.curve)) + 1, "inner_score": scored.curve})
        for scored in main.scored
        if scored.curve is not None
    ]
    if curves:
        write_csv(folder / "sfbs_curve.csv", pd.concat(curves))
    return {
        "notes": [f"SHAP and LIME were skipped: the model has over {MOST_EXPLAINED_INPUTS:,} inputs."] * (not explained)
    }


def _largest_terms(lime: dict[str, Any], inputs: Sequence[str]) -> dict[str, Any]:
    contributions = lime["contributions"]
    return {**lime, "contributions": {inputs[at]: contributions[at] for at in top(np.abs(contributions), _LIME_TERMS)}}


def _with_shap(main: Evaluated) -> Iterator[tuple[int, Explained, Array]]:
    for scored in main.scored:
        if (explained := scored.explained) and explained.shap is not None and len(explained.x):
            yield scored.repeat, explained, explained.shap


def _write_shap(folder: Path, main: Evaluated) -> None:
    """Every held-out SHAP value."""
    columns = [f"shap_{name}" for name in main.cohort.classes]
    parts = [
        {
            "resplit": repeat,
            "sample_id": np.array(explained.sample_ids, dtype=object).repeat(len(explained.inputs)),
            "input": np.tile(np.array(explained.inputs, dtype=object), len(shap)),
            "value": explained.x.ravel(),
            **dict(zip(columns, shap.reshape(-1, len(columns)).T, strict=True)),
        }
        for repeat, explained, shap in _with_shap(main)
    ]
    if parts:
        with replacing(folder / "shap.parquet") as partial:
            pd.concat(map(pd.DataFrame, parts), ignore_index=True).to_parquet(partial)


def _shap_summary(main: Evaluated) -> pd.DataFrame:
    """The mean size of each feature's SHAP values, over all resplits, and their direction."""
    columns = [f"mean_abs_shap_{name}" for name in main.cohort.classes]
    summaries, rows = [], 0
    for _, explained, shap in _with_shap(main):
        # Inputs are centred on the training rows, so this also serves a fold of one or two people.
        toward_last = ((explained.x - explained.background.mean(axis=0)) * (shap[..., -1] - shap[..., 0])).sum(axis=0)
        is_number = np.equal(explained.inputs, explained.input_features)
        sizes = pd.DataFrame(np.abs(shap).sum(axis=0), explained.input_features, columns)
        summaries.append(sizes.assign(direction=np.where(is_number, toward_last, np.nan)))
        rows += len(shap)
    if not summaries:
        return pd.DataFrame(columns=["mean_abs_shap", "shap_direction"], dtype=float)
    totals = pd.concat(summaries).groupby(level=0).sum(min_count=1)
    sizes, direction = totals[columns] / rows, np.sign(totals["direction"]) if main.cohort.ordered else np.nan
    return pd.DataFrame({"mean_abs_shap": sizes.mean(axis=1), "shap_direction": direction}).join(sizes)
