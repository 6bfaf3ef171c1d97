"""Users' own classes and objects: naming them in a run's record, finding them again, and trusting them to run."""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType
from typing import Any

from staging.core.errors import InputError, option, some
from staging.core.settings import Section

TARGET = "_target_"
_PLAIN = (str, int, float, bool, type(None))
_DEEPEST = 6

# What the user has handed to this process or named as trusted; None until a trusted name is imported.
_TRUSTED: dict[str, Any] = {}


def name_of(target: Any) -> str:
    """The dotted name of a class or function, or of an object's class."""
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}.{named.__qualname__}"


def trust(targets: Iterable[Any] | str) -> None:
    """Allow stored runs and models to run some classes or functions, given as themselves or by name."""
    for target in targets if isinstance(targets, list | tuple | set) else [targets]:
        if isinstance(target, str):
            _TRUSTED.setdefault(target, None)
        else:
            _TRUSTED[name_of(target)] = target if hasattr(target, "__qualname__") else type(target)


def require_trust(names: Iterable[str]) -> None:
    """Refuse to go on with names from a stored file that the user has not trusted. Nothing is imported before this."""
    if unknown := [name for name in dict.fromkeys(names) if name not in _TRUSTED]:
        raise InputError(
            f"This run needs code from outside staging: {some(unknown, 20)}. If you trust it and whoever made the run, "
            f"add {option('trust', unknown)}. From Python, trust= also takes the classes themselves."
        )


def resolve(target: Any) -> Any:
    """What a dotted name stands for. Anything else is returned as it is."""
    if not isinstance(target, str):
        return target
    try:
        return _TRUSTED.get(target) or resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{target} cannot be imported ({error}). Is its package installed, or on PYTHONPATH?"
        ) from None


def instantiate(value: Any) -> Any:
    """Call every `_target_` in a nested value with the options beside it, as Hydra does, `_partial_` included."""
    if isinstance(value, list | tuple):
        return type(value)(map(instantiate, value))
    if not isinstance(value, dict):
        return value
    options = {key: instantiate(item) for key, item in value.items() if key != TARGET}
    if TARGET not in value:
        return options
    if key := options.get("_object_"):
        if key not in _TRUSTED:
            raise InputError(f"The run was given a {value[TARGET]} object, which only the process that trained it has.")
        return _TRUSTED[key]
    target, arguments, deferred = resolve(value[TARGET]), options.pop("_args_", ()), options.pop("_partial_", False)
    if deferred:
        return partial(target, *arguments, **options) if arguments or options else target
    try:
        return target(*arguments, **options)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name_of(target)} cannot be built with {options}: {error}") from None


def described(value: Any) -> Any:
    """Options as plain data, with each class or object in them written as a `_target_`. Those become trusted."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Section):
        options = value.as_mapping()
        if not isinstance(target := options.pop(TARGET, None), str | None):
            # An object chosen as the model or the like is its class, with its parameters as options.
            own = described(target) | (
                {TARGET: name_of(target), **described(target)} if isinstance(target, Section) else {}
            )
            trust(target)
            return {key: item for key, item in own.items() if key != "_partial_"} | described(options)
        return ({TARGET: target} if target else {}) | described(options)
    if isinstance(value, Mapping):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if isinstance(value, partial):
        return (
            described(value.func)
            | described(value.keywords)
            | ({"_args_": described(value.args)} if value.args else {})
        )
    if hasattr(value, "tolist") and not hasattr(value, "__qualname__"):
        return value.tolist()
    trust(value)
    if hasattr(value, "__qualname__"):
        return {TARGET: name_of(value), "_partial_": True}
    if hasattr(value, "get_params"):
        set_options = {key: item for key, item in value.get_params(deep=False).items() if not _is_nan(item)}
        return {TARGET: name_of(value), **described(set_options)}
    _TRUSTED[key := fingerprint(value)] = value
    return {TARGET: name_of(value), "_object_": key}


def names_in(value: Any) -> Iterator[str]:
    """Every `_target_` in plain data."""
    if isinstance(value, dict) and TARGET in value:
        yield str(value[TARGET])
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from names_in(item)


def has_file(target: Any) -> bool:
    """Whether code comes from an importable file. What a notebook or a script defines can change unseen."""
    module = name_of(target).partition(".")[0]
    return module != "__main__" and "<locals>" not in name_of(target) and hasattr(sys.modules.get(module), "__file__")


def fingerprint(value: Any) -> str:
    """Changes with an object's state, and with the code of the classes and functions in it."""
    return hashlib.sha256(json.dumps(_state(value, _DEEPEST)).encode()).hexdigest()[:16]


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and value != value  # a default such as XGBoost's `missing`, which JSON cannot hold


def _state(value: Any, depth: int) -> Any:
    if isinstance(value, _PLAIN) or not depth:
        return value if isinstance(value, _PLAIN) else None
    if isinstance(value, Section):
        return [_code(type(value)), _state(value.as_mapping(), depth)]
    if isinstance(value, Mapping):
        return [[str(key), _state(item, depth - 1)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_state(item, depth - 1) for item in value]
    if isinstance(value, partial):
        return _state([value.func, value.args, value.keywords], depth)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _state(value.co_consts, _DEEPEST)]
    if hasattr(value, "__qualname__"):
        return _code(value)
    if hasattr(value, "tolist"):
        return _state(value.tolist(), _DEEPEST)
    return [_code(type(value)), _state(getattr(value, "__dict__", None), depth - 1)]


def _code(target: Any) -> Any:
    found = [name_of(target)]
    for part in target.__mro__[:-1] if inspect.isclass(target) else [target]:
        package = sys.modules.get(name_of(part).partition(".")[0])
        if not has_file(part):
            functions = vars(part).values() if inspect.isclass(part) else [part]
            found += [_state(code, 1) for function in functions if (code := getattr(function, "__code__", None))]
        elif "site-packages" in (file := Path(getattr(package, "__file__", None) or "")).parts:
            found += [f"{getattr(package, '__version__', '')} {file.stat().st_mtime_ns}"]
        elif not name_of(part).startswith("staging.") and file.suffix == ".py":
            files = sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]
            found += [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
    return found
