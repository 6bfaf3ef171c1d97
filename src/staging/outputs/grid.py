"""Writing the `comparison` folder."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from staging.evaluation import comparison
from staging.run.arms import Arm
from staging.run.evaluated import Evaluated, constant_of
from staging.run.feature_sets import group_members, main_groups
from staging.storage import write_csv


def write_comparison(folder: Path, results: Sequence[Evaluated], importance: pd.DataFrame) -> None:
    """Write the grid's scores, paired tests and descriptive summaries, if the study has a grid."""
    cells = {result.arm.cell: result.scores for result in results if result.arm.cell}
    if not cells:
        return
    main = results[0].arm
    positive = main.cohort.classes[1] if len(main.cohort.classes) == 2 and main.cohort.ordered else None
    tables = {
        "grid": comparison.grid_table(cells, positive, main.settings.compare.costs),
        "paired_tests": comparison.paired_tests(cells, constant_of(results).scores),
        "mixed_effects": comparison.mixed_effects(cells),
    }
    if len(importance):
        tables["group_ranks"] = _group_ranks(main, importance)
    for name, table in tables.items():
        write_csv(folder / "comparison" / f"{name}.csv", table)


def _group_ranks(main: Arm, importance: pd.DataFrame) -> pd.DataFrame:
    """By Gini importance, as in the paper, where a tree model gives it."""
    model, measure = importance.sort_values("measure", kind="stable").iloc[0][["model", "measure"]]
    chosen = (importance["model"] == model) & (importance["measure"] == measure)
    ranked = importance[chosen].set_index("feature")["mean"]
    groups = {}
    for name in main_groups(main.settings):
        components = [feature for feature in ranked.index if feature.startswith(f"{name}/PC")]
        groups[name] = components or group_members(main.cohort, main.settings, name)
    return comparison.rank_tests(ranked, groups).assign(importance=f"{model}, {measure}")
