"""Genes and clinical markers of the same visit."""

import numpy as np
from staging.data_modules.genes import GeneDataModule

from staging.core.arrays import Array


class FusionDataModule(GeneDataModule):
    """Genes are screened and ranked. The few markers go straight to SFBS, so that they are not lost among them."""

    modality = "fusion"

    def unscreened(self, is_gene: Array) -> Array | None:
        """The markers."""
        return np.flatnonzero(~is_gene)
