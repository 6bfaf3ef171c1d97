"""What each marker group adds, in a grid of groups by models."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from staging.core.statistics import q_values
from staging.evaluation.intervals import Scores
from staging.evaluation.metrics import MACRO_AUC, class_key


@dataclass(frozen=True)
class Cell:
    """One place in the grid. Its selection `selects` unless it keeps every feature."""

    title: str
    groups: tuple[str, ...]
    model: str
    selection: str
    selects: bool = False


def grid_table(cells: Mapping[Cell, Scores], positive: str | None, costs: Mapping[str, float]) -> pd.DataFrame:
    """Each cell's scores. With two classes, PR AUC, sensitivity and specificity are those of the `positive` one."""
    names = {
        "auc": MACRO_AUC,
        "pr_auc": ("pr_auc", class_key(positive) if positive else "macro"),
        "accuracy": ("accuracy",),
        "balanced_accuracy": ("balanced_accuracy",),
    }
    if positive:
        names |= {metric: (metric, class_key(positive)) for metric in ("sensitivity", "specificity")}
    rows = []
    for cell, scores in cells.items():
        row: dict[str, object] = {"markers": cell.title, "model": cell.model, "selection": cell.selection}
        for column, name in names.items():
            found = scores.estimate(name)
            row |= {column: found["mean"], f"{column}_low": found["low"], f"{column}_high": found["high"]}
        rows.append(row | ({"cost": sum(costs.get(group, 0) for group in cell.groups)} if costs else {}))
    return pd.DataFrame(rows)


def paired_tests(cells: Mapping[Cell, Scores], constant: Scores) -> pd.DataFrame:
    """The gain in AUC from each added group, or from selection, with FDR control over all the tests."""
    rows = []

    def add(cell: Cell, added: str, to: str, before: Scores) -> None:
        gain = cells[cell].gain(before, MACRO_AUC)
        rows.append((added, to, cell.model, cell.selection, *(gain[part] for part in ("mean", "low", "high", "p"))))

    for cell in cells:
        if len(cell.groups) == 1:
            add(cell, cell.groups[0], "nothing", constant)
    for small, large in permutations(cells, 2):
        extra = set(large.groups) - set(small.groups)
        if small.model != large.model or not set(small.groups) <= set(large.groups):
            continue
        if small.selection == large.selection and len(extra) == 1:
            add(large, extra.pop(), small.title, cells[small])
        elif not extra and large.selects and not small.selects:
            add(large, f"selection by {large.selection}", small.title, cells[small])
    table = pd.DataFrame(rows, columns=["added", "to", "model", "selection", "gain", "low", "high", "p"])
    return table.assign(q=q_values(table["p"].to_numpy()))


def lead_of_best(cells: Mapping[Cell, Scores], demographics: Scores | None) -> pd.DataFrame:
    """The paired gain in AUC of the best cell over the `next`, and over the `base` or else the `demographics`.

    The base is the set whose groups every other set has, with the best cell's model and selection.
    """
    best, *others = sorted(cells, key=lambda cell: -np.nan_to_num(cells[cell].estimate(MACRO_AUC)["mean"]))
    alike = [cell for cell in cells if (cell.model, cell.selection) == (best.model, best.selection)]
    bases = [cell for cell in alike if len(alike) > 1 and all(set(cell.groups) <= set(one.groups) for one in alike)]
    rivals = [*(("next", cell) for cell in others[:1]), *(("base", cell) for cell in bases[:1] if cell != best)]
    rows = [
        {"over": role, "markers": cell.title, "model": cell.model, "selection": cell.selection}
        | cells[best].gain(cells[cell], MACRO_AUC)
        for role, cell in rivals
    ]
    if demographics and not bases:
        rows.append({"over": "demographics"} | cells[best].gain(demographics, MACRO_AUC))
    return pd.DataFrame(rows, columns=["over", "markers", "model", "selection", "mean", "low", "high", "p"])


def mixed_effects(cells: Mapping[Cell, Scores]) -> pd.DataFrame:
    """Each group's effect on AUC, beside that of the model, with a random intercept for the resplit.

    After Ansart et al. 2021. It is descriptive: cells share people, so it carries no p values.
    """
    aucs = np.array([scores.values[MACRO_AUC] for scores in cells.values()])
    groups = list(dict.fromkeys(group for cell in cells for group in cell.groups))
    methods = pd.get_dummies([f"{cell.model} {cell.selection}" for cell in cells], dtype=float).to_numpy()
    design, kept = methods, list[str]()
    for group in groups:
        present = np.array([group in cell.groups for cell in cells], dtype=float)
        weights = np.linalg.lstsq(design, present)[0]
        if not np.allclose(design @ weights, present):
            design, kept = np.column_stack([design, present]), [*kept, group]
            continue
        # Its presence follows from that of others, so their effects cannot be told from its own, and are named so.
        for at, weight in enumerate(weights[methods.shape[1] :].round(6)):
            kept[at] += f" + {group}" if weight > 0 else f" in place of {group}" if weight < 0 else ""
    if not kept or aucs.shape[1] < 2:
        return pd.DataFrame(columns=["group", "effect"])
    from statsmodels.regression.mixed_linear_model import MixedLM

    repeats = aucs.shape[1]
    model = MixedLM(aucs.ravel(), np.repeat(design, repeats, axis=0), np.tile(np.arange(repeats), len(cells)))
    with warnings.catch_warnings(action="ignore"):  # a variance near zero is reported as a boundary problem
        effects = model.fit(method="nm").fe_params[-len(kept) :]
    return pd.DataFrame({"group": kept, "effect": effects})


def rank_tests(importance: pd.Series, groups: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Beltran's Wilcoxon comparison of two groups by the importance ranks of their markers. Descriptive only."""
    found = {name: importance[importance.index.isin(members)].to_numpy() for name, members in groups.items()}
    rows = []
    for first, second in combinations([name for name in found if len(found[name]) > 1], 2):
        ranks, count = pd.Series(np.r_[found[first], found[second]]).rank().to_numpy(), len(found[first])
        higher = (ranks[:count].mean() - (count + 1) / 2) / len(found[second])
        rows.append((first, second, ranks[:count].mean(), ranks[count:].mean(), higher))
    return pd.DataFrame(rows, columns=["group", "other", "mean_rank", "other_mean_rank", "share_ranked_higher"])
