"""Writing Kaplan-Meier curves by held-out risk."""

from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.storage import write_csv
from staging.run.evaluated import Evaluated

_GROUPS = ("low", "middle", "high")


def write_survival(folder: Path, main: Evaluated) -> None:
    """People fall into thirds by their mean risk from models that held them out, the censored included.

    The hazard ratios get no intervals: each person's group depends on the others' outcomes.
    """
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.duration.survfunc import SurvfuncRight

    held, cohort = main.held_out, main.cohort
    risk = pd.Series(held.probabilities[:, -1]).groupby(held.rows).mean()
    risk = risk[~pd.Index(cohort.people[risk.index]).duplicated()]
    group = np.minimum(risk.rank(pct=True).to_numpy() * len(_GROUPS), len(_GROUPS) - 1).astype(int)
    time, event = (cohort.samples[name].to_numpy(float)[risk.index] for name in ("time", "event"))
    present, curves, rows = np.unique(group), [], []
    ratios = np.full(len(present), np.nan)
    if len(present) > 1 and np.bincount(group, event)[present].all():  # a group with no event has no finite ratio
        ratios = np.exp(np.r_[0, PHReg(time, 1.0 * (group[:, None] == present[1:]), event).fit().params])
    for code, ratio in zip(present, ratios, strict=True):
        own, name = group == code, _GROUPS[code]
        curve = SurvfuncRight(time[own], event[own])
        times, free = np.r_[0, curve.surv_times, time[own].max()], np.r_[1, curve.surv_prob]
        at_risk = (time[own] >= times[:, None]).sum(axis=1)
        curves.append(pd.DataFrame({"group": name, "time": times, "free": np.r_[free, free[-1]], "at_risk": at_risk}))
        counts = {"people": own.sum(), "events": int(event[own].sum())}
        observed = 1 - free[np.searchsorted(curve.surv_times, cohort.horizon or 0, side="right")]
        risks = {"predicted_risk": risk[own].mean(), "observed_risk": observed}
        rows.append({"group": name, **counts, **risks, "hazard_ratio": ratio})
    write_csv(folder / "survival" / "curves.csv", pd.concat(curves))
    write_csv(folder / "survival" / "groups.csv", pd.DataFrame(rows))
