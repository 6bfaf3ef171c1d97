"""Writing who was studied."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.storage import save, write_csv, write_text
from staging.data.checks import Inspection
from staging.data.cohort import Cohort
from staging.data.cohort.markers import among
from staging.data.cohort.roles import USUAL_NAMES
from staging.data.tasks.follow_up import CENSORED
from staging.evaluation.cohort_table import cohort_table
from staging.run.evaluated import Evaluated
from staging.study.outputs import Entries

_MOST_TABULATED_MARKERS = 40
_SIMULATED = "Every file here comes from simulated data. No person, gene or result is real.\n"


def write_people(folder: Path, inspection: Inspection, main: Evaluated) -> Entries:
    """Write the samples, the exclusions and the cohort table, and return their entries for `run.json`."""
    cohort, origin, features = inspection.cohort, inspection.cohort.origin, main.cohort.features
    _write_samples(folder, cohort, main)
    described = among(features.markers, [name for role in cohort.known(*USUAL_NAMES) for name in USUAL_NAMES[role]])
    tabulated = features.markers if len(features.markers) <= _MOST_TABULATED_MARKERS else []
    tabulated = [name for name in tabulated if name not in described]
    for name, shareable in (("cohort_table", False), ("cohort_table_shareable", True)):
        write_csv(folder / f"{name}.csv", cohort_table(cohort.with_features(features), tabulated, shareable))
    if origin.simulated:
        write_text(folder / "SIMULATED.txt", _SIMULATED)
    counts = np.bincount(cohort.y[cohort.labelled], minlength=len(cohort.classes))
    return {
        "source": origin.name,
        "simulated": origin.simulated,
        "classes": list(cohort.classes),
        "ordered": cohort.ordered,
        "samples": dict(zip(cohort.classes, counts, strict=True)),
        "people": cohort.people_count,
        "people_found": inspection.people.statement,
        "censored": int((cohort.y < 0).sum()),
        "features": {"genes": features.gene_count, "markers": len(features.markers)},
        "scale": inspection.scale,
        "horizon": cohort.horizon,
        "checksums": origin.checksums,
        "notes": origin.notes,
        "checks": [asdict(finding) for finding in inspection.findings],
    }


def write_sketch(folder: Path, inspection: Inspection) -> None:
    """Write the few values of each sample by which a validation recognises people."""
    sketch = inspection.sketch
    annotation = inspection.cohort.features.table.loc[sketch.columns].to_dict("list")
    names = {"samples": list(sketch.index), "features": list(sketch), "annotation": annotation}
    save(folder / "sketch.npz", {"values": sketch.to_numpy(), **names})


def _write_samples(folder: Path, cohort: Cohort, main: Evaluated) -> None:
    samples = cohort.samples.drop(columns=["free", "score"], errors="ignore").rename_axis("sample_id")
    samples = samples[["subject_id", "label", *samples.columns.drop(["subject_id", "label"])]]
    if cohort.horizon:
        samples["weight"] = main.weights
    if cohort.origin.simulated:
        samples["simulated"] = True
    left_out = (cohort.y < 0) & (not main.lists_censored)
    write_csv(folder / "cohort.csv", samples[~left_out].reset_index())
    excluded = cohort.excluded | dict.fromkeys(samples.index[left_out], CENSORED)
    write_csv(folder / "excluded.csv", pd.DataFrame(sorted(excluded.items()), columns=["sample_id", "reason"]))
