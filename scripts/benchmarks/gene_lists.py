"""Gene lists against limma, voom and sva, on real matrices with planted genes. The peers need R."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, on_all_cores, show, timed
from benchmarks.planted import BACKGROUNDS, NULL_CASES, Planted, null_case, on_background, thinned_counts
from staging.data.cohort import Cohort, Features, Origin
from staging.data.cohort.symbols import annotate
from staging.genes.association import Association
from staging.genes.lists import MOST_Q

_SEEDS, _NULL_SEEDS = 20, 100


def ours(planted: Planted) -> pd.DataFrame:
    """Every probe's statistics, from the values as given."""
    probes, ids = (pd.RangeIndex(size).astype(str).astype(object) for size in planted.values.shape[::-1])
    features = Features(np.asfortranarray(planted.values, np.float32), annotate(pd.DataFrame(index="g" + probes)))
    samples = pd.DataFrame({"label": np.array(["CN", "AD"])[planted.y], "subject_id": ids}, ids)
    return Association(Cohort(features, samples, Origin("planted"), ("CN", "AD"), ordered=True)).statistics()


def peers(cohorts: list[Planted], *methods: str) -> dict[str, list[pd.DataFrame]]:
    """Each method's `t`, `q` and `seconds` on each cohort."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number, planted in enumerate(cohorts):
            planted.values.astype(np.float32).tofile(folder / f"{number}.f32")
            np.savetxt(folder / f"{number}.y", planted.y, "%d")
        subprocess.run(["Rscript", Path(__file__).with_name("peers.R"), folder, *methods], check=True)
        return {name: [pd.read_csv(folder / f"{at}.{name}.csv") for at in range(len(cohorts))] for name in methods}


def true_and_false(cohorts: list[Planted], results: list[pd.DataFrame]) -> str:
    """The mean number of true genes listed, and the mean false share. A wrong direction is false."""
    counts = []
    for planted, found in zip(cohorts, results, strict=True):
        listed = found["q"].to_numpy() <= MOST_Q
        true = (listed & (np.sign(found["t"].to_numpy()) == planted.truth)).sum()
        counts.append((true, (listed.sum() - true) / max(listed.sum(), 1)))
    return "{:.1f}, {:.3f}".format(*np.mean(counts, axis=0))


def power(bench: Bench) -> None:
    """True genes and false shares, with random labels and with labels that lean on a hidden factor."""
    if not (data := bench.data):
        return
    for leaning in (False, True):
        cohorts = [on_background(data, name, seed, leaning) for name in BACKGROUNDS for seed in range(_SEEDS)]
        results = {"ours": on_all_cores(ours, cohorts), **bench.kept.cache(peers)(cohorts, "limma", "sva")}
        parts = {name: slice(at * _SEEDS, (at + 1) * _SEEDS) for at, name in enumerate(BACKGROUNDS)}
        show(
            {"leaning labels" if leaning else "random labels": name}
            | {method: true_and_false(cohorts[part], found[part]) for method, found in results.items()}
            for name, part in (parts | {"all": slice(None)}).items()
        )
    cohorts = [thinned_counts(data, seed) for seed in range(_SEEDS)]
    results = {"ours": on_all_cores(ours, cohorts), **bench.kept.cache(peers)(cohorts, "voom")}
    show([{"counts": "platelets"} | {method: true_and_false(cohorts, found) for method, found in results.items()}])


def nulls(bench: Bench) -> None:
    """How many cohorts with no true gene get empty lists."""
    cases: dict[str, Callable[[int], Planted]] = {name: partial(null_case, name) for name in NULL_CASES}
    if data := bench.data:
        for name in BACKGROUNDS:
            cases[name] = partial(on_background, data, name, planted=0)
            cases[f"{name}, leaning labels"] = partial(on_background, data, name, leaning=True, planted=0)
        cases["platelets"] = partial(thinned_counts, data, planted=0)
        cases["platelets, cases thinned to half"] = partial(thinned_counts, data, planted=0, depth=0.5)

    def empty(make: Callable[[int], Planted]) -> int:
        return sum(ours(make(seed))["q"].min() > MOST_Q for seed in range(_NULL_SEEDS))

    show({"case": list(cases), f"empty of {_NULL_SEEDS}": on_all_cores(empty, cases.values())})


def list_speed(bench: Bench) -> None:
    """The whole association step at 744 by 49,386, with ten hidden factors."""
    rng = np.random.default_rng(0)
    values = rng.normal(7, 1, (744, 49_386)) + rng.normal(size=(744, 10)) @ rng.normal(0, 0.3, (10, 49_386))
    planted = Planted(values, np.arange(744) % 2, np.zeros(49_386))
    seconds = {name: found[0]["seconds"][0] for name, found in peers([planted], "limma", "sva").items()}
    show([{"ours": timed(ours, planted)[0], **seconds}])
