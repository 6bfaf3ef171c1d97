"""Which classes a study has, and each sample's."""

import re
from collections.abc import Sequence

import pandas as pd

from staging.core.errors import InputError, counted, option, some
from staging.core.settings import Data
from staging.data.cohort.stages import STAGES, implied_order, stage_of, with_known_order
from staging.data.files.cells import categories, is_missing, text_cells

MIN_PEOPLE = 5
MAX_CLASSES = 50

_UNCLEAR = r"(?i)\bto\b|borderline|^(other|unknown|unclear|uncertain|undetermined)$"


def names_stages(column: pd.Series) -> bool:
    """Whether a column evidently holds the diagnosis."""
    counts = column.dropna().astype(object).value_counts()
    if len(counts) > MAX_CLASSES:
        return False
    stages = counts.groupby(counts.index.map(stage_of)).sum()
    return len(stages) >= 2 and stages.sum() >= 0.7 * counts.sum()


def read_labels(column: pd.Series, data: Data) -> tuple[pd.Series, pd.Series]:
    """Return each sample's label, and the reason for each that has none."""
    column = column.mask(is_missing(column, data.missing))
    given = categories(column, keep=["NA"] * _na_is_a_class(column, data))
    if data.rename:
        renamed = {old.casefold(): new for old, new in data.rename.items()}
        given = given.map(lambda label: renamed.get(label.casefold(), label), na_action="ignore")
    found = given.dropna().unique().tolist()
    if data.classes:
        spelling, why = _wanted_spellings(found, data.classes), "class '{}' is not in data.classes"
    elif len({stage_of(label) for label in found} - {None}) >= 2:
        spelling = {label: stage_of(label) or label for label in found if not re.search(_UNCLEAR, label)}
        why = "ambiguous status '{}'"
    else:
        spelling, why = {label: label for label in found}, ""
    reasons = {label: why.format(label) for label in found}
    for name in data.exclude_classes:
        dropped = [
            label for label in found if name.casefold() in (label.casefold(), spelling.get(label, "").casefold())
        ]
        if not dropped:
            raise InputError(f"data.exclude_classes names '{name}', but the labels are: {some(sorted(found), 20)}.")
        reasons |= {label: f"class '{label}' is in data.exclude_classes" for label in dropped}
        spelling = {label: written for label, written in spelling.items() if label not in dropped}
    labels = given.map(spelling).astype(object)
    return labels, given[labels.isna()].map(reasons).astype(object).fillna("no label")


def class_order(labels: pd.Series, wanted: Sequence[str]) -> tuple[list[str], bool]:
    """Return the classes, and whether their order means severity. No order ever comes from the alphabet."""
    if wanted:
        return with_known_order(_written_as(wanted)), True
    counts = labels.sort_index().value_counts(sort=False).sort_values(ascending=False, kind="stable")
    if implied := implied_order(found := list(counts.index)):
        return implied, True
    if pd.to_numeric(counts.index, errors="coerce").notna().all():
        return sorted(found, key=float), False
    return with_known_order(found), False


def check_classes(samples: pd.DataFrame, classes: Sequence[str], data: Data | None = None) -> None:
    """Refuse classes that cannot be split. With `data`, the error says how to leave the small ones out."""
    if _is_continuous(samples["label"], classes):
        raise InputError(
            f"The label is continuous: it has {len(classes):,} different numbers ({some(classes, 4)}), and staging "
            "predicts classes. Cut it into classes in a new column, or name the column of classes with data.label."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The label has {len(classes):,} values ({some(classes, 4)}), over the limit of {MAX_CLASSES} "
            "classes. Is data.label the column of classes?"
        )
    if len(classes) < 2:
        raise InputError(f"At least two classes are needed, and the labels hold: {some(classes) or 'none'}.")
    people = samples.groupby("label")["subject_id"].nunique().reindex(classes, fill_value=0)
    if len(small := people[people < MIN_PEOPLE]):
        large, fix = people.index[people >= MIN_PEOPLE], "Add people"
        if data and len(large) > 1:
            word = (
                ("data.classes", large)
                if data.classes
                else ("data.exclude_classes", [*data.exclude_classes, *small.index])
            )
            fix = f"Study the others with {option(*word)}"
        counts = some(f"'{name}' has {count}" for name, count in small.items())
        raise InputError(f"A class needs {MIN_PEOPLE} people to be split, and is too small: {counts}. {fix}.")


def _is_continuous(labels: pd.Series, classes: Sequence[str]) -> bool:
    """Many numbers, most of them too rare to be classes."""
    numbers = len(classes) > 10 and pd.to_numeric(pd.Index(classes), errors="coerce").notna().all()
    return bool(numbers and (len(classes) > MAX_CLASSES or labels.value_counts().median() < MIN_PEOPLE))


def _na_is_a_class(column: pd.Series, data: Data) -> bool:
    """`NA` is how R writes a missing label, and also short for normal ageing or non-affected."""
    if "NA" in (*data.keep, *data.classes, *data.exclude_classes):
        return True
    others = categories(column).dropna().unique().tolist()
    count = int((text_cells(column) == "NA").sum())
    if count < MIN_PEOPLE or data.classes or len(others) > MAX_CLASSES:
        return False
    if len(others) == 1:
        return True
    if names_stages(categories(column)) or implied_order(others):
        return False
    raise InputError(
        f"{counted(count, 'sample has', 'samples have')} the label NA, beside {some(others)}. If it is a class, add "
        f"{option('data.keep', [*data.keep, 'NA'])}. If their class is unknown, add "
        f"{option('data.missing', [*data.missing, 'NA'])}."
    )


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
