"""Tau positivity in amyloid-positive MCI (Kim et al. 2021)."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from staging.cohort import Records
from staging.cohort.markers import among
from staging.cohort.roles import label_column
from staging.cohort.stages import stage_of
from staging.files.cells import numbers, text_cells
from staging.files.names import find, require
from staging.settings import Settings
from staging.tasks.outcome import Outcome, first_reason

AMYLOID_POSITIVE_SUVR = 1.11
# Tried in this order; the first region over its threshold gives the stage.
BRAAK_THRESHOLDS = {"V/VI": ("BRAAK56_SUVR", 1.267), "III/IV": ("BRAAK34_SUVR", 1.207), "I/II": ("BRAAK12_SUVR", 1.142)}
_TAU_PET = ("*BRAAK*", "*AV1451*", "*flortaucipir*", "META_TEMPORAL*", "*tau*suvr*", "CTX*SUVR")


def tau(records: Records, subjects: pd.Series, settings: Settings) -> Outcome:
    """Label people as tau positive from Braak stage III/IV."""
    sheet = records.sheet
    column = label_column(sheet, settings.data.label)
    regions = {name: sheet[require(sheet, name, "task=tau")] for name, _ in BRAAK_THRESHOLDS.values()}
    uptake = pd.DataFrame({name: numbers(cells, settings.data.missing) for name, cells in regions.items()})
    stages, amyloid = braak_stage(uptake), amyloid_suvr(sheet, settings.data.missing)
    reasons = {
        "no usable flortaucipir scan": uptake.isna().any(axis=1),
        "not MCI at the scan": text_cells(sheet[column]).map(stage_of) != "MCI",
        "no florbetapir scan near the tau scan": amyloid.isna(),
        "amyloid negative": amyloid <= AMYLOID_POSITIVE_SUVR,
    }
    labels = np.where(stages.isin(("III/IV", "V/VI")), "positive", "negative")
    table = pd.DataFrame({"label": labels, "label_source": "Braak stage " + stages})
    return Outcome(table, first_reason(reasons), ("negative", "positive"), [column, *among(sheet, _TAU_PET)])


def braak_stage(uptake: pd.DataFrame) -> pd.Series:
    """The in-vivo Braak stage of each scan."""
    over = [uptake[name].round(9) > threshold for name, threshold in BRAAK_THRESHOLDS.values()]
    return pd.Series(np.select(over, list(BRAAK_THRESHOLDS), "0"), uptake.index, dtype=object)


def amyloid_suvr(sheet: pd.DataFrame, missing: Collection[str]) -> pd.Series:
    """Florbetapir uptake."""
    return numbers(sheet[find(sheet, "amyloid_suvr") or require(sheet, "AV45", "This task")], missing)
