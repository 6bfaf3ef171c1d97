"""Which of a run's listed genes replicate in another cohort."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from staging.core.storage import write_csv
from staging.data.cohort import Cohort
from staging.data.cohort.labels import MIN_PEOPLE
from staging.data.cohort.matching import match_features
from staging.genes.association import Association
from staging.genes.lists import BROAD_SHIFT, CATEGORIES
from staging.genes.meta import REPLICATION_P
from staging.run.folder import Run
from staging.study.outputs import Entries


def write_replication(folder: Path, trained: Run, test: Cohort) -> Entries:
    """A probe replicates if the logged `test` cohort has its direction at a one-sided p of 0.05.

    The share expected by chance is that among all of the cohort's probes, given a random direction. It exceeds 5% where
    many of them differ.
    """
    ranked, sizes = trained.optional_table("genes/ranked"), test.samples["label"].iloc[test.one_row_each].value_counts()
    classes = [name for name in test.classes if sizes.get(name, 0) >= MIN_PEOPLE]
    if ranked.empty or len(classes) < 2 or not test.features.gene_count:
        return {}
    listed = ranked[ranked["category"].isin([*CATEGORIES, BROAD_SHIFT])].set_index("feature")
    if listed.empty:
        return {}
    test = replace(test.at(np.flatnonzero(test.samples["label"].isin(classes))), classes=classes)
    columns = match_features(listed[["symbol", "entrez"]].fillna("").assign(gene=True), test.features).columns
    association, shifted = Association(test, "normalised"), (listed["category"] == BROAD_SHIFT).to_numpy()
    allowed, plain = (
        next(iter(tests.values())) for tests in (association.tests, association.differential.tests(allow=False))
    )
    effect, p = (
        np.where(shifted, plain[name].reindex(columns), allowed[name].reindex(columns)) for name in ("effect", "p")
    )
    direction = np.sign(listed["effect"].mask(shifted, listed.get("log2_fold_change_with_shift")).to_numpy(float))
    p = np.where(direction * effect > 0, p / 2, 1 - p / 2)
    table = listed[["symbol", "category", "effect"]].assign(effect_here=effect, p=p, replicates=p <= REPLICATION_P)
    write_csv(folder / "genes" / "replication.csv", table.reset_index(), digits=5)
    summary = {}
    for name, own, tests in (("listed", ~shifted, allowed), (BROAD_SHIFT, shifted, plain)):
        if (tested := own & ~np.isnan(p)).any():
            chance = max(float((tests["p"].dropna() <= 2 * REPLICATION_P).mean()) / 2, REPLICATION_P)
            summary[name] = {
                "tested": int(tested.sum()),
                "replicate": int(table["replicates"][tested].sum()),
                "chance": chance,
            }
    return {"replication": summary}
