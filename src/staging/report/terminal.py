"""What the commands print."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from staging.report import summary
from staging.run.folder import Run

if TYPE_CHECKING:
    from staging.evaluation.checks import Inspection

_SIMULATED = "SIMULATED DATA"


def print_summary(run: Run) -> None:
    """One table of a run's scores, then its verdict and where its files are."""
    console, simulated = _console(), run.record["simulated"]
    table = _table(
        ["", "Mean (95% interval)", "Our gain in macro AUC"], summary.title(run) + f" ({_SIMULATED})" * simulated
    )
    for row in summary.overall_scores(run).items():
        table.add_row(*row)
    table.add_section()
    for row in summary.class_scores(run).iloc[int(len(run.classes) == 2) :].to_dict("records"):
        for column in ("ROC AUC", "Sensitivity", "Specificity"):
            table.add_row(f"{row['Class']}: {column}", row[column])
    table.add_section()
    for row in summary.baseline_scores(run).to_numpy():
        table.add_row(row[0][0].upper() + row[0][1:], *row[1:])
    console.print(table)
    if len(grid := summary.grid_scores(run)):
        print_table(
            grid.drop(
                columns=["accuracy", "sensitivity", "specificity"] if "markers" in grid else ["PR AUC"], errors="ignore"
            ),
            "Comparison (the best cell is optimistic)",
        )
    lines = [" ".join(summary.verdict(run))]
    if genes := run.record.get("genes"):
        lines.append(
            f"Genes: {', '.join(f'{count:,} {name}' for name, count in genes['lists'].items())}. {genes['explanation']}"
        )
    if external := run.record.get("external"):
        lines.append(
            f"Trained on {external['trained_on']} ({external['mode']}); scales were "
            f"{'not ' * (not external['harmonised'])}harmonised."
        )
    console.print("\n".join(lines))
    console.print(f"Report: {run.path / 'report.html'}", soft_wrap=True)


def print_inspection(inspection: "Inspection") -> None:
    """The cohort by class, and why samples were left out."""
    from staging.evaluation.audit import cohort_table

    cohort = inspection.cohort
    print_table(cohort_table(cohort), cohort.origin.name + f" ({_SIMULATED})" * cohort.origin.simulated)
    if cohort.excluded:
        print_table(
            pd.Series(cohort.excluded).value_counts().rename_axis("reason").reset_index(name="samples"), "Excluded"
        )
    _console().print(
        f"The checks made {len(inspection.findings)} findings." if inspection.findings else "The checks found nothing."
    )


def print_explanation(found: dict[str, Any], simulated: bool) -> None:
    """One sample's largest contributions."""
    probabilities = ", ".join(f"{name} {value:.2f}" for name, value in found["probabilities"].items())
    model = (
        f"the model of split {found['model']}, which held it out"
        if found["held_out"]
        else "the final model, which was trained on it"
    )
    _console().print(
        f"{found['sample_id']}{f' ({_SIMULATED})' * simulated}: predicted {found['predicted']} ({probabilities}) "
        f"by {model}."
    )
    print_table(
        found["contributions"].head(15).dropna(axis=1, how="all"),
        f"Toward {found['class']}: SHAP in {found['units']}, LIME in probability",
    )
    _console().print(
        f"LIME's local fit is R2 = {found['local_fit']:.2f}, and its correlation with SHAP is {found['agreement']:.2f}."
    )


def print_table(frame: pd.DataFrame, title: str) -> None:
    """Any table."""
    table = _table(list(frame), title)
    for row in frame.astype(object).to_numpy():
        table.add_row(*map(summary.cell_text, row))
    _console().print(table)


def _table(columns: list[str], title: str) -> Table:
    return Table(*columns, title=title, title_justify="left", title_style="bold", box=box.HORIZONTALS, pad_edge=False)


def _console() -> Console:
    # Users' text is never markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    return console
