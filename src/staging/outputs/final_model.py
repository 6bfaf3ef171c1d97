"""Writing the final model and its panel."""

from pathlib import Path

import pandas as pd

from staging.run.evaluated import Evaluated
from staging.run.saved_model import SavedModel
from staging.storage import write_csv


def write_model(folder: Path, main: Evaluated, evidence: pd.DataFrame) -> None:
    """Write `model` and `panel.csv`."""
    (prepared, classifier), cohort, settings = main.final, main.arm.cohort, main.arm.settings
    transform = prepared.transform
    background = transform.apply(cohort, prepared.rows).mean(axis=0)
    categories = {name: levels for name, levels in cohort.features.levels.items() if name in transform.features}
    model = SavedModel(transform, classifier, list(cohort.classes), background, categories)
    read = cohort.features.table.loc[model.features]
    about = {
        "model": settings.model.name,
        "task": settings.task.model_dump(mode="json"),
        "simulated": cohort.origin.simulated,
        "batch_column": settings.data.batch,
        "technical_columns": {"site": settings.data.site, "technical": settings.data.technical},
        "missing": {"missing": settings.data.missing, "missing_in": settings.data.missing_in},
        "removed": list(settings.preprocess.remove),
        "features": read[["symbol", "entrez", "gene"]].to_dict("index"),
    }
    model.save(folder / "model", about)
    if classifier.predictor.stores_rows:
        cohort.origin.notes.append(
            "The saved SVM holds training rows as support vectors. Treat it as participant-level data."
        )
    names = pd.Index(main.units[-1].panel, dtype=object, name="feature")
    frequency = evidence["selection_frequency"].reindex(names, fill_value=0)
    write_csv(folder / "panel.csv", read[["symbol", "entrez"]].reindex(names).join(frequency).reset_index())
