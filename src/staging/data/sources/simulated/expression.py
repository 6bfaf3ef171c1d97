"""Invented blood expression with a known truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from staging.core.arrays import Array, column_chunks, one_hot

# Each cell type's AD-against-CN shift, in standard deviations.
_CELL_SHIFTS = {"neutrophils": 0.35, "monocytes": 0.1, "T cells": -0.3, "B cells": -0.15, "NK cells": 0.0}
_PLATES = 9
_MODULES = 60
_STRONG = 12
_MARKERS_A_SET = 5


@dataclass(frozen=True)
class Expression:
    """Log2 values of shape (probes, samples), their annotation and truth, and the technical variables."""

    values: Array
    probes: pd.DataFrame
    plate: Array
    rin: Array
    marker_genes: dict[str, list[str]]


def simulate_expression(draws: pd.DataFrame, count: int, signal: str, rng: np.random.Generator) -> Expression:
    """Simulate `count` probes. `probes.shift` is the true AD-against-CN shift in within-class SDs.

    Each probe loads on hidden factors: a co-expression module, a cell type and, for the strong probes, a shared
    disease activity. With `signal="plate"` nothing is shifted but plates are confounded with stage.
    """
    n, stage = len(draws), draws["stage"].to_numpy()
    real = float(signal == "genes")
    plate = rng.integers(_PLATES, size=n)
    if signal == "plate":
        plate = np.where(rng.random(n) < 0.7, 3 * stage + rng.integers(3, size=n), plate)
    rin = rng.normal(7, 0.55, n).round(1)
    male = (draws["PTGENDER"] == "Male").to_numpy(float)
    age = (draws["AGE"] + draws["years"]).to_numpy()

    gene = np.cumsum(rng.random(count) < 0.41)
    genuine = count - count // 530  # the last probes are controls
    special = rng.permutation(np.unique(gene[:genuine], return_index=True)[1])
    sets = [*_CELL_SHIFTS, "female", "male"]
    markers = special[: len(sets) * _MARKERS_A_SET].reshape(len(sets), -1)
    strong = special[markers.size : markers.size + _STRONG]
    ordinary = np.setdiff1d(np.arange(genuine), special[: markers.size + _STRONG])
    weak = rng.choice(ordinary, count // 165, replace=False)

    cells = len(_CELL_SHIFTS)
    loadings = np.zeros((count, _MODULES + cells + 1), dtype=np.float32)
    loadings[ordinary, rng.integers(_MODULES, size=count)[gene[ordinary]]] = (rng.uniform(-0.7, 0.7, count))[
        gene[ordinary]
    ]
    counting = rng.choice(ordinary, count // 40, replace=False)
    loadings[counting, _MODULES + rng.integers(cells, size=len(counting))] = rng.uniform(0.3, 0.65, len(counting))
    loadings[markers[:cells], _MODULES + np.arange(cells)[:, None]] = 0.9
    planted = np.zeros(count)
    planted[strong] = rng.uniform(0.8, 1.1, _STRONG) * np.resize([1, 1, -1], _STRONG)
    planted[weak] = rng.uniform(0.1, 0.45, len(weak)) * rng.choice([-1, 1], len(weak))
    loadings[strong, -1] = 0.55 * np.sign(planted[strong])
    shift = real * (planted + loadings[:, _MODULES:-1] @ np.array(list(_CELL_SHIFTS.values())))

    sex = np.zeros(count)
    sex[markers[cells]], sex[markers[cells + 1]] = -8, 8
    ageing = rng.normal(0, 0.02, count) * (rng.random(count) < 0.03)
    effects = np.column_stack(
        [loadings, shift, real * sex, real * ageing, rng.normal(0, 0.2, count), rng.normal(0, 0.3, (count, _PLATES))]
    ).astype(np.float32)
    factors = np.column_stack(
        [rng.normal(size=(n, loadings.shape[1])), stage / 2, male - 0.5, age - 73, rin - 7, one_hot(plate, _PLATES)]
    ).astype(np.float32)
    noise = np.sqrt(1 - (loadings**2).sum(axis=1, keepdims=True))
    level = 2.2 + 10 * rng.beta(1.1, 2.6, (count, 1))
    spread = rng.uniform(0.12, 0.4, (count, 1))
    values = np.empty((count, n), dtype=np.float32)
    for chunk in column_chunks(n, count):
        standard = effects[chunk] @ factors.T + noise[chunk] * rng.standard_normal(
            (chunk.stop - chunk.start, n), np.float32
        )
        values[chunk] = (level[chunk] + spread[chunk] * standard).round(3)

    role = np.full(count, "none", dtype=object)
    role[counting], role[markers[:cells]], role[weak], role[strong] = "cells", "cells", "weak", "strong"
    probes = _annotation(gene, ordinary, genuine, rng).assign(
        role=np.where(shift != 0, role, "none"), shift=shift.round(4)
    )
    marker_genes = {name: probes["Symbol"].iloc[found].tolist() for name, found in zip(sets, markers, strict=True)}
    return Expression(values, probes, plate + 1, rin, marker_genes)


def _annotation(gene: Array, ordinary: Array, genuine: int, rng: np.random.Generator) -> pd.DataFrame:
    count = len(gene)
    symbol = np.array([f"SIM{number + 1}" for number in gene], dtype=object)
    locus = np.array([f"LOC{900_000_001 + number}" for number in gene], dtype=object)
    blank, shared = np.array_split(rng.choice(ordinary, count // 25, replace=False), 2)
    symbol[shared] += " || " + symbol[shared] + "B"
    endings = rng.choice(["_at", "_a_at", "_s_at", "_x_at"], count)
    ids = np.array([f"{99_000_001 + at}{ending}" for at, ending in enumerate(endings)], dtype=object)
    controls = np.arange(genuine, count)
    ids[controls] = [f"AFFX-Sim-{number + 1}_at" for number in range(len(controls))]
    symbol[blank] = locus[blank] = symbol[controls] = locus[controls] = ""
    description = np.where(symbol == "", "", "[" + symbol + "] simulated gene")
    return pd.DataFrame({"ProbeSet": ids, "LocusLink": locus, "Symbol": symbol, "description": description})
