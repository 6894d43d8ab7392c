"""A training in a folder: progress, checkpoints, the weights and the learning curve."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

import jaxran
from jaxran.errors import InputError
from jaxran.io import files, model_tables, scenario_file
from jaxran.io.folder import owned
from jaxran.radio import GaussMarkov, Nr, Rayleigh, Tdl
from jaxran.report import console
from jaxran.report.training_plots import plot_curve
from jaxran.ric.reward import Reward
from jaxran.run import store
from jaxran.run.identity import Identity, as_formerly, identify
from jaxran.run.training import Callback, Curve, Trainer, fit
from jaxran.scenario import Scenario
from jaxran.settings import Settings
from jaxran.slices import SliceConfig

CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"
FILES = (CHECKPOINT, WEIGHTS, "curve.csv", "curve.png")
_ON_THE_IDEAL_LINK = "This training began in jaxran 0.2.0, so it goes on with the ideal NR link."


def train_in_folder(
    trainer: Trainer,
    key: Array,
    folder: Path | str,
    settings: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
    checkpoint_s: float = 30.0,
    callback: Callback | None = None,
) -> tuple[Any, Curve]:
    """Train with progress and checkpoints. The same call resumes a training that was stopped.

    Args:
        trainer: From any of the `*_trainer` functions, or a `Trainer` of your own.
        key: The training's random key.
        folder: Where the checkpoint, the weights and the curve go. If it holds a training with
            another key, recipe, scenario, scheduler or `settings`, it is refused.
        settings: Notes by name, which go into the weights file.
        overwrite: Start again, replacing the files that jaxran wrote in the folder.
        checkpoint_s: Seconds between checkpoints.
        callback: `(step, values)`, called after each step with the curve's new values by name.

    Returns:
        The last state, and the learning curve as arrays of [steps] by name. The folder then holds
        `weights.safetensors`, `checkpoint.safetensors`, `curve.csv` and `curve.png`.

    Example:
        trainer = jaxran.ppo_trainer(jaxran.SlicingEnv(slots=10), jaxran.PPO(steps=50))
        state, curve = jaxran.train_in_folder(trainer, jax.random.key(0), "results/ric")
    """
    with Training(trainer, key, Path(folder), settings or {}).claim(overwrite) as training:
        return training.run(checkpoint_s, callback)


@dataclasses.dataclass(frozen=True)
class Training:
    """The two steps of `train_in_folder`, for a command that has files of its own to add."""

    trainer: Trainer
    key: Array
    folder: Path
    settings: Mapping[str, Any]
    released: Mapping[str, Any] | None = None  # the notes of its checkpoint, if 0.1.0 began it
    begun_in: str | None = jaxran.__version__  # None for a release before 0.3.0

    @contextlib.contextmanager
    def claim(
        self, overwrite: bool, *more_files: str, inputs: Iterable[Path] = ()
    ) -> Iterator["Training"]:
        """Own the folder, and yield the training to run in it."""

        def resumes(folder: Path) -> bool:
            return dataclasses.replace(self, folder=folder)._as_begun()._resumes()

        names = (*FILES, *more_files)
        with owned(self.folder, names, overwrite=overwrite, inputs=inputs, resumes=resumes) as work:
            yield dataclasses.replace(self, folder=work)

    def run(self, checkpoint_s: float, callback: Callback | None = None) -> tuple[Any, Curve]:
        """Train to the end."""
        begun = self._as_begun()
        phy = getattr(begun.trainer.settings.get("scenario"), "phy", None)
        if isinstance(phy, Nr) and not begun.begun_in:
            print(_ON_THE_IDEAL_LINK, file=sys.stderr)
        return begun._run(checkpoint_s, callback)

    def _as_begun(self) -> "Training":
        """This training, or what the same call meant in the release that began it."""
        if not (self.folder / CHECKPOINT).exists():
            return self
        stored = store.read_settings(self.folder / CHECKPOINT, "checkpoint")
        begun = dataclasses.replace(self, begun_in=stored.get("begun_in"))
        if stored.get("run") is not None:
            return begun._with_first_reward(stored["run"])
        if begun.begun_in:
            return begun
        return begun._with_second_reward()._on_second_link(stored["identity"])

    def _with_second_reward(self) -> "Training":
        """The default reward of 0.2.0 did not price the loss above its target."""
        reward = self.trainer.settings.get("reward")
        if self.trainer.under is None or not isinstance(reward, Reward):
            return self
        return self._with_reward(self.trainer.under(reward=as_formerly(reward)))

    def _on_second_link(self, identity: Mapping[str, Any]) -> "Training":
        """In 0.2.0 the NR link was ideal, its default fading Rayleigh's, and its presets others.

        So a training in a layout goes on in the scenario that it stored, if that has the layout.
        """
        scenario: Any = self.trainer.settings.get("scenario")
        if self.trainer.under is None or not isinstance(getattr(scenario, "phy", None), Nr):
            return self
        scenario = scenario.replace(phy=as_formerly(scenario.phy))
        if isinstance(tdl := scenario.fading, Tdl):
            fading: Any = Rayleigh()
            if identity["scenario.fading"] == GaussMarkov.__name__:
                fading = GaussMarkov(speed_kmh=tdl.speed_kmh, carrier_ghz=tdl.carrier_ghz)
            scenario = scenario.replace(fading=fading)
        if scenario.phy.is_tdd() and scenario.layout is not None and (tables := self._noted()):
            stored, _ = scenario_file.build(tables | {"phy": tables["phy"] | {"ideal": True}})
            scenario = stored if stored.layout == scenario.layout.replace(array=None) else scenario
        settings = {k: scenario if k == "scenario" else v for k, v in self.settings.items()}
        return dataclasses.replace(
            self, trainer=self.trainer.under(scenario=scenario), settings=settings
        )

    def _noted(self) -> Any:
        """The tables of the scenario that the folder's weights were trained in, if they say."""
        path = self.folder / WEIGHTS
        return path.exists() and store.read_settings(path, None).get("scenario")

    def _with_first_reward(self, released: Mapping[str, Any]) -> "Training":
        if self.trainer.as_released is None:
            return self
        begun = self._with_reward(self.trainer.as_released(released))
        return dataclasses.replace(begun, released=released)

    def _with_reward(self, trainer: Trainer) -> "Training":
        reward = trainer.settings["reward"]
        changed = {"reward": reward, **reward.values()}
        settings = {name: changed.get(name, value) for name, value in self.settings.items()}
        return dataclasses.replace(self, trainer=trainer, settings=settings)

    def _run(self, checkpoint_s: float, callback: Callback | None) -> tuple[Any, Curve]:
        notes = self._notes()

        def write(state: Any, curve: Curve) -> None:
            done = len(next(iter(curve.values())))
            self.trainer.save(self.folder / WEIGHTS, state, notes | {"steps_done": done})
            files.write_csv(self.folder / "curve.csv", {"step": np.arange(1, done + 1), **curve})

        with console.progress_bar("Training", self.trainer.steps) as progress:
            state, curve = fit(
                self.trainer,
                self.key,
                self.folder / CHECKPOINT,
                {
                    "identity": self._identity().values,
                    "run": self.released,
                    "begun_in": self.begun_in,
                },
                checkpoint_s=checkpoint_s,
                progress=progress,
                on_checkpoint=write,
                callback=callback,
            )
        write(state, curve)
        plot_curve(self.folder / "curve.png", curve)
        return state, curve

    def _notes(self) -> dict[str, Any]:
        return files.plain({name: described(value) for name, value in self.settings.items()})

    def _identity(self) -> Identity:
        """What the trainer was made from, and those of the notes that say anything more."""
        made_from = self.trainer.settings
        parts = [part for part in made_from.values() if isinstance(part, Settings)]
        repeated = {name for part in parts for name in part.values()}
        notes = {name: value for name, value in self.settings.items() if name not in repeated}
        return identify({**notes, **made_from, "key": self.key, "x64": jax.enable_x64.value})

    def _resumes(self) -> bool:
        if not (self.folder / CHECKPOINT).exists():
            return False
        stored = store.read_settings(self.folder / CHECKPOINT, "checkpoint")
        if "identity" in stored:
            changes = self._identity().changes(stored["identity"])
        else:  # version 1 has only the notes and the key
            now = self._notes() | {"key": jax.random.key_data(self.key).tolist()}
            old = {k: _completed(v, self.settings.get(k)) for k, v in stored["run"].items()}
            changes = identify({name: now.get(name) for name in old}).changes(identify(old).values)
        if changes:
            raise InputError(
                f"{self.folder} holds another training, with {changes}: name another folder, or"
                " add --overwrite to start again"
            )
        return True


def described(value: Any) -> Any:
    """A scenario or a recipe as JSON tables; anything else as it is."""
    if isinstance(value, Scenario):
        tables = scenario_file.describe(value, SliceConfig())
        named = {name: tables["slices"][name] for name in value.slices or ()}
        return {name: table for name, table in (tables | {"slices": named}).items() if table}
    if isinstance(value, Settings):
        return model_tables.values_of(value)
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value  # type: ignore[arg-type]


def _completed(old: Any, value: Any) -> Any:
    """What an earlier release wrote of `value`, with the default of each setting that it lacked."""

    def with_defaults(table: Any, settings: Any) -> Any:
        if not (isinstance(table, dict) and isinstance(settings, Settings)):
            return table
        names = model_tables.values_of(settings)
        return files.plain({name: settings.field(name).default for name in names}) | table

    if isinstance(value, Reward):
        return files.plain(Reward.noted(old).values())
    if not (isinstance(value, Scenario) and isinstance(old, dict)):
        return with_defaults(old, value)
    tables = files.plain(described(Scenario())) | old
    return {name: with_defaults(tables[name], getattr(value, name, value)) for name in tables}
