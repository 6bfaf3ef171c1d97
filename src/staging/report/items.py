"""What a report is made of: sections of figures, tables and text, each a function of the run folder.

The function returns nothing, or something empty, for a run that it does not apply to. Its name names its files.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from staging.run.folder import Run

type Words = str | Callable[[Run], str]
type Kind = Literal["figure", "table", "gene_table", "text", "bullets", "references"]
type _Decorator = Callable[[Callable[[Run], Any]], "Item"]


@dataclass(frozen=True)
class Item:
    """One part of a section. A caption first says what is shown. An `individual` item is never shared."""

    name: str
    kind: Kind
    make: Callable[[Run], Any]
    title: Words = ""
    caption: Words = ""
    individual: bool = False


@dataclass(frozen=True)
class Section:
    """A heading and its items. It is left out where none of them applies."""

    name: str
    heading: str
    items: Sequence[Item]


def item(kind: Kind, title: Words = "", caption: Words = "", individual: bool = False) -> _Decorator:
    """Make a function an item of any kind."""
    return lambda make: Item(make.__name__.lstrip("_"), kind, make, title, caption, individual)


def figure(title: Words, caption: Words, individual: bool = False) -> _Decorator:
    """A numbered figure, from a function that returns the figure of `canvas.panels`."""
    return item("figure", title, caption, individual)


def table(title: Words, caption: Words = "", individual: bool = False) -> _Decorator:
    """A numbered table that sorts, copies and downloads, from a function that returns a DataFrame."""
    return item("table", title, caption, individual)


def text(title: Words = "") -> _Decorator:
    """Prose, from a function that returns or yields paragraphs."""
    return item("text", title)
