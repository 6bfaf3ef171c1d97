"""From probe statistics and model evidence to lists of genes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from staging.core.statistics import q_values
from staging.data.cohort.symbols import genes_of

CATEGORIES = ("risk", "moderate_risk", "suppressor")
UNSUPPORTED = "unsupported"
MOST_Q = 0.05
RISK_EFFECT = 0.5


def categorise(probes: pd.DataFrame) -> pd.DataFrame:
    """Add each probe's `category`, and the `reason` for one that is unsupported.

    `probes` has the association statistics, `control`, and `shap_direction` (NaN if no model used the probe).
    """
    blank = pd.Series(np.nan, probes.index)
    trend, effect = probes.get("t", blank), probes.get("effect", blank)
    reasons = {
        "control probe": probes["control"],
        f"q over {MOST_Q}": ~(probes["q"] <= MOST_Q),
        "classes have no order": trend.isna(),
        "the last class does not follow the trend": trend * effect < 0,
        "SHAP contradicts the trend": trend * probes.get("shap_direction", blank) < 0,
    }
    reason = np.select(list(reasons.values()), list(reasons), "")
    category = np.select(
        [reason != "", trend < 0, effect >= RISK_EFFECT], [UNSUPPORTED, "suppressor", "risk"], "moderate_risk"
    )
    return probes.assign(category=category, reason=reason)


def ranked_probes(probes: pd.DataFrame) -> pd.DataFrame:
    """The selected or significant probes: supported ones first, and within those the ones that the model relies on."""
    shown = probes[(probes["selection_frequency"] > 0) | probes["in_final_panel"] | (probes["q"] <= MOST_Q)]
    keys = [
        shown["p"].fillna(1),
        -shown["selection_frequency"],
        -shown["mean_abs_shap"],
        shown["category"] == UNSUPPORTED,
    ]
    return shown.iloc[np.lexsort(keys)]


def gene_names(probes: pd.DataFrame) -> pd.Series:
    """Each probe's genes, one a row; a probe with no symbol stands for itself."""
    return genes_of(probes.assign(symbol=probes["symbol"].mask(probes["symbol"] == "", probes.index.to_series())))


def roll_up(ranked: pd.DataFrame, all_probes: pd.DataFrame) -> pd.DataFrame:
    """One row a gene, in the order of its best supported probe.

    A gene whose significant probes point both ways is `conflicting`. A probe that several genes share speaks for
    each of them only where the gene has no significant probe of its own.
    """
    names = gene_names(ranked)
    table = (
        ranked.loc[names.index].assign(gene=names.to_numpy(), shared=names.index.duplicated(keep=False)).reset_index()
    )
    significant = table["q"] <= MOST_Q
    has_own = (significant & ~table["shared"]).groupby(table["gene"]).transform("any")
    table = table[~(table["shared"] & has_own)]
    direction = table.get("t", pd.Series(0.0, table.index)).where(table["q"] <= MOST_Q).groupby(table["gene"])
    conflicting = (direction.transform("max") > 0) & (direction.transform("min") < 0)
    table = table.assign(category=table["category"].mask(conflicting, "conflicting"))
    best = table.drop_duplicates("gene").set_index("gene")
    columns = best.reindex(
        columns=["category", "feature", "shared", "effect", "q", "q_cell_adjusted", "selection_frequency"]
    )
    return (
        columns.rename(columns={"feature": "best_probe", "shared": "shared_probe"})
        .assign(
            significant_probes=(table["q"] <= MOST_Q).groupby(table["gene"]).sum(),
            probes_measured=gene_names(all_probes).value_counts(),
        )
        .rename_axis("symbol")
        .reset_index()
    )


def gsea_ranking(probes: pd.DataFrame) -> pd.Series:
    """For every gene, the trend statistic of its strongest probe, highest first."""
    names = background_names(probes)
    statistic = probes["t"].loc[names.index].set_axis(names.to_numpy()).dropna()
    strongest = statistic.iloc[np.argsort(-statistic.abs().to_numpy(), kind="stable")]
    return strongest[~strongest.index.duplicated()].sort_values(ascending=False, kind="stable")


def background_names(probes: pd.DataFrame) -> pd.Series:
    """The genes that were measured. Probes with no symbol count only where none has one."""
    return genes_of(probes) if (probes["symbol"] != "").any() else gene_names(probes)


def enrichment(
    lists: Mapping[str, list[str]], pathways: Mapping[str, list[str]], background: list[str]
) -> pd.DataFrame:
    """Over-representation of each pathway in each list among the measured genes, with FDR control."""
    measured = {gene.upper() for gene in background}
    sets = {
        name: found for name, genes in pathways.items() if len(found := measured & {gene.upper() for gene in genes}) > 1
    }
    rows = []
    for name, genes in lists.items():
        if listed := measured & {gene.upper() for gene in genes}:
            rows += [
                (name, pathway, len(listed), len(members), len(both := listed & members), " ".join(sorted(both)))
                for pathway, members in sets.items()
            ]
    table = pd.DataFrame(rows, columns=["list", "pathway", "listed", "in_pathway", "overlap", "genes"])
    overlap, in_pathway, drawn = (table[name].to_numpy(int) for name in ("overlap", "in_pathway", "listed"))
    p = hypergeom.sf(overlap - 1, len(measured), in_pathway, drawn)
    return table.assign(p=p, q=q_values(p)).sort_values("p", kind="stable")
