"""Scoring new samples with a saved model."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.core.cutoffs import TWO_CUTOFFS, ZONES, zones
from staging.core.errors import InputError, some
from staging.core.settings import Data, Modality
from staging.data.cohort import Cohort, Request
from staging.data.cohort.symbols import positions_of
from staging.data.preprocess.harmonise import at_prevalence
from staging.data.sources import Source, read_records
from staging.data.tasks import unlabelled_cohort
from staging.explain.attributions import main_part, shap_values
from staging.run.saved_model import SavedModel
from staging.study.reuse.alignment import aligned, logged

log = logging.getLogger(__name__)

_MOST_MISSING_IN_A_SAMPLE = 0.5
_CONTRIBUTIONS = 5


def predict(model: SavedModel, about: dict[str, Any], choice: Data, table: Any, samples: Any) -> pd.DataFrame:
    """`sample_id, predicted, p_<class>...`, each sample's main contributions, any flags, and its zone."""
    cohort = _new_samples(model, about, choice, table, samples)
    cohort, encoded, mix = _encoded(model, about, cohort, choice.scale)
    missing = np.isnan(encoded[:, model.relied_on]).mean(axis=1)
    sparse = missing == 1 if model.classifier.predictor.takes_missing else missing > _MOST_MISSING_IN_A_SAMPLE
    if sparse.any():
        raise InputError(
            f"Too many of the model's features are missing for {some(cohort.samples.index[sparse])}. "
            "Fill them in, or leave those samples out with data.where."
        )
    for note in cohort.origin.notes:
        log.info(note)
    if cohort.excluded:
        log.warning("Not scored: %s", some(f"{name} ({why})" for name, why in cohort.excluded.items()))
    given, x = model.inputs(cohort, encoded)
    probabilities = model.classifier.probabilities(given)
    predicted = model.classifier.decide(probabilities)
    in_zones = _zones(model, about, probabilities)
    if mix is not None:
        probabilities = at_prevalence(probabilities, model.classifier.prevalence, mix)
    columns = {
        "sample_id": cohort.samples.index.astype(str),
        "predicted": np.array(model.classes, dtype=object)[predicted],
        **{f"p_{name}": column for name, column in zip(model.classes, probabilities.T, strict=True)},
        "contributions": _contributions(model, x, predicted),
        "flags": _flags(model, cohort, missing > 0, about["simulated"] or cohort.origin.simulated),
        **in_zones,
    }
    return pd.DataFrame(columns)


def _encoded(
    model: SavedModel, about: dict[str, Any], cohort: Cohort, scale: str
) -> tuple[Cohort, Array, Array | None]:
    """The samples' columns on the training scale, and their mix of classes if the model had to estimate it."""
    if about.get("own_scales"):
        cohort = cohort.with_features(logged(cohort.features, scale, model.transform.scale))
        cohort, found, alignment = aligned(model, about, cohort, "always")
        cohort.origin.notes.extend(alignment.notes())
        return cohort, found.values, found.mix
    encoded = model.encoded(cohort)
    if problem := model.off_scale(cohort, encoded):
        raise InputError(f"{problem} Normalise it like the training data, or use 'staging validate' on a whole cohort.")
    return cohort, encoded, None


def _zones(model: SavedModel, about: dict[str, Any], probabilities: Array) -> dict[str, Array]:
    """Each sample's zone under the two-cutoff rule: `zone` for one positive class, or else `zone_<class>`."""
    if (cutoffs := model.classifier.cutoffs.get(TWO_CUTOFFS)) is None:
        return {}
    codes = {name: model.classes.index(name) for name in about["positive_classes"]}
    return {
        f"zone_{name}" if len(codes) > 1 else "zone": np.array(ZONES, dtype=object)[
            zones(probabilities[:, code], *cutoffs[code])
        ]
        for name, code in codes.items()
    }


def _new_samples(model: SavedModel, about: dict[str, Any], choice: Data, table: Any, samples: Any) -> Cohort:
    """Read the kinds of feature that the model needs, with the training data's codes for missing."""
    markers = [name for name, feature in about["features"].items() if not feature["gene"]]
    modality = Modality(
        genes=len(markers) < len(model.features), clinical=bool(markers), default_markers=tuple(markers)
    )
    data, codes = choice, about.get("missing", {"missing": [], "missing_in": {}})
    data = data.replace(missing=(*codes["missing"], *data.missing), missing_in=codes["missing_in"] | data.missing_in)
    if data.same_batches:
        trained = {"batch": about["batch_column"], **about.get("technical_columns", {})}
        data = data.replace(**{name: column for name, column in trained.items() if getattr(data, name) in ("auto", ())})
    request = Request(data, modality, removed=about["removed"], features=model.features)
    cohort = unlabelled_cohort(
        read_records(Source.build(data), request, table, samples), request, markers, model.categories
    )
    cohort = _in_trained_versions(cohort, list(dict.fromkeys([*model.features, *model.transform.scale.library_genes])))
    return cohort if data.same_batches else cohort.in_new_batches()


def _in_trained_versions(cohort: Cohort, trained: list[str]) -> Cohort:
    """The cohort with Ensembl ids spelt as the model has them."""
    table = cohort.features.table
    found = zip(positions_of(trained, table.index), trained, strict=True)
    if not (spelling := {table.index[at]: name for at, name in found if at >= 0 and table.index[at] != name}):
        return cohort
    cohort.origin.notes.append(f"{len(spelling):,} Ensembl ids were matched without their version.")
    return cohort.with_features(replace(cohort.features, table=table.rename(index=spelling)))


def _contributions(model: SavedModel, x: Array, predicted: Array) -> list[str]:
    kept, classifier, _ = main_part(model.classifier, x[:1])
    values = shap_values(classifier, x[:, kept], model.background[None, kept])[np.arange(len(x)), :, predicted]
    strongest = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :_CONTRIBUTIONS]
    return [
        "; ".join(f"{model.transform.inputs[kept[at]]} {row[at]:+.2f}" for at in order)
        for row, order in zip(values, strongest, strict=True)
    ]


def _flags(model: SavedModel, cohort: Cohort, incomplete: Array, simulated: bool) -> list[str]:
    flags = {
        "unseen batch": model.transform.nuisance.unseen_batch(cohort.samples),
        "missing values": incomplete,
        "simulated": np.full(len(incomplete), simulated),
    }
    for name, known in model.categories.items():
        if name in cohort.features.levels:
            column = cohort.features.column(name)
            familiar = column.str.casefold().isin([level.casefold() for level in known])
            flags[f"unknown {name}"] = (column.notna() & ~familiar).to_numpy()
    return ["; ".join(name for name, raised in flags.items() if raised[row]) for row in range(len(incomplete))]
