"""`jaxran queue analyze`."""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from jaxran import checks, queue
from jaxran.cli.flags import given
from jaxran.cli.queue_options import CheckedQueueFlags
from jaxran.errors import InputError
from jaxran.io import files
from jaxran.report import console, queue_tables

FORMAT_VERSION = 1
_CURVE_POINTS = 101


@dataclasses.dataclass(kw_only=True)
class Args(CheckedQueueFlags):
    """The exact loss, delay and eMBB cost of URLLC's queue under given puncturing weights."""

    weights: tuple[float, ...] = (1.0,)
    """The probability that each channel is offered to URLLC in a mini-slot, from the channel with
    the lowest eMBB rate up. One value stands for every channel. Without --channels, there is a
    channel for each value."""


@jax.enable_x64(True)
def run(args: Args) -> None:
    """Solve, save and print."""
    states, key = _with_every_weight(args), args.key()
    args.claim("curves.csv", "curves.png")

    weights = np.array(args.weights)
    exact = console.plain(
        queue.evaluate(weights, args.system.arrival_rate, states, args.system.scheme)
    )
    result = dict(exact)
    if args.check:
        # The weights are the same in every state, so redrawing it changes no mean.
        with console.progress_bar("Simulating", 1) as done:
            simulated = queue.estimate(
                *(key, weights, args.system.arrival_rate, states, args.system.scheme),
                mini_slots=args.mini_slots,
                redraw=True,
                progress=done,
            )
        result["check"] = queue_tables.compare(exact, simulated)
    if args.out is not None:
        _save_curves(args.out, args, states)

    def show() -> None:
        console.say(f"{args.headline(states)}, scheme {args.system.scheme}")
        console.say(f"Weights, cheapest channel first: {queue_tables.listed(weights)}\n")
        queue_tables.show_performance(exact)
        if args.check:
            queue_tables.show_check(result["check"], f"Simulated, {args.mini_slots:,} mini-slots")

    origin = files.provenance("queue-analyze", FORMAT_VERSION)
    args.finish(result | {"settings": args.settings()} | origin, show)


def _with_every_weight(args: Args) -> queue.States:
    """Settle the number of channels, give each its weight, and list their states."""
    if not args.weights:
        raise InputError("weights must hold at least one value")
    checks.in_range("weights", args.weights, 0, 1)
    count = len(args.weights)
    is_counted = args.weights is Args.weights or "channels" in given(args.system_flags)
    states = args.load() if is_counted else args.load(channels=count)
    channels = args.system.channels
    if count not in (1, channels):
        raise InputError(f"weights must hold 1 or {channels} values (--channels), got {count}")
    args.weights *= channels // count
    return states


def _save_curves(folder: Path, args: Args, states: queue.States) -> None:
    """Every metric under every scheme, with one weight w on all channels."""
    import pandas as pd

    from jaxran.report.queue_plots import plot_curves

    grid, frames = np.arange(_CURVE_POINTS) / (_CURVE_POINTS - 1), []
    for scheme in queue.SCHEMES:
        points = [
            queue.evaluate(
                np.full(args.system.channels, w), args.system.arrival_rate, states, scheme
            )
            for w in grid
        ]
        frames.append(pd.DataFrame(np.array(points), columns=queue.Performance._fields))
        frames[-1].insert(0, "weight", grid)
        frames[-1].insert(0, "scheme", scheme)
    curves = pd.concat(frames)
    files.write_csv(folder / "curves.csv", curves)
    plot_curves(folder / "curves.png", curves, args.headline(states))
