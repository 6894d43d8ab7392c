"""Process-wide JAX settings for commands and scripts. The library itself never changes any."""

import contextlib
import gc
import math
import os
from collections.abc import Iterator
from pathlib import Path

MAX_CACHE_BYTES = 2**30
_WORTH_KEEPING_S = 0.05  # of compiling. By JAX's default a command would repeat several programs.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_QUOTA_FILES = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}  # v2, v1


def use_every_core() -> None:
    """Make each CPU core a device and keep compiled code on disk. Call before any computation.

    Whatever the user has set, through `JAX_NUM_CPU_DEVICES`, `JAX_COMPILATION_CACHE_DIR` or
    `JAX_COMPILATION_CACHE_MAX_SIZE`, wins. It also makes Python collect garbage less often, which
    otherwise takes much of JAX's tracing.

    Example:
        jaxran.use_every_core()
    """
    gc.set_threshold(max(gc.get_threshold()[0], _OBJECTS_BETWEEN_COLLECTIONS))
    import jax  # which that speeds up too

    settings = jax.config.values
    chosen = settings["jax_num_cpu_devices"] >= 0
    if not (chosen or "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")):
        with contextlib.suppress(RuntimeError):  # JAX is running already: keep its devices
            jax.config.update("jax_num_cpu_devices", cores())
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        least_s = min(settings["jax_persistent_cache_min_compile_time_secs"], _WORTH_KEEPING_S)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", least_s)
    if settings["jax_compilation_cache_dir"] is None:
        # A folder of its own, since JAX 0.10 cannot evict among entries written with no limit
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxran/compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        if settings["jax_compilation_cache_max_size"] < 0:
            jax.config.update("jax_compilation_cache_max_size", MAX_CACHE_BYTES)


def cores() -> int:
    """The cores that this process may run on, within the CPU quota of its container."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """The quota, in cores rounded up, of each Linux control group that holds this process."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            for level in (own := Path(group.lstrip("/")), *own.parents):
                files = [_GROUPS / controller / level / name for name in _QUOTA_FILES[controller]]
                with contextlib.suppress(OSError):
                    quota, period = " ".join(file.read_text() for file in files).split()
                    if quota.isdigit():  # "max" or -1 is no quota
                        yield math.ceil(int(quota) / int(period))
