"""What URLLC schedulers are told of eMBB, against what the slot then does to it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import radio, schedulers
from jaxran.schedulers import UrllcAllocation, UrllcProblem
from jaxran.schedulers.calling import does_without
from jaxran.schedulers.problems import SATISFIED_AT
from tests.cell.helpers import first_come

KEY = jax.random.key(0)
CELL = {"embb_users": 3, "urllc_users": 2, "blocks": 4, "radius_m": 100, "power_w": 40}
CONFIG = jaxran.SliceConfig(embb_blocks=1, shared_blocks=2, urllc_blocks=1)


def while_slack_lasts(key, problem):
    """One PRB, unless that would take more than some eMBB user's slack."""
    wanted = problem.usable[0] & problem.prbs_needed.any()
    fits = jnp.all(problem.puncture_mbps[..., 0] <= jnp.maximum(problem.slack_mbps, 0))
    return UrllcAllocation(jnp.where((jnp.arange(len(problem.usable)) == 0) & wanted & fits, 0, -1))


def played(scenario, urllc):
    state = jaxran.init(KEY, scenario)
    slot = jaxran.next_slot(state, scenario, CONFIG, embb=schedulers.round_robin, urllc=urllc)
    return jax.device_get(slot)


@pytest.mark.parametrize("waits", [False, True])
def test_slack_falls_by_each_puncture_and_ends_at_the_true_surplus(waits):
    slot = played(jaxran.Scenario(**CELL, urllc_packets_per_ms=4, urllc_wait=waits), first_come)
    problem, sent = slot.urllc_problem, slot.urllc.owner >= 0
    taken_mbps = np.sum(problem.puncture_mbps * sent[:, None, None], axis=-1)
    assert taken_mbps[:6].sum() > 0.1 and problem.mini_slot.tolist() == list(range(7))
    after_mbps = problem.slack_mbps - taken_mbps
    np.testing.assert_allclose(problem.slack_mbps[1:], after_mbps[:-1], atol=1e-4)
    np.testing.assert_allclose(after_mbps[-1], slot.rate_mbps - 4 * SATISFIED_AT, atol=1e-4)
    owners = [set(np.flatnonzero(column)) for column in problem.embb_beneath[0].T]
    assert owners == [set(slot.embb.owner[2:4]), set(slot.embb.owner[4:6]), set()]


def test_a_scheduler_that_reads_the_slack_can_spend_it_and_no_more():
    harm = radio.Threshold(fatal_share=0.4)
    scenario = jaxran.Scenario(**CELL, urllc_packets_per_ms=70, min_rate_mbps=0.1, harm=harm)
    slot = played(scenario, while_slack_lasts)
    problem = slot.urllc_problem
    np.testing.assert_allclose(problem.slack_mbps[0], 0.4 * slot.rate_mbps, rtol=1e-3)
    assert 2 <= np.sum(slot.urllc.owner >= 0) < 7 and np.all(slot.rate_mbps > 0.1)
    assert np.all(problem.slack_mbps >= 0)


def two_users_beneath():
    cost_mbps = np.array([[[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]], float)
    power_w = np.array([[1, 1, 1, 2, 2, 9]], float)
    problem = UrllcProblem(power_w, [3], np.ones(6, bool), 5.5, puncture_mbps=cost_mbps)
    return problem._replace(slack_mbps=np.array([[1.5, 20]])).complete()


def test_only_a_scheduler_that_reads_the_slack_runs_in_turn():
    reads = {
        name: not does_without(getattr(schedulers, name), "slack")
        for name in ("serve_first", "earliest_deadline", "slack_first")
    }
    assert reads == {"serve_first": False, "earliest_deadline": False, "slack_first": True}


def test_slack_first_leaves_the_tight_user_as_far_as_the_power_allows():
    problem = two_users_beneath()
    assert schedulers.serve_first(KEY, problem).owner.tolist() == [0, 0, 0, -1, -1, -1]
    owner = schedulers.slack_first(KEY, problem).owner
    assert owner[3:].tolist() == [0, 0, -1] and np.all(problem.slack_after(owner) >= 0)
    doomed = problem._replace(slack_mbps=np.array([[-1.0, 20]]))
    assert schedulers.slack_first(KEY, doomed).owner.tolist() == [0, 0, 0, -1, -1, -1]
