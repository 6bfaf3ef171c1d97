"""Every contrast between classes for every probe, with and without allowance for hidden factors."""

from collections.abc import Callable, Collection, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks
from staging.data.cohort.labels import MIN_PEOPLE
from staging.genes.contrasts import ModeratedTests, Tested, presence_test, t_quantiles
from staging.genes.hidden_factors import LEAST_PROBES, factors
from staging.genes.linear_model import LinearModel, Sums

TREND = "trend"
_PROBES_FOR_FACTORS, _CELLS_FOR_FACTORS = (2000, 5000), 10_000_000
_LEAST_GAPS = 3
_COLUMNS = ["t", "p", *(f"{size}{end}" for size in ("log2_fold_change", "effect") for end in ("", "_low", "_high"))]


def contrasts_of(model: LinearModel, classes: Sequence[str], ordered: bool) -> dict[str, Array]:
    """The last class against the first, the other pairs, and the trend; with no order, each against the rest."""
    if not ordered:
        return {name: model.weights(model.classes[:, [code]])[0] for code, name in enumerate(classes)}
    from_first = np.vstack([np.zeros(len(model.classes)), model.weights(model.classes[:, 1:])])
    pairs = sorted(combinations(range(len(classes)), 2), key=lambda pair: pair[0] - pair[1])
    found = {f"{classes[high]}_vs_{classes[low]}": from_first[high] - from_first[low] for low, high in pairs}
    if len(classes) > 2:
        stage = model.classes @ np.linspace(0, 1, len(classes))
        found[TREND] = model.weights(stage[:, None])[0]
    return found


class Differential:
    """The tests of `count` probes, whose log values `read` returns by column.

    Attributes
    ----------
    testable
        Which probes enough samples have above their lowest value, and above the `floor` of counts.
    factors
        The samples' scores on the hidden factors, or None if the probes are too few to estimate any.
    """

    def __init__(
        self,
        model: LinearModel,
        contrasts: dict[str, Array],
        read: Callable[[slice | Array], Array],
        count: int,
        floor: float | None,
        presence_design: Array,
    ) -> None:
        self._model, self.contrasts, self._read, self._floor = model, contrasts, read, floor
        self._presence_design, self.identified = presence_design, model.identified
        scores, weights = self._factor_scores(count), np.array(list(contrasts.values()))
        parts, testable = [], []
        for chunk in column_chunks(2 * len(model.classes), count):
            testable.append(self._common(values := read(chunk)))
            parts.append(model.sums(values, weights, scores))
        whole = Sums.joined(parts)
        varies = whole.squares.sum(axis=0) + (whole.effects**2).sum(axis=0) > 1e-9
        self._measured = np.concatenate(testable) & varies & (whole.counts.sum(axis=0) > model.basis.shape[1])
        self._measured &= model.identified
        gaps = len(model.classes) - whole.counts.sum(axis=0)
        self._patchy = (gaps >= _LEAST_GAPS) & (len(model.classes) - gaps >= _LEAST_GAPS) & model.identified
        self.testable, self.means = self._measured | self._patchy, whole.means
        self._sums = Sums.joined([whole], self._measured)
        self.factors = scores if self._measured.sum() >= LEAST_PROBES else None

    def tests(self, allow: bool = True, only: Collection[str] | None = None) -> dict[str, pd.DataFrame]:
        """For each contrast, or `only` some: `t`, `p`, and `log2_fold_change` and `effect` with their intervals."""
        wanted = {name: weights for name, weights in self.contrasts.items() if only is None or name in only}
        found = {name: np.full((len(_COLUMNS), len(self.testable)), np.nan) for name in wanted}
        if self._measured.any():
            tests = ModeratedTests(self._model, self._sums, self._floor is not None, self.factors if allow else None)
            degrees = self._sums.counts.sum(axis=0) - self._model.basis.shape[1]
            spread = np.sqrt(np.maximum(self._sums.squares.sum(axis=0) / degrees, 1e-12))
            for name, weights in wanted.items():
                tested = tests.test(list(self.contrasts).index(name), weights)
                for column, values in zip(found[name], _with_sizes(tested, spread), strict=True):
                    column[self._measured] = values
        tables = {name: pd.DataFrame(values.T, columns=_COLUMNS, copy=False) for name, values in found.items()}
        if self._patchy.any():
            present = 1.0 - np.isnan(self._read(at := np.flatnonzero(self._patchy)))
            for name, weights in wanted.items():
                _add_presence(tables[name], presence_test(present, self._presence_design, weights).set_axis(at))
        return tables

    def _common(self, values: Array) -> Array:
        """What only a few people have says more about them than about their class."""
        lowest = np.fmax(np.fmin.reduce(values, axis=0), -np.inf if self._floor is None else self._floor)
        return np.count_nonzero(values > lowest.astype(np.float32), axis=0) >= min(MIN_PEOPLE, len(values) // 2)

    def _factor_scores(self, count: int) -> Array:
        step = -(-count // int(np.clip(_CELLS_FOR_FACTORS / len(self._model.classes), *_PROBES_FOR_FACTORS)))
        values = self._read(slice(0, count, step))
        return factors(self._model.cleaned(values[:, self._common(values)])[1], self._model.degrees)


def _with_sizes(tested: Tested, spread: Array) -> list[Array]:
    """The values of `_COLUMNS`."""
    change, error, errors_to_a_limit = tested.estimate, tested.error, t_quantiles(tested.degrees)
    effect = change / spread
    effect_error = np.sqrt((error / spread) ** 2 + effect**2 / (2 * tested.degrees))
    halves = ((change, errors_to_a_limit * error), (effect, errors_to_a_limit * effect_error))
    return [change / error, tested.p, *(one for size, half in halves for one in (size, size - half, size + half))]


def _add_presence(table: pd.DataFrame, presence: pd.DataFrame) -> None:
    """Let the stronger of the two tests speak for each probe with gaps, at the price of doubling its p."""
    own = table.loc[presence.index, "p"]
    stronger = presence.index[presence["p"] < own.fillna(np.inf)]
    table.loc[stronger, ["t", "effect"]] = presence.loc[stronger, ["t", "effect"]]
    table.loc[stronger, ["effect_low", "effect_high"]] = np.nan
    table.loc[presence.index, "p"] = (np.fmin(own, presence["p"]) * (1 + (own.notna() & presence["p"].notna()))).clip(
        upper=1
    )
