"""Figures of what the model relies on."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from staging.core.arrays import generator
from staging.core.storage import read_json
from staging.report.canvas import BLUE, GREY, bars, colours, feature_labels, label_rows, panels, plot
from staging.run.folder import Run

_SHOWN = 15
_POINTS_A_FEATURE = 200
_DOTS = {"cmap": "cividis", "vmin": 0, "vmax": 1, "s": 5, "linewidths": 0, "rasterized": True}


@plot("features", "This score is optimistic, because the shortlist saw the inner folds. It is not performance.")
def _sfbs_curve(run: Run) -> Figure | None:
    if (table := run.optional_table("explain/sfbs_curve")).empty:
        return None
    by_size = table.groupby("size")["inner_score"]
    figure, (axis,) = panels(1, 4.8)
    axis.plot(by_size.mean(), color=BLUE)
    axis.fill_between(by_size.mean().index, by_size.min(), by_size.max(), color=BLUE, alpha=0.15, linewidth=0)
    axis.axvline(run.table("resplits")["after SFBS"].median(), color=GREY, linestyle=":", label="Median size chosen")
    axis.set(xlabel="Features kept", ylabel="Inner score (higher is better)")
    axis.legend()
    return figure


@plot("features", "XGBoost's highest-ranked features, over all resplits.")
def _xgboost_top40(run: Run) -> Figure | None:
    table = run.table("explain/features").query("xgboost_gain > 0")
    if table.empty:
        return None
    table = table.nlargest(40, "xgboost_gain")
    figure, (axis,) = panels(1, 5.4, 1 + 0.15 * len(table))
    bars(axis, run, table.set_index("feature")["xgboost_gain"])
    axis.set(xlabel="Mean share of XGBoost's gain")
    return figure


@plot(
    "features",
    "The mean over classes and resplits, as in the tables; a feature counts as zero where it was not selected.",
)
def _shap_importance(run: Run) -> Figure | None:
    table = run.table("explain/features").query("mean_abs_shap > 0").head(20)
    if table.empty:
        return None
    figure, (axis,) = panels(1, 5.6, 1.2 + 0.2 * len(table))
    left = np.zeros(len(table))
    for name, colour in colours(run.classes).items():
        sizes = table[f"mean_abs_shap_{name}"] / len(run.classes)
        axis.barh(range(len(table)), sizes, left=left, color=colour if len(run.classes) > 2 else BLUE, label=name)
        left += sizes
    label_rows(axis, run, table["feature"], size=8)
    axis.set(xlabel="Mean absolute SHAP value")
    if len(run.classes) > 2:
        axis.legend(loc="lower right", title="Share from")
    return figure


@plot("features", "Held-out samples of all resplits, each explained by its own resplit's model.", individual=True)
def _shap_summary(run: Run) -> Figure | None:
    if not (path := run.path / "explain" / "shap.parquet").exists():
        return None
    values, classes = pd.read_parquet(path, read_dictionary=["input", "sample_id"]), run.positive_classes[:9]
    sizes = values[[f"shap_{name}" for name in classes]].abs().groupby(values["input"], observed=True).sum()
    rows_of, rng = values.groupby("input", observed=True).indices, generator(0, "jitter")
    figure, axes = panels(len(classes), 4.3 if len(classes) > 1 else 6, 1.3 + 0.22 * min(len(sizes), _SHOWN))
    for axis, name in zip(axes, classes, strict=True):
        shown = sizes[f"shap_{name}"].nlargest(_SHOWN).index
        drawn = [values.iloc[rng.permutation(rows_of[feature])[:_POINTS_A_FEATURE]] for feature in shown]
        points = pd.concat([part.assign(row=row, level=part["value"].rank(pct=True)) for row, part in enumerate(drawn)])
        heights = points["row"] + rng.uniform(-0.3, 0.3, len(points))
        axis.scatter(points[f"shap_{name}"], heights, c=points["level"], **_DOTS)
        axis.axvline(0, color=GREY, linewidth=0.8)
        label_rows(axis, run, shown)
        axis.set(xlabel=f"SHAP value toward {name}")
    bar = figure.colorbar(ScalarMappable(cmap="cividis"), ax=axes[-1], ticks=[0, 1], aspect=40)
    bar.set_ticklabels(["low", "high"])
    bar.set_label("Feature value", labelpad=-14)
    return figure


@plot(
    "features",
    "LIME for held-out samples, toward their true class, with the local fit and the agreement with SHAP.",
    individual=True,
)
def _lime(run: Run) -> Figure | None:
    examples = read_json(run.path / "explain" / "lime.json")[:12]
    if not examples:
        return None
    figure, axes = panels(len(examples), 4.3, 2.6, columns=2 if len(examples) in (2, 4) else 3)
    for axis, found in zip(axes, examples, strict=True):
        bars(axis, run, pd.Series(found["contributions"]).head(8), signed=True)
        sample = f"{found['sample_id'][:24]}: p({found['class']}) = {found['probability']:.2f}"
        agreement = "" if found["agreement"] is None else f", r with SHAP {found['agreement']:.2f}"
        axis.set_title(f"{sample}\nR\u00b2 {found['local_fit']:.2f}{agreement}", fontsize=8)
    return figure


@plot(
    "features",
    "Mean and SD over splits. Permutation importance is the rise in held-out Brier score; consistency is "
    "the mean rank correlation between splits.",
)
def _importance(run: Run) -> Figure | None:
    if (table := run.optional_table("explain/importance")).empty:
        return None
    parts = list(table.groupby(["model", "measure"], sort=False))
    figure, axes = panels(len(parts), 4.4, 3.6, columns=2 if len(parts) == 4 else 3)
    for axis, ((model, measure), part) in zip(axes, parts, strict=True):
        shown = part.head(_SHOWN).set_index("feature")
        bars(axis, run, shown["mean"], xerr=shown["sd"].fillna(0), error_kw={"elinewidth": 0.7, "ecolor": GREY})
        axis.set_title(f"{model}, {measure}\nconsistency {part['consistency'].iloc[0]:.2f}", fontsize=9)
    return figure


@plot("features", "The final model's mean prediction as one feature varies.", individual=True)
def _partial_dependence(run: Run) -> Figure | None:
    if (table := run.optional_table("explain/partial_dependence")).empty:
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


PLOTS = (_shap_summary, _shap_importance, _xgboost_top40, _sfbs_curve, _lime, _importance, _partial_dependence)
