"""Episodes of many cells under a policy, an interval at a time, on every local device."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxran.cell.batch import cells_per_device, cells_per_sample
from jaxran.cell.timeline import CellState, redraw
from jaxran.ops.compiler import choose
from jaxran.radio.traffic.periodic import Clock
from jaxran.ric.agent import Memory
from jaxran.ric.controller import Controller
from jaxran.ric.env import EnvParams, EnvState, SlicingEnv
from jaxran.run.chunks import (
    Progress,
    as_key,
    chunk_size,
    key_words,
    map_chunks,
    no_progress,
    on_devices,
)

_REHEARSALS = 2**30  # folded into a key, far past the numbers that splitting it uses

Record = dict[str, np.ndarray]  # the reward, the action and `info`, each [cells, intervals]


class PolicyInput(NamedTuple):
    """What a policy may look at. A learned one uses the observation alone."""

    key: Array
    observation: Array
    state: EnvState
    choice: Array  # an integer given with each cell, such as the action to repeat
    params: Any = None  # the `EnvParams` in force


class Policy(NamedTuple):
    """`act(memory, seen) -> (memory, action)`, and the memory that each cell starts with."""

    act: Partial  # a pytree, so that new weights need no compilation
    memory: Any = ()


FIXED = Policy(Partial(lambda memory, seen: (memory, seen.choice)))


def following(controller: Controller) -> Policy:
    """The policy of a trained controller."""
    return Policy(Partial(_follow, controller), controller.start())


def _follow(controller: Controller, memory: Memory, seen: PolicyInput) -> tuple[Memory, Array]:
    return controller(memory, seen.observation)


@dataclasses.dataclass(eq=False)
class EpisodeRunner:
    """An environment, compiled once for all the policies and parameters that it is played with."""

    env: SlicingEnv
    most_keys: int  # the size of a typical call, which fixes the size of the chunks

    def play(
        self,
        policy: Policy,
        params: EnvParams,
        keys: Array,
        choices: Any,
        intervals: int,
        *,
        rehearsal: int = 0,
        progress: Progress = no_progress,
    ) -> Record:
        """One episode for each key. `choices` and the record have a row for each cell.

        `progress` is told the intervals played, those of each cell of a network apart.

        Each `rehearsal` from 1 up has the same users but its own fading, arrivals and loads. Its
        intervals draw their loads apart, each as an interval of a whole episode would have it, so
        that a short one sees their range.
        """
        if rehearsal:
            chance, length = float(params.load.load_change_probability), params.max_steps_in_episode
            unchanged = (
                (1 - chance) * (1 - (1 - chance) ** length) / (chance * length) if chance else 1
            )
            load = params.load.replace(load_change_probability=max(1 - unchanged, 0))
            params = dataclasses.replace(params, load=load)
        start, step = self._compiled
        act, together = _compiled_act(), cells_per_sample(params.scenario)

        def run(rows: tuple[np.ndarray, np.ndarray], real: int) -> Record:
            seen, records = start(rows, (params, rehearsal)), []
            cells = rows[1].shape
            memory = jax.tree.map(lambda x: np.broadcast_to(x, cells + x.shape), policy.memory)
            nominal = seen.state.load_factor
            for _ in range(intervals):
                if rehearsal:
                    seen = seen._replace(state=dataclasses.replace(seen.state, load_factor=nominal))
                memory, action = act((memory, seen), (policy.act, params))
                seen, record = step((seen, action), params)
                records.append(jax.device_get(record))
                progress(real * together)
            return jax.tree.map(lambda *values: np.stack(values, axis=-1), *records)

        size = chunk_size(self.most_keys, cells_per_device(params.scenario, self.env.shape))
        choices = np.broadcast_to(np.int32(choices), len(keys) * together)
        record = map_chunks(run, (key_words(keys), choices.reshape(-1, *self.env.cell_axes)), size)
        return {name: values.reshape(-1, intervals) for name, values in record.items()}

    @functools.cached_property
    def _compiled(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        def start(row: tuple[Array, Array], common: tuple[EnvParams, Array]) -> PolicyInput:
            (words, choice), (params, rehearsal) = row, common
            observation, state = self.env.reset_env(as_key(words), params)
            key = jax.random.fold_in(as_key(words), (rehearsal > 0) * _REHEARSALS + rehearsal)
            scenario = params.scenario.replace(**state.drawn)
            afresh = redraw(state.cell, jax.random.fold_in(key, _REHEARSALS), scenario)
            afresh = _with_phases(afresh, state.cell)
            state = dataclasses.replace(state, cell=choose(rehearsal > 0, afresh, state.cell))
            return PolicyInput(key, observation, state, choice)

        def step(row: tuple[PolicyInput, Array], params: EnvParams) -> tuple[PolicyInput, Any]:
            seen, action = row
            key, step_key = jax.random.split(seen.key)
            observation, state, reward, _, info = self.env.step_env(
                step_key, seen.state, action, params
            )
            record = {"reward": info.pop("cell_rewards", reward), "action": action} | info
            return PolicyInput(key, observation, state, seen.choice), record

        return on_devices(start), on_devices(step)


def _with_phases(cell: CellState, of: CellState) -> CellState:
    """The cell with another's periodic traffic, whose phases last as long as the drop does."""

    def is_clock(node: Any) -> bool:
        return isinstance(node, Clock)

    return jax.tree.map(lambda new, old: old if is_clock(new) else new, cell, of, is_leaf=is_clock)


@functools.cache
def _compiled_act() -> Callable[..., Any]:
    def act(row: tuple[Any, PolicyInput], common: tuple[Partial, EnvParams]) -> tuple[Any, Array]:
        (memory, seen), (policy, params) = row, common
        return policy(memory, seen._replace(params=params))

    return on_devices(act)
