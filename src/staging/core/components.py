"""What a source, task, selector, sampler and model have in common: their own options, and how they are built."""

import inspect
from collections.abc import Collection
from functools import partial
from typing import Any, ClassVar, Self

from staging.core import config
from staging.core.errors import InputError, suggest
from staging.core.settings import Choice, Section
from staging.core.targets import TARGET, instantiate, name_of, resolve


class Component(Section):
    """A part of a study. Its fields are its options, so one that it would ignore is an error."""

    group: ClassVar[str]

    @classmethod
    def build(cls, choice: Choice) -> Self:
        """The component that a choice names. A class from another library is wrapped in an adapter."""
        target: Any = resolve(choice.target)
        options = instantiate(choice.options)
        if isinstance(target, partial):
            target, options = target.func, target.keywords | options
        if isinstance(target, cls):
            options, target = target.as_mapping() | options, type(target)
        if not (inspect.isclass(target) and issubclass(target, cls)):
            return cls.adapt(target, options)
        if unknown := [name for name in options if name not in target.model_fields]:
            raise _unknown(cls.group, choice, unknown[0], [*type(choice).model_fields, *target.model_fields])
        return config.validated(target, options, cls.group)

    @classmethod
    def adapt(cls, target: Any, options: dict[str, Any]) -> Self:
        """Wrap what is no component."""
        raise InputError(f"{cls.group}={name_of(target)} is not a subclass of staging.{cls.__name__}.")

    @classmethod
    def named(cls, name: str, config_dir: str | None = None, **options: Any) -> Self:
        """The component of a config file, with those of some options that it has."""
        choice = config.choice(cls.group, name, config_dir)
        fields = getattr(resolve(choice.target), "model_fields", ())
        return cls.build(choice.replace(**{key: value for key, value in options.items() if key in fields}))


def estimator_with(target: Any, options: dict[str, Any], group: str) -> Any:
    """An unfitted scikit-learn estimator from a class or an instance, and options that must all be its parameters."""
    from sklearn.base import clone

    if inspect.isclass(target):
        declared = inspect.signature(target).parameters
        estimator = instantiate({TARGET: target} | {name: value for name, value in options.items() if name in declared})
        options = {name: value for name, value in options.items() if name not in declared}
    else:
        estimator = clone(target)
    known = estimator.get_params()
    for name, value in options.items():
        # A step of a pipeline takes its options as a dict.
        nested = isinstance(value, dict) and hasattr(known.get(name), "get_params")
        for key, item in {f"{name}__{key}": item for key, item in value.items()}.items() if nested else [(name, value)]:
            if key not in known:
                raise InputError(
                    f"Unknown option '{group}.{key}' for {type(estimator).__name__}. {suggest(key, known)}"
                )
            estimator.set_params(**{key: item})
    return estimator


def seeded(estimator: Any, seed: int) -> Any:
    """A fresh copy of a scikit-learn estimator, with a seed wherever it has none."""
    from sklearn.base import clone

    unset = (name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None)
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


def _unknown(group: str, choice: Choice, name: str, known: Collection[str]) -> InputError:
    others = [other for other in config.choices(group) if name in resolve(config.target_of(group, other)).model_fields]
    if others:
        return InputError(f"{group}={choice.name} has no option '{group}.{name}'. Add {group}={others[0]}, or drop it.")
    names = [f"{group}.{key}" for key in known if key not in Choice.model_fields]
    return InputError(f"Unknown option '{group}.{name}'. {suggest(f'{group}.{name}', names) if names else ''}".strip())
