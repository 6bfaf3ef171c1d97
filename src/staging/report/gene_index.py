"""Every measured probe, packed so that the page can search, list and draw them."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.genes.lists import CATEGORIES
from staging.genes.overview import PERCENTILES
from staging.report.aggregates import Aggregates
from staging.report.canvas import colours
from staging.run.folder import Run

_HEADINGS = {
    "symbol": "Gene",
    "feature": "Probe",
    "category": "Category",
    "log2_fold_change": "log2 fold change",
    "log2_fold_change_low": "95% low",
    "log2_fold_change_high": "95% high",
    "effect": "Effect (SD)",
    "q": "q",
    "q_cell_adjusted": "q, cells adjusted",
    "selection_frequency": "Share of splits",
    "mean_abs_shap": "Mean |SHAP|",
    "model": "Model",
    "reason": "Not listed because",
}
_MISSING_CODE = 255


def probes_of(run: Run) -> pd.DataFrame:
    """Every probe's `symbol`, `category`, `p` and `q`, whether it is `listed`, and what the run kept of its values."""
    if not run.record["genes"]:
        return pd.DataFrame()
    if len(probes := run.optional_table("genes/distributions")):
        return probes
    probes = run.table("genes/all_probes").fillna({"symbol": ""})  # a run that stored no distributions
    category = probes["feature"].map(run.table("genes/ranked").set_index("feature")["category"]).fillna("unsupported")
    return probes.assign(category=category, listed=category.isin(CATEGORIES))


def change_column(probes: pd.DataFrame) -> str | None:
    """The column that says how far each probe differs. Runs of format 1 have no fold changes."""
    return next((name for name in ("log2_fold_change", "effect") if name in probes), None)


def strength(p: Any) -> Array:
    """Minus log10 of some p values, of which any too small to hold counts as 1e-300."""
    return -np.log10(np.maximum(np.asarray(p, dtype=float), 1e-300))


def spreads(run: Run, probes: pd.DataFrame) -> Array:
    """Five points of each probe in each class: percentiles or, from aggregates, the mean and one SD either side."""
    if has_percentiles(probes):
        names = [f"p{percent}_{name}" for name in run.classes for percent in PERCENTILES]
        return probes.reindex(columns=names).to_numpy(np.float32).reshape(len(probes), len(run.classes), -1)
    mean, sd = (
        probes.reindex(columns=[f"{part}_{name}" for name in run.classes]).to_numpy(np.float32)
        for part in ("mean", "sd")
    )
    return np.stack([mean - sd, mean * np.nan, mean, mean * np.nan, mean + sd], axis=2)


def has_percentiles(probes: pd.DataFrame) -> bool:
    """Whether boxes can be drawn."""
    return bool(probes.columns.str.startswith("p50_").any())


def values_of(run: Run) -> pd.DataFrame:
    """Each person's values of the strongest probes, one probe a row, by class; empty where they are not kept."""
    if (found := run.optional_table("genes/expression")).empty:
        return found
    features = found["feature"].unique()
    people = found[: len(found) // len(features)]
    wide = pd.DataFrame(found["value"].to_numpy().reshape(len(features), -1), features, people["label"])
    return wide.iloc[:, np.argsort(pd.Index(run.classes).get_indexer(wide.columns), kind="stable")]


def gene_index(run: Run) -> dict[str, Any] | None:
    """The gene table's rows in full, and a few numbers for each of the other probes."""
    if (probes := probes_of(run)).empty:
        return None
    at, change, values = pd.Index(probes["feature"]), change_column(probes), values_of(run)
    ranked = run.table("genes/ranked").set_index("feature", drop=False)
    rows = at.get_indexer(ranked.index)
    if not run.record["ordered"]:  # the markers of each class lead, though they are in none of the usual lists
        markers = probes[probes["listed"]].sort_values("p", kind="stable").index
        rows = pd.unique(np.r_[markers, rows])
    own = probes.iloc[rows].set_index("feature", drop=False).replace({"symbol": {"": None}})
    ranked = ranked.reindex(own.index).combine_first(own.filter(["feature", "symbol", "log2_fold_change", "q"]))
    ranked = ranked.assign(category=own["category"].str.replace("_", " "), reason=ranked["reason"].mask(own["listed"]))
    ranked = ranked.filter(_HEADINGS)
    always = ("feature", "category", "q", change)
    ranked = ranked[[name for name in ranked if name in always or ranked[name].notna().any()]]
    if "symbol" in ranked and ranked["symbol"].equals(ranked["feature"]):
        ranked = ranked.drop(columns="symbol")
    symbols = probes["symbol"].mask(probes["symbol"] == probes["feature"], "")
    return {
        "columns": list(ranked),
        "headings": [_HEADINGS[name] for name in ranked],
        "ranked": rows.tolist(),
        "rows": ranked.astype(object).where(ranked.notna(), None).to_numpy().tolist(),
        "features": probes["feature"].tolist(),
        "symbols": symbols.tolist(),
        "changeColumn": change,
        "change": _floats(probes[change] if change else np.full(len(probes), np.nan)),
        "p": _floats(strength(probes["p"])),
        "q": _floats(strength(probes["q"])),
        "classes": run.classes,
        "colours": list(colours(run.classes).values()),
        "boxes": has_percentiles(probes),
        "withheld": isinstance(run, Aggregates),
        "spreads": _packed(spreads(run, probes).reshape(len(probes), -1)),
        "withValues": at.get_indexer(values.index).tolist(),
        "values": _packed(values.to_numpy(np.float32)) if len(values) else None,
        "classOf": pd.Index(run.classes).get_indexer(values.columns).tolist(),
    }


def _floats(values: Any) -> str:
    return base64.b64encode(np.asarray(values, dtype="<f4").tobytes()).decode()


def _packed(values: Array) -> dict[str, str]:
    """A byte for each value, between its row's lowest and highest: finer than the pixels that it is drawn on."""
    low = np.fmin.reduce(values, axis=1)
    step = np.maximum(np.fmax.reduce(values, axis=1) - low, 1e-6) / (_MISSING_CODE - 1)
    codes = np.nan_to_num(np.rint((values - low[:, None]) / step[:, None]), nan=_MISSING_CODE).astype(np.uint8)
    return {"low": _floats(low), "step": _floats(step), "codes": base64.b64encode(codes.tobytes()).decode()}
