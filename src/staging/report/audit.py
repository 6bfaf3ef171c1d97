"""The section on the design of the study."""

import pandas as pd

from staging.evaluation.intervals import interval_text
from staging.report.canvas import Panels
from staging.report.items import Section, figure, table
from staging.report.performance import auc_curve
from staging.report.summary import prose
from staging.run.folder import Run


@table("Design rules", "The rules of Ansart et al. 2021, checked against what this run did.")
def _audit(run: Run) -> pd.DataFrame:
    rows = [(entry["rule"], "yes" if entry["met"] else "NO", prose(entry["detail"])) for entry in run.record["audit"]]
    return pd.DataFrame(rows, columns=["Rule", "Met", "Evidence"])


@table(
    "Performance in subgroups",
    "Macro AUC with its 95% interval. A subgroup with fewer than five held-out people in a class is not scored.",
)
def _subgroups(run: Run) -> pd.DataFrame:
    found = run.table("subgroups")
    scores = ["not scored" if pd.isna(row["mean"]) else interval_text(row) for _, row in found.iterrows()]
    named = found.filter(["variable", "level", "people", "samples"]).rename(columns=str.capitalize)
    return named.assign(**{"Macro AUC": scores})


@figure(
    "Learning curve", "Held-out macro AUC and its 95% interval when the whole pipeline has fewer people to train on."
)
def _learning_curve(run: Run) -> Panels | None:
    return auc_curve(run, "learning", run.table("resplits")["training_rows"].iloc[0], "Training samples")


SECTION = Section("audit", "Design audit", (_audit, _subgroups, _learning_curve))
