"""Several simulated cohorts with their own platforms, offsets and mixes of cases, and two real pairs."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score

import staging
from benchmarks.harness import Bench, arms_of, held_out, on_all_cores, show
from staging.core.arrays import Array
from staging.genes.association import Association
from staging.genes.meta import meta_analysis, own_effects, testable_cohorts
from staging.run.arms import Arm

_SHARES, _STUDIES, _FACTORS = {"A": 0.1, "B": 0.5, "C": 0.9}, 10, 5
# How many genes are shifted in every cohort and by how many SDs, and by how many SDs 30 are in one cohort alone.
_CASES = {"no signal": (0, 0, 0), "one cohort alone": (0, 0, 1), "weak": (60, 0.35, 1), "strong": (12, 0.85, 1)}
_NULL_STUDIES = 100


def _tables(
    seed: int, case: tuple[int, float, float], rows: int, genes: int, platforms: bool
) -> dict[str, pd.DataFrame]:
    """Genes share five factors. The same seed gives the same people with and without platforms."""
    rng, tables, (count, shift, own) = np.random.default_rng(seed), {}, case
    loadings, effects = rng.normal(0, 0.25, (_FACTORS, genes)), shift * rng.choice([-1, 1], count)
    for at, (name, share) in enumerate(_SHARES.items()):
        ill = np.arange(rows) < share * rows
        values = rng.normal(size=(rows, _FACTORS)) @ loadings + 0.83 * rng.normal(size=(rows, genes))
        values[:, :count] += np.outer(ill, effects)
        values[:, 100 + 30 * at :][:, :30] += own * ill[:, None]
        gains, offsets = np.exp(rng.normal(0, 0.25, genes) + rng.normal(0, 0.3)), rng.normal(0, 2, genes)
        table = pd.DataFrame(8 + 0.3 * (values * gains + offsets if platforms else values)).add_prefix("g")
        ids = pd.Index([f"{name}{row:04d}" for row in range(rows)], name="sample_id")
        tables[name] = table.assign(label=np.where(ill, "AD", "CN")).set_axis(ids)
    return tables


def combat(values: Array, batch: Array) -> Array:
    """Parametric ComBat with no covariate (Johnson et al. 2007), on all cohorts at once, as it is usually run."""
    members = [batch == name for name in np.unique(batch)]
    spread = np.sqrt(sum(values[own].var(axis=0) * own.mean() for own in members))
    z = (values - values.mean(axis=0)) / spread
    for own in members:
        part, count = z[own], own.sum()
        means, variances = part.mean(axis=0), part.var(axis=0, ddof=1)
        shape = 2 + variances.mean() ** 2 / variances.var(ddof=1)
        rate, prior, shift, scale = variances.mean() * (shape - 1), means.var(ddof=1), means, variances
        for _ in range(20):
            shift = (prior * count * means + scale * means.mean()) / (prior * count + scale)
            scale = (((part - shift) ** 2).sum(axis=0) / 2 + rate) / (count / 2 + shape - 1)
        z[own] = (part - shift) / np.sqrt(scale)
    return z


def _one_study(seed: int, case: tuple[int, float, float]) -> dict[str, float]:
    tables = _tables(seed, case, 300, 2000, platforms=True)
    arm, labels = arms_of("data=table", table=tables)[0], pd.concat(tables.values())
    same = pd.concat(_tables(seed, case, 300, 2000, platforms=False).values()).assign(site=labels.index.str[0])
    plain = arms_of("data=table", "split.scheme=leave_site_out", table=same)[0]
    corrected, y = combat(labels.drop(columns="label").to_numpy(), arm.cohort.units), arm.cohort.y
    rows = []
    for split, untouched in zip(arm.splits, plain.splits, strict=True):
        ours, oracle = held_out(arm, split), held_out(plain, replace(untouched, harmonise="never"))
        ridge = LogisticRegressionCV(
            Cs=np.logspace(-4, 0, 5), cv=3, scoring="roc_auc", l1_ratios=(0,), use_legacy_attributes=False
        )
        theirs, truth = (
            ridge.fit(corrected[split.train], y[split.train]).decision_function(corrected[split.test]),
            y[split.test],
        )
        gaps = [(ours.predicted - oracle.predicted)[truth == code].mean() for code in (0, 1)]
        row = {"AUC": roc_auc_score(truth, ours.probabilities[:, 1]), "ComBat and ridge": roc_auc_score(truth, theirs)}
        row |= {
            "sensitivity gap": abs(gaps[1]),
            "specificity gap": abs(gaps[0]),
            "gaps over 0.05": np.mean(np.abs(gaps) > 0.05),
        }
        rows.append(row | {"mix estimated": any(mix is not None for mix in ours.mixes.values())})
    return pd.DataFrame(rows).mean().to_dict() | _genes(arm, case[0])


def _genes(arm: Arm, count: int) -> dict[str, float]:
    cohort = arm.cohort.in_log_units()
    parts = testable_cohorts(cohort, "site")
    meta = meta_analysis(
        {name: own_effects(cohort, rows, "normalised") for name, rows in parts.items()}, cohort.features.genes
    )
    listed = meta.query("q <= 0.05 and survives_leaving_one_out").index
    true = [f"g{at}" for at in range(count)]
    tests = (Association(cohort.at(rows), "normalised").statistics() for rows in parts.values())
    alone = [(found.loc[true, "q"] <= 0.05).sum() for found in tests]
    false = float((~listed.isin(true)).sum())
    return {
        "true genes": listed.isin(true).sum(),
        "best one cohort": max(alone),
        "false genes": false,
        "false share": false / max(len(listed), 1),
    }


def _lists_a_gene(seed: int, case: tuple[int, float, float]) -> bool:
    return _genes(arms_of("data=table", table=_tables(seed, case, 300, 2000, platforms=True))[0], 0)["false genes"] > 0


def cohort_nulls(bench: Bench) -> None:
    """How often a study of several cohorts lists a gene where none replicates."""
    for name, case in ((name, case) for name, case in _CASES.items() if not case[0]):
        listed = on_all_cores(partial(_lists_a_gene, case=case), range(_NULL_STUDIES))
        show([{"case": name, "studies": _NULL_STUDIES, "with a list": sum(listed)}])


def cohorts(bench: Bench) -> None:
    """Scores and genes against ComBat with ridge, against the same people with no offsets, and on real pairs."""
    rows = []
    for name, case in _CASES.items():
        found = on_all_cores(partial(_one_study, case=case), range(_STUDIES))
        rows.append({"case": name, **pd.DataFrame(found).mean()})
    show(rows)
    for name in ("hatzis", "lenz") if bench.data else ():
        files = (f"data.path={bench.data}/{name}/X.csv.gz", f"data.samples={bench.data}/{name}/samples.csv")
        run = staging.open_run(bench.command("train", *files, "data.cohort=batch").out)
        show(run.table("cohorts"))
        print(name, run.metrics["auc"]["macro"], run.record["genes"]["lists"], "\n")


def cohort_speed(bench: Bench) -> None:
    """The whole command on three CSV files of 400 by 40,000."""
    folder = bench.scratch()
    for name, table in _tables(0, _CASES["weak"], 400, 40_000, platforms=True).items():
        table.round(3).to_csv(folder / f"{name}.csv")
    done = bench.weighed("train", f"data.cohorts=[{','.join(f'{folder}/{name}.csv' for name in _SHARES)}]")
    show([{"s": done.seconds, "GB": done.gigabytes, **staging.open_run(done.out).record["seconds"]}])
