"""Interference of one's own: a jammer as loud as nine times the noise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxran
from jaxran import schedulers
from tests.cell.helpers import at_snr, flat


def jammer(key, state, link):
    noise_w = 10 ** (link.band.noise_dbw / 10)
    return state, jnp.full((link.users, len(link.prb_center_mhz)), 9 * noise_w)


def test_a_jammer_costs_ten_decibels():
    channel = Partial(at_snr, 20.0)
    scenario = jaxran.Scenario(urllc_users=0, interference=jammer, channel=channel, fading=flat)
    config = jaxran.SliceConfig(embb_blocks=12, embb_power_share=1)
    got = jaxran.simulate(jax.random.key(0), scenario, config, 5, embb=schedulers.round_robin)
    assert got.embb_throughput_mbps == pytest.approx(12 * 0.72 * np.log2(11), rel=1e-4)
