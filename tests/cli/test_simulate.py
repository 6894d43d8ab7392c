import json
import math
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import exp1

import jaxran
from jaxran.io import scenario_file

SMALL = ("simulate", "--cells", 6, "--slots", 30)


def test_results_files_and_another_process_agree(jaxran_cli, python, tmp_path):
    out = tmp_path / "out"
    code, text, _ = jaxran_cli(*SMALL, "--seed", 5, "--out", out)
    assert code == 0 and "urllc_loss" in text and "360" in text
    saved = json.loads((out / "summary.json").read_text())
    again = python("-m", "jaxran", *SMALL, out / "scenario.toml", "--seed", 5, "--json")
    assert json.loads(again) == saved

    cells = xr.load_dataset(out / "cells.nc")
    assert (cells.seed, cells.format_version, cells.jaxran_version) == (5, 2, jaxran.__version__)
    assert json.loads(cells.settings) == saved["settings"]
    np.testing.assert_allclose(pd.read_csv(out / "cells.csv").embb_ssr, cells.embb_ssr)
    for name in jaxran.Metrics._fields[:12]:
        assert saved[name]["low"] <= saved[name]["mean"] <= saved[name]["high"]
        assert saved[name]["mean"] == pytest.approx(float(cells[name].mean()))
    pooled = float(cells.urllc_lost.sum() / cells.urllc_arrived.sum())
    assert saved["urllc_loss"]["mean"] == pytest.approx(pooled + 1e-6 * (1 - pooled), rel=1e-9)
    for flow, metric, same in (("urllc", "loss", "urllc_loss"), ("embb", "throughput_mbps", None)):
        for end in ("mean", "low", "high"):
            expected = saved[same or f"{flow}_{metric}"][end]
            assert saved["flows"][flow][metric][end] == pytest.approx(expected)
    assert all((out / name).stat().st_size > 5000 for name in ("slot.png", "distributions.png"))

    code, _, error = jaxran_cli(*SMALL, "--out", out)
    assert code == 2 and "--overwrite" in error
    assert json.loads((out / "summary.json").read_text()) == saved


def test_flags_override_the_file_and_no_loss_is_an_upper_bound(jaxran_cli, tmp_path):
    path = tmp_path / "s.toml"
    path.write_text("[scenario]\nradius_m = 40\nurllc_packets_per_ms = 9\n")
    _, text, _ = jaxran_cli(*SMALL, path, "--urllc-packets-per-ms", 0.02)
    packets = int(re.search(r"None of ([\d,]+) packets", text)[1].replace(",", ""))
    bound = float(re.search(r"urllc_loss +< (\S+)", text)[1])
    assert bound == pytest.approx(min(-math.log(0.025) / packets, 1), rel=0.05)


def test_a_users_own_scheduler_is_found_by_name(jaxran_cli, tmp_path, monkeypatch):
    (tmp_path / "greedy_one.py").write_text(
        "from jaxran.schedulers import EmbbAllocation\n"
        "def spend(key, problem):\n"
        "    return EmbbAllocation(problem.gain.argmax(0), problem.usable * problem.budget_w)\n"
    )
    monkeypatch.chdir(tmp_path)
    _, text, _ = jaxran_cli(*SMALL, "--urllc-users", 0, "--embb", "greedy_one:spend", "--json")
    assert json.loads(text)["violations"]["mean"] == 30


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[scenario]\npower_watts = 1", "did you mean 'power_w'"),
        ("[scenario]\nembb_blocks = 1", "belongs under [slices]"),
        ("power_w = 1", "belongs under [scenario]"),
        ("[slice]\nembb_blocks = 1", "did you mean 'slices'"),
        ("[slices]\nembb_blocks = 13", "at most blocks (12), got 13"),
        ("[slices]\nembb_numerology = 2\nurllc_numerology = 0", "embb_numerology"),
        ("[scenario]\npower_w = -1", "power_w"),
        ("[scenario]\npower_w = nan", "power_w"),
        ("[scenario]\npower_w = [1, 2]", "power_w"),
        ("[scenario]\npower_w = 'high'", "power_w"),
        ("[scenario]\npower_w = 1,5", "line 2"),
        ("[scenario]\nembb_users = 1000000", "embb_users"),
        ("format_version = 9", "format_version"),
    ],
)
def test_a_bad_file_gets_one_line(jaxran_cli, tmp_path, text, named):
    (tmp_path / "s.toml").write_text(text)
    code, out, error = jaxran_cli("simulate", tmp_path / "s.toml", "--out", tmp_path / "out")
    assert (code, out, error.count("\n")) == (2, "", 1) and named in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("simulate --cells 0", "cells"),
        ("simulate --slots 99999999999", "slots"),
        ("simulate --seed -1", "seed"),
        ("simulate --power-w inf", "power_w"),
        ("simulate --embb garantee", "did you mean 'guarantee'"),
        ("simulate --urllc nowhere:thing", "nowhere"),
        ("simulate missing.toml", "missing.toml"),
        ("simulat", "did you mean 'simulate'"),
    ],
)
def test_a_bad_flag_gets_one_line(jaxran_cli, words, named):
    code, out, error = jaxran_cli(*words.split())
    assert (code, out, error.count("\n")) == (2, "", 1) and named in error


def test_a_trace_is_replayed_and_its_rows_are_reported(jaxran_cli, tmp_path):
    (tmp_path / "log.csv").write_text("t;level\n0;10,0\n1;-\n2;10,0\n")
    words = (*SMALL[:-1], 400, "--urllc-users", 0, "--embb", "round_robin", "--json")
    words += ("--trace", tmp_path / "log.csv")
    code, _, error = jaxran_cli(*words)
    assert code == 2 and "snr_column" in error
    _, text, notes = jaxran_cli(*words, "--snr-column", "level", "--power-w", 3)
    assert "2 of 3 rows used, 1 skipped" in notes and "power_w has no effect" in notes
    result = json.loads(text)
    assert [(log["used"], log["skipped"]) for log in result["traces"]] == [(2, 1)]
    snr = 10 * 0.75 * 12 / 10  # three quarters of the power, on ten of the twelve blocks
    expected = 7.2 * np.exp(1 / snr) * exp1(1 / snr) / np.log(2)
    assert result["embb_throughput_mbps"]["mean"] == pytest.approx(expected, rel=0.01)


def test_a_printed_preset_is_the_preset(jaxran_cli, tmp_path):
    for name in ("factory", "urban", "paper"):
        code, text, _ = jaxran_cli("preset", name)
        (tmp_path / "s.toml").write_text(text)
        built = scenario_file.build(scenario_file.read_toml(tmp_path / "s.toml"))
        assert code == 0 and built == jaxran.preset(name)[:2]
    assert jaxran.preset("paper").scenario == jaxran.Scenario.paper()
    assert jaxran.preset("urban").scenario.network_cells == 57
    code, _, error = jaxran_cli("simulate", "--preset", "factry")
    assert code == 2 and "did you mean 'factory'" in error


@pytest.mark.slow
def test_a_network_on_nr_reports_and_saves_its_users(jaxran_cli, tmp_path):
    (tmp_path / "stations.csv").write_text("X;Y;Height\n0;0;8\n30,5;0;8\n")
    (tmp_path / "hall.toml").write_text(
        '[layout]\nmodel = "stations"\nfile = "stations.csv"\nenvironment = "inf_sh"\n'
        'array = "1x2x2"\n'
    )
    hall = "--preset urban --bandwidth-mhz 10 --antennas 2 --embb-users 3 --urllc-users 3"
    words = f"{hall} --deadline-ms 0.5 --cells 3 --slots 20".split()
    code, text, error = jaxran_cli(
        "simulate", tmp_path / "hall.toml", *words, "--out", tmp_path / "o"
    )
    assert code == 0, error
    assert (
        "after a warm-up of 100" in text
        and "URLLC is limited by" in text
        and "across networks" in text
    )
    result = json.loads((tmp_path / "o/summary.json").read_text())
    causes = result["urllc_loss_by_cause"]
    assert result["slots_run"] == 4 * 20 and causes["timing"] > 0.15
    assert sum(causes.values()) == pytest.approx(result["urllc_loss"]["mean"])
    assert result["urllc_latency_ms"]["max"] == pytest.approx(11 / 28)
    users = pd.read_csv(tmp_path / "o/users.csv")
    assert len(users) == 4 * 6 and users.loss.max() == pytest.approx(
        result["urllc_worst_users"][0]["loss"]
    )
    assert users.rate_mbps.sum() / 4 == pytest.approx(result["embb_throughput_mbps"]["mean"])
    assert all(
        (tmp_path / f"o/{name}.png").exists() for name in ("map", "latency", "rates", "blocks")
    )
    assert sum(result["spectrum"]["downlink"]["ranks"]) == pytest.approx(1) and "by MCS" in text

    (tmp_path / "stations.csv").unlink()
    again = jaxran_cli(
        "simulate", tmp_path / "o/scenario.toml", "--cells", 3, "--slots", 20, "--json"
    )
    assert (
        json.loads(again[1])["urllc_loss"] == result["urllc_loss"] and "no effect" not in again[2]
    )
