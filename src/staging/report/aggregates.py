"""A run as it may be shared: with no cell of fewer than five people, and nothing from which one follows."""

import re
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from staging.core.errors import InputError, some
from staging.core.storage import replacing, write_csv, write_json
from staging.data.cohort import Cohort, Features, Origin
from staging.evaluation.cohort_table import SMALLEST_CELL, cohort_table
from staging.run.folder import Run

# Only these leave with an export, so a new file is private until it is listed here.
_COPIED = (
    *("panel.csv", "SIMULATED.txt", "explain/features.csv", "explain/importance.csv", "comparison/*.csv"),
    *("network/arcs.csv", "genes/*.txt", "genes/*.gmt", "genes/*.rnk", "genes/ranked.csv", "genes/genes.csv"),
    *("genes/all_probes.csv", "genes/class_markers.csv", "genes/cell_types.csv", "genes/enrichment.csv"),
    *("genes/marker_relations.csv", "genes/shift_relations.csv", "genes/rank_enrichment.csv"),
)
_SCREENED = ("cohort_table", "subgroups", "network/marker_differences", "network/risk_groups")
_SMALL_COUNT = re.compile(
    r"(?<![\d,.])[1-4](?= (of [\d,]+ )?(samples|people|rows|pairs|arrays|others|held-out|with different))"
)
_P_VALUE = re.compile(r" ?\([^()]*\bp = [^()]*\)|^p = .*")


class Aggregates(Run):
    """A view of a run whose record, metrics and tables are screened. The page and the files are both made from it."""

    @classmethod
    def of(cls, run: Run) -> "Aggregates":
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
        for path in (path for pattern in _COPIED for path in self.path.glob(pattern)):
            with replacing(folder / path.relative_to(self.path)) as partial:
                shutil.copyfile(path, partial)

    def _cohort_table(self) -> pd.DataFrame:
        if not (table := self.optional_table("cohort_table_shareable")).empty:
            return table
        people = self.table("cohort")  # a run of format 1 has only this to go by
        return cohort_table(Cohort(Features.from_columns(people[[]]), people, Origin(""), self.classes), shareable=True)


def without_small_counts(text: str) -> str:
    """Prose in which counts of one to four people are not given."""
    return _SMALL_COUNT.sub(lambda found: "fewer than five" if found.start() else "Fewer than five", text)


def _without_small_confusion(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    rows = tree.get("confusion", {}).values() if "accuracy" in tree else ()
    small = any(cell["mean"] < SMALLEST_CELL for row in rows for cell in row.values())
    return {key: _without_small_confusion(value) for key, value in tree.items() if not (small and key == "confusion")}
