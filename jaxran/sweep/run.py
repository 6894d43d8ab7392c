"""Run the shards of a sweep that are not yet stored, here or on a cluster."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from jaxran.run.chunks import Progress, no_progress
from jaxran.sweep.cluster import on_cluster
from jaxran.sweep.layout import Sweep
from jaxran.sweep.results import Results
from jaxran.sweep.shards import Shard, ShardFolder, run_shard
from jaxran.sweep.tuning import tune

if TYPE_CHECKING:
    import xarray as xr


def run(
    sweep: Sweep,
    folder: ShardFolder | None = None,
    client: Any = None,
    progress: Progress = no_progress,
) -> "xr.Dataset":
    """Every point's results. `folder` holds this sweep's shards, and `progress` counts points."""
    results = Results(sweep)
    resumed = sum(results.add(outcome) for outcome in folder.load()) if folder else 0
    progress(resumed)

    def finish(shards: Iterable[Shard]) -> None:
        left = (shard for shard in shards if not results.done[shard.points].all())
        for outcome in map(run_shard, left) if client is None else on_cluster(client, left):
            if folder and outcome.device:
                folder.save(outcome)
            progress(results.add(outcome))

    if sweep.tuning:
        tune(results, finish)
    else:
        finish(sweep.shards())
    return results.dataset().assign_attrs(resumed=resumed)
