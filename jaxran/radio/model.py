"""The one interface of channel, fading, traffic and interference models.

A model is any callable `(key, state, link) -> (state, value)`, called once a slot for each slice
it concerns, with a fresh key. Its state is empty unless it has a method `init(key, link)`. A model
that holds arrays must be a pytree: a `Settings` subclass or a `jax.tree_util.Partial`.

| Field of `Scenario` | Value | Shape |
|---|---|---|
| `channel` | mean received power over sent power, in dB | [users] |
| `fading` | power gain, mean 1 | [users, prbs] |
| `traffic` | packets that arrive, as integers | [7, users] |
| `interference` | watts received from other cells | [users, prbs] |

A model may also have:
- `check_in(scenario)`, which refuses a scenario that it does not hold for, like `Settings.check`;
- `ignores`, the names of scenario fields that have no effect under it;
- `peak_to_mean`, for traffic whose load in a burst is that many times the mean;
- `memory_ms`, how long its values stay alike, and for a channel or traffic `later(key, state,
  link)`, the drop's state at a random time. The count of rare losses reads both;
- `coupled = True`, for interference that depends on what cells send. It is then also called for
  each TTI and mini-slot, with `link.power_w`.
"""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import jax

if TYPE_CHECKING:
    from jaxran.radio.grid import Band
    from jaxran.scenario import Scenario

CELLS_AXIS = "cells"  # the name of the `vmap` axis over the cells of a network


class Link(NamedTuple):
    """What a model is told. `init` sees no PRBs, because the drop must not depend on the config."""

    scenario: "Scenario"
    slice: Literal["embb", "urllc"]
    users: int
    slot: Any = 0  # [] slots since the run began
    prb_center_mhz: Any = None  # [prbs] from the lower edge of the band
    band: "Band" = None  # type: ignore[assignment]  # the slice's part of the grid
    channel: Any = None  # the state of the slice's channel; a `Placement` under a layout
    power_w: Any = None  # [cells, prbs] what each cell sends, for coupled interference
    tables: Any = None  # what the phy's `tables` returned

    @property
    def most_prbs(self) -> int:
        """The most PRBs that any config gives the slice: the size of a state by PRB."""
        return getattr(self.scenario.phy.largest_shape(self.scenario), f"{self.slice}_prbs")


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
