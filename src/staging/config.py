"""From `key=value` words to validated settings. The only module that knows Hydra."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from staging.errors import InputError, suggest
from staging.settings import Section, Settings

GROUPS = ("data", "modality", "task", "selection", "model", "experiment")

_PATHS = (
    *("out", "data.dir", "data.path", "data.source", "data.samples", "data.annotation"),
    *("selection.file", "explain.pathways", "explain.cell_markers"),
)
_COLUMNS = ("label", "id", "subject", "batch", "site", "time", "event", "event_time")
# Taken as typed, because Hydra's grammar rejects spaces, commas, brackets and accents.
_VERBATIM = (*_PATHS, *(f"data.{name}" for name in _COLUMNS), "data.where", "data.tissue", "scheduler", "config_dir")
_NAME_LISTS = (
    *("data.classes", "data.covariates", "data.exclude", "data.categorical", "data.missing"),
    *("data.technical", "data.exclude_classes", "data.keep"),
    *("modality.markers", "selection.features", "preprocess.remove"),
)
# Their keys are columns or classes, in which a dot is only a dot.
_KEYED_BY_USERS_NAMES = ("missing_in", "prevalence", "costs")


def choices(group: str, config_dir: str | None = None) -> list[str]:
    """The values of a group such as `model`, the user's own included."""
    folders = [_builtin_folder(), *([Path(config_dir)] if config_dir else [])]
    return sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})


def split_word(word: str) -> tuple[str, str]:
    """The key and the value of `key=value`."""
    key, equals, value = word.partition("=")
    if not equals:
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
        override = None if key in _VERBATIM or _holds_names(key) else _override(key, text)
        values = override.sweep_string_iterator() if override and override.is_sweep_override() else [text]
        axes.append([f"{key}={value}" for value in values])
    return map(list, itertools.product(*axes))


def from_options(options: Mapping[str, Any]) -> Settings:
    """Settings from group choices (`model`) and dotted options (`model.members`)."""
    options = {key.replace("__", "."): value for key, value in options.items()}
    config_dir = options.pop("config_dir", None)
    chosen = {key: value for key, value in options.items() if key in GROUPS and not isinstance(value, dict)}
    tree = _compose(chosen, config_dir)
    for key, value in options.items():
        if key not in chosen:
            _assign(tree, key, str(value) if isinstance(value, Path) else value)
    for key in _PATHS:
        section, _, name = key.rpartition(".")
        holder = tree.get(section, {}) if section else tree
        if isinstance(path := holder.get(name), str) and not re.fullmatch(r"(?i)GSE\d+", path):
            holder[name] = str(Path(path).expanduser().absolute())
    return validate(tree)


def validate(tree: Mapping[str, Any]) -> Settings:
    """Check a nested mapping, with a message that names the option and the rule."""
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"] if re.fullmatch(r"\w+", str(part)))
        if problem["type"] == "extra_forbidden":
            known = list(_option_names(Settings))
            near = [name for name in known if name.rpartition(".")[0] == key.rpartition(".")[0]]
            same = [name for name in known if name.endswith(f".{key}")]
            hint = f"Did you mean '{same[0]}'?" if same else suggest(key, [*near, "experiment"])
            raise InputError(f"Unknown option '{key}'. {hint}") from None
        rule = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{key}={problem['input']} is not valid. {rule}." if key else f"{rule}.") from None


def _option_names(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        kind = field.annotation
        if isinstance(kind, type) and not get_args(kind) and issubclass(kind, Section):
            yield from _option_names(kind, f"{prefix}{name}.")


def _builtin_folder() -> Path:
    return Path(str(files("staging.configs")))


def _compose(chosen: Mapping[str, Any], config_dir: str | None) -> Any:
    for group, value in chosen.items():
        if value not in (known := choices(group, config_dir)):
            hint = "Add --multirun to sweep over values." if "," in str(value) else suggest(str(value), known)
            raise InputError(f"Unknown choice {group}={value}. {hint}")
    overrides = [f"{group}={value}" for group, value in chosen.items()]
    if config_dir:
        overrides.append(f"hydra.searchpath=['file://{Path(config_dir).absolute()}']")
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(_builtin_folder()), version_base="1.3"):
            return OmegaConf.to_container(compose("train", overrides), resolve=True)
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise InputError(f"The config files cannot be read: {error}") from None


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
        else:
            _assign(tree[name], str(inner), item)


def _holds_names(key: str) -> bool:
    return key in _NAME_LISTS or bool(re.fullmatch(r"groups\.\w+\.markers|data\.missing_in\..+", key))


def _parse(key: str, text: str) -> Any:
    if key in GROUPS:
        return text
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
