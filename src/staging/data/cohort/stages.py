"""The usual names of stages and of pairs of classes, and the order that they imply."""

import re
from collections.abc import Sequence

from staging.data.files.names import plain

STAGES = ("CN", "MCI", "AD")

_SPELLINGS = {
    "CN": r"cn|nl|nc|hc|cu|smc|ctr?l|normal|healthy|(healthy|normal|nondemented)?controls?|nondemented"
    r"|cognitively(normal|unimpaired)",
    "MCI": r"[ela]?mci|mildcognitiveimpairment",
    "AD": r"(probable)?(ad|alzheimers?(disease)?)(dementia|ad)?|dem|dementia|demented",
}
# Steps within a stage, as a share of the way to the next.
_STEPS = {"smc": 0.5, "emci": -0.2, "lmci": 0.2}
# The class that any other is compared with.
_UNAFFECTED = (
    r"unaffected|unimpaired|benign|stable(mci)?|smci|mci(stable|s|nc)|non(mci)?(converters?|progressors?)|(mci)?nc"
    r"|(event|disease|relapse|recurrence)free|alive|survivors?"
    r"|(healthy|normal|control)(controls?|subjects?|donors?|tissue|samples?|group|volunteers?|elderly)"
)
# Pairs whose second name usually means affected. What is high, or positive, may be the good thing, so users can say.
_POLES = (
    *(("negative", "positive"), ("neg", "pos"), ("-", "+"), ("minus", "plus"), ("absent", "present")),
    *(("no", "yes"), ("n", "y"), ("false", "true"), ("0", "1"), ("low", "high"), ("good", "poor"), ("good", "bad")),
)
_NEGATIONS = ("non", "not", "no", "un", "without")


def stage_of(label: object) -> str | None:
    """`CN`, `MCI` or `AD` for one of their usual spellings."""
    word = plain(label)
    return next((stage for stage, spelling in _SPELLINGS.items() if re.fullmatch(spelling, word)), None)


def with_known_order(classes: Sequence[str]) -> list[str]:
    """The classes as given, except that those whose order is known take it, among the places that they hold."""
    ranks = _ranks(classes)
    in_order = iter(sorted(ranks, key=ranks.__getitem__))
    return [next(in_order) if name in ranks else name for name in classes]


def implied_order(classes: Sequence[str]) -> list[str] | None:
    """The classes from least to most affected, where their names settle that."""
    if len(set(_ranks(classes).values())) == len(classes):
        return with_known_order(classes)
    if len(classes) == 2:
        return next(([low, high] for low, high in (classes, classes[::-1]) if _opposed(low, high)), None)
    return None


def _ranks(classes: Sequence[str]) -> dict[str, float]:
    ranks = {name: STAGES.index(stage) + _STEPS.get(plain(name), 0.0) for name in classes if (stage := stage_of(name))}
    unaffected = [name for name in classes if ranks.get(name, 1) <= 0.5 or re.fullmatch(_UNAFFECTED, plain(name))]
    if len(classes) == 2 and len(ranks) < 2 and len(unaffected) == 1:
        return {name: float(name not in unaffected) for name in classes}
    return ranks


def _opposed(low: str, high: str) -> bool:
    """Whether two names differ only by the two ends of a pair, as A- and A+ do, or by a negation."""
    first, second = (
        re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", name.casefold().replace("\u2212", "-")) for name in (low, high)
    )
    if any(first in (word + second, second + word) for word in _NEGATIONS):
        return True
    within_names = (pair for pair in _POLES if len(pair[0]) > 1 or pair[0] == "-")
    return (first, second) in _POLES or any(first != second == first.replace(*pair) for pair in within_names)
