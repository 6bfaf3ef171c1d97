"""Choosing clinical markers by name, pattern or group."""

from collections.abc import Collection, Iterable, Sequence

from staging.core.errors import InputError, some, suggest
from staging.core.settings import Group
from staging.data.files.names import find_each, matching


def members(name: str, group: Group, available: Collection[str], notes: list[str] | None = None) -> list[str]:
    """The markers of a group. Those of an optional group may be absent, which is noted."""
    found = {pattern: matching(available, pattern) for pattern in group.markers}
    absent = [pattern for pattern, names in found.items() if not names]
    if absent and (not group.optional or len(absent) == len(found)):
        raise InputError(f"'{name}' needs {some(absent)}, which the data lacks. {suggest(absent[0], available)}")
    if absent and notes is not None:
        notes.append(f"Dropped from {name}, because the data lacks them: {some(absent, 30)}.")
    return sorted({marker for names in found.values() for marker in names})


def among(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """The names that any pattern matches."""
    names = list(names) if patterns else []
    named = find_each(names, (pattern for pattern in patterns if "*" not in pattern))
    matched = (name for pattern in patterns if "*" in pattern for name in matching(names, pattern))
    return sorted({*filter(None, named), *matched})
