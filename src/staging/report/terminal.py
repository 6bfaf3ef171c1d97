"""What the commands print."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from staging.core.errors import counted
from staging.report import summary
from staging.report.grid import grid_scores
from staging.report.names import capitalised
from staging.run.folder import Run

if TYPE_CHECKING:
    from staging.data.checks import Inspection


def marked(title: str, simulated: bool) -> str:
    """A title that says when the data is simulated."""
    return f"{title} (SIMULATED DATA)" if simulated else title


def print_summary(run: Run) -> None:
    """One table of a run's scores, then its verdict and where its files are."""
    console = _console()
    console.print(_scores(run))
    if len(grid := grid_scores(run)):
        too_wide = ["Accuracy", "Sensitivity", "Specificity"] if "Markers" in grid else ["PR AUC"]
        print_table(grid.drop(columns=too_wide, errors="ignore"), "Comparison")
    console.print(" ".join([*summary.verdict(run), run.record.get("people_found", "")]))
    if genes := run.record.get("genes"):
        console.print(f"{summary.gene_counts(run)} {genes['explanation']}")
        if genes.get("shift"):
            console.print(genes["shift"])
    if external := run.record.get("external"):
        harmonised = "harmonised" if external["harmonised"] else "not harmonised"
        console.print(f"Trained on {external['trained_on']} ({external['mode']}); scales were {harmonised}.")
    console.print(f"Report: {run.path / 'report.html'}", soft_wrap=True)


def print_inspection(inspection: Inspection) -> None:
    """The cohort by class, and why samples were left out."""
    from staging.evaluation.cohort_table import cohort_table

    cohort = inspection.cohort
    print_table(cohort_table(cohort), marked(cohort.origin.name, cohort.origin.simulated))
    if cohort.excluded:
        print_table(
            pd.Series(cohort.excluded).value_counts().rename_axis("reason").reset_index(name="samples"), "Excluded"
        )
    _console().print(inspection.people.statement)
    found = len(inspection.findings)
    _console().print(f"The checks made {counted(found, 'finding')}." if found else "The checks found nothing.")


def print_explanation(found: dict[str, Any], simulated: bool) -> None:
    """One sample's largest contributions."""
    probabilities = ", ".join(f"{name} {value:.2f}" for name, value in found["probabilities"].items())
    model = "the final model, which was trained on it"
    if found["held_out"]:
        model = f"the model of split {found['model']}, which held it out"
    console, fit, agreement = _console(), found["local_fit"], found["agreement"]
    sample = marked(found["sample_id"], simulated)
    console.print(f"{sample}: predicted {found['predicted']} ({probabilities}) by {model}.")
    title = f"Toward {found['class']}: SHAP in {found['units']}, LIME in probability"
    print_table(found["contributions"].head(15).dropna(axis=1, how="all"), title)
    console.print(f"LIME's local fit is R2 = {fit:.2f}, and its correlation with SHAP is {agreement:.2f}.")


def print_table(frame: pd.DataFrame, title: str) -> None:
    """Any table."""
    table = _table(list(frame), title)
    for row in frame.astype(object).to_numpy():
        table.add_row(*map(summary.cell_text, row))
    _console().print(table)


def _scores(run: Run) -> Table:
    title = marked(summary.title(run), run.record["simulated"])
    table = _table(["", "Mean (95% interval)", "Our gain in macro AUC"], title)
    for row in summary.overall_scores(run).items():
        table.add_row(*row)
    table.add_section()
    by_class = summary.class_scores(run).set_index("Class")
    for name in run.positive_classes:
        for column in ("ROC AUC", "Sensitivity", "Specificity"):
            table.add_row(f"{name}: {column}", by_class.at[name, column])
    table.add_section()
    for arm, auc, gain in summary.baseline_scores(run).to_numpy():
        table.add_row(capitalised(arm), auc, gain)
    return table


def _table(columns: list[str], title: str) -> Table:
    return Table(*columns, title=title, title_justify="left", title_style="bold", box=box.HORIZONTALS, pad_edge=False)


def _console() -> Console:
    # Users' text is never markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    return console
