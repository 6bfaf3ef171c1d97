"""The baselines' DataModule, which serves every feature without ever holding them all at full precision."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import solve_triangular

from staging.core.arrays import Array, column_chunks, take
from staging.core.device import subtract_product
from staging.data.preprocess.transform import Preprocessor
from staging.data.training import Training
from staging.models.logistic import span_coordinates
from staging.run.datamodule import SplitDataModule

# Inner products between rows cost their number squared.
_MOST_ROWS_FOR_SPAN = 1500


class AllFeaturesDataModule(SplitDataModule):
    """Every feature and no selection. With few rows and many features it gives `span_coordinates`."""

    def setup(self, stage: str | None = None) -> None:
        """Standardise the training rows, and the held-out rows by them."""
        x, self._held_out = self._inputs()
        groups = self._everyone.groups[self._labelled]
        self._training = Training(x, self.y, groups, self._weights, np.full(x.shape[1], -1), self.seed)

    def held_out(self, keep_missing: bool = False) -> Array:
        """The held-out rows, in the terms of the training ones."""
        return self._held_out

    def _inputs(self) -> tuple[Array, Array]:
        cohort, test, rows = self._everyone, self._split.test, len(self.rows)
        features, count = cohort.features, len(cohort.features.names)
        if not count:
            return np.empty((rows, 0)), np.empty((len(test), 0))
        preprocessor = self._preprocessor(correct_markers=not features.gene_count)
        if count <= rows:
            transform, x = preprocessor.fit(np.arange(count))
            return x.astype(float), transform.apply(cohort, test)
        if rows > _MOST_ROWS_FOR_SPAN:
            width = count + sum(map(len, features.levels.values()))
            return _side_by_side(self._blocks(preprocessor, 256), rows, len(test), width)
        own, crossed = np.zeros((rows, rows), np.float32), np.zeros((len(test), rows), np.float32)
        for x, held in self._blocks(preprocessor, 4 * rows):
            own += x @ x.T
            crossed += held @ x.T
        factor = span_coordinates(own)
        return factor, solve_triangular(factor, crossed.T, lower=True, check_finite=False).T

    def _blocks(self, preprocessor: Preprocessor, least: int) -> Iterator[tuple[Array, Array]]:
        """Yield the training and held-out z-scores of at `least` so many columns at a time."""
        cohort, test, scale = self._everyone, self._split.test, preprocessor.scale
        features, design = cohort.features, preprocessor.nuisance.design(cohort.samples.iloc[test]).astype(np.float32)
        factors, markers = scale.row_factors(features, test), np.arange(features.gene_count, len(features.names))
        for genes, x, effects, spread in preprocessor.corrected_genes(least):
            held = scale.logged(take(features.values, test, genes), factors).T
            held = subtract_product(held, effects, design.T)
            np.copyto(held, 0, where=np.isnan(held))
            for block in (x, held):
                block *= 1 / spread[:, None]
            yield x.T, held.T
        for chunk in column_chunks(len(self.rows), len(markers), least):
            transform, x = preprocessor.fit_columns(markers[chunk])
            yield x, transform.finish(transform.encoded(features, test, factors), design)


def _side_by_side(blocks: Iterable[tuple[Array, Array]], rows: int, held_rows: int, width: int) -> tuple[Array, Array]:
    """Join blocks of training and held-out columns without a second copy; spare columns stay zero.

    Z-scores only enter long sums, so a byte is enough for each: sixteenths of an SD, up to nearly eight SDs.
    """
    x, held, start = np.zeros((rows, width), np.int8), np.zeros((held_rows, width), np.int8), 0
    for pair in blocks:
        columns = slice(start, start := start + pair[0].shape[1])
        x[:, columns], held[:, columns] = (np.rint(16 * block).clip(-127, 127).astype(np.int8) for block in pair)
    return x, held
