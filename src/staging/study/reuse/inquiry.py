"""Questions put to finished runs, answered without retraining."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import staging.run.saved_model  # noqa: F401  (so that stored classes can be loaded)
from staging.core import storage
from staging.core.arrays import derive_seed
from staging.core.errors import InputError, suggest
from staging.data.cohort import Cohort, Features, Origin
from staging.evaluation.intervals import HeldOut, Scores, score
from staging.explain.attributions import for_row, main_part, shap_values
from staging.explain.local import lime_explanation
from staging.run.folder import Run
from staging.run.results import Explained


def explain_sample(run: Run, sample: str, label: str | None = None) -> dict[str, Any]:
    """SHAP and LIME for one sample, from the first model that held it out, or else from the final model."""
    if sample not in (ids := run.table("cohort")["sample_id"].tolist()):
        excluded = dict(run.table("excluded").to_numpy())
        why = f"It was excluded: {excluded[sample]}." if sample in excluded else suggest(sample, ids)
        raise InputError(f"The run has no sample '{sample}'. {why}")
    if label is not None and label not in run.classes:
        raise InputError(f"The run has no class '{label}'. {suggest(label, run.classes)}")
    folder, explained = _split_with(run, sample)
    classifier, prepared = (storage.load(folder / f"{stage}.npz")["value"] for stage in ("fit", "prepare"))
    position = explained.sample_ids.index(sample)
    kept, part, _ = main_part(classifier, np.zeros((1, len(prepared.transform.inputs))))
    classifier, inputs = for_row(part, explained.others, position), prepared.transform.keep(kept).inputs
    row, seed = explained.x[position], derive_seed(run.settings.seed, "resplit", folder.name)
    probabilities = classifier.probabilities(row[None])
    predicted = int(classifier.decide(probabilities)[0])
    code = predicted if label is None else run.classes.index(label)
    shap = shap_values(classifier, row[None], explained.background, seed)[0, :, code]
    lime = lime_explanation(classifier, row, code, explained.background, shap, derive_seed(seed, "lime"))
    table = pd.DataFrame({"feature": inputs, "scaled_value": row, "shap": shap, "lime": lime["contributions"]})
    named = pd.concat([run.table("explain/features"), run.optional_table("panel")]).drop_duplicates("feature")
    table.insert(1, "symbol", table["feature"].map(named.set_index("feature")["symbol"]))
    return {
        "sample_id": sample,
        "model": folder.name,
        "held_out": folder.name != "final",
        "predicted": run.classes[predicted],
        "class": run.classes[code],
        "probabilities": dict(zip(run.classes, probabilities[0].tolist(), strict=True)),
        "units": classifier.predictor.units,
        "local_fit": lime["local_fit"],
        "agreement": lime["agreement"],
        "contributions": table.sort_values("shap", key=abs, ascending=False, kind="stable").reset_index(drop=True),
    }


def compare_runs(first: Run, second: Run) -> pd.DataFrame:
    """Each metric of two runs, and the paired difference, first minus second. They must share their splits."""
    if _held_out_rows(first) != _held_out_rows(second) or first.classes != second.classes:
        raise InputError(
            "The runs do not have the same people, labels and splits. Train both with the same data, seed, "
            "resplits and split options."
        )
    ours, theirs = _scores(first, first), _scores(second, first)
    rows = []
    for name in (name for name in ours.values if name[0] != "confusion"):
        gain = ours.gain(theirs, name)
        means = {"first": ours.estimate(name)["mean"], "second": theirs.estimate(name)["mean"]}
        rows.append({"metric": " ".join(name), **means, "difference": gain.pop("mean"), **gain})
    return pd.DataFrame(rows)


def _split_with(run: Run, sample: str) -> tuple[Path, Explained]:
    """The first split that stored a sample's inputs. The final model's folder sorts last."""
    for path in sorted((run.path / "resplits").glob("*/score.npz")):
        explained = storage.load(path)["value"].explained
        if explained and sample in explained.sample_ids:
            return path.parent, explained
    raise InputError(
        f"The run stores no model inputs for '{sample}'. Score it with 'staging predict' for its contributions."
    )


def _held_out_rows(run: Run) -> list[list[str]]:
    table = run.predictions.dropna(subset="label").filter(["resplit", "sample_id", "label", "fold"])
    return sorted(table.map(str).to_numpy().tolist())


def _scores(run: Run, reference: Run) -> Scores:
    people = reference.table("cohort").dropna(subset="label").set_index("sample_id")
    cohort = Cohort(
        Features.from_columns(people[[]]),
        people.filter(["subject_id", "label", "person", "split_group"]),
        Origin(""),
        run.classes,
    )
    table = run.predictions.dropna(subset="label")
    held = HeldOut(
        table["resplit"].to_numpy(),
        people.index.get_indexer(table["sample_id"]),
        table[[f"p_{name}" for name in run.classes]].to_numpy(),
        pd.Index(run.classes).get_indexer(table["predicted"]),
        crossed="fold" in table or table["resplit"].nunique() > 1,
        cohorts=table["cohort"].to_numpy(str) if "cohort" in table else None,
    )
    weights = reference.weights[people.index].to_numpy()
    return score(held, cohort, weights, reference.record["overlap"], reference.settings.seed)
