"""Writing `genes/meta.csv`, and letting it speak for a study that holds cohorts out."""

from pathlib import Path

import pandas as pd

from staging.core.storage import write_csv
from staging.data.cohort import Cohort
from staging.genes.meta import meta_analysis, own_effects, testable_cohorts
from staging.run.workers import Job, Workers, allotted_cores

# Where small sites hold more of the people than this, one model of everyone finds more.
_MOST_LEFT_OUT = 0.25


def meta_column(cohort: Cohort) -> str | None:
    """The column of cohorts or sites, if there are several."""
    return next(iter(cohort.known(cohort.unit or "site")), None)


def write_meta(folder: Path, cohort: Cohort, scale: str, worker_count: int | None) -> pd.DataFrame | None:
    """Write the meta-analysis across cohorts or sites, if there are several. Return it if it decides the lists."""
    if not (column := meta_column(cohort)) or len(parts := testable_cohorts(cohort, column)) < 2:
        return None
    # Training has the cores meanwhile, so more workers than this would only take turns.
    with Workers([cohort], max((worker_count or allotted_cores()) // 2, 1), trains=False) as workers:
        own = dict(workers.run([Job(own_effects, 0, (rows, scale)) for rows in parts.values()]))
    meta = meta_analysis({name: own[at] for at, name in enumerate(parts)}, cohort.features.genes)
    table = meta.reset_index()
    table.insert(1, "symbol", cohort.features.table["symbol"].reindex(meta.index).to_numpy())
    write_csv(folder / "meta.csv", table, digits=5)
    informative = cohort.samples.groupby(column)["label"].transform("nunique") > 1
    covered = sum(map(len, parts.values())) >= (1 - _MOST_LEFT_OUT) * informative.sum()
    return meta if cohort.unit and covered else None


def with_meta_analysis(statistics: pd.DataFrame, meta: pd.DataFrame) -> pd.DataFrame:
    """The pooled model's means and fold changes, with the meta-analysis's effects and tests."""
    best = meta.sort_values("p", kind="stable").groupby(level=0).head(1).reindex(statistics.index)
    own = {name: best[name] for name in ("p", "q", "effect", "effect_low", "effect_high") if name in statistics}
    if "t" in statistics:
        changes = statistics[["log2_fold_change", "log2_fold_change_low", "log2_fold_change_high"]]
        changes = changes.mask(best["with_shift"], axis=0)
        own |= {**changes.fillna({"log2_fold_change": statistics["log2_fold_change_with_shift"]}), "t": best["z"]}
    pooled_only = statistics.filter(regex="^(p_|strongest|between_only|correlation)").columns
    return statistics.drop(columns=pooled_only).assign(**own, replicates=best["survives_leaving_one_out"])


def replicating_markers(markers: pd.DataFrame, meta: pd.DataFrame) -> pd.DataFrame:
    """Each class against the rest, with the meta-analysis's effects and tests, for the probes that replicate."""
    if "class" not in meta:  # of two classes, the first's effects are the second's, reversed
        first, second = markers["class"].unique()
        reversed_ = {"effect": -meta["effect"], "effect_low": -meta["effect_high"], "effect_high": -meta["effect_low"]}
        meta = pd.concat([meta.assign(**reversed_, **{"class": first}), meta.assign(**{"class": second})])
    kept = meta[meta["survives_leaving_one_out"]].reset_index()
    return kept.merge(markers[["class", "feature", "log2_fold_change"]])[list(markers)]
