"""Fresh scheduling problems: the first slot of a new cell under a random standard config."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell.record import Slot
from jaxran.cell.timeline import init, next_slot
from jaxran.learn.objectives import Punctures
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbProblem, UrllcProblem, UrllcScheduler, round_robin
from jaxran.schedulers.problems import idle
from jaxran.slices import pick, standard_configs

_RATE_SPREAD = 2.0  # a varied minimum rate is 1 / 2 to 3 times the scenario's
_CROWDING = 6.0  # a varied URLLC load is 1 / 4 to 6 times the scenario's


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
        scenario = scenario.replace(min_rate_mbps=scenario.min_rate_mbps * _RATE_SPREAD**spread)
        load *= jnp.maximum(jax.random.uniform(load_key, minval=-2, maxval=2), 0)
    slot, tti_weight = _slot(cell_key, scenario.with_load_times(load), urllc or _nothing)
    problem = slot.embb_problem
    if varied:
        users = scenario.embb_users
        present = jnp.arange(users) < jax.random.randint(users_key, (), -(-users // 2), users + 1)
        problem = problem._replace(gain=jnp.where(present[:, None], problem.gain, 0))
    return problem, Punctures(slot.punctured, tti_weight, scenario.harm)


def urllc_problem(key: Array, scenario: Scenario, varied: bool = False) -> UrllcProblem:
    """The busiest mini-slot of a slot. `varied` draws the load, mostly above the scenario's."""
    cell_key, load_key = jax.random.split(key)
    if varied:
        scenario = scenario.with_load_times(_CROWDING ** jax.random.uniform(load_key, minval=-0.77))
    problems = _slot(cell_key, scenario, _nothing)[0].urllc_problem
    return pick(problems, jnp.argmax(jnp.sum(problems.prbs_needed > 0, axis=1)))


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
