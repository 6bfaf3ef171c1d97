"""The usual spellings of the three stages, and which classes a study has."""

import re
from collections.abc import Sequence

import pandas as pd

from staging.errors import InputError, some
from staging.files.cells import categories
from staging.files.names import plain

STAGES = ("CN", "MCI", "AD")
MIN_PEOPLE = 5
MAX_CLASSES = 50

_SPELLINGS = {
    "CN": r"cn|nl|nc|hc|cu|smc|ctr?l|normal|healthy|(healthy|normal|nondemented)?controls?|nondemented"
    r"|cognitively(normal|unimpaired)",
    "MCI": r"[ela]?mci|mildcognitiveimpairment",
    "AD": r"(probable)?(ad|alzheimers?(disease)?)(dementia|ad)?|dem|dementia|demented",
}
_UNCLEAR = r"(?i)\bto\b|borderline|^(other|unknown|unclear|uncertain|undetermined)$"


def stage_of(label: object) -> str | None:
    """`CN`, `MCI` or `AD` for one of their usual spellings."""
    word = plain(label)
    return next((stage for stage, spelling in _SPELLINGS.items() if re.fullmatch(spelling, word)), None)


def names_stages(column: pd.Series) -> bool:
    """Whether a column evidently holds the diagnosis."""
    counts = column.dropna().value_counts()
    if len(counts) > MAX_CLASSES:
        return False
    stages = counts.groupby(counts.index.map(stage_of)).sum()
    return len(stages) >= 2 and stages.sum() >= 0.7 * counts.sum()


def read_labels(column: pd.Series, wanted: Sequence[str]) -> tuple[pd.Series, pd.Series]:
    """Return each sample's label, and the reason for each that has none."""
    given = categories(column)
    found = given.dropna().unique().tolist()
    if wanted:
        spelling, why = _wanted_spellings(found, wanted), "class '{}' is not in data.classes"
    elif len({stage_of(label) for label in found} - {None}) >= 2:
        spelling = {label: stage_of(label) or label for label in found if not re.search(_UNCLEAR, label)}
        why = "ambiguous status '{}'"
    else:
        spelling, why = {label: label for label in found}, ""
    labels = given.map(spelling).astype(object)
    reasons = given[labels.isna()].map(lambda label: "no label" if pd.isna(label) else why.format(label))
    return labels, reasons


def class_order(labels: pd.Series, wanted: Sequence[str]) -> tuple[list[str], bool]:
    """Return the classes, and whether their order means severity."""
    found = set(labels.dropna())
    if wanted:
        return _written_as(wanted), True
    if found <= set(STAGES):
        return [stage for stage in STAGES if stage in found], True
    return sorted(found), False


def check_classes(samples: pd.DataFrame, classes: Sequence[str]) -> None:
    """Refuse classes that cannot be split."""
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The label has {len(classes):,} values ({some(classes, 4)}), over the limit of {MAX_CLASSES} "
            "classes. Is data.label the column of classes?"
        )
    if len(classes) < 2:
        raise InputError(f"At least two classes are needed, and the labels hold: {some(classes) or 'none'}.")
    people = samples.groupby("label")["subject_id"].nunique().reindex(classes, fill_value=0)
    if len(small := people[people < MIN_PEOPLE]):
        large = people.index[people >= MIN_PEOPLE]
        fix = f"Keep the others with data.classes=[{','.join(large)}]" if len(large) > 1 else "Add people"
        counts = some(f"'{name}' has {count}" for name, count in small.items())
        raise InputError(f"A class needs {MIN_PEOPLE} people to be split, and is too small: {counts}. {fix}.")


def _written_as(wanted: Sequence[str]) -> list[str]:
    stages = [stage for name in wanted if (stage := stage_of(name))]
    if len(set(wanted)) < len(wanted):
        raise InputError(f"data.classes names a class twice: {some(wanted)}.")
    return stages if len(set(stages)) == len(wanted) else list(wanted)


def _wanted_spellings(found: list[str], wanted: Sequence[str]) -> dict[str, str]:
    spelling: dict[str, str] = {}
    for name, written in zip(wanted, _written_as(wanted), strict=True):
        whole_stage = name.upper() in STAGES or stage_of(name) not in (None, "MCI")
        matches = [
            label
            for label in found
            if label.casefold() == name.casefold() or (whole_stage and stage_of(label) == written)
        ]
        if not matches:
            raise InputError(f"data.classes names '{name}', but the labels are: {some(sorted(found), 20)}.")
        spelling |= dict.fromkeys(matches, written)
    return spelling
