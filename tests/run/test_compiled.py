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
