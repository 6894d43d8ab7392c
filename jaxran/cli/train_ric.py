"""`jaxran train ric`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import tyro

from jaxran.cli.env_options import WithEnv
from jaxran.cli.flags import flags_for, given
from jaxran.cli.training import WithTraining
from jaxran.errors import InputError, unknown
from jaxran.ric.algorithms import ALGORITHMS
from jaxran.ric.controller import Controller

RecipeFlags = flags_for({name: algorithm.recipe for name, algorithm in ALGORITHMS.items()})


@dataclasses.dataclass(kw_only=True)
class Args(WithTraining, WithEnv):
    """Train the LSTM controller that picks a slice config for each interval."""

    algorithm: Annotated[str, tyro.conf.arg(metavar=f"{{{','.join(ALGORITHMS)}}}")] = "ppo"
    """Recurrent PPO over many cells, or the paper's Algorithm 1 on one."""
    slots: int = 10
    """Slots in an interval. The paper has 1000; fewer are faster and noisier."""
    start: Path | None = None
    """Weights to start from, in place of random ones: a file, or `shipped`."""
    recipe: RecipeFlags = RecipeFlags()  # type: ignore[valid-type]
    """How to train."""


def run(args: Args) -> None:
    """Train, or resume."""
    if args.algorithm not in ALGORITHMS:
        raise unknown("algorithm", args.algorithm, ALGORITHMS)
    kind, make_trainer = ALGORITHMS[args.algorithm]
    for name in given(args.recipe):
        if not hasattr(kind, name):
            raise InputError(f"{name} is not a setting of --algorithm {args.algorithm}")
    flags, (env, settings) = given(args.recipe), args.env()
    scenario, start = env.default_params.scenario, None
    if args.start is not None:
        start = Controller.named(args.start)
        env = env.but(configs=start.configs_for(scenario))
        for name in ("units", "hidden"):
            width = getattr(start.agent, name)
            if flags.setdefault(name, width) != width:
                raise InputError(f"--{name} differs from the {width} of --start: leave it out")
    recipe = kind(**flags)
    settings |= {"algorithm": args.algorithm, "recipe": recipe}
    args.train("ric", make_trainer(env, recipe, start=start), scenario, **settings)
