"""A published list of features."""

import re
from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
from pydantic import model_validator

from staging.core.errors import InputError, some
from staging.core.settings import Name, Names
from staging.data.cohort import Origin
from staging.data.cohort.symbols import SYMBOL_COLUMNS, positions_of, probes_of, repair_date
from staging.data.files.file import File
from staging.data.files.names import find
from staging.data.files.text import text_lines
from staging.selection.none import KeepAll


class Fixed(KeepAll):
    """The features that a list or a file names, by id or by gene symbol."""

    features: Names = ()
    file: Name | None = None

    @model_validator(mode="after")
    def _names_some(self) -> Self:
        if not self.features and not self.file:
            raise ValueError("selection=fixed needs selection.file=genes.txt or selection.features=[A,B]")
        return self

    def eligible(self, features: pd.DataFrame, origin: Origin) -> list[str]:
        wanted = [*self.features, *(_listed_in(origin.read(File.at(self.file))) if self.file else ())]
        by_id = dict(zip(wanted, positions_of(wanted, features.index), strict=True))
        by_case = {name.casefold(): [name] for name in features.index}
        by_symbol = probes_of(features, {name: [name] for name, at in by_id.items() if at < 0})
        found = {
            name: [features.index[at]] if at >= 0 else by_case.get(name.casefold(), by_symbol[name])
            for name, at in by_id.items()
        }
        absent = [name for name, matches in found.items() if not matches]
        if 2 * len(absent) >= len(found):
            raise InputError(
                f"The data lacks {len(absent)} of the {len(found)} features in the fixed panel: {some(absent)}. For "
                "symbols, give data.annotation."
            )
        if absent:
            origin.notes.append(
                f"The data lacks {len(absent)} of the fixed panel's {len(found)} entries: {some(absent, 30)}."
            )
        return [name for matches in found.values() for name in matches]

    def describe(self, done: Mapping[str, Any]) -> str:
        return "A fixed list of features was used."


def _listed_in(file: File) -> list[str]:
    """The first cell of each line, but for comments and a header."""
    firsts = [re.split(r"[,;\t]", line)[0].strip().strip('"') for line in text_lines(file) if not line.startswith("#")]
    headers = ("feature", "probe", "marker", *SYMBOL_COLUMNS)
    return [repair_date(name) for name in firsts if name and not find([name], *headers)]
