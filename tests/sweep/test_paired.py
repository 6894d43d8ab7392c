"""Baselines, kept cells, and one's own schedulers and meters in a sweep."""

import sys
import types
from pathlib import Path
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import jaxran
from jaxran.cell.meters import Field, Meter
from jaxran.schedulers import round_robin
from jaxran.settings import Settings, number
from jaxran.sweep import file as sweep_file
from jaxran.sweep import paired

TRACES = []


def dimmed(key, problem, share=1.0, label="unused"):
    TRACES.append(label)
    owner, power_w = round_robin(key, problem)
    return jaxran.schedulers.EmbbAllocation(owner, share * power_w)


class Dimmed(Settings):
    share: float = number(1.0, 0, 1, doc="Of the power")

    def __call__(self, key, problem):
        return dimmed(key, problem, self.share)


class Unspent(Meter):
    fields: ClassVar = {"balance_w": Field("W", "Power spent, less 1 W")}

    def tally(self, slot):
        return {"balance_w": jnp.sum(slot.embb.power_w) - 1}


@pytest.fixture(autouse=True)
def mine(monkeypatch):
    module = types.ModuleType("mine")
    module.dimmed, module.Dimmed, module.Unspent = dimmed, Dimmed, Unspent
    monkeypatch.setitem(sys.modules, "mine", module)


def interval(results, name):
    return [float(results[f"{name}_difference{end}"]) for end in ("", "_low", "_high")]


def by_hand(own, base):
    return [np.mean(own - base), *stats.ttest_rel(own, base).confidence_interval()]


def loss_by_hand(own, base):
    """Each is ([samples] lost, [samples] arrived)."""
    pooled = [lost.sum() / arrived.sum() for lost, arrived in (own, base)]
    linear = [p + (x - p * n) / n.mean() for p, (x, n) in zip(pooled, (own, base), strict=True)]
    mean, _, high = by_hand(*linear)
    either = np.maximum(*(lost / arrived.mean() for lost, arrived in (own, base)))
    worst = either.max() if either.sum() ** 2 >= 8 * np.sum(either**2) else 1
    half = np.hypot(high - mean, worst * (1 - 0.05 ** (1 / len(own[0]))))
    return [mean, mean - half, mean + half]


def test_own_parameters_and_meters_are_paired_as_by_hand(jaxran_cli, tmp_path):
    TRACES.clear()
    (tmp_path / "s.toml").write_text(
        'cells = 6\nslots = 3\nembb = "mine:dimmed"\nkeep_cells = true\nplot = "balance_w"\n'
        "baseline = { embb.share = 1 }\n[scenario]\nembb_users = 2\nurllc_users = 0\n"
        '[meter]\nmodel = "mine:Unspent"\n[axes]\nembb.share = [0.1, 0.5, 1]\npower_w = [1, 2]'
    )
    out = tmp_path / "out"
    code, printed, _ = jaxran_cli(
        "sweep", tmp_path / "s.toml", "--out", out, "--plot-format", "pdf"
    )
    assert code == 0 and "Paired differences from embb.share = 1" in printed
    assert len(TRACES) <= 2  # for one cell, and for the batch
    results = xr.load_dataset(out / "results.nc")
    spent_w = 0.75 * results["embb.share"] * results["power_w"]
    np.testing.assert_allclose(results["balance_w"], spent_w - 1, atol=1e-5)

    cells = pd.read_csv(out / "cells.csv").set_index(["embb.share", "power_w"]).sort_index()
    own, base = (cells.loc[share, 2]["embb_throughput_mbps"].values for share in (0.1, 1))
    point = results.sel({"embb.share": 0.1, "power_w": 2})
    np.testing.assert_allclose(interval(point, "embb_throughput_mbps"), by_hand(own, base))
    assert interval(results.sel({"embb.share": 1, "power_w": 1}), "embb_ssr") == [0, 0, 0]
    assert len(pd.read_csv(out / "results.csv")) == 6
    drawn = (out / "plots/balance_w_difference.pdf").read_bytes()
    assert drawn.startswith(b"%PDF") and b"/Type3" not in drawn

    other = sweep_file.read(tmp_path / "s.toml").tables | {"baseline": {"power_w": 1}}
    again = jaxran.run_sweep(other | {"plot": [], "keep_cells": False}, out)
    assert again.resumed == 6 and "cell" not in again.dims
    np.testing.assert_allclose(again["balance_w_difference"][:, 1], spent_w[:, 0], atol=1e-5)


def test_a_class_has_its_fields_as_axes_and_other_schedulers_pass_them_over():
    axes = {"embb": ["round_robin", "mine:Dimmed"], "embb.share": {"from": 0.1, "to": 1}}
    sweep = {"cells": 2, "slots": 2, "scenario": {"embb_users": 2, "urllc_users": 0}}
    results = jaxran.run_sweep(
        sweep | {"random": 5, "baseline": {"embb": "round_robin"}, "axes": axes}
    ).sortby("embb.share")
    assert np.ptp(results["embb_throughput_mbps"].sel(embb="round_robin").values) == 0
    gain = results["embb_throughput_mbps_difference"].sel(embb="mine:Dimmed").values
    assert np.all(gain < 0) and np.all(np.diff(gain) > 0)


@pytest.mark.slow
def test_coupled_cells_of_a_preset_are_paired_by_network(tmp_path, monkeypatch):
    labels, save = [], Figure.savefig

    def record(figure, *args, **options):
        save(figure, *args, **options)
        labels.extend((a.get_xlabel(), a.get_ylabel(), a.get_yscale()) for a in figure.axes)

    monkeypatch.setattr(Figure, "savefig", record)
    sweep = {"preset": "factory", "cells": 7, "slots": 8, "embb": "nr_fair", "keep_cells": True}
    sweep["scenario"] = {"embb_users": 1, "urllc_users": 2, "antennas": 1}
    sweep |= {"layout": {"columns": 2, "rows": 1}, "phy": {"bandwidth_mhz": 5, "harq_attempts": 1}}
    sweep["axes"] = {"phy.urllc_margin_db": [-10, 2], "deadline_ms": [0.5]}
    sweep |= {"baseline": {"phy": {"urllc_margin_db": 2}}, "plot": "urllc_loss"}
    results = jaxran.run_sweep(sweep, tmp_path).squeeze()
    assert results.failed == 0, results["error"].values
    assert results.sizes["cell"] == 8 and np.all(results["network_cells"] == 2)

    def by_network(name):
        return results[f"{name}_cells"].values.reshape(2, 4, 2).sum(axis=-1)

    point = results.sel({"phy.urllc_margin_db": -10})
    expected = by_hand(*by_network("embb_throughput_mbps") / 2)
    np.testing.assert_allclose(interval(point, "embb_throughput_mbps"), expected, rtol=1e-6)
    expected = loss_by_hand(
        *zip(by_network("urllc_lost"), by_network("urllc_arrived"), strict=True)
    )
    assert expected[0] > 0
    np.testing.assert_allclose(interval(point, "urllc_loss"), expected, rtol=1e-6)
    assert labels[0][::2] == ("URLLC margin (dB)", "log") and "URLLC loss" in labels[0][1]


def test_presets_layouts_and_link_settings_are_axes():
    axes = {"preset": ["factory", "urban"], "phy.bandwidth_mhz": [20, 40], "deadline_ms": [1, 2]}
    ready = sweep_file.read({"axes": axes | {"layout.carrier_ghz": [3, 4]}})
    assert (ready.estimate.compilations, ready.estimate.refused) == (8, 0)
    first, last = (ready.sweep.groups[place].task for place in (0, -1))
    for task, name, blocks, deadline_ms in ((first, "factory", 25, 1), (last, "urban", 53, 2)):
        preset = jaxran.preset(name)
        assert type(task.scenario.layout) is type(preset.scenario.layout)
        assert (task.scenario.blocks, task.scenario.deadline_ms) == (blocks, deadline_ms)
        assert task.schedulers["urllc"].func is preset.urllc


def test_points_with_more_cells_than_their_baseline_keep_their_coverage():
    values = np.random.default_rng(0).normal(size=(2000, 1, 24)).repeat(2, axis=1)
    values[:, 1, 12:] = np.nan
    values = values.reshape(-1, 24)
    baseline = np.arange(4000) | 1
    half = paired.half_width(paired.Cells(values, 1.0, np.ones(4000)), baseline, is_share=False)
    means = np.nanmean(values, axis=1)
    assert 0.93 < np.mean((abs(means - means[baseline]) <= half)[::2]) < 0.99


def test_paired_losses_hold_when_few_cells_lose_and_are_tight_when_many_do():
    rng, baseline = np.random.default_rng(0), np.arange(2000) | 1
    arrived = rng.poisson(100, (1000, 1, 64)).repeat(2, axis=1)
    for chance, widest in ((0.01, 0.06), (0.8, 0.04)):
        share = (rng.random((1000, 1, 64)) < chance) * rng.beta(2, 18, (1000, 1, 64))
        lost = rng.binomial(arrived, share * [[0.5], [1]])
        cells = (np.reshape(each, (-1, 64)) for each in (lost / arrived, arrived))
        half = paired.half_width(paired.Cells(*cells, np.ones(2000)), baseline, is_share=True)[::2]
        seen = lost.any(axis=(1, 2))
        error = -np.diff(lost.sum(axis=2) / arrived.sum(axis=2))[:, 0] + 0.05 * chance
        assert np.mean((abs(error) <= half)[seen]) > 0.95 and np.all(np.isnan(half) == ~seen)
        assert half[seen].max() < widest
    mean, _, high = loss_by_hand(*zip(lost[0], arrived[0], strict=True))
    assert half[0] == pytest.approx(high - mean)


def test_a_task_without_cells_has_plain_differences():
    axes = {"arrival_rate": [0.1, 0.5], "weight": [0.5, 1]}
    sweep = {"task": "queue analyze", "channels": 1, "axes": axes, "baseline": {"weight": 1}}
    results = jaxran.run_sweep(sweep)
    expected = results["loss"] - results["loss"].sel(weight=1, drop=True)
    np.testing.assert_array_equal(results["loss_difference"], expected)
    assert "loss_difference_low" not in results


def test_a_training_names_the_slices_that_it_ignores():
    sweep = {"task": "train ric", "axes": {"seed": [0]}}
    assert not sweep_file.read(sweep).notes()
    (note,) = sweep_file.read(sweep | {"slices": {"embb_blocks": 4}}).notes()
    assert note.startswith("[slices] has no effect")


def test_the_manual_prints_its_example_as_it_is():
    root = Path(__file__).parents[2]
    page = (root / "docs/compare.md").read_text("utf-8")
    for name in ("spare.py", "sweep-spare.toml"):
        assert (root / "examples" / name).read_text("utf-8").partition("\n")[2].strip() in page
