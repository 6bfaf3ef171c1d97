"""Figures of expression. In a shared export they are drawn from the classes' means and SDs."""

from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array, generator, standardised
from staging.genes.lists import BROAD_SHIFT, MOST_Q, STAGE_SPECIFIC
from staging.genes.overview import PROBES_FOR_COMPONENTS
from staging.report import canvas
from staging.report.aggregates import OTHER_BATCHES, Aggregates, component_groups, pooled_levels
from staging.report.canvas import BLUE, GREY, ORANGE, PALE, RED, SMALL, Panels, colours, dots, legend_above, panels
from staging.report.gene_index import change_column, has_percentiles, probes_of, spreads, strength, values_of
from staging.report.items import figure
from staging.report.names import capitalised, gene_name, list_name, shortened
from staging.report.summary import p_text
from staging.run.folder import Run

_HEATMAP_ROWS, _EXPRESSION_PANELS, _NAMED, _PATHWAYS = 40, 6, 10, 12


def _strongest(probes: pd.DataFrame, count: int) -> pd.DataFrame:
    """Listed probes first, by their evidence."""
    change = probes.get(change_column(probes) or "p").abs().fillna(0)
    return probes.iloc[np.lexsort([-change, probes["p"].fillna(2), probes["control"], ~probes["listed"]])[:count]]


def _short_names(probes: pd.DataFrame) -> list[str]:
    """Symbols, with the probe's id only where they would not tell the rows apart."""
    shared = probes["symbol"].duplicated(keep=False) | (probes["symbol"] == "")
    rows = zip(probes["symbol"], probes["feature"], shared, strict=True)
    return [shortened(gene_name(symbol, probe) if both else symbol, 28) for symbol, probe, both in rows]


def _contrast(run: Run) -> str:
    if run.record["ordered"] or len(run.classes) == 2:
        return f"{shortened(run.classes[-1], 18)} against {shortened(run.classes[0], 18)}"
    return "most distinct class against the rest"


@figure(
    "Differential expression",
    lambda run: (
        f"Each probe's adjusted difference ({_contrast(run)}) and the evidence that it differs between "
        f"classes. If any reach a q of {MOST_Q}, they lie above a dotted line."
    ),
)
def volcano(run: Run) -> Panels | None:
    """The page makes it clickable."""
    if (probes := probes_of(run)).empty or not (change := change_column(probes)):
        return None
    if (probes := probes[["feature", "symbol", "category", "listed", "control", "p", "q", change]].dropna()).empty:
        return None
    x, y, listed = probes[change].to_numpy(), strength(probes["p"]), probes["listed"].to_numpy()
    reach, height = 1.12 * max(np.abs(x).max(), 1e-3), 1.08 * max(y.max(), 2)
    drawn, (axis,) = panels(1, 3.5)
    apart = probes["category"].isin([BROAD_SHIFT, STAGE_SPECIFIC]).to_numpy()
    kinds = [("Not listed", ~listed & ~apart, PALE), ("Set apart", apart, ORANGE)]
    for label, own, colour in (*kinds, ("Lower", listed & (x <= 0), BLUE), ("Higher", listed & (x > 0), RED)):
        if own.any():
            # Of the tens of thousands that lie on top of each other, one is enough.
            spot = np.rint(x[own] / reach * 150) * 1000 + np.rint(y[own] / height * 300)
            shown = np.flatnonzero(own)[np.unique(spot, return_index=True)[1]]
            dots(axis, x[shown], y[shown], colour, 2.4 if colour == PALE else 3.2, label=f"{label} ({own.sum():,})")
    if (significant := probes["q"].to_numpy() <= MOST_Q).any():
        axis.axhline(y[significant].min(), color=GREY, linestyle=":", linewidth=0.8)
    measure = "log2 fold change" if change == "log2_fold_change" else "Effect in SDs"
    axis.set(xlim=(-reach, reach), ylim=(0, height), xlabel=f"{measure}, {_contrast(run)}", ylabel="\u2212log10 p")
    named = _strongest(probes[listed], 3 * _NAMED)
    named = named[~named["symbol"].duplicated() | (named["symbol"] == "")]
    _name_points(axis, named[change].to_numpy(), strength(named["p"]), _short_names(named))
    legend_above(axis)
    return drawn


def _name_points(axis: Any, x: Array, y: Array, names: list[str]) -> None:
    """Name the first few points whose names fit within the panel and clear of each other."""
    (_, reach), (_, height), taken = axis.get_xlim(), axis.get_ylim(), list[tuple[float, float, float]]()
    for across, up, name in zip(x, y, names, strict=True):
        half = (canvas.text_width(name) + 3) / 205 * reach
        centre = float(np.clip(across, half - reach, reach - half))
        clear = all(abs(centre - at) > half + other or abs(up - level) > height / 19 for at, level, other in taken)
        if clear and len(taken) < _NAMED:
            axis.text(centre, up + height / 70, name, ha="center", size=SMALL)
            taken.append((centre, up, half))


def _heatmap_caption(run: Run) -> str:
    columns = "each person, by class and then by id, in SDs from the probe's mean"
    if run.optional_table("genes/expression").empty:
        columns = "each class, as its mean's distance from the mean of the classes, in SDs within classes"
    return f"Up to {_HEATMAP_ROWS} listed probes with the strongest evidence, for {columns}. Values are not adjusted."


@figure("Listed genes", _heatmap_caption)
def heatmap(run: Run) -> Panels | None:
    """Probes are grouped by category, so that those that rise lie together."""
    if "listed" not in (probes := run.optional_table("genes/distributions")) or not probes["listed"].any():
        return None
    shown, values = _strongest(probes[probes["listed"]], _HEATMAP_ROWS), values_of(run)
    shown = shown[shown["feature"].isin(values.index)] if len(values) else shown
    order = shown["category"].replace({"risk": "", "moderate_risk": " "})
    shown = shown.iloc[np.argsort(order.to_numpy(str), kind="stable")]
    if len(values):
        labels, scores, reach = values.columns, standardised(values.loc[shown["feature"]].to_numpy().T).T, 2.0
    else:
        labels, (low, _, mean, _, _) = pd.Index(run.classes), np.moveaxis(spreads(run, shown), 2, 0)
        sd = np.sqrt((pd.DataFrame(mean - low) ** 2).mean(axis=1)).to_numpy().clip(1e-6)
        scores = (mean - mean.mean(axis=1, keepdims=True)) / sd[:, None]
        reach = max(0.5, np.ceil(2 * np.abs(np.nan_to_num(scores)).max()) / 2)
    drawn, (axis,) = canvas.row_panels([_short_names(shown)], 0.1, least=9)
    axis.imshow(scores, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    sizes = labels.value_counts().reindex(run.classes).dropna()
    ends, names = sizes.cumsum().to_numpy() - 0.5, [shortened(name, 14) for name in sizes.index]
    axis.vlines(ends[:-1], -0.5, len(shown) - 0.5, color="white", linewidth=2.5)
    crowded = max(map(canvas.text_width, names)) > 150 * sizes.min() / sizes.sum() and len(names) > 2
    axis.set_xticks(ends - sizes.to_numpy() / 2, names, rotation=90 * crowded)
    axis.set(ylim=(len(shown) - 0.5, -0.5), xlabel="People" if len(values) else "Class means")
    axis.spines[:].set_visible(False)
    canvas.colour_scale(axis, "RdBu_r", f"\u2212{reach:g}", f"+{reach:g}", "SDs")
    return drawn


def _expression_caption(run: Run) -> str:
    probes = probes_of(run)
    marks = "the mean and SD"
    if has_percentiles(probes):
        marks = "each person, the median, the quartiles, and the 5th and 95th percentiles"
    caption = f"Unadjusted log expression of the probes with the strongest evidence: {marks}."
    unlisted = not _strongest(probes, _EXPRESSION_PANELS)["listed"].all()
    return caption + " The best of many probes differ by chance alone, so read each q." * unlisted


@figure("Expression by class", _expression_caption)
def expression(run: Run) -> Panels | None:
    """A small panel a probe."""
    if "p" not in (probes := run.optional_table("genes/distributions")) or probes["p"].isna().all():
        return None
    shown, values, count = _strongest(probes.dropna(subset="p"), _EXPRESSION_PANELS), values_of(run), len(run.classes)
    names, at, tints = [shortened(name, 14) for name in run.classes], np.arange(count), colours(run.classes)
    width = 1.75 if count <= 4 else 3.5 if count <= 16 else 7
    crowded = count * (max(map(canvas.text_width, names)) + 3) > 72 * width - 45
    drawn, axes = panels(len(shown), 1.9 + 0.5 * crowded, width)
    rng = generator(0, "jitter")
    rows = zip(axes, shown["feature"], _short_names(shown), shown["q"], spreads(run, shown), strict=True)
    for axis, feature, name, q, points in rows:
        low, lower, middle, upper, high = points.T
        if feature in values.index:
            for code, (label, colour) in enumerate(tints.items()):
                own = values.loc[feature].to_numpy()[values.columns == label]
                dots(
                    axis,
                    code + rng.uniform(-0.27, 0.27, len(own)),
                    own,
                    colour,
                    1.8 if len(own) > 60 else 2.6,
                    alpha=0.6,
                )
        if has_percentiles(probes):
            x = at[:, None] + np.array([0, 0, -1, -1, 1, 1, -1, -1, 0, 0, 0, 1, 1, 0, np.nan]) * 0.33
            y = [low, lower, lower, middle, middle, lower, lower, upper, upper, high, upper, upper, middle, middle, low]
            axis.plot(x.ravel(), np.column_stack(y).ravel(), color="black", linewidth=0.7)
        else:
            axis.vlines(at, low, high, color=list(tints.values()))
            axis.scatter(at, middle, 18, list(tints.values()))
        axis.set_xticks(at, names, rotation=90 * crowded)
        axis.set(title=f"{shortened(name, 21)}\nq = {p_text(q)}", ylabel="log2 expression", xlim=(-0.6, count - 0.4))
        axis.locator_params(axis="y", nbins=4)
    return drawn


def _pca_caption(run: Run) -> str:
    points = "" if isinstance(run, Aggregates) else "Points are people. "
    corrected = " Correction removes the means of technical variables without the label, as for the classifier."
    return (
        f"The first two principal components of up to {PROBES_FOR_COMPONENTS:,} probes that vary most. {points}"
        "Ellipses lie one SD from the centre of each group of five or more."
        + corrected
        * ("variable" in run.table("genes/pca"))
    )


@figure("Overall structure", _pca_caption)
def pca(run: Run) -> Panels | None:
    """By class and by batch, before and after correction."""
    if (scores := run.optional_table("genes/pca")).empty:
        return None
    shared = isinstance(run, Aggregates)
    groups = scores if shared else component_groups(scores, run.table("cohort"))
    views = [(stage, by) for stage in groups["stage"].unique() for by in groups["by"].unique()]
    drawn, axes = panels(len(views), 2.9)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 49))
    for axis, (stage, by) in zip(axes, views, strict=True):
        own = groups[(groups["stage"] == stage) & (groups["by"] == by)]
        tints = colours(run.classes if by == "label" else own["level"])
        tints |= {OTHER_BATCHES: GREY} if by == "batch" and OTHER_BATCHES in tints else {}
        for group in own.set_index("level").loc[[name for name in tints if name in set(own["level"])]].itertuples():
            sizes, turn = np.linalg.eigh([[group.variance1, group.covariance], [group.covariance, group.variance2]])
            x, y = (turn * np.sqrt(sizes.clip(0))) @ [circle.real, circle.imag]
            style = {"color": tints[group.Index], "linewidth": 1, "zorder": 3}
            axis.plot(group.pc1 + x, group.pc2 + y, label=shortened(group.Index, 22), **style)
        if not shared:
            people = scores[scores["stage"] == stage]
            levels = people[by] if by == "label" else pooled_levels(people, run.table("cohort"))
            for level, part in people.groupby(levels):
                dots(
                    axis, part["pc1"], part["pc2"], tints.get(level, GREY), 2.2 if len(people) > 150 else 3.2, alpha=0.7
                )
        first = own.iloc[0]
        when = f", {stage} correction" * ("variable" in own)
        axis.set(xlabel=f"PC1 ({first['pc1_share']:.1%})", ylabel=f"PC2 ({first['pc2_share']:.1%})")
        axis.set(title=f"By {'class' if by == 'label' else shortened(first['variable'], 20)}{when}")
        legend_above(axis)
    return drawn


@figure(
    "Pathway enrichment",
    f"The pathways with the strongest evidence, among the listed genes and by the ranks of all genes. The dotted "
    f"line is q = {MOST_Q}. Both tests treat genes as independent, so they are optimistic for co-expressed pathways.",
)
def enrichment(run: Run) -> Panels | None:
    """A panel for each test that found anything to test."""
    parts = {}
    if len(found := run.optional_table("genes/enrichment")) and len(found := found[found["overlap"] > 0]):
        parts["Among the listed genes"] = found.assign(kind=found["list"].map(list_name)).head(_PATHWAYS)
    if len(found := run.optional_table("genes/rank_enrichment")):
        kinds = found["direction"].map({"up": "higher with stage", "down": "lower with stage"})
        parts["By the ranks of all genes"] = found.assign(kind=kinds).head(_PATHWAYS)
    if not parts:
        return None
    names = [[str(name).replace("_", " ").capitalize() for name in part["pathway"]] for part in parts.values()]
    drawn, axes = canvas.row_panels(names, 0.4)
    usual = {
        "risk": RED,
        "moderate risk": ORANGE,
        "suppressor": BLUE,
        "higher with stage": RED,
        "lower with stage": BLUE,
    }
    tints = {f"higher in {name}": colour for name, colour in colours(run.classes).items()} | usual
    for axis, (title, part) in zip(axes, parts.items(), strict=True):
        for kind in part["kind"].unique():
            canvas.bars(axis, strength(part["q"]) * (part["kind"] == kind), tints[kind], label=capitalised(kind))
        axis.axvline(strength(MOST_Q), color="black", linestyle=":", linewidth=0.8)
        axis.set(title=title, xlabel="\u2212log10 q", xlim=(0, 1.08 * max(strength(part["q"]).max(), strength(MOST_Q))))
        legend_above(axis)
    return drawn
