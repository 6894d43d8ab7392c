"""What the `jaxran train` commands share."""

import dataclasses
import zlib
from pathlib import Path
from typing import Any

from jaxran import checks
from jaxran.cli.cell_options import WithScenario
from jaxran.cli.flags import flags_for, given
from jaxran.cli.options import SUMMARY
from jaxran.io import files
from jaxran.learn.reinforce import Recipe, scheduler_trainer
from jaxran.report import console
from jaxran.run.training import Trainer
from jaxran.scenario import Scenario
from jaxran.schedulers import catalog
from jaxran.schedulers.attention import Attention, Slice
from jaxran.training import WEIGHTS, Training

FORMAT_VERSION = 1
RecipeFlags = flags_for(Recipe)


@dataclasses.dataclass(kw_only=True)
class WithTraining(WithScenario):
    """Base of the `Args` of every training."""

    out: Path | None = None
    """The folder for checkpoints, weights and the curve; results/NAME by default. The same
    command resumes from it."""
    overwrite: bool = False
    """Start again, replacing the files that jaxran wrote in the folder."""
    checkpoint_s: float = 30.0
    """Seconds between checkpoints."""

    def train(self, name: str, trainer: Trainer, scenario: Scenario, **settings: Any) -> None:
        """Run `trainer` to its end, and report the start and the end of its curve."""
        checks.in_range("checkpoint_s", self.checkpoint_s, 0)
        self.out = folder = self.out or Path("results") / name
        settings |= {"seed": self.seed, "scenario": scenario}
        training = Training(trainer, self.key(), folder, settings)
        claim = training.claim(self.overwrite, SUMMARY, inputs=self.inputs())
        _, curve = self.held.enter_context(claim).run(self.checkpoint_s)
        tenth = -(-trainer.steps // 10)
        ends = {k: {"first": v[:tenth].mean(), "last": v[-tenth:].mean()} for k, v in curve.items()}
        result = {"steps": trainer.steps, "weights": str(folder / WEIGHTS), "curve": ends}
        rows = [(key, *values.values()) for key, values in ends.items()]
        self.finish(
            result | files.provenance("train", FORMAT_VERSION),
            lambda: console.show_table(("Mean over", "First tenth", "Last tenth"), rows),
        )


@dataclasses.dataclass(kw_only=True)
class SchedulerTraining(WithTraining):
    """Base of `train embb` and `train urllc`."""

    start: Path | None = None
    """Weights to start from, in place of random ones."""
    recipe: RecipeFlags = RecipeFlags()  # type: ignore[valid-type]
    """How to train."""

    def train_slice(self, slice: Slice, urllc: str = "serve_first") -> None:
        """Train one slice's scheduler."""
        (scenario, _), recipe = self.load(), Recipe(**given(self.recipe))
        start = Attention.load(slice, self.start) if self.start else None
        trainer = scheduler_trainer(
            slice, scenario, recipe, urllc=catalog.find("urllc", urllc), start=start
        )
        start_crc32 = self.start and zlib.crc32(self.start.read_bytes())
        settings = {"slice": slice, "recipe": recipe, "urllc": urllc, "start": start_crc32}
        self.train(slice, trainer, scenario, **settings)
