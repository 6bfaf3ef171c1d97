"""Writing the `comparison` folder."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from staging.core.settings import Settings
from staging.core.storage import write_csv
from staging.evaluation import comparison
from staging.run.evaluated import Evaluated, constant_of
from staging.run.feature_sets import group_members, main_groups
from staging.study.outputs import Entries


def write_comparison(
    folder: Path, results: Sequence[Evaluated], importance: pd.DataFrame, settings: Settings
) -> Entries:
    """Write the grid's scores, paired tests and descriptive summaries, if the study has a grid."""
    cells, cohort = {result.cell: result.scores for result in results if result.cell}, results[0].cohort
    if not cells:
        return {}
    positive = cohort.classes[1] if len(cohort.classes) == 2 and cohort.ordered else None
    demographics = next((result.scores for result in results if result.name == "demographic"), None)
    tables = {
        "grid": comparison.grid_table(cells, positive, settings.compare.costs),
        "paired_tests": comparison.paired_tests(cells, constant_of(results).scores),
        "lead_of_best": comparison.lead_of_best(cells, demographics),
        "groups": _members(results, settings),
        "mixed_effects": comparison.mixed_effects(cells),
    }
    if len(importance):
        groups = {name: group_members(cohort, settings, name) for name in main_groups(settings)}
        tables["group_ranks"] = _group_ranks(groups, importance)
    for name, table in tables.items():
        write_csv(folder / "comparison" / f"{name}.csv", table)
    return {}


def _members(results: Sequence[Evaluated], settings: Settings) -> pd.DataFrame:
    """The markers that the data has of each configured group."""
    cohorts = {name: one.cohort for one in results if one.cell for name in one.cell.groups if name in settings.groups}
    rows = [(name, marker) for name, cohort in cohorts.items() for marker in group_members(cohort, settings, name)]
    return pd.DataFrame(rows, columns=["group", "marker"])


def _group_ranks(groups: dict[str, list[str]], importance: pd.DataFrame) -> pd.DataFrame:
    """By Gini importance, as in the paper, where a tree model gives it."""
    model, measure = importance.sort_values("measure", kind="stable").iloc[0][["model", "measure"]]
    chosen = (importance["model"] == model) & (importance["measure"] == measure)
    ranked = importance[chosen].set_index("feature")["mean"]
    components = {name: [feature for feature in ranked.index if feature.startswith(f"{name}/PC")] for name in groups}
    members = {name: components[name] or markers for name, markers in groups.items()}
    return comparison.rank_tests(ranked, members).assign(importance=f"{model}, {measure}")
