"""Writing the `comparison` folder."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from staging.evaluation import comparison
from staging.run.arms import group_members
from staging.run.evaluated import Evaluated
from staging.storage import write_csv


def write_comparison(folder: Path, results: Sequence[Evaluated], importance: pd.DataFrame) -> None:
    """Write the grid's scores, paired tests and descriptive summaries, if the study has a grid."""
    cells = {result.arm.cell: result.scores for result in results if result.arm.cell}
    if not cells:
        return
    main = results[0].arm
    settings, classes = main.settings, main.cohort.classes
    constant = next(result.scores for result in results if result.arm.name == "constant")
    tables = {
        "grid": comparison.grid_table(cells, classes[1] if len(classes) == 2 else None, settings.compare.costs),
        "paired_tests": comparison.paired_tests(cells, constant),
        "mixed_effects": comparison.mixed_effects(cells),
    }
    if len(importance):
        # Gini importance, as in the paper, where a tree model gives it.
        first = importance.sort_values("measure", kind="stable").iloc[0]
        ranked = importance[
            (importance["model"] == first["model"]) & (importance["measure"] == first["measure"])
        ].set_index("feature")["mean"]
        names = settings.feature_groups or dict.fromkeys(group for cell in cells for group in cell.groups)
        components = {name: [feature for feature in ranked.index if feature.startswith(f"{name}/PC")] for name in names}
        groups = {name: components[name] or group_members(main.cohort, settings, name) for name in names}
        tables["group_ranks"] = comparison.rank_tests(ranked, groups).assign(
            importance=f"{first['model']}, {first['measure']}"
        )
    for name, table in tables.items():
        write_csv(folder / "comparison" / f"{name}.csv", table)
