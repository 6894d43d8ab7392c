"""The flags that describe a `SlicingEnv`."""

import dataclasses
from typing import Any

from jaxran import checks
from jaxran.cli.cell_options import WithSchedulers
from jaxran.cli.flags import flags_for, given
from jaxran.ric.env import LoadChanges, SlicingEnv
from jaxran.ric.reward import Reward

RewardFlags, LoadFlags = flags_for(Reward), flags_for(LoadChanges)
_SWITCHED_BY = {
    "embb_target": "embb_weight",
    "urllc_target": "urllc_weight",
    "loss_target": "loss_weight",
    "load_spread": "load_change_probability",
}


@dataclasses.dataclass(kw_only=True)
class WithEnv(WithSchedulers):
    """Base of the commands that run episodes."""

    slots: int = 50
    """Slots in an interval. The paper has 1000; fewer are faster and noisier."""
    intervals: int = 100
    """Intervals in an episode."""
    paper_reward: bool = False
    """Start from Setayesh et al.'s reward (eq. 7), which prices URLLC's SSR and not its loss."""
    reward: RewardFlags = RewardFlags()  # type: ignore[valid-type]
    """The reward of an interval."""
    load_changes: LoadFlags = LoadFlags()  # type: ignore[valid-type]
    """How the load changes during an episode."""

    def env(self, base: Reward = Reward()) -> tuple[SlicingEnv, dict[str, Any]]:
        """The environment, and the settings that say what it is apart from the scenario.

        The reward is `base`, as far as no flag changes it.
        """
        reward = (Reward.paper() if self.paper_reward else base).replace(**given(self.reward))
        load = LoadChanges(**given(self.load_changes))
        values, flagged = (
            reward.values() | load.values(),
            given(self.reward) | given(self.load_changes),
        )
        for name, switch in _SWITCHED_BY.items():
            if name in flagged and not values[switch]:
                self.note(f"{name} has no effect while {switch} is 0")
        (scenario, _), (embb, urllc) = self.load(), self.schedulers()
        sizes = {"slots": self.slots, "intervals": self.intervals}
        env = SlicingEnv(scenario, embb=embb, urllc=urllc, reward=reward, load=load, **sizes)  # type: ignore[arg-type]
        checks.require(
            env.num_actions > 1,
            "a controller has nothing to choose, since all flows are on one clock and the link "
            "fixes the numerology: put the flows into [slices], whose shares it can set",
        )
        return env, {"embb": self.embb, "urllc": self.urllc, **sizes, **vars(reward), **vars(load)}
