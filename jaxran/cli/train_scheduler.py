"""`jaxran train scheduler`."""

import dataclasses
from pathlib import Path
from typing import Any

from jaxran import checks
from jaxran.cli.flags import flags_for, given
from jaxran.cli.training import WithTraining
from jaxran.io.presets import scheduler_names
from jaxran.schedulers.learned_weights import Learned
from jaxran.scheduling.env import SchedulingEnv
from jaxran.scheduling.evolution import SLOTS, Evolution, evolution_trainer

RecipeFlags = flags_for(Evolution)


@dataclasses.dataclass(kw_only=True)
class Args(WithTraining):
    """Train a scheduler by slot to satisfy the most users. Its weights are a value of --embb."""

    slots: int = SLOTS
    """Slots in an episode, after the warm-up. They are rounded up to a multiple of 100."""
    lane: str | None = None
    """embb, or embb_up for the uplink; by default the first that has users."""
    urllc: str | None = None
    """The scheduler of the flows that go by mini-slot; by default the scenario's."""
    start: Path | None = None
    """Weights to start from, in place of mlwdf's rule: a file, or `shipped`."""
    recipe: RecipeFlags = RecipeFlags()  # type: ignore[valid-type]
    """How to train."""


def run(args: Args) -> None:
    """Train, or resume."""
    (scenario, config), flags, start = args.load(), given(args.recipe), None
    if args.start is not None:
        start = Learned.load(None if str(args.start) == "shipped" else args.start)
        width = flags.setdefault("width", start.width)
        checks.require(width == start.width, "--width differs from that of --start: leave it out")
    names: Any = scheduler_names(scenario, *args.layers) | (
        {"urllc": args.urllc} if args.urllc else {}
    )
    env = SchedulingEnv(scenario, lane=args.lane, slots=args.slots, config=config, **names)
    recipe = Evolution(**flags)
    trainer = evolution_trainer(env, recipe, start=start)
    args.train("scheduler", trainer, scenario, recipe=recipe, slots=args.slots)
