"""Gradients, windows, and what a run may not change."""

import chex
import jax
import pytest

import jaxran
from jaxran import InputError, Scenario, SliceConfig, radio, schedulers
from jaxran.ops.compiler import as_accelerator
from tests.cell.helpers import first_come

KEY, CONFIG = jax.random.key(4), SliceConfig()


def test_the_gradient_of_throughput_in_power_matches_finite_differences():
    def throughput(power_w):
        scenario = Scenario(urllc_users=0, power_w=power_w)
        return jaxran.simulate(
            KEY, scenario, CONFIG, 300, embb=schedulers.max_rate
        ).embb_throughput_mbps

    both = jax.jit(jax.value_and_grad(throughput))
    slope = float(both(1.05)[0] - both(0.95)[0]) / 0.1
    assert float(both(1.0)[1]) == pytest.approx(slope, rel=5e-3)


def test_the_rate_is_judged_over_windows():
    scenario, rules = (
        Scenario(rate_window_ms=3),
        {"embb": schedulers.round_robin, "urllc": first_come},
    )
    start = jaxran.init(KEY, scenario)
    one = jaxran.advance(start, scenario, CONFIG, 10, **rules)

    # The rate is judged over slots 0-2, 3-5, 6-8 and 9.
    met, state = 0, start
    for slots in (3, 3, 3, 1):
        state = jaxran.advance(state.clear_metrics(), scenario, CONFIG, slots, **rules)
        met += slots / 10 * (state.metrics().embb_user_mbps >= 0.999 * 4)
    chex.assert_trees_all_close(one.metrics().embb_user_ssr, met, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"radius_m": 400},
        {"shadowing_db": 9},
        {"pathloss_exponent": 3},
        {"urllc_distances_m": [50] * 4},
        {"channel": radio.UrbanMacro()},
        {"embb_users": 5},
        {"deadline_ms": 1},
        {"antennas": 2},
    ],
)
def test_a_run_refuses_a_change_that_its_drop_would_ignore(change):
    with pytest.raises(InputError, match=next(iter(change))):
        jaxran.advance(jaxran.init(KEY, Scenario()), Scenario(**change), CONFIG, 1)


def test_such_a_change_gives_nan_when_traced():
    scenario = Scenario(embb_users=1, urllc_users=0)

    def ssr(radius_m):
        state, later = jaxran.init(KEY, scenario), scenario.replace(radius_m=radius_m)
        return (
            jaxran.advance(state, later, CONFIG, 1, embb=schedulers.round_robin).metrics().embb_ssr
        )

    assert jax.numpy.isnan(jax.jit(jax.vmap(ssr))(jax.numpy.array([500.0, 499]))).tolist() == [
        False,
        True,
    ]


def test_an_accelerator_gives_the_same():
    scenario, rules = (
        Scenario(embb_users=3, urllc_users=1),
        {"embb": schedulers.max_rate, "urllc": first_come},
    )
    usual = jaxran.simulate_cells(KEY, scenario, CONFIG, 2, 3, **rules)
    with as_accelerator(True):
        filled = jaxran.simulate_cells(KEY, scenario, CONFIG, 2, 3, **rules)
    chex.assert_trees_all_close(filled, usual, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("users", [0, 2])
def test_a_network_on_nr_keeps_its_types_in_64_bit_mode_and_with_no_users(users):
    factory = jaxran.preset("factory")
    changes = {
        "phy.tdd_pattern": "DDDSU",
        "deadline_ms": 3,
        "embb_users": users,
        "urllc_users": users,
    }
    scenario, rules = (
        factory.scenario.replace(**changes),
        {"embb": factory.embb, "urllc": factory.urllc},
    )
    with jax.enable_x64(True):
        got = jax.eval_shape(lambda s: jaxran.simulate(KEY, s, CONFIG, 3, **rules), scenario)
    assert got.embb_user_mbps.shape == (6, users) and got.embb_ssr.dtype == float
