"""Downloading from GEO into the cache, which is looked in first."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import requests
from rich.console import Console
from rich.progress import DownloadColumn, Progress
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

from staging.core.cache import cache_folder, prune, used
from staging.core.errors import InputError, some
from staging.core.storage import replacing
from staging.data.files.file import MAX_BYTES

FILES_URL = "https://ftp.ncbi.nlm.nih.gov/geo"
QUERY_URL = "https://www.ncbi.nlm.nih.gov/geo"
RETRY_WAITS = (0.5, 2, 6)
_HUMAN_GENES = "Human.GRCh38.p13.annot.tsv.gz"


class _Refused(requests.RequestException):
    """Status 403, which NCBI sends when it is busy, and also for some files that do not exist."""


class _WebPage(requests.RequestException):
    """A page with status 200 in place of a file."""


class _RefusedError(InputError):
    """A 403 that outlasted every attempt."""


def series(accession: str, platform: str | None = None) -> Path:
    """The series matrix of an accession; a series on several platforms needs one named."""
    if platform and not re.fullmatch(r"(?i)GPL\d+", platform):
        raise InputError(f"data.platform={platform} is not a platform accession such as GPL570.")
    stems = [f"{accession}-{platform.upper()}", accession] if platform else [accession]
    names = [f"{stem}_series_matrix.txt.gz" for stem in stems]
    if found := stored(names):
        return found
    offered = [path.name for path in _folder().glob(f"{accession}-GPL*_series_matrix.txt.gz")]
    refusals: list[InputError] = []
    if platform or not offered:
        url = f"{_series_url(accession)}/matrix/"
        if found := _first_of({name: url + name for name in names}, refusals):
            return found
        listing = _first_of({f"{accession}.html": url}, refusals)
        offered = [listing.read_text(errors="replace")] if listing else []
    platforms = sorted(set(re.findall(rf"{accession}-(GPL\d+)_series_matrix", " ".join(offered))))
    if platforms and (platform or "").upper() not in platforms:
        raise InputError(
            f"{accession} is on several platforms: {some(platforms)}{f', but not on {platform}' * bool(platform)}. "
            f"Their values cannot be pooled, so choose one, as in data.platform={platforms[0]}."
        )
    raise refusals[0] if refusals else InputError(f"GEO has no series matrix for {accession}. Check the accession.")


def platform(accession: str, beside: Path | None = None) -> Path:
    """The annotation of a platform, or its own table where GEO has none. With a folder `beside`, never a download."""
    if not re.fullmatch(r"GPL\d+", accession):
        raise InputError(f"'{accession}' is not a platform accession.")
    if found := stored([f"{accession}{suffix}" for suffix in (".annot.gz", ".annot", ".txt")], beside):
        return found
    if beside:
        raise InputError(f"Run 'staging fetch {accession}', or give the platform's file as data.annotation.")
    sources = {
        f"{accession}.annot.gz": (
            f"{_url(FILES_URL)}/platforms/{_range(accession)}/{accession}/annot/{accession}.annot.gz"
        ),
        f"{accession}.txt": f"{_url(QUERY_URL)}/query/acc.cgi?targ=self&acc={accession}&form=text&view=data",
    }
    refusals: list[InputError] = []
    if found := _first_of(sources, refusals):
        return found
    absent = InputError(f"GEO has no annotation for {accession}. Give one as data.annotation.")
    raise refusals[-1] if refusals else absent


def supplementary(accession: str, name: str) -> Path | None:
    """One of the submitter's files, if GEO has it."""
    path, owner = _folder() / name, re.match(r"GSE\d+", name)  # a SuperSeries lists the files of its parts
    return (
        path
        if path.is_file() or _download(f"{_series_url(owner[0] if owner else accession)}/suppl/{quote(name)}", path)
        else None
    )


def counts_name(accession: str) -> str:
    """What NCBI calls its own counts of a human series."""
    return f"{accession}_raw_counts_GRCh38.p13_NCBI.tsv.gz"


def counts(accession: str, again: bool = False) -> Path | None:
    """NCBI's own counts, if it has made them. A no stands until asked `again`, so a rerun reads the same values."""
    path = _folder() / counts_name(accession)
    if path.is_file():
        return path
    if (absent := path.with_suffix(".absent")).exists() and not again:
        return None
    if _download(f"{_url(QUERY_URL)}/download/?type=rnaseq_counts&acc={accession}&format=file&file={path.name}", path):
        return path
    absent.touch()
    return None


def human_genes(beside: Path | None = None) -> Path:
    """The symbols of the Entrez ids in NCBI's counts. With a folder `beside`, never a download."""
    if found := stored([_HUMAN_GENES], beside):
        return found
    url = f"{_url(QUERY_URL)}/download/?format=file&type=rnaseq_counts&file={_HUMAN_GENES}"
    if beside or not _download(url, _folder() / _HUMAN_GENES):
        raise InputError(f"Give NCBI's {_HUMAN_GENES} as data.annotation.")
    return _folder() / _HUMAN_GENES


def stored(names: Iterable[str], beside: Path | None = None) -> Path | None:
    """The first of some files that is in the folder `beside` or in the cache."""
    paths = (folder / name for name in names for folder in filter(None, (beside, _folder())))
    return next((used(path) for path in paths if path.is_file()), None)


def _folder() -> Path:
    return cache_folder() / "geo"


def _url(default: str) -> str:
    return os.environ.get("STAGING_GEO_URL", default).rstrip("/")


def _series_url(accession: str) -> str:
    return f"{_url(FILES_URL)}/series/{_range(accession)}/{accession}"


def _range(accession: str) -> str:
    return re.sub(r"\d{1,3}$", "nnn", accession)


def _first_of(urls: dict[str, str], refusals: list[InputError]) -> Path | None:
    """The first of some files that GEO gives. A lasting 403 may mean absent, so it only joins `refusals`."""
    for name, url in urls.items():
        try:
            if _download(url, _folder() / name):
                return _folder() / name
        except _RefusedError as error:
            refusals.append(error)
    return None


def _download(url: str, path: Path) -> bool:
    """Fetch a file whole, with retries. Return False if the server does not have it."""
    prune()
    retrying = Retrying(
        retry=retry_if_exception_type(requests.RequestException),
        stop=stop_after_attempt(len(RETRY_WAITS) + 1),
        wait=wait_chain(*map(wait_fixed, RETRY_WAITS)),
        reraise=True,
    )
    try:
        return retrying(_download_once, url, path)
    except _Refused:
        raise _RefusedError(
            f"NCBI refused {url} on every attempt (403). It does that when it is busy, and for some files that do not "
            "exist. Check the accession, and try again in a few minutes."
        ) from None
    except _WebPage as page:
        raise InputError(
            f"NCBI sent {page} in place of {url}. Try again later, or download it in a browser and save it as {path}."
        ) from None
    except requests.RequestException as error:
        raise InputError(
            f"Cannot download {url} ({type(error).__name__}). For a node with no network, run "
            f"'staging fetch' elsewhere and copy the files into {path.parent}."
        ) from None


def _download_once(url: str, path: Path) -> bool:
    with requests.get(url, stream=True, timeout=(15, 120)) as response:
        if response.status_code == 404:
            return False
        if response.status_code == 403:
            raise _Refused
        response.raise_for_status()
        _save(response, path)
        return True


def _save(response: requests.Response, path: Path) -> None:
    columns = (*Progress.get_default_columns(), DownloadColumn())
    console = Console(stderr=True)
    progress = Progress(*columns, console=console, disable=not console.is_terminal, transient=True)
    with replacing(path) as partial, progress:
        task = progress.add_task(path.name, total=int(response.headers.get("Content-Length", 0)) or None)
        with partial.open("wb") as stream:
            for block in response.iter_content(2**20):
                progress.advance(task, stream.write(block))
                if stream.tell() > MAX_BYTES:
                    raise InputError(f"{response.url} is larger than the limit of {MAX_BYTES >> 30} GiB.")
        with partial.open("rb") as stream:
            start = stream.read(2**16).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
        if start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
            if b"captcha" in start:
                raise _WebPage("a CAPTCHA page, which asks whether you are a robot,")
            if path.suffix != ".html":
                raise _WebPage("a web page")
