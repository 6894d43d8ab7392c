"""Latency in both directions, against the chains of TR 37.910 walked symbol by symbol."""

import itertools

import jax
import numpy as np
import pytest

import jaxran
from jaxran import Flow, InputError, Scenario, SliceConfig, radio, schedulers
from jaxran.cell.delivery import CAUSES
from jaxran.report import advice
from tests.cell.helpers import flat

WAYS = {
    "down": {},
    "configured": {"direction": "up", "grant": "configured"},
    "dynamic": {"direction": "up"},
}
PROCESSING = {1: (10, 12), 2: (4.5, 5.5)}  # N1 and N2 at 30 kHz


def chain_ms(pattern, symbols, capability, way):
    """The mean and the worst latency at 30 kHz, over arrivals a twentieth of a symbol apart."""
    letters = {"D": "d" * 14, "S": "d" * 10 + "--uu", "U": "u" * 14}
    frame, (n1, n2) = "".join(letters[x] for x in pattern or "D"), PROCESSING[capability]

    def start(ready, kind):
        for at in itertools.count(symbols * int(np.ceil(ready / symbols)), symbols):
            if not pattern or frame[at % len(frame) :][:symbols] == kind * symbols:
                return at

    def latency(arrival):
        ready = arrival + n2 / 2
        if way == "dynamic":
            ready = start(start(ready, "u") + 1 + (n1 + n2) / 2, "d") + 1 + n2
        return start(ready, "d" if way == "down" else "u") + symbols + n1 / 2 - arrival

    each = np.array([latency(x) for x in np.arange(0.001, len(frame), 0.05)]) / 28
    return each.mean(), each.max()


def lone_user(pattern, symbols, capability, way, **more):
    # The chain has no block that is shorter than the others, as a special slot's would be.
    special = {"special_downlink_symbols": 0} if pattern and symbols == 14 else {}
    phy = radio.Nr(bandwidth_mhz=20, tdd_pattern=pattern, capability=capability, **special)
    fields = {"packets_per_ms": 0.05, "packet_bytes": 32, "deadline_ms": 12} | WAYS[way] | more
    flow = Flow(users=1, mini_slots=symbols == 2, distances_m=[40], **fields)
    return Scenario(phy=phy, flows={"one": flow}, fading=flat, shadowing_db=0)


CASES = [(p, s, c) for p in (None, "DDDSU") for s, c in ((2, 2), (14, 2), (14, 1))]


def test_the_chain_gives_the_figures_worked_out_by_hand():
    assert chain_ms(None, 2, 2, "dynamic") == pytest.approx((0.79, 0.82), abs=0.01)
    assert chain_ms("DDDSU", 2, 2, "configured") == pytest.approx((1.06, 2.25), abs=0.01)
    assert chain_ms("DDDSU", 14, 1, "dynamic") == pytest.approx((4.64, 5.89), abs=0.01)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_an_empty_cells_latency_follows_the_chain(case, way):
    scenario = lone_user(*case, way)
    worst_ms = scenario.unloaded_latency_ms("one")
    spread_ms = 1 / 7 if case[1] == 2 else 1 / 2
    found = worst_ms.mean() - spread_ms / 2, worst_ms.max()
    assert found == pytest.approx(chain_ms(*case, way), abs=0.15)


@pytest.mark.parametrize(
    "case",
    [
        ("DDDSU", 2, 2, "down"),
        ("DDDSU", 2, 2, "configured"),
        ("DDDSU", 2, 2, "dynamic"),
        ("DDDSU", 14, 1, "dynamic"),
        (None, 2, 2, "dynamic"),
    ],
    ids=str,
)
def test_a_lone_users_packets_take_as_long(case):
    scenario = lone_user(*case, packets_per_ms=0.02).replace(**{"phy.embb_block_error": 1e-4})
    metrics = jaxran.simulate_cells(
        jax.random.key(0), scenario, SliceConfig(), 32, 1000, urllc=schedulers.earliest_deadline
    )
    one, (mean_ms, worst_ms) = metrics.flows["one"], chain_ms(*case)
    assert one.delivered.sum() > 500 and not one.lost.any()
    assert np.average(one.mean_latency_ms, weights=one.delivered) == pytest.approx(
        mean_ms, abs=0.15
    )
    assert np.median(one.max_latency_ms) <= worst_ms + 0.15
    assert one.max_latency_ms.max() >= worst_ms - 0.15


def test_a_packet_past_the_first_grant_waits_for_its_buffer_report():
    scenario = lone_user("DDDSU", 14, 2, "dynamic", packets_per_ms=0.005, packet_bytes=1500)

    def mean_ms(first_grant_bytes):
        changes = {"uplink.first_grant_bytes": first_grant_bytes, "phy.embb_block_error": 1e-4}
        cells = jaxran.simulate_cells(
            jax.random.key(0), scenario.replace(**changes), SliceConfig(), 32, 600
        )
        return np.average(cells.flows["one"].mean_latency_ms, weights=cells.flows["one"].delivered)

    assert mean_ms(36) - mean_ms(2000) == pytest.approx(2.5, abs=0.2)  # one turn of the pattern


def test_requests_wait_for_their_period():
    scenario = lone_user(None, 14, 2, "dynamic")
    every_ms = scenario.unloaded_latency_ms("one")
    seldom_ms = scenario.replace(**{"uplink.request_period_ms": 5}).unloaded_latency_ms("one")
    np.testing.assert_allclose(np.sort(seldom_ms), every_ms[0] + np.arange(10) / 2)


def test_packets_that_expire_before_their_grant_are_lost_to_the_request():
    scenario = lone_user("DDDSU", 2, 2, "dynamic", deadline_ms=3.5, packets_per_ms=0.02)
    one = jaxran.simulate_cells(jax.random.key(1), scenario, SliceConfig(), 32, 1000).flows["one"]
    lost = dict(zip(CAUSES, one.lost_by_cause.sum(axis=(0, 2)), strict=True))
    expected = np.mean(scenario.unloaded_latency_ms("one") > 3.5)
    assert lost.pop("request") / one.arrived.sum() == pytest.approx(expected, abs=0.07)
    assert not any(lost.values())


def test_a_deadline_that_the_frame_does_not_allow_is_named_before_a_run():
    assert not list(advice.beyond_reach(lone_user("DDDSU", 2, 2, "down", deadline_ms=1)))
    (line,) = advice.beyond_reach(lone_user("DDDSU", 2, 2, "configured", deadline_ms=1))
    assert "one cannot always meet its deadline of 1 ms" in line and "is 2.25 ms" in line
    with pytest.raises(InputError, match=r'one: deadline_ms = 1 cannot be met.*"configured"'):
        lone_user("DDDSU", 2, 2, "dynamic", deadline_ms=1)


@pytest.mark.parametrize(
    ("phy", "cause"),
    [
        ({"tdd_pattern": "DDDU"}, "no guard"),
        ({"tdd_pattern": "DSU", "special_downlink_symbols": 12}, "no guard"),
        ({"tdd_pattern": "DSU"}, "lasts 1.5 ms, which must divide 20"),
        ({"tdd_pattern": "DS"}, "no uplink stretch that holds a block"),
    ],
)
def test_only_a_downlink_on_the_ideal_link_can_do_without_a_legal_frame(phy, cause):
    phy, flows = radio.Nr(**phy, ideal=True), {"one": Flow(users=1, direction="up")}
    Scenario(phy=phy)
    with pytest.raises(InputError, match=cause):
        Scenario(phy=phy, flows=flows)
    if "stretch" not in cause:
        with pytest.raises(InputError, match=cause):
            phy.replace(ideal=False)


@pytest.mark.parametrize("symbols", [2, 3, 4])
@pytest.mark.parametrize("up", [False, True])
def test_blocks_keep_to_their_direction_and_their_slot(symbols, up):
    frame = radio.Nr(tdd_pattern="DDDSU", urllc_symbols=symbols)._frame(up)
    starts = frame.urllc_starts()[frame.urllc_starts() >= 0]
    taken = starts[:, None] + np.arange(symbols)
    assert len(np.unique(taken)) == taken.size and (taken[:, 0] // 14 == taken[:, -1] // 14).all()
    assert (taken % 70 >= 54).all() if up else (taken % 70 < 52).all()
