"""GEO series matrix files and their platforms."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from staging.core.errors import InputError, some
from staging.core.settings import Name
from staging.data.cohort import Origin, Records
from staging.data.cohort.request import Request
from staging.data.cohort.symbols import annotate
from staging.data.files.file import File
from staging.data.files.matrix import Matrix, parse_matrix
from staging.data.files.sheet import check_unique
from staging.data.files.text import TextTable
from staging.data.sources import geo_download
from staging.data.sources.annotation import add_annotation
from staging.data.sources.geo_samples import characteristics_of, sample_sheet, tissue_of
from staging.data.sources.geo_values import ValueFiles
from staging.data.sources.sample_sheet import with_id_of
from staging.data.sources.table import Layout, add_sample_sheet, read_expression

SIMULATED_TITLE = "Simulated by ad-staging: no person, gene or value is real"


class Geo(Layout):
    """A GEO series, by accession or as a series matrix file. One of its files, or a `path`, can supply its values."""

    source: Name | None = None
    platform: Name | None = None
    file: Name | None = None
    path: Name | None = None

    def read(self, request: Request) -> Records:
        """The series, with symbols from its platform."""
        if not self.source:
            raise InputError("data=geo needs data.source, an accession such as GSE63060 or a series matrix file.")
        if self.file and self.path:
            raise InputError("data.file and data.path both name the values. Drop one.")
        series, data = _Series(self.source, self.platform), request.data
        sheet = series.sheet
        origin = Origin(series.name, ["!Series_title", SIMULATED_TITLE] in series.lines, tissue=tissue_of(sheet))
        origin.read(series.table.file)
        values = Path(self.path) if self.path else series.files.named(self.file) if self.file else None
        if not values and not series.has_table:
            values = series.files.required()
            others = some(name for name in series.files.supplementary if not name.startswith(values.name))
            origin.notes.append(
                f"Values are from {values.name}." + f" data.file chooses another: {others}." * bool(others)
            )
        if values:
            own = replace(request, data=with_id_of(sheet, data))
            records = read_expression(origin.read(File.at(values)), sheet, own, origin, self)
        else:
            matrix = series.matrix(data.missing)
            records = Records(sheet.reindex(matrix.rows.index), origin, matrix)
        if records.genes and not data.annotation:
            records = replace(records, genes=series.annotated(records.genes, values, origin))
        return add_sample_sheet(replace(records, markers=characteristics_of(sheet)), request, self.samples_worksheet)


def fetch(accession: str, platform: str | None = None, file: str | None = None) -> list[Path]:
    """Fill the cache with a platform, or with a series, its named or evident `file` of values, and its genes."""
    if re.fullmatch(r"GPL\d+", accession):
        return [geo_download.platform(accession)]
    if not re.fullmatch(r"GSE\d+", accession):
        raise InputError(f"'{accession}' is not an accession such as GSE63060 or GPL6947.")
    series = _Series(accession, platform)
    values = series.files.named(file) if file else None if series.has_table else series.files.evident()
    return [series.table.file.path, *filter(None, (values, series.annotation(values)))]


class _Series:
    """A series matrix: its `table`, the `lines` that describe it, its sample `sheet` and its other `files`."""

    def __init__(self, source: str, platform: str | None) -> None:
        is_accession = re.fullmatch(r"(?i)GSE\d+", source)
        file = File.at(geo_download.series(source.upper(), platform) if is_accession else source)
        self.name = file.name.split("_series")[0]
        self.table = TextTable(file, comments=("!", '"!'))
        self.has_table = len(self.table.head) > 1
        self.lines = [cells for cells in map(self.table.cells, self.table.comments) if len(cells) > 1]
        self.sheet = sample_sheet(self.lines, file.name)
        self.platforms = list(self.sheet.get("platform", pd.Series()).dropna().unique())
        if platform and self.platforms and platform.upper() not in self.platforms:
            raise InputError(f"{self.name} is on {some(self.platforms)}, not on {platform}. Drop data.platform.")
        stated = (cells[1] for cells in self.lines if cells[0] == "!Series_geo_accession")
        accession = source.upper() if is_accession else next(stated, self.name)
        self.files = ValueFiles.of(self.lines, accession, None if is_accession else file.path.parent)

    def matrix(self, missing: tuple[str, ...]) -> Matrix:
        """Its own table, with samples in rows."""
        matrix, name = parse_matrix(self.table, missing=missing).transposed(), self.table.file.name
        if "series_matrix_table_end" not in self.table.comments[-1]:
            raise InputError(f"{name} is cut short: its table has no end line. Download it again.")
        check_unique(matrix.columns.index, f"probe ids in {name}")
        return matrix

    def annotation(self, values: Path | None) -> Path | None:
        """The file that gives genes to the features of its table or of other `values`. A sequencer has none."""
        beside = self.files.beside
        if values and values.name.removesuffix(".gz") == (self.files.counts or "").removesuffix(".gz"):
            return geo_download.human_genes(beside)
        if not self.platforms or (values and self.files.is_sequenced):
            return None
        return geo_download.platform(self.platforms[0], beside)

    def annotated(self, genes: Matrix, values: Path | None, origin: Origin) -> Matrix:
        """The features with symbols, unless they came with their own or none can be had."""
        if values and (annotate(genes.columns)["symbol"] != "").any():
            return genes
        try:
            return add_annotation(genes, file, origin) if (file := self.annotation(values)) else genes
        except InputError as error:
            origin.notes.append(f"Probes have no gene symbols. {error}")
            return genes
