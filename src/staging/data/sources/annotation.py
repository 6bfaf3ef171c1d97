"""Files that give probes their genes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.data.cohort import Origin
from staging.data.cohort.roles import SAMPLE_IDS
from staging.data.cohort.symbols import ASSIGNMENT, JOINER, SYMBOL_COLUMNS, gene_columns, without_version
from staging.data.files.cells import text_cells
from staging.data.files.file import File
from staging.data.files.matrix import Matrix
from staging.data.files.names import find
from staging.data.files.sheet import read_sheet


def add_annotation(genes: Matrix, path: str | Path, origin: Origin) -> Matrix:
    """Add symbols, Entrez ids and control flags from a probe annotation file, such as a GEO platform."""
    file = origin.read(File.at(path))
    sheet = read_sheet(file, (*SYMBOL_COLUMNS, ASSIGNMENT), comments=("!", "^", "#"))
    probes, usual = _probes_of(genes.columns.index), find(sheet, *SAMPLE_IDS)
    columns = (text_cells(sheet[name]).fillna("") for name in sorted(sheet, key=lambda name: name != usual))
    ids = max(map(without_version, columns), key=lambda column: probes.index[probes.isin(column)].nunique())
    named = gene_columns(sheet).set_axis(ids)
    if not probes.isin(ids).any() or not (named[["symbol", "entrez"]] != "").any(axis=None):
        raise InputError(
            f"{file.name} must have a column with the probe ids ({some(genes.columns.index, 3)}) and a "
            f"column 'symbol' or 'entrez'. It has: {some(sheet)}."
        )
    found = probes.to_frame("probe").join(named, on="probe", how="inner").drop(columns="probe")
    several = found.index.duplicated(keep=False)  # one row for each gene of a probe, or each probe of a feature
    joined = found[several].groupby(level=0).agg(lambda cells: JOINER.join(sorted(set(cells) - {""})))
    table = pd.concat([found[~several], joined]).reindex(np.arange(len(genes.columns)))
    return replace(genes, columns=table.set_axis(genes.columns.index))


def _probes_of(features: pd.Index) -> pd.Series:
    """The ids to look up for each position: a feature's own, and those in `A_1,A_2|10000` or `A_1#2`."""
    whole = pd.Series(without_version(features))
    parts = whole[whole.str.contains(r"[,;|#]")].str.replace(r"[|#]\d+$", "", regex=True).str.split(r"\s*[,;|]\s*")
    parts = parts.explode()
    probes = pd.concat([whole, pd.Series(without_version(parts), parts.index)])
    return probes[probes != ""]
