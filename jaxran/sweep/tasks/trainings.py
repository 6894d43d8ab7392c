"""The trainings as tasks. A batch of points trains under `vmap`, on all local devices."""

import abc
import functools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import jax

from jaxran import checks
from jaxran.cell.batch import cells_per_sample, pairs_in_cell
from jaxran.errors import InputError
from jaxran.learn.draw import users_in
from jaxran.learn.reinforce import Recipe, scheduler_trainer
from jaxran.ops.compiler import on_cpu
from jaxran.ric import actions
from jaxran.ric.algorithms import ALGORITHMS
from jaxran.ric.env import LoadChanges, SlicingEnv
from jaxran.ric.reward import Reward
from jaxran.run.chunks import as_key, map_chunks
from jaxran.run.store import keyless
from jaxran.run.training import Trainer
from jaxran.scheduling.env import SchedulingEnv
from jaxran.scheduling.evolution import SLOTS, Evolution, evolution_trainer
from jaxran.settings import Settings, choice, size
from jaxran.slices import SliceConfig
from jaxran.sweep.parameters import made, parameters_of
from jaxran.sweep.tasks import CURVE_POINTS, PROBE_S, Columns, Seed, Task, as_files, of_curves
from jaxran.sweep.tasks.cells import BYTES_PER_PAIR, SCHEDULERS, scheduler, slot_seconds

_BYTES_ON_CPU, _BYTES_ON_GPU = 2**28, 2**32
_POINTS_ON_CPU = 4  # more gain little, and a shard that is lost takes longer to redo
# The settings of every algorithm, without defaults, since each recipe has its own
_RECIPE_PARAMETERS = {
    name: parameter._replace(default=None)
    for name, parameter in parameters_of(*(each.recipe for each in ALGORITHMS.values())).items()
}

Parts = dict[str, Any]  # the scenario, the recipe and whatever else a trainer is made from


class Episodes(Settings):
    """How a controller is trained, apart from the algorithm's recipe."""

    algorithm: str = choice("ppo", ALGORITHMS, doc="The algorithm that trains it")
    slots: int = size(10, 1, 100_000, doc="Slots in an interval")
    intervals: int = size(100, 1, 10**9, doc="Intervals in an episode")


class _Training(Task):
    """Each entry of the learning curve is a metric: its mean over the last tenth of the steps."""

    TABLES: ClassVar[tuple[str, ...]] = ("scenario",)
    PLOTS = ("reward",)
    HAS_WEIGHTS = True
    point_bytes: float

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        self.most = most

    @staticmethod
    @abc.abstractmethod
    def trainer(parts: Parts, sizes: Any) -> Trainer:
        """The training of one point."""

    def check(self, columns: Columns) -> None:
        _changed(self.inputs, self.settings(columns))

    def run(self, columns: Columns, points: int) -> Columns:
        def train(rows: Any, _: int) -> Any:
            return _train(rows, self.inputs, type(self).trainer, self.sizes, self.keeps_weights)

        rows = (self.keys(columns, points), self.settings(columns))
        states, curves = map_chunks(train, rows, self.points_at_once())
        if not self.keeps_weights:
            return of_curves(curves)

        def save(path: Path, point: Any, notes: Mapping[str, Any]) -> None:
            state, values = point
            self.trainer(_changed(self.inputs, values), self.sizes).save(path, state, notes)

        return of_curves(curves) | as_files(save, (states, rows[1]))

    def time_batch(self, columns: Columns, points: int) -> float:
        """Time ever more updates of one batch, and scale to all of them."""

        def trainer(values: Columns) -> Trainer:
            return self.trainer(_changed(self.inputs, values), self.sizes)

        def updates(state: Any, values: Columns, count: int) -> Any:
            step = trainer(values).step
            return jax.lax.fori_loop(0, count, lambda _, state: step(state)[0], state)

        start = jax.jit(jax.vmap(lambda key, values: trainer(values).init(as_key(key))))
        train = jax.jit(jax.vmap(updates, in_axes=(0, 0, None)))
        values, steps = self.settings(columns), self.inputs["recipe"].steps
        state = start(self.keys(columns, points), values)
        jax.block_until_ready(train(state, values, 0))  # compiles
        count, seconds = 0, 0.0
        while count < steps and seconds < PROBE_S:
            count, began = min(4 * count or 1, steps), time.perf_counter()
            jax.block_until_ready(train(state, values, count))
            seconds = time.perf_counter() - began
        return seconds * steps / count

    def points_at_once(self) -> int:
        room = int((_BYTES_ON_CPU if on_cpu() else _BYTES_ON_GPU) // self.point_bytes)
        most = max(min(room, _POINTS_ON_CPU if on_cpu() else room), 1)
        return -(-self.most // -(-self.most // most))  # the same number of batches, less padding

    def device_bytes(self) -> float:
        return self.points_at_once() * self.point_bytes


class TrainController(_Training):
    """`jaxran train ric`."""

    PARAMETERS: ClassVar = (
        parameters_of(Seed, Episodes, Reward, LoadChanges) | SCHEDULERS | _RECIPE_PARAMETERS
    )
    UNITS: ClassVar = {"reward": "1", "embb_throughput_mbps": "Mbit/s"} | dict.fromkeys(
        ("embb_ssr", "urllc_ssr", "urllc_loss", "entropy", "td_error"), "1"
    )
    VALUES = len(UNITS) * (CURVE_POINTS + 1)

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        algorithm = settings["algorithm"]
        kind = ALGORITHMS[algorithm].recipe
        for name in _RECIPE_PARAMETERS.keys() - parameters_of(kind).keys():
            is_unset = settings[name] is None and name not in columns
            checks.require(is_unset, f"{name} is not a setting of algorithm {algorithm!r}")
        recipe = made(kind, settings)
        self.schedulers = {name: scheduler(name, settings) for name in SCHEDULERS}
        self.inputs = {
            "scenario": cell[0],
            "recipe": recipe,
            "reward": made(Reward, settings),
            "load": made(LoadChanges, settings),
            **self.schedulers,
        }
        env = _env(self.inputs, episodes := made(Episodes, settings), None)
        self.configs = env.configs  # which follow from shares that a batch traces
        self.sizes = episodes, self.configs
        seen = getattr(recipe, "cells", 1) * getattr(recipe, "horizon", 1)
        weights = 2 * (4 * recipe.units**2 + recipe.hidden * (recipe.units + env.num_actions))
        self.point_bytes = 24 * weights + 8 * seen * (12 * recipe.units + 2 * recipe.hidden)
        acting = env.slots * slot_seconds(pairs_in_cell(cell[0], env.shape))
        learning = 1e-10 * weights * (1 + getattr(recipe, "epochs", 1))
        self.seconds = recipe.steps * seen * (acting + learning)

    @staticmethod
    def trainer(parts: Parts, sizes: Any) -> Trainer:
        return ALGORITHMS[sizes[0].algorithm].trainer(_env(parts, *sizes), parts["recipe"])

    def without_effect(self) -> dict[str, str]:
        is_steady = not (
            self.given["load_change_probability"] or "load_change_probability" in self.varied
        )
        steady = {"load_spread": "while load_change_probability is 0"} if is_steady else {}
        shares = (name for name in actions.columns(self.configs) if name.startswith("slices."))
        chosen = dict.fromkeys(shares, "as an axis, since the controller sets the shares")
        return (
            super().without_effect() | steady | {k: chosen[k] for k in self.varied if k in chosen}
        )

    def rough_seconds(self) -> float:
        return self.seconds


class TrainUrllc(_Training):
    """`jaxran train urllc`."""

    SLICE: ClassVar[str] = "urllc"
    PARAMETERS: ClassVar = parameters_of(Seed, Recipe)
    UNITS: ClassVar = {"reward": "1", "users": "users", "log_likelihood": "1"}
    VALUES = len(UNITS) * (CURVE_POINTS + 1)

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        scenario, recipe = cell[0], made(Recipe, settings)
        self.inputs, self.sizes = {"scenario": scenario, "recipe": recipe}, self.SLICE
        if "urllc" in settings:
            self.inputs["urllc"] = self.schedulers["urllc"] = scheduler("urllc", settings)
        self.trainer(self.inputs, self.sizes)  # it refuses sizes that cannot be trained
        work = users_in(scenario, self.SLICE) * (4 * scenario.blocks) ** 2 * recipe.samples
        self.point_bytes = 100 * max(work, min(work * recipe.batch, 2**19))
        self.seconds = 1e-7 * work * recipe.batch * recipe.steps

    @staticmethod
    def trainer(parts: Parts, sizes: Any) -> Trainer:
        return scheduler_trainer(sizes, **parts)

    def rough_seconds(self) -> float:
        return self.seconds


class TrainEmbb(TrainUrllc):
    """`jaxran train embb`."""

    SLICE = "embb"
    PARAMETERS = TrainUrllc.PARAMETERS | {"urllc": SCHEDULERS["urllc"]}


class Slots(Settings):
    """The episodes on which a scheduler is trained."""

    slots: int = size(SLOTS, 1, 100_000, doc="Slots in an episode")


class TrainScheduler(_Training):
    """`jaxran train scheduler`."""

    TABLES = ("scenario", "slices")
    PARAMETERS: ClassVar = parameters_of(Seed, Slots, Evolution) | {"urllc": SCHEDULERS["urllc"]}
    UNITS: ClassVar = {"reward": "1", "users_satisfied": "1", "throughput_mbps": "Mbit/s"}
    VALUES = len(UNITS) * (CURVE_POINTS + 1)

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        recipe, self.schedulers = made(Evolution, settings), {"urllc": scheduler("urllc", settings)}
        for name in columns.keys() & cell[1].values().keys():
            raise InputError(f"a training has one config: set {name} under [slices]")
        self.inputs = {"scenario": cell[0], "recipe": recipe, **self.schedulers}
        self.sizes = settings["slots"], cell[1]
        self.trainer(self.inputs, self.sizes)  # it refuses a scenario with nothing to schedule
        pairs = 2 * recipe.pairs * pairs_in_cell(cell[0], cell[0].phy.largest_shape(cell[0]))
        self.point_bytes = BYTES_PER_PAIR * pairs * cells_per_sample(cell[0])
        self.seconds = recipe.steps * settings["slots"] * slot_seconds(pairs)

    @staticmethod
    def trainer(parts: Parts, sizes: Any) -> Trainer:
        env = SchedulingEnv(
            parts["scenario"], slots=sizes[0], config=sizes[1], urllc=parts["urllc"]
        )
        return evolution_trainer(env, parts["recipe"])

    def rough_seconds(self) -> float:
        return self.seconds


def _env(parts: Parts, sizes: Episodes, configs: SliceConfig | None) -> SlicingEnv:
    others = {name: part for name, part in parts.items() if name != "recipe"}
    return SlicingEnv(**others, configs=configs, slots=sizes.slots, intervals=sizes.intervals)


def _changed(parts: Parts, values: Columns) -> Parts:
    """Set each value on the part that has its field; dotted names are the scenario's."""
    changes: dict[str, Columns] = {}
    for name, value in values.items():
        homes = (home for home in ("recipe", "reward", "load") if hasattr(parts.get(home), name))
        changes.setdefault(next(homes, "scenario"), {})[name] = value
    return parts | {home: parts[home].replace(**fields) for home, fields in changes.items()}


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _train(
    rows: Any, parts: Parts, make: Callable[[Parts, Any], Trainer], sizes: Any, keeps: bool
) -> Any:
    def one(key: jax.Array, values: Columns) -> Any:
        state, curve = make(_changed(parts, values), sizes).run(as_key(key))
        return keyless(state) if keeps else None, curve

    return jax.vmap(one)(*rows)
