"""Each probe's association with stage, on one mean a person and class, with nothing corrected beforehand."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from staging.core.arrays import Array, mean_filled, one_hot, standardised, take
from staging.core.statistics import Regression, differs_by_class, q_values
from staging.data.checks.quality import marker_scores
from staging.data.cohort import Cohort
from staging.data.cohort.labels import MIN_PEOPLE
from staging.data.cohort.symbols import SEXES
from staging.data.preprocess.nuisance import Nuisance, technical_variables
from staging.data.preprocess.scale import Scale
from staging.genes.differential import TREND, Differential, contrasts_of
from staging.genes.linear_model import LinearModel

_LEAST_KNOWN = 3
_MAY_DIFFER = 0.2
_LEAST_COUNT = 5
_TREND_SHARE = 0.7
_ENDS_DIFFER = 0.01


class Association:
    """Linear models of every probe, adjusted for age, sex, technical variables and the user's covariates.

    Attributes
    ----------
    rows, samples
        The first row of each person and class that is tested; and those with the repeats that are averaged in.
    paired
        Whether classes are compared within people, since most have samples in several.
    incomplete
        The variables that differ by class, and for lack of which some samples take no part.
    """

    def __init__(self, cohort: Cohort, scale_kind: str = "auto") -> None:
        self.cohort = cohort
        self.scale = Scale.fit(cohort.features, cohort.one_row_each, scale_kind, cohort.y[cohort.one_row_each])
        technical = technical_variables(cohort, cohort.one_row_each, self.scale)
        wanted = cohort.known("age", "sex", *technical, "rin", *cohort.covariates, *cohort.removed.values())
        rows, self.paired = _independent_or_paired(cohort)
        self.rows, self.adjusted_for, self.incomplete = _adjustable(cohort, rows, wanted)
        self.y = cohort.y[self.rows]
        self.samples, self._members = _with_repeats(cohort, self.rows, self.adjusted_for)
        samples = cohort.samples.iloc[self.samples].assign(person=cohort.people[self.samples].astype(str))
        nuisance = Nuisance.fit(samples, self.adjusted_for + ["person"] * self.paired, least=1)
        self.design = self._averaged(nuisance.design(samples))
        self._row_factors = self.scale.row_factors(cohort.features, self.samples)
        self._classes = one_hot(self.y, len(cohort.classes))
        # Without an order of classes there is no trend, and any difference between them is tested.
        self._stage = self.y[:, None].astype(float) if cohort.ordered else self._classes[:, 1:]
        self.test = Regression(self.design, self._stage)

    @cached_property
    def differential(self) -> Differential:
        """The fitted models."""
        return self.fitted(self.design)

    @cached_property
    def tests(self) -> dict[str, pd.DataFrame]:
        """Each contrast's tests, with hidden factors allowed for."""
        return self.differential.tests()

    def statistics(self, cells: pd.DataFrame | None = None) -> pd.DataFrame:
        """Every probe's `p`, `q` and class means; with ordered classes also its trend, fold changes and effect."""
        if cells is not None:
            with ThreadPoolExecutor(1) as pool:  # a whole second fit, and numpy lets go of the interpreter
                adjusted = pool.submit(self._q_adjusted_for, cells)
                return self.statistics().assign(q_cell_adjusted=adjusted.result())
        cohort, found = self.cohort, self.differential
        table = _overall(self.tests, found.testable, cohort.ordered)
        if cohort.ordered:
            table = table.join(self._directions(self.tests))
        table = table.assign(**{f"mean_{name}": mean for name, mean in zip(cohort.classes, found.means, strict=True)})
        plain = self.tests if found.factors is None else found.tests(allow=False)
        table["q_with_shift"] = _overall(plain, found.testable, cohort.ordered)["q"]
        if cohort.ordered:
            table["log2_fold_change_with_shift"] = next(iter(plain.values()))["log2_fold_change"]
        table["shift_share"] = 1 - _strongest_t(self.tests) / _strongest_t(plain)
        return table.set_axis(cohort.features.table.index[: cohort.features.gene_count])

    def class_markers(self) -> pd.DataFrame:
        """For classes with no order: each against the rest, with FDR control over all classes and probes."""
        by_class = {name: found.set_axis(self.cohort.features.genes) for name, found in self.tests.items()}
        table = pd.concat(by_class, names=["class", "feature"]).dropna(subset="p")
        table = table[["effect", "effect_low", "effect_high", "log2_fold_change", "p"]]
        return table.assign(q=q_values(table["p"].to_numpy())).reset_index()

    def shift_relations(self, probes: Sequence[str], cells: pd.DataFrame | None) -> pd.DataFrame:
        """How the leading component of some probes follows each cell type and known variable, within classes."""
        values = standardised(self.values(self.cohort.features.positions(probes))).astype(float)
        score = values @ np.linalg.svd(values, full_matrices=False)[2][0]
        score *= np.copysign(1, np.cov(score, self.y)[0, 1])
        samples = self.cohort.samples.iloc[self.rows]
        known = samples[self.cohort.known("age", "sex", "rin", *self.cohort.technical, *self.cohort.covariates)]
        known = known.join(
            [
                frame
                for frame in (cells, self._markers().drop(columns=known.columns, errors="ignore"))
                if frame is not None
            ]
        )
        found = [
            {"variable": name, **{key: value[0] for key, value in result.items()}}
            for name in known
            if (result := _related(known[name], self._classes, score[:, None]))
        ]
        table = pd.DataFrame(found, columns=["variable", "people", "correlation", "p"])
        return table.assign(q=q_values(table["p"].to_numpy())).sort_values("p", kind="stable")

    def cell_scores(self, sets: dict[str, list[str]]) -> pd.DataFrame | None:
        """The mean standardised expression of each cell type's markers; None unless the tissue is blood.

        Where the tissue is not stated, it counts as blood if the markers of three cell types rise and fall together.
        """
        tissue = self.cohort.origin.tissue
        found = marker_scores(
            self.cohort, self.scale, {name: sets[name] for name in sets if name not in SEXES}, self.samples
        )
        found = {name: self._averaged(values) for name, values in found.items() if values.shape[1] > 1}
        coherent = sum((v.shape[1] * v.mean(axis=1).var() - 1) / (v.shape[1] - 1) > 0.3 for v in found.values())
        if not found or not ("blood" in tissue.lower() if tissue else coherent >= 3):
            return None
        return pd.DataFrame(
            {name: values.mean(axis=1) for name, values in found.items()}, self.cohort.samples.index[self.rows]
        )

    def marker_relations(self, probes: Sequence[str]) -> pd.DataFrame:
        """Each probe against each clinical marker, adjusted for diagnosis too, with FDR control.

        Without diagnosis, any gene selected on the label would seem related to every marker that tracks it.
        """
        values = mean_filled(self.values(self.cohort.features.positions(probes))).astype(float)
        design = np.hstack([self.design, self._classes[:, 1:]])
        parts = [
            pd.DataFrame({"feature": probes, "marker": name, **found})
            for name, marker in self._markers().items()
            if (found := _related(marker, design, values))
        ]
        table = pd.concat(parts) if parts else pd.DataFrame(columns=["feature", "marker", "people", "correlation", "p"])
        return table.assign(q=q_values(table["p"].to_numpy())).sort_values("p", kind="stable")

    def values(self, columns: slice | Array) -> Array:
        """The log values of some probes."""
        values = take(self.cohort.features.values, self.samples, columns)
        return self._averaged(self.scale.logged(values, self._row_factors))

    def _averaged(self, values: Array) -> Array:
        """The mean of the known values of each person and class."""
        if len(self.samples) == len(self.rows):
            return values
        counts = self._members @ ~np.isnan(values)
        return self._members @ np.nan_to_num(values) / np.where(counts > 0, counts, np.nan)

    def _markers(self) -> pd.DataFrame:
        features = self.cohort.features
        columns = {name: features.column(name).iloc[self.rows].to_numpy() for name in features.markers}
        return pd.DataFrame(columns, self.cohort.samples.index[self.rows])

    def fitted(self, design: Array) -> Differential:
        """The models under some design."""
        cohort = self.cohort
        model = LinearModel(design, self.y, len(cohort.classes))
        floor = np.log2(_LEAST_COUNT) if self.scale.kind == "counts" else None
        # Dim samples have more gaps, whatever their class.
        level = np.empty((len(design), 0)) if self._row_factors is None else self._averaged(np.log2(self._row_factors))
        contrasts = contrasts_of(model, cohort.classes, cohort.ordered)
        return Differential(
            model, contrasts, self.values, cohort.features.gene_count, floor, np.hstack([design, level])
        )

    def _q_adjusted_for(self, cells: pd.DataFrame) -> Array:
        found = self.fitted(np.hstack([self.design, cells.to_numpy()]))
        return _overall(found.tests(), found.testable, self.cohort.ordered)["q"].to_numpy()

    def _directions(self, tests: dict[str, pd.DataFrame]) -> pd.DataFrame:
        (ends, table), *_ = tests.items()
        t = tests.get(TREND, table)["t"]
        degrees = len(self.y) - self.design.shape[1] - 1
        table = table.drop(columns=["t", "p"]).assign(t=t, correlation=t / np.sqrt(t**2 + max(degrees, 1)))
        if TREND not in tests:
            return table
        p = pd.DataFrame({name: found["p"] for name, found in tests.items()})
        strongest = p.fillna(1).idxmin(axis=1)
        between_only = ~strongest.isin([ends, TREND]) & ~(p[ends] <= _ENDS_DIFFER)
        changes = {
            f"log2_fold_change_{name}": tests[name]["log2_fold_change"] for name in p if name not in (ends, TREND)
        }
        return table.assign(strongest=strongest, between_only=between_only, **changes).join(p.add_prefix("p_"))


def _overall(tests: dict[str, pd.DataFrame], testable: Array, ordered: bool) -> pd.DataFrame:
    """One `p` a probe from all its contrasts, by Bonferroni's rule with most weight on the trend; and its `q`."""
    shares = np.full(len(tests), 1 / len(tests) if ordered or len(tests) > 2 else 1.0)
    if ordered and TREND in tests:
        shares = np.r_[np.full(len(tests) - 1, (1 - _TREND_SHARE) / (len(tests) - 1)), _TREND_SHARE]
    p = np.fmin.reduce([found["p"].to_numpy() / share for found, share in zip(tests.values(), shares, strict=True)])
    p, q = np.minimum(p, 1), np.full(len(p), np.nan)
    q[testable] = q_values(p[testable])
    return pd.DataFrame({"p": p, "q": q})


def _strongest_t(tests: dict[str, pd.DataFrame]) -> Array:
    return np.fmax.reduce([found["t"].abs().to_numpy() for found in tests.values()]).clip(1e-9)


def _related(variable: pd.Series, design: Array, responses: Array) -> dict[str, Array]:
    """The `people`, `correlation` and `p` of each response against a variable; nothing if it cannot be tested."""
    known, frame = variable.notna().to_numpy(), variable.to_frame("variable")
    numeric = pd.api.types.is_numeric_dtype(variable)
    tested = Nuisance.fit(frame, ["variable"], least=1).design(frame[known])[:, 1 if numeric else 2 :]
    if not (tested.size and known.sum() >= 2 * MIN_PEOPLE and (test := Regression(design[known], tested)).identified):
        return {}
    found, each = test.fit(responses[known]), np.ones(responses.shape[1], dtype=int)
    correlation = found["correlation"] if numeric else each * np.nan
    return {"people": each * known.sum(), "correlation": correlation, "p": found["p"]}


def _independent_or_paired(cohort: Cohort) -> tuple[Array, bool]:
    """The rows of people seen in several classes, if they are the majority; or else each person's rarest class."""
    rows = cohort.one_row_each
    people, y = cohort.people[rows], cohort.y[rows]
    several = np.bincount(people)[people] > 1
    if 2 * len(np.unique(people[several])) > cohort.people_count and len(np.unique(y[several])) == len(cohort.classes):
        return rows[several], True
    rarest_first = np.argsort(np.bincount(y)[y], kind="stable")
    return np.sort(rows[rarest_first][np.unique(people[rarest_first], return_index=True)[1]]), False


def _with_repeats(cohort: Cohort, rows: Array, adjusted: list[str]) -> tuple[Array, csr_array]:
    """Some rows, then their people's other adjustable samples in the same class; and which belong to which row."""
    unit, others = cohort.people * len(cohort.classes) + cohort.y, np.setdiff1d(cohort.labelled, rows)
    complete = cohort.samples[adjusted].iloc[others].notna().all(axis=1).to_numpy()
    samples = np.r_[rows, others[complete & np.isin(unit[others], unit[rows])]]
    belongs = pd.Index(unit[rows]).get_indexer(unit[samples])
    return samples, csr_array((np.ones(len(samples), np.float32), (belongs, np.arange(len(samples)))))


def _adjustable(cohort: Cohort, rows: Array, names: list[str]) -> tuple[Array, list[str], list[str]]:
    """Return the rows to test, the variables to adjust for, and those that cost some rows their place.

    A sample with a gap cannot be adjusted, and would bring back whatever difference the classes have in that variable.
    """
    adjusted, incomplete = [], []
    for name in names:
        column = cohort.samples[name].iloc[rows]
        if (gaps := column.isna().to_numpy()).any():
            if np.bincount(cohort.y[rows[~gaps]], minlength=len(cohort.classes)).min() < _LEAST_KNOWN:
                continue
            if differs_by_class(column, cohort.y[rows])[1] < _MAY_DIFFER:
                rows = rows[~gaps]
                incomplete.append(name)
        adjusted.append(name)
    return rows, adjusted, incomplete
