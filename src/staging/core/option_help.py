"""The options in a few words each, for `--help` and for the comments of `--config`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from staging.core import config
from staging.core.settings import Settings
from staging.core.targets import TARGET, described

MEANINGS = {
    "run": "the folder of a finished run",
    "other": "a second run on the same splits",
    "sample": "a sample's id",
    "class": "the class to explain; by default the predicted one",
    "size": "how many features the panel has",
    "mode": "frozen uses the run's final model; refit trains again on the shared features",
    "harmonise": "auto, always or never: whether to put the new cohort on the training scale",
    "trust": "classes of your own that the stored model may run, as [my_lab.Net]",
    "out": "where to write; nothing is ever overwritten",
    "seed": "of every random step",
    "resplits": "how often people are split again",
    "workers": "processes; by default one a core",
    "accelerator": "auto, cpu or gpu",
    "scheduler": "the address of a Dask cluster",
    "logger": "csv or tensorboard, for the losses",
    "permutations": "label shuffles for a permutation test",
    "leakage_demo": "also show what selecting before splitting would claim",
    "panel_curves": "also score smaller and random panels",
    "learning_curve": "also train on fewer people",
    "data": "the source; a path, folder or accession implies it",
    "data.path": "a table of features",
    "data.dir": "a folder of ADNI's files",
    "data.source": "a GEO accession or series matrix file",
    "data.platform": "the GEO platform, for a series that has several",
    "data.file": "which of a GEO series' files holds its values",
    "data.samples": "a sample sheet",
    "data.label": "the column of classes",
    "data.subject": "the column that names the person",
    "data.batch": "the column of batches",
    "data.site": "the column of sites",
    "data.cohorts": "several accessions, files or folders, as [GSE63060,GSE63061]",
    "data.cohort": "the column that names several cohorts in one table",
    "data.classes": "the classes to keep, least affected first, as [CN,AD]",
    "data.covariates": "further columns to adjust for, as [bmi,smoker]",
    "data.exclude": "columns to ignore",
    "data.where": "a row filter, as 'age >= 65'",
    "data.scale": "auto, log, intensity, counts or normalised",
    "data.seed": "the simulator's",
    "modality": "which features enter",
    "modality.groups": "the marker groups to use",
    "task": "what is predicted",
    "task.horizon_years": "within which an event counts",
    "split": "how people are held out",
    "split.scheme": "auto, resplit, kfold, leave_two_out, leave_batch_out or leave_site_out",
    "split.test_size": "a share, or a number of people",
    "split.folds": "for kfold",
    "preprocess": "learnt from the training rows",
    "preprocess.scaling": "standard or minmax",
    "preprocess.tame": "log skewed markers, and limit wild values",
    "cutoffs": "what the two-cutoff rule aims for",
    "selection": "how the panel is chosen",
    "selection.screen": "features kept by the F test",
    "selection.shortlist": "features kept by ranking",
    "selection.max_features": "the largest panel",
    "sampler": "what balances the classes",
    "model": "the classifier",
    "model.search": "true, or values to choose among within the training rows",
    "model.oversample": "whether it trains on balanced classes",
    "model.members": "networks in the ensemble",
    "model.hidden": "units in each layer",
    "experiment": "a recipe from a paper",
    "compare": "a grid on the same people and splits",
    "compare.groups": "marker groups to compare, as [apoe4,cognition]",
    "compare.models": "models to compare, as [logistic,random_forest]",
    "explain": "SHAP, LIME and gene lists",
    "explain.background": "training rows that SHAP compares with",
    "explain.pathways": "a GMT file, for enrichment",
    "groups": "the marker groups that this study names",
}
_COMMENT_COLUMN = 34


def option_lines(names: Sequence[str]) -> Iterator[str]:
    """A line of help for each option, with its choices if it is a group."""
    for name in names:
        choices = f": {' '.join(config.choices(name))}" if name in config.GROUPS else ""
        yield f"  {name + '=':18}{MEANINGS[name]}{choices}"


def short_config(settings: Settings) -> str:
    """The settings as commented YAML, without what is unset, switched off or of no use to this study."""
    tree, usual = described(settings), described(Settings())
    tree["groups"] = {name: group for name, group in tree["groups"].items() if name in settings.named_groups}
    tree["modality"] = {
        name: value for name, value in tree["modality"].items() if not name.startswith(("default_", "defining"))
    }
    lines = ["# Change any of these as name=value, such as split.test_size=0.25. --full-config shows the rest."]
    for name, value in tree.items():
        if isinstance(value, dict):
            own = {key: item for key, item in value.items() if _says_something(f"{name}.{key}", item, usual[name])}
            lines += [_line(f"{name}:", name), *(_entry(f"{name}.", *pair) for pair in own.items())] * bool(own)
        elif value is not None:
            lines.append(_entry("", name, value))
    return "\n".join(lines)


def _says_something(name: str, value: Any, usual: Mapping[str, Any] | None) -> bool:
    key = name.partition(".")[2]
    if value in (None, [], {}) or (key == TARGET and value.startswith("staging.")):
        return False
    return name in MEANINGS or key == "name" or value != (usual or {}).get(key)


def _entry(section: str, key: str, value: Any) -> str:
    text = yaml.safe_dump([value], default_flow_style=True, width=1e9, sort_keys=False, allow_unicode=True).strip()[
        1:-1
    ]
    return _line(f"{'  ' * bool(section)}{key if key.isidentifier() else json.dumps(key)}: {text}", section + key)


def _line(text: str, name: str) -> str:
    return f"{text:{_COMMENT_COLUMN}}  # {MEANINGS[name]}" if name in MEANINGS else text
