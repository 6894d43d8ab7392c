"""Run a function over many rows, a chunk at a time, on every local device."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from jaxran.ops.compiler import on_cpu

Progress = Callable[[float], None]  # told how much more of the job is done


def no_progress(done: float) -> None:
    """The default `Progress`."""


def key_words(keys: Array) -> np.ndarray:
    """[..., 2] the words of keys of any type that a cell's draws follow from, on the host."""
    return np.asarray(jax.random.key_data(keys))[..., :2]


def as_key(words: Any) -> Array:
    """Threefry keys of `key_words`, whatever the default type. `vmap` keeps their draws."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def on_devices(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`spread(function)`, compiled. It must be called from the host.

    Fewer rows than devices get one device each, and the other devices hold nothing.
    """
    # XLA stops at 256-bit vectors unless told; a CPU without wider ones ignores this.
    wide = {"xla_cpu_prefer_vector_width": 512} if on_cpu() else None

    @functools.cache
    def compiled(devices: int) -> Callable[[Any, Any], Any]:
        return jax.jit(spread(function, devices), compiler_options=wide)

    def call(rows: Any, common: Any) -> Any:
        devices = min(len(jax.tree.leaves(rows)[0]), jax.local_device_count())

        def freed(leaf: Any) -> Any:
            is_wider = isinstance(leaf, Array) and len(leaf.sharding.device_set) > devices
            return jax.device_get(leaf) if is_wider else leaf

        if devices < jax.local_device_count():
            rows, common = jax.tree.map(freed, (rows, common))
        return compiled(devices)(rows, common)

    return call


def spread(
    function: Callable[[Any, Any], Any], devices: int | None = None
) -> Callable[[Any, Any], Any]:
    """`function(row, common)` mapped over rows, which are split among the devices if that is even.

    Devices never wait for each other inside the function. By default all local ones are used.
    """
    mapped, split = jax.vmap(function, in_axes=(0, None)), PartitionSpec("rows")

    def call(rows: Any, common: Any) -> Any:
        count, used = len(jax.tree.leaves(rows)[0]), mesh(devices)
        if count % used.size or _is_on_one_device():
            return mapped(rows, common)

        def share(rows: Any, common: Any) -> Any:
            return _hidden(mapped(_shown(rows, count // used.size), _shown(common)))

        specs: Any = {"in_specs": (split, PartitionSpec()), "out_specs": split}
        sharded = jax.shard_map(share, mesh=used, check_vma=False, **specs)
        return _shown(sharded(*_hidden((rows, common))), count)

    return call


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Empty:
    """Stands in for an array of no values, on which jaxlib 0.11 crashes in a `shard_map`."""

    shape: tuple[int, ...]
    dtype: Any


def _hidden(tree: Any) -> Any:
    return jax.tree.map(lambda x: x if np.size(x) else _Empty(x.shape, x.dtype), tree)


def _shown(tree: Any, rows: int | None = None) -> Any:
    def restored(leaf: Any) -> Any:
        if not isinstance(leaf, _Empty):
            return leaf
        return jnp.zeros(leaf.shape if rows is None else (rows, *leaf.shape[1:]), leaf.dtype)

    return jax.tree.map(restored, tree, is_leaf=lambda node: isinstance(node, _Empty))


def _is_on_one_device() -> bool:
    """Whether this is traced for one device's share of some rows, as in a sweep of trainings."""
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def unbatched_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which `vmap` turns into a loop on the CPU. Wrap every LAPACK call in it.

    jaxlib spreads a batch of factorisations over its thread pool and waits inside that pool, so
    the process hangs as soon as every thread is doing the same.
    """
    can_hang = jax.default_backend() == "cpu"  # also when it stands in for an accelerator
    return jax.custom_batching.sequential_vmap(function) if can_hang else function


def mean_over_devices(
    function: Callable[[Any, Array], Any], common: Any, rows: int, most_at_once: int
) -> Any:
    """The mean over `rows` rows of what `function` sums, in memory that `rows` does not affect.

    `function(common, row_numbers)` must skip the rows at or past `rows`. Call this under `jit`.
    """
    summed = jax.jit(function)

    def share(common: Any, device: Any, devices: int, size: int) -> Any:
        def add(turn: Array, total: Any) -> Any:
            first = (turn * devices + device) * size
            return jax.tree.map(jnp.add, total, summed(common, first + jnp.arange(size)))

        shapes = summed.eval_shape(common, jnp.arange(size))
        zeros = jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes)
        return lax.fori_loop(0, -(-rows // (size * devices)), add, zeros)

    def on_each_device(hidden: Any) -> Any:
        devices = jax.local_device_count()
        size = -(-chunk_size(rows, most_at_once) // devices)
        return lax.psum(share(_shown(hidden), lax.axis_index("rows"), devices, size), "rows")

    if _is_on_one_device():
        total = share(common, 0, 1, min(most_at_once, rows))
    else:
        specs: Any = {"in_specs": PartitionSpec(), "out_specs": PartitionSpec(), "check_vma": False}
        total = jax.shard_map(on_each_device, mesh=mesh(), **specs)(_hidden(common))
    return jax.tree.map(lambda leaf: leaf / rows, total)


def mesh(devices: int | None = None) -> Mesh:
    """The local devices, or the first `devices` of them, along one axis called "rows"."""
    return Mesh(np.array(jax.local_devices()[:devices]), ("rows",))


def chunk_size(rows: int, most_per_device: int) -> int:
    """Rows a chunk: a multiple of the devices in use that wastes the least on padding."""
    devices = min(rows, jax.local_device_count())
    chunks = -(-rows // (devices * most_per_device))
    return devices * -(-rows // (devices * chunks))


def map_rows(
    compiled: Callable[[Any, Any], Any],
    rows: Any,
    common: Any,
    size: int,
    progress: Progress = no_progress,
) -> Any:
    """Join `compiled(chunk, common)` over chunks of `size` rows. `progress` counts the rows."""

    def run(chunk: Any, real: int) -> Any:
        done = jax.block_until_ready(compiled(chunk, common))
        progress(real)
        return done

    return map_chunks(run, rows, size)


def map_chunks(function: Callable[[Any, int], Any], rows: Any, size: int) -> Any:
    """Join `function(chunk, real_rows)` over chunks of the leading axis of `rows`, on the host.

    The last chunk is padded with its last row, so that one compilation serves them all.
    """
    total = len(jax.tree.leaves(rows)[0])
    joined = None
    for first in range(0, total, size):
        real = min(size, total - first)
        index = np.minimum(np.arange(first, first + size), total - 1)
        chunk = jax.tree.map(lambda leaf, index=index: leaf[index], rows)
        result = jax.device_get(function(chunk, real))
        if joined is None:
            joined = jax.tree.map(lambda x: np.empty((total, *x.shape[1:]), x.dtype), result)
        for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(result), strict=True):
            whole[first : first + real] = part[:real]
    return joined
