"""What a study's parts say of themselves. It is stored, so that drawing a report imports none of them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from staging.data.samplers import Sampler
from staging.data.tasks import Task
from staging.models.base import Learner
from staging.selection.base import Selector


def description(
    task: Task,
    selector: Selector,
    learner: Learner,
    sampler: Sampler,
    classes: Sequence[str],
    censored: int,
    done: pd.DataFrame,
    on_score: bool,
) -> dict[str, Any]:
    """The report's title, and sentences for the methods paragraph. `done` is the table of `resplits.csv`."""
    steps = done.filter(regex="^after ").max().rename(lambda name: name.removeprefix("after ")).to_dict()
    model = f"The classifier was {learner.describe(sampler.describe())}."
    model += " Probabilities were calibrated to the training prevalence." * learner.oversample
    model += " Hyperparameters were chosen by cross-validation within the training rows." * bool(learner.search)
    selection = selector.describe({**steps, "panel": done["panel"].median(), "on_score": on_score})
    return {
        "question": task.title(classes),
        "methods": {"task": task.describe(censored), "selection": selection, "model": model},
    }
