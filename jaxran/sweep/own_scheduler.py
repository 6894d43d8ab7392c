"""The parameters of a user's own scheduler, which a sweep sets as `embb.NAME` or `urllc.NAME`.

They are the fields of a `Settings` class, or the arguments of a function after its usual ones.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from jaxran.radio.model import hook
from jaxran.settings import Settings
from jaxran.sweep.parameters import Parameter, arguments_of, parameters_of


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class WithKeywords:
    """A scheduler with some keyword arguments. New real values need no new compilation."""

    scheduler: Any
    real: dict[str, Any]
    others: tuple[tuple[str, Any], ...] = dataclasses.field(metadata={"static": True})

    @property
    def func(self) -> Any:
        """Where `hook` looks for the scheduler's optional attributes."""
        return getattr(self.scheduler, "func", self.scheduler)

    def __call__(self, *arguments: Any) -> Any:
        return self.scheduler(*arguments, **self.real, **dict(self.others))


def parameters(scheduler: Any) -> dict[str, Parameter]:
    """What a sweep may set."""
    if isinstance(scheduler, Settings):
        return parameters_of(type(scheduler))
    return arguments_of(scheduler, 3 if hook(scheduler, "init") else 2)


def with_values(scheduler: Any, slice_name: str, settings: Mapping[str, Any]) -> Any:
    """A scheduler, which is a pytree, with those of the dotted settings that it has."""
    if not any(name.startswith(f"{slice_name}.") for name in settings):
        return scheduler
    known = parameters(scheduler)
    values = {name: settings[key] for name in known if (key := f"{slice_name}.{name}") in settings}
    if not values:
        return scheduler
    if isinstance(scheduler, Settings):
        return scheduler.replace(**values)
    real = {name: float(value) for name, value in values.items() if known[name].traced}
    others = tuple((name, value) for name, value in values.items() if name not in real)
    return WithKeywords(scheduler, real, others)
