import gc
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

# Tests spend their time compiling, so they trade run time for it. Child processes inherit this.
FLAGS = ["--xla_backend_optimization_level=0", "--xla_cpu_parallel_codegen_split_count=1"]
if version("jaxlib").startswith("0.10."):
    FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ["XLA_FLAGS"] = " ".join([*FLAGS, os.environ.get("XLA_FLAGS", "")])
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # a quarter of compiling
gc.set_threshold(200_000)  # collecting among the objects of tracing takes as long as tracing


@pytest.fixture(scope="session", autouse=True)
def shared_compilation_cache(tmp_path_factory, worker_id):
    """One fresh cache for all workers and the commands they start; never the user's own."""
    import jax

    base = tmp_path_factory.getbasetemp()
    folder = str((base if worker_id == "master" else base.parent) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(autouse=True)
def room_to_compile():
    from jaxran.run.compiled import make_room_to_compile

    make_room_to_compile()


@pytest.fixture
def jaxran_cli(capsys):
    """Run a command in this process. Returns its exit code, stdout and stderr."""
    from jaxran.cli.main import main

    def run(*words):
        code = main([str(word) for word in words])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def python():
    """Run Python in a new process and return what it printed."""

    def run(*words, **options):
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
