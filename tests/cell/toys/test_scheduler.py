"""Schedulers of one's own that carry a state."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran.schedulers import EmbbAllocation
from jaxran.schedulers.problems import idle
from tests.cell.helpers import first_come


def take_turns(key, problem, turn):
    owner = jnp.where(problem.usable, turn % 2, -1)
    return EmbbAllocation(owner, problem.usable * problem.budget_w / 20), turn + 1


def count_packets(key, problem, seen):
    return first_come(key, problem), seen + problem.packets.sum()


take_turns.init = lambda key, link: jnp.int32(0)
counting = jaxran.schedulers.Stateful(take_turns.init, count_packets)


def test_a_state_lasts_across_slots_and_calls():
    scenario, config = jaxran.Scenario(), jaxran.SliceConfig()
    rules = {"embb": take_turns, "urllc": counting}
    state = jaxran.init(jax.random.key(0), scenario, **rules)
    for slots in (3, 4):
        state = jaxran.advance(state, scenario, config, slots, **rules)
    got = state.metrics()
    assert state.dynamics.lanes["embb"].scheduler == 7
    assert np.flatnonzero(got.embb_user_mbps).tolist() == [0, 1]
    assert state.dynamics.lanes["urllc"].scheduler == got.urllc_arrived > 0


def with_state(rule):
    rule.init = lambda key, link: jnp.int32(0)
    return rule


@pytest.mark.parametrize("deadline_ms", [None, 0.5])
@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"embb": lambda key, problem: tuple(idle(problem))}, "EmbbAllocation"),
        ({"embb": lambda key, problem: (idle(problem), 0)}, "EmbbAllocation"),
        ({"urllc": lambda key, problem: (idle(problem), 0)}, "UrllcAllocation"),
        ({"urllc": lambda key, problem: None}, "UrllcAllocation"),
        ({"embb": with_state(lambda key, problem, state: idle(problem))}, "allocation, state"),
        ({"urllc": with_state(lambda key, problem, state: idle(problem))}, "allocation, state"),
    ],
)
def test_a_scheduler_that_returns_something_else_is_told_what_to_return(rules, said, deadline_ms):
    scenario = jaxran.Scenario(blocks=2, embb_users=1, urllc_users=1, deadline_ms=deadline_ms)
    rules = {"embb": jaxran.schedulers.round_robin} | rules
    with pytest.raises(jaxran.InputError, match=said):
        jaxran.simulate(jax.random.key(0), scenario, jaxran.SliceConfig(), 1, **rules)
