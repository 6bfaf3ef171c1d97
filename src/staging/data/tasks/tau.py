"""Tau positivity in amyloid-positive MCI (Kim et al. 2021)."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from staging.core.settings import Data
from staging.data.cohort import Records
from staging.data.cohort.markers import among
from staging.data.cohort.roles import label_column
from staging.data.cohort.stages import stage_of
from staging.data.files.cells import numbers, text_cells
from staging.data.files.names import find, require
from staging.data.tasks.amyloid import POSITIVE_SUVR
from staging.data.tasks.base import Target, Task, first_reason

AMYLOID_POSITIVE_SUVR = POSITIVE_SUVR["AV45"]
# Tried in this order; the first region over its threshold gives the stage.
BRAAK_THRESHOLDS = {"V/VI": ("BRAAK56_SUVR", 1.267), "III/IV": ("BRAAK34_SUVR", 1.207), "I/II": ("BRAAK12_SUVR", 1.142)}
_TAU_PET = ("*BRAAK*", "*AV1451*", "*flortaucipir*", "META_TEMPORAL*", "*tau*suvr*", "CTX*SUVR")


class Tau(Task):
    """Label people as tau positive from Braak stage III/IV."""

    @property
    def needs(self) -> tuple[str, ...]:
        return ("tau PET",)

    def label(self, records: Records, data: Data) -> Target:
        sheet = records.sheet
        column = label_column(sheet, data.label)
        regions = {name: sheet[require(sheet, name, "task=tau")] for name, _ in BRAAK_THRESHOLDS.values()}
        uptake = pd.DataFrame({name: numbers(cells, data.missing) for name, cells in regions.items()})
        stages, amyloid = braak_stage(uptake), amyloid_suvr(sheet, data.missing)
        reasons = {
            "no usable flortaucipir scan": uptake.isna().any(axis=1),
            "not MCI at the scan": text_cells(sheet[column]).map(stage_of) != "MCI",
            "no florbetapir scan near the tau scan": amyloid.isna(),
            "amyloid negative": amyloid <= AMYLOID_POSITIVE_SUVR,
        }
        labels = stages.isin(("III/IV", "V/VI")).map({True: "positive", False: "negative"})
        told = [column, *among(sheet, _TAU_PET)]
        return Target(labels, ("negative", "positive"), told, first_reason(reasons), "Braak stage " + stages)

    def title(self, classes: Sequence[str]) -> str:
        return "Tau positivity"

    def describe(self, censored: int) -> str:
        return (
            f"People had amyloid-positive MCI (florbetapir SUVR over {AMYLOID_POSITIVE_SUVR}), and were tau positive "
            "from in-vivo Braak stage III/IV."
        )


def braak_stage(uptake: pd.DataFrame) -> pd.Series:
    """The in-vivo Braak stage of each scan."""
    over = [uptake[name].round(9) > threshold for name, threshold in BRAAK_THRESHOLDS.values()]
    return pd.Series(np.select(over, list(BRAAK_THRESHOLDS), "0"), uptake.index, dtype=object)


def amyloid_suvr(sheet: pd.DataFrame, missing: Collection[str]) -> pd.Series:
    """Florbetapir uptake."""
    return numbers(sheet[find(sheet, "amyloid_suvr") or require(sheet, "AV45", "This task")], missing)
