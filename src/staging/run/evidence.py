"""Writing what the models leaned on, pooled over resplits, and the final model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.arrays import top
from staging.explain.importance import consistency, partial_dependence
from staging.run.evaluated import Evaluated
from staging.run.saved_model import SavedModel
from staging.run.stages import MOST_EXPLAINED_INPUTS, datamodule
from staging.storage import replacing, write_csv, write_json

_PLOTTED_DEPENDENCES = 6
_LIME_TERMS = 10


def write_evidence(folder: Path, main: Evaluated) -> pd.DataFrame:
    """Write SHAP, LIME and the SFBS curve. Return, by feature, what selection and SHAP made of it."""
    cohort, splits = main.arm.cohort, len(main.arm.splits)
    table = (main.panels()["feature"].value_counts() / splits).rename("selection_frequency").to_frame()
    gain = pd.DataFrame([prepared.gain for prepared in main.prepared]).sum() / splits
    table = table.join(gain.rename("xgboost_gain"), how="outer").join(_write_shap(folder, main), how="outer")
    table = table.fillna({name: 0 for name in table if name != "shap_direction"}).rename_axis("feature")
    table = table.sort_index().sort_values("mean_abs_shap", ascending=False, kind="stable")
    table.insert(0, "symbol", cohort.features.table["symbol"].reindex(table.index).fillna(""))
    write_csv(folder / "explain" / "features.csv", table.reset_index())
    if not any(scored.explained for scored in main.scored):
        cohort.origin.notes.append(f"SHAP and LIME were skipped: the model has over {MOST_EXPLAINED_INPUTS:,} inputs.")
    examples = [
        (found, unit)
        for unit in main.units
        if unit.scored and unit.scored.explained
        for found in unit.scored.explained.lime
    ]
    write_json(
        folder / "explain" / "lime.json",
        [lime_summary(found, unit.prepared.transform.inputs) for found, unit in examples if unit.prepared],
    )
    curves = [
        pd.DataFrame({"split": split.name, "size": np.arange(len(prepared.curve)) + 1, "inner_score": prepared.curve})
        for split, prepared in zip(main.arm.splits, main.prepared, strict=True)
        if prepared.curve is not None
    ]
    if curves:
        write_csv(folder / "explain" / "sfbs_curve.csv", pd.concat(curves))
    return table.drop(columns="symbol")


def lime_summary(found: dict[str, Any], inputs: Sequence[str]) -> dict[str, Any]:
    """A LIME explanation with only its largest contributions, by name."""
    contributions = found["contributions"]
    return {**found, "contributions": {inputs[at]: contributions[at] for at in top(np.abs(contributions), _LIME_TERMS)}}


def write_importance(folder: Path, results: Sequence[Evaluated]) -> pd.DataFrame:
    """Write Gini and permutation importance, and partial dependence, for each model on the main features."""
    by_model = {result.arm.settings.model.name: result for result in reversed(results) if result.arm.inspected}
    tables, curves = [], []
    for model, result in reversed(by_model.items()):
        for measure in result.scored[0].importance:
            by_split = pd.DataFrame([scored.importance.get(measure, {}) for scored in result.scored]).T.fillna(0)
            mean = by_split.mean(axis=1).sort_values(ascending=False, kind="stable")
            columns = {
                "model": model,
                "measure": measure,
                "mean": mean,
                "sd": by_split.std(axis=1)[mean.index],
                "consistency": consistency(by_split),
            }
            tables.append(pd.DataFrame(columns).rename_axis("feature").reset_index())
        if result.scored[0].importance:
            curves += [curve.assign(model=model) for curve in _dependences(result, tables[-1]["feature"].tolist())]
    for name, parts in (("importance", tables), ("partial_dependence", curves)):
        if parts:
            write_csv(folder / "explain" / f"{name}.csv", pd.concat(parts))
    return pd.concat(tables) if tables else pd.DataFrame()


def write_model(folder: Path, main: Evaluated, evidence: pd.DataFrame) -> list[str]:
    """Write the final model and its panel, and return the panel."""
    if not main.final:
        raise RuntimeError("The main arm has no final model.")
    (prepared, classifier), cohort, settings = main.final, main.arm.cohort, main.arm.settings
    transform = prepared.transform
    background = transform.apply(cohort, prepared.rows).mean(axis=0)
    categories = {name: levels for name, levels in cohort.features.levels.items() if name in transform.features}
    model = SavedModel(transform, classifier, list(cohort.classes), background, categories)
    read = cohort.features.table.loc[model.features]
    about = {
        "model": settings.model.name,
        "task": settings.task.model_dump(mode="json"),
        "simulated": cohort.origin.simulated,
        "batch_column": settings.data.batch,
        "removed": list(settings.preprocess.remove),
        "features": read[["symbol", "entrez", "gene"]].to_dict("index"),
    }
    model.save(folder / "model", about)
    if classifier.predictor.stores_rows:
        cohort.origin.notes.append(
            "The saved SVM holds training rows as support vectors. Treat it as participant-level data."
        )
    panel = pd.DataFrame({"feature": list(dict.fromkeys(transform.owners))}).join(
        read[["symbol", "entrez"]], on="feature"
    )
    write_csv(
        folder / "panel.csv",
        panel.join(evidence["selection_frequency"], on="feature").fillna({"selection_frequency": 0}),
    )
    return list(panel["feature"])


def _write_shap(folder: Path, main: Evaluated) -> pd.DataFrame:
    """Write every held-out SHAP value. Return their mean size, over all resplits, and their direction."""
    classes, columns = main.arm.cohort.classes, [f"shap_{name}" for name in main.arm.cohort.classes]
    every, summaries = [], []
    for split, prepared, scored in zip(main.arm.splits, main.prepared, main.scored, strict=True):
        if not scored.explained or scored.explained.shap is None or not len(x := scored.explained.x):
            continue
        shap, transform = scored.explained.shap, prepared.transform
        names = {
            "resplit": split.repeat,
            "sample_id": np.repeat(scored.explained.sample_ids, x.shape[1]),
            "input": np.tile(transform.inputs, len(x)),
        }
        every.append(
            pd.DataFrame(
                {**names, "value": x.ravel(), **dict(zip(columns, shap.reshape(-1, len(classes)).T, strict=True))}
            )
        )
        # Inputs are centred on the training rows, so this also serves a fold of one or two people.
        toward_last = ((x - scored.explained.background.mean(axis=0)) * (shap[..., -1] - shap[..., 0])).sum(axis=0)
        sizes = pd.DataFrame(np.abs(shap).sum(axis=0), transform.owners, columns)
        summaries.append(
            sizes.assign(shap_direction=np.where(np.equal(transform.inputs, transform.owners), toward_last, np.nan))
        )
    if not every:
        return pd.DataFrame(columns=["mean_abs_shap", "shap_direction"], dtype=float)
    with replacing(folder / "explain" / "shap.parquet") as partial:
        pd.concat(every, ignore_index=True).to_parquet(partial)
    totals = pd.concat(summaries).groupby(level=0).sum(min_count=1)
    sizes = (totals[columns] / sum(len(s.explained.x) for s in main.scored if s.explained)).add_prefix("mean_abs_")
    direction = np.sign(totals["shap_direction"]) if main.arm.cohort.ordered else np.nan
    return pd.DataFrame({"mean_abs_shap": sizes.mean(axis=1), "shap_direction": direction}).join(sizes)


def _dependences(result: Evaluated, ranked: list[str]) -> list[pd.DataFrame]:
    """Curves of the final model for its most important numeric features, in their own units."""
    if not result.final:
        return []
    (prepared, classifier), curves = result.final, []
    transform, x = prepared.transform, datamodule(result.arm, result.units[-1]).training().x
    for name in [name for name in ranked if name in transform.inputs][:_PLOTTED_DEPENDENCES]:
        column = transform.inputs.index(name)
        values = x[:, column]
        low, high = values.mean() + np.array([-2, 2]) * values.std()
        grid = np.unique(values) if transform.discrete[column] else np.linspace(low, high, 15)
        inside = (grid >= values.min()) & (grid <= values.max())
        shown = grid = grid[inside]
        if name in transform.features:
            at = transform.features.index(name)
            shown = grid * transform.spread[at] + transform.shift[at] + transform.effects[0, at]
        means = pd.DataFrame(
            partial_dependence(classifier, x, column, grid), columns=result.arm.cohort.classes
        ).add_prefix("p_")
        curves.append(means.assign(feature=name, value=shown))
    return curves
