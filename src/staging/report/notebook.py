"""A run as a notebook shows it: a summary, and figures to restyle."""

from collections.abc import Iterator

from staging.core.errors import InputError, suggest
from staging.report import canvas, summary
from staging.report.contents import ITEMS
from staging.report.page import TEMPLATES
from staging.run.folder import Run

_FIGURES = {name: item for name, item in ITEMS.items() if item.kind == "figure"}


def summary_html(run: Run) -> str:
    """The first screen of the report, and its main tables."""
    return TEMPLATES.get_template("summary.html").render(
        record=run.record,
        title=summary.title(run),
        first=summary.first_screen(run),
        tables=[ITEMS[name].make(run) for name in ("by_class", "baselines")],
        path=run.path / "report.html",
    )


def figure_names(run: Run) -> Iterator[str]:
    """The figures that apply to a run, in the report's order."""
    return (name for name, item in _FIGURES.items() if canvas.draw(item, run) is not None)


def figure(run: Run, name: str) -> canvas.Panels:
    """One figure."""
    if name not in _FIGURES or (drawn := canvas.draw(_FIGURES[name], run)) is None:
        raise InputError(f"The run has no figure '{name}'. {suggest(name, figure_names(run))}")
    return drawn
