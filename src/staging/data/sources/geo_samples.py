"""The sample sheet in the head of a GEO series matrix."""

import re

import pandas as pd

from staging.core.errors import InputError, some
from staging.data.cohort.labels import names_stages
from staging.data.cohort.roles import USUAL_NAMES
from staging.data.files.cells import MISSING
from staging.data.files.names import find

_IDENTIFYING = {
    "geo_accession": "!Sample_geo_accession",
    "title": "!Sample_title",
    "source": "!Sample_source_name_ch1",
    "description": "!Sample_description",
    "platform": "!Sample_platform_id",
}
# Between the pairs of `age: 80; sex: male`.
_NEXT_KEY = r"\s*[;,]\s*(?=[A-Za-z][\w ()/-]{0,30}:\s)"


def sample_sheet(lines: list[list[str]], name: str) -> pd.DataFrame:
    """One row a sample. Each characteristic is filed under its own key, whichever line it is on."""
    first = {cells[0]: cells[1:] for cells in reversed(lines)}
    if not (ids := list(filter(None, first.get("!Sample_geo_accession", [])))):
        raise InputError(f"{name} is not a GEO series matrix. For an ordinary table, use data=table data.path=...")
    samples: list[dict[str, str | None]] = [{} for _ in ids]
    for column, key in _IDENTIFYING.items():
        for number, cells in enumerate((cells[1:] for cells in lines if cells[0] == key), start=1):
            for sample, cell in zip(samples, cells, strict=False):
                sample[column if number == 1 else f"{column}{number}"] = cell
    characteristics = [cells for cells in lines if cells[0].startswith("!Sample_characteristics")]
    for number, (line, *cells) in enumerate(characteristics, start=1):
        for sample, cell in zip(samples, cells, strict=False):
            for pair in re.split(_NEXT_KEY, cell):
                key, colon, value = (part.strip() for part in pair.partition(":"))
                key, value = (key.lower(), value) if colon else (f"characteristic{number}", key)
                if value:
                    key = f"{key} ({line[-3:]})" if key in sample else key
                    sample[key] = None if value.lower() in MISSING else value
    sheet = pd.DataFrame(samples, pd.Index(ids, dtype=object), dtype=object)
    for column in characteristics_of(sheet):
        sheet = _with_list_split(sheet, column)
    return sheet


def characteristics_of(sheet: pd.DataFrame) -> tuple[str, ...]:
    """The columns that describe a sample, rather than name it."""
    return tuple(name for name in sheet if name.rstrip("0123456789") not in _IDENTIFYING)


def tissue_of(sheet: pd.DataFrame) -> str | None:
    """What the samples were taken from."""
    described = " ".join(sheet.filter(regex="tissue|source|cell type").iloc[0].dropna()).lower()
    if re.search(r"blood|pbmc|leu[ck]ocyte", described) and not re.search("serum|plasma", described):
        return "blood"
    return some(sheet["tissue"].dropna().unique(), 3) if "tissue" in sheet else None


def _with_list_split(sheet: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give the sex and the diagnosis in lists such as `Control, Female, 80` their own columns."""
    parts = sheet[column].dropna().astype(object).str.split(r"\s*[;,]\s*").explode()
    if parts.index.is_unique or find([column], *USUAL_NAMES["sex"]):
        return sheet
    is_sex = parts.str.fullmatch(r"(?i)(fe)?male|(wo)?man|[mf]").astype(bool)
    if (sex := parts[is_sex]).index.is_unique and 2 * len(sex) > sheet[column].count():
        parts = parts[~is_sex]
        sheet = sheet.assign(**{column: parts.groupby(level=0).agg(", ".join)})
        sheet = sheet if find(sheet, *USUAL_NAMES["sex"]) else sheet.assign(sex=sex)
    places = parts.groupby(level=0).cumcount()
    is_regular = parts.groupby(level=0).size().nunique() == 1
    if is_regular and not any(names_stages(sheet[name]) for name in characteristics_of(sheet)):
        stages = [found for _, found in parts.groupby(places.to_numpy()) if names_stages(found)]
        if len(stages) == 1 and "diagnosis" not in sheet:
            return sheet.assign(diagnosis=stages[0])
    return sheet
