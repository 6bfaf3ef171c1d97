"""Each person's course after their first visit."""

from typing import ClassVar

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.core.settings import Data, Years
from staging.data.cohort import Records
from staging.data.cohort.roles import label_column
from staging.data.cohort.stages import stage_of
from staging.data.files.cells import DAYS_A_YEAR, dates, numbers, text_cells, try_numbers
from staging.data.files.names import find, require
from staging.data.tasks.base import Task

CLASSES = ("stable", "converter")
CENSORED = "censored: not seen without dementia at or after the horizon, and no dementia before it"
LATER_VISIT = "a later visit, used only for the outcome"
_A_YEAR = {"years": 1.0, "months": 12.0, "days": DAYS_A_YEAR}
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class FollowUpTask(Task):
    """A task whose labels depend on a person's course over some years."""

    follows_visits: ClassVar[bool] = True

    horizon_years: Years = 3

    def audit(self) -> list[tuple[str, bool, str]]:
        return [("A horizon of 3 years or more", self.horizon_years >= 3, f"It is {self.horizon_years:g} years.")]


def label_at(course: pd.DataFrame, horizon: float) -> pd.Series:
    """`converter`, `stable` or None, from each person's `time` and `event`.

    `free`, the last time that a person is known to be without dementia, decides who is stable.
    """
    converted = course["event"].astype(bool) & (course["time"] <= horizon)
    labels = np.select([converted, course["free"] >= horizon], [CLASSES[1], CLASSES[0]], "")
    return pd.Series(labels, course.index, dtype=object).mask(labels == "")


def follow(records: Records, data: Data) -> tuple[pd.DataFrame, dict[str, pd.Series], list[str]]:
    """Return each sample's course, the conditions that exclude it, and the columns that tell the outcome."""
    sheet = records.sheet
    subjects = sheet.index.to_series() if records.subjects is None else records.subjects
    if records.history is not None:
        start, history, columns = sheet["start"], records.history, ["label"]
        course = _from_visits(subjects, start, history).assign(diagnosis=sheet["label"])
    else:
        start, columns = _visit_times(sheet, data)
        if data.event:
            columns.append(event_column := require(sheet, data.event, "data.event"))
            happened = _events(sheet[event_column])
            diagnosis = happened.map({True: "AD", False: "free"})
        else:
            columns.append(label := label_column(sheet, data.label))
            diagnosis = text_cells(sheet[label]).map(stage_of, na_action="ignore")
        if data.event_time and data.event:
            columns.append(time_column := require(sheet, data.event_time, "data.event_time"))
            course = _from_events(subjects, start, happened, _years(sheet[time_column], data))
        else:
            if subjects.is_unique:
                raise InputError(
                    "This task follows people over their visits, and no two rows are known to be of one person. Name "
                    "the person's column with data.subject, or give data.event and data.event_time."
                )
            history = pd.DataFrame({"subject_id": subjects, "time": start, "diagnosis": diagnosis}).dropna()
            course = _from_visits(subjects, start, history)
            course = course if data.event else course.assign(diagnosis=diagnosis)
    first = start == start.groupby(subjects).transform("min")
    if (tied := subjects[first].duplicated()).any():
        raise InputError(
            f"These people have two rows at their first time: {some(subjects[first][tied].unique())}. "
            "Remove the repeats, and check that data.time names the time of each visit."
        )
    reasons = {
        "no visit time": start.isna(),
        LATER_VISIT: ~first,
        "dementia at or before the start of prediction": course["event"] & (course["time"] <= 0),
        "no follow-up": ~(course["time"] > 0),
    }
    return course, reasons, columns


def _from_visits(subjects: pd.Series, start: pd.Series, history: pd.DataFrame) -> pd.DataFrame:
    """The first dementia diagnosis is the event, whatever follows it."""
    onset_time = history[history["diagnosis"] == "AD"].groupby("subject_id")["time"].min()
    before = history[~(history["time"] >= history["subject_id"].map(onset_time))]
    free = subjects.map(before.groupby("subject_id")["time"].max()) - start
    event_time = subjects.map(onset_time) - start
    return _course(event_time.notna(), event_time.fillna(free), free)


def _from_events(subjects: pd.Series, start: pd.Series, happened: pd.Series, when: pd.Series) -> pd.DataFrame:
    """The time is that of the event or of the last contact, so a person is event-free until then."""
    event_time = when.where(happened.eq(True)).groupby(subjects).transform("min") - start
    last_contact = when.where(happened.eq(False)).groupby(subjects).transform("max") - start
    time = event_time.fillna(last_contact)
    return _course(event_time.notna(), time, time)


def _course(event: pd.Series, time: pd.Series, free: pd.Series) -> pd.DataFrame:
    # Rounding keeps a visit exactly at the horizon there, whatever the subtraction lost.
    return pd.DataFrame({"event": event, "time": time.astype(float).round(9), "free": free.astype(float).round(9)})


def _visit_times(sheet: pd.DataFrame, data: Data) -> tuple[pd.Series, list[str]]:
    if data.time:
        column = require(sheet, data.time, "data.time")
        return _years(sheet[column], data), [] if find([column], "age") else [column]
    if data.event and data.event_time:
        return pd.Series(0.0, sheet.index), []
    raise InputError(
        "This task needs follow-up. Name the columns: data.subject, data.time, and either data.label (the "
        "diagnosis at each visit) or data.event and data.event_time."
    )


def _years(column: pd.Series, data: Data) -> pd.Series:
    values, stray = try_numbers(column, data.missing)
    if len(stray) > values.count():
        return (dates(column, "The table") - pd.Timestamp("2000-01-01")).dt.days / DAYS_A_YEAR
    return numbers(column, data.missing) / _A_YEAR[data.time_unit]


def _events(column: pd.Series) -> pd.Series:
    text = text_cells(column).str.lower()
    if len(odd := text[text.notna() & ~text.isin(_TRUTHS)]):
        raise InputError(f"data.event column '{column.name}' must hold 0 and 1, and holds '{odd.iloc[0]}'.")
    return text.map(_TRUTHS)
