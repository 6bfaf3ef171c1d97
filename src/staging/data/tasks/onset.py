"""The onset of impairment."""

from collections.abc import Sequence
from typing import ClassVar

from staging.core.errors import InputError
from staging.core.settings import Data
from staging.data.cohort import Records
from staging.data.tasks.base import Target, first_reason
from staging.data.tasks.follow_up import FollowUpTask, follow, label_at


class Onset(FollowUpTask):
    """CN at the start, against MCI that is stable over the horizon."""

    predicts_diagnosis: ClassVar[bool] = True

    def label(self, records: Records, data: Data) -> Target:
        course, reasons, columns = follow(records, data)
        if "diagnosis" not in course:
            raise InputError("task=onset needs the diagnosis at each visit. Name its column with data.label.")
        normal, impaired = course["diagnosis"] == "CN", course["diagnosis"] == "MCI"
        reasons["neither CN nor MCI at the start"] = ~normal & ~impaired
        reasons["MCI not known to be stable"] = impaired & (label_at(course, self.horizon_years) != "stable")
        reasons = {reason: met & ~normal if "follow-up" in reason else met for reason, met in reasons.items()}
        source = "diagnosis at the start, and follow-up"
        return Target(course["diagnosis"], ("CN", "MCI"), columns, first_reason(reasons), source)

    def title(self, classes: Sequence[str]) -> str:
        return "CN against stable MCI"

    def describe(self, censored: int) -> str:
        return f"MCI counted only if stable for {self.horizon_years:g} years."
