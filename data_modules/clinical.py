"""Clinical markers."""

from staging.run.datamodule import SplitDataModule


class ClinicalDataModule(SplitDataModule):
    """Every marker is a candidate, and a known batch is removed from the continuous ones."""

    modality = "clinical"
    corrects_markers = True
