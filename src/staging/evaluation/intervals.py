"""Means, 95% intervals and paired tests that allow for resplits sharing people."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from staging.core.arrays import Array, column_chunks, generator
from staging.data.cohort import Cohort
from staging.evaluation.metrics import Name, all_metrics, class_key, concordance, mean_of_known, pair_key

DRAWS = 500
_Z = 1.959964
# Where people are trained on as well as scored, a bootstrap of their predictions misses the luck of the training.
# Nadeau and Bengio's correction for k folds all but doubles the variance, whatever k is.
_WIDENING = 2**0.5
# The metrics that are no share, with their largest values.
_UNBOUNDED = {"confusion": np.inf, "brier": 2.0}
# From positions among the held-out predictions, their classes and some weightings, to scores for each weighting.
type Measure = Callable[[Array, Array, Array], dict[Name, Array]]


@dataclass(frozen=True)
class HeldOut:
    """An arm's predictions, one entry for each time that a row was held out.

    They are `crossed` if people scored in one split were trained on in another. With `cohorts`, each row's is
    named, and each is scored apart.
    """

    repeat: Array
    rows: Array
    probabilities: Array
    predicted: Array
    crossed: bool
    cohorts: Array | None = None

    @property
    def strata(self) -> Array:
        """The groups within which predictions may be ranked together."""
        return self.repeat if self.cohorts is None else self.cohorts


@dataclass(frozen=True)
class Scores:
    """Each metric in each repeat, or in each cohort.

    Attributes
    ----------
    overlap
        Held-out over training rows, for the correction of Nadeau and Bengio (2003).
    draws
        Where that does not apply (pooled folds, one split, another cohort): each metric over bootstrap
        samples of people. Arms on the same people share the samples, so differences are paired.
    people
        The number of people in each class who were ever scored.
    by_cohort
        Each cohort's own scores, where `values` are of cohorts. The draws are then of their mean.
    """

    values: dict[Name, Array]
    overlap: float
    draws: dict[Name, Array] | None
    people: dict[str, int] = field(default_factory=dict)
    by_cohort: dict[str, Scores] = field(default_factory=dict)

    def estimate(self, name: Name) -> dict[str, float]:
        """The mean over all repeats, with an interval that is never narrower than the people scored allow."""
        found = self._summary(self.values[name], None if self.draws is None else self.draws[name])
        if name[0] in _UNBOUNDED:
            return {key: float(np.clip(found[key], 0, _UNBOUNDED[name[0]])) for key in ("mean", "low", "high")}
        return within_binomial_limits(found, effective_people(name, found["mean"], self.people))

    def gain(self, other: Scores, name: Name) -> dict[str, float]:
        """One arm minus another on the same splits, with an interval and a two-sided p value."""
        draws = None if self.draws is None or other.draws is None else self.draws[name] - other.draws[name]
        differences, least_error = self.values[name] - other.values[name], 0.0
        if name[0] not in _UNBOUNDED and (count := effective_people(name, 1.0, self.people)):
            # Two shares of the same people that differ by d disagree on at least that share of them.
            size = min(abs(float(np.nan_to_num(mean_of_known(differences)))), 1.0)
            least_error = np.sqrt(size * (1 - size) / count)
        return self._summary(differences, draws, least_error)

    def nested(self) -> dict[str, Any]:
        """All estimates, as in `metrics.json`."""
        return nest({name: self.estimate(name) for name in self.values})

    def _summary(self, values: Array, draws: Array | None, least_error: float = 0.0) -> dict[str, float]:
        """Over cohorts, the wider of the interval from their people and the t interval from their differences."""
        found = _summary(values, self.overlap, draws, least_error)
        if not self.by_cohort or np.isnan((between := _summary(values, 0.0, None))["low"]):
            return found
        return found | {
            key: widest(found[key], between[key]) for key, widest in (("low", min), ("high", max), ("p", max))
        }


def nest(flat: dict[Name, Any]) -> dict[str, Any]:
    """Turn paths into nested mappings."""
    tree: dict[str, Any] = {}
    for (*path, last), value in flat.items():
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[last] = value
    return tree


def score(
    held: HeldOut, cohort: Cohort, weights: Array, overlap: float | None, seed: int, measure: Measure | None = None
) -> Scores:
    """Score each repeat, by every metric or by a `measure`. With `overlap` None, intervals come from a bootstrap."""
    repeats, apart = np.unique(held.strata), held.cohorts is not None
    counts = np.empty((0, len(weights))) if overlap is not None else bootstrap_counts(cohort.groups, seed)

    def measured(at: Array, drawn: Array) -> dict[Name, Array]:
        known = cohort.y[held.rows[at]] >= 0
        at, drawn = at[known], drawn[:, known]
        y, weightings = cohort.y[held.rows[at]], drawn * weights[held.rows[at]]
        if measure:
            return measure(at, y, weightings)
        return all_metrics(y, held.probabilities[at], held.predicted[at], weightings, cohort.classes, drawn)

    parts = []
    for at, repeat in enumerate(repeats):
        own = np.flatnonzero(held.strata == repeat)
        rows, probabilities = held.rows[own], held.probabilities[own]
        # Each draw scores one repeat, so the interval covers the luck of the folds as well.
        drawn = np.vstack([np.ones(len(rows)), counts[:, rows] if apart else counts[at :: len(repeats), rows]])
        few_at_a_time = (drawn[chunk] for chunk in column_chunks(len(rows), len(drawn), least=16))  # to stay in cache
        found = [measured(own, some) for some in few_at_a_time]
        parts.append({name: np.concatenate([some[name] for some in found]) for name in found[0]})
        if cohort.horizon and not measure:
            time, event = (cohort.samples[name].to_numpy()[rows] for name in ("time", "event"))
            parts[-1]["concordance",] = concordance(time, event.astype(bool), probabilities[:, -1], drawn)
    values = {name: np.array([part[name][0] for part in parts]) for name in parts[0]}
    if apart:
        return _over_cohorts(dict(zip(map(str, repeats), parts, strict=True)), values, held, cohort)
    draws = {name: np.concatenate([draws_of(part[name], held.crossed) for part in parts]) for name in parts[0]}
    return Scores(values, overlap or 0.0, draws if overlap is None else None, people_by_class(cohort, held.rows))


def _over_cohorts(
    parts: dict[str, dict[Name, Array]], values: dict[Name, Array], held: HeldOut, cohort: Cohort
) -> Scores:
    """No model has learnt from the cohort that it scores, so the bootstrap within one needs no widening."""
    by_cohort = {
        name: Scores(
            {metric: found[:1] for metric, found in part.items()},
            0.0,
            {metric: found[1:] for metric, found in part.items()},
            people_by_class(cohort, held.rows[held.strata == name]),
        )
        for name, part in parts.items()
    }
    draws = {name: mean_of_known([part[name][1:] for part in parts.values()]) for name in values}
    return Scores(values, 0.0, draws, people_by_class(cohort, held.rows), by_cohort)


def people_by_class(cohort: Cohort, rows: Array) -> dict[str, int]:
    """How many different people some rows hold in each class."""
    return {
        name: len(np.unique(cohort.people[rows[cohort.y[rows] == code]])) for code, name in enumerate(cohort.classes)
    }


def effective_people(name: Name, mean: float, people: Mapping[str, int]) -> float:
    """The size of a sample in which a plain share would be as uncertain as this metric must at least be."""
    sizes = {class_key(label): count for label, count in people.items() if count}
    total, own = sum(sizes.values()), sizes.get(name[-1], 0)
    if len(sizes) < 2:
        return 0.0
    if name[0] == "auc":
        pairs = {pair_key(high, low): (people[high], people[low]) for low, high in combinations(people, 2)}
        if name[-1] in pairs or own:
            return _effective_for_auc(mean, *pairs.get(name[-1], (own, total - own)))
        return sum(_effective_for_auc(mean, size, total - size) for size in sizes.values()) * (1 - 1 / len(sizes))
    if name[0] == "balanced_accuracy":
        return len(sizes) ** 2 / sum(1 / size for size in sizes.values())
    return {"sensitivity": own, "specificity": total - own, "pr_auc": own or total}.get(name[0], total)


def within_binomial_limits(found: Mapping[str, float], count: float) -> dict[str, float]:
    """Widen the interval of a share to Wilson's for `count` people, and to the exact limit of a perfect result."""
    mean, low, high = (float(np.clip(found[key], 0, 1)) for key in ("mean", "low", "high"))
    if count and not np.isnan(low):
        centre = (count * mean + _Z**2 / 2) / (count + _Z**2)
        margin = _Z * np.sqrt(count * mean * (1 - mean) + _Z**2 / 4) / (count + _Z**2)
        perfect = 0.025 ** (1 / count)
        low, high = max(min(low, centre - margin, perfect), 0), min(max(high, centre + margin, 1 - perfect), 1)
    return {"mean": mean, "low": float(low), "high": float(high)}


def _effective_for_auc(auc: float, first: int, second: int) -> float:
    """From Hanley and McNeil's variance, in Newcombe's symmetric form."""
    return first * second / (1 + max((first + second) / 2 - 1, 0) * ((1 - auc) / (2 - auc) + auc / (1 + auc)))


def draws_of(scores: Array, crossed: bool) -> Array:
    """The bootstrap draws among some scores, of which the first is the observed one."""
    return scores[0] + (scores[1:] - scores[0]) * _WIDENING if crossed else scores[1:]


def bootstrap_counts(people: Array, seed: int, draws: int = DRAWS) -> Array:
    """How often each row's person is in each bootstrap sample; shape (draws, rows)."""
    return _times_drawn(int(people.max()) + 1, seed, draws).take(people, axis=1)


@lru_cache(maxsize=2)  # every arm and every cutoff asks for the same samples
def _times_drawn(count: int, seed: int, draws: int) -> Array:
    return generator(seed, "bootstrap").multinomial(count, np.full(count, 1 / count), draws).astype(np.int16)


def percentile_interval(mean: float, draws: Array) -> dict[str, float]:
    """A mean with the central 95% of its bootstrap draws."""
    draws = draws[~np.isnan(draws)]
    low, high = np.quantile(draws, (0.025, 0.975)) if len(draws) else (np.nan, np.nan)
    return {"mean": float(mean), "low": float(min(low, mean)), "high": float(max(high, mean))}


def _summary(values: Array, overlap: float, draws: Array | None, least_error: float = 0.0) -> dict[str, float]:
    values = values[~np.isnan(values)]
    if len(values) < (2 if draws is None else 1):
        return {"mean": float(values[0]) if len(values) else np.nan, "low": np.nan, "high": np.nan, "p": np.nan}
    mean = float(values.mean())
    if draws is not None:
        error, found = max(float(np.nanstd(draws)), least_error, 1e-12), percentile_interval(mean, draws)
        found |= {
            "low": min(found["low"], mean - _Z * least_error),
            "high": max(found["high"], mean + _Z * least_error),
        }
        return {**found, "p": float(2 * ndtr(-abs(mean) / error))}
    error = max(float(np.sqrt(values.var(ddof=1) * (1 / len(values) + overlap))), least_error)
    margin = float(stdtrit(len(values) - 1, 0.975)) * error
    p = float(2 * stdtr(len(values) - 1, -abs(mean) / max(error, 1e-12)))
    return {"mean": mean, "low": mean - margin, "high": mean + margin, "p": p}


def interval_text(found: Mapping[str, Any], sign: str = "", digits: int = 3) -> str:
    """An estimate as people read it; `sign="+"` for a difference."""
    mean, low, high = (
        "n/a" if found[key] is None or np.isnan(found[key]) else f"{found[key]:{sign}.{digits}f}"
        for key in ("mean", "low", "high")
    )
    return mean if "n/a" in (mean, low) else f"{mean} ({low} to {high})"
