"""Scoring another cohort with a run's final model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from staging.core import storage
from staging.core.arrays import Array, derive_seed
from staging.data.cohort import Cohort
from staging.data.preprocess.harmonise import Mode
from staging.data.preprocess.transform import Preprocessor
from staging.explain.attributions import main_part, shap_values
from staging.models.predictors import Classifier, Linear
from staging.run.demographics import demographic_columns, from_sheet
from staging.run.evaluated import CONSTANT, Evaluated
from staging.run.folder import Run
from staging.run.results import Explained, Scored
from staging.run.saved_model import SavedModel
from staging.study.reuse.alignment import Alignment, aligned


def score_frozen(
    trained: Run, model: SavedModel, about: dict[str, Any], test: Cohort, harmonise: Mode
) -> tuple[list[Evaluated], Alignment]:
    """The final model's results on a logged cohort, and those of the constant and demographic baselines."""
    test, found, alignment = aligned(model, about, test, harmonise)
    (given, x), classifier, rows = model.inputs(test, found.values), model.classifier, np.arange(len(test.y))
    scored = Scored.of(classifier, rows, given).through(model.transform, classifier, test.samples)
    scored = scored.at_mixes({"": found.mix} if found.changed else {}, np.full(len(rows), ""), classifier.prevalence)
    scored = replace(scored, explained=_explained(trained, model, test, x))
    prevalence, people = np.tile(classifier.prevalence, (len(rows), 1)), trained.table("cohort")
    constant, seed = Scored(rows, prevalence, classifier.decide(prevalence)), trained.settings.seed
    main = Evaluated("main", "main", test, [scored], seed, about["model"], lists_censored=people["label"].isna().any())
    return [main, Evaluated(CONSTANT, "baseline", test, [constant], seed), *_demographic(people, test, seed)], alignment


def _demographic(people: pd.DataFrame, test: Cohort, seed: int) -> list[Evaluated]:
    """Logistic regression on the demographics that both cohorts have, fitted on the run's own people."""
    training = replace(test, samples=people.dropna(subset="label"))
    is_number = pd.api.types.is_numeric_dtype
    columns = [
        name
        for name in training.known(*demographic_columns(test))
        if is_number(people[name]) == is_number(test.samples[name])
    ]
    if not columns:
        return []
    training, test, rows = from_sheet(training, columns), from_sheet(test, columns), np.arange(len(test.y))
    transform, x = Preprocessor(training, training.labelled).fit(np.arange(len(columns)))
    fitted = Linear.of(LogisticRegression().fit(x, training.y, training.samples.get("weight")))
    classifier = Classifier(fitted, 1.0, np.zeros(len(test.classes)), np.bincount(training.y) / len(training.y))
    return [
        Evaluated("demographic", "baseline", test, [Scored.of(classifier, rows, transform.apply(test, rows))], seed)
    ]


def _explained(trained: Run, model: SavedModel, test: Cohort, x: Array) -> Explained | None:
    """SHAP values against the final model's own background, if the run kept one."""
    final = storage.load(trained.path / "resplits" / "final" / "score.npz")["value"].explained
    if not final:
        return None
    kept, classifier, _ = main_part(model.classifier, x)
    x, transform = x[np.ix_(test.labelled, kept)], model.transform.keep(kept)
    shap = shap_values(classifier, x, final.background, derive_seed(trained.settings.seed))
    names = (transform.inputs, transform.input_features)
    return Explained(test.samples.index[test.labelled].tolist(), x, final.background, shap, [], *names)
