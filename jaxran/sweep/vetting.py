"""What refuses a well-formed sweep before it runs: an axis with no effect, or the cost."""

from jaxran import checks
from jaxran.errors import InputError
from jaxran.io import scenario_file
from jaxran.sweep import timing
from jaxran.sweep.layout import Estimate, Sweep

MAX_COMPILATIONS = 200
# A job is timed unless its rough time is this far under the limit, or this far over it.
_SURELY_UNDER, _SURELY_OVER = 100, 3


def vet(sweep: Sweep, estimate: Estimate, max_core_days: float, always_time: bool) -> Estimate:
    """Raise `InputError` for a sweep that should not run. Return its estimate, perhaps timed."""
    if estimate.refused == estimate.checked:
        raise InputError(f"no point that was checked can run: {estimate.first_error}")
    _refuse_idle_axes(sweep)
    checks.require(
        estimate.compilations <= MAX_COMPILATIONS,
        f"the axes over sizes, schedulers and models need {estimate.compilations:,} compilations;"
        f" the limit is {MAX_COMPILATIONS}",
    )
    days = estimate.core_seconds / 86_400
    if days <= _SURELY_OVER * max_core_days and (
        always_time or days * _SURELY_UNDER > max_core_days
    ):
        estimate = timing.timed(sweep, estimate)
        days = estimate.core_seconds / 86_400
    checks.require(
        days <= max_core_days,
        f"the sweep is too large to finish: its {estimate.points:,} points would take about"
        f" {days:,.{0 if days > 10 else 3}f} days on one CPU core. Make it smaller or, for GPUs"
        f" or a cluster, raise max_core_days from {max_core_days:g}",
    )
    return estimate


def notes(sweep: Sweep) -> list[str]:
    """A line for each setting that was given and has no effect at any point."""
    given = set()
    for task, _ in sweep.tasks():
        given |= {name for name, p in task.PARAMETERS.items() if task.given[name] != p.default}
        given |= scenario_file.without_effect(*task.cell).keys() if task.cell else set()
    reasons = _without_effect(sweep)
    return [f"{name} has no effect {reasons[name]}" for name in reasons if name in given]


def _without_effect(sweep: Sweep) -> dict[str, str]:
    each = [task.without_effect() for task, _ in sweep.tasks()]
    first = each[0] if each else {}
    return {name: first[name] for name in first if all(name in reasons for reasons in each)}


def _refuse_idle_axes(sweep: Sweep) -> None:
    reasons = _without_effect(sweep)
    for axis in sweep.axes:
        names = sorted(name.removesuffix(".model") for name in axis.settings() if axis.varies(name))
        idle = [name for name in names if name in reasons]
        # Each setting of `point` and `trial` was an axis of its own; cases set several together.
        if idle and (idle == names or axis.name in ("point", "trial")):
            own = idle[0] if axis.name in ("point", "trial") else axis.name
            raise InputError(f"remove the axis {own}: {idle[0]} has no effect {reasons[idle[0]]}")
