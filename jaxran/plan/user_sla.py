"""An agreement as operators write it, user by user, and how a config's users score against it."""

from typing import Any, NamedTuple

import numpy as np

from jaxran.cell.metrics import Metrics
from jaxran.plan.sla import room_under
from jaxran.rare.evidence import Estimates
from jaxran.rare.study import LOWEST_TARGET, TARGET
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import SATISFIED_AT
from jaxran.settings import Settings, number


class UserSla(Settings):
    """A share of the URLLC users each keep to a loss, and a share of the eMBB users get their rate.

    The deadline and the rate are the scenario's.

    Example:
        UserSla(urllc_loss=1e-5, urllc_user_share=0.95, embb_user_share=0.9)
    """

    urllc_loss: Any = number(
        TARGET, LOWEST_TARGET, 1, doc="The share of its packets that a URLLC user may lose"
    )
    urllc_user_share: Any = number(
        0.95, 0.01, 0.999, doc="The share of URLLC users who must keep to that loss"
    )
    embb_user_share: Any = number(
        0.95, 0.01, 0.999, doc="The share of eMBB users whose mean rate must reach their minimum"
    )

    def check_in(self, scenario: Scenario) -> None:
        """Refuse a target that no config can meet."""
        if scenario.total_load_per_ms():
            room_under(self.urllc_loss, scenario)

    def slack(self, urllc_share: Any, embb_share: Any) -> Any:
        """The least that either slice has left of the users it may fail: 1 if it fails none."""
        urllc = (urllc_share - self.urllc_user_share) / (1 - self.urllc_user_share)
        return np.minimum(urllc, (embb_share - self.embb_user_share) / (1 - self.embb_user_share))


def rate_shares(metrics: Metrics, scenario: Scenario) -> np.ndarray:
    """[..., eMBB users who are present] each one's mean rate over its minimum, up to 2."""
    rates_mbps, least_mbps = np.asarray(metrics.embb_user_mbps), scenario.min_rates_mbps()
    shares = np.where(
        least_mbps > 0, rates_mbps / np.maximum(least_mbps, 1e-30), 2 + 0 * rates_mbps
    )
    return np.minimum(shares, 2)[..., : scenario.embb_active_users]


def gets_rate(metrics: Metrics, scenario: Scenario) -> np.ndarray:
    """[..., eMBB users who are present] whether each one's mean rate reaches its minimum."""
    return rate_shares(metrics, scenario) >= SATISFIED_AT


class RoughScore(NamedTuple):
    """One config in the race, where losses are estimated cheaply and have no intervals."""

    cells: int
    urllc_users: float  # the share that seems to keep to the loss
    embb_users: float  # the share that gets its rate
    embb_throughput_mbps: float
    urllc_loss: float  # the mean over users


class UserScore(NamedTuple):
    """One config on fresh cells, with 95 % intervals."""

    cells: int
    urllc_users: Interval  # the share shown to keep to the loss
    undecided: float  # the share of URLLC users shown neither to keep to it nor to pass it
    embb_users: Interval  # the share that gets its rate
    embb_throughput_mbps: Interval
    urllc_loss: Estimates  # over all packets
