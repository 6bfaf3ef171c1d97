"""Other people's classifiers, each tuned within the training rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost
from joblib import Memory
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import ElasticNetCV
from sklearn.pipeline import make_pipeline

from staging.core.arrays import Array, generator, one_hot, softmax
from staging.data.preprocess.transform import Preprocessor
from staging.data.splits import Split, fold_indices, group_folds
from staging.run.arms import Arm

type Folds = list[tuple[Array, Array]]


def neural(name: str) -> Any:
    """RealMLP or TabM, with its authors' tuned defaults."""
    import pytabkit

    kind = pytabkit.RealMLP_TD_Classifier if name == "RealMLP" else pytabkit.TabM_D_Classifier
    return kind(device="cpu", n_threads=1, random_state=0, verbosity=0)


def _elastic_net(x: Array, y: Array, folds: Folds, new: Array) -> Array:
    """On indicators of the classes: scikit-learn's logistic solver takes minutes to tune on a whole array."""
    targets = one_hot(y, y.max() + 1).T
    search = ElasticNetCV(l1_ratio=[0.1, 0.5], alphas=12, eps=0.02, cv=folds, tol=1e-3)
    scores = [search.fit(x, target).predict(new) for target in (targets[1:] if len(targets) == 2 else targets)]
    return softmax(4 * np.column_stack([1 - scores[0], scores[0]] if len(scores) == 1 else scores))


def _forest(x: Array, y: Array, folds: Folds, new: Array) -> Array:
    return RandomForestClassifier(500, random_state=0).fit(x, y).predict_proba(new)


def _xgboost(x: Array, y: Array, folds: Folds, new: Array) -> Array:
    classes = int(y.max()) + 1
    objective = (
        {"objective": "multi:softprob", "num_class": classes} if classes > 2 else {"objective": "binary:logistic"}
    )
    fixed = objective | {"eta": 0.1, "subsample": 0.8, "colsample_bytree": 0.3, "max_bin": 16, "nthread": 1}
    rows, tried = xgboost.DMatrix(x, y, nthread=1), []
    for depth in (1, 3):
        history: Any = xgboost.cv(fixed | {"max_depth": depth}, rows, 300, folds=folds, early_stopping_rounds=15)
        losses = history.iloc[:, 2]
        tried.append((losses.min(), depth, max(len(losses), 20)))
    _, depth, rounds = min(tried)
    found = xgboost.train(fixed | {"max_depth": depth}, rows, rounds).predict(xgboost.DMatrix(new, nthread=1))
    return found if classes > 2 else np.column_stack([1 - found, found])


def _real_mlp(x: Array, y: Array, folds: Folds, new: Array) -> Array:
    return make_pipeline(SelectKBest(k=min(100, x.shape[1])), neural("RealMLP")).fit(x, y).predict_proba(new)


PEERS: dict[str, Callable[[Array, Array, Folds, Array], Array]] = {
    "elastic net": _elastic_net,
    "random forest": _forest,
    "tuned XGBoost": _xgboost,
    "RealMLP, top 100": _real_mlp,
}


def peer_probabilities(name: str, arm: Arm, split: Split, kept: Memory) -> Array:
    """A peer's held-out probabilities, after our preprocessing."""
    cohort, y = arm.cohort, arm.cohort.y[split.train]
    transform, x = Preprocessor(cohort, split.train).fit(np.arange(len(cohort.features.names)))
    folds = fold_indices(group_folds(y, cohort.groups[split.train], 3, generator(0, "peers")))
    with warnings.catch_warnings(action="ignore"):
        return kept.cache(PEERS[name])(np.ascontiguousarray(x), y, folds, transform.apply(cohort, split.test))
