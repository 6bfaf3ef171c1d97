"""How often the checks stop, or alter, a cohort that has nothing wrong with it."""

import logging
from typing import Any

import numpy as np
import pandas as pd

import staging
from benchmarks.harness import Bench, show

_COHORTS = 200
_KINDS = ("log expression", "intensities", "counts", "clinical", "conversion")


def clean_cohort(seed: int) -> tuple[pd.DataFrame, pd.DataFrame | None, dict[str, Any]]:
    """A table, its sheet and the options, with the untidy but harmless columns that real sheets have."""
    rng, kind = np.random.default_rng(seed), _KINDS[seed % len(_KINDS)]
    rows = int(rng.choice([24, 40, 80, 200, 500] if kind != "conversion" else [150, 300, 600]))
    names = [("CN", "AD"), ("CN", "MCI", "AD"), ("control", "case"), ("left", "right")][rng.integers(4)]
    stage = rng.permutation(np.arange(rows) % len(names))
    severity = stage / stage.max() + rng.normal(0, 0.4, rows)
    ids = pd.Index([f"S{number:04d}" for number in range(rows)], name="sample_id")
    columns = {
        "label": np.array(names)[stage],
        "age": (rng.normal(72, 7, rows) + 3 * severity).round(),
        "gender": rng.choice(["F", "M"], rows),
        "schooling": rng.integers(6, 21, rows),
        "memory": (28 - 5 * severity + rng.normal(0, 1.5, rows)).round().clip(0, 30),
        "trail_seconds": np.exp(rng.normal(4.5 + 0.3 * severity, 0.45)).round().clip(max=300),
        "drinks": rng.negative_binomial(1, 0.25, rows),
        "medicines": rng.poisson(2 + severity.clip(0)),
        "systolic": rng.normal(135, 17, rows).round(),
        "weight_change": rng.normal(0, 2, rows).round(),
        "tau": np.where(rng.random(rows) < 0.3, np.nan, np.exp(rng.normal(5.5 + 0.4 * severity, 0.5)).round()),
        "smoker": rng.choice(["never", "former", "current"], rows),
        "occupation": rng.choice([f"job {number}" for number in range(min(12, rows // 3))], rows),
        "plate": rng.integers(1, 2 + rows // 24, rows),
    }
    sheet = pd.DataFrame(columns, ids)
    for name in ("age", "gender") if rng.random() < 0.3 else ():
        del sheet[name]
    if kind == "clinical":
        return sheet, None, {"modality": "clinical"}
    if kind == "conversion":
        onset, left = rng.exponential(6 * np.exp(-severity)), rng.uniform(1, 10, rows)
        table = sheet.drop(columns="label").assign(years=np.minimum(onset, left).round(2), ill=(onset < left) * 1)
        return (
            table,
            None,
            {"modality": "clinical", "task": "conversion", "data": {"event": "ill", "event_time": "years"}},
        )
    count = int(rng.choice([60, 500, 3000]))
    factors = np.column_stack([rng.normal(size=(rows, 8)), severity, sheet["plate"] % 3 - 1])
    loadings = rng.normal(0, 0.6, (10, count)) * (rng.random((10, count)) < 0.3)
    logs = rng.uniform(1, 12, count) + rng.uniform(0.2, 0.8, count) * (
        factors @ loadings + rng.normal(size=(rows, count))
    )
    values = {
        "log expression": logs.round(3),
        "intensities": (2**logs).round(1),
        "counts": rng.poisson(2 ** (logs - 3)),
    }
    return pd.DataFrame(values[kind], ids).add_prefix("g"), sheet, {}


def outcome(seed: int) -> dict[str, Any]:
    """Whether one clean cohort was stopped, lost a feature, or had different people taken for one."""
    table, sheet, options = clean_cohort(seed)
    found = {"kind": _KINDS[seed % len(_KINDS)], "cohorts": 1, "stopped": 0, "features lost": 0, "people merged": 0}
    try:
        cohort = staging.inspect(table, sheet, **options).cohort
    except staging.InputError as error:
        return found | {"stopped": 1, "why": str(error)}
    lost = sheet is not None and cohort.features.gene_count < table.shape[1]
    return found | {"features lost": int(lost), "people merged": int(cohort.people.max() + 1 < len(cohort.y))}


def stops(bench: Bench) -> None:
    """The checks on 200 clean simulated cohorts."""
    logging.getLogger("staging").setLevel(logging.ERROR)
    table = pd.DataFrame([outcome(seed) for seed in range(10_000, 10_000 + _COHORTS)])
    show(table.drop(columns="why", errors="ignore").groupby("kind").sum().reset_index())
    print(*table.get("why", pd.Series()).dropna(), sep="\n")
