"""Writing what the report's gene figures and its search are drawn from."""

from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.storage import replacing, write_csv
from staging.genes import overview
from staging.genes.association import Association
from staging.genes.lists import CATEGORIES

_PROBES_WITH_VALUES = 100


def write_gene_views(
    folder: Path, association: Association, probes: pd.DataFrame, markers: pd.DataFrame | None, spreads: pd.DataFrame
) -> None:
    """Write every probe's distribution, and each person's values of the strongest probes."""
    cohort = association.cohort
    found = probes[["category", "log2_fold_change"]] if markers is None else _by_class(association, probes, markers)
    listed = found["category"].isin(CATEGORIES) if cohort.ordered else found["category"] != probes["category"]
    means = probes[[f"mean_{name}" for name in cohort.classes]]
    table = pd.concat([probes[["symbol", "control", "p", "q"]], found.assign(listed=listed), means, spreads], axis=1)
    _write_parquet(folder / "distributions.parquet", table.rename_axis("feature").reset_index())

    strength = -probes.get("t", probes["p"]).abs().fillna(0)
    strongest = np.lexsort([strength, probes["p"].fillna(2), probes["control"], ~listed])[:_PROBES_WITH_VALUES]
    people = cohort.samples.iloc[association.rows]
    values = {
        "feature": pd.Categorical(probes.index[strongest]).repeat(len(people)),
        "sample_id": np.tile(people.index, len(strongest)),
        "label": np.tile(people["label"], len(strongest)),
        "value": association.values(strongest).T.ravel(),
    }
    _write_parquet(folder / "expression.parquet", pd.DataFrame(values).astype({"feature": object}))


def write_components(folder: Path, association: Association, probes: pd.DataFrame, spreads: pd.DataFrame) -> None:
    """Write each person's place on the leading components."""
    means = probes[[f"mean_{name}" for name in association.cohort.classes]]
    variance = (spreads.filter(regex="^sd_") ** 2).mean(axis=1) + means.var(axis=1, ddof=0)
    if len(scores := overview.components(association, variance.mask(probes["control"]).fillna(0).to_numpy())):
        write_csv(folder / "pca.csv", scores, digits=5)


def _by_class(association: Association, probes: pd.DataFrame, markers: pd.DataFrame) -> pd.DataFrame:
    """Without an order of classes: the change in the class that stands out most, and of two in the second."""
    classes, tests = np.array(association.cohort.classes, dtype=object), association.tests.values()
    t, change = (np.column_stack([found[name] for found in tests]) for name in ("t", "log2_fold_change"))
    t, two, rows = np.nan_to_num(t), len(classes) == 2, np.arange(len(probes))
    named = (t if two else np.abs(t)).argmax(axis=1)
    words = np.where(t[rows, named] > 0, "higher in ", "lower in ").astype(object) + classes[named]
    category = probes["category"].mask(probes.index.isin(markers["feature"]), words)
    return pd.DataFrame({"category": category, "log2_fold_change": change[rows, 1 if two else named]})


def _write_parquet(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as partial:
        table.to_parquet(partial, index=False, use_dictionary=list(table.select_dtypes(exclude="floating")))
