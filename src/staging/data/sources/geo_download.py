"""Downloading from GEO into the cache, which is looked in first."""

import os
import re
from pathlib import Path

import requests
from rich.console import Console
from rich.progress import DownloadColumn, Progress
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

from staging.core.errors import InputError, some
from staging.core.storage import cache_folder, replacing
from staging.data.files.file import MAX_BYTES

FILES_URL = "https://ftp.ncbi.nlm.nih.gov/geo"
QUERY_URL = "https://www.ncbi.nlm.nih.gov/geo"
RETRY_WAITS = (0.5, 2, 6)


def series(accession: str, platform: str | None = None) -> Path:
    """The series matrix of an accession; a series on several platforms needs one named."""
    folder = _folder()
    single = folder / f"{accession}_series_matrix.txt.gz"
    named = folder / f"{accession}-{(platform or '').upper()}_series_matrix.txt.gz"
    if platform and not re.fullmatch(r"(?i)GPL\d+", platform):
        raise InputError(f"data.platform={platform} is not a platform accession such as GPL570.")
    candidates = [named, single] if platform else [single]
    if stored := next((path for path in candidates if path.exists()), None):
        return stored
    offered = [path.name for path in folder.glob(f"{accession}-GPL*_series_matrix.txt.gz")]
    if platform or not offered:
        url = f"{_url(FILES_URL)}/series/{_range(accession)}/{accession}/matrix/"
        if fetched := next((path for path in candidates if _download(url + path.name, path)), None):
            return fetched
        listing = folder / f"{accession}.html"
        offered = [listing.read_text(errors="replace")] if _download(url, listing) else []
    if platforms := sorted(set(re.findall(rf"{accession}-(GPL\d+)_series_matrix", " ".join(offered)))):
        raise InputError(
            f"{accession} is on several platforms: {some(platforms)}. Their values cannot be pooled, so choose "
            f"one, as in data.platform={platforms[0]}."
        )
    raise InputError(f"GEO has no series matrix for {accession}. Check the accession.")


def platform(accession: str) -> Path:
    """The annotation of a platform, or its own table where GEO has no annotation."""
    if not re.fullmatch(r"GPL\d+", accession):
        raise InputError(f"'{accession}' is not a platform accession.")
    if stored := stored_platform(accession):
        return stored
    sources = {
        f"{accession}.annot.gz": (
            f"{_url(FILES_URL)}/platforms/{_range(accession)}/{accession}/annot/{accession}.annot.gz"
        ),
        f"{accession}.txt": f"{_url(QUERY_URL)}/query/acc.cgi?targ=self&acc={accession}&form=text&view=data",
    }
    for name, url in sources.items():
        if _download(url, _folder() / name):
            return _folder() / name
    raise InputError(f"GEO has no annotation for {accession}. Give one as data.annotation.")


def stored_platform(accession: str, *folders: Path) -> Path | None:
    """A platform's file in one of the folders or in the cache."""
    suffixes = (".annot.gz", ".annot", ".txt")
    paths = (folder / f"{accession}{suffix}" for folder in (*folders, _folder()) for suffix in suffixes)
    return next((path for path in paths if path.is_file()), None)


def _folder() -> Path:
    return cache_folder() / "geo"


def _url(default: str) -> str:
    return os.environ.get("STAGING_GEO_URL", default).rstrip("/")


def _range(accession: str) -> str:
    return re.sub(r"\d{1,3}$", "nnn", accession)


def _download(url: str, path: Path) -> bool:
    """Fetch a file whole, with retries. Return False if the server does not have it."""
    retrying = Retrying(
        retry=retry_if_exception_type(requests.RequestException),
        stop=stop_after_attempt(len(RETRY_WAITS) + 1),
        wait=wait_chain(*map(wait_fixed, RETRY_WAITS)),
        reraise=True,
    )
    try:
        return retrying(_download_once, url, path)
    except requests.RequestException as error:
        raise InputError(
            f"Cannot download {url} ({type(error).__name__}). For a node with no network, run "
            f"'staging fetch' elsewhere and copy the files into {path.parent}."
        ) from None


def _download_once(url: str, path: Path) -> bool:
    with requests.get(url, stream=True, timeout=(15, 120)) as response:
        if response.status_code in (403, 404):
            return False
        response.raise_for_status()
        _save(response, path)
        return True


def _save(response: requests.Response, path: Path) -> None:
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with replacing(path) as partial, Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(path.name, total=int(response.headers.get("Content-Length", 0)) or None)
        with partial.open("wb") as stream:
            for block in response.iter_content(2**20):
                progress.advance(task, stream.write(block))
                if stream.tell() > MAX_BYTES:
                    raise InputError(f"{response.url} is larger than the limit of {MAX_BYTES >> 30} GiB.")
        with partial.open("rb") as stream:
            start = stream.read(200).lstrip().lower()
        if path.suffix != ".html" and start.startswith((b"<!doctype", b"<html")):
            raise requests.ConnectionError("the server sent a web page in place of the file")
