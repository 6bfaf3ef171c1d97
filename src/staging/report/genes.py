"""The section on gene lists."""

from collections.abc import Iterator

import pandas as pd

from staging.core.errors import counted, joined
from staging.genes.lists import MOST_Q, RISK_EFFECT
from staging.report import gene_plots
from staging.report.gene_index import gene_index
from staging.report.items import Item, Section, table, text
from staging.report.names import capitalised, feature_names, list_name, variable_name
from staging.report.summary import gene_counts, p_text
from staging.run.folder import Run


@text()
def _lists(run: Run) -> Iterator[str]:
    if not (genes := run.record["genes"]):
        return
    sentences = [gene_counts(run), genes["explanation"]]
    if count := genes["conflicting"]:
        sentences.append(f"{counted(count, 'gene has', 'genes have')} probes that disagree, and so no list.")
    if count := genes.get("stage_specific"):
        sentences.append(f"{counted(count, 'gene differs', 'genes differ')} in a middle stage alone (stage specific).")
    if count := genes.get("untested"):
        sentences.append(f"{counted(count, 'probe was', 'probes were')} too rare or constant to test.")
    yield " ".join(filter(None, sentences))
    yield genes.get("shift", "")
    if run.record["ordered"]:
        rule = f"it differs between stages at q ≤ {MOST_Q}"
        rule += " in a meta-analysis, and still does so without any one cohort" * genes.get("meta_analysis", False)
        if "hidden_factors" not in genes:  # format 1
            rule = f"its trend with stage has q ≤ {MOST_Q} and SHAP does not contradict it"
        yield (
            f"A probe is listed if {rule}. Higher with stage is \u2018risk\u2019 when {run.classes[-1]} lies "
            f"{RISK_EFFECT} SD or more above {run.classes[0]} (the effect), and \u2018moderate risk\u2019 below that; "
            "lower with stage is \u2018suppressor\u2019. This shows association, not cause."
        )


def _gene_caption(run: Run) -> str:
    return (
        "Probes that are significant or that any split selected, strongest evidence first. Share of splits is how "
        "often the probe was in the panel."
        + " A probe whose cell-adjusted q is large may only be counting blood cells."
        * bool(run.record["genes"]["cell_types"])
    )


def _readable(run: Run, name: str, most: int = 20) -> pd.DataFrame:
    """The first rows of a table in the `genes` folder."""
    found = run.optional_table(f"genes/{name}")
    found = found.groupby("class").head(5) if "class" in found else found.head(most)
    texts = {column: found[column].map(p_text) for column in ("p", "q") if column in found}
    texts |= {
        column: feature_names(run, found[column].map(variable_name)) for column in {"marker", "variable"} & {*found}
    }
    texts |= {"list": found["list"].map(list_name)} if "list" in found else {}
    headings = {"p": "p", "q": "q", "auc": "AUC", "feature": "Probe", "log2_fold_change": "log2 fold change"}
    return found.assign(**texts).rename(columns=lambda name: headings.get(name, capitalised(name.replace("_", " "))))


@table("Strongest markers of each class", "The first five of each class against the rest. Effects are in SDs.")
def _class_markers(run: Run) -> pd.DataFrame:
    return _readable(run, "class_markers")


@table("Blood cell types against stage", "Each type is scored from a few marker genes, and adjusted as the probes are.")
def _cell_types(run: Run) -> pd.DataFrame:
    return _readable(run, "cell_types")


@table("The broad shift against known variables", "Its leading component against each variable, within classes.")
def _shift_relations(run: Run) -> pd.DataFrame:
    return _readable(run, "shift_relations")


@table("Pathways among the listed genes", "The 20 strongest hypergeometric tests, among the measured genes.")
def _pathways(run: Run) -> pd.DataFrame:
    return _readable(run, "enrichment")


@table("Pathways by the ranks of all genes", "The 20 strongest Mann-Whitney tests.")
def _pathway_ranks(run: Run) -> pd.DataFrame:
    return _readable(run, "rank_enrichment")


@table(
    "The panel's genes against clinical markers",
    lambda run: (
        "The 20 strongest partial correlations, adjusted for "
        f"{joined(['diagnosis', *map(variable_name, run.record['genes']['adjusted_for'])])}."
    ),
)
def _marker_relations(run: Run) -> pd.DataFrame:
    return _readable(run, "marker_relations")


SECTION = Section(
    "genes",
    "Genes",
    (
        *(_lists, gene_plots.volcano, gene_plots.expression),
        Item("genes", "gene_table", gene_index, "Genes", _gene_caption),
        *(gene_plots.heatmap, gene_plots.pca, gene_plots.enrichment, _pathways, _pathway_ranks),
        *(_class_markers, _cell_types, _shift_relations, _marker_relations),
    ),
)
