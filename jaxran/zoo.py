"""PettingZoo's parallel form of either environment, with an agent in each cell of a network."""

from typing import Any

import jax
import numpy as np
from pettingzoo import ParallelEnv

from jaxran import checks
from jaxran.gym import Episodes, in_gymnasium
from jaxran.ric.arguments import require_kinds
from jaxran.ric.env import SlicingEnv
from jaxran.scheduling.env import SchedulingEnv

_WHOLE = np.ones(1, bool)


class Parallel(ParallelEnv):  # type: ignore[misc, unused-ignore]
    """An environment for PettingZoo, whose agents are "cell_0", "cell_1" and so on.

    Each agent has its own cell's observation, action, reward and `info`, as NumPy arrays.

    Args:
        env: A `SlicingEnv` or a `SchedulingEnv`. Unless its cells are coupled, there is one agent.

    Example:
        env = Parallel(jaxran.SchedulingEnv(jaxran.preset("factory")))
        observations, infos = env.reset(seed=0)
    """

    render_mode = None

    def __init__(self, env: SlicingEnv | SchedulingEnv) -> None:
        require_kinds(("env", env, SlicingEnv | SchedulingEnv, "a SlicingEnv or a SchedulingEnv"))
        self.metadata = {"name": env.name, "render_modes": []}
        self._episodes, self._random = Episodes(env, 1), np.random.default_rng()
        self.possible_agents = [f"cell_{number}" for number in range(max(env.cell_axes, default=1))]
        self.agents: list[str] = []
        self.observation_spaces, self.action_spaces = (
            {agent: in_gymnasium(space) for agent in self.possible_agents} for space in env.spaces
        )

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], ...]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.agents = self.possible_agents[:]
        observations = self._episodes.reset(self._random, _WHOLE)
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        checks.require(bool(self.agents), "no episode is running: call reset")
        checks.require(set(actions) == set(self.agents), "actions must have one for every agent")
        joined = np.array([actions[agent] for agent in self.agents])
        seen, reward, _, truncated, info = self._episodes.step(self._random, joined, _WHOLE)
        rewards = {k: float(x) for k, x in self._by_agent(info.pop("cell_rewards", reward)).items()}
        ends = (dict.fromkeys(self.agents, flag) for flag in (False, bool(truncated[0])))
        results = self._by_agent(seen), rewards, *ends, self._by_agent(info)
        self.agents = [] if truncated[0] else self.agents
        return results

    def _by_agent(self, values: Any) -> dict[str, Any]:
        if self._episodes.env.cell_axes:
            values = jax.tree.map(lambda x: x[0], values)
        return {
            agent: jax.tree.map(lambda x, number=number: x[number], values)
            for number, agent in enumerate(self.possible_agents)
        }
