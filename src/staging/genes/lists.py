"""From probe statistics and model evidence to lists of genes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.core.statistics import q_values
from staging.data.cohort.symbols import genes_of

CATEGORIES = ("risk", "moderate_risk", "suppressor")
STAGE_SPECIFIC, BROAD_SHIFT, UNSUPPORTED = "stage_specific", "broad_shift", "unsupported"
MOST_Q = 0.05
RISK_EFFECT = 0.5
# A probe that loses less of its t than this only slipped under the threshold.
_LEAST_SHIFT_SHARE = 0.15
_RELIED_ON = 0.5
_PATHWAY_SIZES = range(5, 501)


def categorise(probes: pd.DataFrame) -> pd.DataFrame:
    """Add each probe's `category`, and the `reason` for one in none of the three lists. No model has a say."""
    blank = pd.Series(np.nan, probes.index)
    trend, effect, significant = probes.get("t", blank), probes.get("effect", blank), probes["q"] <= MOST_Q
    shifted = (probes.get("q_with_shift", blank) <= MOST_Q) & (probes.get("shift_share", blank) > _LEAST_SHIFT_SHARE)
    rules = [
        (probes["control"], UNSUPPORTED, "control probe"),
        (probes["q"].isna(), UNSUPPORTED, "too rare or constant to test"),
        (shifted & ~significant, BROAD_SHIFT, "differs only along a shift that many probes share"),
        (~significant, UNSUPPORTED, f"q over {MOST_Q}"),
        (probes.get("replicates", blank).eq(False), UNSUPPORTED, "rests on one cohort"),
        (pd.Series("t" not in probes, probes.index), UNSUPPORTED, "classes have no order"),
        (probes.get("between_only", blank).eq(True), STAGE_SPECIFIC, "the first and last classes are alike"),
        (~(trend * effect > 0), STAGE_SPECIFIC, "the last class does not follow the trend"),
        (trend < 0, "suppressor", ""),
        (effect >= RISK_EFFECT, "risk", ""),
    ]
    conditions, categories, reasons = zip(*rules, strict=True)
    return probes.assign(
        category=np.select(conditions, categories, "moderate_risk"), reason=np.select(conditions, reasons, "")
    )


def model_verdicts(probes: pd.DataFrame) -> Array:
    """Whether held-out SHAP values `contradict` each probe's trend, or the model `relies on` it in most resplits."""
    contradicted = probes.get("t", np.nan) * probes["shap_direction"] < 0
    return np.select([contradicted, probes["selection_frequency"] >= _RELIED_ON], ["contradicts", "relies on"], "")


def ranked_probes(probes: pd.DataFrame) -> pd.DataFrame:
    """The selected or supported probes: listed ones, the broad shift, then the rest; each by strength of evidence."""
    supported, shifted = probes["category"] != UNSUPPORTED, probes["category"] == BROAD_SHIFT
    shown = (probes["selection_frequency"] > 0) | probes["in_final_panel"] | (probes["q"] <= MOST_Q) | supported
    strength = -probes.get("t", probes["p"]).abs().fillna(0)  # for p values too small to hold
    order = np.lexsort([strength, probes["p"].mask(shifted, probes["q_with_shift"]).fillna(1), shifted, ~supported])
    return probes.iloc[order[shown.to_numpy()[order]]]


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
    listed = table["category"].isin(CATEGORIES)
    direction = table.get("t", pd.Series(0.0, table.index)).where(listed).groupby(table["gene"])
    conflicting = (direction.transform("max") > 0) & (direction.transform("min") < 0)
    table = table.assign(category=table["category"].mask(conflicting, "conflicting"))
    best = table.drop_duplicates("gene").set_index("gene")
    columns = best.reindex(
        columns=[
            *("category", "feature", "shared", "effect", "q", "q_cell_adjusted", "selection_frequency"),
            *("log2_fold_change", "shap_direction", "model"),
        ]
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
    from scipy.stats import hypergeom  # slow to import, and drawing a report has no use for it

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


def rank_enrichment(ranking: pd.Series, pathways: Mapping[str, list[str]]) -> pd.DataFrame:
    """Whether each pathway's genes rank higher or lower than the other genes, with FDR control."""
    from scipy.stats import mannwhitneyu

    ranking = ranking.set_axis(ranking.index.str.upper())
    ranking, rows = ranking[~ranking.index.duplicated()], []
    for name, genes in pathways.items():
        at = np.unique(ranking.index.get_indexer(pd.Index([gene.upper() for gene in genes], dtype=object)))
        at = at[at >= 0]
        if len(at) in _PATHWAY_SIZES and len(at) < len(ranking):
            others = np.delete(ranking.to_numpy(), at)
            test = mannwhitneyu(ranking.to_numpy()[at], others, method="asymptotic")
            auc = test.statistic / len(at) / len(others)
            rows.append((name, len(at), "up" if auc > 0.5 else "down", auc, test.pvalue))
    table = pd.DataFrame(rows, columns=["pathway", "in_pathway", "direction", "auc", "p"])
    return table.assign(q=q_values(table["p"].to_numpy())).sort_values("p", kind="stable")
