"""Any scikit-learn classifier, stored with skops."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from staging.core import config
from staging.core.arrays import Array
from staging.core.components import estimator_with, seeded
from staging.core.errors import InputError
from staging.core.storage import Attachment, storable
from staging.core.targets import name_of, require_trust
from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Predictor, per_class


class ScikitLearn(RowsLearner):
    """A fresh copy of the estimator is fitted in each split, and calibrated on inner folds."""

    needs_calibration: ClassVar[bool] = True

    estimator: Any

    @classmethod
    def wrapping(cls, target: Any, options: dict[str, Any]) -> Self:
        """From a class or an instance. Options that are not ours are its parameters."""
        own = {name: options[name] for name in ("search", "oversample") if name in options}
        parameters = {name: value for name, value in options.items() if name not in (*own, "params")}
        estimator = estimator_with(target, parameters | options.get("params", {}), cls.group)
        if not (hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")):
            raise InputError(f"{name_of(estimator)} is no classifier with predict_proba or decision_function.")
        if own.get("search") is True:
            raise InputError("model.search needs the values to try, as in model.search.C=[0.1,1,10].")
        return config.validated(cls, own | {"estimator": estimator}, cls.group)

    def fit_rows(self, training: Training, **params: Any) -> Predictor:
        return _Estimator(seeded(self.estimator, training.seed).fit(training.x, training.y))

    def describe(self, sampler: str) -> str:
        named = " ".join(repr(self.estimator).split())
        named = named if len(named) < 200 else type(self.estimator).__name__
        return f"{super().describe(sampler).replace(type(self).__name__, named)} and calibrated on inner folds"

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        return self.replace(estimator=estimator_with(self.estimator, parameters, self.group))


class _Estimator(Predictor):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.units = "log-odds" if hasattr(estimator, "decision_function") else "probability"

    def output(self, x: Array) -> Array:
        if self.units == "probability":
            return self.estimator.predict_proba(x).astype(float)
        return per_class(self.estimator.decision_function(x).reshape(len(x), -1).astype(float))

    def for_storage(self) -> Predictor:
        import skops.io

        try:
            content = skops.io.dumps(self.estimator)
        except Exception as error:  # skops has its own errors, and passes on those of the estimator
            raise InputError(f"{name_of(self.estimator)} cannot be stored without pickle: {error}") from None
        return StoredEstimator(Attachment(".skops", content), skops.io.get_untrusted_types(data=content), self.units)


@storable
@dataclass(frozen=True)
class StoredEstimator(Predictor):
    """An estimator that is loaded when first used, and only if the `types` that skops does not know are trusted."""

    stores_rows: ClassVar[bool] = True  # as far as anyone can tell

    archive: Attachment
    types: list[str]
    units: str

    def output(self, x: Array) -> Array:
        return self._loaded.output(x)

    @property
    def needs(self) -> list[str]:
        return self.types

    @cached_property
    def _loaded(self) -> _Estimator:
        import skops.io

        # The archive says what it needs, whatever the description beside it claims.
        require_trust(types := skops.io.get_untrusted_types(data=self.archive.content))
        return _Estimator(skops.io.loads(self.archive.content, trusted=types))
