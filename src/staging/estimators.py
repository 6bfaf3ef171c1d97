"""The selectors and the classifier as scikit-learn estimators. They expect scaled, complete features."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import staging.nn.ensemble  # noqa: F401  (so that torch is loaded before its threads are limited)
from staging.core.arrays import Array
from staging.data.datamodule import TrainingDataModule
from staging.data.preprocess.transform import MOST_DISCRETE_VALUES
from staging.data.training import Training
from staging.models.fitting import fit_classifiers
from staging.models.mlp import Mlp
from staging.run.workers import single_threaded
from staging.selection.base import Candidates, Selection, Selector
from staging.selection.none import KeepAll
from staging.selection.sfbs import Sfbs
from staging.selection.xgboost_sfbs import XgboostSfbs

_DEFAULT, _MLP = XgboostSfbs(), Mlp()


class _Supervised(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _panel(self, X: Any, y: Any, groups: Any, selector: Selector) -> tuple[Array, Array, Array, Selection, float]:
        """Validate, and select. Return the rows, the class codes, the people, the panel and its penalty."""
        x, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("At least two classes are needed, and y has 1 class.")
        people = np.arange(len(x)) if groups is None else np.unique(groups, return_inverse=True)[1]
        fold = selector.inner_folds(codes, people, self._seed)
        with single_threaded():
            found, inner, _ = selector.choose(Candidates(x - x.mean(axis=0), codes, fold, self._seed))
        return x, codes, people, found, inner.penalty

    @property
    def _options(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name != "random_state"}

    @property
    def _seed(self) -> int:
        return int(self.random_state or 0)


class _Selector(SelectorMixin, _Supervised):
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose features from these rows alone. Rows with one value of `groups` stay in one inner fold."""
        self.panel_ = self._panel(X, y, groups, self._selector())[3]
        return self

    def _selector(self) -> Selector:
        raise NotImplementedError

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.panel_.columns)


class PanelSelector(_Selector):
    """The gene pipeline's selection (screen, XGBoost and ridge ranking, SFBS), or ANOVA and lasso.

    The parameters are the `selection` options of the same names.

    Attributes
    ----------
    panel_
        The chosen `columns`, most useful first, with XGBoost's `gain` and the SFBS `curve`.
    """

    def __init__(
        self,
        *,
        method: str = "xgboost_sfbs",
        screen: int | None = _DEFAULT.screen,
        shortlist: int = _DEFAULT.shortlist,
        max_features: int | None = _DEFAULT.max_features,
        random_state: int | None = 0,
    ) -> None:
        self.method, self.screen, self.shortlist, self.max_features = method, screen, shortlist, max_features
        self.random_state = random_state

    def _selector(self) -> Selector:
        return Selector.named(self.method, **self._options)


class SFBS(_Selector):
    """Sequential floating backward selection in closed form, on a ridge or least-squares criterion.

    The parameters are the `selection` options of the same names. Of more than 2,000 features, it starts from
    the 2,000 with the highest F statistic.
    """

    def __init__(
        self,
        *,
        criterion: str = _DEFAULT.criterion,
        penalty: float | str = _DEFAULT.penalty,
        folds: int = _DEFAULT.folds,
        min_features: int = _DEFAULT.min_features,
        max_features: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.criterion, self.penalty, self.folds = criterion, penalty, folds
        self.min_features, self.max_features, self.random_state = min_features, max_features, random_state

    def _selector(self) -> Selector:
        return Sfbs(shortlist=2000, **self._options)


class EnsembleClassifier(ClassifierMixin, _Supervised):
    """The ensemble of small networks, with Borderline-SMOTE, early stopping and calibration inside `fit`.

    The parameters are the `model` options of the same names. As scikit-learn requires, `predict` is the argmax of
    `predict_proba`. After a selector in a pipeline, probabilities are overconfident; `staging.train` corrects that.

    Attributes
    ----------
    classifier_
        The fitted networks as arrays.
    """

    def __init__(
        self,
        *,
        members: int = _MLP.members,
        hidden: tuple[int, ...] = _MLP.hidden,
        weight_decay: float | str = _MLP.weight_decay,
        max_epochs: int = _MLP.max_epochs,
        oversample: bool = _MLP.oversample,
        random_state: int | None = 0,
    ) -> None:
        self.members, self.hidden, self.weight_decay = members, hidden, weight_decay
        self.max_epochs, self.oversample, self.random_state = max_epochs, oversample, random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on these rows. Rows with one value of `groups` are never on both sides of early stopping."""
        x, codes, people, _, penalty = self._panel(X, y, groups, KeepAll())
        discrete = [len(np.unique(column)) <= MOST_DISCRETE_VALUES for column in x.T]
        categories = np.where(discrete, np.arange(x.shape[1]), -1)
        training = Training(x, codes, people, np.ones(len(x)), categories, self._seed, penalty)
        with single_threaded():
            self.classifier_ = fit_classifiers(Mlp(**self._options), [TrainingDataModule(training)])[0]
        return self

    def predict_proba(self, X: Any) -> Array:
        """Probabilities calibrated to the training prevalence."""
        check_is_fitted(self)
        return self.classifier_.probabilities(validate_data(self, X, reset=False, dtype=np.float64))

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
