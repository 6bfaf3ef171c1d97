"""Small panels and cutoffs, where the truth is planted and new people are plenty."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Bench, arm_of, show
from staging.core.arrays import Array, standardised
from staging.core.cutoffs import TWO_CUTOFFS, zones
from staging.data.splits import Split
from staging.evaluation.curves import calibration_line
from staging.models.base import Runtime
from staging.models.fitting import fit_classifiers
from staging.run.arms import Arm
from staging.run.stages import SplitState, datamodule
from staging.run.workers import Job, Workers

_COHORTS, _NEW_PEOPLE = 10, 600
# People to learn from, genes, how many of them are shifted, and by how many SDs. A name is a real matrix.
_CASES: list[tuple[int, int | str, int, float]] = [
    *((65, 500, 1, 3), (130, 2000, 1, 3), (130, 5000, 2, 2), (130, 20_000, 5, 1.5), (130, 20_000, 5, 1.2)),
    *((80, 15, 6, 0.7), (600, 20, 5, 0.8)),
    *((300, 2000, 20, 0.5), (130, 2000, 0, 0), (130, "lenz", 1, 2.5), (130, "hatzis", 3, 1.5)),
]


def _one_cohort(arm: Arm, training: int, strong: list[str]) -> dict[str, float]:
    cohort = arm.cohort
    split = Split("00", 0, np.arange(training), np.arange(training, len(cohort.y)))
    module, y = datamodule(replace(arm, splits=[split]), SplitState(split)), cohort.y[split.test]
    classifier = fit_classifiers(arm.pipeline.learner, [module], Runtime(), arm.pipeline.cutoffs)[0]
    p = classifier.probabilities(module.held_out())[:, 1]
    own = standardised(cohort.features.values[:, cohort.features.positions(strong)]).sum(axis=1)[split.test]
    zone = zones(p, *classifier.cutoffs[TWO_CUTOFFS][1])
    return {
        "AUC": roc_auc_score(y, p),
        "true genes' AUC": roc_auc_score(y, own),
        "panel": len(module.inputs),
        "slope": calibration_line(y == 1, p, np.ones(len(y)))["slope"],
        "sensitivity": (zone[y == 1] > 0).mean(),
        "specificity": (zone[y == 0] < 2).mean(),
    }


def _table(values: Array, strong: int, shift: float) -> pd.DataFrame:
    ill = np.arange(len(values)) % 2
    values[:, :strong] += shift * values[:, :strong].std(axis=0) * ill[:, None]
    table = pd.DataFrame(values, pd.Index([f"s{at:04d}" for at in range(len(ill))], name="sample_id")).add_prefix("g")
    return table.assign(label=np.array(["CN", "AD"])[ill])


def panels(bench: Bench) -> None:
    """The default against the true genes' own AUC, and what its two cutoffs deliver on new people."""
    rows = []
    for training, genes, strong, shift in _CASES:
        if isinstance(genes, str) and not bench.data:
            continue
        real = pd.read_csv(f"{bench.data}/{genes}/X.csv.gz", index_col=0).to_numpy() if isinstance(genes, str) else None
        arms = []
        for rng in map(np.random.default_rng, range(_COHORTS)):
            if real is None:
                values = rng.normal(8, 1, (training + _NEW_PEOPLE, int(genes)))
            else:
                values = rng.permutation(rng.permutation(real), axis=1)
            arms.append(arm_of("data=table", "data.scale=normalised", table=_table(values, strong, shift)))
        with Workers(arms) as workers:
            jobs = [Job(_one_cohort, at, (training, [f"g{gene}" for gene in range(strong)])) for at in range(len(arms))]
            found = pd.DataFrame([result for _, result in workers.run(jobs)])
        rows.append({"people": training, "genes": genes, "strong": strong, "shift": shift, **found.mean()})
    show(rows)
