"""Cells that hear each other."""

import chex
import jax
import numpy as np
import pytest

import jaxran
from jaxran import InputError, Scenario, SliceConfig, network, radio, schedulers
from jaxran.cell import summary, users
from tests.cell import twin
from tests.cell.helpers import first_come, flat

KEY = jax.random.key(5)
HALL = network.FactorySH(length_m=150, width_m=50, columns=3, rows=1)
SCENARIO = Scenario(
    embb_users=2, urllc_users=2, blocks=4, layout=HALL, fading=flat, urllc_packets_per_ms=3
)
RULES = {"embb": schedulers.round_robin, "urllc": first_come}
FULL = SliceConfig(embb_blocks=4, embb_power_share=1)


@pytest.fixture(scope="module")
def start():
    return jaxran.init(KEY, SCENARIO)


def played(state, *configs, scenario=SCENARIO):
    configs = jaxran.stack([config.fitted(scenario) for config in configs])
    shape = scenario.phy.largest_shape(scenario)
    return jax.device_get(jaxran.next_slot(state, scenario, configs, shape=shape, **RULES))


def gains(state, name):
    """[cells, users, cells] linear, from every cell."""
    where = jax.device_get(state.dynamics.users[name].channel)
    return np.float64(where.neighbours) + np.eye(3)[:, None] * 10 ** (where.gain_db[..., None] / 10)


def at_owners(by_user, slot):
    return np.take_along_axis(by_user, slot.embb.owner[:, :8], axis=1)


def test_at_full_power_the_sinr_is_the_geometrys_and_the_cheap_modes(start):
    gain = gains(start, "embb")
    own = np.einsum("cuc->cu", gain)
    expected = own / (gain.sum(axis=2) - own + twin.noise_w(4 * 720, SCENARIO))
    slot = played(start, FULL, FULL, FULL)
    np.testing.assert_allclose(slot.embb_sinr[:, 0, :8], at_owners(expected, slot), rtol=1e-4)

    loaded = SCENARIO.replace(interference=radio.Loaded(load=1))
    cell = jaxran.init(jax.random.fold_in(KEY, 0), loaded)
    slot = jaxran.next_slot(cell, loaded, FULL, **RULES)
    geometry_db = users.placed(KEY, loaded, 1)["embb"].sinr_db[0]
    np.testing.assert_allclose(
        10 * np.log10(slot.embb_sinr[0]), geometry_db[slot.embb.owner], atol=1e-3
    )


def test_among_silent_neighbours_a_cell_is_a_lone_one(start):
    silent = SliceConfig(embb_blocks=0, shared_blocks=0, urllc_blocks=0)
    slot = played(start, FULL, silent, silent)
    snr = np.einsum("cuc->cu", gains(start, "embb")) / twin.noise_w(4 * 720, SCENARIO)
    np.testing.assert_allclose(slot.embb_sinr[0, 0, :8], at_owners(snr, slot)[0], rtol=1e-4)


def test_cells_with_their_own_configs_match_a_numpy_twin(start):
    configs = [
        SliceConfig(
            embb_numerology=mu[0],
            urllc_numerology=mu[1],
            embb_blocks=own,
            urllc_blocks=urllc,
            embb_power_share=0.5,
        )
        for mu, own, urllc in [((0, 2), 1, 0), ((1, 1), 0, 1), ((2, 2), 2, 0)]
    ]
    slot = played(start, *configs)
    assert slot.punctured.any() and not slot.embb.violation.any()
    power_w = np.zeros((3, 28, 16))  # in each 28th of the slot and each 180 kHz
    for cell, config in enumerate(configs):
        width = 2**config.embb_numerology
        for prb in np.flatnonzero(slot.embb.owner[cell] >= 0):
            power_w[cell, :, prb * width :][:, :width] = slot.embb.power_w[cell, prb] / width
        width = 2**config.urllc_numerology
        for mini, prb in np.argwhere(slot.urllc.owner[cell] >= 0):
            watts = slot.urllc_problem.power_w[cell, mini, slot.urllc.owner[cell, mini, prb], prb]
            power_w[cell, 4 * mini :, 4 * config.embb_blocks + prb * width :][:4, :width] = (
                watts / width
            )
    gain = gains(start, "embb")
    for cell, config in enumerate(configs):
        width = 2**config.embb_numerology
        heard_w = power_w.reshape(3, width, -1, 16 // width, width).mean(axis=2).sum(axis=-1)
        heard_w[cell] = 0
        for prb in np.flatnonzero(slot.embb.owner[cell] >= 0):
            paths = gain[cell, slot.embb.owner[cell, prb]]
            unwanted_w = paths @ heard_w[..., prb] + twin.noise_w(180 * width, SCENARIO)
            sinr = slot.embb.power_w[cell, prb] * paths[cell] / unwanted_w
            np.testing.assert_allclose(slot.embb_sinr[cell, :width, prb], sinr, rtol=1e-3)


def test_cells_round_up_to_networks_which_are_the_samples():
    scenario = SCENARIO.replace(urllc_users=0, phy=radio.Nr(ideal=True))
    got = jaxran.simulate_cells(
        KEY, scenario, SliceConfig(embb_blocks=4), 4, 20, embb=schedulers.nr_fair
    )
    assert got.embb_user_mbps.shape == (6, 2) and not got.violations.any()
    by_network = got.embb_throughput_mbps.reshape(2, 3).mean(axis=1)
    half = 12.7062 * abs(by_network[0] - by_network[1]) / 2
    interval = summary.estimates(got, 0)["embb_throughput_mbps"]
    chex.assert_trees_all_close(interval.high, by_network.mean() + half, rtol=1e-4)


def test_what_cannot_be_a_network_is_refused(start):
    with pytest.raises(InputError, match="needs a layout"):
        Scenario(interference=radio.Coupled())
    with pytest.raises(InputError, match="each of 3 cells"):
        played(start, FULL, FULL)


def test_a_fixed_layout_is_checked_inside_the_callers_jit():
    scenario = SCENARIO.replace(**{"layout.carrier_ghz": 2.1}, urllc_users=0)
    run = jax.vmap(lambda key: jaxran.simulate(key, scenario, FULL, 2, **RULES).embb_ssr)
    assert jax.eval_shape(run, jax.random.split(KEY, 2)).shape == (2, 3)


def test_gradients_pass_through_coupled_cells_with_no_urllc_users():
    def total_mbps(power_w):
        scenario = SCENARIO.replace(urllc_users=0, power_w=power_w)
        return jaxran.simulate(KEY, scenario, FULL, 2, **RULES).embb_throughput_mbps.sum()

    with_slope = jax.jit(jax.value_and_grad(total_mbps))
    low, (_, slope), high = with_slope(0.9e-6)[0], with_slope(1e-6), with_slope(1.1e-6)[0]
    np.testing.assert_allclose(slope, (high - low) / 0.2e-6, rtol=0.02)
    assert slope > 0


def test_one_bad_traced_config_makes_its_network_nan_and_no_other(start):
    def throughput_mbps(shares):
        config = FULL.fitted(SCENARIO).replace(embb_power_share=shares)
        return jaxran.advance(start, SCENARIO, config, 1, **RULES).metrics().embb_throughput_mbps

    good, bad = jax.jit(jax.vmap(throughput_mbps))(np.array([[1, 1, 1], [1, 1.5, 1]]))
    assert np.isfinite(good).all()
    assert np.isnan(bad).all()


def test_a_network_of_one_cell_hears_nobody_under_a_stack_of_configs():
    alone = SCENARIO.replace(layout=network.FactorySH(columns=1, rows=1))
    configs = jaxran.stack([SliceConfig(embb_blocks=n).fitted(alone) for n in (1, 3)])
    shape, state = alone.phy.largest_shape(alone), jaxran.init(KEY, alone)

    def played_under(config):
        return jaxran.next_slot(state, alone, config, shape=shape, **RULES)[1]

    one_by_one = [played_under(jax.tree.map(lambda x, n=n: x[n], configs)) for n in range(2)]
    together = jax.vmap(played_under)(configs)
    for ours, each in zip(*map(jax.tree.leaves, (together, jaxran.stack(one_by_one))), strict=True):
        np.testing.assert_allclose(np.float64(ours), np.float64(each), rtol=1e-4)
