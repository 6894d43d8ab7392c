"""The same numbers on one device, on two, after a kill, and on a cluster that loses a worker."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import jaxran
from jaxran.sweep import file as sweep_file
from jaxran.sweep.cluster import on_cluster
from jaxran.sweep.run import run
from jaxran.sweep.shards import Shard

SWEEP = """
cells = 8
slots = 5
embb = "round_robin"
shard_points = 2
plot = []
[scenario]
embb_users = 2
urllc_users = 0
[channel]
model = "trace"
files = ["drive.csv"]
[axes]
channel.offset_db = { from = -10, to = 10, count = 20 }
seed = [0, 1, 2, 3]
"""
KILLED_AT_THE_THIRD_SHARD = """
import os, signal, sys, jax, jaxran
assert jax.local_device_count() == 1
done = []
def progress(points):
    done.append(points)
    if sum(done) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
jaxran.run_sweep(sys.argv[1], sys.argv[2], progress=progress)
"""
ONE_DEVICE = {"JAX_NUM_CPU_DEVICES": "1"}


def write_sweep(folder):
    shutil.copy(Path(__file__).parents[2] / "examples/drive.csv", folder)
    (folder / "sweep.toml").write_text(SWEEP)
    return folder / "sweep.toml"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_sweep(tmp_path_factory.mktemp("sweep"))


@pytest.fixture(scope="module")
def on_two_devices(path):
    assert jax.local_device_count() > 1
    results = jaxran.run_sweep(path)
    assert results["embb_throughput_mbps"].notnull().all()
    return results


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=2, memory_limit=0, threads_per_worker=1, env=ONE_DEVICE, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_one_device_after_a_kill_matches_two(path, on_two_devices, tmp_path, python):
    command = [sys.executable, "-c", KILLED_AT_THE_THIRD_SHARD, path, tmp_path]
    killed = subprocess.run(command, env=os.environ | ONE_DEVICE, check=False)
    assert killed.returncode == -signal.SIGKILL and not (tmp_path / "results.nc").exists()
    first, *others = sorted((tmp_path / "shards").iterdir())
    first.write_bytes(first.read_bytes()[:-5])  # a damaged shard is run again
    written = [shard.stat().st_mtime_ns for shard in others]

    python("-m", "jaxran", "sweep", path, "--out", tmp_path, env=os.environ | ONE_DEVICE)
    results = xr.load_dataset(tmp_path / "results.nc")
    assert results.resumed == 4 and written == [shard.stat().st_mtime_ns for shard in others]
    xr.testing.assert_equal(results, on_two_devices)


def test_a_cluster_matches(path, on_two_devices, client, jaxran_cli, tmp_path):
    code, *_ = jaxran_cli("sweep", path, "--out", tmp_path, "--scheduler", client.scheduler.address)
    assert code == 0
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "results.nc"), on_two_devices)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 40


def test_workers_need_no_files_and_one_may_die(on_two_devices, client, tmp_path):
    sweep = sweep_file.read(write_sweep(tmp_path)).sweep
    (tmp_path / "drive.csv").unlink()
    (address, pid), _ = client.run(os.getpid).items()
    done = []

    def kill_once(points):
        done.append(points)
        if sum(done) == 2:
            os.kill(pid, signal.SIGKILL)

    xr.testing.assert_equal(run(sweep, client=client, progress=kill_once), on_two_devices)
    assert address not in client.nthreads()


def test_a_shard_that_kills_its_worker_fails_alone(client, monkeypatch):
    class Fatal(np.ndarray):
        def __len__(self):
            os._exit(1)

    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    shards = [Shard("refused", np.array([point]), {}, False) for point in range(12)]
    shards[0] = shards[0]._replace(points=shards[0].points.view(Fatal))
    monkeypatch.setattr("jaxran.sweep.cluster.broken", lambda shard, error: (shard.points, error))
    outcomes = {int(each[0][0]): each for each in on_cluster(client, shards)}
    assert type(outcomes.pop(0)[1]).__name__ == "KilledWorker"
    assert [each.errors for each in outcomes.values()] == [{0: "refused"}] * 11
