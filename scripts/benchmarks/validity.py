"""Error rates on simulated cohorts, whose truth is known."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kstest

import staging
from benchmarks.harness import Bench, arm_of, show, simulated
from staging.cohort import Cohort, Features, Origin
from staging.cohort.labels import STAGES
from staging.cohort.symbols import annotate
from staging.evaluation.intervals import interval_text
from staging.evaluation.metrics import MACRO_AUC
from staging.explain.association import Association
from staging.explain.genes import UNSUPPORTED, categorise
from staging.outputs.scores import permutation_test
from staging.run.arms import Arm, study_arms
from staging.run.evaluated import Evaluated
from staging.run.results import Unit
from staging.run.stages import fit_and_score
from staging.run.workers import Job, Workers
from staging.settings import Simulation
from staging.sources.simulated.download import simulate


def _listed(_: Any, signal: Any, seed: int) -> dict[str, Any]:
    _, draws, expression = simulate(Simulation(signal=signal), seed)
    probes = expression.probes.set_index("ProbeSet")
    known = {
        "age": draws["AGE"] + draws["years"],
        "sex": draws["PTGENDER"],
        "batch": expression.plate.astype(str),
        "rin": expression.rin,
    }
    samples = draws[["PTID", "label"]].rename(columns={"PTID": "subject_id"}).assign(**known)
    cohort = Cohort(Features(expression.values.T, annotate(probes)), samples, Origin("simulated"), STAGES, ordered=True)
    category = categorise(cohort.features.table.join(Association(cohort).statistics()))["category"]
    listed, shift = category != UNSUPPORTED, probes["shift"] * np.where(category == "suppressor", -1, 1)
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
    """The association step at full size: 20 cohorts with planted genes, 100 of noise, and 100 with a plate effect."""
    jobs = [
        Job(_listed, 0, (signal, seed))
        for signal, count in (("genes", 20), ("none", 100), ("plate", 100))
        for seed in range(count)
    ]
    with Workers([None]) as workers:
        show(pd.DataFrame([result for _, result in workers.run(jobs)]).groupby("signal").sum().reset_index())


def _evaluated(arm: Arm) -> Evaluated:
    return Evaluated(arm, [fit_and_score(arm, [Unit(split)], None)[0] for split in arm.splits])


def _noise_arm(seed: int, *words: str) -> Arm:
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(60, 320))).add_prefix("g")
    return arm_of(f"seed={seed}", *words, table=table.assign(label=np.resize(["CN", "CN", "AD"], 60)))


def _interval(_: Any, seed: int) -> dict[str, float]:
    return _evaluated(_noise_arm(seed)).scores.estimate(MACRO_AUC)


def _p_value(_: Any, seed: int) -> float:
    main = _noise_arm(seed, "resplits=1", "permutations=19")
    shuffled = [arm for arm in study_arms(main.cohort, main.splits, main.settings) if arm.role == "permutation"]
    return float(permutation_test(_evaluated(replace(main, role="permutation")), list(map(_evaluated, shuffled)))["p"])


def noise(bench: Bench) -> None:
    """The default pipeline on 30 cohorts of pure noise, 60 by 320: interval coverage and permutation p values."""
    with Workers([None]) as workers:
        intervals = pd.DataFrame(
            [result for _, result in workers.run([Job(_interval, 0, (seed,)) for seed in range(30)])]
        )
        p = np.array([result for _, result in workers.run([Job(_p_value, 0, (seed,)) for seed in range(30)])])
    run = staging.open_run(bench.command("train", *simulated(signal="none"), "leakage_demo=true", "resplits=10").out)
    leaky = next(arm for arm in run.record["arms"] if arm["role"] == "leaky")
    show(
        [{"full-size noise, honest": interval_text(run.metrics["auc"]["macro"]), "leaky": interval_text(leaky["auc"])}]
    )
    covered = int(((intervals["low"] <= 0.5) & (intervals["high"] >= 0.5)).sum())
    # The p values lie on a grid of twentieths, so each is spread over its step before the test.
    uniformity = kstest(p - np.random.default_rng(0).uniform(0, 0.05, len(p)), "uniform").pvalue
    show(
        [
            {
                "mean AUC": intervals["mean"].mean(),
                "intervals covering 0.5": covered,
                "mean p": p.mean(),
                "p at 0.05": int((p <= 0.05).sum()),
                "uniformity p": uniformity,
            }
        ]
    )
