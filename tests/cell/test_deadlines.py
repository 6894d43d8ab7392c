import jax
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxran
from jaxran import InputError, Scenario, SliceConfig, radio, schedulers
from jaxran.cell import summary
from jaxran.radio.phy.short_packets import PacketLink
from tests.cell.helpers import first_come, flat, replay

KEY, ROOM, SLOTS = jax.random.key(1), 3, 60
CONFIG = SliceConfig(embb_blocks=0, shared_blocks=0)
# Ample power, and one packet on each PRB
SIMPLE = {
    "snr_threshold_db": 20,
    "packet_bytes": 70,
    "power_w": 1e4,
    "min_distance_m": 1,
    "radius_m": 1,
}


def played(arrivals, ages, urllc):
    scenario = Scenario(
        embb_users=0,
        urllc_users=arrivals.shape[-1],
        blocks=ROOM,
        deadline_ms=ages / 7,
        fading=flat,
        traffic=Partial(replay, {"urllc": np.int32(arrivals).reshape(SLOTS, 7, -1)}),
        **SIMPLE,
    )
    return jax.device_get(jaxran.simulate(KEY, scenario, CONFIG, SLOTS, urllc=urllc))


def first_in_first_out(totals, ages):
    """The packets lost, by the exact recursion, and those delivered at each age, one by one."""
    lost, waiting, queue, by_age = 0, 0, [], np.zeros(ages, int)
    for now, count in enumerate(totals):
        lost += max(waiting + count - ROOM * ages, 0)
        waiting = max(min(waiting + count, ROOM * ages) - ROOM, 0)
        queue = [born for born in queue if now - born < ages] + [now] * count
        np.add.at(by_age, [now - born for born in queue[:ROOM]], 1)
        queue = queue[ROOM:]
    return lost, by_age


@pytest.mark.parametrize(
    ("ages", "urllc"),
    [
        (1, schedulers.earliest_deadline),
        (2, first_come),
        (5, first_come),
        (14, schedulers.earliest_deadline),
    ],
)
def test_loss_and_latency_are_those_of_one_exact_queue(ages, urllc):
    assert PacketLink(2, 20, 1e-6, 70).packets_carried(np.arange(4)).tolist() == [0, 1, 2, 3]
    arrivals = np.random.default_rng(ages).poisson(1.1, (7 * SLOTS, 3))
    arrivals[-14:] = 0
    got = played(arrivals, ages, urllc)
    lost, by_age = first_in_first_out(arrivals.sum(axis=1), ages)
    assert got.urllc_lost == lost > 0 and got.urllc_lost_by_cause.tolist() == [lost, 0, 0, 0]
    assert got.urllc_delivered_by_age.tolist() == by_age.tolist() and not got.violations
    assert got.urllc_mean_latency_ms == pytest.approx(
        np.average(np.arange(1, ages + 1), weights=by_age) / 7
    )

    arrivals[-1] = 9
    got = played(arrivals, ages, urllc)
    assert got.urllc_user_arrived.tolist() == arrivals.sum(axis=0).tolist()
    assert got.urllc_waiting == (24 if ages > 1 else 0)
    assert got.urllc_arrived == got.urllc_delivered + got.urllc_lost + got.urllc_waiting


def test_a_burst_that_fits_inside_the_deadline_arrives_whole():
    arrivals = np.zeros((7 * SLOTS, 3), int)
    arrivals[5] = 14
    got = played(arrivals, 14, schedulers.earliest_deadline)
    assert (got.urllc_delivered, got.urllc_lost) == (42, 0)


def test_waiting_packets_and_new_ones_share_their_prbs():
    """Five PRBs carry three packets, though a packet alone takes two."""
    near = {"power_w": 1e4, "radius_m": 35, "shadowing_db": 0, "urllc_packets_per_ms": 17.5}
    scenario = Scenario(embb_users=0, urllc_users=1, blocks=5, urllc_wait=True, **near)
    got = summary.estimates(jaxran.simulate_cells(KEY, scenario, CONFIG, 16, 400), 0)
    exact = jaxran.queue.analyze(np.ones(3), 2.5)
    assert got["urllc_loss"].mean == pytest.approx(float(exact.loss), rel=0.1)
    assert got["urllc_waited_share"].mean == pytest.approx(float(exact.waited_share), rel=0.05)


@pytest.mark.parametrize(
    ("deadline_ms", "ages"), [(1 / 7, 1), (0.3, 2), (0.428, 3), (1, 7), (100, 700)]
)
def test_a_deadline_allows_whole_mini_slots(deadline_ms, ages):
    assert Scenario(deadline_ms=deadline_ms).ages == ages


@pytest.mark.parametrize(
    "fields",
    [
        {"deadline_ms": 0.1},
        {"deadline_ms": 60_001},
        {"deadline_ms": np.nan},
        {"deadline_ms": 1, "urllc_wait": True},
        {"deadline_ms": 0.35, "phy": radio.Nr()},
        {"urllc_wait": True, "phy": radio.Nr()},
    ],
)
def test_an_impossible_deadline_is_refused_by_name(fields):
    with pytest.raises(InputError, match="deadline_ms"):
        Scenario(**fields)
