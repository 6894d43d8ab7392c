"""Fresh scheduling problems: the first slot of a new cell under a random standard config."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.cell.record import Slot
from jaxran.cell.state import each_its_own
from jaxran.cell.timeline import init, next_slot
from jaxran.learn.objectives import Punctures
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbProblem, UrllcProblem, UrllcScheduler, round_robin
from jaxran.schedulers.problems import idle
from jaxran.slices import pick, standard_configs

_RATE_SPREAD = 2.0  # a varied minimum rate is 1 / 2 to 3 times the scenario's
_CROWDING = 6.0  # a varied URLLC load is 1 / 4 to 6 times the scenario's


def users_in(scenario: Scenario, lane: str) -> int:
    """The users of a lane's problems. The rewards and the bounds of eMBB's know no queues."""
    for name, flow in scenario.all_flows().items():
        checks.require(
            lane == "urllc" or flow.mini_slots or not flow.has_packets,
            f"eMBB schedulers are trained and scored on full buffers, and the flow {name} has "
            "packets: compare schedulers on it with a sweep, or score URLLC's alone with "
            "--embb-problems 0",
        )
    return scenario.users_by(mini_slots=lane == "urllc")


def embb_problem(
    key: Array,
    scenario: Scenario,
    urllc: UrllcScheduler | None = None,
    varied: bool = False,
) -> tuple[EmbbProblem, Punctures]:
    """A problem, and what `urllc` punctures if every PRB is in use.

    With no `urllc` there are no punctures and no margin. `varied` draws the minimum rate, the
    URLLC load (none in half of the problems) and how many of the users are present.
    """
    cell_key, rate_key, load_key, users_key = jax.random.split(key, 4)
    load: Any = 0.0 if urllc is None else 1.0
    if varied:
        spread = jax.random.uniform(rate_key, minval=-1, maxval=1.6)
        scenario = _with_other_users(users_key, scenario, _RATE_SPREAD**spread)
        load *= jnp.maximum(jax.random.uniform(load_key, minval=-2, maxval=2), 0)
    slot, tti_weight = _slot(cell_key, scenario.with_load_times(load), urllc or _nothing)
    return slot.embb_problem, Punctures(slot.punctured, tti_weight, scenario.harm)


def urllc_problem(key: Array, scenario: Scenario, varied: bool = False) -> UrllcProblem:
    """The busiest mini-slot of a slot. `varied` draws the load, mostly above the scenario's."""
    cell_key, load_key = jax.random.split(key)
    if varied:
        scenario = scenario.with_load_times(_CROWDING ** jax.random.uniform(load_key, minval=-0.77))
    problems = _slot(cell_key, scenario, _nothing)[0].urllc_problem
    return pick(problems, jnp.argmax(jnp.sum(problems.prbs_needed > 0, axis=1)))


def _with_other_users(key: Array, scenario: Scenario, rate_factor: Array) -> Scenario:
    """Of each flow by slot, half to all of the users are present, and want that times the rate."""
    flows = {name: flow for name, flow in scenario.all_flows().items() if not flow.mini_slots}
    changes = {}
    for (name, flow), own_key in zip(flows.items(), each_its_own(key, len(flows)), strict=True):
        rate, active = f"flows.{name}.min_rate_mbps", f"flows.{name}.active_users"
        if scenario.flows is None:
            rate, active = "min_rate_mbps", "embb_active_users"
        if flow.min_rate_mbps is not None:
            changes[rate] = flow.min_rate_mbps * rate_factor
        if flow.users:
            most = flow.users if flow.active_users is None else flow.active_users
            changes[active] = jax.random.randint(own_key, (), -(-most // 2), most + 1)
    return scenario.replace(**changes)


def _slot(key: Array, scenario: Scenario, urllc: UrllcScheduler) -> tuple[Slot, Array]:
    configs = standard_configs(scenario)
    cell_key, config_key = jax.random.split(key)
    config = pick(configs, jax.random.randint(config_key, (), 0, len(configs.embb_blocks)))
    shape = scenario.phy.largest_shape(scenario)
    state = init(cell_key, scenario)
    slot = next_slot(state, scenario, config, embb=round_robin, urllc=urllc, shape=shape)
    if scenario.network_cells:
        slot = pick(slot, jax.random.randint(config_key, (), 0, scenario.network_cells))
    return slot, slot.grid.tti_weight


def _nothing(key: Array, problem: UrllcProblem) -> Any:
    return idle(problem)
