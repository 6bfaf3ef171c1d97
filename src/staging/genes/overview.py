"""Expression as it is looked at: each probe's distribution by class, and the principal components of the people."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse.linalg import svds

from staging.core.arrays import Array, column_chunks, mean_filled, top
from staging.core.statistics import orthonormal
from staging.data.preprocess.nuisance import Nuisance

if TYPE_CHECKING:
    from staging.genes.association import Association

PERCENTILES = (5, 25, 50, 75, 95)
PROBES_FOR_COMPONENTS = 2000


def distributions(association: Association) -> pd.DataFrame:
    """For every probe and class: how many are `measured` and `untied`, the `sd`, and percentiles such as `p50`.

    Columns are named like `p50_AD`. The untied are those who do not share the lowest value of their class.
    """
    cohort = association.cohort
    members = {name: np.flatnonzero(association.y == code) for code, name in enumerate(cohort.classes)}
    parts = []
    for chunk in column_chunks(len(association.y), cohort.features.gene_count):
        values = association.values(chunk).T
        summaries = {name: summarise(values.take(rows, axis=1)) for name, rows in members.items() if len(rows)}
        parts.append({f"{key}_{name}": found for name, own in summaries.items() for key, found in own.items()})
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame(columns, cohort.features.table.index[: cohort.features.gene_count])


def summarise(values: Array) -> dict[str, Array]:
    """The distribution of each row's known values. NumPy's `nanpercentile` would loop over the rows in Python."""
    ordered = np.sort(values, axis=1)
    gaps = np.isnan(ordered)
    measured = ordered.shape[1] - np.count_nonzero(gaps, axis=1)
    at = np.outer(np.maximum(measured - 1, 0), PERCENTILES) / 100
    below, above = (np.take_along_axis(ordered, side(at).astype(int), axis=1) for side in (np.floor, np.ceil))
    percentiles = (below + (above - below) * (at % 1)).astype(np.float32)
    ordered -= ordered[:, :1].copy()
    lowest = np.count_nonzero(ordered == 0, axis=1)
    ordered[gaps] = 0
    squares = np.einsum("ij,ij->i", ordered, ordered) - ordered.sum(axis=1) ** 2 / np.maximum(measured, 1)
    return {
        "measured": measured.astype(np.int32),
        "untied": (measured - lowest * (lowest > 1)).astype(np.int32),
        "sd": np.sqrt(np.maximum(squares, 0) / np.where(measured > 1, measured - 1, np.nan)).astype(np.float32),
        **{f"p{percent}": column for percent, column in zip(PERCENTILES, percentiles.T, strict=True)},
    }


def components(association: Association, spread: Array) -> pd.DataFrame:
    """Each person's first two components of the probes with most `spread`, and their shares of the variance.

    The `stage` is `before` and, if there are technical variables, `after` their means are removed without the label.
    """
    cohort, people = association.cohort, association.cohort.samples.iloc[association.rows]
    values = mean_filled(association.values(np.sort(top(spread, PROBES_FOR_COMPONENTS))))
    stages = {"before": values - values.mean(axis=0)}
    technical = [name for name in association.adjusted_for if name in cohort.technical]
    if technical:
        basis = orthonormal(Nuisance.fit(people, technical).design(people)).astype(np.float32)
        stages["after"] = stages["before"] - basis @ (basis.T @ stages["before"])
    known = {"sample_id": people.index, "label": people["label"].to_numpy()}
    known |= {"batch": people[technical[0]].to_numpy(), "variable": technical[0]} if technical else {}
    parts = []
    for stage, centred in stages.items():
        if min(centred.shape) < 3 or not (total := float(np.einsum("ij,ij->", centred, centred, dtype=float))) > 1e-6:
            continue
        left, singular, _ = svds(centred, 2, tol=1e-4, v0=np.random.default_rng(0).normal(size=min(centred.shape)))
        scores, shares = (left * singular)[:, ::-1], singular[::-1] ** 2 / total
        scores *= np.copysign(1, (scores**3).sum(axis=0))  # the same way up on every machine
        found = {"pc1": scores[:, 0], "pc2": scores[:, 1], "pc1_share": shares[0], "pc2_share": shares[1]}
        parts.append(pd.DataFrame({"stage": stage, **known, **found}))
    return pd.concat(parts) if parts else pd.DataFrame()
