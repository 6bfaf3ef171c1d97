"""Held-out accuracy against peers, on the same splits and the same preprocessing."""

import json
import warnings
from dataclasses import replace
from typing import Any

import networkx
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import staging
from benchmarks.harness import Bench, arm_of, plan_of, show, simulated, timed
from staging.core.arrays import Array
from staging.core.calibration import fit_temperature
from staging.data.preprocess.transform import Preprocessor
from staging.data.splits import Split
from staging.evaluation.intervals import interval_text
from staging.evaluation.metrics import macro_auc
from staging.models.base import Runtime
from staging.models.bayesian_network.structure import Data, learn_structure
from staging.models.fitting import fit_classifiers
from staging.run.arms import Arm, study_arms
from staging.run.stages import SplitState, datamodule, fit_and_score
from staging.run.workers import Job, Workers

_OURS = {
    "staging": [],
    "without XGBoost": ["selection.rankers=[ridge]"],
    "without ridge ranking": ["selection.rankers=[xgboost]"],
    "without SFBS": ["selection.shortlist=100", "selection.min_features=100"],
    "with a fixed penalty and size": ["selection.penalty=3"],
    "without Borderline-SMOTE": ["model.oversample=false"],
    "logistic for the MLP": ["model=logistic"],
    "the paper's recipe": ["experiment=paper"],
}
_SIMULATED_RESPLITS = 4


def _neural(name: str) -> Any:
    import pytabkit

    kind = pytabkit.RealMLP_TD_Classifier if name == "RealMLP" else pytabkit.TabM_D_Classifier
    return kind(device="cpu", n_threads=1, random_state=0, verbosity=0)


def _peers(features: int) -> dict[str, Any]:
    top = SelectKBest(k=min(100, features))
    tuned = LogisticRegressionCV(Cs=np.logspace(-4, 1, 6), cv=3, scoring="neg_log_loss", max_iter=300)
    return {
        "elastic net, all features": LogisticRegression(
            solver="saga", l1_ratio=0.5, C=0.3, tol=5e-3, max_iter=100, random_state=0
        ),
        "random forest, all features": RandomForestClassifier(500, random_state=0),
        # Its defaults take minutes for each fit on a whole array.
        "XGBoost, all features": XGBClassifier(
            max_depth=3, max_bin=16, colsample_bytree=0.3, learning_rate=0.1, n_jobs=1
        ),
        "logistic, top 100": make_pipeline(top, tuned),
        **{f"{name}, top 100": make_pipeline(top, _neural(name)) for name in ("RealMLP", "TabM")},
    }


def _auc(arm: Arm, split: Split, probabilities: Array) -> float:
    return float(macro_auc(arm.cohort.y[split.test], probabilities, np.ones((1, len(split.test))))[0])


def _one_split(arm: Arm, words: list[str], split: Split) -> dict[str, float]:
    arms = {name: replace(arm, pipeline=plan_of(*words, *more).pipeline) for name, more in _OURS.items()}
    arms["ridge, all features"] = next(
        one for one in study_arms(arm.cohort, [], plan_of(*words)) if one.name == "ridge"
    )
    found = {
        name: scored.probabilities
        for name, one in arms.items()
        if (scored := fit_and_score(one, [SplitState(split)], Runtime())[0].scored)
    }
    transform, x = Preprocessor(arm.cohort, split.train).fit(np.arange(len(arm.cohort.features.names)))
    with warnings.catch_warnings(action="ignore"):
        for name, peer in _peers(x.shape[1]).items():
            found[name] = peer.fit(np.ascontiguousarray(x), arm.cohort.y[split.train]).predict_proba(
                transform.apply(arm.cohort, split.test)
            )
    slope = fit_temperature(np.log(found["staging"] + 1e-12), arm.cohort.y[split.test], np.ones(len(split.test)))
    return {name: _auc(arm, split, probabilities) for name, probabilities in found.items()} | {
        "our calibration slope": slope
    }


def _sets(bench: Bench, resplits: int) -> dict[str, list[str]]:
    public = {
        name: [*words, f"resplits={resplits}"] for name, words in bench.public_sets().items() if name != "gse97760"
    }
    return {"simulated": [*simulated(), f"resplits={min(resplits, _SIMULATED_RESPLITS)}"], **public}


def accuracy(bench: Bench) -> None:
    """Macro AUC of ours, its ablations and the peers, on every set with 50 or more samples."""
    sets = _sets(bench, bench.resplits)
    arms = [arm_of(*words) for words in sets.values()]
    jobs = [Job(_one_split, at, (words, split)) for at, words in enumerate(sets.values()) for split in arms[at].splits]
    with Workers(arms) as workers:
        found = pd.DataFrame([{"set": list(sets)[jobs[at].position], **result} for at, result in workers.run(jobs)])
    by_set = found.groupby("set")
    table = (
        by_set.mean().assign(**{"our calibration slope": by_set["our calibration slope"].median()}).loc[list(sets)].T
    )
    show(
        table.assign(mean=table.mean(axis=1), public=table.drop(columns="simulated").mean(axis=1)).reset_index(
            names="method"
        )
    )


def _on_one_panel(arm: Arm, split: Split) -> dict[str, float]:
    module = datamodule(arm, SplitState(split))
    training, peer = module.training(), _neural("RealMLP")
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
