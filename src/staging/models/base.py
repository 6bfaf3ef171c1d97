"""The interface of a model."""

from __future__ import annotations  # so that signatures can be read without the slow imports that they name

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from staging.core import config
from staging.core.arrays import Array
from staging.core.components import Component
from staging.core.errors import InputError
from staging.core.settings import Explain
from staging.data.cohort import Cohort
from staging.data.preprocess.transform import Transform
from staging.data.training import Training
from staging.models.predictors import Classifier, Predictor

if TYPE_CHECKING:
    from staging.data.datamodule import TrainingDataModule


@dataclass(frozen=True)
class Fitted:
    """A predictor before calibration, with whatever else its fit found.

    Attributes
    ----------
    impurity
        Each input's Gini importance.
    unseen
        The logits, classes and weights of some training rows, from fits that left them out.
    record
        What the fit chose or fell back on.
    out_of_bag
        Gives every training row's logits from the parts that left it out. They set cutoffs, but not the scale.
    """

    predictor: Predictor
    impurity: Array | None = None
    unseen: tuple[Array, Array, Array] | None = None
    record: dict[str, Any] = field(default_factory=dict)
    out_of_bag: Callable[[], Array] | None = None


def _no_logger(split: str) -> None:
    return None


@dataclass(frozen=True)
class Runtime:
    """Where a fit runs (`cpu` or `cuda`), and how to get a Lightning logger for a split by its name."""

    device: str = "cpu"
    logger: Callable[[str], Any] = field(default=_no_logger)


@dataclass(frozen=True)
class FinalModel:
    """The model fitted on everyone, with the held-out probabilities of each row and the results of `Learner.refit`."""

    cohort: Cohort
    transform: Transform
    classifier: Classifier
    held_out: pd.DataFrame
    refits: Sequence[Any]


class Learner(Component):
    """A kind of model. Its fields are its `model.` options.

    Attributes
    ----------
    grid
        What `model.search=true` tries.
    always_logs
        Whether it writes logs even if no `logger` is set.
    learns_from_censored
        Whether it uses times to an event, and so has allowed for censoring itself.
    needs_calibration
        Whether its outputs are no guide to its confidence, so that inner folds must set the scale.
    """

    group: ClassVar[str] = "model"
    grid: ClassVar[dict[str, list[Any]]] = {}
    always_logs: ClassVar[bool] = False
    learns_from_censored: ClassVar[bool] = False
    needs_calibration: ClassVar[bool] = False

    search: bool | dict[str, list[Any]] = False
    oversample: bool = False

    def fit(self, datamodules: Sequence[TrainingDataModule], runtime: Runtime) -> list[Fitted]:
        """One fit for each DataModule."""
        raise NotImplementedError

    def describe(self, sampler: str) -> str:
        """The model and how it was trained, to follow "The classifier was" in the methods paragraph."""
        return f"{type(self).__name__}{f', with classes balanced by {sampler}' * self.oversample}"

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        """A copy for one point of a search, or for `compare.params`."""
        return config.validated(type(self), self.as_mapping() | parameters, self.group)

    def splits_together(self, device: str) -> int:
        """How many splits one call of `fit` should get."""
        return 1

    def step_size(self, inputs: int, classes: int) -> int:
        """The multiplications in one training step, by which a GPU is judged to pay; zero if it cannot use one."""
        return 0

    def refits(self, explain: Explain) -> int:
        """How many times `refit` is called, on the workers, once the final model is known."""
        return 0

    def refit(self, training: Training, record: dict[str, Any], number: int) -> Any:
        """Repeat part of the final fit, whose `record` is given, on a bootstrap sample."""
        raise NotImplementedError

    def tables(self, final: FinalModel) -> tuple[dict[str, pd.DataFrame], list[str]]:
        """Tables of its own for the run folder, by name, and any notes for the report."""
        return {}, []

    @classmethod
    def adapt(cls, target: Any, options: dict[str, Any]) -> Any:
        if hasattr(target, "get_params"):
            from staging.models.scikit_learn import ScikitLearn

            return ScikitLearn.wrapping(target, options)
        from staging.models.torch_module import TorchModule

        return TorchModule.wrapping(target, options)


class RowsLearner(Learner):
    """A model that is fitted on all of a split's training rows at once, with `params` over its `defaults`."""

    title: ClassVar[str] = ""
    defaults: ClassVar[dict[str, Any]] = {}

    params: dict[str, Any] = {}

    def fit_rows(self, training: Training, **params: Any) -> Predictor | Fitted:
        """Fit one split."""
        raise NotImplementedError

    def fit(self, datamodules: Sequence[TrainingDataModule], runtime: Runtime) -> list[Fitted]:
        from sklearn.exceptions import ConvergenceWarning

        trainings = [module.oversampled() if self.oversample else module.training() for module in datamodules]
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fits = [self.fit_rows(training, **self.defaults | self.params) for training in trainings]
        except (TypeError, ValueError) as error:
            if not self.params or isinstance(error, InputError):
                raise
            raise InputError(f"The model cannot use the parameters {self.params}: {error}") from None
        return [fit if isinstance(fit, Fitted) else Fitted(fit) for fit in fits]

    def describe(self, sampler: str) -> str:
        params = ", ".join(f"{name}={value}" for name, value in self.params.items())
        balanced = f", fitted after balancing the classes with {sampler}" * self.oversample
        return f"{self.title or type(self).__name__}{f' ({params})' if params else ''}{balanced}"

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        return self.replace(params=self.params | parameters)
