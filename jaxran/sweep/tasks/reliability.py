"""The task `reliability`: one study of rare losses a point."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from jaxran.cell import batch
from jaxran.cell.record import CAUSES
from jaxran.rare import study
from jaxran.rare.results import ESTIMATED, Losses
from jaxran.rare.runner import Runner, rows_per_device
from jaxran.run.chunks import as_key
from jaxran.settings import Settings, number, size
from jaxran.sweep.parameters import parameters_of
from jaxran.sweep.tasks import Columns, Seed, Task
from jaxran.sweep.tasks.cells import BYTES_PER_PAIR, SCHEDULERS, room_for, scheduler, slot_seconds

_OWN = ("seed", "target", "budget")
_TILTED_SLOT = 2  # its cost in plain slots


class Question(Settings):
    """The settings of one point of `reliability`."""

    target: Any = number(study.TARGET, study.LOWEST_TARGET, 1, doc="What a user may lose")
    budget: Any = number(study.BUDGET, 1, study.MAX_BUDGET, doc="The most slots, over all cells")
    cells: int | None = size(None, 1, study.MAX_USERS, doc="By default enough for 512 users")


class Reliability(Task):
    """A point gives the numbers of `jaxran reliability` with its seed."""

    PARAMETERS: ClassVar = parameters_of(Seed, Question) | SCHEDULERS
    TABLES = ("scenario", "slices")
    UNITS: ClassVar = {
        **dict.fromkeys(("urllc_loss", "worst_user_loss"), "1"),
        **dict.fromkeys(("urllc_loss_known", "urllc_loss_estimated"), "1"),
        **dict.fromkeys(("users_meeting_target", "users_undecided"), "1"),
        **{f"urllc_loss_{cause}": "1" for cause in CAUSES},
        **dict.fromkeys(("slots_run", "slots_counted", "budget_to_decide"), "slots"),
    }
    PLOTS = ("urllc_loss", "users_meeting_target")
    MAY_BE_NAN = ("urllc_loss", "worst_user_loss", *(f"urllc_loss_{cause}" for cause in CAUSES))
    VALUES = 3 * len(UNITS)

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        self.scenario, self.config = cell
        self.drops = study.most_drops(settings["cells"], self.scenario)
        self.schedulers = {name: scheduler(name, settings) for name in SCHEDULERS}
        self.inputs = (cell, self.schedulers)
        self.sizes = self.shape = room_for(self.config, columns, self.scenario)
        self.budgets = np.mean(columns.get("budget", settings["budget"]))

    def check(self, columns: Columns) -> None:
        values = {name: v for name, v in columns.items() if name not in _OWN}
        scenario, config = batch.varied(self.scenario, self.config, values)
        config.check_fits(scenario)
        budget = np.min(columns.get("budget", self.given["budget"]))
        study.check_budget(budget, self.drops, self.scenario, *self.schedulers.values())

    def run(self, columns: Columns, points: int) -> dict[str, np.ndarray]:
        rows = []
        for point, words in enumerate(self.keys(columns, points)):
            at = {name: np.broadcast_to(v, points)[point].item() for name, v in columns.items()}
            values = {name: value for name, value in at.items() if name not in _OWN}
            scenario, config = batch.varied(self.scenario, self.config, values)
            own = self.given | at
            question = scenario, config, own["target"], own["budget"]
            drops = study.drops_for(own["cells"], *question, *self.schedulers.values())
            keys = batch.cell_keys(as_key(words), 0, drops)
            runner = Runner(keys, scenario, config, shape=self.shape, **self.schedulers)
            rows.append(_row(study.Study(runner, own["target"], own["budget"]).run()))
        return {name: np.array([row[name] for row in rows], float) for name in rows[0]}

    def points_at_once(self) -> float:
        return 1

    def rough_seconds(self) -> float:
        """For the whole budget, which most points do not need."""
        pairs = batch.pairs_in_cell(self.scenario, self.shape)
        return float(_TILTED_SLOT * self.budgets * slot_seconds(pairs))

    def device_bytes(self) -> float:
        cells = rows_per_device(self.scenario, self.shape) * batch.cells_per_sample(self.scenario)
        return (
            _TILTED_SLOT * cells * batch.pairs_in_cell(self.scenario, self.shape) * BYTES_PER_PAIR
        )


def _row(losses: Losses) -> dict[str, Any]:
    """A point's metrics. A loss that is not settled is NaN, and has its limits alone."""
    worst = losses.users.at(losses.worst(1)[0]) if losses.meets.size else losses.mean
    shown = 1 if losses.mean.settled else np.nan
    triples = {
        "urllc_loss": (losses.mean.mean * shown, losses.mean.low, losses.mean.high),
        "worst_user_loss": (worst.mean if worst.settled else np.nan, worst.low, worst.high),
        "users_meeting_target": losses.users_meeting_target(),
    }
    row = {
        name + ending: value
        for name, triple in triples.items()
        for ending, value in zip(("", "_low", "_high"), triple, strict=True)
    }
    row |= {f"urllc_loss_{c}": x * shown for c, x in zip(CAUSES, losses.by_cause, strict=True)}
    return row | {
        "urllc_loss_known": losses.mean_is_known(),
        "users_undecided": losses.undecided.sum() / max(losses.sends.sum(), 1),
        "urllc_loss_estimated": losses.mean_method == ESTIMATED,
        "slots_run": losses.slots_run,
        "slots_counted": losses.counted.slots,
        "budget_to_decide": losses.budget_for(1) or 0,
    }
