"""The section on what the model relies on."""

from collections.abc import Iterator
from textwrap import fill

import matplotlib
import numpy as np
import pandas as pd

from staging.core.arrays import generator, top
from staging.core.storage import read_json
from staging.report import summary
from staging.report.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Panels,
    bars,
    colour_scale,
    colours,
    dots,
    legend_above,
    model_colours,
    panels,
    row_panels,
)
from staging.report.items import Section, figure, table, text
from staging.report.names import capitalised, feature_names, method_name, shortened
from staging.report.performance import auc_curve
from staging.run.folder import Run

_SHOWN = 15
_POINTS_A_FEATURE = 200
_SHADES = 6


@text()
def _stability(run: Run) -> Iterator[str]:
    if (stability := run.metrics.get("stability")) is not None and run.settings.selection.name != "none":
        yield f"The panel's stability across splits is {stability:.2f} (Nogueira's index; 1 is identical, 0 is random)."


@figure(
    "Most important features",
    "Mean absolute SHAP value of held-out samples, over classes and splits. A feature counts as zero where it was "
    "not selected.",
)
def _shap_importance(run: Run) -> Panels | None:
    if (found := run.table("explain/features").query("mean_abs_shap > 0").head(20)).empty:
        return None
    by_class = 2 < len(run.classes) <= 8
    drawn, (axis,) = row_panels([feature_names(run, found["feature"])], 0.2 * by_class)
    axis.set(xlabel="Mean absolute SHAP value")
    if not by_class:
        bars(axis, found["mean_abs_shap"], BLUE)
        return drawn
    left = np.zeros(len(found))
    for name, colour in colours(run.classes).items():
        sizes = found[f"mean_abs_shap_{name}"].to_numpy() / len(run.classes)
        bars(axis, sizes, colour, left, f"Toward {shortened(name, 24)}")
        left = left + sizes
    legend_above(axis)
    return drawn


@figure(
    "How features move the prediction",
    f"SHAP values of up to {_POINTS_A_FEATURE} held-out samples for each leading feature, coloured by the feature's "
    "value. Each sample is explained by a model that was not trained on it.",
    individual=True,
)
def _shap_summary(run: Run) -> Panels | None:
    if not (path := run.path / "explain" / "shap.parquet").exists():
        return None
    classes, rng = run.positive_classes[:8], generator(0, "jitter")
    values = pd.read_parquet(
        path, columns=["input", "value", *map("shap_{}".format, classes)], read_dictionary=["input"]
    )
    inputs, codes = values["input"].cat.categories, values["input"].cat.codes.to_numpy()
    sizes = [np.bincount(codes, values[f"shap_{name}"].abs()) for name in classes]
    leading = [top(own, int(np.clip(np.count_nonzero(own), 1, _SHOWN))) for own in sizes]
    drawn, axes = row_panels([feature_names(run, inputs[shown]) for shown in leading], 0.15, least=12)
    shades = matplotlib.colormaps["cividis"](np.linspace(0, 1, _SHADES))
    for axis, name, shown in zip(axes, classes, leading, strict=True):
        rows = [rng.permutation(np.flatnonzero(codes == code))[:_POINTS_A_FEATURE] for code in shown]
        points = values.iloc[np.concatenate(rows)].assign(row=np.repeat(range(len(rows)), list(map(len, rows))))
        shade = (points.groupby("row")["value"].rank(pct=True).fillna(0.5).to_numpy() * _SHADES - 1e-9).astype(int)
        x, y = points[f"shap_{name}"].to_numpy(), points["row"].to_numpy() + rng.uniform(-0.32, 0.32, len(points))
        for level in np.argsort(np.abs(np.arange(_SHADES) - _SHADES / 2 + 0.5), kind="stable"):  # the extremes on top
            dots(axis, x[shade == level], y[shade == level], shades[level], 1.8)
        axis.axvline(0, color=GREY, linewidth=0.6)
        axis.set(xlabel=f"SHAP value toward {shortened(name, 30)}")
        colour_scale(axis, "cividis", "low", "high", "Feature value")
    return drawn


@table("The final panel", "The features of the model trained on everyone, and the share of splits that chose each.")
def _panel(run: Run) -> pd.DataFrame | None:
    if not 0 < len(panel := run.optional_table("panel")) <= 200:
        return None
    names = feature_names(run, panel["feature"])
    found = pd.DataFrame({"Feature": names, "In the data": panel["feature"], "Selected": panel["selection_frequency"]})
    found["Selected"] = found["Selected"].map("{:.0%}".format)
    return found.drop(columns="In the data") if names == list(panel["feature"]) else found


@figure(
    "What the components are made of",
    "The eight largest loadings of each principal component in the final model. Markers are scaled first.",
)
def _loadings(run: Run) -> Panels | None:
    if (found := run.optional_table("explain/loadings")).empty:
        return None
    parts = dict(list(found.groupby("component", sort=False).head(8).groupby("component", sort=False))[:10])
    drawn, axes = row_panels([feature_names(run, part["feature"], units=False) for part in parts.values()], 0.15)
    for axis, name, part in zip(axes, feature_names(run, parts), parts.values(), strict=True):
        bars(axis, part["loading"])
        axis.set(title=name, xlabel="Loading")
    return drawn


@figure("XGBoost's ranking", "The features with the largest share of XGBoost's gain, as a mean over splits.")
def _xgboost_top40(run: Run) -> Panels | None:
    if (found := run.table("explain/features").query("xgboost_gain > 0")).empty:
        return None
    found = found.nlargest(40, "xgboost_gain")
    drawn, (axis,) = row_panels([feature_names(run, found["feature"])], least=9)
    bars(axis, found["xgboost_gain"], BLUE)
    axis.set(xlabel="Mean share of XGBoost's gain")
    return drawn


@figure(
    "The course of selection",
    "The criterion of floating backward selection at each size: its mean and range over splits. It comes from the "
    "training rows, and is not performance.",
)
def _sfbs_curve(run: Run) -> Panels | None:
    if (found := run.optional_table("explain/sfbs_curve")).empty:
        return None
    by_size, chosen = found.groupby("size")["inner_score"].agg(["mean", "min", "max"]), run.table("resplits")
    drawn, (axis,) = panels()
    axis.plot(by_size["mean"], color=BLUE)
    axis.fill_between(by_size.index, by_size["min"], by_size["max"], color=BLUE, alpha=0.15, linewidth=0)
    axis.axvline(chosen["after SFBS"].median(), color=GREY, linestyle=":", label="Median size chosen")
    axis.set(xlabel="Features kept", ylabel="Criterion (higher is better)")
    legend_above(axis)
    return drawn


@table("Features left after each step", "Over the splits.")
def _survivors(run: Run) -> pd.DataFrame:
    return summary.survivors(run)


@figure(
    "Cut and random panels",
    "Held-out macro AUC and its 95% interval for the panel cut to its most useful features, and for random panels of "
    "its full size.",
)
def _panel_size(run: Run) -> Panels | None:
    if not (random := summary.arms(run, "random")):
        return None
    size = random[0]["position"]
    drawn = auc_curve(run, "size", size, "Features in the panel") or panels()[0]
    axis = drawn.axes[0]
    axis.plot([size] * len(random), [arm["auc"]["mean"] for arm in random], "x", color=ORANGE, label="Random panels")
    legend_above(axis)
    return drawn


@figure(
    "Single samples, explained",
    "LIME's largest contributions toward the true class of some held-out samples. R\u00b2 is the fit of LIME's local "
    "model, and r its correlation with SHAP.",
    individual=True,
)
def _lime(run: Run) -> Panels | None:
    if not (examples := read_json(run.path / "explain" / "lime.json")[:12]):
        return None
    terms = [dict(list(found["contributions"].items())[:6]) for found in examples]
    drawn, axes = row_panels([feature_names(run, own) for own in terms], 0.15)
    for axis, found, own in zip(axes, examples, terms, strict=True):
        bars(axis, list(own.values()))
        agreement = "" if found["agreement"] is None else f", r = {found['agreement']:.2f}"
        sample = f"{shortened(found['sample_id'], 20)}: p({shortened(found['class'], 14)}) = {found['probability']:.2f}"
        axis.set(title=sample, xlabel=f"Contribution (R\u00b2 = {found['local_fit']:.2f}{agreement})")
        axis.locator_params(axis="x", nbins=3)
    return drawn


@figure(
    "Importance by model",
    "Mean and SD over splits of each model's leading features. Permutation importance is the rise in the held-out "
    "Brier score. Consistency is the mean rank correlation between splits.",
)
def _importance(run: Run) -> Panels | None:
    if (found := run.optional_table("explain/importance")).empty:
        return None
    parts = {key: part.head(12) for key, part in found.groupby(["model", "measure"], sort=False)}
    drawn, axes = row_panels([feature_names(run, part["feature"]) for part in parts.values()], 0.15)
    for axis, ((model, measure), part) in zip(axes, parts.items(), strict=True):
        bars(axis, part["mean"], model_colours(run, found["model"])[model])
        axis.hlines(range(len(part)), part["mean"] - part["sd"], part["mean"] + part["sd"], GREY, linewidth=0.7)
        axis.use_sticky_edges = False
        consistency = f" (consistency {part['consistency'].iloc[0]:.2f})" * int(part["consistency"].notna().all())
        axis.set(title=capitalised(method_name(model)), xlabel=f"{measure.capitalize()} importance{consistency}")
    return drawn


@figure(
    "Partial dependence",
    "The final model's mean predicted probability as one feature varies and the others keep their values.",
    individual=True,
)
def _partial_dependence(run: Run) -> Panels | None:
    if (found := run.optional_table("explain/partial_dependence")).empty:
        return None
    features, last, models = found["feature"].unique()[:6], run.classes[-1], model_colours(run, found["model"])
    drawn, axes = panels(len(features), *((2.3,) if len(models) > 1 else (2.0, 2.33)))
    limits = found.loc[found["feature"].isin(features), f"p_{last}"].agg(["min", "max"]) + np.array([-0.02, 0.02])
    for axis, feature, name in zip(axes, features, feature_names(run, features), strict=True):
        for model, curve in found[found["feature"] == feature].groupby("model", sort=False):
            style = {"color": models[model], "marker": "o" if len(curve) < 4 else ""}
            axis.plot(curve["value"], curve[f"p_{last}"], label=capitalised(method_name(model)), **style)
        axis.set(xlabel=fill(name, 36, max_lines=2), ylabel=f"p({shortened(last, 20)})", ylim=limits)
        axis.locator_params(nbins=4)
        if len(models) > 1:
            legend_above(axis)
    return drawn


SECTION = Section(
    "features",
    "What the model relies on",
    (
        *(_stability, _shap_importance, _panel, _shap_summary, _loadings, _importance, _partial_dependence),
        *(_xgboost_top40, _sfbs_curve, _survivors, _panel_size, _lime),
    ),
)
