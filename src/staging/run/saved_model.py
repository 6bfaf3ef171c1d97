"""The final model: a folder that can be moved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import staging.models.bayesian_network.network  # noqa: F401  (so that its classes can be loaded)
from staging.core import storage
from staging.core.arrays import Array
from staging.core.errors import InputError, some
from staging.core.targets import require_trust
from staging.data.cohort import Cohort
from staging.data.preprocess.harmonise import ClassModel
from staging.data.preprocess.scale import Scale
from staging.data.preprocess.transform import Transform
from staging.models.predictors import Classifier

MOST_MISSING = 0.2
_MOST_SDS_AWAY = 3.0
_MOST_SDS_FOR_A_MARKER = 10.0


@storage.storable
@dataclass(frozen=True)
class SavedModel:
    """A transform and a classifier, with no participant's row unless the predictor `stores_rows`.

    Attributes
    ----------
    background
        The mean training input, from which contributions are measured.
    categories
        The known values of each text feature.
    class_model
        What harmonising needs in order to estimate another cohort's mix of classes.
    """

    transform: Transform
    classifier: Classifier
    classes: list[str]
    background: Array
    categories: dict[str, list[str]]
    class_model: ClassModel | None = None

    def save(self, folder: Path, about: dict[str, Any]) -> None:
        """Write the arrays, and a readable description."""
        storage.save(folder / "model.npz", self)
        description = {
            "format_version": storage.FORMAT_VERSION,
            "classes": self.classes,
            "stores_participant_rows": self.classifier.predictor.stores_rows,
            "needs_trust": self.classifier.predictor.needs,
            **about,
        }
        storage.write_json(folder / "model.json", description)

    @staticmethod
    def load(path: str | Path) -> tuple[SavedModel, dict[str, Any]]:
        """Read a model and its description from a model folder, or from the run that holds one."""
        path = Path(path).expanduser()
        folder = next((place for place in (path / "model", path) if (place / "model.json").is_file()), None)
        if folder is None:
            raise InputError(f"{path} holds no model. Name a finished run's folder, or its model folder.")
        storage.check_format(about := storage.read_json(folder / "model.json"), folder)
        model = storage.load(folder / "model.npz")
        require_trust(model.classifier.predictor.needs)
        return model, about

    @property
    def features(self) -> list[str]:
        """The features that it reads."""
        return list(dict.fromkeys(self.transform.features))

    @property
    def relied_on(self) -> Array:
        """Which encoded columns can change a prediction."""
        connected = self.classifier.predictor.used_inputs
        used = self.transform.keep(np.array(connected)) if connected else self.transform
        return np.isin(self.transform.features, used.features)

    def encoded(self, cohort: Cohort) -> Array:
        """New samples' columns on the training scale. Too many absent features are an error."""
        absent = [name for name in self.features if name not in cohort.features.table.index]
        allowed = 1 - 1e-9 if self.classifier.predictor.takes_missing else MOST_MISSING
        if len(absent) > allowed * len(self.features):
            raise InputError(
                f"The data lacks {len(absent)} of the model's {len(self.features)} features: {some(absent)}. "
                "Features are matched by name. For another platform, use 'staging validate'."
            )
        library = self.transform.scale.library_genes
        if library and (cohort.features.positions(library) < 0).mean() > MOST_MISSING:
            raise InputError("The model normalises each sample, and needs all genes to find its level or library size.")
        if absent:
            cohort.origin.notes.append(f"Treated as missing, because the data lacks them: {some(absent)}.")
        return self.transform.encoded(cohort.features, np.arange(len(cohort.samples)))

    def off_scale(self, cohort: Cohort, encoded: Array, typical: bool = False) -> str | None:
        """Why the values cannot be on the training scale, if they cannot. With `typical`, outlying samples pass."""
        transform, genes = self.transform, self.transform.is_gene
        distance = np.abs(encoded - transform.effects[0]) / transform.deviation
        if transform.taming is not None:  # a log would hide much of a change of units
            logged = ~np.isnan(transform.taming[2])
            ratios, variance = (
                np.exp(encoded[:, logged] - transform.effects[0, logged]),
                transform.deviation[logged] ** 2,
            )
            distance[:, logged] = np.maximum(
                distance[:, logged], (ratios - 1) / np.sqrt(np.exp(variance) * np.expm1(variance))
            )
        if genes.any():
            seen = Scale.fit(cohort.features, np.arange(len(encoded))).kind
            far = pd.DataFrame(distance[:, genes]).median(axis=1).to_numpy() > _MOST_SDS_AWAY
            # Scaling to a library size would disguise logged values.
            far |= transform.scale.kind == "counts" and seen == "log"
            if far.mean() > (0.5 if typical else 0):
                kinds = f" They look like {seen} values, and the model's were {transform.scale.kind}."
                problem = f"The expression of {some(cohort.samples.index[far], 3)} is on another scale."
                return problem if seen == transform.scale.kind else problem + kinds
        # One sample can be extreme; the typical one of many cannot.
        limit = _MOST_SDS_FOR_A_MARKER if len(encoded) < 10 else _MOST_SDS_AWAY + 1
        far = (pd.DataFrame(distance).median().to_numpy() > limit) & ~genes & transform.numeric
        if not far.any():
            return None
        return f"{some(np.array(transform.features)[far])} is on another scale than in training. Check its units."

    def inputs(self, cohort: Cohort, encoded: Array) -> tuple[Array, Array]:
        """What the classifier takes, and the same with any gaps filled."""
        design = self.transform.nuisance.design(cohort.samples)
        given = self.transform.finish(encoded, design, self.classifier.predictor.takes_missing)
        return given, self.transform.finish(encoded, design)
