"""Writing how a model fared in each held-out cohort, and from each cohort to each other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.storage import write_csv
from staging.data.preprocess.harmonise import harmonising_note
from staging.evaluation.metrics import MACRO_AUC, class_key
from staging.run.evaluated import Evaluated, constant_of
from staging.study.outputs import Entries

_MOST_NOTES = 6


def write_cohorts(folder: Path, results: Sequence[Evaluated]) -> Entries:
    """Write `cohorts.csv` and `transfer.csv`."""
    main, classes, rows = results[0], results[0].cohort.classes, []
    if not (by_cohort := main.scores.by_cohort):
        return {}
    mixes = {name: mix for scored in main.scored for name, mix in scored.mixes.items()}
    shares = {
        name: None if mix is None else dict(zip(classes, mix.tolist(), strict=True)) for name, mix in mixes.items()
    }
    for name, scores in by_cohort.items():
        auc, last = scores.estimate(MACRO_AUC), class_key(classes[-1])
        row = {"cohort": name, **{f"people_{label}": count for label, count in scores.people.items()}}
        row |= {
            "auc": auc.pop("mean"),
            **auc,
            **{key: scores.values[key, last][0] for key in ("sensitivity", "specificity")},
        }
        row |= {
            "brier": scores.values["brier",][0],
            "constant_brier": constant_of(results).scores.by_cohort[name].values["brier",][0],
        }
        rows.append(
            row
            | {"harmonised": name in mixes}
            | {f"mix_{label}": share for label, share in (shares.get(name) or {}).items()}
        )
    write_csv(folder / "cohorts.csv", table := pd.DataFrame(rows))
    names = np.unique(main.cohort.units)
    trained = [(names[int(one.position or 0) - 1], one.scores.by_cohort) for one in results if one.role == "transfer"]
    if len(names) == 2:
        trained = [(other, {name: by_cohort[name]}) for other, name in (names, names[::-1]) if name in by_cohort]
    pairs = [
        {"trained_on": name, "tested_on": other, **scores.estimate(MACRO_AUC)}
        for name, tested in trained
        for other, scores in tested.items()
    ]
    if pairs:
        write_csv(folder / "transfer.csv", pd.DataFrame(pairs).rename(columns={"mean": "auc"}))
    notes = [harmonising_note(name, mix) for name, mix in shares.items()]
    if len(notes) > _MOST_NOTES:
        unknown = sum(mix is None for mix in shares.values())
        notes = [
            f"{len(notes)} held-out cohorts were harmonised from their own unlabelled values. "
            f"The mix of classes could not be estimated in {unknown}."
        ]
    notes += [
        f"{name} has one class, so it has no AUC. It counts toward sensitivity or specificity, but "
        "teaches nothing about the difference between classes."
        for name in table.loc[table["auc"].isna(), "cohort"][:_MOST_NOTES]
    ]
    return {"cohorts": {"unit": main.cohort.unit, "count": len(table)}, "notes": notes}
