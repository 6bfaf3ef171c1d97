"""Error rates on simulated cohorts, whose truth is known."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kstest

import staging
from benchmarks.harness import Bench, arms_of, on_all_cores, show, simulated
from staging.data.cohort import Cohort, Features, Origin
from staging.data.cohort.stages import STAGES
from staging.data.cohort.symbols import annotate
from staging.data.sources.simulated import Simulation
from staging.data.sources.simulated.download import simulate
from staging.evaluation.intervals import interval_text
from staging.evaluation.metrics import MACRO_AUC
from staging.genes.association import Association
from staging.genes.lists import CATEGORIES, categorise
from staging.models.base import Runtime
from staging.report.summary import arms
from staging.run.arms import Arm
from staging.run.evaluated import Evaluated
from staging.run.stages import SplitState, fit_and_score
from staging.study.outputs.scores import permutation_test


def _listed(signal: Any, seed: int) -> dict[str, Any]:
    _, draws, expression = simulate(Simulation(signal=signal), seed)
    probes = expression.probes.set_index("ProbeSet")
    known = {
        "age": draws["AGE"] + draws["years"],
        "sex": draws["PTGENDER"],
        "batch": expression.plate.astype(str),
        "rin": expression.rin,
    }
    samples = draws[["PTID", "label"]].rename(columns={"PTID": "subject_id"}).assign(**known)
    cohort = Cohort(
        Features(expression.values.T, annotate(probes)),
        samples,
        Origin("simulated"),
        STAGES,
        ordered=True,
        technical=["batch"],
    )
    category = categorise(cohort.features.table.join(Association(cohort).statistics()))["category"]
    listed, shift = category.isin(CATEGORIES), probes["shift"] * np.where(category == "suppressor", -1, 1)
    counts = {
        "listed": listed,
        "right": listed & (shift > 0),
        "reversed": listed & (shift < 0),
        "strong": shift.abs() >= 0.8,
        "strong listed": listed & (shift >= 0.8),
    }
    return {
        "signal": signal,
        "cohorts": 1,
        "empty": int(not listed.any()),
        **{name: int(found.sum()) for name, found in counts.items()},
    }


def lists(bench: Bench) -> None:
    """The association step at full size: 20 cohorts each with planted genes, of noise, and with a plate effect."""
    found = on_all_cores(lambda case: _listed(*case), product(("genes", "none", "plate"), range(20)))
    show(pd.DataFrame(found).groupby("signal").sum().reset_index())


def _evaluated(arm: Arm) -> Evaluated:
    states = (fit_and_score(arm, [SplitState(split)], Runtime())[0] for split in arm.splits)
    return Evaluated(
        arm.name, arm.role, arm.cohort, [state.scored for state in states if state.scored], arm.pipeline.seed
    )


def _noise_arms(seed: int, *words: str, features: int = 320) -> list[Arm]:
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(60, features))).add_prefix("g")
    return arms_of(f"seed={seed}", *words, table=table.assign(label=np.resize(["CN", "CN", "AD"], 60)))


def _interval(seed: int) -> dict[str, float]:
    return _evaluated(_noise_arms(seed)[0]).scores.estimate(MACRO_AUC)


def _pooled_interval(seed: int) -> dict[str, float]:
    words = ("modality=clinical", "selection=none", "model=lda", "split.scheme=kfold", "resplits=1")
    return _evaluated(_noise_arms(seed, *words, features=10)[0]).scores.estimate(MACRO_AUC)


def _coverage(name: str, intervals: list[dict[str, float]]) -> dict[str, Any]:
    table = pd.DataFrame(intervals)
    covering = int(((table["low"] <= 0.5) & (table["high"] >= 0.5)).sum())
    return {"splits": name, "cohorts": len(table), "mean AUC": table["mean"].mean(), "covering 0.5": covering}


def _p_value(seed: int) -> float:
    main, *others = _noise_arms(seed, "resplits=1", "permutations=19")
    shuffled = [arm for arm in others if arm.role == "permutation"]
    return float(permutation_test(_evaluated(replace(main, role="permutation")), list(map(_evaluated, shuffled)))["p"])


def noise(bench: Bench) -> None:
    """Cohorts of pure noise: one at full size, and many small ones for interval coverage and permutation p values."""
    run = staging.open_run(bench.command("train", *simulated(signal="none"), "leakage_demo=true", "resplits=10").out)
    honest, leaky = run.metrics["auc"]["macro"], arms(run, "leaky")[0]["auc"]
    show([{"full-size noise, honest": interval_text(honest), "leaky": interval_text(leaky)}])
    show(
        [
            _coverage("resplits", on_all_cores(_interval, range(30))),
            _coverage("folds", on_all_cores(_pooled_interval, range(200))),
        ]
    )
    p = np.array(on_all_cores(_p_value, range(30)))
    # The p values lie on a grid of twentieths, so each is spread over its step before the test.
    uniformity = kstest(p - np.random.default_rng(0).uniform(0, 0.05, len(p)), "uniform").pvalue
    show([{"mean p": p.mean(), "p at 0.05": int((p <= 0.05).sum()), "uniformity p": uniformity}])
