import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxran
from jaxran import InputError, Scenario, SliceConfig, radio, schedulers
from jaxran.cell.margin import puncture_margin
from jaxran.radio.phy import EmbbSent
from jaxran.radio.phy.shannon import user_rates_mbps
from jaxran.slices import make_grid, shape_of
from tests.cell.helpers import first_come, flat

KEY = jax.random.key(1)


@pytest.mark.parametrize(
    ("harm", "loss"),
    [
        (radio.Linear(), lambda x: x),
        (radio.Convex(), lambda x: x**2),
        (radio.Convex(exponent=3, fatal_share=0.2), lambda x: np.minimum(x / 0.2, 1) ** 3),
        (radio.Threshold(fatal_share=0.2), lambda x: x > 0.2),
        (radio.Threshold(fatal_share=0), lambda x: x > 0),
    ],
)
def test_harm_acts_on_the_punctured_share_of_each_users_tti(harm, loss):
    rng = np.random.default_rng(1)
    owner, rate = rng.integers(-1, 5, 20), rng.uniform(0.1, 3, 20)
    punctured = rng.uniform(size=(4, 20)) * (rng.uniform(size=(4, 20)) < 0.3)
    sinr = jnp.float32(2**rate - 1)
    got = user_rates_mbps(EmbbSent(jnp.int32(owner), sinr, sinr[None], punctured), 1.0, 6, harm)
    for user in range(5):
        mine = rate * (owner == user)
        expected = mine.sum() * (1 - loss(punctured @ mine / mine.sum()))
        np.testing.assert_allclose(got[:, user], expected, atol=1e-4)
    assert not got[:, 5].any()


TRACE = radio.Trace(snr_db=[25, 35, 30], row_ms=[3, 1, 2])
MIXES = {
    "fading.speed_kmh": Scenario(
        channel=radio.UrbanMicro(),
        fading=radio.Multipath(speed_kmh=30),
        traffic=radio.Periodic(),
        harm=radio.Convex(),
        radius_m=60,
        urllc_distances_m=[20, 30, 20, 15],
        min_rate_factors=[0, 0, 0, 1e3, 1e3, 1e3],
    ),
    "traffic.on_share": Scenario(
        channel=TRACE,
        traffic=radio.Bursts(),
        harm=radio.Threshold(),
        urllc_wait=True,
        load_factors=[0, 1, 2, 1],
        min_rate_factors=[0, 0, 0, 1e3, 1e3, 1e3],
    ),
}


@pytest.mark.parametrize("name", MIXES)
def test_models_give_one_cell_traced_or_concrete_whole_or_in_pieces(name):
    scenario, config = MIXES[name], SliceConfig()
    rules = {"embb": schedulers.round_robin, "urllc": first_come}
    state = jaxran.init(KEY, scenario)
    for slots in (7, 1, 22):
        state = jaxran.advance(state, scenario, config, slots, **rules)
    pieces = state.metrics()
    assert pieces.embb_ssr == pytest.approx(0.5) and 0 < pieces.urllc_lost < pieces.urllc_arrived

    def run(value, config):
        return jaxran.simulate(KEY, scenario.replace(**{name: value}), config, 30, **rules)

    home, field = name.split(".")
    values = np.array([getattr(getattr(scenario, home), field), 0.5, -1])
    mapped = jax.jit(jax.vmap(run))(values, jaxran.stack([config] * 3))
    chex.assert_trees_all_close(jaxran.pick(mapped, 0), pieces, rtol=1e-4, atol=1e-6)
    assert mapped.embb_throughput_mbps[1] != mapped.embb_throughput_mbps[0]
    assert np.isnan(mapped.embb_ssr).tolist() == [False, False, True]


@pytest.mark.parametrize("scenario", MIXES.values(), ids=["urban", "trace"])
@pytest.mark.parametrize("users", [0, 4])
def test_models_keep_their_types_in_64_bit_mode_and_with_no_users(scenario, users):
    lists = dict.fromkeys(("urllc_distances_m", "min_rate_factors", "load_factors"))
    scenario = scenario.replace(embb_users=users, urllc_users=users, **lists)
    rules = {"embb": schedulers.round_robin, "urllc": first_come}
    with jax.enable_x64(True):
        got = jax.eval_shape(lambda: jaxran.simulate(KEY, scenario, SliceConfig(), 3, **rules))
    assert got.embb_ssr.dtype == np.float64


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"fading.speed": 1}, "did you mean 'speed_kmh'"),
        ({"fading.speed_kmh": np.array([1, -1])}, "speed_kmh"),
        ({"fading": radio.Rayleigh(), "fading.speed_kmh": 1}, "fading is Rayleigh"),
        ({"urllc_users": 5}, "urllc_distances_m has 4 values for 5 urllc_users"),
        ({"load_factors": 2}, "load_factors must be a list"),
        ({"urllc_wait": 0.5}, "urllc_wait"),
    ],
)
def test_a_bad_change_is_refused_by_name(changes, named):
    with pytest.raises(InputError, match=named):
        MIXES["fading.speed_kmh"].replace(**changes)


def margin(config=SliceConfig(), **fields):
    scenario = Scenario(**fields)
    grid = make_grid(scenario, config, shape_of(config, scenario))
    return float(jax.jit(puncture_margin)(scenario.as_floats(), grid, scenario.min_rate_mbps).max())


def test_the_margin_follows_the_traffic_and_the_harm():
    linear = margin()
    assert margin(harm=radio.Convex()) == pytest.approx(linear**2, rel=1e-4)
    assert margin(harm=radio.Threshold()) == pytest.approx(0.99)
    assert margin(harm=radio.Threshold(fatal_share=0.95)) == 0
    # Four users with a packet every 10 ms hardly ever overflow URLLC's own PRBs, unless in step.
    light = {"urllc_packets_per_ms": 0.1}
    in_step = margin(traffic=radio.Periodic(together_share=1, jitter_ms=0), **light)
    assert in_step > 2 * margin(traffic=radio.Periodic(), **light)


@pytest.mark.parametrize("antennas", [2, 4])
def test_antennas_add_up_independent_fades(antennas):
    def gain(key, antennas, fading):
        scenario = Scenario(urllc_users=0, antennas=antennas, fading=fading)
        state = jaxran.init(key, scenario)
        slot = jaxran.next_slot(state, scenario, SliceConfig(), embb=schedulers.round_robin)
        return slot.embb_problem.gain

    def fades(key):
        return gain(key, antennas, radio.Rayleigh()) / gain(key, 1, flat)

    got = jax.jit(jax.vmap(fades))(jax.random.split(jax.random.key(0), 40))
    assert stats.kstest(np.ravel(got), stats.gamma(antennas).cdf).pvalue > 0.01
