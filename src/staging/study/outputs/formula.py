"""Writing a linear model as a formula in the input's own units, with a worked example and its ratios."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array, softmax
from staging.core.storage import write_csv
from staging.data.cohort import Cohort
from staging.data.preprocess.scale import Scale
from staging.data.preprocess.taming import UNTAMED, undo_log
from staging.data.preprocess.transform import Transform
from staging.models.predictors import Classifier, Hazard, Linear
from staging.run.evaluated import Evaluated

_EVENTS_A_COEFFICIENT = 5


def write_formula(folder: Path, main: Evaluated, selected: bool) -> None:
    """Write `formula.csv` and its companions, if the final model is linear. `selected` features get no intervals."""
    if not main.final or not isinstance(predictor := main.final[1].predictor, Linear):
        return
    (prepared, classifier, _), cohort, hazard = main.final, main.cohort, isinstance(predictor, Hazard)
    transform, classes = prepared.transform, list(cohort.classes[1:])
    intercept, slopes = _coefficients(transform, predictor, classifier)
    columns, constant = _column_terms(transform), {"term": "intercept", "transform": "constant", "example_term": 1.0}
    terms, coefficients = pd.DataFrame([constant, *columns]), np.vstack([intercept, slopes])
    terms[names := [f"coefficient_{name}" for name in classes]] = coefficients
    score = terms["example_term"].to_numpy() @ coefficients
    link, probability = _link(predictor, classifier, score)
    results = {"term": [f"p_{name}" for name in classes], **link, "example": score, "example_term": probability}
    order = ["term", "feature", "transform", "level", "offset", *["factor"] * hazard, "lowest", "highest", "if_missing"]
    table = pd.concat([terms, pd.DataFrame(results)]).reindex(columns=[*order, *names, "example", "example_term"])
    write_csv(folder / "formula.csv", table)
    if transform.scale.reference is not None and transform.is_gene.any():
        reference = {"feature": transform.scale.library_genes, "mean_log2": transform.scale.reference}
        write_csv(folder / "reference.csv", pd.DataFrame(reference))
    if len(transform.effects) > 1:
        write_csv(folder / "corrections.csv", _corrections(transform, [column["term"] for column in columns]))
    ratios = _ratios(pd.DataFrame(columns), slopes, transform, classes, hazard)
    if not selected and transform.projection is None:
        ratios = ratios.assign(**_unpenalised(transform, cohort, main.weights, hazard))
    write_csv(folder / "ratios.csv", ratios)


def _coefficients(transform: Transform, predictor: Linear, classifier: Classifier) -> tuple[Array, Array]:
    """The intercept and slopes of each class against the first, for the encoded columns."""
    weights, bias = predictor.weights.astype(float), predictor.bias
    if not isinstance(predictor, Hazard):
        weights, bias = classifier.temperature * weights, classifier.temperature * bias + classifier.bias
    weights, bias = weights[:, 1:] - weights[:, :1], bias[1:] - bias[0]
    slopes = (weights if transform.projection is None else transform.projection @ weights) / transform.spread[:, None]
    return bias - (transform.shift + transform.effects[0].astype(float)) @ slopes, slopes


def _column_terms(transform: Transform) -> list[dict[str, Any]]:
    """The example is an invented person, half an SD above the mean in everything."""
    rows = []
    for at, (feature, level) in enumerate(zip(transform.features, transform.levels, strict=True)):
        lowest, highest, offset = UNTAMED if transform.taming is None else map(float, transform.taming[:, at])
        mean, usual = float(transform.effects[0, at]), float(transform.effects[0, at] + transform.fill[at])
        row = {"term": feature, "feature": feature, "transform": "none" if np.isnan(offset) else "ln", "offset": offset}
        if level is not None:
            row |= {"term": f"{feature}={level}", "transform": "is", "level": level}
            rows.append(
                row | {"if_missing": usual, "example": level if round(usual) else "other", "example_term": round(usual)}
            )
            continue
        typical = usual if transform.fill[at] else min(mean + float(transform.deviation[at]) / 2, highest)
        if transform.is_gene[at]:
            value = float(f"{transform.scale.unlogged(np.array(typical)):.4g}")
            term = float(transform.scale.logged(np.array(value), None))
            row |= _gene_transform(transform.scale)
        else:
            limits = undo_log(np.array([lowest, highest]), offset)
            value = float(f"{undo_log(np.array(typical), offset):.4g}")
            term = float(np.clip(value if np.isnan(offset) else np.log(value + offset), lowest, highest))
            row |= dict(zip(("lowest", "highest"), np.where(np.isfinite(limits), limits, np.nan), strict=True))
        rows.append(row | {"if_missing": usual, "example": value, "example_term": term})
    return rows


def _gene_transform(scale: Scale) -> dict[str, str | float]:
    steps = ["zero is missing"] * scale.zeros_missing + ["normalise"] * bool(scale.library_genes)
    if scale.kind == "log":
        return {"transform": ", ".join(steps) or "none"}
    return {"transform": ", ".join([*steps, "glog2"]), "offset": scale.offset}


def _corrections(transform: Transform, terms: list[str]) -> pd.DataFrame:
    """What each term loses in a training batch, and for each unit that a removed covariate lies above its centre."""
    parts, effects = [], iter(transform.effects[1:])
    for name, (mean, spread) in transform.nuisance.numeric.items():
        parts.append({"variable": name, "centre": mean, "effect": next(effects) / spread})
    for name, shares in transform.nuisance.shares.items():
        own = np.reshape([next(effects) for _ in shares], (len(shares), len(terms)))
        own = own - np.array(list(shares.values())) @ own
        parts += [{"variable": name, "level": level, "effect": row} for level, row in zip(shares, own, strict=True)]
    table = pd.concat(pd.DataFrame({"term": terms, **part}) for part in parts)
    return table.reindex(columns=["term", "variable", "level", "centre", "effect"]).query("effect != 0")


def _link(predictor: Linear, classifier: Classifier, score: Array) -> tuple[dict[str, str | float], Array]:
    """How scores become probabilities, and the example's."""
    if not isinstance(predictor, Hazard):
        return {"transform": "softmax"}, softmax(np.r_[0, score])[1:]
    slope, shift = classifier.temperature, classifier.bias[1] - classifier.bias[0]
    odds = np.log(np.expm1(np.exp(score.clip(-30, 6))))
    return {"transform": "hazard", "factor": slope, "offset": shift}, softmax(np.r_[0, slope * odds + shift])[1:]


def _ratios(terms: pd.DataFrame, slopes: Array, transform: Transform, classes: list[str], hazard: bool) -> pd.DataFrame:
    name = "hazard_ratio" if hazard else "odds_ratio"
    per = terms["transform"].map({"none": "unit", "ln": "e-fold", "is": "category"}).fillna("doubling")
    with np.errstate(over="ignore"):
        by_class = [
            pd.DataFrame({"term": terms["term"], "class": label, "per": per, name: np.exp(own)}).assign(
                per_sd=np.exp(own * transform.deviation)
            )
            for label, own in zip(classes, slopes.T, strict=True)
        ]
    return pd.concat(by_class, ignore_index=True)


def _unpenalised(transform: Transform, cohort: Cohort, weights: Array, hazard: bool) -> dict[str, Array]:
    """Maximum-likelihood ratios with 95% intervals, since a penalty biases the model's own toward one.

    Each class is set against the first, and a sandwich allows for weights and for a person's several rows.
    """
    import statsmodels.api as sm

    if np.bincount(cohort.y[cohort.one_row_each]).min() < _EVENTS_A_COEFFICIENT * len(transform.inputs):
        return {}
    x, estimates = transform.apply(cohort, np.arange(len(cohort.y))).astype(float), []
    if np.linalg.cond(x) > 1e4:
        return {}
    for code in range(1, len(cohort.classes)):
        with warnings.catch_warnings(action="ignore"):  # separated classes show as an endless interval
            if hazard:
                fit = sm.PHReg(cohort.samples["time"].to_numpy(), x, cohort.samples["event"].to_numpy(float)).fit()
            else:
                own = np.isin(cohort.y, (0, code))
                model = sm.GLM(
                    1.0 * (cohort.y[own] == code),
                    sm.add_constant(x[own]),
                    sm.families.Binomial(),
                    var_weights=weights[own],
                )
                fit = model.fit(cov_type="cluster", cov_kwds={"groups": cohort.people[own]})
        estimates.append(np.column_stack([fit.params, fit.conf_int()])[-x.shape[1] :] / transform.spread[:, None])
    with np.errstate(over="ignore"):
        return dict(zip(("unpenalised", "low", "high"), np.exp(np.vstack(estimates)).T, strict=True))
