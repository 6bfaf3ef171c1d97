"""Writing the final model and its panel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from staging.core.settings import Settings
from staging.core.storage import write_csv
from staging.core.targets import described
from staging.models.base import FinalModel, Learner
from staging.run.evaluated import Evaluated
from staging.run.saved_model import SavedModel
from staging.study.outputs import Entries

_HOLDS_ROWS = (
    "The saved model may hold training rows, as an SVM's support vectors do. Treat it as participant-level data."
)


def write_model(folder: Path, main: Evaluated, evidence: pd.DataFrame, settings: Settings) -> Entries:
    """Write `model` and `panel.csv`."""
    if not main.final:
        return {}
    (prepared, classifier, scored), cohort, data = main.final, main.cohort, settings.data
    transform = prepared.transform
    background = transform.apply(cohort, prepared.rows).mean(axis=0)
    categories = {name: levels for name, levels in cohort.features.levels.items() if name in transform.features}
    model = SavedModel(transform, classifier, list(cohort.classes), background, categories, prepared.class_model)
    read = cohort.features.table.loc[model.features]
    about = {
        "model": main.model,
        "task": {"name": settings.task.name, **described(settings.task.options)},
        "simulated": cohort.origin.simulated,
        "positive_classes": [cohort.classes[code] for code in cohort.positive_classes],
        "own_scales": cohort.log_units is not None,
        "batch_column": data.batch,
        "technical_columns": {"site": data.site, "technical": data.technical},
        "missing": {"missing": data.missing, "missing_in": data.missing_in},
        "removed": list(cohort.removed),
        "features": read[["symbol", "entrez", "gene"]].to_dict("index"),
    }
    model.save(folder / "model", about)
    names = pd.Index(scored.panel, dtype=object, name="feature")
    frequency = evidence["selection_frequency"].reindex(names, fill_value=0)
    write_csv(folder / "panel.csv", read[["symbol", "entrez"]].reindex(names).join(frequency).reset_index())
    return {"notes": [_HOLDS_ROWS] * classifier.predictor.stores_rows}


def write_own_tables(folder: Path, main: Evaluated, learner: Learner, refits: Sequence[Any]) -> Entries:
    """Write whatever else the learner has to say about its final model."""
    if not main.final:
        return {}
    held = pd.DataFrame(main.held_out.probabilities, columns=main.cohort.classes).groupby(main.held_out.rows).mean()
    labelled = held[main.cohort.y[held.index] >= 0]
    tables, notes = learner.tables(FinalModel(main.cohort, main.final[0].transform, main.final[1], labelled, refits))
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    return {"notes": notes}
