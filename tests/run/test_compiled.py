import sys

import pytest

CHILD = """
import jaxran
from jaxran.run import compiled

def mappings(channels):
    jaxran.run_sweep({"task": "queue analyze", "axes": {"channels": channels}})
    return compiled._MAPS.read_text().count(chr(10))

first, kept = mappings([2]), mappings([3, 4, 5])
compiled.MOST_MAPPINGS = first
print(first, kept, mappings([6, 7, 8]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_sweep_of_many_sizes_releases_compiled_code(python):
    first, kept, released = map(int, python("-c", CHILD).split())
    assert first < kept and released < kept


def test_a_truncated_entry_of_the_compile_cache_is_replaced(python, tmp_path):
    child = """
import pathlib, sys, jax, jaxran
jaxran.use_every_core()
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(jax.numpy.sin)(1.0)
(entry,) = pathlib.Path(sys.argv[1]).glob("*-cache")
entry.write_bytes(entry.read_bytes()[:20])
jax.clear_caches()
jax.jit(jax.numpy.sin)(1.0)
print(entry.stat().st_size)
"""
    assert int(python("-W", "error::UserWarning", "-c", child, tmp_path)) > 20
