"""From `key=value` words to validated settings. The only module that knows Hydra."""

import copy
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from staging.core.errors import InputError, suggest
from staging.core.settings import Choice, Data, Section, Settings
from staging.core.targets import TARGET, described, name_of, resolve

COMPONENTS = ("data", "task", "selection", "sampler", "model")
GROUPS = (*COMPONENTS, "modality", "experiment")

_PATHS = (
    *("out", "data.dir", "data.path", "data.source", "data.samples", "data.annotation"),
    *("selection.file", "explain.pathways", "explain.cell_markers"),
)
# GEO comes first, since a series may take its values from a path.
IMPLIED_SOURCES = {"source": "geo", "dir": "adni", "path": "table"}
_COLUMNS = ("label", "id", "subject", "batch", "site", "cohort", "time", "event", "event_time")
# Taken as typed, because Hydra's grammar rejects spaces, commas, brackets and accents.
_VERBATIM = (*_PATHS, *(f"data.{name}" for name in _COLUMNS), "data.where", "data.tissue", "scheduler", "config_dir")
_NAME_LISTS = (
    *("data.classes", "data.covariates", "data.exclude", "data.categorical", "data.missing"),
    *("data.technical", "data.exclude_classes", "data.keep", "data.cohorts", "trust"),
    *("modality.markers", "selection.features", "preprocess.remove"),
)
# Their keys are columns or classes, in which a dot is only a dot.
_KEYED_BY_USERS_NAMES = ("missing_in", "prevalence", "costs", "rename")


def choices(group: str, config_dir: str | None = None) -> list[str]:
    """The values of a group such as `model`, the user's own included."""
    folders = [_builtin_folder(), *([Path(config_dir)] if config_dir else [])]
    return sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})


def split_word(word: str) -> tuple[str, str]:
    """The key and the value of `key=value`."""
    key, equals, value = word.partition("=")
    if not equals and not word.startswith("~"):
        raise InputError(
            f"'{word}' is not of the form option=value. Put quotes round a value with spaces, "
            'as in data.path="my data/X.csv".'
        )
    return key.lstrip("+"), value


def unquote(text: str) -> str:
    """Remove one pair of surrounding quotes."""
    return text[1:-1] if re.fullmatch(r"'[^']*'|\"[^\"]*\"", text) else text


def parse_words(words: Sequence[str]) -> dict[str, Any]:
    """Options from command-line words."""
    return {key: _parse(key, text) for key, text in map(split_word, words)}


def sweep(words: Sequence[str]) -> Iterator[list[str]]:
    """Expand Hydra's sweeps, such as `seed=0,1` or `seed=range(5)`, into one list of words a run."""
    axes = []
    for key, text in map(split_word, words):
        override = None if key in _VERBATIM or _holds_names(key) or key.startswith("~") else _override(key, text)
        values = override.sweep_string_iterator() if override and override.is_sweep_override() else [text]
        axes.append([f"{key}={value}" for value in values])
    return map(list, itertools.product(*axes))


def from_options(options: Mapping[str, Any], in_memory: bool = False) -> Settings:
    """Settings from group choices (`model`), dotted options (`model.members`) and deletions (`~model.members`).

    As in Hydra, `${...}` is resolved after all of them are applied. A group's value may also be a class or an object.
    With a table `in_memory`, no source is read. Otherwise a path, folder or accession implies its source.
    """
    options = {
        key.replace("__", "."): str(value) if isinstance(value, Path) else value for key, value in options.items()
    }
    if isinstance(options.get("data.source"), list | tuple):
        options["data.cohorts"] = options.pop("data.source")
    named = {key: value for key, value in options.items() if key in GROUPS and isinstance(value, str)}
    tree = _compose(({"data": "table"} if in_memory else {}) | named, options.get("config_dir"))
    if "data" not in named and (source := _implied_source(tree, options)):
        tree = _compose({"data": source} | named, options.get("config_dir"))
    for key, value in options.items():
        if key in COMPONENTS and not isinstance(value, str | dict | None):
            _assign(tree, key, {TARGET: value})
        elif key.startswith("~"):
            _delete(tree, key[1:])
        elif key not in named:
            _assign(tree, key, value)
    for group in COMPONENTS:
        given = {key.partition(".")[2].partition(".")[0] for key in options if key.startswith(f"{group}.")}
        given |= set(value) if isinstance(value := options.get(group), dict) else set()
        is_own = TARGET in given or not isinstance(value, str | dict | None)
        if is_own:
            target = tree[group][TARGET]
            tree[group]["_name_"] = (
                target if isinstance(target, str) else name_of(getattr(target, "func", target))
            ).rpartition(".")[2]
        if "experiment" in named and (is_own or group in named):
            tree[group] = _without_foreign_options(tree[group], {*given, *_composed(group, named, options)})
    tree = _interpolated(tree)
    for key in _PATHS:
        section, _, name = key.rpartition(".")
        holder = tree.get(section, {}) if section else tree
        if isinstance(path := holder.get(name), str) and not re.fullmatch(r"(?i)GSE\d+", path):
            holder[name] = str(Path(path).expanduser().absolute())
    return validated(Settings, tree)


def choice(group: str, name: str, config_dir: str | None = None) -> Choice:
    """What one config file of a group holds."""
    return Choice.model_validate(_compose({group: name}, config_dir)[group])


@cache
def target_of(group: str, name: str) -> str:
    """The class of a built-in choice, without the wait for Hydra."""
    tree = yaml.safe_load((_builtin_folder() / group / f"{name}.yaml").read_text(encoding="utf-8"))
    return str(tree.get(group, tree)[TARGET])


def validated[S: Section](section: type[S], tree: Mapping[str, Any], prefix: str = "") -> S:
    """Check a nested mapping, with a message that names the option and the rule."""
    try:
        return section.model_validate(tree)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in (prefix, *problem["loc"]) if re.fullmatch(r"\w+", str(part)))
        if problem["type"] == "extra_forbidden":
            known = list(_option_names(section, f"{prefix}." if prefix else ""))
            near = [name for name in known if name.rpartition(".")[0] == key.rpartition(".")[0]]
            same = [name for name in known if name.endswith(f".{key}")]
            hint = f"Did you mean '{same[0]}'?" if same else suggest(key, near if prefix else [*near, "experiment"])
            raise InputError(f"Unknown option '{key}'. {hint}") from None
        if problem["type"] == "missing":
            raise InputError(f"The option {key} is needed.") from None
        rule = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{key}={problem['input']} is not valid. {rule}." if problem["loc"] else f"{rule}.") from None


def _implied_source(tree: Mapping[str, Any], options: Mapping[str, Any]) -> str | None:
    """The built-in source that reads what the options or a recipe name, unless a source was chosen."""
    section = options.get("data") or {}
    is_own = not isinstance(section, dict) or TARGET in section or f"data.{TARGET}" in options
    if is_own or tree["data"][TARGET] != target_of("data", "simulated"):
        return None
    given = tree["data"] | section | {key.removeprefix("data."): options[key] for key in options if "." in key}
    several = "table" if any(key.startswith("cohorts") for key in given) else None  # each then names its own
    return next((source for key, source in IMPLIED_SOURCES.items() if given.get(key)), several)


def _composed(group: str, named: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, Any]:
    """A group's own file, without what an experiment adds to it."""
    return dict(_compose({group: named[group]}, options.get("config_dir"))[group]) if group in named else {}


def _without_foreign_options(section: dict[str, Any], own: set[str]) -> dict[str, Any]:
    """An experiment's options for its model do not bind another that the user chose in its place."""
    fields = {*getattr(resolve(section[TARGET]), "model_fields", ()), *Data.model_fields, TARGET, "_name_"}
    return {key: value for key, value in section.items() if key in own or key in fields}


def _interpolated(tree: dict[str, Any]) -> dict[str, Any]:
    """Resolve `${...}` against the options and all defaults. Objects from Python pass through untouched."""
    if "${" not in repr(plain := described(tree)):
        return tree
    defaults = described(Settings())
    for group in COMPONENTS:
        fields = getattr(resolve((tree.get(group) or {}).get(TARGET)), "model_fields", {})
        known = {name: described(field.default) for name, field in fields.items() if not field.is_required()}
        defaults[group] = (defaults[group] or {}) | known
        if plain.get(group):
            plain[group].setdefault("name", plain[group]["_name_"])

    def filled(value: Any, resolved: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item, resolved[str(key)]) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(filled, value, resolved, strict=True))
        return resolved if isinstance(value, str) else value

    try:
        return dict(filled(tree, OmegaConf.to_container(OmegaConf.merge(defaults, plain), resolve=True)))
    except OmegaConfBaseException as error:
        raise InputError(f"An option cannot be resolved: {str(error).splitlines()[0]}.") from None


def _option_names(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield from [prefix + name] * (not field.alias)
        kind = field.annotation
        if isinstance(kind, type) and not get_args(kind) and issubclass(kind, Section):
            yield from _option_names(kind, f"{prefix}{name}.")


def _builtin_folder() -> Path:
    return Path(str(files("staging.configs")))


def _compose(chosen: Mapping[str, str], config_dir: str | None) -> dict[str, Any]:
    for group, value in chosen.items():
        if value not in (known := choices(group, config_dir)):
            hint = "Add --multirun to sweep over values." if "," in value else suggest(value, known)
            raise InputError(f"Unknown choice {group}={value}. {hint}")
    overrides = tuple(f"{group}={value}" for group, value in chosen.items())
    if config_dir:  # the user's files may change while this process lives
        return _hydra.__wrapped__((*overrides, f"hydra.searchpath=['file://{Path(config_dir).absolute()}']"))
    return copy.deepcopy(_hydra(overrides))


@cache
def _hydra(overrides: tuple[str, ...]) -> dict[str, Any]:
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(_builtin_folder()), version_base="1.3"):
            tree: Any = OmegaConf.to_container(compose("train", list(overrides), return_hydra_config=True))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(f"The config files cannot be read: {error}") from None
    names = tree.pop("hydra")["runtime"]["choices"]
    return dict(tree) | {group: {"_name_": names[group], **tree[group]} for group in COMPONENTS if names.get(group)}


def _delete(tree: dict[str, Any], key: str) -> None:
    *path, last = key.split(".")
    for name in path:
        tree = tree.get(name) or {}
    if last not in tree:
        raise InputError(f"~{key} deletes an option that no config file sets.")
    del tree[last]


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    name, _, rest = key.partition(".")
    if not rest and not isinstance(value, dict):
        tree[name] = value
        return
    if not isinstance(tree.get(name), dict):
        tree[name] = {}
    for inner, item in {rest: value}.items() if rest else value.items():
        if name in _KEYED_BY_USERS_NAMES:
            tree[name][inner] = item
        elif name == "cohorts" and not rest:  # given as a dict, so a dot is part of the name
            tree[name][inner] = dict(item) if isinstance(item, dict) else item
        else:
            _assign(tree[name], str(inner), item)


def _holds_names(key: str) -> bool:
    return key in _NAME_LISTS or bool(re.fullmatch(r"groups\.\w+\.markers|data\.missing_in\..+", key))


def _parse(key: str, text: str) -> Any:
    if key in GROUPS or key.startswith("~"):
        return text
    key = re.sub(r"^data\.cohorts\.[^.]+\.", "data.", key)
    if key == "data.source" and re.fullmatch(r"\[.*\]|(?i:GSE\d+(, ?GSE\d+)+)", text):
        return _parse("data.cohorts", text)
    if key in _VERBATIM:
        return None if text in ("null", "") else unquote(text)
    if _holds_names(key):
        inside = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        names = re.findall(r"\s*('[^']*'|\"[^\"]*\"|[^,]+)", inside)
        return [unquote(name.strip()) for name in names]
    override = _override(key, text)
    if override.is_sweep_override():
        raise InputError(f"{key}={text} holds several values. Write a list as [a,b], or add --multirun.")
    return override.value()


def _override(key: str, text: str) -> Any:
    try:
        return OverridesParser.create().parse_override(f"option={text}")
    except HydraException:
        raise InputError(f"Cannot read {key}={text}. Quote text inside it, as in \"{key}=['a b','c']\".") from None
