"""Exports that are not read, each with what to give in its place."""

import re

from staging.core.errors import InputError
from staging.data.files.file import File
from staging.data.files.names import plain
from staging.data.files.text import TextTable

_AS_MATRIX = "one table of features by samples, as CSV"
_SOMASCAN = (
    "a SomaScan ADAT file",
    "Read it with SomaDataIO in R or somadata in Python, and save SampleId and the seq columns as CSV",
)
_SOFT = ("a GEO SOFT file", "Use data=geo data.source=<the accession>")
_BY_SUFFIX = {
    r"adat": _SOMASCAN,
    r"soft": _SOFT,
    r"rds|rda|rdata": ("an R object", "Save the matrix with write.csv"),
    r"sav|zsav|dta|sas7bdat|xpt": ("an SPSS, Stata or SAS file", "Export it as CSV"),
    r"cel|idat|gpr|rcc": ("one array's raw data", f"Normalise the arrays together, and export {_AS_MATRIX}"),
    r"bam|cram|fastq|fq": ("a file of reads", f"Count the reads of each gene, and export {_AS_MATRIX}"),
    r"mtx|loom|h5|h5seurat": ("a single-cell matrix", "Sum each sample's cells, and save that as .h5ad or CSV"),
    r"tar|tgz": ("a tar archive", f"Unpack it and name the table; join files of single samples into {_AS_MATRIX}"),
}
# Names that one of the first rows starts with.
_BY_ROW_NAMES = {
    ("coldata", "rowdata"): _SOMASCAN,
    ("assay", "olinkid"): (
        "Olink's wide layout",
        "Export the long layout, with the columns SampleID, Assay and NPX, from the NPX software",
    ),
    ("samplegeoaccession", "seriesmatrixtablebegin"): ("a GEO series matrix", "Use data=geo data.source=<this file>"),
}
_ONE_SAMPLE = ("one sample's quantification", f"Join the samples, as tximport does, and export {_AS_MATRIX}")
_BY_HEADER = {
    ("effectivelength", "tpm", "numreads"): _ONE_SAMPLE,
    ("efflength", "estcounts", "tpm"): _ONE_SAMPLE,
    ("effectivelength", "expectedcount", "tpm"): _ONE_SAMPLE,
}


def check_format(file: File) -> None:
    """Refuse a file whose name shows a format that is not read."""
    for suffixes, (what, instead) in _BY_SUFFIX.items():
        if re.fullmatch(suffixes, file.suffix[1:]):
            raise _refusal(file, what, instead)


def check_layout(table: TextTable) -> None:
    """Refuse text whose first rows show a layout that is not read."""
    row_names, header = {plain(row[0]) for row in table.head}, set(map(plain, table.header[:20]))
    for found, layouts in ((row_names, _BY_ROW_NAMES), (header, _BY_HEADER)):
        for names, (what, instead) in layouts.items():
            if found.issuperset(names):
                raise _refusal(table.file, what, instead)


def _refusal(file: File, what: str, instead: str) -> InputError:
    return InputError(f"{file.name} is {what}, which is not read as a table. {instead}.")
