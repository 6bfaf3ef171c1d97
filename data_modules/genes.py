"""Gene expression."""

from staging.run.datamodule import SplitDataModule
from staging.run.preparation import GenePreparation


class GeneDataModule(SplitDataModule, GenePreparation):
    """An F test screens the probes, and selection sees only those that pass."""
