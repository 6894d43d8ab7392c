"""The cell as an RL environment in the gymnax 1.1 protocol (Setayesh, section II).

A step is one interval under one slice config or one set of shares, and an episode is one drop of
users. With coupled cells, actions and observations have a leading axis of cells. The protocol has
one reward, which is their mean, and `info["cell_rewards"]` has each cell's own. This module needs
gymnax only for `action_space` and `observation_space`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array, lax

from jaxran import checks
from jaxran.cell.metrics import Metrics, pooled, urllc_loss
from jaxran.cell.timeline import MAX_SLOTS, CellState, advance, init, waiting_for
from jaxran.errors import InputError
from jaxran.ops.compiler import anywhere, choose
from jaxran.ric import actions, spaces
from jaxran.ric import observation as observed
from jaxran.ric.arguments import Preset, require_kinds, unpacked
from jaxran.ric.distribution import Distribution
from jaxran.ric.environment import Environment
from jaxran.ric.reward import Reward
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.settings import Settings, number
from jaxran.slices import SliceConfig, make_grid, pick, shape_of

SLOTS = 1000  # in an interval, as in the paper


class LoadChanges(Settings):
    """Before each interval, all flows' loads may jump to a new multiple of the scenario's."""

    load_change_probability: Any = number(
        0.0, 0, 1, doc="Chance that the load jumps in an interval"
    )
    load_spread: Any = number(
        3.0, 1, 1e3, doc="Loads are log-uniform from 1 / this to this, times the scenario's"
    )


@struct.dataclass
class EnvParams:
    """Everything that can be traced."""

    scenario: Scenario
    reward: Reward
    load: LoadChanges
    max_steps_in_episode: Any


@struct.dataclass
class EnvState:
    """An episode between two intervals."""

    cell: CellState
    load_factor: Array
    time: Array
    drawn: dict[str, Any] = struct.field(
        default_factory=dict
    )  # the episode's changes to the scenario


class SlicingEnv(Environment):
    """An environment in which a controller slices the cell, in the gymnax 1.1 protocol.

    Action i puts the config `pick(env.configs, i)` in force for one interval of `slots` slots. An
    episode is one drop of users. `observation_space()` and `action_space()` need gymnax.

    Args:
        scenario: The cell or the network, or a preset. Its numbers can be traced, as
            `params.scenario`.
        configs: The actions, as a list or a stack. An entry of a list may be shares, such as
            `{"video": Slice(min_share=0.3)}`. By default they are the standard configs for the
            band or, if the scenario has slices, divisions of the band among those.
        slots: Slots of 1 ms in a step.
        intervals: Steps in an episode.
        embb: The scheduler by slot, or its name. By default it is the preset's or the scenario's.
        urllc: Likewise by mini-slot.
        reward: What a step is worth: a `Reward`, or `(metrics, scenario) -> number`.
        load: How the load changes between steps.
        distribution: Changes to the scenario, drawn for each episode.
        observation: `(usual observation, metrics) -> array or dictionary of arrays`.
        action: `(array) -> config or shares`, in place of the choice among `configs`.
        action_bounds: The lowest and the highest such array.

    Example:
        env = SlicingEnv(Scenario(), slots=10)
        observation, state = env.reset(key)
        observation, state, reward, terminated, truncated, info = env.step(key, state, 0)
    """

    name = "Slicing-v0"
    shares_clock = False

    def __init__(
        self,
        scenario: Scenario | Preset = Scenario(),
        *,
        configs: SliceConfig | Sequence[actions.Action] | None = None,
        slots: int = SLOTS,
        intervals: int = 100,
        embb: EmbbScheduler | str | None = None,
        urllc: UrllcScheduler | str | None = None,
        reward: Reward | Callable[[Metrics, Scenario], Any] = Reward(),
        load: LoadChanges = LoadChanges(),
        distribution: Distribution = Distribution(),
        observation: Callable[[Array, Metrics], Any] | None = None,
        action: Callable[[Array], actions.Action] | None = None,
        action_bounds: Any = None,
    ) -> None:
        scenario, _, schedulers = unpacked(scenario, None, {"embb": embb, "urllc": urllc})
        require_kinds(
            ("configs", configs, SliceConfig | Sequence | None, "a list of configs, or a stack"),
            (
                "reward",
                reward,
                Reward | Callable,
                "a Reward, or a function of metrics and scenario",
            ),
            ("load", load, LoadChanges, "a LoadChanges"),
            ("distribution", distribution, Distribution, "a Distribution"),
            ("observation", observation, Callable | None, "a function"),
            ("action", action, Callable | None, "a function"),
        )
        scenario = distribution.largest(scenario)
        self.distribution, self.observation, self.action = distribution, observation, action
        self.own_reward = None if isinstance(reward, Reward) else reward
        self.bounds = None if action_bounds is None else spaces.Between.given(action_bounds)
        checks.require(
            (action is None) == (action_bounds is None), "give action and action_bounds together"
        )
        if not checks.is_traced(scenario):
            scenario.check_coverage()
        is_usual, configs = configs is None, actions.stacked(configs, scenario)
        # What was not given follows the scenario in `but`.
        self._given: dict[str, Any] = schedulers | {"reward": reward}
        self._given |= {"distribution": distribution, "observation": observation}
        self._given |= {"action": action, "action_bounds": action_bounds}
        self._given["configs"] = None if is_usual else configs
        self.configs = configs = configs.fitted(scenario)
        configs.check_fits(scenario)
        usual = catalog.defaults(scenario)
        self.embb = schedulers.get("embb") or catalog.find("embb", usual["embb"])
        self.urllc = schedulers.get("urllc") or catalog.find("urllc", usual["urllc"])
        self.num_actions = len(configs.embb_blocks)
        self.slots = checks.size("slots", slots, 1, 100_000)
        intervals = checks.size("intervals", intervals, 1, MAX_SLOTS // self.slots // 2)
        self.shape = scenario.phy.largest_shape(scenario) if action else shape_of(configs, scenario)
        self.cell_axes = (scenario.network_cells,) if scenario.network_cells else ()
        priced = reward if isinstance(reward, Reward) else Reward()
        self.default_params = EnvParams(scenario, priced, load, intervals)

    def but(self, **changes: Any) -> "SlicingEnv":
        """The same environment with some arguments changed.

        In a band of another width, configs that filled the old band keep their proportions.

        Example:
            longer = env.but(slots=100)
        """
        params, configs = self.default_params, self._given["configs"]
        if isinstance(preset := changes.get("scenario"), Preset):
            schedulers: dict[str, Any] = {"embb": preset.embb, "urllc": preset.urllc}
            changes = schedulers | changes | {"scenario": preset.scenario}
        blocks = getattr(changes.get("scenario"), "blocks", params.scenario.blocks)
        if configs is not None and blocks != params.scenario.blocks:
            configs = configs.rescaled(params.scenario.blocks, blocks)
        same: dict[str, Any] = self._given | {"configs": configs, "slots": self.slots}
        same |= {name: getattr(params, name) for name in ("scenario", "load")}
        return SlicingEnv(**same | {"intervals": params.max_steps_in_episode} | changes)

    def reset(self, key: Array, params: EnvParams | None = None) -> tuple[Array, EnvState]:
        """Drop new users. What the first observation says of the last interval is all zeros.

        Args:
            key: It fixes the users, the fading and the packets.
            params: In place of `default_params`. Its real numbers can be traced.

        Returns:
            The observation and the state. The usual observation is [35], or [cells, 35] if the
            cells are coupled.
        """
        return self.reset_env(key, params or self.default_params)

    def step(
        self, key: Array, state: EnvState, action: Any, params: EnvParams | None = None
    ) -> tuple[Array, EnvState, Array, Array, Array, dict[str, Any]]:
        """Play one interval.

        An episode never terminates. When it is truncated, the observation and the state are the
        next episode's first, and `info["final_observation"]` is the old one's last.

        Args:
            key: It fixes any change of load, and the next episode's users.
            state: From `reset` or the last step.
            action: A config's number, or an array within `action_bounds`. Coupled cells may each
                have their own, along a first axis. A concrete number out of range raises an error,
                and a traced one makes the rest of the episode NaN.
            params: In place of `default_params`.

        Returns:
            The observation, the state, the reward, `terminated`, `truncated` and `info`, which has
            the interval's metrics by name. With coupled cells the reward is their mean, and
            `info["cell_rewards"]` is [cells].
        """
        self.check_action(action)
        return self._step(key, state, action, params or self.default_params)

    def check_action(self, action: Any) -> checks.Flag:
        """Raise for a concrete action out of range; return whether a traced one is in range."""
        if self.bounds is not None:
            return super().check_action(action)
        try:
            return checks.in_range("action", action, 0, self.num_actions - 1, whole=True)
        except InputError as error:
            raise InputError(f"{error}; for a Controller, use controller.for_env(env)") from None

    def reset_env(self, key: Array, params: EnvParams) -> tuple[Array, EnvState]:
        """`reset`, with explicit parameters."""
        drawn = self.distribution.sample(key, params.scenario)
        cell = init(key, params.scenario.replace(**drawn), embb=self.embb, urllc=self.urllc)
        state = EnvState(cell, jnp.ones((), float), jnp.int32(0), drawn)
        nothing = jnp.zeros((*self.cell_axes, observed.OUTCOMES), jnp.float32)
        return self._observation(nothing, state, params), state

    def step_env(
        self, key: Array, state: EnvState, action: Any, params: EnvParams
    ) -> tuple[Array, EnvState, Array, Array, dict[str, Any]]:
        """One interval, with no time limit. `info` has its metrics, its loss and its load."""
        outcome, state, reward, info = self.play(key, state, action, params)
        observation = self._observation(outcome, state, params)
        if self.cell_axes:
            info, reward = info | {"cell_rewards": reward}, reward.mean()
        return observation, state, reward, jnp.bool_(False), info

    def play(
        self, key: Array, state: EnvState, action: Any, params: EnvParams
    ) -> tuple[Array, EnvState, Array, dict[str, Any]]:
        """The entries of the observation that an interval decides, its state, reward and info."""
        blocks = self.default_params.scenario.blocks
        checks.require(
            params.scenario.blocks == blocks,
            f"the configs are for {blocks} blocks: use env.but(scenario=...) for another band",
        )
        action, base = jnp.asarray(action), params.scenario.replace(**state.drawn)
        config = self.config_of(action)
        change, level = jax.random.uniform(key, (2,), jnp.float32)
        jumps = change < params.load.load_change_probability
        factor = jnp.where(jumps, params.load.load_spread ** (2 * level - 1), state.load_factor)
        scenario = base.with_load_times(factor)
        valid = self.check_action(action) & params.reward.check() & params.load.check()
        cell = state.cell.clear_metrics()._replace(valid=state.cell.valid & valid & base.check())
        cell = self._interval(cell, scenario, config, state.time == 0)
        metrics = pooled(cell.metrics())
        if self.own_reward is None:
            reward = params.reward.of(metrics, scenario)
        else:
            own = self._each_cell(lambda metrics: self.own_reward(metrics, scenario))  # type: ignore[misc]
            reward = checks.nan_unless(cell.valid, jnp.asarray(own(cell.metrics()), float))
            checks.require(reward.shape == self.cell_axes, "reward must return one number")
        loads = {"load_factor": factor}
        if "urllc" in scenario.all_flows():
            loads["urllc_packets_per_ms"] = scenario.urllc_packets_per_ms
        info = metrics.scalars() | {name: jnp.full(self.cell_axes, x) for name, x in loads.items()}
        info |= {"urllc_loss": urllc_loss(metrics, scenario.block_error), **_by_flow(metrics)}
        outcome = observed.outcome(metrics, config, scenario, self.slots)
        state = EnvState(cell, factor.astype(float), state.time + 1, state.drawn)
        return outcome, state, reward.astype(jnp.float32), info

    def config_of(self, action: Array) -> SliceConfig:
        """The config that an action puts in force, or each cell's."""
        shape = self.bounds.shape if self.bounds else ()
        wanted = f"of shape {shape}" if shape else "one number"
        wanted += f", or one for each of {self.cell_axes[0]} cells" if self.cell_axes else ""
        fits = action.shape in (shape, (*self.cell_axes, *shape))
        checks.require(fits, f"action must be {wanted}, not {action.shape}")
        if self.bounds is None:
            return pick(jax.tree.map(jnp.asarray, self.configs), action.astype(int))

        def meant(action: Array) -> SliceConfig:
            config = self.action(jnp.clip(action, *self.bounds))  # type: ignore[misc]
            return actions.as_config(config, self.default_params.scenario)

        return (meant if action.shape == shape else jax.vmap(meant))(action)

    @functools.cached_property
    def spaces(self) -> tuple[spaces.Space, spaces.Space]:
        """One cell's observations and actions."""
        seen: Any = spaces.Between(0 * observed.HIGH, observed.HIGH)
        if self.observation is not None:

            def first() -> Any:
                observation = self.reset(jax.random.key(0))[0]
                return pick(observation, jnp.int32(0)) if self.cell_axes else observation

            seen = jax.tree.map(spaces.Between.like, jax.eval_shape(first))
        return seen, self.bounds or spaces.Choices(self.num_actions)

    @functools.partial(jax.jit, static_argnums=0)
    def _step(self, key: Array, state: EnvState, action: Any, params: EnvParams) -> Any:
        step_key, reset_key = jax.random.split(key)
        last, state, reward, terminated, info = self.step_env(step_key, state, action, params)
        truncated = self.is_truncated(state, params)
        # Unlike `compiler.renewed`, a `cond` has a reverse-mode gradient.
        observation, state = lax.cond(
            anywhere(truncated),
            lambda: choose(truncated, self.reset_env(reset_key, params), (last, state)),
            lambda: (last, state),
        )
        info |= {"terminated": terminated, "truncated": truncated, "final_observation": last}
        return observation, state, reward, terminated, truncated, info

    def _interval(
        self, cell: CellState, scenario: Scenario, config: SliceConfig, is_first: Array
    ) -> CellState:
        """Play `slots` slots. Before an episode's first, link adaptation settles under `config`.

        The warm-up and the interval are turns of one loop, so the slot is compiled once.
        """
        how: dict[str, Any] = {"embb": self.embb, "urllc": self.urllc, "shape": self.shape}
        if not (settling := scenario.phy.settling_slots()):
            return advance(cell, scenario, config, self.slots, **how)
        lengths = range(min(settling, self.slots), self.slots + 1)
        length = next(n for n in lengths if self.slots % n == 0)
        warming = -(-settling // length)

        def turn(number: Array, cell: CellState) -> CellState:
            after = advance(cell, scenario, config, length, **how)
            return choose(number >= 0, after, choose(is_first, after.clear_metrics(), cell))

        cell = choose(is_first, waiting_for(cell, warming * length), cell)
        return lax.fori_loop(-warming * anywhere(is_first), self.slots // length, turn, cell)

    def _observation(self, outcome: Array, state: EnvState, params: EnvParams) -> Any:
        scenario = params.scenario.replace(**state.drawn)
        grid = make_grid(scenario, pick(self.configs, 0), self.shape)
        usual = jnp.concatenate(
            [outcome, observed.context(state.cell.dynamics, scenario, grid)], -1
        )
        if self.observation is None:
            return usual
        return jax.tree.map(
            jnp.float32, self._each_cell(self.observation)(usual, state.cell.metrics())
        )


def _by_flow(metrics: Metrics) -> dict[str, Array]:
    """Each flow's throughput in a cell, and the share of its packets that was lost."""
    values = {}
    for name, flow in metrics.flows.items():
        lost, arrived = jnp.sum(flow.lost + flow.undrawn, axis=-1), flow.arrived.sum(axis=-1)
        values[f"flows.{name}.throughput_mbps"] = flow.throughput_mbps.sum(axis=-1)
        values[f"flows.{name}.loss"] = lost / jnp.maximum(arrived, 1)
    return values
