"""Grants that take CCEs and can be missed, and feedback that can be misread."""

import jax
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxran
from jaxran import Flow, InputError, Scenario, SliceConfig, radio, schedulers
from jaxran.cell.delivery import CAUSES
from tests.cell.helpers import at_snr, flat
from tests.link.twin import error

KEY = jax.random.key(5)
RULES = {"embb": schedulers.nr_fair, "urllc": schedulers.earliest_deadline}


def cell(snr_db, flows, **phy):
    phy = radio.Nr(**{"bandwidth_mhz": 20} | phy)
    return Scenario(phy=phy, flows=flows, channel=Partial(at_snr, snr_db), fading=flat)


def losses(scenario, slots):
    """Each flow's shares of packets lost by cause: as drawn, and as expected."""
    found = jaxran.simulate_cells(KEY, scenario, SliceConfig(), 16, slots, **RULES).flows

    def shares(flow):
        np.testing.assert_array_equal(flow.arrived, flow.delivered + flow.lost + flow.waiting)
        both = np.stack([flow.lost_by_cause, flow.expected_by_cause], axis=-1).sum(axis=(0, 2))
        return dict(zip(CAUSES, both / flow.arrived.sum(), strict=True))

    return {name: shares(flow) for name, flow in found.items()}


def test_no_tti_serves_more_users_than_its_cces_allow():
    """51 PRBs hold 8 CCEs. At 30 dB a grant takes one, and at 1.5 dB one of eMBB's takes two."""
    alarms = Flow(users=40, mini_slots=True, packets_per_ms=1, packet_bytes=4, deadline_ms=1)
    groups = {"embb_group_prbs": 1, "cqi": "exact", "urllc_margin_db": 0}
    for snr_db, cces in ((30.0, (1, 1)), (1.5, (2, 4))):
        scenario = cell(snr_db, {"phones": Flow(users=30), "alarms": alarms}, **groups)
        rules = RULES | {"embb": schedulers.round_robin}
        state = jaxran.advance(jaxran.init(KEY, scenario), scenario, SliceConfig(), 5, **rules)
        slot = jax.device_get(jaxran.next_slot(state, scenario, SliceConfig(), **rules))
        for owner, minis in zip(
            slot.embb_by_tti.owner, np.split(slot.urllc.prbs_held, [4]), strict=True
        ):
            grants = len(set(owner) - {-1}), np.count_nonzero(minis)
            assert np.multiply(grants, cces).tolist() == [4, 4]
        assert (slot.embb_by_tti.owner >= 0).all() and not state.metrics().violations
        lost = state.metrics().flows["alarms"].lost_by_cause.sum(axis=1)
        assert lost[CAUSES.index("cces")] > 0.8 * lost.sum() > 0


@pytest.mark.parametrize("mini_slots", [False, True])
def test_a_dynamic_grant_is_missed_at_the_rate_of_its_code_and_a_configured_one_never(mini_slots):
    """The highest level that fits in 24 PRBs is 4, which needs -2.7 dB for 1 %."""
    packets = {"users": 1, "packets_per_ms": 0.05, "packet_bytes": 2, "mini_slots": mini_slots}
    flows = {"asks": Flow(**packets), "stands": Flow(**packets, grant="configured")}
    found = losses(cell(-3.3, flows, bandwidth_mhz=10, harq_attempts=1, cqi="exact"), 3000)
    missing = error(10**-0.33, 64, 54 * 4, 2)
    drawn, expected = found["asks"]["grant"]
    assert 0.02 < missing == pytest.approx(expected, rel=0.02) and drawn == pytest.approx(
        missing, rel=0.3
    )
    assert not found["stands"]["grant"].any()


def test_a_failure_that_is_read_as_a_success_ends_the_attempts():
    """At the highest MCS and 14 dB, every first attempt fails and the second is decoded."""
    flows = {"one": Flow(users=1, mini_slots=True, packets_per_ms=0.1, deadline_ms=3)}
    found = losses(cell(14.2, flows, urllc_margin_db=-20, nack_error=0.2), 1500)["one"]
    assert found.pop("feedback") == pytest.approx([0.2, 0.2], rel=0.12)
    assert np.sum([*found.values()]) < 0.01


def test_no_control_symbols_need_free_control():
    with pytest.raises(InputError, match="control_symbols = 0 leaves no CCEs"):
        radio.Nr(control_symbols=0)
    assert radio.Nr(control_symbols=0, ideal=True).has_free_control()


def test_both_directions_share_the_cces_of_the_downlinks_ttis():
    lanes = [(mini_slots, up) for mini_slots in (False, True) for up in (False, True)]
    for pattern, down, up in ((None, 1, 1), ("DDDSU", 4, 2), ("DSUU", 2, 2)):
        scenario = Scenario(phy=radio.Nr(bandwidth_mhz=100, tdd_pattern=pattern))
        cces = [scenario.phy.rules(scenario, lane, lanes).cces for lane in lanes]
        assert 43 * down <= np.dot(cces, [down, up] * 2) <= 45 * down
