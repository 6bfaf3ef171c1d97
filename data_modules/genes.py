"""Gene expression."""

import numpy as np

from staging.core.arrays import Array, top
from staging.data.preprocess.transform import Preprocessor
from staging.run.datamodule import SplitDataModule
from staging.selection.ranking import f_statistics_of_blocks


class GeneDataModule(SplitDataModule):
    """Screens the probes a few at a time, so that the whole matrix is never copied."""

    def candidates(self, preprocessor: Preprocessor, fold: Array) -> Array:
        """The probes that pass the F-test screen on all training rows, or on those outside any inner fold."""
        count, kept = int(self.feature_table["gene"].sum()), self.selector.screened
        if kept is None or count <= kept:
            return super().candidates(preprocessor, fold)
        order = np.argsort(fold, kind="stable")
        blocks = (found.values for found in preprocessor.corrected_genes(order))
        f = f_statistics_of_blocks(blocks, self.y[order], fold[order])
        return np.union1d([top(scores, kept) for scores in f], np.arange(count, len(self.feature_table)))
