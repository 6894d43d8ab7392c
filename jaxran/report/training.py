"""A training in a folder: progress, checkpoints, the weights and the learning curve."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jax import Array

from jaxran.io import files, scenario_file
from jaxran.report import console
from jaxran.report.figures import figure
from jaxran.run.training import CHECKPOINT, Curve, Trainer, fit
from jaxran.scenario import Scenario, SliceConfig

WEIGHTS = "weights.safetensors"


def train_in_folder(
    trainer: Trainer,
    key: Array,
    folder: Path | str,
    settings: Mapping[str, Any],
    *,
    overwrite: bool = False,
    checkpoint_s: float = 30.0,
) -> tuple[Any, Curve]:
    """Train, or resume the same training. `settings` identify it and go into the weights file."""
    folder = Path(folder)
    notes = console.plain({name: described(value) for name, value in settings.items()})
    files.claim_folder(folder, overwrite or (folder / CHECKPOINT).exists())
    if overwrite:
        (folder / CHECKPOINT).unlink(missing_ok=True)

    def write(state: Any, curve: Curve) -> None:
        trainer.save(folder / WEIGHTS, state, notes)
        steps = np.arange(1, 1 + len(next(iter(curve.values()))))
        files.write_csv(folder / "curve.csv", {"step": steps, **curve})

    with console.progress_bar("Training", trainer.steps) as done:
        state, curve = fit(
            trainer,
            key,
            folder,
            notes,
            checkpoint_s=checkpoint_s,
            progress=done,
            on_checkpoint=write,
        )
    write(state, curve)
    plot_curve(folder / "curve.png", curve)
    return state, curve


def plot_curve(path: Path, curve: Curve) -> None:
    """Each entry of a learning curve by step, with its moving average."""
    with figure(path, 1, len(curve), panel_inches=(3.6, 2.8)) as panels:
        for axes, (name, values) in zip(panels, curve.items(), strict=True):
            steps, window = np.arange(1, len(values) + 1), max(len(values) // 25, 1)
            axes.plot(steps, values, alpha=0.25, lw=0.6)
            smooth = np.convolve(values, np.ones(window) / window, "valid")
            axes.plot(steps[window - 1 :], smooth, color="C0")
            axes.set(xlabel="Update", ylabel=name.replace("_", " ").capitalize())


def described(value: Any) -> Any:
    """A scenario or a recipe as JSON tables; anything else as it is."""
    if isinstance(value, Scenario):
        tables = scenario_file.describe(value, SliceConfig())
        return {name: table for name, table in tables.items() if name != "slices"}
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value  # type: ignore[arg-type]
