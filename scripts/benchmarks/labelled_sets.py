"""The twelve public sets on which accuracy is measured, with their labels and nothing else."""

from pathlib import Path

import pandas as pd

from staging.core.config import from_options, parse_words
from staging.data.splits import make_splits
from staging.run.arms import Arm, study_arms
from staging.run.plan import Plan

_CSF = "csf_craig_schapiro"
TWELVE = (
    *("gravier", "hatzis", "lenz", "mdd", "autism", "platelets", "singh", "mtbls92", "gse150693", "gse33000"),
    *("tox171", _CSF),
)
# No method was chosen on the splits of this seed.
UNTUNED_SEED = 2027


def labelled_arms(folder: Path, *words: str) -> list[Arm]:
    """The arms of a study of one set."""
    if folder.name == _CSF:
        everything = pd.read_csv(folder / "data.csv")
        table, labels = everything.drop(columns=["label", "age", "male", "Genotype"]), everything["label"]
        words = ("modality=clinical", *words)
    else:
        table = pd.read_csv(folder / "X.csv.gz", index_col=0)
        labels = pd.read_csv(folder / "samples.csv", index_col=0)["label"].astype(str)
    plan = Plan.of(from_options(parse_words(words), in_memory=True))
    cohort, settings = plan.inspect(table, labels).cohort, plan.settings
    return study_arms(cohort, make_splits(cohort, settings.split, settings.resplits, settings.seed), plan)
