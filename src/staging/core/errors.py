"""The error that users can fix, and the wording shared by its messages."""

import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or settings. The command line prints the message without a traceback."""


def some(items: Iterable[object], most: int = 8) -> str:
    """List the first few items, and count the rest."""
    names = [str(item)[:60] for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: float, noun: str, plural: str = "") -> str:
    """A number with its noun, as in `1 probe` and `2,000 probes`."""
    return f"{count:,.0f} {noun if round(count) == 1 else plural or noun + 's'}"


def joined(items: Iterable[str], word: str = "and") -> str:
    """Items as a sentence lists them: `a, b and c`."""
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """Name the closest choice, or list the choices when none is close."""
    choices = list(choices)
    close = get_close_matches(wrong, choices[:2000], n=1, cutoff=0.7)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {some(choices, 25)}."


def option(name: str, value: str | Iterable[object]) -> str:
    """An option as a word to paste into a shell, whatever characters its names hold."""
    if not isinstance(value, str):
        quoted = (f'"{item}"' if re.search(r"[,']|^\s|\s$", str(item)) else str(item) for item in value)
        value = f"[{','.join(quoted)}]"
    word = f"{name}={value}"
    return word if re.fullmatch(r"[\w.,:/+=@%\[\]-]+", word) else shlex.quote(word)
