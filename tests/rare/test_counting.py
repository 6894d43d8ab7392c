"""Counts of cells whose loss comes from time, phases and stale reports."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxran
from eval import rare_cases
from jaxran import radio
from jaxran.cell.batch import Batch, cell_keys
from jaxran.rare.memory import Memory
from jaxran.rare.restarts import starts_alike
from jaxran.rare.runner import Runner
from jaxran.rare.study import Study
from jaxran.schedulers import earliest_deadline
from jaxran.settings import Settings
from tests.cell.helpers import at_snr

KEY = jax.random.key(0)
CLOCKED = {"traffic": radio.Periodic(jitter_ms=0), **rare_cases.ONE_PER_PRB}


def study(cell, cells, target, budget, key=KEY, **schedulers):
    """The count alone, which spares compiling the episodes."""
    schedulers = {"urllc": earliest_deadline} | schedulers
    runner = Runner(Batch(cell_keys(key, 0, cells), *cell, **schedulers))
    made = Study(runner, target, budget)
    made.estimators = {}
    return made.run()


def covers(loss, exact):
    return np.all((loss.low <= exact) & (exact <= loss.high))


def test_a_slow_fade_is_one_event_however_many_packets_it_takes():
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 7, **CLOCKED}
    cell = rare_cases.cell(77, 1, fading=radio.GaussMarkov(speed_kmh=0.01), **fields)
    exact = -math.expm1(-(10**-2.7))  # the fade at which the PRB costs over 1 W
    short = study(cell, 32, exact / 2, 32 * 4000)  # 12,000 packets each, in only 140 runs
    assert np.mean(short.counted.lost == 0) > 0.5 and not short.meets.any()
    assert covers(short.users, exact)
    long = study(cell, 1, exact / 2, 2e6)
    assert long.misses.all() and covers(long.mean, exact) and long.mean_is_known()
    assert long.mean_method == "counted" and long.by_cause[1] > 0.99 * long.mean.mean


def test_runs_grow_until_a_slow_queue_has_filled():
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 7.05, "deadline_ms": 1, **CLOCKED}
    cell = rare_cases.cell(90, 1, fading=rare_cases.flat, **fields)  # it overflows after 120 ms
    losses = study(cell, 1, 1e-3, 1e6)
    assert losses.misses.all() and covers(losses.mean, 0.05 / 7.05) and losses.mean_is_known()
    hasty = study(cell, 1, 1e-3, 12_000)
    assert hasty.too_short.all() and hasty.users.high == 1


def test_each_user_is_averaged_over_its_own_log():
    logs = {"row_ms": [5000, 1000, 4000, 3000, 7000], "log_rows": [3, 2], "in_order": True}
    trace = radio.Trace(snr_db=[80, -15, 80, 80, 81], **logs)
    fields = {"urllc_users": 2, "urllc_packets_per_ms": 1, "fading": rare_cases.flat, **CLOCKED}
    losses = study(rare_cases.cell(90, 2, channel=trace, **fields), 2, 1e-3, 2e5)
    assert losses.misses[:, 0].all() and losses.meets[:, 1].all()
    assert covers(losses.mean, 0.05) and losses.mean_is_known()


def test_a_row_of_a_trace_may_hide_until_the_runs_have_covered_it():
    trace = radio.Trace(snr_db=np.zeros(3600), row_ms=np.full(3600, 1000))
    scenario = jaxran.Scenario(channel=trace)
    events = Memory.of(scenario).event(1, np.array([1e3, 1e5]), 100)
    assert events.tolist() == [100, 1]


def test_a_user_keeps_its_phase():
    fields = {"urllc_users": 4, "fading": rare_cases.flat, **CLOCKED}
    for load in (1, 0.3):  # two packets in a mini-slot have one PRB
        cell = rare_cases.cell(90, 1, urllc_packets_per_ms=load, **fields)
        losses = study(cell, 16, 1e-2, 4e5)
        plain = jaxran.simulate_cells(KEY, *cell, 16, 200, urllc=earliest_deadline)
        is_clear = plain.urllc_lost == 0
        assert 2 < is_clear.sum() < 14
        np.testing.assert_array_equal(losses.counted.lost.sum(axis=1) == 0, is_clear)
        assert losses.meets[is_clear].all() and losses.misses[~is_clear].any(axis=1).all()


@pytest.mark.slow
def test_stale_reports_lose_what_one_long_run_loses():
    ring = {"embb_users": 0, "radius_m": 120, "min_distance_m": 120, "shadowing_db": 0}
    link = {"phy": radio.Nr(bandwidth_mhz=10, harq_attempts=1, ideal=True), "power_w": 2}
    scenario = jaxran.Scenario(**ring, **link, fading=radio.GaussMarkov(speed_kmh=60))
    cell = scenario, jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0)
    plain = jaxran.simulate_cells(KEY, *cell, 16, 500, urllc=earliest_deadline)
    lost, arrived = plain.urllc_lost.sum(), plain.urllc_arrived.sum()
    losses = study(cell, 2, lost / arrived / 10, 3e4)
    assert lost > 50 and not losses.meets.any() and losses.misses.any()
    assert losses.mean.mean == pytest.approx(lost / arrived, rel=0.35)  # 3 standard errors
    assert covers(losses.mean, 2.97e-3) and losses.mean.high < 6e-3  # by 190,000 plain slots


def test_a_slow_fade_that_overloads_an_nr_link_passes_nobody_who_has_not_met_it():
    # Below some SINR a mini-slot holds one packet and not two, so an eighth of them is lost.
    fields = {"embb_users": 0, "urllc_distances_m": [205], "urllc_users": 1, "shadowing_db": 0}
    models = {"fading": radio.GaussMarkov(speed_kmh=0.5), "traffic": radio.Periodic()}
    link = {"phy": radio.Nr(bandwidth_mhz=10, ideal=True), "urllc_packets_per_ms": 8}
    cell = (
        jaxran.Scenario(**fields, **models, **link),
        jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0),
    )
    losses = study(cell, 16, 1e-3, 4e4)
    assert covers(losses.mean, 4.9e-3)  # by 380,000 slots. The cells are alike, so all users miss.
    assert (losses.counted.lost < 1).sum() > 3 and not losses.meets.any()


class Outages(Settings):
    """A channel of one's own that is out for the last second of every ten."""

    def init(self, key, link):
        return jnp.int32(0)

    def __call__(self, key, ms, link):
        return ms + 1, at_snr(jnp.where(ms % 10_000 < 9000, 80, 0), key, (), link)[1]


class RestartingOutages(Outages):
    def later(self, key, ms, link):
        return jax.random.randint(key, (), 0, 10_000)


def test_a_channel_that_changes_in_time_is_averaged_or_not_judged():
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 1, "fading": rare_cases.flat, **CLOCKED}
    losses = study(rare_cases.cell(90, 1, channel=Outages(), **fields), 1, 1e-3, 1e5)
    assert losses.starts_alike and losses.undecided.all() and losses.budget_for(1) is None
    losses = study(rare_cases.cell(90, 1, channel=RestartingOutages(), **fields), 1, 1e-3, 1e5)
    assert losses.misses.all() and covers(losses.mean, 0.1)


def test_a_model_that_declares_nothing_may_last_a_whole_run():
    class Placed(Settings):
        def init(self, key, link):
            return jnp.full(link.users, -90.0)

        def __call__(self, key, gain_db, link):
            return gain_db, gain_db

    scenario = jaxran.Scenario(channel=Placed())
    assert not starts_alike(scenario, jaxran.SliceConfig())
    assert Memory.of(scenario).event(2, 1e6, 100) == 200
    assert Memory.of(scenario).undeclared == ("channel",)


def test_a_fade_lasts_as_its_model_and_its_flows_speed_say():
    def lasts_ms(fading, **speed):
        flow = jaxran.Flow(users=1, packets_per_ms=1, mini_slots=True, deadline_ms=1, **speed)
        return Memory.of(jaxran.Scenario(flows={"plc": flow}, fading=fading), "plc").sudden

    phase = 2 * math.pi * 3 / 3.6 * 3.5 / 299.792458  # of the Doppler shift in a slot, at 3 km/h
    assert special.j0(phase * lasts_ms(radio.Tdl())) ** 2 == pytest.approx(0.05, abs=0.01)
    assert special.j0(phase) ** (2 * lasts_ms(radio.GaussMarkov())) == pytest.approx(
        1 / math.e, 0.01
    )
    assert lasts_ms(radio.Tdl(), speed_kmh=0.3) == pytest.approx(10 * lasts_ms(radio.Tdl()))


def test_chances_too_small_to_square_are_no_rising_queue():
    made = Study(Runner(Batch(KEY[None], *rare_cases.queue()[:2])), 1e-3, 1e5)
    (count,) = made.counter.flows.values()
    count.count.drift.rise[:, 0] = count.count.drift.total[:, 0] = 1e-25
    assert not count.rises(0.15).any()
