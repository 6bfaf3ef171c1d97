"""The ridge baseline's products between people, of which splits share most."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from helpers import cohort_of, expression, plan_of, shifted
from staging.data.preprocess.transform import Preprocessor
from staging.data.splits import make_splits
from staging.run.all_features import AllFeaturesDataModule
from staging.run.inner_products import CommonSum
from staging.run.preparation import Assignment


@pytest.fixture(autouse=True)
def _always_shared(monkeypatch):
    monkeypatch.setattr("staging.run.all_features._LEAST_COST_TO_SHARE", 0)


def awkward_cohort(seed):
    """Batches, gaps, a constant, a gene that only marks the batch, and one wild value."""
    table, samples = expression(seed=seed)
    batch = np.arange(len(table)) // 15
    table = shifted(table, batch, 0.5)
    table = table.assign(g0020=7.0, g0021=7 + batch + 1e-4 * table["g0021"])
    table.iloc[::7, 30:40], table.iloc[3, 50] = np.nan, 40
    return cohort_of(table, samples.assign(batch=pd.Series(batch, samples.index).map("b{}".format)))


def products(cohort, split):
    module = AllFeaturesDataModule(Assignment(cohort, split, plan_of().pipeline))
    module.setup()
    x = module.training().x.astype(float)
    return np.vstack([x, module.held_out()]) @ x.T


@pytest.mark.parametrize("seed", range(3))
def test_shared_products_are_those_of_each_splits_own_corrected_genes(seed):
    cohort = awkward_cohort(seed)
    for split in make_splits(cohort, plan_of().settings.split, 3, seed):
        transform, x = Preprocessor(cohort, split.train).fit(np.arange(cohort.features.gene_count))
        rounded = 2 ** (np.round(3 * np.log2(transform.spread)) / 3)
        x, held = (own.astype(float) * transform.spread / rounded for own in (x, transform.apply(cohort, split.test)))
        expected = np.vstack([x @ x.T + 1e-3 * (x * x).sum(axis=1).mean() * np.eye(len(x)), held @ x.T])
        np.testing.assert_allclose(products(cohort, split), expected, atol=0.05, rtol=1e-4)
    assert 0.9 < (CommonSum.of(cohort).weights > 0).mean() < 1


@pytest.mark.parametrize("change", [np.nan, 0, 12, 1e6])
def test_held_out_values_do_not_reach_the_training_products(change):
    cohort = awkward_cohort(0)
    [split], values = make_splits(cohort, plan_of().settings.split, 1, 0), cohort.features.values.copy(order="F")
    values[split.test[::2], ::2] = change
    other, rows = cohort.with_features(replace(cohort.features, values=values)), slice(len(split.train))
    np.testing.assert_allclose(products(other, split)[rows], products(cohort, split)[rows], atol=2e-3)
