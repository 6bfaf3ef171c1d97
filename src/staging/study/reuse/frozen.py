"""Scoring another cohort with a run's final model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from staging.core import storage
from staging.core.arrays import Array, derive_seed
from staging.core.errors import InputError, some
from staging.data.cohort import Cohort
from staging.data.preprocess.scale import Scale
from staging.explain.attributions import main_part, shap_values
from staging.run.evaluated import CONSTANT, Evaluated
from staging.run.folder import Run
from staging.run.results import Explained, Scored
from staging.run.saved_model import MOST_MISSING, SavedModel
from staging.study.reuse.matching import Alignment, harmonised, match_features, renamed


def score_frozen(trained: Run, test: Cohort, harmonise: str) -> tuple[list[Evaluated], Alignment]:
    """The final model's results on a cohort, and those of predicting its prevalence for everyone."""
    model, about = SavedModel.load(trained.path)
    model = replace(model, transform=replace(model.transform, scale=Scale()))  # the test cohort is already logged
    test, encoded, alignment = _aligned(model, pd.DataFrame(about["features"]).T, test, harmonise)
    (given, x), classifier, rows = model.inputs(test, encoded), model.classifier, np.arange(len(test.y))
    scored = Scored.of(classifier, rows, given).through(model.transform, classifier, test.samples)
    scored = replace(scored, explained=_explained(trained, model, test, x))
    prevalence = np.tile(classifier.prevalence, (len(rows), 1))
    constant, seed = Scored(rows, prevalence, classifier.decide(prevalence)), trained.settings.seed
    main = Evaluated(
        "main",
        "main",
        test,
        [scored],
        seed,
        about["model"],
        lists_censored=trained.table("cohort")["label"].isna().any(),
    )
    return [main, Evaluated(CONSTANT, "baseline", test, [constant], seed)], alignment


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
