import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxran import bo
from jaxran.ric.agent import Agent
from jaxran.run.atomic import replacing
from jaxran.run.chunks import chunk_size, map_chunks, on_devices


@pytest.mark.parametrize("rows", [1, 7, 8, 9])
def test_chunks_cover_every_row_once(rows):
    scale, real = on_devices(lambda row, factor: row * factor), []

    def run(chunk, count):
        real.append(count)
        return scale(chunk, 3)

    result = map_chunks(run, np.arange(rows), chunk_size(rows, 2))
    assert result.tolist() == list(range(0, 3 * rows, 3)) and sum(real) == rows


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(RuntimeError), replacing(path) as draft:
        draft.write_text("half")
        raise RuntimeError
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def lapack_shapes(function, *args):
    text = jax.jit(jax.vmap(function)).lower(*args).as_text()
    return re.findall(r"@lapack_\w+\(.*: \(tensor<([\dx]*)x[a-z]", text)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU's thread pool hangs")
def test_no_batch_reaches_lapack():
    keys = jax.random.split(jax.random.key(0), 3)
    agent = Agent(np.eye(2, dtype=np.float32), jnp.ravel, 8, 4)
    assert set(lapack_shapes(lambda key: agent.init(key, jnp.zeros(2)), keys)) == {"8x8"}
    assert set(lapack_shapes(lambda key: bo.maximize(key, jnp.sum, [0.0], 1, 2), keys)) == {"7x7"}
    assert lapack_shapes(jnp.linalg.cholesky, jnp.ones((3, 2, 2))) == ["3x2x2"]


def test_empty_arrays_pass_through_the_devices():
    rows = (np.arange(4.0), np.zeros((4, 0), np.int32))
    doubled, empty, common = on_devices(lambda row, c: (2 * row[0], row[1], c))(rows, np.ones(0))
    assert doubled.tolist() == [0, 2, 4, 6]
    assert (empty.shape, empty.dtype, common.shape) == ((4, 0), np.int32, (4, 0))


def test_fewer_rows_than_devices_are_not_padded(python):
    child = """
import jax, numpy as np
from jaxran.run.chunks import chunk_size, on_devices
add = on_devices(lambda row, common: row + common.sum())
everywhere = add(np.arange(4.0), np.zeros(1))
for rows in (1, 3):
    total = add(np.zeros(chunk_size(rows, 1)), everywhere)
    print(len(total), len(total.devices()), int(total[0]))
"""
    printed = python("-c", child, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"})
    assert printed.split() == ["1", "1", "6", "3", "3", "6"]
