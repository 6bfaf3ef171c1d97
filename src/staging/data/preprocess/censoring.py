"""Weights that make up for people who left before the horizon."""

import numpy as np
import pandas as pd

from staging.core.arrays import Array


def censoring_weights(samples: pd.DataFrame, horizon: float | None) -> Array:
    """The inverse probability of each labelled sample's outcome being known; zero for the censored.

    The probability is the Kaplan-Meier estimate of censoring among `samples`, so pass training rows to fit.
    Without a horizon, every weight is one.
    """
    if horizon is None:
        return np.ones(len(samples))
    censored = samples["label"].isna().to_numpy()
    known_until = np.minimum(np.where(censored, samples["free"], samples["time"]), horizon)
    times, leaving = np.unique(known_until[censored], return_counts=True)
    # At a tie the event comes first, so those who convert at a time are no longer there to leave at it.
    still_there = len(samples) - np.searchsorted(np.sort(known_until), times, side="right") + leaving
    staying = np.r_[1, np.cumprod(1 - leaving / still_there)]
    return np.where(censored, 0, 1 / np.maximum(staying[np.searchsorted(times, known_until)], 1e-12))
