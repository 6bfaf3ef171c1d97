"""A ridge-penalised Cox model that kept censored people."""

from typing import Any, ClassVar, Literal

import numpy as np

from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Hazard


class Cox(RowsLearner):
    """Ridge-penalised proportional hazards by Newton's method, with Breslow's ties and baseline hazard."""

    title: ClassVar[str] = "a ridge-penalised Cox model that kept censored people"
    defaults: ClassVar[dict[str, Any]] = {"penalty": "auto"}
    grid: ClassVar[dict[str, list[Any]]] = {"penalty": [1.0, 10.0, 100.0]}
    learns_from_censored: ClassVar[bool] = True

    oversample: Literal[False] = False

    def fit_rows(self, training: Training, penalty: float | str) -> Hazard:  # type: ignore[override]
        if (survival := training.survival) is None:
            raise ValueError("times to an event are needed")
        latest_first = np.argsort(-survival.time, kind="stable")
        x, time, event = (
            survival.x[latest_first].astype(float),
            survival.time[latest_first],
            survival.event[latest_first],
        )
        at_risk = np.searchsorted(-time, -time[event], side="right") - 1
        ridge = 0.1 * training.penalty * len(x) if penalty == "auto" else float(penalty)
        beta = np.zeros(x.shape[1])
        for _ in range(100):
            risk = np.exp(x @ beta)
            total = np.cumsum(risk)[at_risk]
            mean = np.cumsum(risk[:, None] * x, axis=0)[at_risk] / total[:, None]
            exposure = risk * np.cumsum(np.bincount(at_risk, 1 / total, len(x))[::-1])[::-1]
            information = (x.T * exposure) @ x - mean.T @ mean + ridge * np.eye(len(beta))
            step = np.linalg.lstsq(information, (x[event] - mean).sum(axis=0) - ridge * beta)[0]
            beta += step / max(1, np.abs(x @ step).max() / 2)
            if np.abs(step).max() < 1e-8:
                break
        baseline = (1 / total)[time[event] <= survival.horizon].sum()
        return Hazard(np.column_stack([np.zeros_like(beta), beta]), np.array([0, np.log(max(baseline, 1e-12))]))
