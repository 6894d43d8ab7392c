"""`jaxran train embb`."""

import dataclasses

from jaxran.cli.training import SchedulerTraining
from jaxran.io.presets import scheduler_names
from jaxran.scenario import Scenario


@dataclasses.dataclass(kw_only=True)
class Args(SchedulerTraining):
    """Train the eMBB attention scheduler against the punctures of a URLLC scheduler."""

    urllc: str | None = None
    """Who punctures: a URLLC scheduler's name, a weights file or module:function. By default the
    one that the scenario file or the preset names, or else serve_first."""


def run(args: Args) -> None:
    """Train, or resume."""
    args.urllc = args.urllc or scheduler_names(Scenario(), *args.layers)["urllc"]
    args.train_slice("embb", args.urllc)
