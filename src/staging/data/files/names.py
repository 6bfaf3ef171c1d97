"""Matching column names whatever their case and punctuation."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from unicodedata import normalize

from staging.core.errors import InputError, suggest


def plain(name: object) -> str:
    """The form in which `DX.bl`, `dx_bl` and `DX bl` are one name."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", str(name))).casefold()


def find(names: Iterable[str], *wanted: str) -> str | None:
    """The name that matches the first of `wanted` that any matches; an exact match wins."""
    return next((match for match in find_each(names, wanted) if match is not None), None)


def find_each(names: Iterable[str], wanted: Iterable[str]) -> Iterator[str | None]:
    """Yield the match of each wanted name. The names are respelt at most once, as there may be 50,000."""
    exact, by_plain = dict.fromkeys(names), dict[str, str]()
    for name in wanted:
        if name not in exact and not by_plain:
            by_plain = {plain(own): own for own in reversed(exact)}
        yield name if name in exact else by_plain.get(plain(name))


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
