"""Finding the people whom two cohorts share."""

import re

import numpy as np
import pandas as pd
from scipy.special import ndtr

from staging.core.arrays import Array, standardised
from staging.core.statistics import ranks
from staging.data.checks.repeats import repeats
from staging.data.cohort import Cohort
from staging.data.cohort.matching import match_features

# Ids that only count rows, which unrelated cohorts share by chance.
_COUNTING_ID = r"(?i)(row|sample|subject|patient|id|[sp])?[ _-]?\d{1,6}"
_ENOUGH_TO_JUDGE, _MOST_JUDGED = 8, 2000


def shared_with(values: Array, annotation: pd.DataFrame, people: pd.DataFrame, other: Cohort) -> Array:
    """Which of the `other` cohort's samples are of some `people`, by id or by a sketch of their logged `values`."""
    match = match_features(annotation, other.features)
    found = match.columns >= 0
    ours, theirs = values[:, found], other.features.values[:, match.columns[found]]
    shared = np.zeros(len(theirs), dtype=bool)
    for our_ids, their_ids in (
        (people.index, other.samples.index),
        (people["subject_id"], other.samples["subject_id"]),
    ):
        row_of = pd.Series(np.arange(len(people)), np.asarray(our_ids, dtype=object))
        partner = pd.Series(their_ids).map(row_of[~row_of.index.duplicated()]).fillna(-1).to_numpy(int)
        named = np.flatnonzero(partner >= 0)
        if len(named) >= _ENOUGH_TO_JUDGE and found.any():
            # Ids such as AD_1 are shared by strangers too, and then the pairs are no more alike than any others.
            judged = named[:: -(-len(named) // _MOST_JUDGED)]
            shared[named] |= _alike((ours, people), (theirs, other.samples), partner[judged], judged)
        else:
            shared[named] |= np.array(
                [not re.fullmatch(_COUNTING_ID, name) for name in np.asarray(their_ids)[named]], bool
            )
    if found.any():
        # Once as they are, for copies; once with each cohort standardised, for the same people on another scale.
        for stacked in (np.vstack([ours, theirs]), np.vstack([standardised(ours), standardised(theirs)])):
            first, second = repeats(stacked, pd.DataFrame(index=range(len(stacked)))).T
            shared[second[(first < len(ours)) & (second >= len(ours))] - len(ours)] = True
    return np.isin(other.people, other.people[shared])


def _alike(ours: tuple[Array, pd.DataFrame], theirs: tuple[Array, pd.DataFrame], first: Array, second: Array) -> bool:
    """Whether paired rows of two cohorts agree beyond chance in their values, or in age or sex."""
    sides = []
    for (values, samples), rows in ((ours, first), (theirs, second)):
        traits = samples.reindex(columns=["age", "sex"]).assign(sex=lambda found: found["sex"] == "male")
        blocks = (values, traits.to_numpy(float))
        sides.append([standardised(block - _class_means(block, samples["label"]))[rows] for block in blocks])
    for mine, other in zip(*sides, strict=True):
        # By rank, so that a few real copies do not speak for all the other pairs.
        similarity = ranks(mine @ other.T)
        excess = (similarity.diagonal().mean() - similarity.mean()) / (similarity.std() + 1e-12)
        if ndtr(-excess * len(mine) ** 0.5) < 0.01:
            return True
    return False


def _class_means(values: Array, labels: pd.Series) -> Array:
    return pd.DataFrame(values).groupby(labels.fillna("").to_numpy()).transform("mean").to_numpy()
