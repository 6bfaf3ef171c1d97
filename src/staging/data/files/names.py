"""Matching column names whatever their case and punctuation."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from unicodedata import normalize

from staging.core.errors import InputError, suggest


def plain(name: object) -> str:
    """The form in which `DX.bl`, `dx_bl` and `DX bl` are one name."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", str(name))).casefold()


def find(names: Iterable[str], *wanted: str) -> str | None:
    """The name that matches the first of `wanted` that any matches; an exact match wins."""
    names = list(names)
    by_plain = {plain(name): name for name in reversed(names)}
    for name in wanted:
        if (match := name if name in names else by_plain.get(plain(name))) is not None:
            return match
    return None


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """The names that a pattern with `*` wildcards matches; a plain pattern matches one name at most."""
    if "*" not in pattern:
        return [match] if (match := find(names, pattern)) else []
    family, _, rest = pattern.rpartition("/")
    prefix = f"{family}/" if family else ""
    wanted = "*".join(map(plain, rest.split("*")))
    return [name for name in names if name.startswith(prefix) and fnmatchcase(plain(name[len(prefix) :]), wanted)]


def require(names: Iterable[str], wanted: str, option: str) -> str:
    """The name that the user gave in `option`."""
    names = list(names)
    if match := find(names, wanted):
        return match
    raise InputError(f"{option} names the column '{wanted}', which is absent. {suggest(wanted, names)}")
