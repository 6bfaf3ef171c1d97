"""Gene expression."""

import numpy as np

from staging.arrays import Array, top
from staging.preprocess.transform import Preprocessor
from staging.run.datamodule import SplitDataModule
from staging.selection.ranking import f_statistics
from staging.selection.rehearsal import MOST_SCREENED


class GeneDataModule(SplitDataModule):
    """Screens the probes a few at a time, so that the whole matrix is never copied."""

    def candidates(self, preprocessor: Preprocessor, fold: Array) -> Array:
        """The probes that pass the F-test screen on all training rows, or on those outside any inner fold."""
        features, selection = self.cohort.features, self.settings.selection
        kept = max(selection.screen or features.gene_count, selection.shortlist, MOST_SCREENED)
        if selection.method not in ("xgboost_sfbs", "sfbs") or features.gene_count <= kept:
            return super().candidates(preprocessor, fold)
        f = np.hstack([f_statistics(x, self.y, fold) for _, x in preprocessor.chunks(features.gene_count)])
        return np.union1d([top(scores, kept) for scores in f], np.arange(features.gene_count, len(features.names)))
