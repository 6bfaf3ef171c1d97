"""Matching a table's sample names to a sheet's ids, through what tools add to them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher, get_close_matches
from typing import NamedTuple
from unicodedata import normalize

import pandas as pd

from staging.core.errors import InputError, option, some
from staging.data.cohort.roles import SAMPLE_IDS
from staging.data.files.cells import text_cells
from staging.data.files.names import find, plain, require

# What tools write for each sample beside its values, and the one kind of value that a tool's makers mean for analysis.
NOT_VALUES = re.compile(
    r"(?i)detection|(?<![a-z])([pq][\W_]?val(ue)?s?|fdr|call|flags?)(?![a-z])|std[\W_]?(err|dev)|beads|narrays"
    r"|peptides|precursors|ms[\W_]?ms[\W_]?count|spectral[\W_]?count|coverage|identification"
)
BEST_VALUES = re.compile(r"(?i)lfq[\W_]?intensity|avg[\W_]?signal|pg[\W_]?quantity")
_LEAST_PATTERN = 3
_MOST_WORDS = 40
_MOST_COMPARED = 300


class _Pair(NamedTuple):
    """A name, the id that it stands for, and the words round that id with `#` for numbers."""

    name: str
    id: str
    around: str = ""


@dataclass(frozen=True)
class SampleMatch:
    """The id in a sheet's `column` for each name that has one.

    Attributes
    ----------
    passed_over
        Names that hold an id but another kind of value, with the words that say so.
    """

    column: str = ""
    ids: dict[str, str] = field(default_factory=dict)
    passed_over: dict[str, str] = field(default_factory=dict)

    @property
    def respelt(self) -> dict[str, str]:
        """The names that differ from their ids."""
        return {name: found for name, found in self.ids.items() if name != found}


def match_samples(
    names: Iterable[str], sheet: pd.DataFrame, column: str | None = None, values: str | None = None
) -> SampleMatch:
    """Match names one to one with the sheet's `column`, or with whichever matches most.

    Where each sample has several names, `values` holds words of the wanted one. What stays in doubt is an error.
    """
    names = list(dict.fromkeys(filter(None, names)))
    usual = find(sheet, *SAMPLE_IDS)
    columns = [require(sheet, column, "data.id")] if column else sorted(sheet, key=lambda name: name != usual)
    cells = {name: text_cells(sheet[name]).dropna() for name in columns}
    exact = {name: set(ids).intersection(names) for name, ids in cells.items()}
    closest = max(columns, key=lambda name: len(exact[name]))
    as_spelt = SampleMatch(closest, {name: name for name in names if name in exact[closest]})
    if len(as_spelt.ids) == len(names):
        return as_spelt
    if 2 * len(as_spelt.ids) >= min(len(names), len(sheet)):
        cells = {closest: cells[closest]}
    words = {name: _words(name) for name in names}
    pairs = {name: _pairs(words, ids.unique().tolist()) for name, ids in cells.items() if column or _could_be_ids(ids)}
    counts = {name: len({pair.id for pair in found}) for name, found in pairs.items()}
    if not (most := max(counts.values(), default=0)):
        return as_spelt
    if 2 * len(as_spelt.ids) >= most:
        return _one_to_one(closest, pairs[closest], values) if closest in pairs else as_spelt
    rivals = sorted((name for name in pairs if 2 * counts[name] > most), key=lambda name: -counts[name])
    match = _one_to_one(rivals[0], pairs[rivals[0]], values)
    for rival in rivals[1:]:
        _check_agreement(match, rival, pairs[rival], cells)
    return match


def closest_names(names: Collection[str], ids: Collection[str]) -> list[tuple[str, str]]:
    """A few pairs of a name and an id, the most alike first."""
    ids, names = list(ids), list(names)[:_MOST_COMPARED]
    pairs = [(name, found) for found in ids[:5] for name in get_close_matches(found, names, n=1, cutoff=0.3)]
    pairs += [(name, found) for name in names[-5:] for found in get_close_matches(name, ids[:_MOST_COMPARED], 1, 0.3)]
    return sorted(dict.fromkeys(pairs), key=lambda pair: -SequenceMatcher(None, *pair).ratio())[:3]


def no_match(across: Sequence[str], down: Sequence[str], sheet: pd.DataFrame, column: str | None) -> InputError:
    """The error for a table none of whose column or row names is in the sheet."""
    distinct = [name for name in sheet if 2 * sheet[name].nunique() > len(sheet)] or list(sheet)
    column = find(sheet, column) if column else find(distinct, *SAMPLE_IDS) or distinct[0]
    ids = text_cells(sheet[column]).dropna()
    half = _MOST_COMPARED // 2
    close = closest_names([*down[:half], *across[:half]], ids)
    return InputError(
        "The sample sheet has none of the table's sample ids."
        + (f"\n  The table's columns: {some(across, 10)}" if len(across) else "")
        + f"\n  The table's rows: {some(down, 4)}"
        + f"\n  The sheet's '{column}': {some(ids, 4)}"
        + "".join(f"\n  Closest: '{name}' in the table, '{found}' in the sheet" for name, found in close)
        + "\nGive the sheet a column with the table's names. If the table has a row for each sample and feature, name "
        "its columns with data.id, data.feature and data.values."
    )


def shape_of(name: str) -> str:
    """A name's words, with `#` for every number."""
    return re.sub(r"\d+", "#", " ".join(_words(name)))


def with_words(names: Collection[str], values: str) -> list[str]:
    """The names that hold the words of `data.values`."""
    if not (found := [name for name in names if plain(values) in plain(name)]):
        raise InputError(f"data.values names '{values}', which no column of values holds. There are: {some(names)}.")
    return found


def _words(name: str) -> list[str]:
    """Case and punctuation go, and so does the X that R puts before a digit."""
    return re.findall(r"[^\W_]+", re.sub(r"^X(?=\d)", "", normalize("NFKC", name)).casefold())


def _key(words: Sequence[str]) -> str:
    """The same for `S-01` and `S01`, but not for `1-11` and `11-1`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _is_count(words: Sequence[str]) -> bool:
    return len(words) == 1 and words[0].isdigit() and len(words[0]) < 4


def _could_be_ids(cells: pd.Series) -> bool:
    """Small numbers turn up inside any names, so they count only in a column that is called an id."""
    if 2 * cells.nunique() <= len(cells):
        return False
    is_named = re.fullmatch(r".*id|sample(name|no|number)?", plain(cells.name))
    return bool(is_named) or not all(re.fullmatch(r"-?\d{1,3}|-?\d*\.\d+(e-?\d+)?", cell) for cell in cells[:50])


def _pairs(names: dict[str, list[str]], ids: list[str]) -> list[_Pair]:
    """Every name that is an id, however spelt; then those that hold an id, or that an id holds."""
    id_words = {found: _words(found) for found in ids}
    whole = [_Pair(name, name) for name in names if name in id_words]
    left = {name: words for name, words in names.items() if name not in id_words}
    free = {found: words for found, words in id_words.items() if found not in names}
    name_of, id_of = _by_key(left, zeros=False), _by_key(free, zeros=False)
    whole += [_Pair(name, id_of[key]) for key, name in name_of.items() if key in id_of]
    for name, found, _ in whole:
        left.pop(name, None)
        free.pop(found, None)
    stems = {found: _words(re.sub(r"^.*[/\\]|(\.[A-Za-z]\w*)+$", "", found)) for found in ids}
    uncounted = {name: words for name, words in left.items() if not _is_count(words)}
    readings = [
        _inside(left, id_words),
        [_Pair(name, found, "#") for found, name, _ in _inside(free, uncounted)],
        _inside(left, stems) if stems != id_words else [],
    ]
    inside = max(readings, key=lambda pairs: len({pair.id for pair in pairs}))
    if whole:  # beside names that match as they are, `S05_failed` is another sample
        shared = Counter(pair.around for pair in inside)
        inside = [pair for pair in inside if shared[pair.around] >= _LEAST_PATTERN]
    # A few names that happen to hold an id are no pattern.
    found_ids = len({pair.id for pair in inside})
    return whole + inside * (found_ids >= max(min(len(ids), len(left), 20) / 2, min(len(ids), len(names), 2)))


def _by_key(words_of: dict[str, list[str]], zeros: bool = True) -> dict[str, str]:
    """Each name under a key that no other has. Spreadsheets drop the leading `zeros` of a number."""
    keys = {name: _key(words) for name, words in words_of.items() if words}
    if not zeros:
        keys = {name: key.lstrip("0") if key.isdigit() else key for name, key in keys.items()}
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if counts[key] == 1}


def _inside(outer: dict[str, list[str]], inner: dict[str, list[str]]) -> list[_Pair]:
    """The `inner` names that each `outer` one holds as whole words; of `S1` and `S1_B`, the longer."""
    by_key = _by_key(inner)
    longest, pairs = max(map(len, inner.values()), default=0) + 1, {}
    for name, words in outer.items() if by_key else ():
        reached = 0
        for start in range(len(words) if len(words) <= _MOST_WORDS else 0):
            for end in range(min(len(words), start + longest), max(start, reached), -1):
                if (found := by_key.get(_key(words[start:end]))) is not None:
                    around = re.sub(r"\d+", "#", " ".join([*words[:start], "*", *words[end:]]))
                    pairs[name, found], reached = _Pair(name, found, around), end
                    break
    return list(pairs.values())


def _one_to_one(column: str, pairs: list[_Pair], values: str | None) -> SampleMatch:
    """Narrow the pairs to one kind of value."""
    kept = pairs
    if values:
        wanted = set(with_words([pair.name for pair in pairs], values))
        same = [pair for pair in pairs if plain(pair.around) == plain(re.sub(r"\d", "", values))]
        kept = [pair for pair in same if pair.name in wanted] or [pair for pair in pairs if pair.name in wanted]
    bare = {pair.id for pair in kept if not pair.around}
    beside_bare = {pair.around for pair in kept if pair.around and pair.id in bare}
    for preferred in (
        lambda around: around not in beside_bare,
        lambda around: not NOT_VALUES.search(around),
        lambda around: not around or BEST_VALUES.search(around),
    ):
        if _clash(kept):
            kept = [pair for pair in kept if preferred(pair.around)] or kept
    if clash := _clash(kept):
        raise _in_doubt(column, clash)
    ids = {pair.name: pair.id for pair in kept}
    return SampleMatch(column, ids, {pair.name: pair.around for pair in pairs if pair.name not in ids})


def _clash(pairs: list[_Pair]) -> list[_Pair]:
    """Some pairs that share a name or an id."""
    for side in (0, 1):
        groups = defaultdict(list)
        for pair in pairs:
            groups[pair[side]].append(pair)
        if shared := next((group for group in groups.values() if len(group) > 1), None):
            return shared
    return []


def _in_doubt(column: str, clash: list[_Pair]) -> InputError:
    name, found, around = clash[0]
    fix = "Give the sheet a column with the table's own names"
    if clash[1].name == name:
        ids = some(pair.id for pair in clash)
        return InputError(f"The table's '{name}' could be any of {ids} in the sheet's '{column}'. {fix}.")
    names = some(pair.name for pair in clash)
    if len({pair.around for pair in clash}) < len(clash):
        return InputError(
            f"Several samples of the table stand for '{found}' in the sheet's '{column}': {names}. {fix}, and name "
            "their person with data.subject; or merge them."
        )
    words = max(re.split(r"[*#]", around), key=len).strip()
    return InputError(
        f"The table has several kinds of value for '{found}': {names}. Choose one by words of its name, as in "
        f"{option('data.values', words)}."
    )


def _check_agreement(match: SampleMatch, rival: str, pairs: list[_Pair], cells: dict[str, pd.Series]) -> None:
    """Refuse a match that another column of the sheet would make otherwise."""
    ours, theirs = ({cell: row for row, cell in cells[name].items()} for name in (match.column, rival))
    rows = defaultdict(set)
    for pair in pairs:
        rows[pair.name].add(theirs[pair.id])
    for name, found in match.ids.items():
        if rows[name] and ours[found] not in rows[name]:
            raise InputError(
                f"The table's '{name}' fits one row of the sheet by '{match.column}' and another by '{rival}'. "
                f"Choose the column, as in {option('data.id', match.column)}."
            )
