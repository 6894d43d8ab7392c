"""Layers: the formula against full matrices, and the blocks and results of a slot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from eval import compare_layers
from jaxran import network, radio, schedulers
from jaxran.cell import spectrum
from jaxran.radio.nr import layers


def test_a_layer_solves_the_receivers_equation_and_comes_back():
    rng = np.random.default_rng(0)
    shares, direct = jnp.asarray(rng.uniform(0.05, 1, (9, 4, 1))), jnp.asarray(rng.random((9, 1)))
    ranks = layers.by_rank(shares.at[:, 0].set(1), direct, 4, 4)
    sinr = jnp.asarray(10 ** rng.uniform(-4, 5, (9, 20, 1)))
    each = ranks.each(sinr)
    solved = ranks.scale * sinr * (1 + ranks.kept * each) / (1 + each)
    np.testing.assert_allclose(each, solved, rtol=1e-4)
    np.testing.assert_allclose(each[0], sinr, rtol=1e-4)
    np.testing.assert_allclose(ranks.single(each) / sinr, 1, rtol=1e-4)


@pytest.mark.parametrize(("antennas", "in_sight"), [(4, False), (2, True)])
def test_a_layout_that_guided_no_constant_follows_full_matrices(antennas, in_sight):
    layout = network.MicroSites(sites=7, array="4x4x2/16")
    twin, ours = compare_layers.compare(layout, in_sight, antennas, users=40, seed=5)
    np.testing.assert_allclose(ours.bits, twin.bits, rtol=0.15)  # with the noise of so few users
    assert abs(ours.bits / twin.bits - 1).mean() < 0.06 and abs(ours.rank - twin.rank).mean() < 0.2


@pytest.mark.parametrize(("most", "antennas", "rank"), [(3, 4, 3)])
def test_a_lone_strong_user_gets_the_standards_block_on_every_layer(most, antennas, rank):
    scenario = jaxran.Scenario(
        layout=network.IndoorHotspot(length_m=6, width_m=6, columns=1, rows=1),
        phy=radio.Nr(bandwidth_mhz=20, max_layers=most, ideal=True),
        embb_users=1,
        urllc_users=0,
        antennas=antennas,
        power_w=100,
    )
    config = jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0)
    metrics = jaxran.simulate_cells(
        jax.random.key(0), scenario, config, 2, 20, embb=schedulers.nr_fair
    )
    bits = radio.nr.transport_block_bits(table=2, mcs=27, prbs=51, symbols=13, layers=rank)
    np.testing.assert_allclose(metrics.embb_throughput_mbps, 2 * bits / 1000, rtol=1e-5)
    np.testing.assert_array_equal(metrics.blocks_by_rank, [[0] * (rank - 1) + [40]] * 2)
    found = spectrum.describe(metrics, scenario)["downlink"]
    assert (found["mean_rank"], found["mean_mcs"]) == (rank, 27)
    assert found["cell_bps_per_hz"]["mean"] == pytest.approx(2 * bits / 1000 / 20, rel=1e-5)
    assert found["p5_user_bps_per_hz"] == pytest.approx(2 * bits / 1000 / 20, rel=1e-5)


def test_the_uplink_gains_from_every_port():
    def received(array):
        layout = network.FactorySL(columns=1, rows=1, array=array)
        scenario = jaxran.Scenario(
            layout=layout,
            phy=radio.Nr(bandwidth_mhz=5, ideal=True),
            flows={"camera": jaxran.Flow(users=1, direction="up")},
        )
        state = jaxran.init(jax.random.key(0), scenario)
        return jaxran.next_slot(state, scenario, jaxran.SliceConfig()).up.embb_sinr.sum().item()

    assert received("2x4x1") == pytest.approx(8 * received("1x1x1"), rel=0.02)
