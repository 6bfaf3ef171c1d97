"""Means, 95% intervals and paired tests that allow for resplits sharing people."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from staging.arrays import Array, generator
from staging.cohort import Cohort
from staging.evaluation.metrics import Name, all_metrics, concordance

DRAWS = 500
# Where people are trained on as well as scored, a bootstrap of their predictions misses the luck of the training.
# Nadeau and Bengio's correction for k folds all but doubles the variance, whatever k is.
_WIDENING = 2**0.5


@dataclass(frozen=True)
class HeldOut:
    """An arm's predictions, one entry for each time that a row was held out.

    They are `crossed` if people scored in one split were trained on in another.
    """

    repeat: Array
    rows: Array
    probabilities: Array
    predicted: Array
    crossed: bool


@dataclass(frozen=True)
class Scores:
    """Each metric in each repeat.

    Attributes
    ----------
    overlap
        Held-out over training rows, for the correction of Nadeau and Bengio (2003).
    draws
        Where that does not apply (pooled folds, one split, another cohort): each metric over bootstrap
        samples of people. Arms on the same people share the samples, so differences are paired.
    people
        The number of people in each class.
    """

    values: dict[Name, Array]
    overlap: float
    draws: dict[Name, Array] | None
    people: dict[str, int] = field(default_factory=dict)

    def estimate(self, name: Name) -> dict[str, float]:
        """The mean over all repeats, with its interval."""
        found = _summary(self.values[name], self.overlap, None if self.draws is None else self.draws[name])
        ceiling = np.inf if name[0] == "confusion" else 2 if name[0] == "brier" else 1
        if self.people and ceiling == 1:
            # Resplits that all score perfectly do not vary, yet a few people cannot prove perfection.
            total, own = sum(self.people.values()), self.people.get(name[-1], 0)
            behind = {"sensitivity": own, "specificity": total - own}.get(name[0], total)
            found["low"] = min(found["low"], 0.025 ** (1 / max(behind, 1)))
        return {key: float(np.clip(found[key], 0, ceiling)) for key in ("mean", "low", "high")}

    def gain(self, other: "Scores", name: Name) -> dict[str, float]:
        """One arm minus another on the same splits, with an interval and a two-sided p value."""
        draws = None if self.draws is None or other.draws is None else self.draws[name] - other.draws[name]
        return _summary(self.values[name] - other.values[name], self.overlap, draws)

    def nested(self) -> dict[str, Any]:
        """All estimates, as in `metrics.json`."""
        return nest({name: self.estimate(name) for name in self.values})


def nest(flat: dict[Name, Any]) -> dict[str, Any]:
    """Turn paths into nested mappings."""
    tree: dict[str, Any] = {}
    for (*path, last), value in flat.items():
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[last] = value
    return tree


def score(held: HeldOut, cohort: Cohort, weights: Array, overlap: float | None, seed: int) -> Scores:
    """Score each repeat. With `overlap` None, intervals come from a bootstrap of people."""
    repeats = np.unique(held.repeat)
    counts = np.empty((0, len(weights))) if overlap is not None else bootstrap_counts(cohort.people, seed)
    parts = []
    for at, repeat in enumerate(repeats):
        own = held.repeat == repeat
        rows, probabilities = held.rows[own], held.probabilities[own]
        # Each draw scores one repeat, so the interval covers the luck of the folds as well.
        drawn = np.vstack([np.ones(len(rows)), counts[at :: len(repeats), rows]])
        known = cohort.y[rows] >= 0
        scored = (cohort.y[rows][known], probabilities[known], held.predicted[own][known])
        parts.append(all_metrics(*scored, (drawn * weights[rows])[:, known], cohort.classes))
        if "time" in cohort.samples:
            time, event = (cohort.samples[name].to_numpy()[rows] for name in ("time", "event"))
            parts[-1]["concordance",] = concordance(time, event.astype(bool), probabilities[:, -1], drawn)
    values = {name: np.array([part[name][0] for part in parts]) for name in parts[0]}
    draws = {name: np.concatenate([draws_of(part[name], held.crossed) for part in parts]) for name in parts[0]}
    sizes = np.bincount(cohort.y[cohort.one_row_each], minlength=len(cohort.classes)).tolist()
    people = dict(zip(cohort.classes, sizes, strict=True))
    return Scores(values, overlap or 0.0, draws if overlap is None else None, people)


def draws_of(scores: Array, crossed: bool) -> Array:
    """The bootstrap draws among some scores, of which the first is the observed one."""
    return scores[0] + (scores[1:] - scores[0]) * _WIDENING if crossed else scores[1:]


def bootstrap_counts(people: Array, seed: int, draws: int = DRAWS) -> Array:
    """How often each row's person is in each bootstrap sample; shape (draws, rows)."""
    count = people.max() + 1
    return generator(seed, "bootstrap").multinomial(count, np.full(count, 1 / count), draws)[:, people]


def percentile_interval(mean: float, draws: Array) -> dict[str, float]:
    """A mean with the central 95% of its bootstrap draws."""
    draws = draws[~np.isnan(draws)]
    low, high = np.quantile(draws, (0.025, 0.975)) if len(draws) else (np.nan, np.nan)
    return {"mean": float(mean), "low": float(min(low, mean)), "high": float(max(high, mean))}


def _summary(values: Array, overlap: float, draws: Array | None) -> dict[str, float]:
    values = values[~np.isnan(values)]
    if len(values) < (2 if draws is None else 1):
        return {"mean": float(values[0]) if len(values) else np.nan, "low": np.nan, "high": np.nan, "p": np.nan}
    mean = float(values.mean())
    if draws is not None:
        error = max(float(np.nanstd(draws)), 1e-12)
        return {**percentile_interval(mean, draws), "p": float(2 * ndtr(-abs(mean) / error))}
    error = float(np.sqrt(values.var(ddof=1) * (1 / len(values) + overlap)))
    margin = float(stdtrit(len(values) - 1, 0.975)) * error
    p = float(2 * stdtr(len(values) - 1, -abs(mean) / max(error, 1e-12)))
    return {"mean": mean, "low": mean - margin, "high": mean + margin, "p": p}


def interval_text(found: Mapping[str, Any], sign: str = "") -> str:
    """An estimate as people read it; `sign="+"` for a difference."""
    mean, low, high = (
        "n/a" if found[key] is None or np.isnan(found[key]) else f"{found[key]:{sign}.3f}"
        for key in ("mean", "low", "high")
    )
    return mean if "n/a" in (mean, low) else f"{mean} ({low} to {high})"
