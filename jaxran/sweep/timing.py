"""How long a sweep will take on this machine, from timing one batch of each compilation."""

import math
import time
from collections.abc import Hashable

import jax
import numpy as np

from jaxran.ops.compiler import on_cpu
from jaxran.run.compiled import make_room_to_compile
from jaxran.sweep.layout import Estimate, Group, Sweep, spread
from jaxran.sweep.shards import refusals
from jaxran.sweep.tasks import Task

_PATIENCE_S = 120  # after this long, the compilations that are left are taken to be like the others


def timed(sweep: Sweep, estimate: Estimate) -> Estimate:
    """The estimate with measured times in place of rough ones."""
    tasks, began = sweep.tasks(), time.perf_counter()
    ratios: dict[Hashable, float] = {}  # measured over rough seconds
    failed: set[Hashable] = set()
    for index in np.random.default_rng(0).permutation(len(tasks)):
        task, group = tasks[index]
        signature = task.signature()
        if signature in ratios or signature in failed or time.perf_counter() > began + _PATIENCE_S:
            continue
        try:
            if seconds := _time_batch(sweep, task, group):
                ratios[signature] = seconds / _rough_batch_s(task)
        except Exception:  # users' schedulers and models can raise anything; the run records it
            failed.add(signature)
    if not ratios:
        return estimate
    usual = float(np.mean(list(ratios.values())))
    seconds = sum(
        _batches(sweep, task, group) * _rough_batch_s(task) * ratios.get(task.signature(), usual)
        for task, group in tasks
    )
    cores = jax.local_device_count() if on_cpu() else 1
    return estimate._replace(seconds=seconds, core_seconds=seconds * cores, timed=len(ratios))


def _time_batch(sweep: Sweep, task: Task, group: Group) -> float | None:
    shard = sweep.shard(group, spread(group.size, 16))
    valid = np.delete(np.arange(len(shard.points)), list(refusals(shard)))
    if not valid.size:
        return None
    rows = np.resize(valid, max(int(task.points_at_once()), 1))
    make_room_to_compile()
    return task.time_batch(
        {name: values[rows] for name, values in shard.columns.items()}, len(rows)
    )


def _rough_batch_s(task: Task) -> float:
    return task.rough_seconds() * task.points_at_once()


def _batches(sweep: Sweep, task: Task, group: Group) -> int:
    """A shard's last batch is padded, and takes as long as a full one."""
    trials = sweep.shape[-1] if sweep.tuning else 1
    if sweep.tuning:
        group = group._replace(positions=group.positions[:-1])
    step, at_once = sweep.points_per_shard(group), task.points_at_once()
    full, rest = divmod(group.size, step)
    return trials * (full * math.ceil(step / at_once) + math.ceil(rest / at_once))
