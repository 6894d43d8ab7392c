"""The flags that the three queue commands share."""

import dataclasses
from typing import Annotated, Any

import tyro

from jaxran import checks
from jaxran.cli.flags import flags_for, given
from jaxran.cli.options import Seeded
from jaxran.queue.estimates import MINI_SLOTS_RANGE
from jaxran.queue.states import States, System, SystemWithScheme
from jaxran.settings import Settings

SystemFlags = flags_for(System, arrival_rate=("--rate",))
SchemeFlags = flags_for(SystemWithScheme, arrival_rate=("--rate",))
_NOT_SETTINGS = ("json", "out", "overwrite", "system_flags", "effort")


@dataclasses.dataclass(kw_only=True)
class QueueFlags(Seeded):
    """Base of the queue commands' `Args`."""

    system_flags: Annotated[SchemeFlags, tyro.conf.arg(name="system")] = SchemeFlags()  # type: ignore[valid-type]
    """The load and the channels."""

    def load(self, **changes: Any) -> States:
        """Check the flags, keep them as `self.system`, and list the channels' states."""
        kind = SystemWithScheme if hasattr(self.system_flags, "scheme") else System
        self.system: Any = kind(**given(self.system_flags) | changes)
        return self.system.states()

    def settings(self, *others: Settings) -> dict[str, Any]:
        """The flags that shape the result."""
        names = [f.name for f in dataclasses.fields(self) if f.name not in _NOT_SETTINGS]
        declared = (item for part in (self.system, *others) for item in part.values().items())
        return {name: getattr(self, name) for name in names} | dict(declared)

    def headline(self, states: States) -> str:
        """The system in one line."""
        count, channels = states.shape
        return (
            f"{channels} channel{'s' * (channels > 1)}, {self.system.arrival_rate:g} packets a"
            f" mini-slot, {count:,} distinct state{'s' * (count > 1)}"
        )


@dataclasses.dataclass(kw_only=True)
class CheckedQueueFlags(QueueFlags):
    """Base of the commands that can confirm their answer by simulation."""

    check: bool = False
    """Simulate too, and show 95 % intervals beside the exact values."""
    mini_slots: int = 4_000_000
    """How many mini-slots each simulation of --check runs."""

    def load(self, **changes: Any) -> States:
        checks.size("mini_slots", self.mini_slots, *MINI_SLOTS_RANGE)
        return super().load(**changes)
