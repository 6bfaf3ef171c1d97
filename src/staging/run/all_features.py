"""The baselines' DataModule, which serves every feature without ever holding them all at full precision."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import solve_triangular

from staging.core.arrays import Array, column_chunks, take
from staging.data.preprocess.scale import Scale
from staging.data.preprocess.transform import Preprocessor
from staging.data.training import Training
from staging.models.logistic import span_coordinates
from staging.run.datamodule import SplitDataModule
from staging.run.inner_products import CommonSum, InnerProducts, rounded_weights

# Inner products between rows cost their number squared.
_MOST_ROWS_FOR_SPAN = 1500
# Fewer multiplications than this take a hundredth of a second.
_LEAST_COST_TO_SHARE, _MOST_ROWS_TO_SHARE = 10**9, 3000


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
            return _side_by_side(self._blocks(preprocessor), rows, len(test), width)
        products = self._inner_products(preprocessor)
        factor = span_coordinates(products[:rows])
        return factor, solve_triangular(factor, products[rows:].T, lower=True, check_finite=False).T

    def _inner_products(self, preprocessor: Preprocessor) -> Array:
        """Those of the training rows' z-scores, and below them those of the held-out rows with the training ones."""
        cohort, rows = self._everyone, np.r_[self._labelled, self._split.test]
        cost = len(self.rows) ** 2 * cohort.features.gene_count
        # Held-out cohorts are few, and each leaves other variances.
        pays = cost >= _LEAST_COST_TO_SHARE and len(cohort.y) <= _MOST_ROWS_TO_SHARE and not cohort.unit
        if preprocessor.scale.changes_values or not pays:
            total, blocks = InnerProducts(np.zeros((len(rows), len(self.rows)), np.float32)), self._blocks(preprocessor)
        else:
            common, design = CommonSum.of(cohort), preprocessor.nuisance.design(cohort.samples.iloc[rows])
            total, blocks = InnerProducts(common.corrected(preprocessor, rows, design)), self._markers(preprocessor)
            for genes, x, effects, spread in preprocessor.corrected_genes():
                at = np.flatnonzero(change := rounded_weights(spread) - common.weights[genes])
                held = self._held_genes(genes.start + at, effects[at], design[len(self.rows) :], preprocessor.scale)
                total.add(np.hstack([x[at], held]), change[at])
        for block in blocks:
            total.add(np.vstack(block).T)
        return total.total()

    def _blocks(self, preprocessor: Preprocessor) -> Iterator[tuple[Array, Array]]:
        """Yield the training and held-out z-scores of some columns at a time."""
        cohort, test, scale = self._everyone, self._split.test, preprocessor.scale
        design, factors = (
            preprocessor.nuisance.design(cohort.samples.iloc[test]),
            scale.row_factors(cohort.features, test),
        )
        for genes, x, effects, spread in preprocessor.corrected_genes():
            held = self._held_genes(genes, effects, design, scale, factors)
            for block in (x, held):
                block *= 1 / spread[:, None]
            yield x.T, held.T
        yield from self._markers(preprocessor)

    def _held_genes(
        self, genes: slice | Array, effects: Array, design: Array, scale: Scale, factors: Array | None = None
    ) -> Array:
        """The held-out rows of some genes once their effects are gone, of shape (genes, rows)."""
        held = scale.logged(take(self._everyone.features.values, self._split.test, genes), factors).T
        held -= effects @ design.T.astype(np.float32)
        np.copyto(held, 0, where=np.isnan(held))
        return held

    def _markers(self, preprocessor: Preprocessor) -> Iterator[tuple[Array, Array]]:
        cohort, features = self._everyone, self._everyone.features
        markers = np.arange(features.gene_count, len(features.names))
        for chunk in column_chunks(len(self.rows), len(markers)):
            transform, x = preprocessor.fit_columns(markers[chunk])
            yield x, transform.apply(cohort, self._split.test)


def _side_by_side(blocks: Iterable[tuple[Array, Array]], rows: int, held_rows: int, width: int) -> tuple[Array, Array]:
    """Join blocks of training and held-out columns without a second copy; spare columns stay zero.

    Z-scores only enter long sums, so a byte is enough for each: sixteenths of an SD, up to nearly eight SDs.
    """
    x, held, start = np.zeros((rows, width), np.int8), np.zeros((held_rows, width), np.int8), 0
    for pair in blocks:
        columns = slice(start, start := start + pair[0].shape[1])
        x[:, columns], held[:, columns] = (np.rint(16 * block).clip(-127, 127).astype(np.int8) for block in pair)
    return x, held
