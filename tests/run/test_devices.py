import os

import pytest

from jaxran.run import devices

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/pod/job", {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "400000 100000"}, 4),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/", V1 | {"cpu/cpu.cfs_quota_us": "200000\n"}, 2),
        ("2:cpu,cpuacct:/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, 64),
        (None, {}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(groups, files, cores, tmp_path, monkeypatch):
    for name, text in (files | ({"own": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(devices, "_GROUPS", tmp_path)
    monkeypatch.setattr(devices, "_OWN_GROUPS", tmp_path / "own")
    assert devices.cores() == cores


def test_the_compile_cache_keeps_to_its_limit(python, tmp_path):
    child = """
import jax, numpy
from jaxran.run import devices
devices.MAX_CACHE_BYTES = 12_000
devices.use_every_core()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for size in range(2, 22):
    jax.jit(jax.numpy.sin)(numpy.ones(size))
"""
    (tmp_path / "jaxran").mkdir()
    (tmp_path / "jaxran/unlimited-cache").touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    python("-W", "error::UserWarning", "-c", child, env=environment)
    sizes = [entry.stat().st_size for entry in tmp_path.glob("jaxran/compiled/*-cache")]
    assert 0 < len(sizes) < 20 and sum(sizes) <= 12_000
