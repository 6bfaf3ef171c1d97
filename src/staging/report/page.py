"""`report.html`, and its aggregate-only twin."""

import base64
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from staging.core.storage import check_empty, replacing, write_text
from staging.evaluation.cohort_table import SMALLEST_CELL
from staging.report import feature_plots, performance_plots, study_plots, summary
from staging.report.aggregates import Aggregates, without_small_counts
from staging.report.canvas import render
from staging.report.methods import methods_paragraph
from staging.run.folder import Run
from staging.run.workers import Job, Workers

_PLOTS = (*feature_plots.PLOTS, *performance_plots.PLOTS, *study_plots.PLOTS)
_GENE_ROWS = 2000
_GENE_COLUMNS = (
    *("feature", "symbol", "category", "log2_fold_change", "log2_fold_change_low", "log2_fold_change_high"),
    *("effect", "q", "q_cell_adjusted", "selection_frequency", "mean_abs_shap", "model", "reason"),
)


def write_report(run: Run, folder: Path | None = None) -> Path:
    """Draw the figures and the page into the run's folder, or into another."""
    folder, aggregate = folder or run.path, isinstance(run, Aggregates)
    plots = [plot for plot in _PLOTS if not (aggregate and plot.individual)]
    with Workers(plots, run.settings.workers, trains=False) as workers:
        drawn = dict(workers.run([Job(render, at, (run,)) for at in range(len(plots))]))
    figures: dict[str, list[dict[str, str]]] = {}
    for at, plot in enumerate(plots):
        if not (images := drawn[at]):
            continue
        for kind, image in images.items():
            with replacing(folder / "figures" / f"{plot.name}.{kind}") as partial:
                partial.write_bytes(image)
        svg = base64.b64encode(images["svg"]).decode()
        figures.setdefault(plot.section, []).append({"name": plot.name, "caption": plot.caption, "svg": svg})
    loader = PackageLoader("staging.report", "")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = summary.cell_text
    html = environment.get_template("report.html").render(_contents(run, aggregate), figures=figures)
    write_text(folder / "report.html", html)
    return folder / "report.html"


def export_aggregates(run: Run, folder: Path) -> Path:
    """Write a folder that holds no sample id, and nothing from which one person's value follows."""
    check_empty(folder)
    aggregates = Aggregates.of(run)
    page = write_report(aggregates, folder)
    aggregates.write_files(folder)
    return page


def _contents(run: Run, aggregate: bool) -> dict[str, Any]:
    ranked, reasons = run.optional_table("genes/ranked"), run.table("excluded")["reason"].astype(object)
    excluded = reasons.value_counts().rename_axis("Excluded because").reset_index(name="Samples")
    methods = methods_paragraph(run)
    if aggregate:
        counts = excluded["Samples"].astype(object).mask(excluded["Samples"] < SMALLEST_CELL, "fewer than five")
        excluded, methods = excluded.assign(Samples=counts), without_small_counts(methods)
    return {
        "run": run,
        "record": run.record,
        "aggregate": aggregate,
        "title": summary.title(run),
        "verdict": summary.verdict(run),
        "overall": pd.DataFrame(summary.overall_scores(run).items(), columns=["Score", "Mean (95% interval)"]),
        "by_class": summary.class_scores(run),
        "baselines": summary.baseline_scores(run),
        "predictive_values": summary.predictive_value_table(run),
        "grid": summary.grid_scores(run),
        "leaky": summary.arms(run, "leaky"),
        "excluded": excluded,
        "survivors": summary.survivors(run),
        "genes": ranked.head(_GENE_ROWS).filter(_GENE_COLUMNS).dropna(axis=1, how="all"),
        "gene_count": len(ranked),
        "methods": methods,
    }
