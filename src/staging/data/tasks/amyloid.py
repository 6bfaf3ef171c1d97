"""Amyloid PET positivity."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.core.settings import Data
from staging.data.cohort import Records
from staging.data.files.cells import is_missing, numbers, text_cells, try_numbers
from staging.data.files.names import find, plain
from staging.data.tasks.base import Target, Task, first_reason

CLASSES = ("negative", "positive")
# Against the whole cerebellum, where they stand for 20 and 18 Centiloids.
POSITIVE_SUVR = {"AV45": 1.11, "FBB": 1.08}
POSITIVE_CENTILOIDS = 20
_PLAUSIBLE_SUVR = (0.3, 5)
_COLUMNS = {
    "AV45": ("AV45", "FBP", "florbetapir", "amyloid_suvr"),
    "FBB": ("FBB", "florbetaben"),
    "status": ("AMYLOID_STATUS",),
    "Centiloids": ("CENTILOIDS", "centiloid"),
}
_STATUS = {
    **dict.fromkeys(("0", "negative", "neg", "no", "false", "-", "a-", "non-elevated"), 0.0),
    **dict.fromkeys(("1", "positive", "pos", "yes", "true", "+", "a+", "elevated"), 1.0),
}
_PET_WORDS = {"fbb", "fbp", "nav", "pib", "fmm", "cl"}
_PET_NAMES = (
    r"av45|nav4694|centiloid|florbeta|flutemetamol|(amyloid|abeta|amy)(pet|status|pos|suvr|burden|load)|pet(amy|abeta)"
    r"|^(?!.*(tau|braak|fdg|av1451|ftp|mk6240|pi2620|metatemporal)).*suvr"
)
# No fluid marker follows the scan as closely as the scan on another scale does.
_RESTATES, _LEAST_PAIRS = 0.95, 20


class Amyloid(Task):
    """Label people by their amyloid PET scan."""

    @property
    def needs(self) -> tuple[str, ...]:
        return ("amyloid PET",)

    def label(self, records: Records, data: Data) -> Target:
        sheet, missing = records.sheet, data.missing
        columns = {kind: name for kind, names in _COLUMNS.items() if (name := find(sheet, *names))}
        if not columns:
            raise InputError(
                f"task=amyloid needs a column AV45, FBB, CENTILOIDS or AMYLOID_STATUS. There are: {some(sheet, 20)}."
            )
        scans = pd.DataFrame({kind: _measure(kind, sheet[name], missing) for kind, name in columns.items()})
        thresholds = pd.Series({**POSITIVE_SUVR, "status": 1, "Centiloids": POSITIVE_CENTILOIDS})[scans.columns]
        # Single precision stores 1.11 as a little less.
        positive = (scans.round(6) >= thresholds).astype(float).where(scans.notna()).bfill(axis=1).iloc[:, 0]
        rules = {kind: f"{name} from {thresholds[kind]:g}" for kind, name in columns.items()}
        source = scans.notna().idxmax(axis=1).map(rules | {"status": columns.get("status")})

        genes = records.genes.columns.index if records.genes else ()
        told = [name for name in (*sheet, *genes) if _names_amyloid_pet(name)]
        told += [name for name in records.markers if name not in told and _restates(sheet[name], scans)]
        if left_out := [name for name in told if name not in columns.values() and name in (*records.markers, *genes)]:
            records.origin.notes.append(f"Never features, being amyloid PET: {some(left_out, 20)}.")
        told += [*columns.values(), *filter(None, [find(sheet, data.label or "label")])]
        reasons = first_reason({"no usable amyloid scan": positive.isna()})
        return Target(positive.map(dict(enumerate(CLASSES))), CLASSES, list(dict.fromkeys(told)), reasons, source)

    def title(self, classes: Sequence[str]) -> str:
        return "Amyloid positivity"

    def describe(self, censored: int) -> str:
        return (
            f"Amyloid PET was positive from an SUVR of {POSITIVE_SUVR['AV45']} for florbetapir or "
            f"{POSITIVE_SUVR['FBB']} for florbetaben; otherwise by the recorded status, or from "
            f"{POSITIVE_CENTILOIDS} Centiloids."
        )


def _measure(kind: str, column: pd.Series, missing: Collection[str]) -> pd.Series:
    if kind == "status":
        text = text_cells(column.mask(is_missing(column, missing))).str.lower()
        if len(odd := text[text.notna() & ~text.isin(_STATUS)]):
            raise InputError(f"'{column.name}' must hold 0 and 1, or negative and positive, and holds '{odd.iloc[0]}'.")
        return text.map(_STATUS).astype(float)
    values = numbers(column, missing)
    if kind in POSITIVE_SUVR and len(odd := values[values.notna() & ~values.between(*_PLAUSIBLE_SUVR)]):
        raise InputError(
            f"'{column.name}' holds {odd.iloc[0]:g}, which is no SUVR. Name a column of Centiloids CENTILOIDS, and "
            "declare a code for missing with data.missing."
        )
    return values


def _names_amyloid_pet(name: str) -> bool:
    return bool(re.search(_PET_NAMES, plain(name)) or _PET_WORDS & set(re.split(r"[\W_]+", name.lower())))


def _restates(column: pd.Series, scans: pd.DataFrame) -> bool:
    """Whether a column is the scan under another name or on another scale."""
    values = try_numbers(column)[0]
    for _, scan in scans.items():
        ranks = pd.concat([values, scan], axis=1).dropna().rank().to_numpy()
        if len(ranks) >= _LEAST_PAIRS and ranks.std(axis=0).all() and abs(np.corrcoef(ranks.T)[0, 1]) >= _RESTATES:
            return True
    return False
