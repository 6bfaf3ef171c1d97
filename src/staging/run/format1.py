"""Reading runs of format 1, whose settings named built-in parts and held the options of all of them."""

from pathlib import Path
from typing import Any

from staging.core import config, storage
from staging.core.settings import Data, Settings
from staging.core.targets import TARGET, resolve
from staging.data.samplers import BorderlineSmote
from staging.data.tasks import Task
from staging.models.base import Learner
from staging.run.description import description
from staging.selection.base import Selector

_NAMED_BY = {"data": "kind", "task": "name", "selection": "method", "model": "name"}


def settings(tree: dict[str, Any]) -> dict[str, Any]:
    """The settings with each part as a choice that has only its own options."""
    tree = dict(tree)
    for group, key in _NAMED_BY.items():
        name = tree[group][key]
        target = config.target_of(group, name)
        own = {*resolve(target).model_fields, *(Data.model_fields if group == "data" else ())} - {key, "oversample"}
        own |= {"oversample"} if "stopping_folds" in own else set()  # the other models ignored it
        tree[group] = {
            "_name_": name,
            TARGET: target,
            **{key: value for key, value in tree[group].items() if key in own},
        }
    modality = tree["modality"]
    if resolve(tree["data"][TARGET]).has_standard_markers and not modality["markers"] and not modality["groups"]:
        tree["modality"] = modality | {"groups": modality["default_groups"]}
    return tree


def record(entries: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`run.json` with the entries that format 2 added, each worked out from the others."""
    entries = entries | {"settings": settings(entries["settings"])}
    if entries["status"] != "finished":
        return entries
    stored = config.validated(Settings, entries["settings"])
    learner = Learner.build(stored.model).with_parameters(
        stored.compare.params.get(stored.model.name, {}) | stored.model.options.get("params", {})
    )
    done = storage.read_csv(folder / "resplits.csv")
    scale = [note for note in entries["notes"] if note.startswith("Expression values")]
    return entries | {
        **description(
            Task.build(stored.task),
            Selector.build(stored.selection),
            learner,
            BorderlineSmote(),
            entries["classes"],
            entries["censored"],
            done,
            entries["lasso_on_score"],
        ),
        "scale": " ".join(scale),
        "notes": [note for note in entries["notes"] if note not in scale],
        "corrected": ["batch"] * entries["batch_corrected"],
        "horizon": entries["settings"]["task"].get("horizon_years"),
        "arms": [arm | {"position": arm["value"]} for arm in entries["arms"]],
    }
