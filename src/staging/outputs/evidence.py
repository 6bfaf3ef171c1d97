"""Writing what selection, SHAP and LIME made of each feature, pooled over resplits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.arrays import top
from staging.run.evaluated import Evaluated
from staging.run.results import MOST_EXPLAINED_INPUTS
from staging.storage import replacing, write_csv, write_json

_LIME_TERMS = 10


def write_evidence(folder: Path, main: Evaluated) -> pd.DataFrame:
    """Write SHAP, LIME and the SFBS curve. Return the evidence by feature."""
    cohort, splits, folder = main.arm.cohort, len(main.arm.splits), folder / "explain"
    table = (main.panels["feature"].value_counts() / splits).rename("selection_frequency").to_frame()
    gain = pd.DataFrame([prepared.gain for prepared in main.prepared]).sum() / splits
    table = table.join(gain.rename("xgboost_gain"), how="outer").join(_write_shap(folder, main), how="outer")
    table = table.fillna({name: 0 for name in table if name != "shap_direction"}).rename_axis("feature")
    table = table.sort_index().sort_values("mean_abs_shap", ascending=False, kind="stable")
    symbols = cohort.features.table["symbol"].reindex(table.index).fillna("")
    write_csv(folder / "features.csv", symbols.to_frame().join(table).reset_index())
    if not any(scored.explained for scored in main.scored):
        cohort.origin.notes.append(f"SHAP and LIME were skipped: the model has over {MOST_EXPLAINED_INPUTS:,} inputs.")
    examples, curves = [], []
    for split, prepared, scored in zip(main.arm.splits, main.prepared, main.scored, strict=True):
        if scored.explained:
            examples += [_largest_terms(found, prepared.transform.inputs) for found in scored.explained.lime]
        if prepared.curve is not None:
            sizes = np.arange(len(prepared.curve)) + 1
            curves.append(pd.DataFrame({"split": split.name, "size": sizes, "inner_score": prepared.curve}))
    write_json(folder / "lime.json", examples)
    if curves:
        write_csv(folder / "sfbs_curve.csv", pd.concat(curves))
    return table


def _largest_terms(lime: dict[str, Any], inputs: Sequence[str]) -> dict[str, Any]:
    contributions = lime["contributions"]
    return {**lime, "contributions": {inputs[at]: contributions[at] for at in top(np.abs(contributions), _LIME_TERMS)}}


def _write_shap(folder: Path, main: Evaluated) -> pd.DataFrame:
    """Write every held-out SHAP value. Return their mean size, over all resplits, and their direction."""
    columns = [f"shap_{name}" for name in main.arm.cohort.classes]
    every, summaries, rows = [], [], 0
    for split, prepared, scored in zip(main.arm.splits, main.prepared, main.scored, strict=True):
        explained, transform = scored.explained, prepared.transform
        if not explained or explained.shap is None or not len(explained.x):
            continue
        x, shap = explained.x, explained.shap
        long = {
            "resplit": split.repeat,
            "sample_id": np.array(explained.sample_ids, dtype=object).repeat(x.shape[1]),
            "input": np.tile(np.array(transform.inputs, dtype=object), len(x)),
            "value": x.ravel(),
            **dict(zip(columns, shap.reshape(-1, len(columns)).T, strict=True)),
        }
        every.append(pd.DataFrame(long))
        # Inputs are centred on the training rows, so this also serves a fold of one or two people.
        toward_last = ((x - explained.background.mean(axis=0)) * (shap[..., -1] - shap[..., 0])).sum(axis=0)
        is_number = np.equal(transform.inputs, transform.owners)
        sizes = pd.DataFrame(np.abs(shap).sum(axis=0), transform.owners, columns)
        summaries.append(sizes.assign(direction=np.where(is_number, toward_last, np.nan)))
        rows += len(x)
    if not every:
        return pd.DataFrame(columns=["mean_abs_shap", "shap_direction"], dtype=float)
    with replacing(folder / "shap.parquet") as partial:
        pd.concat(every, ignore_index=True).to_parquet(partial)
    totals = pd.concat(summaries).groupby(level=0).sum(min_count=1)
    sizes = (totals[columns] / rows).add_prefix("mean_abs_")
    direction = np.sign(totals["direction"]) if main.arm.cohort.ordered else np.nan
    return pd.DataFrame({"mean_abs_shap": sizes.mean(axis=1), "shap_direction": direction}).join(sizes)
