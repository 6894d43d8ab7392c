import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.special import exp1

import jaxran
from jaxran import Scenario, SliceConfig, schedulers
from jaxran.cell import metrics, summary
from jaxran.radio.grid import Shape
from jaxran.schedulers import EmbbAllocation, UrllcAllocation
from jaxran.slices import NUMEROLOGY_PAIRS
from tests.cell import twin
from tests.cell.helpers import replay

KEY = jax.random.key(3)
FINEST = Shape(48, 48, 4)


def fixed_embb(owner, power_w, key, problem):
    return EmbbAllocation(owner, power_w)


def fixed_urllc(owner, key, problem):
    return UrllcAllocation(jnp.where(problem.packets[0] > 0, owner, -1))


def numerologies(pair, **fields):
    return SliceConfig(embb_numerology=pair[0], urllc_numerology=pair[1], **fields)


def run(scenario, config, slots, **options):
    state = jaxran.init(KEY, scenario)
    return jaxran.advance(state, scenario, config, slots, shape=FINEST, **options).metrics()


def test_round_robin_matches_the_closed_form_rayleigh_rate():
    scenario = Scenario(urllc_users=0, radius_m=400, min_distance_m=400, shadowing_db=0)
    got = jaxran.simulate(KEY, scenario, SliceConfig(), 8000, embb=schedulers.round_robin)
    snr = 0.75 / 20 * 10 ** (-(128.1 + 37.6 * np.log10(0.4)) / 10) / twin.noise_w(360, scenario)
    expected = 7.2 * np.exp(1 / snr) * exp1(1 / snr) / np.log(2)
    assert got.embb_throughput_mbps == pytest.approx(expected, rel=4e-3)
    assert got.embb_jain == pytest.approx(1, abs=1e-3)
    assert (got.urllc_ssr, got.urllc_arrived) == (1, 0)


@pytest.mark.parametrize("pair", NUMEROLOGY_PAIRS)
@pytest.mark.parametrize("mini", [0, 3, 5])
def test_one_puncture_costs_exactly_its_owners_share(pair, mini):
    packets = np.zeros((1, 7, 4), np.int32)
    packets[0, mini, 0] = 1
    scenario = Scenario(radius_m=100, traffic=Partial(replay, {"urllc": packets}))
    urllc = Partial(fixed_urllc, np.where(np.arange(48) == 1, 0, -1))
    slot = jaxran.next_slot(
        jaxran.init(KEY, scenario),
        scenario,
        numerologies(pair),
        embb=schedulers.round_robin,
        urllc=urllc,
        shape=FINEST,
    )
    covered, ttis = 2 ** (pair[1] - pair[0]), 2 ** pair[0]
    beneath = 8 * 2 ** (2 - pair[0]) + covered + np.arange(covered)
    owner, rate = (
        np.asarray(slot.embb.owner),
        0.18 * ttis * np.log2(1 + np.float64(slot.embb_sinr[0])),
    )
    whole = np.bincount(owner[owner >= 0], rate[owner >= 0], 6)
    cost = np.bincount(owner[beneath], rate[beneath], 6) / 7
    np.testing.assert_allclose(whole - slot.rate_mbps[:ttis].mean(axis=0), cost, atol=1e-5)
    assert slot.urllc_problem.occupied[0].sum() == 2 * 2 ** (2 - pair[1])


@pytest.mark.parametrize("pair", NUMEROLOGY_PAIRS)
def test_the_timeline_matches_its_numpy_twin(pair):
    rng, count = np.random.default_rng(sum(pair)), 12
    users = {"embb": 6, "urllc": 4}
    mean_db = {name: np.tile(rng.uniform(-125, -95, n), (count, 1)) for name, n in users.items()}
    fast = {name: rng.exponential(size=(count, n, 48)) for name, n in users.items()}
    packets = rng.poisson(0.6, (count, 7, 4)).astype(np.int32)
    scenario = Scenario(
        channel=Partial(replay, mean_db),
        fading=Partial(replay, fast),
        traffic=Partial(replay, {"urllc": packets}),
    )
    config = numerologies(pair, embb_blocks=3, shared_blocks=6, urllc_blocks=2)
    state, record = jaxran.init(KEY, scenario), []
    for t in range(count):
        slot = jaxran.next_slot(state, scenario, config, shape=FINEST)
        gains = [10 ** (mean_db[name][t, :, None] / 10) * fast[name][t] for name in users]
        embb = jax.device_get(schedulers.guarantee(KEY, slot.embb_problem))
        record.append((*gains, packets[t], embb, np.asarray(slot.urllc.owner)))
        state = state._replace(dynamics=state.dynamics._replace(slot=state.dynamics.slot + 1))
    got = run(scenario, config, count)._asdict()
    assert got["urllc_lost"] > 0 and got["punctured_share"] > 0
    for name, value in twin.metrics(scenario, config, record).items():
        assert got[name] == pytest.approx(value, rel=1e-4), name


@pytest.mark.parametrize(
    ("prb", "owner", "power_w"),
    [(0, 0, 0.6), (0, 0, -0.01), (0, 0, np.nan), (0, 6, 0.01), (0, -2, 0.01), (20, 0, 0.01)],
)
def test_an_illegal_embb_allocation_gains_nothing_and_is_counted(prb, owner, power_w):
    owners, powers = np.where(np.arange(48) < 20, 0, -1), np.where(np.arange(48) < 20, 0.03, 0)

    def play():
        embb = Partial(fixed_embb, owners.copy(), powers.copy())
        return run(Scenario(urllc_users=0), SliceConfig(), 5, embb=embb)

    legal = play()
    assert legal.violations == 0 and legal.embb_throughput_mbps > 0
    owners[prb], powers[prb] = owner, power_w
    illegal = play()
    assert (illegal.violations, illegal.embb_throughput_mbps, illegal.embb_ssr) == (5, 0, 0)


@pytest.mark.parametrize(("prb", "owner", "power_w"), [(0, 0, 1e-12), (0, 4, 1), (4, 0, 1)])
def test_an_illegal_urllc_allocation_gains_nothing_and_is_counted(prb, owner, power_w):
    packets = np.tile(np.int32([1, 0, 0, 0]), (1, 7, 1))
    scenario = Scenario(radius_m=50, power_w=power_w, traffic=Partial(replay, {"urllc": packets}))
    owners = np.where(np.arange(48) < 3, 0, -1)
    owners[prb] = owner
    urllc = Partial(fixed_urllc, owners)
    got = run(scenario, SliceConfig(), 1, embb=schedulers.round_robin, urllc=urllc)
    assert (got.violations, got.urllc_lost, got.punctured_share, got.urllc_power_w) == (7, 7, 0, 0)


def test_an_allocation_of_the_wrong_shape_is_refused_by_name():
    embb = Partial(fixed_embb, np.zeros(3, int), np.zeros(3))
    with pytest.raises(jaxran.InputError, match="eMBB scheduler's owner"):
        run(Scenario(), SliceConfig(), 1, embb=embb)


def with_total(state, name, value):
    entries = state.totals.contents.within("high")
    before = entries[: [entry.name for entry in entries].index(name)]
    high = state.totals.high.at[1 + sum(math.prod(entry.quantity.shape) for entry in before)].set(
        value
    )
    return state._replace(totals=dataclasses.replace(state.totals, high=high))


def test_sums_stay_exact_past_the_reach_of_float32():
    scenario = Scenario(urllc_users=0)
    state = jaxran.init(KEY, scenario)
    state = with_total(state, "violations", 2.0**30)
    embb = Partial(fixed_embb, np.zeros(48, int), np.ones(48))
    state = jaxran.advance(state, scenario, SliceConfig(), 1001, embb=embb, shape=FINEST)
    assert state.metrics().violations == 2**30 + 1001


def test_a_count_past_32_bits_is_never_a_plausible_number():
    with pytest.raises(jaxran.InputError, match="slots"):
        jaxran.simulate(KEY, Scenario(urllc_packets_per_ms=200), SliceConfig(), 10**7)
    state = with_total(jaxran.init(KEY, Scenario()), "arrived", 2.0**33)
    narrow = state.metrics()
    assert narrow.urllc_arrived == -1 and np.isnan(narrow.urllc_ssr)
    with jax.enable_x64(True):
        assert state.metrics().urllc_arrived == 2**33


def test_loss_adds_decoding_errors_to_unsent_packets():
    cell = metrics.Metrics(*np.ones(9))._replace(urllc_arrived=1000, urllc_lost=10)
    assert summary.per_cell(cell, 1e-3)["urllc_loss"] == pytest.approx((10 + 0.99) / 1000)
