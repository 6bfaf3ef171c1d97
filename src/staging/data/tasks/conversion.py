"""Conversion to dementia within a fixed horizon (Beltran et al. 2020; Ansart et al. 2021)."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import BeforeValidator

from staging.core.settings import Data, Years, as_list
from staging.data.cohort import Records
from staging.data.files.cells import numbers
from staging.data.files.names import require
from staging.data.tasks.base import FollowUp, Target, first_reason
from staging.data.tasks.follow_up import CLASSES, LATER_VISIT, FollowUpTask, follow, label_at
from staging.data.tasks.tau import AMYLOID_POSITIVE_SUVR, amyloid_suvr

AT_RISK_MMSE = 27


class Conversion(FollowUpTask):
    """Label people with MCI by their course after the start. The censored keep their place, with no label."""

    has_follow_up: ClassVar[bool] = True

    horizons: Annotated[tuple[Years, ...], BeforeValidator(as_list)] = ()
    at_risk: bool = False

    @property
    def needs(self) -> tuple[str, ...]:
        return ("AV45", "MMSE") * self.at_risk

    @property
    def further_horizons(self) -> tuple[float, ...]:
        return self.horizons

    def label(self, records: Records, data: Data) -> Target:
        sheet, (course, reasons, columns) = records.sheet, follow(records, data)
        if "diagnosis" in course:
            reasons = {"not MCI at the start": (course["diagnosis"] != "MCI") & ~reasons[LATER_VISIT], **reasons}
        if self.at_risk:
            mmse = numbers(sheet[require(sheet, "MMSE", "task.at_risk")], data.missing)
            at_risk = (amyloid_suvr(sheet, data.missing) > AMYLOID_POSITIVE_SUVR) & (mmse <= AT_RISK_MMSE)
            reasons[f"not known to be amyloid positive with an MMSE of {AT_RISK_MMSE} or less"] = ~at_risk
        return Target(
            label_at(course, self.horizon_years),
            CLASSES,
            columns,
            first_reason(reasons),
            source=f"follow-up over {self.horizon_years:g} years",
            follow_up=FollowUp(course[["time", "event", "free"]], self.horizon_years),
        )

    def title(self, classes: Sequence[str]) -> str:
        return f"Conversion within {self.horizon_years:g} years"

    def describe(self, censored: int) -> str:
        return (
            f"Converters had dementia within {self.horizon_years:g} years, and stable people were seen without it at "
            f"or after that time; {censored:,} others were censored, and allowed for by inverse-probability weights."
        )
