"""`report.html`, and its aggregate-only twin."""

import base64
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from staging.report import feature_plots, performance_plots, study_plots, summary
from staging.report.canvas import render
from staging.report.methods import methods_paragraph
from staging.run.folder import Run
from staging.run.workers import Job, Workers
from staging.storage import check_empty, replacing, write_text

_PLOTS = (*feature_plots.PLOTS, *performance_plots.PLOTS, *study_plots.PLOTS)
_GENE_ROWS = 2000
_GENE_COLUMNS = (
    *("feature", "symbol", "category", "selection_frequency", "mean_abs_shap"),
    *("effect", "effect_low", "effect_high", "q", "q_cell_adjusted", "reason"),
)
# Only these leave with an export, so a new file is private until it is listed here.
_AGGREGATE_FILES = (
    *("metrics.json", "panel.csv", "cohort_table.csv", "subgroups.csv", "SIMULATED.txt"),
    *("explain/features.csv", "explain/importance.csv", "comparison/*.csv"),
    *("network/arcs.csv", "network/marker_differences.csv", "network/risk_groups.csv"),
    *("genes/*.txt", "genes/*.gmt", "genes/*.rnk", "genes/ranked.csv", "genes/genes.csv", "genes/all_probes.csv"),
    *("genes/class_markers.csv", "genes/cell_types.csv", "genes/enrichment.csv", "genes/marker_relations.csv"),
)


def write_report(run: Run, folder: Path | None = None, aggregate: bool = False) -> Path:
    """Draw the figures and the page into the run's folder, or into another."""
    folder = folder or run.path
    plots = [plot for plot in _PLOTS if not (aggregate and plot.individual)]
    with Workers(plots, run.settings.workers, threads=False) as workers:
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
    """Write a folder that holds no sample id and no individual's values."""
    check_empty(folder)
    page = write_report(run, folder, aggregate=True)
    for path in (path for pattern in _AGGREGATE_FILES for path in run.path.glob(pattern)):
        with replacing(folder / path.relative_to(run.path)) as partial:
            shutil.copyfile(path, partial)
    return page


def _contents(run: Run, aggregate: bool) -> dict[str, Any]:
    ranked, reasons = run.table("genes/ranked"), run.table("excluded")["reason"].astype(object)
    if aggregate:  # a reason can quote a sample's own label
        reasons = reasons.str.replace(r" '.*'", "", regex=True)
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
        "excluded": reasons.value_counts().rename_axis("Excluded because").reset_index(name="Samples"),
        "survivors": summary.survivors(run),
        "genes": ranked.head(_GENE_ROWS).filter(_GENE_COLUMNS).dropna(axis=1, how="all"),
        "gene_count": len(ranked),
        "methods": methods_paragraph(run),
    }
