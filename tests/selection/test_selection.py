import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import false_discovery_control, rankdata
from sklearn.feature_selection import RFE, f_classif
from sklearn.linear_model import LassoCV, LinearRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from statsmodels.regression.linear_model import GLS
from xgboost import XGBClassifier

from helpers import training
from staging.core.arrays import top
from staging.core.statistics import q_values, ranks
from staging.data.splits import fold_indices
from staging.selection.base import Candidates, Selector
from staging.selection.distil import Distillation
from staging.selection.floating import closed_form_sfbs, mlxtend_sfbs, quadratic_sfbs
from staging.selection.ranking import Trees, class_targets, f_statistics, ridge_elimination, xgboost_gain
from staging.selection.ridge_blend import mixed_model_statistics

MSE = "neg_mean_squared_error"


def chosen(x, y, method="xgboost_sfbs", score=None, **options):
    return Selector.named(method, **options).choose(Candidates(x, y, np.arange(len(y)) % 5, 0, score=score))[0]


@settings(max_examples=8)
@given(count=st.integers(2, 10), penalty=st.sampled_from([0, 3, 200]), seed=st.integers(0, 999))
def test_sfbs_chooses_mlxtends_subset_at_every_size(count, penalty, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(47) % 3
    x = (rng.normal(size=(47, count)) + 0.4 * y[:, None]) @ rng.normal(size=(count, count))
    targets, folds = (class_targets(y) if penalty else y[:, None].astype(float), fold_indices(np.arange(47) % 4))
    ours = closed_form_sfbs(x, targets, folds, penalty)
    theirs = mlxtend_sfbs(x, targets, folds, Ridge(penalty) if penalty else LinearRegression(), MSE)
    np.testing.assert_array_equal(ours.subsets, theirs.subsets)
    np.testing.assert_allclose(ours.scores, theirs.scores, rtol=1e-3)


def test_sfbs_floats_as_mlxtend_does():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 16)) @ rng.normal(size=(16, 16))
    y, folds = rng.normal(size=(60, 1)), fold_indices(np.arange(60) % 3)
    ours = closed_form_sfbs(x, y, folds)
    assert (ours.subsets[:-1] & ~ours.subsets[1:]).any(), "no feature came back, so this case tests nothing"
    np.testing.assert_array_equal(ours.subsets, mlxtend_sfbs(x, y, folds, LinearRegression(), MSE).subsets)


@pytest.mark.parametrize(("rows", "count"), [(40, 120), (300, 150)])
def test_sfbs_does_not_drift_with_copies_constants_or_too_few_rows(rows, count):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(rows, count)), rng.normal(size=(rows, 1))
    x[:, 1], x[:, 2] = x[:, 0], 5
    folds = fold_indices(np.arange(rows) % 5)
    path = closed_form_sfbs(x, y, folds)
    for size in (1, 5, 20):
        expected = cross_val_score(LinearRegression(), x[:, path.subsets[size - 1]], y, cv=folds, scoring=MSE).mean()
        assert path.scores[size - 1] == pytest.approx(expected, rel=1e-4)


def test_f_statistics_match_scikit_learn_with_each_fold_left_out():
    rows, fold = training(), np.arange(120) % 4
    expected = [f_classif(rows.x[fold != number], rows.y[fold != number])[0] for number in range(-1, 4)]
    np.testing.assert_allclose(f_statistics(rows.x, rows.y, fold), expected, rtol=1e-3, atol=1e-4)


def test_ridge_elimination_matches_scikit_learn():
    rows = training(40, 64, classes=2)
    targets = class_targets(rows.y)
    expected = RFE(Ridge(40.0), n_features_to_select=32, step=32).fit(rows.x, targets[:, 1]).get_support(indices=True)
    assert sorted(ridge_elimination(rows.x, targets, 1.0, 32)) == list(expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "sfbs"},
        {"method": "anova_lasso"},
        {"screen": None, "rankers": ["xgboost"], "criterion": "least_squares", "trees": {"column_share": 1}},
        {"shortlist": 5, "estimator": "sklearn.naive_bayes.GaussianNB", "scoring": "neg_log_loss"},
    ],
)
def test_every_method_finds_the_signal_within_its_limit(options):
    rows = training(150, 350)
    panel = chosen(rows.x, rows.y, max_features=20, **options)
    assert {0, 1} <= set(panel.columns)
    assert len(set(panel.columns)) == len(panel.columns) <= 20


def test_a_shortlist_is_not_padded_with_zero_gain():
    rows = training(60, 350)
    panel = chosen(rows.x, rows.y, rankers=["xgboost"], trees={"rounds": 2})
    assert panel.survivors["shortlist"] == (panel.gain > 0).sum() < 300


def test_anova_then_lasso_matches_scikit_learn():
    rows, fold = training(200, 40), np.arange(200) % 5
    x = rows.x + 0.3 * rows.y[:, None] * (np.arange(40) < 12)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    score = 3 * x[:, 2] - 2 * x[:, 5] + np.random.default_rng(1).normal(size=200)
    panel = chosen(x, rows.y, "anova_lasso", score)
    differing = np.flatnonzero(f_classif(x, rows.y)[1] <= 0.05)
    lasso = LassoCV(eps=0.02, alphas=30, cv=fold_indices(fold)).fit(x[:, differing], score)
    assert sorted(panel.columns) == list(differing[lasso.coef_ != 0])
    assert panel.survivors == {"ANOVA": len(differing), "lasso": len(panel.columns)}


@pytest.mark.parametrize("classes", [2, 3])
def test_boosting_through_blocks_of_columns_is_xgboosts_own_boosting(classes, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.resize(range(classes), 150)
    x = rng.normal(size=(150, 60)) + y[:, None] * (np.arange(60) % 20 == 0)
    trees = Trees(rounds=9, column_share=1 / 3)
    whole = xgboost_gain(x, y, trees, 0)
    monkeypatch.setattr("staging.selection.ranking._COLUMNS_A_BLOCK", 20)
    assert set(np.argsort(-whole)[:3]) == set(np.argsort(-xgboost_gain(x, y, trees, 0))[:3]) == {0, 20, 40}
    x = x.round().clip(-1, 2)  # so few values that any binning keeps them all
    # Where every block is a copy of one column, it cannot matter which a round is given.
    stock = XGBClassifier(n_estimators=9, max_depth=2, max_bin=16, learning_rate=0.2, n_jobs=1).fit(x[:, :1], y)
    gains = stock.get_booster().trees_to_dataframe().query("Feature != 'Leaf'")
    by_block = gains.groupby(gains["Tree"] // (classes if classes > 2 else 1) % 3)["Gain"].sum()
    found = xgboost_gain(np.tile(x[:, :1], 60), y, trees, 0)
    np.testing.assert_allclose(np.sort(found)[-3:], np.sort(by_block / by_block.sum()), rtol=1e-3)


@settings(max_examples=6)
@given(count=st.integers(2, 12), seed=st.integers(0, 999))
def test_sfbs_on_a_covariance_chooses_mlxtends_subsets(count, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(40, count)) @ rng.normal(size=(count, count)), rng.normal(size=(40, 2))
    x, y, everyone = x - x.mean(axis=0), y - y.mean(axis=0), np.arange(40)
    [ours] = quadratic_sfbs(x.T[None] @ x / 40, x.T[None] @ y / 40, np.ones(1, int))
    theirs = mlxtend_sfbs(x, y, [(everyone, everyone)], LinearRegression(), MSE)
    np.testing.assert_array_equal(ours.subsets, theirs.subsets)
    np.testing.assert_allclose(ours.scores, 2 * theirs.scores + y.var(axis=0).sum(), atol=1e-8)


def test_a_distilled_panel_is_least_squares_on_real_and_shrinking_rows():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(20, 40)), rng.normal(size=(40, 2))
    x -= x.mean(axis=0)
    columns, found = Distillation.each([(x, weights, np.arange(30))])[0].panel(7)
    rows = np.vstack([x / 20**0.5, 2**0.5 * np.eye(40)])
    np.testing.assert_allclose(found, np.linalg.lstsq(rows[:, columns], rows @ weights)[0])


@pytest.mark.parametrize("columns", [12, 60])
def test_the_mixed_model_statistic_is_that_of_generalised_least_squares(columns):
    rows = training(30, columns, classes=2)
    x, target = rows.x.astype(float), rows.y - rows.y.mean()
    covariance = x @ x.T + (x**2).sum() / 30 * np.eye(30)
    fits = [GLS(target, column, covariance).fit() for column in x.T]
    expected = [fit.tvalues[0] ** 2 * fit.scale for fit in fits]
    gram = x.T @ x if columns < 30 else x @ x.T
    np.testing.assert_allclose(
        mixed_model_statistics(x.T[None], gram[None], target[None, :, None])[0], expected, rtol=1e-6
    )


@pytest.mark.parametrize(("rows", "columns", "strong", "shift"), [(65, 500, 1, 3), (130, 2000, 1, 3), (90, 5000, 3, 2)])
def test_a_few_strong_genes_get_a_small_panel_that_scores_as_they_do(rows, columns, strong, shift):
    y = np.arange(rows + 400) % 2
    x = np.random.default_rng(0).normal(size=(len(y), columns)) + shift * y[:, None] * (np.arange(columns) < strong)
    panel, new = chosen(x[:rows], y[:rows]), x[rows:]
    assert set(range(strong)) <= set(panel.columns) and len(panel.columns) <= strong + 3
    own = roc_auc_score(y[rows:], np.diff(panel.guide.logits(new[:, panel.columns])))
    assert own > roc_auc_score(y[rows:], new[:, :strong].sum(axis=1)) - 0.015


@given(seed=st.integers(0, 999), count=st.integers(0, 70))
def test_the_top_scores_are_those_of_a_stable_sort(seed, count):
    scores = np.random.default_rng(seed).choice([np.nan, 0, 1, 2, 3.5], 60)
    np.testing.assert_array_equal(top(scores, count), np.argsort(-scores, kind="stable")[:count])


def test_q_values_and_ranks_match_scipy():
    p = np.random.default_rng(0).random(300).round(2) ** 3
    np.testing.assert_allclose(q_values(p), false_discovery_control(p))
    np.testing.assert_array_equal(ranks(p.reshape(-1, 3)), rankdata(p.reshape(-1, 3), axis=0))
