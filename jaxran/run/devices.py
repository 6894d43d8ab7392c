"""Process-wide JAX settings for commands and scripts. The library itself never changes any."""

import contextlib
import gc
import os
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_read_entry = compilation_cache.get_executable_and_time


def use_every_core() -> None:
    """Make each CPU core a device and keep compiled code on disk. Call before any computation.

    Whatever the user has set, through `JAX_NUM_CPU_DEVICES` or `JAX_COMPILATION_CACHE_DIR`, wins.
    It also makes Python collect garbage less often, which otherwise takes much of JAX's tracing.
    """
    gc.set_threshold(max(gc.get_threshold()[0], _OBJECTS_BETWEEN_COLLECTIONS))
    chosen = jax.config.values["jax_num_cpu_devices"] >= 0
    if not (chosen or "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")):
        with contextlib.suppress(RuntimeError):  # JAX is running already: keep its devices
            jax.config.update("jax_num_cpu_devices", _cores())
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxran"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    compilation_cache.get_executable_and_time = _read_or_drop


def _read_or_drop(cache_key: str, *args: Any, **options: Any) -> Any:
    """Read an entry of the compile cache, and delete it if it is damaged.

    A killed process can leave half an entry. JAX would warn on every run and never replace it.
    """
    try:
        return _read_entry(cache_key, *args, **options)
    except Exception:  # the decompressor's, which depends on what is installed, or XLA's
        entry = Path(jax.config.values["jax_compilation_cache_dir"]) / f"{cache_key}-cache"
        if not entry.exists():
            raise
        entry.unlink(missing_ok=True)
        return None, None


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
