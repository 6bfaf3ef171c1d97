"""ADNI's gene expression profile."""

import numpy as np
import pandas as pd

from staging.core.errors import InputError
from staging.data.files.cells import decimal_points, text_cells
from staging.data.files.file import File
from staging.data.files.matrix import Matrix, parse_matrix
from staging.data.files.names import plain
from staging.data.files.sheet import check_unique
from staging.data.files.text import TextTable

_ANNOTATION = ["ProbeSet", "LocusLink", "Symbol"]


def read_profile(file: File, missing: tuple[str, ...] = ()) -> Matrix:
    """Read the profile with samples in rows. A sample's id is its PTID, and its visit too if that repeats."""
    table = TextTable(file)
    labelled = {plain(row[0]): at for at, row in reversed(list(enumerate(table.head)))}
    for label in ("ProbeSet", "SubjectID", "Visit"):
        if plain(label) not in labelled:
            raise InputError(f"{file.name} has no row '{label}'. Is it ADNI's expression profile as downloaded?")
    table.header_at = labelled["probeset"]
    above = [row + [""] * (table.width - len(row)) for row in table.head[: table.header_at]]
    people = np.array(above[labelled["subjectid"]][len(_ANNOTATION) :], dtype=object)
    count = int(np.flatnonzero(people != "").max(initial=-1)) + 1
    samples = slice(len(_ANNOTATION), len(_ANNOTATION) + count)
    sheet = pd.DataFrame({plain(row[0]): row[samples] for row in above}, dtype=object).replace({"": None})
    if sheet["subjectid"].isna().any():
        raise InputError(f"{file.name}: a sample has no SubjectID.")
    ids = sheet["subjectid"].str.upper()
    ids = ids.mask(ids.duplicated(keep=False), ids + "_" + sheet["visit"])
    check_unique(ids, f"samples in {file.name}")
    table.header = [*_ANNOTATION, *ids, "description", *[""] * table.width][: table.width]
    matrix = parse_matrix(table, ["description"], missing, _ANNOTATION).transposed()
    check_unique(matrix.columns.index, f"probe sets in {file.name}")
    if "rin" in sheet:
        sheet["rin"] = text_cells(decimal_points(text_cells(sheet["rin"]).fillna("").tolist()).to_pandas())
    return Matrix(matrix.values, sheet.set_axis(pd.Index(ids, dtype=object)).loc[matrix.rows.index], matrix.columns)
