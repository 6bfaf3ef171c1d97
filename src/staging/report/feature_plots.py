"""Figures of what the model relies on."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from staging.arrays import generator
from staging.report.canvas import BLUE, GREY, RED, Plot, colours, feature_labels, panels
from staging.run.folder import Run
from staging.storage import read_json

_SHOWN = 15
_POINTS_A_FEATURE = 200


def _sfbs_curve(run: Run) -> Figure | None:
    if (table := run.table("explain/sfbs_curve")).empty:
        return None
    by_size = table.groupby("size")["inner_score"]
    figure, (axis,) = panels(1, 4.8)
    axis.plot(by_size.mean(), color=BLUE)
    axis.fill_between(by_size.mean().index, by_size.min(), by_size.max(), color=BLUE, alpha=0.15, linewidth=0)
    axis.axvline(run.table("resplits")["after SFBS"].median(), color=GREY, linestyle=":", label="Median size chosen")
    axis.set(xlabel="Features kept", ylabel="Inner score (higher is better)")
    axis.legend()
    return figure


def _xgboost_gain(run: Run) -> Figure | None:
    table = run.table("explain/features").query("xgboost_gain > 0")
    if table.empty:
        return None
    table = table.nlargest(40, "xgboost_gain")
    figure, (axis,) = panels(1, 5.4, 1 + 0.15 * len(table))
    axis.barh(range(len(table)), table["xgboost_gain"], color=BLUE)
    axis.set_yticks(range(len(table)), feature_labels(run, table["feature"]), fontsize=7)
    axis.set(xlabel="Mean share of XGBoost's gain", ylim=(len(table) - 0.4, -0.6))
    return figure


def _shap_sizes(run: Run) -> Figure | None:
    table = run.table("explain/features").query("mean_abs_shap > 0").head(20)
    if table.empty:
        return None
    figure, (axis,) = panels(1, 5.6, 1.2 + 0.2 * len(table))
    left = np.zeros(len(table))
    for name, colour in list(colours(run.classes).items())[len(run.classes) == 2 :]:
        axis.barh(range(len(table)), sizes := table[f"mean_abs_shap_{name}"], left=left, color=colour, label=name)
        left += sizes
    axis.set_yticks(range(len(table)), feature_labels(run, table["feature"]), fontsize=8)
    axis.set(xlabel="Mean absolute SHAP value", ylim=(len(table) - 0.4, -0.6))
    axis.legend(loc="lower right")
    return figure


def _shap_summary(run: Run) -> Figure | None:
    if not (path := run.path / "explain" / "shap.parquet").exists():
        return None
    values, classes = (
        pd.read_parquet(path, read_dictionary=["input", "sample_id"]),
        run.classes[len(run.classes) == 2 :][:9],
    )
    sizes = values[[f"shap_{name}" for name in classes]].abs().groupby(values["input"], observed=True).sum()
    rows_of, rng = values.groupby("input", observed=True).indices, generator(0, "jitter")
    figure, axes = panels(len(classes), 4.3 if len(classes) > 1 else 6, 1.3 + 0.22 * min(len(sizes), _SHOWN))
    for axis, name in zip(axes, classes, strict=True):
        shown = sizes[f"shap_{name}"].nlargest(_SHOWN).index
        drawn = [values.iloc[rng.permutation(rows_of[feature])[:_POINTS_A_FEATURE]] for feature in shown]
        points = pd.concat([part.assign(row=row, level=part["value"].rank(pct=True)) for row, part in enumerate(drawn)])
        jitter = rng.uniform(-0.3, 0.3, len(points))
        axis.scatter(
            points[f"shap_{name}"],
            points["row"] + jitter,
            c=points["level"],
            cmap="cividis",
            vmin=0,
            vmax=1,
            s=5,
            linewidths=0,
            rasterized=True,
        )
        axis.axvline(0, color=GREY, linewidth=0.8)
        axis.set_yticks(range(len(shown)), feature_labels(run, shown), fontsize=7)
        axis.set(xlabel=f"SHAP value toward {name}", ylim=(len(shown) - 0.4, -0.6))
    bar = figure.colorbar(ScalarMappable(cmap="cividis"), ax=axes[-1], ticks=[0, 1], aspect=40)
    bar.set_ticklabels(["low", "high"])
    bar.set_label("Feature value", labelpad=-14)
    return figure


def _lime_examples(run: Run) -> Figure | None:
    examples = read_json(run.path / "explain" / "lime.json")[:12]
    if not examples:
        return None
    figure, axes = panels(len(examples), 4.3, 2.6, columns=2 if len(examples) in (2, 4) else 3)
    for axis, found in zip(axes, examples, strict=True):
        values = np.array(list(found["contributions"].values()))[:8]
        axis.barh(range(len(values)), values, color=np.where(values > 0, RED, BLUE))
        axis.set_yticks(range(len(values)), feature_labels(run, list(found["contributions"])[:8]), fontsize=7)
        agreement = "" if found["agreement"] is None else f", r with SHAP {found['agreement']:.2f}"
        axis.set_title(
            f"{found['sample_id'][:24]}: p({found['class']}) = {found['probability']:.2f}\nR\u00b2 "
            f"{found['local_fit']:.2f}{agreement}",
            fontsize=8,
        )
        axis.locator_params(axis="x", nbins=4)
        axis.invert_yaxis()
    return figure


def _importance(run: Run) -> Figure | None:
    if (table := run.table("explain/importance")).empty:
        return None
    parts = list(table.groupby(["model", "measure"], sort=False))
    figure, axes = panels(len(parts), 4.4, 3.6, columns=2 if len(parts) == 4 else 3)
    for axis, ((model, measure), part) in zip(axes, parts, strict=True):
        shown = part.head(_SHOWN)
        axis.barh(
            range(len(shown)),
            shown["mean"],
            xerr=shown["sd"].fillna(0),
            color=BLUE,
            error_kw={"elinewidth": 0.7, "ecolor": GREY},
        )
        axis.set_yticks(range(len(shown)), feature_labels(run, shown["feature"]), fontsize=7)
        axis.set_title(f"{model}, {measure}\nconsistency {part['consistency'].iloc[0]:.2f}", fontsize=9)
        axis.locator_params(axis="x", nbins=4)
        axis.invert_yaxis()
    return figure


def _partial_dependence(run: Run) -> Figure | None:
    if (table := run.table("explain/partial_dependence")).empty:
        return None
    features, last = table["feature"].unique()[:6], run.classes[-1]
    figure, axes = panels(len(features), 3.0, 2.4, sharey=True)
    for axis, feature, label in zip(axes, features, feature_labels(run, features), strict=True):
        for model, colour in colours(table["model"].unique()).items():
            curve = table[(table["feature"] == feature) & (table["model"] == model)]
            axis.plot(
                curve["value"], curve[f"p_{last}"], color=colour, label=model, marker="o" if len(curve) < 4 else ""
            )
        axis.set(xlabel=label)
        axis.locator_params(nbins=4)
    axes[0].set(ylabel=f"p({last})")
    axes[0].legend()
    return figure


PLOTS = (
    Plot(
        "shap_summary",
        "features",
        "Held-out samples of all resplits, each explained by its own resplit's model.",
        _shap_summary,
        True,
    ),
    Plot(
        "shap_importance",
        "features",
        "Over all resplits; a feature counts as zero where it was not selected.",
        _shap_sizes,
    ),
    Plot("xgboost_top40", "features", "XGBoost's highest-ranked features, over all resplits.", _xgboost_gain),
    Plot(
        "sfbs_curve",
        "features",
        "This score is optimistic, because the shortlist saw the inner folds. It is not performance.",
        _sfbs_curve,
    ),
    Plot(
        "lime",
        "features",
        "LIME for held-out samples, toward their true class, with the local fit and the agreement with SHAP.",
        _lime_examples,
        True,
    ),
    Plot(
        "importance",
        "features",
        "Mean and SD over splits. Permutation importance is the rise in held-out Brier score; consistency is "
        "the mean rank correlation between splits.",
        _importance,
    ),
    Plot(
        "partial_dependence",
        "features",
        "The final model's mean prediction as one feature varies.",
        _partial_dependence,
    ),
)
