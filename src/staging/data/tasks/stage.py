"""Staging: the label is the diagnosis at the sample's own visit."""

from typing import ClassVar

from staging.core.settings import Data
from staging.data.cohort import Records
from staging.data.cohort.labels import class_order, read_labels
from staging.data.cohort.roles import label_column
from staging.data.tasks.base import Target, Task


class Stage(Task):
    """Label each sample with the class in its label column."""

    predicts_diagnosis: ClassVar[bool] = True
    reads_classes: ClassVar[bool] = True

    def label(self, records: Records, data: Data) -> Target:
        sheet = records.sheet
        column = label_column(sheet, data.label)
        labels, reasons = read_labels(sheet[column], data)
        source = f"column {column}"
        if column == "label" and "unlabelled_because" in sheet:
            reasons = reasons.mask(reasons == "no label", sheet["unlabelled_because"])
            source = sheet["label_source"]
        classes, ordered = class_order(labels, data.classes)
        return Target(labels, classes, [column], reasons, source, ordered)

    def describe(self, censored: int) -> str:
        return ""
