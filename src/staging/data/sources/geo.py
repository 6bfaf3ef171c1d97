"""GEO series matrix files and their platforms."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from staging.core.errors import InputError, some
from staging.core.settings import Name
from staging.data.cohort import Origin, Records
from staging.data.cohort.request import Request
from staging.data.files.cells import MISSING
from staging.data.files.file import File
from staging.data.files.matrix import parse_matrix
from staging.data.files.sheet import check_unique
from staging.data.files.text import TextTable
from staging.data.sources import geo_download
from staging.data.sources.base import Source
from staging.data.sources.table import add_annotation, add_sample_sheet, read_expression

SIMULATED_TITLE = "Simulated by ad-staging: no person, gene or value is real"
_IDENTIFYING = {
    "geo_accession": "!Sample_geo_accession",
    "title": "!Sample_title",
    "source": "!Sample_source_name_ch1",
    "description": "!Sample_description",
    "platform": "!Sample_platform_id",
}


class Geo(Source):
    """A GEO series, by accession or as a series matrix file. `path` can supply its values."""

    source: Name | None = None
    platform: Name | None = None
    path: Name | None = None

    def read(self, request: Request) -> Records:
        """The series, with symbols from its platform."""
        if not self.source:
            raise InputError("data=geo needs data.source, an accession such as GSE63060 or a series matrix file.")
        return add_sample_sheet(_read_series(self.source, self.platform, self.path, request), request)


def _read_series(source: str, platform: str | None, values: str | None, request: Request) -> Records:
    data = request.data
    accession = re.fullmatch(r"GSE\d+", source.upper())
    file = File.at(geo_download.series(accession[0], platform) if accession else source)
    table, lines, sheet = _open(file)
    origin = Origin(file.name.split("_series")[0], ["!Series_title", SIMULATED_TITLE] in lines, tissue=_tissue(sheet))
    origin.read(file)
    if values:
        records = read_expression(origin.read(File.at(values)), sheet, request, origin)
    elif len(table.head) < 2:
        files = [cells[1] for cells in lines if cells[0] == "!Series_supplementary_file"]
        raise InputError(
            f"{file.name} has no table: its values are in supplementary files. Download the matrix of values"
            f"{' (' + ' '.join(files) + ')' if files else ''} and add data.path=<that file>. "
            "Its sample names may be the GSM ids or the sample titles."
        )
    else:
        matrix = parse_matrix(table, missing=data.missing).transposed()
        if "series_matrix_table_end" not in table.comments[-1]:
            raise InputError(f"{file.name} is cut short: its table has no end line. Download it again.")
        check_unique(matrix.columns.index, f"probe ids in {file.name}")
        records = Records(sheet.reindex(matrix.rows.index), origin, matrix)
    records = replace(records, markers=tuple(name for name in sheet if name not in _IDENTIFYING))
    if data.annotation or values or records.genes is None or "platform" not in sheet:
        return records
    platform = str(sheet["platform"].iloc[0])
    try:
        annotation = geo_download.platform(platform) if accession else _local_platform(platform, file.path.parent)
        return replace(records, genes=add_annotation(records.genes, annotation, origin))
    except InputError as error:
        origin.notes.append(f"Probes have no gene symbols. {error}")
        return records


def fetch(accession: str, platform: str | None = None) -> list[Path]:
    """Fill the cache with a platform, or with a series and its platform."""
    if re.fullmatch(r"GPL\d+", accession):
        return [geo_download.platform(accession)]
    if not re.fullmatch(r"GSE\d+", accession):
        raise InputError(f"'{accession}' is not an accession such as GSE63060 or GPL6947.")
    sheet = _open(File(series := geo_download.series(accession, platform)))[2]
    return [series, *map(geo_download.platform, sheet["platform"].unique() if "platform" in sheet else [])]


def _open(file: File) -> tuple[TextTable, list[list[str]], pd.DataFrame]:
    """A series' table, the lines that describe it, and its samples."""
    table = TextTable(file, comments=("!", '"!'))
    lines = [cells for cells in map(table.cells, table.comments) if len(cells) > 1]
    return table, lines, sample_sheet(lines, file.name)


def sample_sheet(lines: list[list[str]], name: str) -> pd.DataFrame:
    """One row a sample. Each characteristic is filed under its own key, whichever line it is on."""
    first = {cells[0]: cells[1:] for cells in reversed(lines)}
    if not (ids := list(filter(None, first.get("!Sample_geo_accession", [])))):
        raise InputError(f"{name} is not a GEO series matrix. For an ordinary table, use data=table data.path=...")
    samples: list[dict[str, str | None]] = [{} for _ in ids]
    for column, key in _IDENTIFYING.items():
        for sample, cell in zip(samples, first.get(key, []), strict=False):
            sample[column] = cell
    characteristics = [cells for cells in lines if cells[0].startswith("!Sample_characteristics")]
    for number, (line, *cells) in enumerate(characteristics, start=1):
        for sample, cell in zip(samples, cells, strict=False):
            key, colon, value = (part.strip() for part in cell.partition(":"))
            key, value = (key.lower(), value) if colon else (f"characteristic{number}", key)
            if value:
                key = f"{key} ({line[-3:]})" if key in sample else key
                sample[key] = None if value.lower() in MISSING else value
    return pd.DataFrame(samples, pd.Index(ids, dtype=object), dtype=object)


def _tissue(sheet: pd.DataFrame) -> str | None:
    described = " ".join(sheet.filter(regex="tissue|source|cell type").iloc[0].dropna()).lower()
    if re.search(r"blood|pbmc|leu[ck]ocyte", described) and not re.search("serum|plasma", described):
        return "blood"
    return some(sheet["tissue"].dropna().unique(), 3) if "tissue" in sheet else None


def _local_platform(platform: str, beside: Path) -> Path:
    if found := geo_download.stored_platform(platform, beside):
        return found
    raise InputError(f"Run 'staging fetch {platform}', or give the platform's file as data.annotation.")
