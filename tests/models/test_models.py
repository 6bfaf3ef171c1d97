from dataclasses import replace

import numpy as np
import pytest
import shap
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.duration.hazard_regression import PHReg
from xgboost import XGBClassifier

import staging
from helpers import fit, training
from staging.core import storage
from staging.core.arrays import softmax, squared_distances
from staging.core.config import choices
from staging.data.datamodule import TrainingDataModule
from staging.data.training import Survival
from staging.explain.attributions import shap_values
from staging.models.base import Learner, Runtime
from staging.models.fitting import fit_classifiers
from staging.models.logistic import _best_strength, _ridge_path
from staging.models.mlp import Mlp
from staging.models.predictors import Linear
from staging.models.predictors.base import permutation_shap
from staging.models.predictors.ensemble import deep_shap
from staging.models.predictors.forest import forest_shap, tree_shap


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", [name for name in choices("model") if not Learner.named(name).learns_from_censored])
def test_every_model_learns_is_calibrated_explains_itself_and_is_stored_as_arrays(name, classes, tmp_path):
    rows, new = training(240, classes=classes), training(400, classes=classes, seed=1)
    classifier = fit(rows, name)
    probabilities = classifier.probabilities(new.x)
    assert roc_auc_score(new.y == classes - 1, probabilities[:, -1]) > 0.7
    np.testing.assert_allclose(probabilities.mean(axis=0), new.prevalence, atol=0.06)
    sizes = np.abs(shap_values(classifier, new.x[:30], rows.x[:50])).mean(axis=(0, 2))
    assert sizes.argmax() in (0, 1)
    storage.save(tmp_path / "model.npz", classifier.for_storage())
    np.testing.assert_array_equal(storage.load(tmp_path / "model.npz").probabilities(new.x), probabilities)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_arrays_predict_as_scikit_learn_does(classes):
    rows, new = training(classes=classes), training(seed=1).x
    boosting = {"learning_rate": 0.1, "max_depth": 3, "subsample": 1.0, "max_features": None, "min_samples_leaf": 1}
    for name, params, reference in [
        ("logistic", {"C": 0.5}, LogisticRegression(C=0.5)),
        ("lda", {}, LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")),
        ("gradient_boosting", boosting, GradientBoostingClassifier(random_state=0)),
    ]:
        np.testing.assert_allclose(
            fit(rows, name, params=params).probabilities(new),
            reference.fit(rows.x, rows.y).predict_proba(new),
            atol=1e-4,
        )
    tree = DecisionTreeClassifier(min_samples_leaf=1, random_state=0).fit(rows.x, rows.y)
    assert (
        fit(rows, "cart", params={"min_samples_leaf": 1}).probabilities(new).argmax(axis=1) == tree.predict(new)
    ).all()
    margin = fit(rows, "svm").predictor.output(new)[:, -1] * (2 if classes == 2 else 1)
    np.testing.assert_allclose(margin, SVC().fit(rows.x, rows.y == classes - 1).decision_function(new), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_solver_for_large_matrices_agrees_with_scikit_learns(classes, monkeypatch):
    monkeypatch.setattr("staging.models.logistic._CELLS_BEYOND_CACHE", 0)
    rows = training(60, 200, classes)
    expected = LogisticRegression(C=0.02).fit(rows.x, rows.y).predict_proba(rows.x)
    np.testing.assert_allclose(fit(rows, "logistic", params={"C": 0.02}).probabilities(rows.x), expected, atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("count", "columns"), [(30, 4), (600, 8), (90, 60), (60, 900)])
def test_the_search_for_a_penalty_fits_and_chooses_as_scikit_learn_does(count, columns, classes):
    rows, strengths = training(count, columns, classes), [0.003, 0.1]
    known = np.arange(count) % 4 != np.arange(3)[:, None]
    for strength, fits in zip(strengths, _ridge_path(rows.x, rows.y, known, strengths, 1e-4), strict=True):
        for ours, own in zip(fits, known, strict=True):
            reference = LogisticRegression(C=strength, tol=1e-7).fit(rows.x[own], rows.y[own])
            np.testing.assert_allclose(softmax(ours.output(rows.x)), reference.predict_proba(rows.x), atol=5e-3)
    assert _best_strength(rows, {}) == _best_strength(rows, {"tol": 1e-6})


@pytest.mark.parametrize("params", [{}, {"criterion": "entropy"}])
def test_the_forest_agrees_with_scikit_learns_within_sampling_noise(params):
    rows, new = training(), training(seed=1).x
    reference = RandomForestClassifier(600, min_samples_leaf=3, random_state=0, **params).fit(rows.x, rows.y)
    ours = fit(rows, "random_forest", params={"n_estimators": 600} | params)
    assert np.abs(ours.probabilities(new) - reference.predict_proba(new)).mean() < 0.02
    np.testing.assert_allclose(ours.impurity, reference.feature_importances_, atol=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_xgboosts_trees_as_arrays_give_its_own_probabilities(classes):
    rows, learner = training(classes=classes), Learner.named("xgboost")
    new = np.vstack([rows.x, training(seed=1).x])  # its thresholds are training values, so ties matter
    reference = XGBClassifier(**learner.defaults, random_state=0, n_jobs=1).fit(rows.x, rows.y)
    ours = softmax(fit(rows, "xgboost").predictor.output(new))
    np.testing.assert_allclose(ours, reference.predict_proba(new), atol=1e-5)


def test_the_map_keeps_neighbours_together():
    rows = replace(training(400, 2), x=np.random.default_rng(0).random((400, 2)))
    codebook = fit(rows, "som", params={"side": 5}).predictor.codebook
    nearest = np.argsort(squared_distances(rows.x, codebook), axis=1)[:, :2]
    assert np.mean(np.maximum(*(np.abs(np.diff(axis)) for axis in np.divmod(nearest, 5))) == 1) > 0.98
    assert np.sqrt(squared_distances(rows.x, codebook).min(axis=1)).mean() < 0.11


def test_cox_matches_statsmodels():
    rows, rng = training(200, classes=2), np.random.default_rng(0)
    time, event = np.ceil(rng.exponential(np.exp(-rows.x[:, 0])) * 10), rng.random(200) < 0.7
    hazard = fit(replace(rows, survival=Survival(rows.x, time, event, rows.groups, 5.5)), "cox", params={"penalty": 0})
    reference = PHReg(time, rows.x.astype(float), event, ties="breslow").fit()
    np.testing.assert_allclose(hazard.predictor.weights[:, 1], reference.params, atol=1e-5)
    times, cumulative, _ = reference.baseline_cumulative_hazard[0]
    assert np.exp(hazard.predictor.bias[1]) == pytest.approx(cumulative[times == 6][0], rel=1e-4)


def test_a_search_scores_each_candidate_on_rows_that_it_was_not_fitted_on():
    # On its own training rows the narrow kernel would be perfect.
    assert fit(training(), "svm", search={"gamma": [1000.0, 0.1]}).record["search"] == {"gamma": 0.1}
    with pytest.raises(staging.InputError, match="cannot use the parameters"):
        fit(training(), "random_forest", params={"max_depth": -3})


def test_a_network_does_not_depend_on_the_splits_trained_beside_it():
    splits = [training(120, 5), training(122, 9, seed=1), training(400, 3, seed=2)]
    learner = Mlp(dropout=0.1, max_epochs=10)
    for rows, together in zip(splits, fit_classifiers(learner, list(map(TrainingDataModule, splits))), strict=True):
        alone = fit_classifiers(learner, [TrainingDataModule(rows)])[0]
        np.testing.assert_allclose(together.probabilities(rows.x), alone.probabilities(rows.x), atol=1e-3)
        assert together.record["epochs"] == alone.record["epochs"]


def test_the_network_can_learn_an_interaction():
    x = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    classifier = staging.EnsembleClassifier().fit(x[:400], y[:400])
    assert roc_auc_score(y[400:], classifier.predict_proba(x[400:])[:, 1]) > 0.9


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.device_count(), reason="no CUDA device")
def test_the_gpu_agrees_with_the_cpu():
    rows = training(400)
    on_gpu, on_cpu = (
        fit_classifiers(Mlp(), [TrainingDataModule(rows)], Runtime(device))[0].probabilities(rows.x)
        for device in ("gpu", "cpu")
    )
    assert np.abs(on_gpu - on_cpu).mean() < 0.05


@pytest.mark.parametrize("hidden", [(16,), (8, 6, 5)])
def test_batched_shap_equals_shaps_deep_explainer(hidden):
    rows = training()
    network = fit(rows, "mlp", hidden=hidden, members=3, weight_decay=1e-4).predictor
    x, background = rows.x[:7], rows.x[-50:]
    expected = (x - background.mean(axis=0))[:, :, None] * network.skip.mean(axis=0)
    for member in range(3):
        layers = []
        for weight, bias in zip(network.weights, network.biases, strict=True):
            layers += [linear := torch.nn.Linear(*weight.shape[1:]), torch.nn.ReLU()]
            linear.load_state_dict({"weight": torch.tensor(weight[member].T), "bias": torch.tensor(bias[member, 0])})
        explainer = shap.DeepExplainer(torch.nn.Sequential(*layers[:-1]), torch.tensor(background))
        expected = expected + explainer.shap_values(torch.tensor(x)) / 3
    np.testing.assert_allclose(deep_shap(network, x, background), expected, atol=1e-4)


def test_sampled_shap_approaches_the_exact_values():
    rows = training()
    forest = fit(rows, "random_forest", params={"n_estimators": 20}).predictor
    exact = tree_shap(forest, rows.x[:10], rows.x[-50:])
    sampled = permutation_shap(forest, rows.x[:10], np.repeat(rows.x[-50:], 10, axis=0), 0)
    np.testing.assert_allclose(sampled, exact, atol=0.01)


def test_values_that_do_not_add_up_are_an_error(monkeypatch):
    rows = training()
    classifier = fit(rows, "lda")
    monkeypatch.setattr(Linear, "output", lambda self, x: (x @ self.weights) ** 2)
    with pytest.raises(RuntimeError, match="miss the model's output"):
        shap_values(classifier, rows.x[:5], rows.x)


@parametrize_with_checks([staging.SFBS(), staging.PanelSelector(), staging.EnsembleClassifier(max_epochs=10)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_a_scikit_learn_pipeline(genes):
    table, samples = genes
    pipeline = make_pipeline(StandardScaler(), staging.PanelSelector(max_features=10), staging.EnsembleClassifier())
    assert pipeline.fit(table[:60], samples["label"][:60]).score(table[60:], samples["label"][60:]) > 0.7
    assert (pipeline[:-1].get_feature_names_out() < "g0010").sum() >= 7


def test_dealing_the_background_among_a_forests_trees_adds_less_error_than_another_background():
    rows = training(300)
    forest, x = fit(rows, "random_forest").predictor, rows.x[:40]
    exact, other = (tree_shap(forest, x, background) for background in (rows.x[100:150], rows.x[150:200]))
    dealt = forest_shap(forest, x, rows.x[100:150])
    assert 0 < np.std(dealt - exact) < np.std(other - exact) / 2
    np.testing.assert_allclose(dealt.sum(axis=1), exact.sum(axis=1), atol=1e-5)


def test_an_inner_fold_of_a_cox_model_keeps_the_censored_and_drops_the_people_held_out():
    rows = training(20)
    survival = Survival(np.zeros((30, 5)), np.arange(30.0), np.ones(30, bool), np.arange(30), 3)
    assert replace(rows, survival=survival).rows(np.arange(15)).survival.groups.tolist() == [*range(15), *range(20, 30)]
