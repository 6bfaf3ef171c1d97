"""Staging: the label is the diagnosis at the sample's own visit."""

import pandas as pd

from staging.cohort import Records
from staging.cohort.labels import class_order, read_labels
from staging.cohort.roles import label_column
from staging.settings import Settings
from staging.tasks.outcome import Outcome


def stage(records: Records, subjects: pd.Series, settings: Settings) -> Outcome:
    """Label each sample with the class in its label column."""
    sheet, data = records.sheet, settings.data
    column = label_column(sheet, data.label)
    labels, reasons = read_labels(sheet[column], data)
    source = f"column {column}"
    if column == "label" and "unlabelled_because" in sheet:
        reasons = reasons.mask(reasons == "no label", sheet["unlabelled_because"])
        source = sheet["label_source"]
    classes, ordered = class_order(labels, data.classes)
    return Outcome(pd.DataFrame({"label": labels, "label_source": source}), reasons, classes, [column], ordered)
