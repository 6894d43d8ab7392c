"""The task `reliability`: one study of rare losses a point.

A dry run counts each point's whole budget.
"""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from jaxran.cell import batch
from jaxran.cell.delivery import CAUSES
from jaxran.cell.meters import Field
from jaxran.rare import flows, study
from jaxran.rare.evidence import Estimates
from jaxran.rare.results import ESTIMATED, Losses, users_meeting_targets
from jaxran.rare.runner import CELLS_PER_CORE, Runner
from jaxran.run.chunks import as_key
from jaxran.settings import Settings, number, size
from jaxran.sweep.parameters import parameters_of
from jaxran.sweep.tasks import Columns, Seed, Task
from jaxran.sweep.tasks.cells import BYTES_PER_PAIR, SCHEDULERS, room_for, scheduler, slot_seconds

_ENDINGS = ("", "_low", "_high")
_OWN = ("seed", "target", "budget")
_MAY_BE_UNSETTLED = re.compile(rf"(loss|unavailability|loss_({'|'.join(CAUSES)}))$")
_MOST_PLOTTED = 8  # flows
_EPISODE_SLOT = 2  # its cost in plain slots


class Question(Settings):
    """The settings of one point of `reliability`."""

    target: Any = number(
        None, study.LOWEST_TARGET, 1, doc="What a user may lose; by default its flow's"
    )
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
    VALUES = 3 * len(UNITS)

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        self.scenario, self.config = cell
        self.drops = study.most_drops(settings["cells"], self.scenario)
        self.schedulers = {name: scheduler(name, settings) for name in SCHEDULERS}
        self.inputs = (cell, self.schedulers)
        self.sizes = self.shape = room_for(self.config, columns, self.scenario)
        self.budgets = np.mean(columns.get("budget", settings["budget"]))
        self.MAY_BE_NAN = tuple(filter(_MAY_BE_UNSETTLED.search, self.fields()))  # type: ignore[misc]

    def fields(self) -> dict[str, Field]:
        names, units = flows.judged(self.scenario), dict(self.UNITS)
        if "urllc" not in names:
            units = {name: unit for name, unit in units.items() if "loss" not in name}
        for name, flow in (self.scenario.flows or {}).items():
            metrics = (
                "loss",
                "users_meeting_target",
                *["unavailability"] * (flow.survival_ms is not None),
            )
            units |= {f"flows.{name}.{metric}": "1" for metric in metrics if name in names}
        return {name: Field(unit, "") for name, unit in units.items()}

    def plots(self) -> tuple[str, ...]:
        losses = [name for name in self.fields() if name.endswith(".loss")]
        return (*losses[:_MOST_PLOTTED], "users_meeting_target") if losses else self.PLOTS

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
            question = scenario, own["target"], own["budget"]
            drops = study.drops_for(own["cells"], *question, *self.schedulers.values())
            keys = batch.cell_keys(as_key(words), 0, drops)
            runner = Runner(
                batch.Batch(keys, scenario, config, shape=self.shape, **self.schedulers)
            )
            rows.append(_row(study.Study(runner, own["target"], own["budget"]).run()))
        names = (name + ending for name in self.fields() for ending in _ENDINGS)
        return {k: np.array([row[k] for row in rows], float) for k in names if k in rows[0]}

    def points_at_once(self) -> float:
        return 1

    def rough_seconds(self) -> float:
        """For the whole budget, which most points do not need."""
        pairs = batch.pairs_in_cell(self.scenario, self.shape)
        return float(_EPISODE_SLOT * self.budgets * slot_seconds(pairs))

    def device_bytes(self) -> float:
        drops = batch.few_per_device(self.scenario, self.shape, CELLS_PER_CORE)
        cells = drops * batch.cells_per_sample(self.scenario)
        return (
            _EPISODE_SLOT * cells * batch.pairs_in_cell(self.scenario, self.shape) * BYTES_PER_PAIR
        )


def _row(losses: Losses) -> dict[str, Any]:
    """A point's metrics. A loss that is not settled is NaN, and has its limits alone."""
    every, worst = list(losses.flows.values()), losses.worst(1)
    triples = {
        "urllc_loss": _triple(losses.mean),
        "worst_user_loss": _triple(losses.users.at(worst[0]) if worst else losses.mean),
        "users_meeting_target": users_meeting_targets(every),
    }
    for each in every:
        triples[f"flows.{each.flow}.loss"] = _triple(each.mean)
        triples[f"flows.{each.flow}.users_meeting_target"] = each.users_meeting_target()
        if each.unavailability is not None:
            triples[f"flows.{each.flow}.unavailability"] = _triple(each.unavailability)
    row = {
        name + ending: value
        for name, triple in triples.items()
        for ending, value in zip(_ENDINGS, triple, strict=True)
    }
    shown = 1 if losses.mean.settled else np.nan
    row |= {f"urllc_loss_{c}": x * shown for c, x in zip(CAUSES, losses.by_cause, strict=True)}
    senders = sum(each.sends.sum() for each in every)
    return row | {
        "urllc_loss_known": losses.mean_is_known(),
        "users_undecided": sum(each.undecided.sum() for each in every) / max(senders, 1),
        "urllc_loss_estimated": losses.mean_method == ESTIMATED,
        "slots_run": losses.slots_run,
        "slots_counted": losses.counted.slots,
        "budget_to_decide": max(each.budget_for(1) or 0 for each in every),
    }


def _triple(loss: Estimates) -> tuple[Any, ...]:
    return loss.mean if loss.settled else np.nan, loss.low, loss.high
