"""Writing the `genes` folder."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.errors import counted, joined, some
from staging.core.settings import Settings
from staging.core.statistics import q_values
from staging.core.storage import write_csv, write_lines
from staging.data.cohort import Cohort, Origin
from staging.data.cohort.symbols import MARKER_GENES, read_gene_sets
from staging.genes import lists as genes
from staging.genes.association import Association
from staging.genes.correlates import correlated_probes
from staging.genes.hidden_factors import LEAST_PROBES
from staging.genes.overview import distributions
from staging.run.aside import Aside
from staging.run.workers import allotted_cores
from staging.study.outputs import Entries
from staging.study.outputs.gene_views import write_components, write_gene_views
from staging.study.outputs.meta import meta_column, replicating_markers, with_meta_analysis, write_meta

# Waits for the evidence on each feature, and the final panel.
type FromModels = Callable[[], tuple[pd.DataFrame, Sequence[str]]]

_LIST_FILES = dict(zip(genes.CATEGORIES, ("ad_risk", "ad_moderate_risk", "ad_suppressor"), strict=True))
_PROBES_WITH_CORRELATES = 1000
_PROBES_OF_THE_SHIFT = 200
_INTERNAL = ["gene", "between_only", "shift_share"]
_MODEL_COLUMNS = ("selection_frequency", "xgboost_gain", "mean_abs_shap")
_RANKED_COLUMNS = (
    *("symbol", "category", "entrez", "reason"),
    *("selection_frequency", "in_final_panel", "xgboost_gain", "mean_abs_shap", "shap_direction"),
    *("correlation", "effect", "effect_low", "effect_high", "p", "q", "q_cell_adjusted", "stand_ins"),
    *("log2_fold_change", "log2_fold_change_low", "log2_fold_change_high", "model", "strongest"),
    *("log2_fold_change_with_shift", "q_with_shift"),
)


def write_gene_lists(folder: Path, cohort: Cohort, scale: str, settings: Settings, from_models: FromModels) -> Entries:
    """Test every probe, write the tables and lists, and return a summary for `run.json`.

    Most of the work needs no model, and is done before `from_models` is waited for.
    """
    folder, features, explain = folder / "genes", cohort.features, settings.explain
    association = Association(cohort, scale)
    named, pathways = explain.cell_markers, read_gene_sets(explain.pathways) if explain.pathways else None
    cells = association.cell_scores(read_gene_sets(named) if named else cohort.origin.marker_genes or MARKER_GENES)
    workers = settings.workers if meta_column(cohort) else 1  # a fork is not worth it for nothing
    with Aside(lambda _: write_meta(folder, cohort, scale, workers), workers) as pooling:
        statistics, spreads = association.statistics(cells), distributions(association)
        if (meta := pooling.result()) is not None:
            statistics = with_meta_analysis(statistics, meta)
    probes = features.table.iloc[: features.gene_count].join(statistics).rename_axis("feature")
    write_csv(folder / "all_probes.csv", probes.drop(columns=_INTERNAL, errors="ignore").reset_index(), digits=5)
    write_components(folder, association, probes, spreads)

    evidence, panel = from_models()
    probes = probes.join(evidence[[*_MODEL_COLUMNS, "shap_direction"]]).fillna(dict.fromkeys(_MODEL_COLUMNS, 0))
    probes = probes.assign(in_final_panel=probes.index.isin(panel), model=genes.model_verdicts(probes))
    probes = genes.categorise(probes)
    markers = None if cohort.ordered else _class_markers(association, probes, meta)
    write_gene_views(folder, association, probes, markers, spreads)
    ranked = genes.ranked_probes(probes)
    threads = settings.workers or allotted_cores()
    ranked = ranked.assign(stand_ins=correlated_probes(association, ranked.index[:_PROBES_WITH_CORRELATES], threads))
    table = ranked.reindex(columns=[*_RANKED_COLUMNS, *(f"mean_{name}" for name in cohort.classes)]).reset_index()
    write_csv(folder / "ranked.csv", table.assign(simulated=True) if cohort.origin.simulated else table, digits=5)

    by_gene = genes.roll_up(ranked, probes)
    write_csv(folder / "genes.csv", by_gene, digits=5)
    lists = {
        name: by_gene.loc[by_gene["category"] == category, "symbol"].tolist() for category, name in _LIST_FILES.items()
    }
    apart = {
        name: by_gene.loc[by_gene["category"] == name, "symbol"].tolist()
        for name in (genes.STAGE_SPECIFIC, genes.BROAD_SHIFT)
    }
    for name, symbols in (lists | apart).items():
        write_lines(folder / f"{name}.txt", ([symbol] for symbol in symbols))
    if markers is None:
        ranking = genes.gsea_ranking(probes)
        write_lines(folder / "all_genes.rnk", ([name, f"{value:.5g}"] for name, value in ranking.items()))
        if pathways is not None:
            write_csv(folder / "rank_enrichment.csv", genes.rank_enrichment(ranking, pathways), digits=5)
    else:
        lists = _write_class_markers(folder, markers, cohort.classes)
    notes = _write_for_enrichment(folder, lists, probes, cohort.origin, pathways)
    if cells is not None:
        _write_cell_types(folder, association, cells)
    if features.markers:
        _write_marker_relations(folder, association, ranked, panel)
    factors = association.differential.factors
    summary = {
        **{name: len(symbols) for name, symbols in apart.items()},
        "hidden_factors": None if factors is None else factors.shape[1],
        "shift": _write_shift(folder, association, ranked, cells),
        "meta_analysis": meta is not None,
        "untested": int(statistics["q"].isna().sum()),
        "lists": {name: len(symbols) for name, symbols in lists.items()},
        "conflicting": int((by_gene["category"] == "conflicting").sum()),
        "adjusted_for": association.adjusted_for,
        "scale": {
            "kind": association.scale.kind,
            "zeros_missing": association.scale.zeros_missing,
            "normalised": bool(association.scale.library_genes),
        },
        "paired": association.paired,
        "averaged": len(association.samples) > len(association.rows),
        "tested_samples": len(association.rows),
        "incomplete": association.incomplete,
        "cell_types": [] if cells is None else list(cells),
        "explanation": _explanation(association, statistics, lists),
    }
    return {"genes": summary, "notes": notes}


def _write_for_enrichment(
    folder: Path,
    lists: dict[str, list[str]],
    probes: pd.DataFrame,
    origin: Origin,
    pathways: dict[str, list[str]] | None,
) -> list[str]:
    """What enrichment tools read and, given pathways, the enrichment itself. Return any note."""
    source = "simulated data" if origin.simulated else origin.name
    write_lines(folder / "lists.gmt", ([name, source, *symbols] for name, symbols in lists.items() if symbols))
    background = sorted(set(genes.background_names(probes)))
    write_lines(folder / "background.txt", ([name] for name in background))
    if pathways is not None:
        found = genes.enrichment(lists, pathways, background)
        write_csv(folder / "enrichment.csv", found, digits=5)
        if found.empty:
            return ["No enrichment was possible: the lists are empty, or the pathways name none of the measured genes."]
    return []


def _write_shift(folder: Path, association: Association, ranked: pd.DataFrame, cells: pd.DataFrame | None) -> str:
    """What the broad shift goes with, as a table and in words."""
    if association.differential.factors is None:
        return (
            f"With fewer than {LEAST_PROBES} testable features, hidden factors cannot be estimated, so an unrecorded "
            "batch could be behind listed genes."
        )
    shifted = ranked[ranked["category"] == genes.BROAD_SHIFT]
    if shifted.empty:
        return ""
    relations = association.shift_relations(shifted.index[:_PROBES_OF_THE_SHIFT].tolist(), cells)
    write_csv(folder / "shift_relations.csv", relations, digits=5)
    related = relations.loc[relations["q"] <= genes.MOST_Q, "variable"].tolist()
    return (
        f"{counted(len(shifted), 'more probe differs', 'more probes differ')} only along a shift that many share, "
        "listed apart in broad_shift. "
        "That may be disease or an unrecorded batch, which only a second cohort can tell. Within classes it follows "
        f"{some(related) if related else 'no known variable or cell type'}."
    )


def _class_markers(association: Association, probes: pd.DataFrame, meta: pd.DataFrame | None) -> pd.DataFrame:
    markers = association.class_markers()
    markers = (markers if meta is None else replicating_markers(markers, meta)).join(
        probes[["symbol", "control"]], on="feature"
    )
    markers = markers[(markers["q"] <= genes.MOST_Q) & ~markers["control"]]
    return markers.sort_values(["class", "p"], kind="stable")


def _write_class_markers(folder: Path, markers: pd.DataFrame, classes: Sequence[str]) -> dict[str, list[str]]:
    write_csv(folder / "class_markers.csv", markers.drop(columns="control"), digits=5)
    raised = markers[markers["effect"] > 0].set_index("feature")
    return {
        f"higher_in_{name}": genes.gene_names(raised[raised["class"] == name]).unique().tolist() for name in classes
    }


def _write_cell_types(folder: Path, association: Association, cells: pd.DataFrame) -> None:
    write_csv(folder / "cell_scores.csv", cells.rename_axis("sample_id").reset_index(), digits=5)
    found = association.test.fit(cells.to_numpy(float))
    correlation = found["correlation"] if association.cohort.ordered else np.nan
    table = pd.DataFrame(
        {"cell_type": cells.columns, "correlation": correlation, "p": found["p"], "q": q_values(found["p"])}
    )
    write_csv(folder / "cell_types.csv", table, digits=5)


def _write_marker_relations(folder: Path, association: Association, ranked: pd.DataFrame, panel: Sequence[str]) -> None:
    probes = ranked.index[ranked.index.isin(panel) | (ranked["selection_frequency"] >= 0.25)]
    relations = association.marker_relations(probes.tolist())
    relations.insert(1, "symbol", ranked["symbol"].reindex(relations["feature"]).to_numpy())
    write_csv(folder / "marker_relations.csv", relations, digits=5)


def _explanation(association: Association, statistics: pd.DataFrame, lists: dict[str, list[str]]) -> str:
    """Why any list is empty."""
    significant = (statistics["q"] <= genes.MOST_Q).any()
    if not association.differential.identified:
        return f"The lists are empty because the classes cannot be told apart from {joined(association.adjusted_for)}."
    if statistics["p"].isna().all():
        return "The lists are empty because every probe is too rare or constant to test."
    if not association.cohort.ordered:
        return (
            "These classes have no known order, so there are markers for each class and no risk or suppressor "
            "genes. Give their order, from least to most affected, with data.classes."
        )
    if not significant:
        return (
            f"The lists are empty because no probe reaches a q of {genes.MOST_Q} (the best has q = "
            f"{statistics['q'].min():.2g}). "
            "The best candidates are in the table as unsupported."
        )
    empty = [category.replace("_", " ") for category, name in _LIST_FILES.items() if not lists[name]]
    return f"No significant probe meets the rule for {joined(empty, 'or')}." if empty else ""
