"""What all figures share: colours, layout, and saving.

A figure is a grid of equal panels, each with its own labels, so that a phone can show them one below another.
"""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import cycle
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from staging.report.items import Item
from staging.report.png import png
from staging.run.folder import Run

# Okabe and Ito's palette, which stays distinct with any colour blindness.
BLUE, ORANGE, RED = "#0072B2", "#E69F00", "#D55E00"
PALETTE = (BLUE, ORANGE, "#CC79A7", "#009E73", "#56B4E9", "#000000", RED, "#F0E442")
GREY, PALE = "#6b7280", "#c4c9d0"
DPI = 300
# A journal's single column, in inches. At this width the smallest type is still legible on a phone.
COLUMN = 3.5
SMALL, LINE = 7.5, 10.0
_ROW_LABEL = 32
_STYLE: Any = {
    "font.size": 8,
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.titlepad": 5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 9),
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    **{f"{axis}tick.major.{name}": size for axis in "xy" for name, size in (("size", 2.5), ("width", 0.6), ("pad", 2))},
    "legend.frameon": False,
    "legend.fontsize": SMALL,
    "legend.handlelength": 1.3,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.3,
    "savefig.dpi": DPI,
    "savefig.bbox": None,  # the page finds each panel by its place in the whole figure
    "svg.fonttype": "none",
    "svg.hashsalt": "staging",
    "text.hinting": "no_hinting",
    "text.parse_math": False,  # a name with dollar signs stays text
}


class Panels(Figure):
    """A figure whose axes lie in equal cells. Lengths are in points."""

    cell: tuple[float, float]
    columns: int
    room_above: dict[Any, float]

    def cells(self) -> list[tuple[float, float]]:
        """The left and top of each panel, from the figure's top left."""
        width, height = self.cell
        return [(at % self.columns * width, at // self.columns * height) for at in range(len(self.axes))]

    def lay_out(self, footer: float = 0) -> None:
        """Give each panel the margins that its labels need. `tight_layout` would cost as much as the drawing."""
        (width, height), cells = self.cell, self.cells()
        across, down = width * self.columns, cells[-1][1] + height + footer
        self.set_size_inches(across / 72, down / 72)
        for axis, (x, y) in zip(self.axes, cells, strict=True):
            left, bottom, right, top = _fit_labels(axis, width, height, self.room_above.get(axis, 0))
            box = (x + left, down - y - height + bottom, width - left - right, height - bottom - top)
            axis.set_position(tuple(np.divide(box, (across, down, across, down))))

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save at 300 dpi, or with editable text, unless told otherwise."""
        with _styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(stream := io.BytesIO(), format="png", dpi=130)
        return stream.getvalue()


def panels(count: int = 1, height: float = 2.7, width: float = COLUMN) -> tuple[Panels, list[Any]]:
    """A figure of some panels, each of a size in inches, with as many in a row as fit across a page."""
    rows = -(-count // max(int(2 * COLUMN / width + 0.01), 1))
    figure = Panels(dpi=100)
    figure.cell, figure.columns, figure.room_above = (72 * width, 72 * height), -(-count // rows), {}
    axes = [figure.add_axes((0, 0, 1, 1)) for _ in range(count)]
    for axis in axes:
        axis.locator_params(nbins=6, steps=[1, 2, 5, 10])
    return figure, axes


def row_panels(labels: Sequence[Sequence[str]], extra: float = 0.0, least: float = 10.5) -> tuple[Panels, list[Any]]:
    """A panel for each list of labels, with a row for each from the top down, and `extra` inches for titles."""
    wrapped = [[fill(label, _ROW_LABEL, max_lines=3, placeholder="\u2026") for label in own] for own in labels]
    pitches = [max(least, 3 + 8.2 * max(map(_lines, own))) for own in wrapped]
    points = max(pitch * len(own) for pitch, own in zip(pitches, wrapped, strict=True))
    figure, axes = panels(len(labels), 0.65 + extra + points / 72)
    for axis, own in zip(axes, wrapped, strict=True):
        axis.set(ylim=(len(own) - 0.4, -0.6), yticks=[])
        axis.locator_params(axis="x", nbins=4)
        name_rows(axis, own)
    return figure, axes


def name_rows(axis: Any, labels: Sequence[str]) -> None:
    """Label the rows 0, 1, 2 and so on. Plain text takes a third of the time of ticks."""
    place = matplotlib.transforms.offset_copy(axis.get_yaxis_transform(), axis.figure, x=-3, units="points")
    for row, label in enumerate(labels):
        axis.text(0, row, label, transform=place, ha="right", va="center", size=SMALL, linespacing=1.05, label="_row")


def bars(axis: Any, values: Any, colour: Any = None, left: Any = 0, label: str = "") -> None:
    """A bar in each row, coloured by its direction unless a colour is given."""
    values = np.nan_to_num(np.asarray(values, dtype=float))
    x = (np.outer(values, [0, 1, 1, 0]).T + np.asarray(left)).T
    y = np.arange(len(values))[:, None] + [-0.36, -0.36, 0.36, 0.36]
    fills = np.where(values > 0, RED, BLUE) if colour is None else colour
    shapes = PolyCollection(list(np.dstack([x, y])), facecolors=fills, linewidths=0, label=label)
    shapes.sticky_edges.x.append(0)
    axis.add_collection(shapes)
    axis.autoscale_view(scaley=False)


def dots(axis: Any, x: Any, y: Any, colour: Any, size: float = 2.2, **options: Any) -> None:
    """Many points of one colour. They are an image within the SVG file, which would otherwise be huge."""
    axis.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, rasterized=True, **options)


def legend_above(axis: Any, **options: Any) -> None:
    """A legend between the title and the data, so that it hides nothing."""
    labels = options.get("labels") or axis.get_legend_handles_labels()[1]
    widths = [text_width(label) + 21 for label in labels]
    columns = next(
        count
        for count in range(len(labels), 0, -1)
        if count == 1 or sum(map(max, np.array_split(widths, count))) < axis.figure.cell[0] - 8
    )
    axis.legend(loc="lower left", ncols=columns, borderpad=0, borderaxespad=0, **options).set_label("above")
    axis.figure.room_above[axis] = 3 + 10.3 * -(-len(labels) // columns)


def colour_scale(axis: Any, colours: str, low: str, high: str, label: str, lift: float = 0) -> None:
    """A small colour bar above the right end of a panel's data, and `lift` points clear of it."""
    corner = matplotlib.transforms.ScaledTranslation(1, 1, axis.transAxes)
    place = matplotlib.transforms.Affine2D().scale(1 / 72) + axis.figure.dpi_scale_trans + corner
    end, y = -text_width(high) - 2, lift + 4
    steps = [[(x, y), (x + 4.2, y), (x + 4.2, y + 6), (x, y + 6)] for x in np.arange(end - 48, end - 1, 4)]
    fills = matplotlib.colormaps[colours](np.linspace(0, 1, len(steps)))
    axis.add_collection(PolyCollection(steps, facecolors=fills, linewidths=0, transform=place, clip_on=False), False)
    for x, words in ((end - 50, f"{label}:  {low}"), (0, high)):
        axis.text(x, y + 0.3, words, transform=place, ha="right", size=SMALL)
    axis.figure.room_above[axis] = lift + 11


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name."""
    return dict(zip(dict.fromkeys(names), cycle(PALETTE)))


def model_colours(run: Run, models: pd.Series) -> dict[str, str]:
    """The colours of some of a run's models. A model has the same one in every figure."""
    known = colours([run.settings.model.name, *run.settings.compare.models, *models])
    return {model: known[model] for model in models.unique()}


def text_width(text: str, size: float = SMALL) -> float:
    """The width of the longest line, in points."""
    return size * max(sum(map(_advance, line)) for line in text.split("\n"))


def draw(item: Item, run: Run) -> Panels | None:
    """An item's figure, laid out; None where it does not apply."""
    with _styled():
        figure: Panels | None = item.make(run)
        if figure is not None:
            figure.lay_out(footer=9 * run.record["simulated"])
            if run.record["simulated"]:
                figure.text(0.995, 0.003, "simulated data", ha="right", va="bottom", color=GREY, size=6.5)
    return figure


def images(figure: Panels) -> dict[str, bytes]:
    """A figure as SVG and as PNG."""
    figure.savefig(svg := io.BytesIO(), format="svg", dpi=DPI * 2 // 3, metadata={"Date": None, "Creator": None})
    with _styled():
        figure.set_dpi(DPI)
        (canvas := FigureCanvasAgg(figure)).draw()
    return {"svg": svg.getvalue(), "png": png(np.asarray(canvas.buffer_rgba()), DPI)}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@cache
def _advance(character: str) -> float:
    """A character's width as a share of the font size. One that the font lacks is most likely a square one."""
    font = get_font(findfont(FontProperties()))
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100 if font.get_char_index(ord(character)) else 1


def _lines(text: str) -> int:
    return text.count("\n") + 1 if text else 0


def _tick_labels(ruler: Any) -> list[str]:
    (low, high), places = sorted(ruler.get_view_interval()), ruler.get_majorticklocs()
    labels = ruler.get_major_formatter().format_ticks(places)
    return [label for label, place in zip(labels, places, strict=True) if low <= place <= high]


def _fit_labels(axis: Any, width: float, height: float, above: float) -> tuple[float, float, float, float]:
    """Place a panel's title, legend and axis labels within its cell, and return its left, bottom, right and top."""
    if not axis.axison:
        return 2, 2, 2, 2
    rows = [text.get_text() for text in axis.texts if text.get_label() == "_row"]
    beside, below = max(map(text_width, ["", *rows, *_tick_labels(axis.yaxis)])) + 7, _tick_labels(axis.xaxis)
    upright = below and axis.xaxis.majorTicks[0].label1.get_rotation() == 90
    under = 6 + (max(map(text_width, below)) if upright else 8.5 * max(map(_lines, ["", *below])))
    left, bottom = 3 + beside + LINE * _lines(axis.get_ylabel()), 6 + under + LINE * _lines(axis.get_xlabel())
    right, top = 12, 7 + above + 11 * _lines(axis.get_title())
    inner, tall = width - left - right, height - bottom - top
    overhang = max(text_width(axis.get_xlabel(), 8) / 2 - inner / 2 - right + 3, 0)
    axis.xaxis.set_label_coords(0.5 - overhang / inner, -under / tall)
    axis.yaxis.set_label_coords(-beside / inner, 0.5)
    start = min(0, width - left - 3 - text_width(axis.get_title(), 9.3))
    axis.title.set(x=start / inner, y=1 + above / tall, ha="left")
    if (legend := axis.get_legend()) and legend.get_label() == "above":
        legend.set_bbox_to_anchor(((4 - left) / inner, 1 + 3 / tall))
    return left, bottom, right, top
