"""Genes and clinical markers of the same visit."""

import numpy as np
from staging.data_modules.genes import GeneDataModule

from staging.arrays import Array


class FusionDataModule(GeneDataModule):
    """Genes are screened and ranked. The few markers go straight to SFBS, so that they are not lost among them."""

    def unscreened(self, is_gene: Array) -> Array | None:
        """The markers, unless there are more than the shortlist holds."""
        markers = np.flatnonzero(~is_gene)
        return markers if len(markers) <= self.settings.selection.shortlist else None
