"""Queues in bits, against a Markov chain, Little's law and a packet-by-packet twin."""

from collections import deque

import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.stats import poisson

import jaxran
from jaxran import Flow, Scenario, SliceConfig, radio, schedulers
from tests.flows.helpers import KEY, many, nr, steady, with_room

FAIR = {"embb": schedulers.nr_fair}


def chain(load, served, room):
    """The loss, and the mean length after arrivals, of a queue of `room` packets."""
    arrivals, moves = np.arange(60), np.zeros((room + 1, room + 1))
    chance, lost, length = poisson.pmf(arrivals, load), np.zeros(room + 1), np.zeros(room + 1)
    for before in range(room + 1):
        after = np.minimum(before + arrivals, room)
        np.add.at(moves[before], np.maximum(after - served, 0), chance)
        lost[before], length[before] = chance @ (before + arrivals - after), chance @ after
    share = np.linalg.matrix_power(moves, 4096)[0]
    return share @ lost / load, share @ length


@pytest.mark.parametrize("load", [1.8, 3.0])
def test_poisson_packets_at_a_full_buffer_follow_the_markov_chain_and_littles_law(load):
    flow = Flow(users=1, packets_per_ms=load, packet_bytes=100, buffer_bytes=600)
    got = many(with_room(1600.01, {"data": flow}), 64, 2000, warm=50, **FAIR).flows["data"]
    loss, length = chain(load, served=2, room=6)
    assert got.lost.sum() / got.arrived.sum() == pytest.approx(loss, rel=0.04)
    assert got.lost_by_cause[:, 4].sum() == got.lost.sum()
    assert got.mean_backlog.mean() == pytest.approx(length, rel=0.015)
    latency_ms = np.average(got.mean_latency_ms, weights=got.delivered)
    assert got.delivered.mean() / 2000 * latency_ms == pytest.approx(got.mean_backlog.mean(), 1e-3)
    assert got.throughput_mbps.mean() == pytest.approx(load * (1 - loss) * 0.8, rel=0.01)


def one_by_one(arrivals, size, room, life, buffer):
    """The latencies in slots, and the packets lost to their deadline and to the buffer."""
    queue, latencies, late, refused = deque(), [], 0, 0
    for slot, count in enumerate(arrivals):
        for _ in range(count):
            if sum(left for _, left in queue) + size <= buffer:
                queue.append([slot, size])
            else:
                refused += 1
        spare = room
        while queue and spare >= queue[0][1]:
            came, left = queue.popleft()
            spare -= left
            latencies.append(slot - came + 1)
        if queue:
            queue[0][1] -= spare
        while queue and slot - queue[0][0] + 1 >= life:
            late += bool(queue.popleft())
    return np.array(latencies), late, refused


def replayed(table, key, state, link):
    return state, table[link.slot][None, None]


@pytest.mark.parametrize(
    ("deadline_ms", "size", "load", "buffer"),
    [(6, 2504, 0.42, 12_000), (150, 9000, 0.13, 1e9), (None, 304, 6.0, 1e9)],
)
def test_packets_span_blocks_and_meet_their_deadlines_as_in_a_twin(deadline_ms, size, load, buffer):
    slots = 6000
    arrivals = np.random.default_rng(size).poisson(load, slots)
    flow = Flow(
        users=1,
        traffic=Partial(replayed, arrivals),
        packets_per_ms=load,
        packet_bytes=size / 8,
        deadline_ms=deadline_ms,
        buffer_bytes=buffer / 8,
    )
    scenario = with_room(1003.37, {"data": flow})
    state = jaxran.init(KEY, scenario)
    for length in (1234, slots - 1234):  # a ring of history is stored and taken up again
        state = jaxran.advance(state, scenario, SliceConfig(), length, **FAIR)
    got = state.metrics().flows["data"]
    room = state.metrics().flows["data"].throughput_mbps[0] * 1000 if not deadline_ms else 1003.37
    latencies, late, refused = one_by_one(arrivals, size, float(room), deadline_ms or 1e9, buffer)
    np.testing.assert_allclose(
        got.lost_by_cause[:, 0], [late, 0, 0, 0, refused, 0, 0, 0, 0], atol=1
    )
    assert got.delivered[0] == pytest.approx(len(latencies), abs=2)
    assert got.mean_latency_ms[0] == pytest.approx(latencies.mean(), rel=0.01)
    assert got.max_latency_ms[0] == pytest.approx(latencies.max(), rel=0.02)
    if deadline_ms:
        assert late > 20
        assert got.perceived_mbps[0] == pytest.approx(np.mean(size / latencies) / 1000, rel=0.01)
    else:
        assert latencies.max() > 2500  # beyond the history


def mixed(random):
    """Every kind of flow in both lanes, at loads that may be far too high."""
    load = {"rate_mbps": 10 ** random.uniform(-0.5, 1)}
    small = {"packet_bytes": random.integers(20, 400), "rate_mbps": random.uniform(0.05, 1)}
    return {
        "full": Flow(users=1),
        "video": Flow(users=2, traffic="xr", deadline_ms=12, **load),
        "files": Flow(users=1, traffic="files", packet_bytes=20_000, buffer_bytes=5e4, **load),
        "bursts": Flow(devices="video", traffic="bursts", deadline_ms=3, survival_ms=2, **load),
        "plc": Flow(users=2, traffic="periodic", mini_slots=True, deadline_ms=2, **small),
        "frames": Flow(devices="plc", traffic="xr", mini_slots=True, deadline_ms=9, **load),
    }


@pytest.mark.parametrize("phy", [radio.Shannon(), nr(tdd_pattern="DDDSU", urllc_margin_db=-6)])
def test_packets_and_bits_are_conserved_for_every_flow(phy):
    random = np.random.default_rng(0)
    scenarios = [Scenario(flows=mixed(random), phy=phy, radius_m=300) for _ in range(24)]

    def run(key, scenario):
        rules = {"urllc": schedulers.earliest_deadline}
        return jaxran.simulate(key, scenario, SliceConfig(), 300, **rules)

    got = jax.device_get(jax.vmap(run)(jax.random.split(KEY, 24), jaxran.stack(scenarios)))
    assert not got.violations.any()
    for name, flow in got.flows.items():
        assert (flow.lost_by_cause >= 0).all(), name
        assert (flow.latency_counts >= 0).all(), name
        np.testing.assert_array_equal(flow.arrived, flow.delivered + flow.lost + flow.waiting, name)
        accounted = flow.delivered_bits + flow.lost_bits + flow.waiting_bits
        np.testing.assert_allclose(flow.arrived_bits, accounted, rtol=1e-5, err_msg=name)
        if name != "full":
            assert flow.delivered.sum() > 0 < flow.lost.sum(), name
            assert (flow.throughput_mbps * 3e5 <= flow.arrived_bits * 1.00001).all(), name
            deadline_ms = scenarios[0].flows[name].deadline_ms or 300
            assert flow.max_latency_ms.max() <= deadline_ms * (1 + 1e-6), name
    assert sum(flow.prb_share.sum(axis=-1) for flow in got.flows.values()).max() <= 1.00001


class Lossy(radio.Shannon):
    def urllc_error(self, sent, link):
        return jax.numpy.full(link.users, 0.3)


def test_unavailability_is_the_loss_to_the_power_of_the_cycles_survived_and_one():
    cycle = {"traffic": "periodic", "packets_per_ms": 0.5, "mini_slots": True, "deadline_ms": 0.3}
    flows = {f"m{m}": Flow(users=1, survival_ms=2 * m, **cycle) for m in range(3)}
    got = many(steady(flows, 30.0, phy=Lossy()), 64, 2000, urllc=schedulers.earliest_deadline).flows
    for m, flow in enumerate(got.values()):
        assert flow.unavailability.mean() == pytest.approx(0.3 ** (m + 1), rel=0.06)
        assert flow.expected_lost.sum() / flow.arrived.sum() == pytest.approx(0.3, rel=1e-3)
        runs = flow.loss_runs.sum(axis=(0, 2))
        np.testing.assert_allclose(runs[:3] / runs.sum(), 0.7 * 0.3 ** np.arange(3), rtol=0.1)


class Coin(radio.Nr):
    """Each attempt at a TTI's block fails on the toss of a coin."""

    def decode_embb(self, key, state, sent, link):
        state, decoded = super().decode_embb(key, state, sent, link)
        failed = (jax.random.uniform(key, (link.users,)) < 0.5) & (sent.blocks.bits > 0)
        return state, decoded._replace(undecoded=failed, error=sent.blocks.error / 2)


@pytest.mark.parametrize(("deadline_ms", "attempts"), [(2.5, 2), (20, 3)])
def test_a_ttis_block_goes_again_while_attempts_and_the_deadline_last(deadline_ms, attempts):
    flow = Flow(users=1, traffic="periodic", packets_per_ms=0.2, deadline_ms=deadline_ms)
    scenario = steady(
        {"data": flow.replace(packet_bytes=100)}, phy=Coin(harq_attempts=3, control="free")
    )
    got = many(scenario, 64, 1000).flows["data"]
    assert got.lost.sum() / got.arrived.sum() == pytest.approx(0.5**attempts, rel=0.06)
    assert got.expected_lost.sum() / got.arrived.sum() == pytest.approx(0.5**attempts, rel=0.05)
    assert got.lost_by_cause[:, 2].sum() == got.lost.sum()
    # A first attempt takes 0.93 ms on average (TR 37.910's chain), and each later one 1 ms more.
    chances = 0.5 ** np.arange(attempts)
    mean_ms = 0.9286 + np.average(np.arange(attempts), weights=chances)
    assert got.mean_latency_ms.mean() == pytest.approx(mean_ms, rel=0.02)


class Newest(radio.Fifo):
    """Room for three packets, of which the newest goes first."""

    def admit(self, waiting, arrived):
        taken = jax.numpy.minimum(arrived, 3 - waiting[0])
        return super().admit(waiting, taken)[0], arrived - taken

    def settle(self, waiting, count):
        stays = jax.numpy.minimum(waiting, waiting[0] - count)
        return stays, waiting - stays


def test_a_queue_of_ones_own_decides_who_waits_and_who_goes():
    arrivals = np.random.default_rng(1).poisson(0.9, (200, 7, 1))
    scenario = Scenario(
        embb_users=0,
        urllc_users=1,
        deadline_ms=0.6,
        radius_m=40,
        queue=Newest(),
        traffic=Partial(lambda table, key, state, link: (state, table[link.slot]), arrivals),
    )
    config = SliceConfig(embb_blocks=10, shared_blocks=0, urllc_blocks=2)  # a packet a mini-slot
    got = jaxran.simulate(KEY, scenario, config, 200, urllc=schedulers.earliest_deadline)
    queue, by_age, lost = [], np.zeros(4, int), 0
    for now, count in enumerate(arrivals.ravel()):
        lost += max(len(queue) + count - 3, 0)
        queue = (queue + [now] * count)[:3]
        if queue:
            by_age[now - queue.pop()] += 1
        lost += queue.count(now - 3)
        queue = [came for came in queue if came != now - 3]
    np.testing.assert_array_equal(got.urllc_delivered_by_age, by_age)
    assert got.urllc_lost == lost
