"""The first step of a slot: everything that chance decides before any scheduler acts."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.cell.state import Dynamics, Radio, by_antenna
from jaxran.ops import draws
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link


class SliceKeys(NamedTuple):
    """A slot's keys for one slice."""

    channel: Array
    fading: Array
    interference: Array
    scheduler: Array  # [7] for URLLC
    decoding: Array


class Keys(NamedTuple):
    """A slot's keys. They depend on the cell's key and the slot's number alone."""

    embb: SliceKeys
    urllc: SliceKeys
    traffic: Array


class Channel(NamedTuple):
    """One slice's channel in one slot."""

    gain: Array  # [users, prbs] SNR per watt
    interference_w: Array | None  # [users, prbs]; under coupling, from the last slot's powers


class Draws(NamedTuple):
    """What chance decided for one slot."""

    embb: Channel
    urllc: Channel
    arrived: Array  # [7, urllc users]
    failure_floor: Any = None  # [urllc users] blocks that can go again fail at least this often


def keys_of(now: Dynamics) -> Keys:
    """The keys of the coming slot. The order of the first thirteen fixes what a seed draws."""
    keys = draws.slot_keys(now.key, now.slot, 10 + MINI_SLOTS)
    embb_channel, embb_fading, urllc_channel, urllc_fading, traffic, embb = keys[:6]
    urllc = keys[6 : 6 + MINI_SLOTS]
    embb_others, embb_decoding, urllc_others, urllc_decoding = keys[6 + MINI_SLOTS :]
    return Keys(
        SliceKeys(embb_channel, embb_fading, embb_others, embb, embb_decoding),
        SliceKeys(urllc_channel, urllc_fading, urllc_others, urllc, urllc_decoding),
        traffic,
    )


def draw(now: Dynamics, keys: Keys, embb: Link, urllc: Link) -> tuple[Dynamics, Draws]:
    """Step each of the scenario's models."""
    embb_radio, embb_channel = draw_channel(now.embb, keys.embb, embb)
    urllc_radio, urllc_channel = draw_channel(now.urllc, keys.urllc, urllc)
    traffic, arrived = urllc.scenario.traffic(keys.traffic, now.traffic, urllc)
    now = now._replace(embb=embb_radio, urllc=urllc_radio, traffic=traffic)
    return now, Draws(embb_channel, urllc_channel, arrived.astype(jnp.int32))


def draw_channel(radio: Radio, keys: SliceKeys, link: Link) -> tuple[Radio, Channel]:
    """One slice's mean gain, fading and interference."""
    scenario = link.scenario
    channel, mean = mean_gain(radio.channel, keys.channel, link)
    fading, fast = by_antenna(
        lambda key, state: scenario.fading(key, state, link), keys.fading, link, radio.fading
    )
    if scenario.antennas > 1:  # maximum-ratio combining
        fast = fast.sum(axis=0)
    others, heard_w = radio.interference, None
    if scenario.interferers is not None:
        others, heard_w = scenario.interferers(keys.interference, others, link)
    radio = radio._replace(channel=channel, fading=fading, interference=others)
    return radio, Channel(mean[:, None] * fast, heard_w)


def mean_gain(state: Any, key: Array, link: Link) -> tuple[Any, Array]:
    """[users] mean SNR per watt. The clip keeps float32 finite, far outside any real link."""
    if link.scenario.layout is None:
        state, gain_db = link.scenario.channel(key, state, link)
    else:
        gain_db = state.gain_db
    return state, 10 ** (jnp.clip(gain_db - link.band.noise_dbw, -200, 200) / 10)
