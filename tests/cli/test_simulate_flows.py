import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from jaxran import Flow, Scenario, Slice, SliceConfig, radio
from jaxran.report import advice

ODD = "=_a/$x_$ [bold]"
CELL = f"""
[scenario]
radius_m = 60
shadowing_db = 0

[flows."{ODD}"]
users = 3
active_users = 2
traffic = "periodic"
packets_per_ms = 1
packet_bytes = 100
deadline_ms = 3
survival_ms = 1
slice = "shut"

[flows.files]
users = 2
rate_mbps = 40
packet_bytes = 1000
buffer_bytes = 4000

[flows.nobody]
users = 0

[slices.shut]
max_share = 0
"""


def test_flows_are_reported_and_saved(jaxran_cli, tmp_path):
    (tmp_path / "cell.toml").write_text(CELL)
    sizes, out = ("--cells", 6, "--slots", 100), tmp_path / "out"
    code, text, error = jaxran_cli("simulate", tmp_path / "cell.toml", *sizes, "--out", out)
    assert code == 0, error
    assert "mlwdf" in text and f"{ODD} is limited by its PRBs" in text
    assert "max_share of the slice shut" in text and "buffer_bytes of the flow files" in text
    flows = json.loads((out / "summary.json").read_text())["flows"]
    shut, files, nobody = flows.values()
    assert list(flows) == [ODD, "files", "nobody"]
    for flow in flows.values():
        for name in ("throughput_mbps", "loss", "users_satisfied", "prb_share", "unavailability"):
            assert flow[name]["low"] <= flow[name]["mean"] <= flow[name]["high"]
        assert sum(flow["loss_by_cause"].values()) == pytest.approx(flow["loss"]["mean"])

    # Nothing of the shut slice is sent, so only the last few packets are not yet lost.
    assert shut["users"] == 2 and shut["users_satisfied"]["mean"] == 0
    assert shut["loss"]["mean"] == pytest.approx(1 - shut["waiting"] / shut["loss"]["packets"])
    assert shut["unavailability"]["mean"] == pytest.approx(1 - 1 / 97.5, abs=1e-3)
    assert shut["prb_share"]["mean"] == 0 and shut["latency_ms"]["p99"] is None
    assert nobody["throughput_mbps"]["high"] == 0

    users = pd.read_csv(out / "users.csv")
    assert users.flow.value_counts().to_dict() == {f"'{ODD}": 12, "files": 12}
    own = users[users.flow == "files"]
    mbps = own.groupby("cell").throughput_mbps.sum()
    limits = stats.t.interval(0.95, 5, mbps.mean(), stats.sem(mbps))
    assert list(files["throughput_mbps"].values()) == pytest.approx([mbps.mean(), *limits])
    assert files["loss_by_cause"]["buffer"] == pytest.approx(own.lost.sum() / own.arrived.sum())
    assert files["perceived_mbps"]["mean"] == pytest.approx(own.perceived_mbps.mean())
    assert files["perceived_mbps"]["p50"] == pytest.approx(own.perceived_mbps.median())
    assert files["latency_ms"]["max"] == pytest.approx(own.max_latency_ms.max())
    cells = xr.load_dataset(out / "cells.nc")
    np.testing.assert_allclose(cells["flows.files.throughput_mbps"], mbps)
    assert f"flows.{ODD.replace('/', '%2F')}.loss" in cells

    again = jaxran_cli("simulate", out / "scenario.toml", *sizes, "--json")[1]
    assert json.loads(again)["flows"] == flows


def test_advice_for_a_flow_by_slot_names_its_own_settings():
    flows = {"a": Flow(users=1, rate_mbps=1, deadline_ms=9, slice="s"), "b": Flow(users=1)}
    scenario = Scenario(flows=flows, slices={"s": Slice()}, phy=radio.Nr(bandwidth_mhz=20))
    for cause in ("prbs", "decoding", "timing"):
        said = " ".join(advice.levers(cause, scenario, SliceConfig(), "a"))
        assert "deadline_ms of the flow a" in said
        assert ("min_share of the slice s" in said) == (cause == "prbs")
        assert not any(word in said for word in ("--urllc", "--deadline-ms", "max_share"))
