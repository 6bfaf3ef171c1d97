"""A run as it may be shared: with no cell of fewer than five people, and nothing from which one follows."""

import re
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.core.storage import replacing, write_csv, write_json
from staging.data.cohort import Cohort, Features, Origin
from staging.evaluation.cohort_table import SMALLEST_CELL, cohort_table
from staging.run.folder import Run

# Only these leave with an export, so a new file is private until it is listed here.
_COPIED = (
    *(
        "panel.csv",
        "panel_sizes.csv",
        "SIMULATED.txt",
        "explain/features.csv",
        "explain/importance.csv",
        "comparison/*.csv",
    ),
    *("network/arcs.csv", "genes/*.txt", "genes/*.gmt", "genes/*.rnk", "explain/loadings.csv"),
    *("genes/cell_types.csv", "genes/enrichment.csv", "genes/meta.csv", "genes/replication.csv"),
    *("genes/marker_relations.csv", "genes/shift_relations.csv", "genes/rank_enrichment.csv"),
)
_SCREENED = (
    "cohort_table",
    "cutoffs",
    "cohorts",
    "transfer",
    "subgroups",
    "network/marker_differences",
    "network/risk_groups",
)
_WITH_CLASS_MEANS = ("genes/ranked", "genes/genes", "genes/all_probes", "genes/class_markers")
_MOST_BATCHES = 8
OTHER_BATCHES = "others"
# Checks and notes keep these nouns plural even for one, since a singular would give the hidden count away.
_SMALL_COUNT = re.compile(
    r"(?<![\d,.])[1-4](?= (of [\d,]+ )?(samples?|people|person|rows?|pairs?|arrays?|others?|held-out|with different))"
)
_P_VALUE = re.compile(r" ?\([^()]*\bp = [^()]*\)|^p = .*")


class Aggregates(Run):
    """A view of a run whose record, metrics and tables are screened. The page and the files are both made from it."""

    @classmethod
    def of(cls, run: Run) -> Aggregates:
        """The view, unless a whole class is too small to describe."""
        people = run.table("cohort").groupby("label")["subject_id"].nunique()
        if len(small := people.index[people < SMALLEST_CELL]):
            raise InputError(f"The run cannot be shared: fewer than five people are in the class {some(small)}.")
        return cls(run.path)

    @cached_property
    def record(self) -> dict[str, Any]:
        """`run.json`, without small counts or the p values of variables that may be withheld."""
        record = Run(self.path).record

        def screened(text: str) -> str:
            return without_small_counts(_P_VALUE.sub("", text))

        return record | {
            "notes": list(map(screened, record["notes"])),
            "checks": [found | {"message": screened(found["message"]), "samples": []} for found in record["checks"]],
            "audit": [entry | {"detail": screened(entry["detail"])} for entry in record["audit"]],
        }

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """`metrics.json`, without any confusion matrix that has a cell of a few people."""
        return dict(_without_small_confusion(Run(self.path).metrics))

    def table(self, name: str) -> pd.DataFrame:
        """A table with whatever concerns a few people taken out."""
        table = super().table(name)
        if name == "cohort_table":
            return self._cohort_table()
        if name == "genes/expression":
            return pd.DataFrame()
        if name == "cutoffs":  # a cutoff is near some person's value
            return table.drop(columns=["lower_value", "upper_value"], errors="ignore")
        if name in ("cohorts", "transfer"):  # a score on a few people tells of them
            people = super().table("cohorts").set_index("cohort").filter(like="people_")
            few = people.index[((people > 0) & (people < SMALLEST_CELL)).any(axis=1)]
            return table[~table.get("cohort", table.get("tested_on")).isin(few)]
        if name == "genes/pca":
            return component_groups(table, self.table("cohort"))
        if name == "genes/distributions":
            return self._without_lone_means(_without_percentiles(table, self.classes))
        if name in _WITH_CLASS_MEANS:
            return self._without_lone_means(table)
        if name == "excluded":  # a reason can quote a sample's own label
            return table.assign(reason=table["reason"].astype(object).str.replace(r" '.*'", "", regex=True))
        if name == "subgroups":  # the counts of those shown would give away those that are not
            return table.dropna(subset="mean").drop(columns=["people", "samples"], errors="ignore")
        if name in ("network/marker_differences", "network/risk_groups"):
            if not super().table("network/risk_groups")["people"].min() >= SMALLEST_CELL:
                return pd.DataFrame()
            if "marker" in table:  # an indicator is named after its category, which may be one person's
                return table[table["marker"].isin(self.table("explain/features")["feature"])]
        return table

    def write_files(self, folder: Path) -> None:
        """Write the metrics, tables and gene lists."""
        write_json(folder / "metrics.json", self.metrics)
        for name in _SCREENED:
            if not (table := self.optional_table(name)).empty:
                write_csv(folder / f"{name}.csv", table)
        for name in _WITH_CLASS_MEANS if len(self._seldom_measured) else ():
            if self._table_file(name):
                write_csv(folder / f"{name}.csv", self.table(name), digits=5)
        whole = [] if len(self._seldom_measured) else [f"{name}.csv" for name in _WITH_CLASS_MEANS]
        for path in (path for pattern in (*_COPIED, *whole) for path in self.path.glob(pattern)):
            with replacing(folder / path.relative_to(self.path)) as partial:
                shutil.copyfile(path, partial)

    @cached_property
    def _seldom_measured(self) -> pd.Series:
        """The probes that some class has in one to four people."""
        probes = Run(self.path).optional_table("genes/distributions")
        counts = probes.filter([f"measured_{name}" for name in self.classes])
        return probes.get("feature", pd.Series())[((counts > 0) & (counts < SMALLEST_CELL)).any(axis=1)]

    def _without_lone_means(self, table: pd.DataFrame) -> pd.DataFrame:
        """A class mean of a few values gives them away, and so does its difference from another."""
        lone = table.get("feature", table.get("best_probe")).isin(self._seldom_measured)
        hidden = table.filter(regex="^(log2_fold_change|sd_)").columns.union([f"mean_{name}" for name in self.classes])
        return table.assign(**{name: table[name].mask(lone) for name in table.columns.intersection(hidden)})

    def _cohort_table(self) -> pd.DataFrame:
        if not (table := self.optional_table("cohort_table_shareable")).empty:
            return table
        people = self.table("cohort")  # a run of format 1 has only this to go by
        return cohort_table(Cohort(Features.from_columns(people[[]]), people, Origin(""), self.classes), shareable=True)


def pooled_levels(scores: pd.DataFrame, cohort: pd.DataFrame) -> pd.Series:
    """Each person's batch, with the smallest pooled until few remain and all have five people."""
    batch, people = scores["batch"].fillna("unknown"), _subjects(scores, cohort)
    sizes = people.groupby(batch).nunique().sort_values(ascending=False, kind="stable")
    named = sizes.index[sizes >= SMALLEST_CELL][: _MOST_BATCHES - (len(sizes) > _MOST_BATCHES)]
    while len(named) and 0 < people[~batch.isin(named)].nunique() < SMALLEST_CELL:
        named = named[:-1]
    return batch.where(batch.isin(named), OTHER_BATCHES)


def component_groups(scores: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    """The centre and covariance of the principal components in each class and batch of five or more people."""
    levels = {"label": scores["label"]} | ({"batch": pooled_levels(scores, cohort)} if "batch" in scores else {})
    rows, people = [], _subjects(scores, cohort)
    for by, level in levels.items():
        for (stage, name), part in scores.groupby(["stage", level], sort=False):
            if people[part.index].nunique() >= SMALLEST_CELL:
                (first, both), (_, second) = np.cov(part["pc1"], part["pc2"])
                centre = {"stage": stage, "by": by, "level": name, "pc1": part["pc1"].mean(), "pc2": part["pc2"].mean()}
                rows.append(centre | {"variance1": first, "variance2": second, "covariance": both})
    if not rows:
        return pd.DataFrame()
    by_stage = scores.filter(["stage", "variable", "pc1_share", "pc2_share"]).drop_duplicates("stage")
    return by_stage.merge(pd.DataFrame(rows).sort_values(["by", "level"], ascending=[False, True]), on="stage")


def _subjects(scores: pd.DataFrame, cohort: pd.DataFrame) -> pd.Series:
    return scores["sample_id"].map(cohort.set_index("sample_id")["subject_id"])


def _without_percentiles(probes: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """A percentile is some person's value. With the mean, an SD gives away the odd few among many alike."""
    for name in classes:
        if (untied := probes.get(f"untied_{name}")) is not None:
            probes[f"sd_{name}"] = probes[f"sd_{name}"].mask((untied > 0) & (untied < SMALLEST_CELL))
    return probes.drop(columns=probes.filter(regex=r"^(p\d+|measured|untied)_").columns)


def without_small_counts(text: str) -> str:
    """Prose in which counts of one to four people are not given."""
    return _SMALL_COUNT.sub(lambda found: "fewer than five" if found.start() else "Fewer than five", text)


def _without_small_confusion(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    rows = tree.get("confusion", {}).values() if "accuracy" in tree else ()
    small = any(cell["mean"] < SMALLEST_CELL for row in rows for cell in row.values())
    return {key: _without_small_confusion(value) for key, value in tree.items() if not (small and key == "confusion")}
