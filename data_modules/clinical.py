"""Clinical markers."""

from staging.run.datamodule import SplitDataModule


class ClinicalDataModule(SplitDataModule):
    """Every marker is a candidate, and a known batch is removed from the continuous ones."""

    corrects_markers = True
