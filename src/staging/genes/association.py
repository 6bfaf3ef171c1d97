"""Each probe's association with stage, on one row a person and class, with nothing corrected beforehand."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from staging.core.arrays import Array, column_chunks, mean_filled, one_hot, take, unit_columns
from staging.core.statistics import Regression, differs_by_class, orthonormal, q_values
from staging.data.checks.quality import marker_scores
from staging.data.cohort import Cohort
from staging.data.cohort.labels import MIN_PEOPLE
from staging.data.cohort.symbols import SEXES
from staging.data.preprocess.nuisance import Nuisance, technical_variables
from staging.data.preprocess.scale import Scale

_HIGH_CORRELATION = 0.7
_CORRELATES = 5
_LEAST_KNOWN = 3
_MAY_DIFFER = 0.2


class Association:
    """Linear models of every probe, adjusted for age, sex, technical variables and the user's covariates.

    Attributes
    ----------
    paired
        Whether classes are compared within people, since most have samples in several.
    incomplete
        The variables that differ by class, and for lack of which some samples take no part.
    """

    def __init__(self, cohort: Cohort, scale_kind: str = "auto") -> None:
        self.cohort = cohort
        self.scale = Scale.fit(cohort.features, cohort.one_row_each, scale_kind)
        technical = technical_variables(cohort, cohort.one_row_each, self.scale)
        wanted = cohort.known("age", "sex", *technical, "rin", *cohort.covariates, *cohort.removed.values())
        rows, self.paired = _independent_or_paired(cohort)
        self.rows, self.adjusted_for, self.incomplete = _adjustable(cohort, rows, wanted)
        self.y = cohort.y[self.rows]
        samples = cohort.samples.iloc[self.rows].assign(person=cohort.people[self.rows].astype(str))
        self.design = Nuisance.fit(samples, self.adjusted_for + ["person"] * self.paired, least=1).design(samples)
        self._row_factors = self.scale.row_factors(cohort.features, self.rows)
        self._classes = one_hot(self.y, len(cohort.classes))
        # Without an order of classes there is no trend, and any difference between them is tested.
        self._stage = self.y[:, None].astype(float) if cohort.ordered else self._classes[:, 1:]
        self.test = Regression(self.design, self._stage)

    def statistics(self, cells: pd.DataFrame | None = None) -> pd.DataFrame:
        """`p` and `q` of every probe; with ordered classes also `t`, `correlation` and the last-to-first `effect`."""
        by_class = Regression(self.design, self._classes[:, 1:])
        with_cells = None if cells is None else Regression(np.hstack([self.design, cells.to_numpy()]), self._stage)
        parts = []
        for values, missing in self._chunks():
            trend = self.test.fit(values, missing)
            part = {"p": trend["p"]}
            if self.cohort.ordered:
                part |= {"t": trend["slope"] / trend["error"], "correlation": trend["correlation"]}
                part |= _effect_size(by_class.fit(values, missing))
            if with_cells:
                part["q_cell_adjusted"] = with_cells.fit(values, missing)["p"]
            parts.append(pd.DataFrame(part))
        table = pd.concat(parts).set_axis(self.cohort.features.table.index[: self.cohort.features.gene_count])
        table.insert(1, "q", q_values(table["p"].to_numpy()))
        return table if cells is None else table.assign(q_cell_adjusted=q_values(table["q_cell_adjusted"].to_numpy()))

    def class_markers(self) -> pd.DataFrame:
        """Each class against the rest, with FDR control over all classes and probes."""
        tests = {
            name: Regression(self.design, self._classes[:, [code]]) for code, name in enumerate(self.cohort.classes)
        }
        parts: dict[str, list[pd.DataFrame]] = {name: [] for name in tests}
        for values, missing in self._chunks():
            for name, test in tests.items():
                found = test.fit(values, missing)
                parts[name].append(pd.DataFrame({**_effect_size(found), "p": found["p"]}))
        by_class = {name: pd.concat(found).set_axis(self.cohort.features.genes) for name, found in parts.items()}
        table = pd.concat(by_class, names=["class", "feature"])
        return table.assign(q=q_values(table["p"].to_numpy())).reset_index()

    def cell_scores(self, sets: dict[str, list[str]]) -> pd.DataFrame | None:
        """The mean standardised expression of each cell type's markers; None unless the tissue is blood.

        Where the tissue is not stated, it counts as blood if the markers of three cell types rise and fall together.
        """
        tissue = self.cohort.origin.tissue
        found = marker_scores(
            self.cohort, self.scale, {name: sets[name] for name in sets if name not in SEXES}, self.rows
        )
        found = {name: values for name, values in found.items() if values.shape[1] > 1}
        coherent = sum((v.shape[1] * v.mean(axis=1).var() - 1) / (v.shape[1] - 1) > 0.3 for v in found.values())
        if not found or not ("blood" in tissue.lower() if tissue else coherent >= 3):
            return None
        return pd.DataFrame(
            {name: values.mean(axis=1) for name, values in found.items()}, self.cohort.samples.index[self.rows]
        )

    def correlated_probes(self, probes: Sequence[str]) -> pd.Series:
        """For each probe, the few others most correlated with it once the adjusted variables are removed."""
        features, basis = self.cohort.features, orthonormal(self.design).astype(np.float32)

        def residuals(columns: slice | Array) -> Array:
            values = mean_filled(self.values(columns))
            return unit_columns(values - basis @ (basis.T @ values))

        at = features.positions(probes)
        own, pairs = residuals(at), []
        for chunk in column_chunks(max(len(self.rows), len(at)), features.gene_count):
            correlation = own.T @ residuals(chunk)
            probe = np.flatnonzero(correlation.max(axis=1) >= _HIGH_CORRELATION)
            most = min(_CORRELATES + 1, correlation.shape[1])
            other = np.argpartition(correlation[probe], -most, axis=1)[:, -most:].ravel()
            probe = np.repeat(probe, most)
            pairs.append(
                pd.DataFrame({"probe": at[probe], "other": chunk.start + other, "r": correlation[probe, other]})
            )
        found = pd.concat(pairs)
        found = found[(found["probe"] != found["other"]) & (found["r"] >= _HIGH_CORRELATION)]
        found = found.sort_values("r", ascending=False, kind="stable").groupby("probe").head(_CORRELATES)
        text = [f"{features.names[other]} ({r:.2f})" for other, r in zip(found["other"], found["r"], strict=True)]
        return pd.Series(text, dtype=object).groupby(features.names[found["probe"]]).agg("; ".join)

    def marker_relations(self, probes: Sequence[str]) -> pd.DataFrame:
        """Each probe against each clinical marker, adjusted for diagnosis too, with FDR control.

        Without diagnosis, any gene selected on the label would seem related to every marker that tracks it.
        """
        features, parts = self.cohort.features, []
        values = mean_filled(self.values(features.positions(probes))).astype(float)
        design = np.hstack([self.design, self._classes[:, 1:]])
        for name in features.markers:
            marker = features.column(name).iloc[self.rows].to_frame("marker")
            known = marker["marker"].notna().to_numpy()
            tested = Nuisance.fit(marker, ["marker"], least=1).design(marker[known])
            tested = tested[:, 2:] if name in features.levels else tested[:, 1:]
            if tested.size and known.sum() >= 2 * MIN_PEOPLE and (test := Regression(design[known], tested)).identified:
                found = test.fit(values[known])
                correlation = np.nan if name in features.levels else found["correlation"]
                about = {"feature": probes, "marker": name, "people": known.sum()}
                parts.append(pd.DataFrame({**about, "correlation": correlation, "p": found["p"]}))
        table = pd.concat(parts) if parts else pd.DataFrame(columns=["feature", "marker", "people", "correlation", "p"])
        return table.assign(q=q_values(table["p"].to_numpy())).sort_values("p", kind="stable")

    def values(self, columns: slice | Array) -> Array:
        """The log values of some probes."""
        return self.scale.logged(take(self.cohort.features.values, self.rows, columns), self._row_factors)

    def _chunks(self) -> Iterator[tuple[Array, Array]]:
        for chunk in column_chunks(2 * len(self.rows), self.cohort.features.gene_count):
            values = self.values(chunk)
            # What only a few people have says more about them than about their class.
            rare = (values > np.fmin.reduce(values, axis=0)).sum(axis=0) < min(MIN_PEOPLE, len(values) // 2)
            yield mean_filled(values).astype(float) * ~rare, np.isnan(values).sum(axis=0)


def _independent_or_paired(cohort: Cohort) -> tuple[Array, bool]:
    """The rows of people seen in several classes, if they are the majority; or else each person's rarest class."""
    rows = cohort.one_row_each
    people, y = cohort.people[rows], cohort.y[rows]
    several = np.bincount(people)[people] > 1
    if 2 * len(np.unique(people[several])) > cohort.people_count and len(np.unique(y[several])) == len(cohort.classes):
        return rows[several], True
    rarest_first = np.argsort(np.bincount(y)[y], kind="stable")
    return np.sort(rows[rarest_first][np.unique(people[rarest_first], return_index=True)[1]]), False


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


def _effect_size(fit: dict[str, Array]) -> dict[str, Array]:
    """The adjusted difference in residual SDs, with its 95% interval."""
    effect, degrees = fit["slope"] / fit["spread"], fit["degrees"]
    distinct, which = np.unique(degrees, return_inverse=True)
    margin = stdtrit(distinct, 0.975)[which] * np.sqrt((fit["error"] / fit["spread"]) ** 2 + effect**2 / (2 * degrees))
    return {"effect": effect, "effect_low": effect - margin, "effect_high": effect + margin}
