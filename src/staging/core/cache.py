"""The cache of selections, simulated cohorts and downloads, and its size limit."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from staging.core.errors import InputError

_DEFAULT_GIGABYTES = 10.0
# Only these are ever removed. Downloads go last, since a node may have no network to fetch them again.
_ENTRIES = {"selections/*.npz": 0, "simulated/seed*-*/": 0, "geo/G[SP][EL][0-9]*": 1}
# Another run may still be reading what was used this recently.
_SECONDS_IN_USE = 3600


def cache_folder() -> Path:
    """Where it is; `STAGING_CACHE` moves it."""
    return Path(os.environ.get("STAGING_CACHE") or user_cache_path("staging")).expanduser()


def used(path: Path) -> Path:
    """Note that an entry is in use, so that it is among the last to go."""
    if path.is_relative_to(cache_folder()):
        with suppress(OSError):
            os.utime(path)
    return path


def prune() -> None:
    """Remove the entries that were used longest ago, until the rest fit in `STAGING_CACHE_GB`."""
    limit, entries = _limit(), []
    for pattern, rank in _ENTRIES.items():
        for path in cache_folder().glob(pattern):
            with suppress(OSError):  # another run may be pruning too
                files = [one for one in path.rglob("*") if one.is_file()] if path.is_dir() else [path]
                entries.append((rank, path.stat().st_mtime, sum(one.stat().st_size for one in files), path))
    total = sum(size for _, _, size, _ in entries)
    for _, last_used, size, path in sorted(entries):
        if total > limit and time.time() - last_used > _SECONDS_IN_USE:
            with suppress(OSError):
                # Renamed first, so that nobody takes half a folder for a whole one.
                shutil.rmtree(path.rename(path.with_suffix(".removed"))) if path.is_dir() else path.unlink()
                total -= size


def _limit() -> float:
    given = os.environ.get("STAGING_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 1e9
    raise InputError(f"STAGING_CACHE_GB={given} is not valid. Give the cache's limit in gigabytes, such as 10.")
