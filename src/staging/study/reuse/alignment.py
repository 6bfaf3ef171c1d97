"""Putting another cohort under a saved model's names and on its scale."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from staging.core.errors import InputError, some
from staging.data.cohort import Cohort, Features
from staging.data.cohort.matching import ONE_PROBE_A_GENE, match_features, renamed
from staging.data.preprocess.harmonise import LEAST_SAMPLES, ClassModel, Harmonised, Mode, harmonised, harmonising_note
from staging.data.preprocess.scale import Scale
from staging.run.saved_model import MOST_MISSING, SavedModel


@dataclass(frozen=True)
class Alignment:
    """What was done to make a test cohort comparable. `mix` is its estimated share of each class."""

    matched_by: str
    shared_features: int
    harmonised: bool
    mix: dict[str, float] | None = None

    def notes(self) -> list[str]:
        """The same in words, for the report."""
        notes = [f"{self.shared_features:,} features were matched by {self.matched_by}."]
        notes += [ONE_PROBE_A_GENE] * (self.matched_by != "name")
        return notes + [harmonising_note("the test cohort", self.mix)] * self.harmonised


def logged(features: Features, kind: str, theirs: Scale) -> Features:
    """A cohort's features with its expression on the log scale, treated as far as possible like a model's own."""
    rows = np.arange(len(features.values))
    scale = Scale.fit(features, rows, kind)
    if theirs.library_genes and not scale.library_genes and kind != "normalised":
        scale = scale.normalising(features, rows)
    return (replace(scale, offset=theirs.offset) if scale.kind == theirs.kind == "counts" else scale).applied(features)


def aligned(model: SavedModel, about: dict[str, Any], test: Cohort, mode: Mode) -> tuple[Cohort, Harmonised, Alignment]:
    """A logged cohort under the model's names, and its columns on the model's scale."""
    wanted, own_scales = pd.DataFrame(about["features"]).T, about.get("own_scales", False)
    model = replace(model, transform=replace(model.transform, scale=Scale()))
    match, transform = match_features(wanted, test.features), model.transform
    if (absent := match.columns < 0).mean() > MOST_MISSING:
        raise InputError(
            f"The test cohort lacks {absent.sum()} of the model's {len(absent)} features "
            f"({some(wanted.index[absent], 4)}). "
            "Use mode=refit. Across platforms, both cohorts need symbols or Entrez ids (data.annotation)."
        )
    if own_scales and (len(test.samples) < LEAST_SAMPLES or mode == "never"):
        raise InputError(
            "The model learnt from several cohorts, each on its own scale, so it must harmonise. That needs "
            f"{LEAST_SAMPLES} or more samples that were measured together."
        )
    test = test.with_features(renamed(wanted, test.features, match))
    classes = model.class_model or ClassModel(np.ones(1), transform.effects[:1], transform.deviation)
    comparable, genes = match.by == "name" and not own_scales, bool(transform.is_gene.any())
    found = harmonised(model.encoded(test), transform.continuous, classes, mode, comparable, genes)
    if not found.changed and (problem := model.off_scale(test, found.values, typical=True)):
        raise InputError(f"{problem} Use harmonise=always.")
    mix = None if found.mix is None else dict(zip(model.classes, found.mix.tolist(), strict=True))
    return test, found, Alignment(match.by, int((~absent).sum()), found.changed, mix)
