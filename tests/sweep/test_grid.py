"""Sweeps of `simulate`, against direct calls."""

import json
import sys
import types

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.text import Text

import jaxran
from jaxran.cell.summary import estimates
from jaxran.radio import Multipath

SMALL = {
    "cells": 4,
    "slots": 6,
    "embb": "round_robin",
    "scenario": {"embb_users": 2, "urllc_users": 0},
}
# With these many cells, and power_w and radius_m as the traced axes, tests share a compilation.
HEAD = 'cells = 256\nslots = 2\nembb = "round_robin"\n'
CELL = "[scenario]\nembb_users = 2\nurllc_users = 0\n"


def test_points_match_direct_calls_with_their_intervals():
    axes = {"fading": {"speed_kmh": [3, 90]}, "shared_blocks": [0, 2], "seed": [0, 2**32 - 1]}
    axes["block_error"] = [1e-6, 1e-2]
    cell = {"scenario": {"embb_users": 2, "urllc_users": 1}, "fading": {"model": "multipath"}}
    results = jaxran.run_sweep(SMALL | cell | {"axes": axes})
    assert results["embb_ssr"].dims == ("fading.speed_kmh", "shared_blocks", "seed", "block_error")
    assert results["fading.speed_kmh"].units == "km/h"
    for speed, seed, block_error in ((3, 0, 1e-2), (90, 2**32 - 1, 1e-6)):
        scenario = jaxran.Scenario(
            **cell["scenario"], fading=Multipath(speed_kmh=speed), block_error=block_error
        )
        cells = jaxran.simulate_cells(
            jax.random.key(seed),
            scenario,
            jaxran.SliceConfig(),
            4,
            6,
            embb=jaxran.schedulers.round_robin,
        )
        point = results.sel(
            {
                "fading.speed_kmh": speed,
                "shared_blocks": 2,
                "seed": seed,
                "block_error": block_error,
            }
        )
        for name, interval in estimates(cells, block_error).items():
            found = [point[name + ending] for ending in ("", "_low", "_high")]
            np.testing.assert_allclose(found, interval, rtol=1e-4, atol=1e-6, err_msg=name)
    assert (
        results["urllc_lost"].sel(shared_blocks=0) >= results["urllc_lost"].sel(shared_blocks=2)
    ).all()


@pytest.fixture
def own_schedulers(monkeypatch):
    module = types.ModuleType("own_schedulers")
    module.traces, module.is_broken = [], True

    def counted(key, problem):
        module.traces.append(problem.gain.shape)
        return jaxran.schedulers.round_robin(key, problem)

    def flaky(key, problem):
        if module.is_broken:
            raise RuntimeError("out of order")
        return jaxran.schedulers.round_robin(key, problem)

    module.counted, module.flaky = counted, flaky
    monkeypatch.setitem(sys.modules, "own_schedulers", module)
    return module


def test_ten_thousand_traced_points_compile_once(own_schedulers):
    axes = {
        "power_w": {"from": 0.1, "to": 10, "count": 100, "log": True},
        "embb_blocks": {"from": 4, "to": 8},
        "seed": range(20),
    }
    sweep = SMALL | {"cells": 1, "slots": 1, "embb": "own_schedulers:counted", "axes": axes}
    results = jaxran.run_sweep(sweep)
    assert results["error"].size == 10_000 and results.attrs["failed"] == 0
    assert len(own_schedulers.traces) <= 2  # for one cell, and for the batch
    assert (results["embb_throughput_mbps"].diff("power_w") > 0).all()


@pytest.mark.slow
def test_a_failed_point_is_recorded_and_the_rest_go_on(jaxran_cli, tmp_path, own_schedulers):
    path, out = tmp_path / "s.toml", tmp_path / "out"
    axes = "[axes]\nradius_m = [20, 200, 400, 600]\npower_w = [1]\n"
    axes += 'embb = ["round_robin", "own_schedulers:flaky"]'
    path.write_text(HEAD + CELL + axes)
    code, printed, warned = jaxran_cli("sweep", path, "--out", out, "--json")
    assert (code, json.loads(printed)["failed"]) == (1, 5) and "5 of 8 points failed" in warned
    results = xr.load_dataset(out / "results.nc").squeeze()
    assert "at most radius_m (20.0), got 35.0" in results["error"][0, 0].item()
    assert results["error"][1, 1] == "RuntimeError: out of order"
    assert (results["embb_ssr"].isnull() == (results["error"] != "")).all()

    own_schedulers.is_broken = False  # a breakdown is tried again; an invalid point stays invalid
    again = jaxran.run_sweep(path, out)
    assert (again.attrs["failed"], again.attrs["resumed"]) == (2, 5)
    throughput = again["embb_throughput_mbps"].squeeze()
    np.testing.assert_allclose(throughput[:, 1], throughput[:, 0], rtol=1e-6)


def test_files_keep_labels_as_text(jaxran_cli, tmp_path, monkeypatch):
    labels, drawn, save = ["=1+1", "$x_", "$\\bad{$", "[red]"], [], Figure.savefig

    def record(figure, *args, **options):
        save(figure, *args, **options)
        drawn.extend((text.get_text(), text.get_parse_math()) for text in figure.findobj(Text))

    monkeypatch.setattr(Figure, "savefig", record)
    cases = "".join(f"'{label}' = {{power_w = {i + 1}}}\n" for i, label in enumerate(labels))
    axes = f"[axes]\nradius_m = [200, 400]\n[axes.site]\n{cases}"
    (tmp_path / "s.toml").write_text(f"title = '$a_$'\nplot = 'embb_ssr'\n{HEAD}{CELL}{axes}")
    code, printed, _ = jaxran_cli("sweep", tmp_path / "s.toml", "--out", tmp_path / "out")
    assert code == 0 and all(label in printed for label in labels)
    for text in ("$a_$", *(f"Site: {label}" for label in labels)):
        assert (text, False) in drawn
    table, results = (
        pd.read_csv(tmp_path / "out/results.csv"),
        xr.load_dataset(tmp_path / "out/results.nc"),
    )
    assert list(table["site"][:4]) == ["'=1+1", *labels[1:]] and list(results["site"]) == labels
    np.testing.assert_allclose(
        table["embb_throughput_mbps"], results["embb_throughput_mbps"].values.ravel()
    )
    assert (results.format, results.format_version) == ("jaxran.sweep", 2)
    assert results["embb_throughput_mbps_low"].units == "Mbit/s"


def test_random_points_are_those_that_a_grid_would_run():
    axes = {
        "power_w": {"from": 0.01, "to": 100, "log": True},
        "harm.model": ["linear"],
        "seed": [1, 2],
    }
    axes["radius_m"] = [200, 400]
    results = jaxran.run_sweep(SMALL | {"random": 200, "axes": axes})
    assert results["embb_ssr"].dims == ("point", "seed")
    assert (
        70 < (results["power_w"] < 1).sum() < 130 and 70 < (results["radius_m"] == 200).sum() < 130
    )
    grid = jaxran.run_sweep(SMALL | {"axes": axes | {"power_w": results["power_w"].values}})
    where = {name: results[name].reset_coords(drop=True) for name in ("power_w", "radius_m")}
    same = grid.sel(where).squeeze()
    np.testing.assert_array_equal(results["embb_throughput_mbps"], same["embb_throughput_mbps"])
