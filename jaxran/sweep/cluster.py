"""Shards on Dask distributed. They travel with their inputs, so workers need no shared disk."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from jaxran.errors import InputError
from jaxran.sweep.shards import Outcome, Shard, broken, run_shard

_CONNECT_S = 10
_FEWEST_IN_FLIGHT = 32  # so that an adaptive cluster sees work waiting


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install jaxran[cluster]") from error
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address} cannot be reached: {error}") from error
    with client:
        yield client


def on_cluster(client: Any, shards: Iterable[Shard]) -> Iterator[Outcome]:
    """Each shard's outcome as it finishes, with a few shards a worker in flight.

    Dask gives a dead worker's shards to another. After several deaths it fails them all, though one
    may have caused every death, so each of those is tried again with no other in flight.
    """
    from distributed import KilledWorker

    suspects = []
    for shard, outcome in _as_finished(client, shards):
        if isinstance(outcome, KilledWorker):
            suspects.append(shard)
        else:
            yield outcome if isinstance(outcome, Outcome) else broken(shard, outcome)
    for suspect in suspects:
        for shard, outcome in _as_finished(client, [suspect]):
            yield outcome if isinstance(outcome, Outcome) else broken(shard, outcome)


def _as_finished(
    client: Any, shards: Iterable[Shard]
) -> Iterator[tuple[Shard, Outcome | Exception]]:
    from distributed import as_completed

    waiting, finished = iter(shards), as_completed(loop=client.loop)
    flying: dict[Any, Shard] = {}

    def top_up() -> None:
        room = max(3 * sum(client.nthreads().values()), _FEWEST_IN_FLIGHT) - len(flying)
        for shard in itertools.islice(waiting, max(room, 0)):
            future = client.submit(_run, _Sealed(shard), pure=False)
            flying[future] = shard
            finished.add(future)

    try:
        top_up()
        for future in finished:
            shard = flying.pop(future)
            try:
                outcome = future.result()
            except CancelledError as error:
                raise ConnectionError(
                    "the Dask scheduler was lost or cancelled the work; run again to resume"
                ) from error
            except Exception as error:
                outcome = error
            yield shard, outcome
            top_up()
    finally:
        for future in flying:
            future.release()


class _Sealed:
    """Keeps Dask from searching a shard's tuples and dictionaries for tasks of its own."""

    def __init__(self, shard: Shard) -> None:
        self.shard = shard


def _run(sealed: _Sealed) -> Outcome:
    return run_shard(sealed.shard)
