"""One lane's decisions as an RL environment, in the gymnax 1.1 protocol.

With coupled cells, observations and actions have a leading axis of cells. The reward is then the
mean of theirs, and `info["cell_rewards"]` has each one's.
"""

import functools
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxran import checks
from jaxran.cell import decisions, timeline
from jaxran.cell.flow_metrics import Flows
from jaxran.cell.lanes import LANES, structure_of
from jaxran.cell.metrics import Metrics, summarise
from jaxran.errors import InputError
from jaxran.ops.compiler import renewed
from jaxran.ric import spaces
from jaxran.ric.arguments import Preset, require_kinds, unpacked
from jaxran.ric.distribution import Distribution
from jaxran.ric.environment import Environment
from jaxran.scenario import Scenario
from jaxran.schedulers import exported
from jaxran.schedulers.calling import FRUGAL, does_without, spelled_out
from jaxran.scheduling import policy as policies
from jaxran.settings import as_pytree
from jaxran.slices import SliceConfig, shape_of

MAX_SLOTS = 100_000_000


@struct.dataclass
class SchedulingParams:
    """Everything that can be traced."""

    scenario: Scenario
    config: SliceConfig
    schedulers: dict[str, Any]  # by lane
    max_steps_in_episode: Any


@struct.dataclass
class SchedulingState:
    """An episode that waits for a decision."""

    paused: decisions.Paused
    fixed: Any  # as in a `CellState`
    valid: Array
    drawn: dict[str, Any]  # the episode's changes to the scenario
    time: Array


class SchedulingEnv(Environment):
    """An environment in which a policy hands out the PRBs, in the gymnax 1.1 protocol.

    A step is one decision of a lane: a slot, one of NR's TTIs, or a mini-slot. An episode is one
    drop of users. `observation_space()` and `action_space()` need gymnax.

    Args:
        scenario: A `Scenario`, or what `jaxran.preset` or `jaxran.load` gives.
        lane: "embb" for the flows that go by slot, "urllc" for those that go by mini-slot, or
            either with "_up" for the uplink. By default it is the first that has users.
        slots: Slots of 1 ms in an episode, after its warm-up.
        config: By default the preset's, or else `SliceConfig()`.
        distribution: Changes to the scenario, drawn for each episode.
        observation: `(problem) -> dictionary of arrays`, to which `legal` is added.
        action: `(problem, action) -> [prbs] owners, or an allocation`.
        action_bounds: The lowest and the highest action, if it is real-valued.
        reward: `(flows) -> number`, from the `FlowMetrics` of one slot by the flows' names.
            By default it is the Mbit that the lane delivered.
        **schedulers: A scheduler or its name, under each lane's name. That of `lane` plays the
            warm-up, and answers `ask`.

    Example:
        env = SchedulingEnv(jaxran.preset("factory"))
        observation, state = env.reset(key)
        action = observation["legal"].argmax(axis=-1)
        observation, state, reward, terminated, truncated, info = env.step(key, state, action)
    """

    name = "Scheduling-v0"
    shares_clock = True

    def __init__(
        self,
        scenario: Scenario | Preset = Scenario(),
        *,
        lane: str | None = None,
        slots: int = 1000,
        config: SliceConfig | None = None,
        distribution: Distribution = Distribution(),
        observation: Callable[..., Any] = policies.usual_observation,
        action: Callable[..., Any] = policies.as_given,
        action_bounds: Any = None,
        reward: Callable[[Flows], Any] | None = None,
        **schedulers: Any,
    ) -> None:
        self._given = {k: v for k, v in locals().items() if k not in ("self", "schedulers")}
        self._given |= schedulers
        scenario, config, schedulers = unpacked(scenario, config, schedulers)
        functions = {"observation": observation, "action": action, "reward": reward}
        require_kinds(
            ("distribution", distribution, Distribution, "a Distribution"),
            *((name, each, Callable | None, "a function") for name, each in functions.items()),
        )
        scenario = distribution.largest(scenario)
        if not checks.is_traced(scenario):
            scenario.check_coverage()
        self.structure = structure_of(scenario)
        lanes = {each.name: each for each in self.structure.lanes}
        checks.require(bool(lanes), "the scenario has no users to schedule")
        if lane not in (None, *lanes):
            raise InputError(f"lane must be one with users: {', '.join(lanes)}; got {lane!r}")
        self.lane = lanes[lane or next(iter(lanes))]
        self.slots = checks.size("slots", slots, 1, MAX_SLOTS)
        self.distribution, self.own_reward = distribution, reward
        self.reward = reward or self._delivered_mbit
        self.observation, self.action = as_pytree(observation), as_pytree(action)
        self.bounds = None if action_bounds is None else spaces.Between.given(action_bounds)
        config = config.fitted(scenario)
        config.check_fits(scenario)
        self.shape = shape_of(config, scenario)
        self.cell_axes = (scenario.network_cells,) if scenario.network_cells else ()
        by_lane = timeline.schedulers_of(scenario, *map(schedulers.get, LANES))
        steps = self.slots * self.lane.timing.ticks
        self.default_params = SchedulingParams(scenario, config, by_lane, steps)
        self._programs = decisions.programs(self.structure, self.shape, self.lane.name)

    def but(self, **changes: Any) -> "SchedulingEnv":
        """The same environment with some arguments changed."""
        return SchedulingEnv(**self._given | changes)

    def reset(self, key: Array, params: Any = None) -> tuple[dict[str, Array], SchedulingState]:
        """Draw a scenario, drop its users and warm them up.

        Args:
            key: It fixes the scenario, the users, the fading and the packets.
            params: In place of `default_params`. Its real numbers can be traced.

        Returns:
            The observation and the state. The observation is a dictionary of arrays, in which
            `legal` is the mask of each PRB's choices, [PRBs, users + 1].
        """
        return self.reset_env(key, params or self.default_params)

    def start(self, cell: timeline.CellState, params: Any = None) -> tuple[Any, SchedulingState]:
        """Begin an episode from a state of `init` or `advance`, whose metrics go on."""
        state = self._begun(cell, {}, params or self.default_params)
        return self._observed(state), state

    def step(
        self, key: Array, state: SchedulingState, action: Any, params: Any = None
    ) -> tuple[dict[str, Array], SchedulingState, Array, Array, Array, dict[str, Any]]:
        """Make one decision.

        An episode never terminates. When it is truncated, the observation and the state are the
        next episode's first, and `info["final_observation"]` is the old one's last.

        Args:
            key: It fixes the next episode, if this step ends one.
            state: From `reset` or the last step.
            action: [PRBs] each one's user, where the number of users stands for nobody. It may also
                be an allocation, or what `ask` gave. Coupled cells add a first axis.
            params: In place of `default_params`.

        Returns:
            The observation, the state, the reward, `terminated`, `truncated` and `info`. A slot's
            reward comes with its last decision, and is by default in Mbit. `info` has `slot_ended`,
            and each flow's `flows.NAME.throughput_mbps`, `.arrived` and `.lost` in that slot.
        """
        return self._step(key, state, action, params or self.default_params)

    @functools.partial(jax.jit, static_argnums=0)
    def reset_env(self, key: Array, params: Any) -> tuple[dict[str, Array], SchedulingState]:
        """`reset`, with explicit parameters."""
        state = self._fresh(key, params)
        return self._observed(state), state

    @functools.partial(jax.jit, static_argnums=0)
    def step_env(
        self, key: Array, state: SchedulingState, action: Any, params: Any
    ) -> tuple[dict[str, Array], SchedulingState, Array, Array, dict[str, Any]]:
        """One decision, with no time limit."""
        if not isinstance(action, decisions.Answer):
            action = action if hasattr(action, "owner") else jax.tree.map(jnp.asarray, action)
            meant = functools.partial(policies.wanted, self.action)
            self._check_cells(action)
            action = self._each_cell(meant)(self.problem(state), action)
        valid, inputs, action = self._inputs(state, params, action)
        paused, flows = self._programs.step(state.paused, inputs, action)
        state = state.replace(paused=paused, valid=state.valid & valid, time=state.time + 1)  # type: ignore[attr-defined]
        flows, has_ended = self._apart((flows, paused.tick == 0))
        reward = jnp.asarray(self._each_cell(self.reward)(flows), jnp.float32)
        checks.require(reward.shape == self.cell_axes, "reward must return one number")
        info = {"slot_ended": has_ended, "cell_rewards": jnp.where(has_ended, reward, 0)}
        for name, flow in flows.items():
            fields = "throughput_mbps", "arrived", "lost"
            info |= {f"flows.{name}.{x}": getattr(flow, x).sum(axis=-1) for x in fields}
        info = checks.nan_unless(self._is_valid(state), info)
        reward = (info["cell_rewards"] if self.cell_axes else info.pop("cell_rewards")).mean()
        return self._observed(state), state, reward, jnp.bool_(False), info

    def problem(self, state: SchedulingState) -> Any:
        """The `EmbbProblem` or the `UrllcProblem` that waits, as a scheduler would get it."""
        complete = functools.partial(spelled_out, users=self.lane.rows)
        return self._each_cell(complete)(self._apart(state.paused.seen.problem))

    @functools.partial(jax.jit, static_argnums=0)
    def ask(self, state: SchedulingState, params: Any = None) -> decisions.Answer:
        """The action of the lane's own scheduler, with which a step does what `advance` does.

        Its `allocation.owner` is the same choice in the usual form, at even power.

        Example:
            observation, state, *_ = env.step(key, state, env.ask(state))
        """
        _, inputs, _ = self._inputs(state, params or self.default_params)
        return self._apart(self._programs.ask(state.paused, inputs))

    @functools.partial(jax.jit, static_argnums=0)
    def metrics(self, state: SchedulingState) -> Metrics:
        """The results of the episode's slots so far."""
        return summarise(self._apart(state.paused.totals), self._is_valid(state))

    def scheduler(self, policy: Callable[[Array, Any], Any]) -> policies.PolicyScheduler:
        """A policy as a scheduler of this lane, for `simulate`, `compare` and the like.

        Args:
            policy: `(key, observation) -> action`, for one cell.

        Example:
            strongest = env.scheduler(lambda key, seen: seen["efficiency"].argmax(axis=0))
        """
        own = self.default_params.schedulers[self.lane.name]
        frugal = tuple(what for what in FRUGAL if does_without(own, what))
        return policies.PolicyScheduler(as_pytree(policy), self.observation, self.action, frugal)

    def export(self, policy: Callable[[Array, Any], Any], path: str | PathLike[str]) -> Any:
        """Write a policy to a file that `--embb` or `--urllc` runs with none of your code.

        The file serves lanes with this one's numbers of users and PRBs.

        Args:
            policy: `(key, observation) -> action`, for one cell.
            path: It must end in `.safetensors`.

        Returns:
            The program, as a `jax.export.Exported`.

        Example:
            env.export(lambda key, seen: seen["legal"].argmax(axis=-1), "first.safetensors")
        """
        checks.require(Path(path).suffix == ".safetensors", "path must end in .safetensors")
        return exported.save(Path(path), self.scheduler(policy), self._problem_like)

    def batched(self) -> "Batched":
        """The environment of many episodes at once, which is faster than `vmap` makes it.

        Returns:
            An object with `reset`, `step`, `ask`, `problem` and `metrics`. Keys, observations,
            actions and rewards have a first axis of episodes, and the state has that axis last.

        Example:
            observations, states = env.batched().reset(jax.random.split(key, 64))
        """
        return Batched(self)

    @functools.cached_property
    def spaces(self) -> tuple[spaces.Space, spaces.Space]:
        """One cell's observations and actions."""
        observe = functools.partial(policies.observed, self.observation)
        like = jax.eval_shape(observe, self._problem_like)
        usual = spaces.Choices(like["legal"].shape[-1], like["legal"].shape[:-1])
        is_usual = self._given["observation"] is policies.usual_observation
        seen = {
            k: spaces.Between.like(x, *policies.USUAL_RANGE * is_usual) for k, x in like.items()
        }
        return seen, self.bounds or usual

    def dropped(self, key: Array, params: Any) -> tuple[timeline.CellState, dict[str, Any]]:
        """An episode's cell before its warm-up, and its changes to the scenario."""
        drawn = self.distribution.sample(key, params.scenario)
        return timeline.init(key, params.scenario.replace(**drawn), **params.schedulers), drawn

    @functools.partial(jax.jit, static_argnums=0)
    def _step(self, key: Array, state: SchedulingState, action: Any, params: Any) -> Any:
        last, state, reward, terminated, info = self.step_env(key, state, action, params)
        truncated = self.is_truncated(state, params)
        state = renewed(truncated, self._fresh, state, key, params)
        info |= {"terminated": terminated, "truncated": truncated, "final_observation": last}
        return self._observed(state), state, reward, terminated, truncated, info

    @functools.partial(jax.jit, static_argnums=0)
    def _fresh(self, key: Array, params: Any) -> SchedulingState:
        cell, drawn = self.dropped(key, params)
        settings = params.scenario.replace(**drawn), params.config
        cell = timeline.warm_up(cell, *settings, shape=self.shape, **params.schedulers)
        return self._begun(cell, drawn, params)

    @functools.partial(jax.jit, static_argnums=0)
    def _begun(self, cell: timeline.CellState, drawn: Any, params: Any) -> SchedulingState:
        given = tuple(map(params.schedulers.get, LANES))
        scenario = params.scenario.replace(**drawn)
        cell, inputs, _ = timeline.checked(cell, scenario, params.config, self.shape, given)
        laid_out = timeline.laid_out(cell[:2], inputs, (), bool(self.cell_axes))
        paused = self._programs.begin(*laid_out)
        return SchedulingState(paused, cell.fixed, cell.valid, drawn, jnp.int32(0))

    def _inputs(self, state: SchedulingState, params: Any, action: Any = ()) -> tuple[Any, ...]:
        """Whether the settings are good, and they and the action with the cells last."""
        scenario, given = params.scenario.replace(**state.drawn), map(params.schedulers.get, LANES)
        valid, inputs, _ = timeline.vetted(
            state.fixed, scenario, params.config, self.shape, (*given,)
        )
        action, inputs = timeline.laid_out(action, inputs, (), bool(self.cell_axes))
        return valid, inputs, action

    @functools.partial(jax.jit, static_argnums=0)
    def _observed(self, state: SchedulingState) -> dict[str, Array]:
        observe = functools.partial(policies.observed, self.observation)
        return self._each_cell(observe)(self.problem(state))

    @functools.cached_property
    def _problem_like(self) -> Any:
        """The shapes of one cell's problem."""
        params = self.default_params

        def first() -> Any:
            state = self._begun(*self.dropped(jax.random.key(0), params), params)
            return jax.tree.map(lambda x: x[0] if self.cell_axes else x, self.problem(state))

        return jax.eval_shape(first)

    def _check_cells(self, action: Any) -> None:
        for shape in (leaf.shape for leaf in jax.tree.leaves(action)):
            checks.require(
                shape[: len(self.cell_axes)] == self.cell_axes,
                f"action has shape {shape}, and needs a first axis of the network's cells",
            )

    def _is_valid(self, state: SchedulingState) -> Array:
        return state.valid & self._apart(state.paused.in_step)

    def _apart(self, values: Any) -> Any:
        return timeline.taken_apart(values, bool(self.cell_axes))

    def _delivered_mbit(self, flows: Flows) -> Array:
        own = flows.lanes[self.lane.name]
        packets = self.lane.by_row("has_packets")
        return jnp.where(packets, own.delivered_bits / 1e6, own.throughput_mbps / 1e3).sum()


class Batched:
    """A `SchedulingEnv` whose keys, observations, actions and results have a first axis of a batch.

    The state has it last, as the simulator does. Plain `vmap` turns all of it over twice a step.
    """

    def __init__(self, env: SchedulingEnv) -> None:
        self.env, self.default_params = env, env.default_params
        self.problem, self.metrics = (jax.jit(jax.vmap(x, -1)) for x in (env.problem, env.metrics))
        self.reset_env = jax.jit(jax.vmap(env.reset_env, (0, None), (0, -1)))
        self.step_env = jax.jit(jax.vmap(env.step_env, (0, -1, 0, None), (0, -1, 0, 0, 0)))
        self._step = jax.jit(jax.vmap(env.step, (0, -1, 0, None), (0, -1, 0, 0, 0, 0)))
        self._ask = jax.jit(jax.vmap(env.ask, (-1, None)))

    def reset(self, keys: Array, params: Any = None) -> tuple[dict[str, Array], SchedulingState]:
        """An episode for each key."""
        return self.reset_env(keys, params or self.default_params)

    def step(self, keys: Array, state: SchedulingState, actions: Any, params: Any = None) -> Any:
        """As `SchedulingEnv.step`."""
        return self._step(keys, state, actions, params or self.default_params)

    def ask(self, state: SchedulingState, params: Any = None) -> decisions.Answer:
        """As `SchedulingEnv.ask`."""
        return self._ask(state, params or self.default_params)
