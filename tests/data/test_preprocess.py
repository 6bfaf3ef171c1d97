import numpy as np
import pytest
from imblearn.over_sampling import BorderlineSMOTE
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from helpers import cohort_of, expression, markers, plan_of, training
from staging.data.preprocess.scale import Scale
from staging.data.preprocess.transform import Preprocessor
from staging.data.samplers import BorderlineSmote
from staging.run.arms import study_arms

TRAIN, TEST = np.arange(60), np.arange(60, 90)


def fitted(cohort, **options):
    return Preprocessor(cohort, TRAIN, scaling=options.get("preprocess__scaling", "standard")).fit(
        np.arange(len(cohort.features.names))
    )


@pytest.mark.parametrize(("scaling", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_imputation_and_scaling_match_scikit_learn(scaling, scaler):
    table, samples = expression(columns=20)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    transform, x = fitted(cohort := cohort_of(table, samples), preprocess__scaling=scaling)
    filled = SimpleImputer().fit(table.iloc[TRAIN]).transform(table)
    expected = scaler().fit(filled[TRAIN]).transform(filled)
    np.testing.assert_allclose(np.vstack([x, transform.apply(cohort, TEST)]), expected, atol=1e-4)


def test_batch_and_covariates_match_a_regression_and_an_unseen_batch_is_pooled():
    table, samples = expression(columns=20)
    samples = samples.assign(batch=[*"ab" * 40, *"c" * 10], age=np.linspace(60, 90, 90))
    table = table.add((samples["batch"] == "a") + 0.02 * samples["age"], axis=0)
    transform, _ = fitted(cohort := cohort_of(table, samples, preprocess__remove=["age"]))
    design = np.column_stack([samples["batch"].map({"a": 1, "b": 0, "c": 0.5}), samples["age"]])
    residuals = table.to_numpy() - LinearRegression().fit(design[TRAIN], table.iloc[TRAIN]).predict(design)
    np.testing.assert_allclose(transform.apply(cohort, TEST), residuals[TEST] / residuals[TRAIN].std(axis=0), atol=1e-3)
    assert transform.nuisance.unseen_batch(cohort.samples).sum() == 10


def test_categories_become_indicators_of_the_training_levels():
    table = markers(90)
    table.loc[89, "town"] = "Lima"
    transform, x = fitted(cohort_of(table, modality="clinical"))
    assert [
        owner for owner, discrete in zip(transform.input_features, transform.discrete, strict=True) if discrete
    ] == [
        "sex",
        "town",
        "town",
    ]
    assert "town=Lima" not in transform.inputs
    assert np.isfinite(x).all()


def test_components_match_scikit_learn():
    table, samples = expression(columns=12)
    options = {
        "modality": "clinical",
        "groups": {"all": {"markers": ["g*"], "components": 3}},
        "modality__groups": ["all"],
    }
    cohort = study_arms(cohort_of(table.join(samples), **options), [], plan_of(**options))[0].cohort
    transform, _ = Preprocessor(cohort, TRAIN, tame=False).fit(np.arange(12))
    scaled = StandardScaler().fit(table.iloc[TRAIN]).transform(table)
    expected = PCA(3, whiten=True).fit(scaled[TRAIN]).transform(scaled[TEST]) * np.sqrt(60 / 59)
    np.testing.assert_allclose(np.abs(transform.apply(cohort, TEST)), np.abs(expected), atol=1e-3)


def test_scales_are_told_apart_and_counts_are_freed_of_depth():
    table, samples = expression()
    rng = np.random.default_rng(0)
    depth, level = rng.uniform(0.3, 3, (90, 1)), np.exp(rng.normal(4, 2, 400))
    forms = {"log": table, "intensity": 2**table * level, "counts": table * 0 + rng.poisson(depth * level)}
    for kind, values in forms.items():
        assert Scale.fit(cohort_of(values, samples).features, TRAIN).kind == kind
    _, x = fitted(cohort_of(forms["counts"], samples))
    assert x.mean(axis=1).std() < 0.3


def test_oversampling_is_imbalanced_learns():
    rows = training(classes=2)
    x, y, fallback = BorderlineSmote().resample(rows.x, rows.y, np.zeros(5, bool), 3)
    expected = BorderlineSMOTE(random_state=3).fit_resample(rows.x, rows.y)
    np.testing.assert_array_equal(x, expected[0])
    np.testing.assert_array_equal(y, expected[1])
    assert fallback == []


def test_oversampling_fills_awkward_classes_and_keeps_categories_whole():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2, 3], [40, 15, 2, 1])
    x = np.column_stack([rng.normal(size=58) + 100 * (y == 1), rng.integers(2, size=58)])
    made, labels, fallback = BorderlineSmote().resample(x, y, np.array([False, True]), 0)
    assert np.bincount(labels).tolist() == [40] * 4
    assert set(made[:, 1]) == {0, 1}
    assert {1, 3} <= set(fallback)
