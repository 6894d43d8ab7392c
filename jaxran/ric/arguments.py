"""The arguments that the environments, `rollout` and `compare` have in common."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

from jaxran.cell.lanes import LANES, clock_of
from jaxran.errors import InputError, unknown
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.slices import SliceConfig


@runtime_checkable
class Preset(Protocol):
    """What an environment takes from `jaxran.preset` or `jaxran.load`."""

    @property
    def scenario(self) -> Scenario: ...
    @property
    def config(self) -> SliceConfig: ...
    @property
    def embb(self) -> EmbbScheduler: ...
    @property
    def urllc(self) -> UrllcScheduler: ...


def unpacked(
    source: Scenario | Preset, config: SliceConfig | None, schedulers: Mapping[str, Any]
) -> tuple[Scenario, SliceConfig, dict[str, Any]]:
    """A scenario, a config and schedulers by lane, where a preset gives those that are None."""
    for name in schedulers.keys() - set(LANES):
        raise unknown("argument", name, LANES)
    own: dict[str, Any] = {name: each for name, each in schedulers.items() if each is not None}
    own = {k: catalog.find(clock_of(k), x) if isinstance(x, str) else x for k, x in own.items()}
    if isinstance(source, Preset):
        own = {"embb": source.embb, "urllc": source.urllc, **own}
        config, source = config or source.config, source.scenario
    require_kinds(
        ("scenario", source, Scenario, "a Scenario, a preset(name) or a load(path)"),
        ("config", config, SliceConfig | None, "a SliceConfig"),
        *((name, each, Callable, "a scheduler or its name") for name, each in own.items()),
    )
    return source, config or SliceConfig(), own


def require_kinds(*arguments: tuple[str, Any, Any, str]) -> None:
    """Refuse an argument of another type. Each has its name, value, type and that in words."""
    for name, value, kind, wanted in arguments:
        if not isinstance(value, kind):
            raise InputError(f"{name} is a {type(value).__name__}, and must be {wanted}")
