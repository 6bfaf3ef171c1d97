"""High- and low-risk groups, and how far each person's markers lie from the low-risk group's (Liu et al.)."""

import numpy as np
import pandas as pd

_TAIL = 0.2


def risk_tables(risk: pd.Series, markers: pd.DataFrame, ids: pd.Index) -> dict[str, pd.DataFrame]:
    """Each person's disruption, its summary by group, and the groups' differences. `risk` is indexed by row."""
    group = risk_groups(risk)
    people = pd.DataFrame({"sample_id": ids[risk.index], "risk": risk, "group": group}).join(disruption(markers, group))
    summary = people.groupby("group")[["risk", "U", "K", "phi"]].agg(["mean", "std"])
    summary = summary.set_axis([f"{name}_{part}" for name, part in summary.columns], axis=1)
    summary.insert(0, "people", group.value_counts())
    differences = marker_differences(markers, group).sort_values(key=abs, ascending=False, kind="stable")
    return {
        "disruption": people,
        "risk_groups": summary.reindex(["low", "middle", "high"]).reset_index(names="group"),
        "marker_differences": pd.DataFrame({"marker": differences.index, "standardised_difference": differences}),
    }


def risk_groups(risk: pd.Series) -> pd.Series:
    """`low` and `high` for the outer fifths of held-out risk, and `middle` between."""
    share = risk.rank(method="first") / len(risk)
    return pd.Series(np.select([share <= _TAIL, share > 1 - _TAIL], ["low", "high"], "middle"), risk.index)


def marker_differences(markers: pd.DataFrame, group: pd.Series) -> pd.Series:
    """High minus low in pooled SDs. There are no p values, because these markers define the groups."""
    high, low = markers[group == "high"], markers[group == "low"]
    return (high.mean() - low.mean()) / np.sqrt((high.var() + low.var()) / 2).replace(0, np.nan)


def disruption(markers: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """`U = |a - b|`, `K = |a| / |b|` and the angle `phi` in degrees, between a person and the low-risk mean.

    Markers are first put between 0 and 1, since lengths and angles need a common scale and an origin.
    """
    scaled = ((markers - markers.min()) / (markers.max() - markers.min()).replace(0, 1)).astype(float)
    reference = scaled[group == "low"].mean().to_numpy()
    lengths, reference_length = np.linalg.norm(scaled, axis=1), max(float(np.linalg.norm(reference)), 1e-12)
    cosine = scaled.to_numpy() @ reference / np.maximum(lengths * reference_length, 1e-12)
    measures = {
        "U": np.linalg.norm(scaled - reference, axis=1),
        "K": lengths / reference_length,
        "phi": np.degrees(np.arccos(cosine.clip(-1, 1))),
    }
    return pd.DataFrame(measures, markers.index)
