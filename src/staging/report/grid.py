"""A comparison's grid with readable names, and what it shows in words."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from staging.evaluation.intervals import interval_text
from staging.report.names import capitalised, group_name, method_name
from staging.run.feature_sets import main_groups, marker_sets
from staging.run.folder import Run


def sets_of(run: Run) -> dict[str, tuple[str, ...]]:
    """The groups in each of the grid's marker sets, by its title."""
    named, titles = marker_sets(run.settings.compare), run.table("comparison/grid")["markers"].unique()
    return {title: named.get(title, main_groups(run.settings)) for title in titles}


def set_name(run: Run, title: str, spelt_out: bool = False) -> str:
    """A marker set's name. One that does not say what it holds, such as `model 2`, can be `spelt_out`."""
    groups = " + ".join(marker_sets(run.settings.compare).get(title, ()))
    if groups in ("", title):
        return group_name(run, title)
    return f"{title} ({group_name(run, groups)})" if spelt_out else title


def is_headline(run: Run) -> pd.Series:
    """Which of the grid's rows, if any, is the arm that the rest of the report describes."""
    grid, settings = run.table("comparison/grid"), run.settings
    own = [title for title, groups in sets_of(run).items() if set(groups) == set(main_groups(settings))]
    same_method = (grid["model"] == settings.model.name) & (grid["selection"] == settings.selection.name)
    return grid["markers"].isin(own) & same_method


def grid_scores(run: Run) -> pd.DataFrame:
    """The grid, best cell first, with its intervals as text."""
    if (grid := run.optional_table("comparison/grid")).empty:
        return grid
    names = {title: capitalised(set_name(run, title)) for title in grid["markers"].unique()}
    columns = {
        "Markers": grid["markers"].map(names),
        "Model": grid["model"].map(method_name),
        "Selection": grid["selection"].map(method_name),
    }
    found = pd.DataFrame({name: cells for name, cells in columns.items() if name == "Model" or cells.nunique() > 1})
    for name, heading in (("auc", "ROC AUC"), ("pr_auc", "PR AUC")):
        found[heading] = [interval_text(_estimate(row, name)) for _, row in grid.iterrows()]
    found = found.join(grid.filter(["accuracy", "sensitivity", "specificity", "cost"]).rename(columns=capitalised))
    order = grid["auc"].sort_values(ascending=False, kind="stable").index
    marks = zip(grid.index == order[0], is_headline(run), strict=True)
    found["Note"] = [", ".join(["best (optimistic)"] * int(best) + ["headline"] * own) for best, own in marks]
    return found.loc[order]


def comparison_in_words(run: Run) -> Iterator[str]:
    """Which cell the headline describes, which did best, and by how much."""
    if len(grid := run.optional_table("comparison/grid")) < 2 or grid["auc"].isna().all():
        return
    ranked, settings, headline = grid.sort_values("auc", ascending=False, kind="stable"), run.settings, is_headline(run)
    best = ranked.iloc[0]

    def cell(row: Any, spelt_out: bool = False) -> str:
        words = method_name(row["model"])
        if grid["selection"].nunique() > 1:
            words += f" with {method_name(row['selection'])}"
        return f"{words} on {set_name(run, row['markers'], spelt_out)}" if grid["markers"].nunique() > 1 else words

    yield f"Best of the {len(grid)} compared: {cell(best, True)}, with AUC {interval_text(_estimate(best, 'auc'))}."
    if (leads := run.optional_table("comparison/lead_of_best")).empty:  # a run that stored no paired differences
        yield f"Next was {cell(ranked.iloc[1])}, with AUC {interval_text(_estimate(ranked.iloc[1], 'auc'))}."
    for _, lead in leads.iterrows():
        rival = "demographics alone" if lead["over"] == "demographics" else f"the {lead['over']}, {cell(lead)},"
        doubt = "" if lead["low"] > 0 or lead["high"] < 0 else ", which may be chance"
        yield f"Its gain over {rival} is {interval_text(lead, '+')}{doubt}."
    yield "The best cell is optimistic, because it was picked on these same people. Confirm it in another cohort."
    if headline[best.name]:
        yield "The headline and the rest of this report describe that cell."
    elif headline.any():
        place = ranked.index.get_loc(headline.idxmax()) + 1
        own = cell(grid.loc[headline.idxmax()], True)
        yield f"The headline and the rest of this report describe the cell ranked {place}: {own}."
    else:
        features = group_name(run, " + ".join(main_groups(settings))) or "all features"
        own = f"{method_name(settings.model.name)} with {method_name(settings.selection.name)} on {features}"
        yield f"The headline and the rest of this report describe none of them, but {own}."


def _estimate(row: pd.Series, name: str) -> dict[str, float]:
    return {"mean": row[name], "low": row[f"{name}_low"], "high": row[f"{name}_high"]}
