"""What all figures share: colours, layout, and saving."""

import io
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from staging.run.folder import Run

# Okabe and Ito's palette, which stays distinct with any colour blindness.
BLUE, ORANGE, RED = "#0072B2", "#E69F00", "#D55E00"
PALETTE = (BLUE, ORANGE, "#CC79A7", "#009E73", "#56B4E9", "#000000", RED, "#F0E442")
GREY = "#777777"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "staging",
    "text.parse_math": False,  # a name with dollar signs stays text
}


@dataclass(frozen=True)
class Plot:
    """One figure of the report. `draw` returns None where it does not apply; `individual` ones are never shared."""

    name: str
    section: str
    caption: str
    draw: Callable[[Run], Figure | None]
    individual: bool = False


def plot(section: str, caption: str, individual: bool = False) -> Callable[[Callable[[Run], Figure | None]], Plot]:
    """Make a drawing function a figure of the report, with the function's name as that of its files."""
    return lambda draw: Plot(draw.__name__.lstrip("_"), section, caption, draw, individual)


def panels(
    count: int = 1, width: float = 4.2, height: float = 3.4, columns: int = 3, **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure with some axes in rows."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="tight")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).ravel())
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name."""
    names = list(names)
    return dict(zip(names, islice(cycle(PALETTE), len(names)), strict=True))


def feature_labels(run: Run, names: Iterable[str]) -> list[str]:
    """Short names for axes, with the gene symbol before a probe's id."""
    symbols = run.table("explain/features").set_index("feature")["symbol"].dropna()
    labels = (f"{symbols[name]} ({name})" if symbols.get(name, name) != name else name for name in names)
    return [label if len(label) <= 38 else label[:37] + "\u2026" for label in labels]


def label_rows(axis: Any, run: Run, features: Collection[str], size: int = 7) -> None:
    """Name the rows of a chart after some features, the first at the top."""
    axis.set_yticks(range(len(features)), feature_labels(run, features), fontsize=size)
    axis.set_ylim(len(features) - 0.4, -0.6)


def bars(axis: Any, run: Run, values: pd.Series, signed: bool = False, **options: Any) -> None:
    """A bar for each feature in the index; `signed` ones are coloured by their direction."""
    axis.barh(range(len(values)), values, color=np.where(signed & (values > 0), RED, BLUE), **options)
    axis.locator_params(axis="x", nbins=5)
    label_rows(axis, run, values.index)


def render(plot: Plot, run: Run) -> dict[str, bytes] | None:
    """A figure as SVG and PNG."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Tight layout")
        if (figure := plot.draw(run)) is None:
            return None
        if run.record["simulated"]:
            figure.text(0.995, 0.005, "simulated data", ha="right", va="bottom", color=GREY, fontsize=7)
        # Laid out once for both formats; savefig would otherwise draw each twice.
        figure.tight_layout()
        figure.set_layout_engine(None)
        images = {}
        for kind, metadata in (("svg", {"Date": None, "Creator": None}), ("png", {"Software": None})):
            figure.savefig(stream := io.BytesIO(), format=kind, dpi=130, metadata=metadata)
            images[kind] = stream.getvalue()
    return images
