"""Finding the values of a GEO series whose matrix file has no table."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from staging.core.errors import InputError, option, suggest
from staging.data.sources import geo_download

_TABLE = r"(?i)\.(txt|tsv|csv|tab|gct|xlsx?|parquet)(\.gz)?$"
_NO_VALUES = (
    r"(?i)readme|filelist|annot|meta.?data|pheno|clinical|sample.?(info|sheet|key)"
    r"|diff.?exp|differential|results|[\W_]degs?[\W_]"
)
_UNPROCESSED = r"(?i)raw|(non|not|un).?normali[sz]ed"
_NORMALISED = r"(?i)norm|processed|tpm|[fr]pkm|cpm|vst|rlog"


@dataclass(frozen=True)
class ValueFiles:
    """The files that may hold a series' values.

    Attributes
    ----------
    supplementary
        The names of the submitter's files.
    counts
        The name of NCBI's own counts, which it makes for most human RNA-seq.
    beside
        The folder of a series given as a file, for which nothing is downloaded.
    """

    accession: str
    supplementary: list[str]
    is_sequenced: bool
    counts: str | None
    beside: Path | None

    @classmethod
    def of(cls, lines: list[list[str]], accession: str, beside: Path | None = None) -> ValueFiles:
        """From the lines that describe a series."""

        def cells(key: str) -> set[str]:
            return {cell for line in lines if line[0] == key for cell in line[1:] if cell not in ("", "NONE")}

        names = sorted(re.split(r"[/\\]", unquote(url))[-1] for url in cells("!Series_supplementary_file"))
        strategies = {name.lower() for name in cells("!Sample_library_strategy")}
        has_counts = "rna-seq" in strategies and cells("!Sample_organism_ch1") <= {"Homo sapiens"}
        counts = geo_download.counts_name(accession) if has_counts else None
        return cls(accession, names, bool(strategies), counts, beside)

    def named(self, name: str) -> Path:
        """The file that `data.file` names."""
        if name not in (offered := [*filter(None, [self.counts]), *self.supplementary]):
            raise InputError(f"{self.accession} has no file '{name}'. {suggest(name, offered)}")
        if (path := self._path(name, again=True)) is None:
            raise self._choice(f"{name} is not {'beside the series matrix' if self.beside else 'at GEO'}.")
        return path

    def evident(self) -> Path | None:
        """NCBI's counts, or else the one supplementary table that is meant for analysis, if the choice is clear."""
        try:
            if self.counts and (path := self._path(self.counts)):
                return path
        except InputError as error:  # other values in their place would change the result
            raise self._choice(str(error)) from None
        tables = [name for name in self.supplementary if re.search(_TABLE, name) and not re.search(_NO_VALUES, name)]
        raw = [name for name in tables if re.search(_UNPROCESSED, name)]
        normalised = [name for name in tables if name not in raw and re.search(_NORMALISED, name)]
        # Reads are best as counts, and arrays as their submitter normalised them.
        best = [name for name in tables if name not in (normalised if self.is_sequenced else raw)]
        if len(tables) > 1 and len(best) == 1 and re.search("(?i)count|raw" if self.is_sequenced else "", best[0]):
            tables = best
        return self._path(tables[0]) if len(tables) == 1 else None

    def required(self) -> Path:
        """The evident file, or an error that lists the files."""
        if (path := self.evident()) is None:
            raise self._choice(f"{self.accession} has no table: its values are in supplementary files.")
        return path

    def _path(self, name: str, again: bool = False) -> Path | None:
        if self.beside:
            return geo_download.stored([name, name.removesuffix(".gz")], self.beside)
        if name == self.counts:
            return geo_download.counts(self.accession, again)
        return geo_download.supplementary(self.accession, name)

    def _choice(self, problem: str) -> InputError:
        names = [*self.supplementary, *[f"{self.counts} (NCBI's counts, if it has made them)"] * bool(self.counts)]
        tables = [name for name in self.supplementary if re.search(_TABLE, name)]
        if self.beside:
            fix = "Download the matrix of values and add data.path=<that file>, or give the accession as data.source."
        elif tables:
            fix = f"Choose one, as in {option('data.file', tables[0])}, or give your own as data.path."
        else:
            fix = "None is a table. Join the samples' own files into one matrix, and give it as data.path."
        return InputError("\n  ".join([problem, *names]) + f"\n{fix}")
