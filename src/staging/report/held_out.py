"""A run's held-out predictions by class and by person, as curves and calibration need them."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from staging.core.arrays import Array
from staging.evaluation import curves
from staging.report.canvas import colours
from staging.run.folder import Run


class OneClass(NamedTuple):
    """One class against the rest, with an entry for each held-out prediction."""

    name: str
    colour: str
    member: Array
    probability: Array
    weights: Array


def labelled(run: Run) -> pd.DataFrame:
    """The predictions that have a label."""
    return run.predictions.dropna(subset="label")


def each_class(run: Run) -> Iterator[OneClass]:
    """Each positive class that was held out."""
    held = labelled(run)
    weights = run.weights[held["sample_id"]].to_numpy()
    for name in run.positive_classes:
        if (member := (held["label"] == name).to_numpy(bool)).any():
            yield OneClass(name, colours(run.classes)[name], member, held[f"p_{name}"].to_numpy(), weights)


def people_of(run: Run) -> Array:
    """A number for the person of each held-out prediction."""
    cohort = run.table("cohort").set_index("sample_id")
    return pd.factorize(cohort.get("person", cohort["subject_id"])[labelled(run)["sample_id"]])[0]


def calibration_margins(run: Run) -> dict[str, dict[str, float]]:
    """For each class: half the 95% intervals of its calibration `slope` and `intercept`."""
    people, factor = people_of(run), 1.96 * (2**0.5 if run.record.get("bootstrap_widened") else 1)
    errors = {
        name: curves.calibration_errors(member, probability, weights, people)
        for name, _, member, probability, weights in each_class(run)
    }
    return {name: {part: factor * error for part, error in own.items()} for name, own in errors.items()}
