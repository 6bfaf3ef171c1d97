"""A self-organising map."""

from typing import Any, ClassVar

import numpy as np

from staging.core.arrays import one_hot, squared_distances
from staging.data.training import Training
from staging.models.base import RowsLearner
from staging.models.predictors import Map


class Som(RowsLearner):
    """Kohonen's batch algorithm on a square grid, started along the two leading principal axes."""

    title: ClassVar[str] = "a self-organising map"
    defaults: ClassVar[dict[str, Any]] = {"side": None, "epochs": 20}
    grid: ClassVar[dict[str, list[Any]]] = {"side": [3, 5, 7]}

    def fit_rows(self, training: Training, side: int | None, epochs: int) -> Map:  # type: ignore[override]
        x = training.x.astype(float)
        side = side or int(np.clip(round(len(x) ** 0.25 * 1.2), 2, 12))
        grid = np.indices((side, side)).reshape(2, -1).T.astype(float)
        between = squared_distances(grid, grid)
        _, singular, axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        plane = (singular[:2, None] * axes[:2]) / np.sqrt(len(x))
        codebook = x.mean(axis=0) + (2 * grid / (side - 1) - 1)[:, : len(plane)] @ plane
        for radius in np.geomspace(side / 2, 0.7, epochs):
            pull = np.exp(-between / (2 * radius**2))[:, squared_distances(x, codebook).argmin(axis=1)] + 1e-12
            codebook = pull @ x / pull.sum(axis=1, keepdims=True)
        counts = pull @ one_hot(training.y, training.classes) + np.bincount(training.y) / len(x)
        return Map(codebook, counts / counts.sum(axis=1, keepdims=True))
