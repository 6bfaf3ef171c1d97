"""What every model, selector and sampler must do. The built-in ones are found from their config files."""

import imblearn.over_sampling
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import SGDClassifier

import staging
from helpers import auc, expression, fitted_state, probabilities
from staging.core.config import choices
from staging.report.page import write_report

CASES = {
    **{f"{group}={name}": {group: name} for group in ("model", "selection", "sampler") for name in choices(group)},
    "a torch module": {"model": torch.nn.Linear, "model__learning_rate": 0.05, "model__max_epochs": 10},
    "a scikit-learn classifier": {"model": SGDClassifier(loss="modified_huber")},
    "a scikit-learn selector": {"selection": SelectKBest(k=5)},
    "an imbalanced-learn sampler": {"sampler": imblearn.over_sampling.RandomOverSampler(), "model": "lda"},
}
del CASES["selection=xgboost_sfbs"], CASES["sampler=borderline_smote"]  # model=mlp has them
REQUIRED = {"selection=fixed": {"selection__features": ["g0000", "g0005", "g0020"], "panel_curves": False}}


def study(seed):
    """Genes that foretell an event, with gaps, batches and a few people lost to follow-up."""
    table, samples = expression(96, 40, shift=2, seed=seed, classes=("no", "no", "yes"))
    ill = (samples["label"] == "yes").to_numpy()
    table.iloc[:, :10] = expression(96, 40, shift=0, seed=seed)[0].iloc[:, :10] + 0.5 * ill[:, None]
    table.iloc[::7, ::9] = np.nan
    time = np.where(ill | (np.arange(96) % 16 == 0), np.linspace(0.5, 2.5, 96), 5)
    return table, pd.DataFrame({"event": ill * 1, "time": time, "batch": np.resize(list("aabb"), 96)}, table.index)


@pytest.mark.parametrize("case", CASES)
def test_the_whole_study_and_no_leak(case, train):
    options = {"task": "conversion", "data": {"event": "event", "event_time": "time"}, "resplits": 1}
    options |= {"explain": {"network_bootstraps": 2, "lime_per_class": 1}, **CASES[case], **REQUIRED.get(case, {})}
    table, samples = study(0)
    run = train(table, samples, **options)

    assert auc(run) > 0.8
    assert (run.table("explain/features")["feature"][:3] < "g0010").sum() >= 2
    assert "g0001" in (run.path / "genes" / "ad_risk.txt").read_text()
    page = write_report(run).read_text()
    assert "The classifier was" in page and "figure-lime" in page and "figure-shap_summary" in page
    new, known = study(1)
    scored = staging.predict(run.path / "model", new)
    assert scored.groupby(known["event"].to_numpy())["p_converter"].mean().diff().iloc[1] > 0.2

    held = table.index.isin(run.predictions["sample_id"])
    table.loc[held] = 2 ** table.loc[held].iloc[::-1].to_numpy()
    samples.loc[held, "batch"] = np.resize(list("zy"), held.sum())
    altered = train(table, samples, **options)
    assert fitted_state(altered) == fitted_state(run)
    assert not np.allclose(probabilities(altered), probabilities(run))
