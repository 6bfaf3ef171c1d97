"""Held-out accuracy against peers, on the same splits and the same preprocessing."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import networkx
import numpy as np
import pandas as pd
from joblib import Memory

import staging
from benchmarks.classifiers import PEERS, neural, peer_probabilities
from benchmarks.harness import Bench, arm_of, held_out, show, simulated, timed
from benchmarks.labelled_sets import TWELVE, UNTUNED_SEED, labelled_arms
from staging.core.arrays import Array
from staging.data.splits import Split
from staging.evaluation.curves import calibration_line
from staging.evaluation.intervals import interval_text
from staging.evaluation.metrics import macro_auc
from staging.models.bayesian_network.structure import Data, learn_structure
from staging.models.fitting import fit_classifiers
from staging.run.arms import Arm
from staging.run.stages import SplitState, datamodule
from staging.run.workers import Job, Workers

_OURS = {"default": [], "model=blend": ["model=blend"]}
_ABLATIONS = {
    "without XGBoost": ["selection.rankers=[ridge]"],
    "without Borderline-SMOTE": ["model.oversample=false"],
    "without the MLP": ["model=linear"],
}


def _auc(arm: Arm, split: Split, probabilities: Array) -> float:
    return float(macro_auc(arm.cohort.y[split.test], probabilities, np.ones((1, len(split.test))))[0])


def _probabilities(arm: Arm, method: str, split: Split, kept: Memory) -> Array:
    if method in PEERS:
        return peer_probabilities(method, arm, split, kept)
    return held_out(arm, split).probabilities


def _on_the_twelve(bench: Bench, ours: dict[str, list[str]], peers: Sequence[str]) -> None:
    if not bench.data:
        print("This section needs --data.")
        return
    rows = []
    for name in TWELVE:
        common = (bench.data / name, f"seed={UNTUNED_SEED}", f"resplits={bench.resplits}")
        studies = {method: labelled_arms(*common, *words) for method, words in ours.items()}
        first = next(iter(studies.values()))
        arms = {method: found[0].variant(method, "variant") for method, found in studies.items()}
        arms |= {peer: next(arm for arm in first if arm.name == "ridge") for peer in peers}
        with Workers(list(arms.values())) as workers:
            for at, (method, arm) in enumerate(arms.items()):
                found = dict(
                    workers.run([Job(_probabilities, at, (method, split, bench.kept)) for split in arm.splits])
                )
                by_split = [found[number] for number in range(len(arm.splits))]
                last = np.concatenate([arm.cohort.y[split.test] for split in arm.splits]) == len(arm.cohort.classes) - 1
                slope = calibration_line(last, np.concatenate(by_split)[:, -1], np.ones(len(last)))["slope"]
                auc = np.mean([_auc(arm, *pair) for pair in zip(arm.splits, by_split, strict=True)])
                rows.append({"set": name, "method": method, "auc": auc, "slope": slope})
    for value in ("auc", "slope"):
        table = pd.DataFrame(rows).pivot_table(value, "set", "method", sort=False)
        show(pd.concat([table, table.mean().to_frame("mean").T]).reset_index(names=value))


def accuracy(bench: Bench) -> None:
    """Macro AUC and calibration slope of ours and of the peers, on the twelve public sets."""
    _on_the_twelve(bench, _OURS, ["ridge", *PEERS])


def ablations(bench: Bench) -> None:
    """The same for the default without each of its parts."""
    _on_the_twelve(bench, _ABLATIONS, [])


def _sets(bench: Bench, resplits: int) -> dict[str, list[str]]:
    sets = {"simulated": simulated(), **bench.public_sets()}
    return {name: [*words, f"resplits={resplits}"] for name, words in sets.items() if name != "gse97760"}


def _on_one_panel(arm: Arm, split: Split) -> dict[str, float]:
    module = datamodule(arm, SplitState(split))
    training, peer = module.training(), neural("RealMLP")
    ours, (classifier,) = timed(fit_classifiers, arm.pipeline.learner, [module])
    with warnings.catch_warnings(action="ignore"):
        theirs = timed(peer.fit, training.x, training.y)[0]
        aucs = [
            _auc(arm, split, predict(module.held_out())) for predict in (classifier.probabilities, peer.predict_proba)
        ]
    return {"ours s": ours, "RealMLP s": theirs, "our AUC": aucs[0], "RealMLP AUC": aucs[1]}


def ensemble(bench: Bench) -> None:
    """Our ensemble against RealMLP on our own panels, each on one core."""
    arms = [arm_of(*words) for words in _sets(bench, 1).values()]
    with Workers(arms) as workers:
        jobs = [Job(_on_one_panel, at, (split,)) for at, arm in enumerate(arms) for split in arm.splits]
        means = pd.DataFrame([result for _, result in workers.run(jobs)]).mean()
    show([{**means, "times faster": means["RealMLP s"] / means["ours s"]}])


def scores(bench: Bench) -> None:
    """Whole default commands on the simulated and public sets."""
    public = bench.public_sets()
    sets = {"simulated genes": simulated(), "simulated clinical": ["modality=clinical", *simulated()], **public}
    if bench.data:
        columns = ["data.subject=ID", "data.time=age", "data.event=dem", "data.event_time=agedem"]
        paquid = [
            "modality=clinical",
            "task=conversion",
            "task.horizon_years=5",
            "data=table",
            f"data.path={bench.data}/paquid/data.csv",
            *columns,
        ]
        csf = public["csf_craig_schapiro"]
        sets |= {
            "paquid": paquid,
            "paquid, Cox": [*paquid, "model=cox"],
            "csf, Bayesian network": [*csf, "selection=anova_lasso", "model=bayesian_network"],
        }
        sets["csf, groups"] = [
            *csf,
            "compare.base=[age,male,Genotype]",
            "compare.groups=[Ab_42,tau,p_tau]",
            "compare.design=added",
            "model=logistic",
            "selection=none",
        ]
    rows = []
    for name, words in sets.items():
        run = staging.open_run((done := bench.command("train", *words)).out)
        others = {
            arm["name"]: arm["auc"]["mean"]
            for arm in run.record["arms"]
            if arm["role"] != "cell" and arm["name"] != "constant"
        }
        rows.append(
            {
                "set": name,
                "macro AUC": interval_text(run.metrics["auc"]["macro"]),
                "s": done.seconds,
                **others,
                "concordance": run.metrics.get("concordance", {}).get("mean"),
            }
        )
        for table in ("comparison/grid", "comparison/paired_tests") if name == "csf, groups" else ():
            show(run.table(table))
    show(rows)


def _ecoli(path: Any, seed: int) -> tuple[pd.DataFrame, list[list[str]]]:
    model, rng, values = json.loads(path.read_text()), np.random.default_rng(seed), dict[str, Array]()
    for node in networkx.topological_sort(networkx.DiGraph(model["arcs"])):
        weights, noise = (
            model["cpds"][node]["coefficients"],
            rng.normal(0, model["cpds"][node]["variance"][0] ** 0.5, 1000),
        )
        values[node] = noise + sum(weight[0] * values.get(name, 1) for name, weight in weights.items())
    return pd.DataFrame(values)[model["nodes"]], model["arcs"]


def _skeleton_f1(found: Any, truth: Any) -> float:
    found, truth = set(map(frozenset, found)), set(map(frozenset, truth))
    return 2 * len(found & truth) / (len(found) + len(truth))


def _our_arcs(table: pd.DataFrame) -> list[tuple[str, str]]:
    states = [0 if table[name].dtype == float else table[name].nunique() for name in table]
    values = np.column_stack(
        [pd.factorize(table[name])[0] if count else table[name] for name, count in zip(table, states, strict=True)]
    )
    return [
        (table.columns[parent], child)
        for child, parents in zip(table, learn_structure(Data(values, states)), strict=True)
        for parent in parents
    ]


def network(bench: Bench) -> None:
    """Skeleton recovery and time, against pgmpy's hill climbing."""
    if not bench.data:
        print("This section needs --data.")
        return
    folder, rows = bench.data / "networks", []
    cases = {
        name: (pd.read_csv(folder / f"{name}.csv.gz"), pd.read_csv(folder / f"{name}.arcs.csv").to_numpy())
        for name in ("gaussian.test", "clgaussian.test")
    }
    for name, (table, truth) in (cases | {"ecoli70": _ecoli(folder / "ecoli70.json", 0)}).items():
        ours, arcs = timed(_our_arcs, table)
        with warnings.catch_warnings(action="ignore"):
            from pgmpy.estimators import HillClimbSearch

            theirs, graph = timed(
                HillClimbSearch(table).estimate, "bic-cg" if name.startswith("cl") else "bic-g", show_progress=False
            )
        rows.append(
            {
                "network": name,
                "F1": _skeleton_f1(arcs, truth),
                "pgmpy F1": _skeleton_f1(graph.edges, truth),
                "s": ours,
                "pgmpy s": theirs,
                "times faster": theirs / ours,
            }
        )
    show(rows)
    others = [
        _skeleton_f1(_our_arcs(table), truth)
        for table, truth in (_ecoli(folder / "ecoli70.json", seed) for seed in range(20))
    ]
    show(
        [
            {
                "ecoli70 over 20 samples, mean F1": np.mean(others),
                "lowest": min(others),
                "at 0.85 or more": sum(f1 >= 0.85 for f1 in others),
            }
        ]
    )
