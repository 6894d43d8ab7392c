"""The smooth link: gradients against finite differences, and values against the real link."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import Flow, Scenario, Slice, SliceConfig, network, radio, schedulers

KEY, CONFIG = jax.random.key(0), SliceConfig(embb_blocks=0, urllc_blocks=0)
COMMANDS = Flow(users=4, mini_slots=True, whole_packets=True, packets_per_ms=1, deadline_ms=1)
CELL = Scenario(
    flows={"commands": COMMANDS, "video": Flow(users=1, slice="video"), "phones": Flow(users=3)},
    slices={"video": Slice(min_share=0.4)},
    phy=radio.Nr(bandwidth_mhz=10),
    fading=radio.Tdl(speed_kmh=30),
    radius_m=250,
)
NAMES = ("phy.urllc_margin_db", "power_w", "slices.video.min_share")


def results(values, key=KEY, slots=20):
    scenario = CELL.replace(**dict(zip(NAMES, values, strict=True)))
    return jaxran.simulate_smooth(key, scenario, CONFIG, slots)


def test_gradients_reach_the_margin_the_power_and_the_share():
    def measures(values):
        flows = results(values)
        rates = [flows[name].throughput_mbps.sum() for name in ("video", "phones")]
        return jnp.log(jnp.array([flows["commands"].loss.mean(), *rates]))

    at, steps = jnp.array([5.0, 1.0, 0.4]), np.diag([0.02, 0.005, 0.01])
    slopes, measures = jax.jit(jax.jacrev(measures))(at), jax.jit(measures)
    differences = [(measures(at + x) - measures(at - x)) / (2 * x.sum()) for x in steps]
    np.testing.assert_allclose(slopes.T, differences, rtol=0.1, atol=0.01)
    assert abs(slopes[0, 0]) > 0.01 and slopes[1, 1] > 0
    np.testing.assert_allclose(slopes[1:, 2], [1 / 0.4, -1 / 0.6], rtol=1e-3)


@pytest.mark.slow
def test_its_loss_follows_the_real_link_over_margins():
    keys = jax.vmap(jax.random.fold_in, (None, 0))(KEY, jnp.arange(32))
    smooth = jax.jit(lambda x: jax.vmap(lambda key: results([x, 1.0, 0.4], key, 100))(keys))
    for margin_db in (-6.0, 0.0, 8.0):
        scenario = CELL.replace(**{NAMES[0]: margin_db})
        real = jaxran.simulate_cells(
            KEY, scenario, CONFIG, 32, 100, urllc=schedulers.earliest_deadline
        )
        ratio = smooth(margin_db)["commands"].loss.mean() / real.flows["commands"].loss.mean()
        assert 0.5 < ratio < 2


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (Scenario(), "phy must be nr"),
        (CELL.replace(layout=network.FactoryDH()), "must not be coupled"),
        (CELL.replace(**{"flows.phones.direction": "up"}), "in the downlink"),
    ],
)
def test_what_it_does_not_model_is_refused(scenario, message):
    with pytest.raises(jaxran.InputError, match=message):
        jaxran.simulate_smooth(KEY, scenario, CONFIG)
