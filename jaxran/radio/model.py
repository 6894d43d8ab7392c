"""The one interface of channel, fading, blockage, traffic and interference models.

A model is any callable `(key, state, link) -> (state, value)`, called once a slot for each group of
users that it concerns, with a fresh key. Its state is empty unless it has a method
`init(key, link)`. A model that holds arrays must be a pytree: a `Settings` subclass or a
`jax.tree_util.Partial`.

| Field of `Scenario` | Value | Shape |
|---|---|---|
| `channel` | mean received power over sent power, in dB | [users] |
| `fading` | power gain, mean 1 | [users, prbs] |
| `blockage` | loss on the link to the user's own station, in dB | [users] |
| `traffic` | packets that arrive, as integers | [link.ticks or 7, users] |
| `interference` | watts received from other cells | [users, prbs] |

A model may also have:
- `tables(link)`, whose result is worked out once for a config and comes back as `link.tables`;
- `check_in(scenario)`, which refuses a scenario that it does not hold for, like `Settings.check`;
- `ignores`, the names of scenario fields that have no effect under it;
- `peak_to_mean`, for traffic whose load in a burst is that many times the mean;
- `memory_ms`, how long its values stay alike, and for a channel or traffic `later(key, state,
  link)`, the drop's state at a random time. The count of rare losses reads both;
- `sizes(key, link)`, for traffic: [ticks, users] the packets' sizes over their mean;
- `combines_antennas = True`, for fading that returns the sum over a user's antennas;
- `usual_w(link)`, for interference: what a link whose reports average it hears;
- `coupled = True`, for interference that depends on what cells send. It is then also called for
  each TTI and mini-slot, with `link.power_w`.
"""

import dataclasses
from typing import Any, Protocol, Self

import jax

from jaxran.radio.grid import MINI_SLOTS, Band
from jaxran.radio.site import Site

CELLS_AXIS = "cells"  # the name of the `vmap` axis over the cells of a network


def _static(default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Link:
    """What a model is told. `init` sees no PRBs, because the drop must not depend on the config.

    Attributes:
        scenario: The settings.
        slot: [] slots of 1 ms since the run began.
        slice: "urllc" for users who are scheduled by mini-slot, and else "embb".
        users: How many there are.
        prb_center_mhz: [prbs] from the lower edge of the band.
        band: The lane's part of the grid, with the `prb_mhz` and `noise_dbw` of one PRB.
        ticks: The decisions in a slot: 7 in mini-slots, and else 1, or the TTIs under NR.
        load_per_ms: For traffic: [users] or [] packets.
        distances_m: [users] where a flow sets them, with NaN for other users; or None.
        speed_kmh: Likewise.
        power_w: For coupled interference: [cells, prbs] what each cell sends.
        tables: What the model's method `tables(link)` returned.

    Example:
        def no_fading(key, state, link):
            return state, jnp.ones((link.users, len(link.prb_center_mhz)))
    """

    scenario: Site
    slice: str = _static()  # "urllc" for users who are scheduled by mini-slot, and else "embb"
    users: int = _static()
    slot: Any = 0  # [] slots since the run began
    prb_center_mhz: Any = None  # [prbs] from the lower edge of the band
    band: Band = None  # type: ignore[assignment]  # the lane's part of the grid
    channel: Any = None  # the state of the users' channel; a `Placement` under a layout
    power_w: Any = None  # [cells, prbs] what each cell sends, for coupled interference
    tables: Any = None  # what the model's `tables` returned
    tick: Any = 0  # [] the lane's decision within the slot
    load_per_ms: Any = None  # [users] or [] packets
    packet_bytes: Any = None  # [users] or []
    distances_m: Any = None  # [users] where listed; NaN for a user that is dropped at random
    speed_kmh: Any = None  # [users] where a flow has its own; NaN for the others
    full_power_prbs: Any = None  # [users] in the uplink: on more, a user's power is spread
    up: bool = _static(False)  # whether the users send
    cces: int = _static(0)  # that the lane is sure of in each TTI; 0 if control is free
    most_prbs: int = _static(0)  # under any config: the size of a state by PRB
    cells: int = _static(0)  # in the layout
    ticks: int = _static(MINI_SLOTS)  # the lane's decisions in a slot
    lead_ms: float = _static(0.0)  # from the start of a tick's arrivals to that of its block
    first_user: int = _static(0)  # the number, among the cell's users, of the first of these
    flow_users: tuple[int, ...] = _static(())  # users of each flow, if there are several flows

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class Model(Protocol):
    """A channel, fading, traffic or interference model."""

    def __call__(self, key: jax.Array, state: Any, link: Link, /) -> tuple[Any, jax.Array]: ...


def init_state(model: Any, key: jax.Array, link: Link) -> Any:
    """The state that a model or a scheduler starts a run with."""
    init = hook(model, "init")
    return () if init is None else init(key, link)


def hook(part: Any, name: str, default: Any = None) -> Any:
    """An optional attribute of a model or a scheduler, also through a `Partial` around it."""
    return getattr(part, name, getattr(getattr(part, "func", None), name, default))
