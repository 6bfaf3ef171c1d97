"""`report.html`, and its aggregate-only twin."""

import base64
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from staging.core.storage import check_empty, replacing, write_text
from staging.report import canvas, summary, tripod
from staging.report.aggregates import Aggregates
from staging.report.contents import ITEMS, SECTIONS
from staging.report.items import Item, Words
from staging.run.folder import Run
from staging.run.workers import Job, Workers

TEMPLATES = Environment(
    loader=PackageLoader("staging.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.filters["cell"] = summary.cell_text
_NUMBERED = {"figure": "Figure", "table": "Table", "gene_table": "Table"}


@dataclass
class _Shown:
    """An item as the template reads it."""

    name: str
    kind: str
    title: str
    caption: str
    content: Any
    label: str = ""


def write_report(run: Run, folder: Path | None = None) -> Path:
    """Draw the figures and the page into the run's folder, or into another."""
    folder, aggregate = folder or run.path, isinstance(run, Aggregates)
    items = [item for item in ITEMS.values() if not (aggregate and item.individual)]
    # Figures take longest, and those of the later sections most of all, so they start first.
    items.reverse()
    items.sort(key=lambda item: item.kind != "figure")
    with Workers([(item, run) for item in items], run.settings.workers, trains=False) as workers:
        made = workers.run([Job(_shown, at, (folder,)) for at in range(len(items))])
        shown = {one.name: one for _, one in made if one}
    sections = [
        (one.name, one.heading, [shown[item.name] for item in one.items if item.name in shown]) for one in SECTIONS
    ]
    counts, labels = Counter[str](), {}
    for _, heading, own in sections:
        for one in own:
            if word := _NUMBERED.get(one.kind):
                counts[word] += 1
                one.label = f"{word} {counts[word]}"
            labels[one.name] = one.label or one.title or heading
    checklist = _Shown("tripod", "table", tripod.TITLE, tripod.CAPTION, tripod.checklist(run, labels))
    checklist.label = f"Table {counts['Table'] + 1}"
    html = TEMPLATES.get_template("report.html").render(
        record=run.record,
        aggregate=aggregate,
        title=summary.title(run),
        first=summary.first_screen(run),
        sections=[*(section for section in sections if section[2]), ("tripod", "Reporting checklist", [checklist])],
    )
    write_text(folder / "report.html", html)
    return folder / "report.html"


def export_aggregates(run: Run, folder: Path) -> Path:
    """Write a folder that holds no sample id, and nothing from which one person's value follows."""
    check_empty(folder)
    aggregates = Aggregates.of(run)
    page = write_report(aggregates, folder)
    aggregates.write_files(folder)
    return page


def _shown(job: tuple[Item, Run], folder: Path) -> _Shown | None:
    item, run = job
    content: Any = _saved_figure(item, run, folder) if item.kind == "figure" else item.make(run)
    if item.kind == "gene_table" and content:
        # With no "<" in it, the text cannot end its script element.
        content = Markup(json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))
    elif item.kind not in _NUMBERED:
        content = [summary.prose(line) for line in content if line]
    if content is None or not len(content):
        return None

    def words(given: Words) -> str:
        return given(run) if callable(given) else given

    return _Shown(item.name, item.kind, words(item.title), words(item.caption), content)


def _saved_figure(item: Item, run: Run, folder: Path) -> dict[str, Any] | None:
    """Save a figure's files, and return what the page needs to show its panels and to place a click in the first."""
    if (figure := canvas.draw(item, run)) is None:
        return None
    images = canvas.images(figure)
    for kind, image in images.items():
        with replacing(folder / "figures" / f"{item.name}.{kind}") as partial:
            partial.write_bytes(image)
    (width, height), axis = 72 * figure.get_size_inches(), figure.axes[0]
    box = axis.get_position()
    edges = (box.x0 * width, box.x1 * width, (1 - box.y0) * height, (1 - box.y1) * height)
    return {
        "svg": base64.b64encode(images["svg"]).decode(),
        "size": (round(width, 2), round(height, 2)),
        "cell": [round(length, 2) for length in figure.cell],
        "cells": [(round(x, 2), round(y, 2)) for x, y in figure.cells()],
        "frame": " ".join(f"{value:.6g}" for value in (*edges, *axis.get_xlim(), *axis.get_ylim())),
    }
