"""`jaxran queue design`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import jax
import tyro

from jaxran import queue
from jaxran.cli.queue_options import CheckedQueueFlags, SystemFlags
from jaxran.io import files
from jaxran.queue.target import check_design
from jaxran.report import console, queue_tables

FORMAT_VERSION = 1


@dataclasses.dataclass(kw_only=True)
class Args(CheckedQueueFlags):
    """The least eMBB throughput to give up so that URLLC drops few enough packets."""

    system_flags: Annotated[SystemFlags, tyro.conf.arg(name="system")] = SystemFlags()
    """The load and the channels."""
    max_loss: float = 1e-9
    """The largest share of packets that may be dropped."""


@jax.enable_x64(True)
def run(args: Args) -> None:
    """Design, save and print."""
    states, key = args.load(), args.key()
    check_design(args.max_loss, args.system.arrival_rate, states)
    args.claim("weights.csv", "policy.csv", "frontier.csv", "frontier.png")

    with console.progress_bar("Designing", 5 if args.check else 1) as done:
        design = queue.design(args.max_loss, args.system.arrival_rate, states, done)
        plans = {name: getattr(design, name) for name in queue_tables.PLAN_LABELS}
        described = {
            name: _describe(plan, args, states, jax.random.fold_in(key, index), done)
            for index, (name, plan) in enumerate(plans.items())
        }
    if args.out is not None:
        _save(args.out, args, states, design)

    def show() -> None:
        console.say(f"{args.headline(states)}\n")
        queue_tables.show_design(design, described, args.max_loss)

    verdict = {name: getattr(design, name) for name in design._fields if name not in plans}
    origin = files.provenance("queue-design", FORMAT_VERSION)
    args.finish(verdict | described | {"settings": args.settings()} | origin, show)


def _describe(
    plan: queue.Plan, args: Args, states: queue.States, key: jax.Array, done: Any
) -> dict[str, Any]:
    """A plan's loss and cost with each state lasting for ever, and with it redrawn."""
    system = (plan.policy, args.system.arrival_rate, states)
    fixed: dict[str, Any] = {k: getattr(plan, k) for k in ("loss", "embb_cost", "cost_bound")}
    redrawn = console.plain(queue.trade_off(*system, redraw=True))
    for redraw, exact in ((False, fixed), (True, redrawn)) if args.check else ():
        own = jax.random.fold_in(key, int(redraw))
        simulated = queue.estimate(
            own, *system, mini_slots=args.mini_slots, redraw=redraw, progress=done
        )
        exact["check"] = queue_tables.compare(exact, simulated)
    return fixed | {"redrawn": redrawn}


def _save(folder: Path, args: Args, states: queue.States, design: queue.Design) -> None:
    from jaxran.report.queue_plots import plot_frontier

    files.write_csv(
        folder / "weights.csv", queue_tables.weights_table(states, design.offers.policy)
    )
    files.write_csv(folder / "policy.csv", queue_tables.policy_table(states, design.aware.policy))
    files.write_csv(folder / "frontier.csv", queue_tables.frontier_table(design))
    plot_frontier(folder / "frontier.png", design, args.max_loss, args.headline(states))
