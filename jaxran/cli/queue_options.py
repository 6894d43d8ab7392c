"""The flags that the three queue commands share."""

import dataclasses
from typing import Annotated, Any

import tyro

from jaxran import checks
from jaxran.cli.options import Seeded
from jaxran.queue import States, channel_states
from jaxran.queue.chain import check_rate
from jaxran.queue.estimates import MINI_SLOTS_RANGE

DEFAULT_CHANNELS = 4
_NOT_SETTINGS = ("json", "out", "overwrite", "held", "files_read")


@dataclasses.dataclass(kw_only=True)
class QueueFlags(Seeded):
    """Base of the queue commands' `Args`."""

    channels: int = DEFAULT_CHANNELS
    """eMBB channels that URLLC may puncture, up to 64."""
    arrival_rate: Annotated[float, tyro.conf.arg(aliases=("--rate",))] = 0.1
    """Mean URLLC packets per mini-slot, up to 200."""
    embb_rates_mbps: tuple[float, ...] = (0.1, 0.5, 1.0)
    """The eMBB rates that a channel can have."""
    embb_probabilities: tuple[float, ...] = ()
    """The probability of each of those rates; equal if not given."""
    urllc_successes: tuple[float, ...] = (0.9,)
    """The URLLC success probabilities that a channel can have."""
    urllc_probabilities: tuple[float, ...] = ()
    """The probability of each of those; equal if not given."""

    def states(self) -> States:
        """Check the load and the channels, and list their states."""
        check_rate(self.arrival_rate)
        return channel_states(
            self.channels,
            self.embb_rates_mbps,
            self.embb_probabilities or None,
            self.urllc_successes,
            self.urllc_probabilities or None,
        )

    def settings(self) -> dict[str, Any]:
        """The flags that shape the result."""
        return {name: value for name, value in vars(self).items() if name not in _NOT_SETTINGS}

    def headline(self, states: States) -> str:
        """The system in one line."""
        count, channels = states.shape
        return (
            f"{channels} channel{'s' * (channels > 1)}, {self.arrival_rate:g} packets a mini-slot,"
            f" {count:,} distinct state{'s' * (count > 1)}"
        )


@dataclasses.dataclass(kw_only=True)
class CheckedQueueFlags(QueueFlags):
    """Base of the commands that can confirm their answer by simulation."""

    check: bool = False
    """Simulate too, and show 95 % intervals beside the exact values."""
    mini_slots: int = 4_000_000
    """How many mini-slots each simulation of --check runs."""

    def states(self) -> States:
        checks.size("mini_slots", self.mini_slots, *MINI_SLOTS_RANGE)
        return super().states()
