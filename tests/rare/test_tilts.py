"""Each tilt alone, weighted by the whole mixture, against closed forms of rare events."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxran
from jaxran import network, radio
from jaxran.cell import state
from jaxran.ops import draws
from jaxran.radio.model import CELLS_AXIS
from jaxran.rare import mixture
from jaxran.rare.tilts import catalog
from jaxran.slices import shape_of
from tests.cell.helpers import flat

SLOTS, EPISODES = 4, 20_000
CONFIG = jaxran.SliceConfig(embb_blocks=0, shared_blocks=0)


def no_packets(key, state, link):
    return state, jnp.zeros((7, link.users), int)


def drawn(part, cells=None, **fields):
    """[episodes] weights, and [episodes, slots, ...] the values of one model under its tilt."""
    still = {"fading": flat, "traffic": no_packets, "embb_users": 0, "blocks": 1}
    scenario = jaxran.Scenario(**still | fields)
    config, start = CONFIG.fitted(scenario), mixture.untuned(scenario)
    shape = shape_of(config, scenario)
    kind = catalog.tilts_of(scenario)[part]

    def episode(key, start, cell):
        floats, band = scenario.as_floats(), scenario.phy.grid(scenario, config, shape).urllc
        link = (
            state.reader(floats)
            .link("urllc", scenario.urllc_users)
            ._replace(
                band=band,
                prb_center_mhz=band.center_mhz,
                load_per_ms=floats.urllc_packets_per_ms,
                channel=state.Placement(0, None, jnp.array([[0.0, 1, 1, 1]]), None, None, None),
            )
        )
        model, aim = getattr(floats, part), mixture.choose(key, start, bool(cells))
        link = link._replace(tables=model.tables(link) if part == "traffic" else None)
        tilt, keys = kind(model, link, jnp.int32(SLOTS)), draws.slot_keys(key, cell + 1, SLOTS + 2)
        first = tilt.start(keys[0], aim)
        last, values = jax.lax.scan(
            lambda now, turn: tilt.step(turn[0], now, aim, turn[1]),
            first,
            (keys[2:], jnp.arange(SLOTS)[::-1]),
        )
        log_ratios = kind.in_network(tilt.log_ratios(last)) if cells else tilt.log_ratios(last)
        return mixture.weigh(start, log_ratios, bool(cells))[0], values

    run = jax.vmap(episode, (None, 0, 0), axis_name=CELLS_AXIS) if cells else episode
    keys = draws.slot_keys(jax.random.key(0), jnp.int32(0), EPISODES)
    numbers = jnp.arange(cells) if cells else jnp.int32(0)
    return map(np.float64, jax.jit(jax.vmap(run, (0, None, None)))(keys, start, numbers))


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


def test_a_network_shares_one_weight():
    hall = network.FactoryDH(columns=2, rows=1)
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 0.7, "traffic": radio.Poisson()}
    weights, packets = drawn("traffic", cells=2, layout=hall, **fields)
    np.testing.assert_array_equal(weights[:, 0], weights[:, 1])
    busy = (packets[:, :, -1, :, 0] >= 3).all(axis=1).mean(axis=1)
    assert_mean(weights[:, 0], busy, stats.poisson.sf(2, 0.1) ** 2, 0.7)
    assert_mean(weights[:, 0], packets[:, 1, -1, 0, 0] >= 5, stats.poisson.sf(4, 0.1), 0.7)


def test_slow_fades_on_two_antennas_keep_their_correlation():
    fields = {"urllc_users": 1, "antennas": 2, "deadline_ms": 1}
    weights, power = drawn("fading", fading=radio.GaussMarkov(speed_kmh=30), **fields)
    power, kept = power[..., 0, 0], special.j0(2 * math.pi * 30 / 3.6 * 3.5 / 299.792458) ** 2
    assert_mean(weights, power[:, -1] < 1e-5, stats.gamma.cdf(1e-5, 2))
    assert_mean(weights, power[:, 0] * power[:, -1], 4 + 2 * kept**3, 0.1)
    fade = (np.arange(200) + 0.5) / 200 * 0.05
    stays = stats.ncx2.cdf(0.1 / (1 - kept), 4, 2 * kept * fade / (1 - kept))
    assert_mean(
        weights,
        (power[:, -2:] < 0.05).all(axis=1),
        0.05 * np.mean(stats.gamma.pdf(fade, 2) * stays),
        1.0,
    )


def test_neighbours_that_all_send():
    models = {
        "layout": network.FactoryDH(columns=2, rows=2),
        "interference": radio.Loaded(load=0.002),
    }
    weights, heard_w = drawn("interference", urllc_users=1, **models)
    assert_mean(weights, heard_w[:, -1, 0, 0] > 2.5, 0.002**3)


@pytest.mark.parametrize(
    ("fields", "plain"),
    [
        ({}, ()),
        ({"traffic": no_packets, "phy": radio.Nr()}, ("traffic", "fading")),
        (
            {"traffic": radio.Periodic(jitter_ms=1), "fading": radio.Multipath()},
            ("traffic", "fading"),
        ),
    ],
)
def test_the_models_that_no_tilt_reaches_are_named(fields, plain):
    assert catalog.untilted(jaxran.Scenario(**fields)) == plain
