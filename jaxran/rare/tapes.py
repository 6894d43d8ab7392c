"""All that chance decides in an episode, in a form that can be changed a little at a time.

The built-in models draw from tapes of standard normal values. The rest draws from keys: the time of
the restart, the schedulers, the decoding of TTIs, and a model of one's own. A move turns some tapes
towards fresh values (preconditioned Crank-Nicolson), and draws some keys anew. Either leaves the
law of the draws as it was.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import radio
from jaxran.cell.lanes import structure_of
from jaxran.ops import draws
from jaxran.rare.memory import fade_ms
from jaxran.scenario import Scenario

Stream = tuple[str, str]  # a lane or a home, and a field of `cell.draw.Keys`
STRETCHES = 16  # of an episode, each with a key of its own
# What a move can change. "start" is the state in which fading, blockage and bursts begin.
PARTS = ("start", "fading", "traffic", "sizes", "decoding", "interference", "blockage", "keys")

# By exact type, since a subclass may draw in any other way
_FADING = (radio.Rayleigh, radio.GaussMarkov, radio.Multipath, radio.Tdl)
_CLOCKED = (radio.Periodic, radio.Xr)  # whose state holds a key
_TRAFFIC = (radio.Poisson, radio.Files, radio.Bursts, *_CLOCKED)


class Chance(NamedTuple):
    """One episode's. Time is counted back from its last slot."""

    restart: Array  # [2] the words of a key
    keys: Array  # [cells, STRETCHES, 2]
    start: dict[Stream, Array]  # [cells, rows, columns], whose columns are users or PRBs
    slots: dict[Stream, Array]  # [cells, taped slots, rows, columns]. Earlier slots use keys.


class Move(NamedTuple):
    """A proposal. With the largest angle, every part and all slots, it draws an episode afresh."""

    key: Any  # a key, or on the host its [2] words
    angle: Any  # [] up to pi / 2. A key is drawn anew with the square of its sine.
    parts: Array  # [PARTS] which it changes
    span: Any  # [2] the slots that it changes, as the range of those left after them
    stride: Any  # [] it changes one in so many of the tapes' columns


def streams_of(scenario: Scenario, slots: int) -> tuple[list[Stream], list[Stream]]:
    """The streams that can be taped: at the start, and in each of so many slots."""
    structure, flows, start, each = structure_of(scenario), scenario.all_flows(), [], []
    for home in structure.homes:
        if type(scenario.fading) in _FADING:
            start.append((home.name, "fading"))
            # The start of a slow delay line decides its fades, and its noise is most of all draws.
            lasts = min(fade_ms(scenario, flows[name]) for name, _ in home.flows)
            each += start[-1:] * (type(scenario.fading) is not radio.Tdl or lasts < slots)
        if type(scenario.blockage) is radio.Blockage:
            start.append((home.name, "blockage"))
            each += start[-1:]
    for lane in structure.lanes:
        models = {type(flows[x.name].model) for x in lane.members if x.has_packets}
        if models and models <= set(_TRAFFIC):
            start += [(lane.name, "traffic")] * models.isdisjoint(_CLOCKED)
            each += [(lane.name, "traffic"), *[(lane.name, "sizes")] * lane.some("sizes_vary")]
        each += [(lane.name, "decoding")] * lane.mini_slots
        each += [(lane.name, "interference")] * (type(scenario.interferers) is radio.Loaded)
    return start, each


def moved(chance: Chance, move: Move, slots: Array) -> Chance:
    """The proposal, for an episode of so many slots."""
    keys = iter(draws.slot_keys(move.key, jnp.int32(0), 5 + len(chance.start) + len(chance.slots)))
    (first, end), does = move.span, dict(zip(PARTS, move.parts, strict=True))
    offset = jnp.int32(draws.uniform(next(keys), len(chance.keys), 1) * move.stride)

    def turned(normals: Array, where: Array) -> Array:
        is_chosen = (jnp.arange(normals.shape[-1]) + offset) % move.stride == 0
        where = where & jnp.expand_dims(is_chosen, range(1, normals.ndim - 1))
        noise = normal(next(keys), normals.size).reshape(normals.shape)
        is_whole = move.angle >= np.pi / 2
        new = jnp.where(is_whole, 0, jnp.cos(move.angle)) * normals + jnp.sin(move.angle) * noise
        return jnp.where(where, new, normals).astype(normals.dtype)

    def redrawn(words: Array, where: Array) -> Array:
        luck = draws.uniform(next(keys), 1, np.size(where)).reshape(np.shape(where))
        is_new = where & ((luck <= jnp.sin(move.angle) ** 2) | (move.angle >= np.pi / 2))
        new = jax.random.bits(next(keys), words.shape, jnp.uint32)
        return jnp.where(is_new[..., None], new, words)

    def in_slots(stream: Stream, normals: Array) -> Array:
        left = jnp.arange(normals.shape[1])[:, None, None]
        return turned(normals, does[stream[1]] & (first <= left) & (left < end))

    stretch = jnp.arange(STRETCHES)
    is_inside = (stretch_of(first, slots) <= stretch) & (stretch <= stretch_of(end - 1, slots))
    return Chance(
        restart=redrawn(chance.restart, does["keys"] & (end >= slots)),
        keys=redrawn(chance.keys, does["keys"] & is_inside),
        start={name: turned(x, does["start"]) for name, x in chance.start.items()},
        slots={name: in_slots(name, x) for name, x in chance.slots.items()},
    )


def stretch_of(left: Any, slots: Any) -> Any:
    """The key of the slot after which so many are left."""
    return left * STRETCHES // jnp.maximum(slots, STRETCHES)


def normal(key: Array, length: int) -> Array:
    """[length] standard normal values, with the key's axis of cells if it has one."""
    both = draws.complex_normal(key, 1, -(-length // 2))
    return np.sqrt(2) * both.reshape(-1, *key.shape)[:length]
