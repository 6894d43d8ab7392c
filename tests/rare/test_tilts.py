"""Each tilt alone, weighted by the whole mixture, against closed forms of rare events."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxran
from jaxran import radio
from jaxran.cell import state
from jaxran.ops import draws
from jaxran.rare.tilts import catalog, mixture
from jaxran.slices import shape_of
from tests.cell.helpers import flat

SLOTS, EPISODES = 4, 20_000
CONFIG = jaxran.SliceConfig(embb_blocks=0, shared_blocks=0)


def no_packets(key, state, link):
    return state, jnp.zeros((7, link.users), int)


def drawn(part, **fields):
    """[episodes] weights, and [episodes, slots, ...] the values of one model under its tilt."""
    still = {"fading": flat, "traffic": no_packets, "embb_users": 0, "blocks": 1}
    scenario = jaxran.Scenario(**still | fields)
    config, start = CONFIG.fitted(scenario), mixture.untuned(scenario)
    shape = shape_of(config, scenario)
    kind = catalog.tilts_of(scenario)[part]

    def episode(key):
        floats, band = scenario.as_floats(), scenario.phy.grid(scenario, config, shape).urllc
        link = state.reader(floats).link("urllc", scenario.urllc_users)
        link = link._replace(
            band=band, prb_center_mhz=band.center_mhz, load_per_ms=floats.urllc_packets_per_ms
        )
        model, aim = getattr(floats, part), mixture.choose(key, jax.tree.map(jnp.asarray, start))
        link = link._replace(tables=model.tables(link) if part == "traffic" else None)
        tilt, keys = (
            kind(model, link, jnp.int32(SLOTS)),
            draws.slot_keys(key, jnp.int32(1), SLOTS + 2),
        )
        last, values = jax.lax.scan(
            lambda now, turn: tilt.step(turn[0], now, aim, turn[1]),
            tilt.start(keys[0], aim),
            (keys[2:], jnp.arange(SLOTS)[::-1]),
        )
        return mixture.weigh(start, tilt.log_ratios(last))[0], values

    keys = draws.slot_keys(jax.random.key(0), jnp.int32(0), EPISODES)
    return map(np.float64, jax.jit(jax.vmap(episode))(keys))


def assert_mean(weights, values, exact, within=0.5):
    """The weighted mean is within four of its errors, and those are small."""
    terms = weights * values
    error = terms.std() / math.sqrt(len(terms))
    assert abs(terms.mean() - exact) < 4 * error < within * exact
    assert weights.max() <= 1.001 / mixture.PLAIN_SHARE


def test_bursts_keep_their_law_across_the_window():
    model = radio.Bursts(on_share=0.05, burst_ms=1)
    fields = {"urllc_users": 3, "urllc_packets_per_ms": 0.35, "deadline_ms": 0.3}
    weights, packets = drawn("traffic", traffic=model, **fields)
    packets = packets.reshape(EPISODES, -1, 3)
    on = np.arange(1, 4)
    exact = stats.binom.pmf(on, 3, 0.05) @ stats.poisson.sf(4, on)
    assert_mean(weights, np.mean(packets[:, -9:-2].sum(axis=2) >= 5, axis=1), exact)
    for lag in (2, 10):
        together = 0.05**2 * (1 + 19 * math.exp(-lag / (7 * 0.95)))
        assert_mean(weights, np.mean(packets[:, -1] * packets[:, -1 - lag], axis=1), together)


def test_deep_fades_on_two_antennas():
    weights, power = drawn("fading", urllc_users=1, antennas=2, fading=radio.Rayleigh())
    assert_mean(weights, power[:, -1, 0, 0] < 1e-5, stats.gamma.cdf(1e-5, 2))
    assert_mean(weights, power[:, 0, 0, 0] * power[:, -1, 0, 0], 4, 0.1)
