"""One table of a sweep's runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from staging.core.storage import write_csv
from staging.run.folder import Run

OPTIMISTIC = "The best run is optimistic, because it was picked on these same people. Confirm it in another cohort."


def write_sweep(runs: Sequence[Run], options: Sequence[Mapping[str, Any]]) -> tuple[pd.DataFrame, Path]:
    """The options that differ between runs, beside their scores, best first. It is saved beside their folders."""
    parent = Path(os.path.commonpath([run.path.parent for run in runs]))
    settings = pd.DataFrame([{name: str(value) for name, value in given.items()} for given in options])
    scores = [
        {
            "auc": run.metrics["auc"]["macro"]["mean"],
            **{f"auc_{end}": run.metrics["auc"]["macro"][end] for end in ("low", "high")},
            **{name: run.metrics[name]["mean"] for name in ("balanced_accuracy", "brier")},
        }
        for run in runs
    ]
    table = settings.loc[:, settings.nunique() > 1].join(pd.DataFrame(scores))
    table.insert(0, "run", [run.path.relative_to(parent).as_posix() for run in runs])
    table = table.sort_values("auc", ascending=False, kind="stable")
    # A folder that also holds other runs may hold another sweep's table.
    path = parent / ("sweep.csv" if runs[0].path.name == "0" else f"{runs[0].path.name}_sweep.csv")
    write_csv(path, table.assign(note=[OPTIMISTIC, *[""] * (len(table) - 1)]))
    return table, path
