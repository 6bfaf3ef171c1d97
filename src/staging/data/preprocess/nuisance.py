"""Batch and covariates as a design matrix."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from staging.core.arrays import Array, mean_filled, one_hot, take
from staging.core.statistics import Regression, differs_by_class, q_values
from staging.core.storage import storable
from staging.data.cohort import Cohort
from staging.data.preprocess.scale import Scale

# A smaller batch's mean would be little more than one person's values.
LEAST_PEOPLE = 3
_JUDGED_FEATURES = 300


@storable
@dataclass(frozen=True)
class Nuisance:
    """Centred columns, so that a missing value or an unseen batch gets the pooled transform.

    Attributes
    ----------
    numeric
        The mean and SD of each numeric variable.
    shares
        For each categorical variable, the share of each of its levels.
    technical
        Those variables that are batches of some kind, whose names mean nothing in another cohort.
    """

    numeric: dict[str, list[float]]
    shares: dict[str, dict[str, float]]
    technical: list[str] = field(default_factory=lambda: ["batch"])

    @classmethod
    def fit(
        cls, samples: pd.DataFrame, names: Iterable[str], least: int = LEAST_PEOPLE, groups: Array | None = None
    ) -> Nuisance:
        """Learn the coding from some samples. A level needs `least` rows or, given their `groups`, that many groups."""
        numeric, shares = {}, {}
        for name in names:
            column = samples[name].dropna()
            if pd.api.types.is_numeric_dtype(column):
                if column.nunique() > 1:
                    numeric[name] = [float(column.mean()), float(column.std())]
            else:
                counts = column.value_counts().sort_index()
                enough = counts if groups is None else pd.Series(groups).groupby(samples[name].to_numpy()).nunique()
                counts = counts[enough.reindex(counts.index) >= least]
                shares[name] = (counts / counts.sum()).to_dict()
        return cls(numeric, shares)

    def design(self, samples: pd.DataFrame) -> Array:
        """An intercept and the centred variables, of shape (samples, terms)."""
        parts = [np.ones((len(samples), 1))]
        for name, (mean, spread) in self.numeric.items():
            values = samples[name].to_numpy(float) if name in samples else np.full(len(samples), np.nan)
            parts.append(np.nan_to_num((values[:, None] - mean) / spread))
        for name, shares in self.shares.items():
            known: dict[object, int] = {level: code for code, level in enumerate(shares)}
            levels = samples[name].tolist() if name in samples else [None] * len(samples)
            codes: Array = np.array([known.get(level, -1) for level in levels], dtype=int)
            parts.append((one_hot(codes, len(shares)) - list(shares.values())) * (codes >= 0)[:, None])
        return np.hstack(parts)

    @property
    def corrected(self) -> list[str]:
        """The technical variables whose means are removed."""
        return [name for name in self.technical if len(self.shares.get(name, ())) > 1]

    def unseen_batch(self, samples: pd.DataFrame) -> Array:
        """Which samples are in a batch that has no correction of its own."""
        samples = samples.reindex(columns=self.corrected)
        unseen = [~samples[name].isin(list(self.shares[name])).to_numpy() for name in self.corrected]
        return np.logical_or.reduce([np.zeros(len(samples), dtype=bool), *unseen])


def technical_variables(cohort: Cohort, rows: Array, scale: Scale) -> list[str]:
    """The batch, the held-out unit, and each other technical variable that differs by class or shifts features.

    Removing the means of many idle sites would only add noise.
    """
    features, y = cohort.features, cohort.y[rows]

    def matters(column: pd.Series) -> bool:
        if column.nunique() < 2:
            return False
        if differs_by_class(column, y)[1] < 0.05:
            return True
        count = features.gene_count or len(features.names)
        values = take(features.values, rows, slice(0, count, -(-count // _JUDGED_FEATURES)))
        values = mean_filled(scale.logged(values, scale.row_factors(features, rows))).astype(float)
        test = Regression(one_hot(y, y.max() + 1), one_hot(pd.factorize(column)[0], column.nunique())[:, 1:])
        return bool(q_values(test.fit(values)["p"]).min() < 0.01)

    return [
        name for name in cohort.technical if name in ("batch", cohort.unit) or matters(cohort.samples[name].iloc[rows])
    ]
