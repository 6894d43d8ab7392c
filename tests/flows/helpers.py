"""Cells whose capacity is known exactly."""

import jax
import numpy as np
from jax.tree_util import Partial

import jaxran
from jaxran import Scenario, SliceConfig, radio
from tests.cell.helpers import at_snr, flat

KEY = jax.random.key(3)


def steady(flows, snr_db=20.0, **fields):
    """A cell in which every user has one SNR on every PRB, at all times."""
    return Scenario(flows=flows, channel=Partial(at_snr, snr_db), fading=flat, **fields)


def with_room(bits, flows, **fields):
    """Under the papers' link, a cell of one block that carries `bits` in each slot."""
    snr_db = 10 * np.log10(2 ** (bits / 720) - 1)
    return steady(flows, snr_db, blocks=1, **fields)


def nr(**fields):
    return radio.Nr(**{"bandwidth_mhz": 10, "ideal": True, **fields})


def many(scenario, cells, slots, warm=0, **rules):
    """[cells, ...] metrics, after `warm` slots."""
    keys, config = jax.random.split(KEY, cells), SliceConfig()
    states = jax.vmap(jaxran.init, (0, None))(keys, scenario)
    for length in (warm, slots):
        states = jax.vmap(
            lambda state, slots: jaxran.advance(state, scenario, config, slots, **rules), (0, None)
        )(states.clear_metrics(), jax.numpy.int32(length))
    return jax.device_get(states.metrics())
