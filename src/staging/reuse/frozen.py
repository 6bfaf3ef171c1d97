"""Scoring another cohort with a run's final model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from staging import storage
from staging.arrays import Array, derive_seed
from staging.cohort import Cohort
from staging.errors import InputError, some
from staging.explain.attributions import shap_values
from staging.models.predictors import Classifier
from staging.preprocess.scale import Scale
from staging.reuse.matching import Alignment, harmonised, match_features, renamed
from staging.run.arms import Arm
from staging.run.evaluated import Evaluated
from staging.run.folder import Run
from staging.run.results import Explained, Prepared, Scored, Unit
from staging.run.saved_model import MOST_MISSING, SavedModel
from staging.settings import Model, Settings
from staging.splits import Split


def score_frozen(trained: Run, test: Cohort, settings: Settings, harmonise: str) -> tuple[list[Evaluated], Alignment]:
    """The model and the constant prediction, as arms of one split that trains on nobody."""
    model, about = SavedModel.load(trained.path)
    model = replace(model, transform=replace(model.transform, scale=Scale()))  # the test cohort is already logged
    test, encoded, alignment = _aligned(model, pd.DataFrame(about["features"]).T, test, harmonise)
    probabilities, x = model.probabilities(test, encoded)

    classifier, split = model.classifier, Split("00", 0, np.empty(0, dtype=int), np.arange(len(x)))
    prevalence = np.tile(classifier.prevalence, (len(x), 1))
    explained = _explained(trained, classifier, test, x)
    scored = Scored(split.test, probabilities, classifier.decide(probabilities), [0, 0], explained=explained)
    constant = Scored(split.test, prevalence, classifier.decide(prevalence), [0, 0])
    unit = Unit(split, Prepared(model.transform, split.train, 0, None, {}, None, {}), classifier, scored)

    main = Arm("main", "main", test, [split], settings)
    baseline = main.variant("constant", "baseline", settings=settings.but(model=Model(name="constant")))
    return [Evaluated(main, [unit]), Evaluated(baseline, [Unit(split, scored=constant)])], alignment


def _aligned(model: SavedModel, wanted: pd.DataFrame, test: Cohort, harmonise: str) -> tuple[Cohort, Array, Alignment]:
    """The test cohort under the model's names, and its columns on the model's scale."""
    match, transform = match_features(wanted, test.features), model.transform
    if (absent := match.columns < 0).mean() > MOST_MISSING:
        raise InputError(
            f"The test cohort lacks {absent.sum()} of the model's {len(absent)} features "
            f"({some(wanted.index[absent], 4)}). "
            "Use mode=refit. Across platforms, both cohorts need symbols or Entrez ids (data.annotation)."
        )
    test = test.with_features(renamed(wanted, test.features, match))
    continuous = transform.is_gene if transform.is_gene.any() else transform.numeric
    training_moments = (transform.effects[0], transform.deviation)
    encoded, changed = harmonised(model.encoded(test), continuous, training_moments, match, harmonise)
    if not changed and (problem := model.off_scale(test, encoded, typical=True)):
        raise InputError(f"{problem} Use harmonise=always.")
    return test, encoded, Alignment(match.by, int((~absent).sum()), changed)


def _explained(trained: Run, classifier: Classifier, test: Cohort, x: Array) -> Explained | None:
    """SHAP values against the final model's own background, if the run kept one."""
    final = storage.load(trained.path / "resplits" / "final" / "score.npz")["value"].explained
    if not final:
        return None
    x = x[test.labelled]
    shap = shap_values(classifier, x, final.background, derive_seed(trained.settings.seed))
    return Explained(test.samples.index[test.labelled].tolist(), x, final.background, shap, [])
