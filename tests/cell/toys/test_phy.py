"""A link of one's own: the base station overrates every channel by 3 dB."""

import jax
import pytest
from jax.tree_util import Partial

import jaxran
from jaxran import radio, schedulers
from tests.cell.helpers import at_snr, first_come, flat


class Boastful(radio.Shannon):
    def report(self, state, gain, link):
        return state, 2 * gain


def test_schedulers_believe_the_report_and_users_decode_the_truth():
    scenario = jaxran.Scenario(phy=Boastful(), channel=Partial(at_snr, 30.0), fading=flat)
    config = jaxran.SliceConfig(shared_blocks=0, embb_blocks=6, embb_power_share=0.5)
    rules = {"embb": schedulers.round_robin, "urllc": first_come}
    got = jaxran.simulate(jax.random.key(0), scenario, config, 50, **rules)
    assert got.embb_throughput_mbps == pytest.approx(6 * 0.72 * 9.9672, rel=1e-4)  # log2(1001)
    assert got.urllc_lost_by_cause[2] > 0.2 * got.urllc_arrived  # sent 3 dB under the threshold
