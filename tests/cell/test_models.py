import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import InputError, Scenario, SliceConfig, radio, schedulers
from jaxran.cell import mini_slots, referee, summary
from jaxran.radio.phy.short_packets import PacketLink
from jaxran.schedulers import UrllcAllocation, UrllcProblem

KEY = jax.random.key(1)


def first_come(key, problem):
    """PRBs in order, to users in order, whatever they cost. It compiles quickly."""
    owner = jnp.sum(jnp.cumsum(problem.usable)[:, None] > jnp.cumsum(problem.prbs_needed), axis=1)
    return UrllcAllocation(jnp.where(problem.usable & (owner < len(problem.packets)), owner, -1))


def test_one_waiting_user_loses_what_the_exact_queue_loses():
    link = {"snr_threshold_db": 20, "packet_bytes": 70}
    assert PacketLink(2, 20, 1e-6, 70).packets_carried(np.arange(4)).tolist() == [0, 1, 2, 3]
    near = {"power_w": 1e4, "min_distance_m": 1, "radius_m": 1}
    scenario = Scenario(embb_users=0, urllc_users=1, blocks=3, urllc_wait=True, **link, **near)

    @jax.jit
    def run(channels, load):
        config = SliceConfig(embb_blocks=0, shared_blocks=0, urllc_blocks=channels)
        busy = scenario.replace(urllc_packets_per_ms=7 * load)
        return jax.vmap(lambda key: jaxran.simulate(key, busy, config, 300))(
            jax.random.split(KEY, 32)
        )

    for channels, load in [(1, 0.6), (3, 2.6)]:
        metrics = run(channels, load)
        got = summary.estimates(metrics, 0)
        exact = jaxran.queue.analyze(np.ones(channels), load)
        assert not metrics.violations.any()
        assert got["urllc_loss"].mean == pytest.approx(float(exact.loss), rel=0.06)
        assert got["urllc_waited_share"].mean == pytest.approx(float(exact.waited_share), rel=0.03)


def test_the_oldest_packets_of_any_user_go_first_within_the_budget():
    arrived = np.random.default_rng(0).poisson(1.1, (300, 3)).astype(np.int32)

    def pose(packets):
        costs, carried = jnp.ones((3, 4)), jnp.arange(5)
        return UrllcProblem(costs, packets, False, 3.5, None, packets, carried).complete()

    def thrifty(key, problem):
        affordable = jnp.cumsum(problem.usable) <= problem.budget_w
        return first_come(key, problem._replace(usable=problem.usable & affordable))

    keys, start = jax.random.split(KEY, 300), jnp.zeros(3, jnp.int32)
    left, got = jax.jit(lambda: mini_slots.with_waiting(keys, pose, thrifty, start, arrived))()
    waiting, lost, waited = [], np.zeros_like(arrived), np.zeros_like(arrived)
    for mini, counts in enumerate(arrived):
        fresh = np.repeat(np.arange(3), counts).tolist()
        np.add.at(waited[mini], waiting[:3], 1)
        np.add.at(lost[mini], waiting[3:], 1)
        waiting = fresh[max(3 - len(waiting), 0) :]
    assert lost.sum() > 50 and not got.sent.violation.any() and got.sent.power_w.max() == 3
    chex.assert_trees_all_equal((got.lost, got.waited), (lost, waited))
    assert left.tolist() == np.bincount(waiting, minlength=3).tolist()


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
    verdict = referee.EmbbVerdict(jnp.int32(owner), jnp.float32(rate), False)
    got = referee.user_rates(verdict, jnp.float32(punctured), 6, harm)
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
    chex.assert_trees_all_close(jaxran.pick(mapped, 0), pieces, rtol=1e-4)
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
