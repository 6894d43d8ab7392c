"""Records slot by slot and paired comparisons, against the totals of plain runs."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxran
from jaxran import Flow, Scenario, SliceConfig, radio, schedulers
from jaxran.rollouts import QUANTITIES

KEY = jax.random.key(0)
PAPER = Scenario(embb_users=3, urllc_users=2, blocks=6)


def test_a_rollout_adds_up_to_the_plain_run(tmp_path):
    flows = {
        "_video $x$": Flow(users=2, traffic="xr", rate_mbps=4, deadline_ms=10),
        "commands": Flow(users=2, mini_slots=True, packets_per_ms=1, deadline_ms=2),
    }
    phy = radio.Nr(bandwidth_mhz=5, ideal=True, urllc_margin_db=-3, embb_block_error=0.3)
    scenario, config = Scenario(flows=flows, phy=phy), SliceConfig(embb_blocks=0, urllc_blocks=0)
    how = {"urllc": schedulers.earliest_deadline}
    data = jaxran.rollout(KEY, scenario, [*QUANTITIES, "grid"], cells=2, config=config, **how)
    metrics = jaxran.simulate_cells(KEY, scenario, config, 2, 100, warm_up=True, **how)
    for name, flow in metrics.flows.items():
        own = data.isel(user=data["flow"].values == name)
        for field in ("arrived", "delivered", "lost", "lost_by_cause"):
            assert np.array_equal(own[field].sum("slot"), getattr(flow, field))
        assert np.array_equal(own["waiting"][:, -1], flow.waiting)
        np.testing.assert_allclose(
            own["RRU.PrbUsedDl"].mean("slot"), 11 * flow.prb_share, rtol=1e-4
        )
        delay_ms = (own["DRB.RlcSduDelayDl"] * own["delivered"]).sum("slot") / 10
        np.testing.assert_allclose(delay_ms, flow.mean_latency_ms * flow.delivered, rtol=1e-4)
    np.testing.assert_allclose(
        own["DRB.UEThpDl"].mean("slot"), flow.delivered_bits / 100, rtol=1e-4
    )
    assert not data["DRB.UEThpUl"].any() and data["RRU.PrbTotDl"].max() <= 100.01
    assert (
        set(np.unique(data["embb_owner"])) <= {-1, 0, 1} < {*np.unique(data["urllc_owner"]), 0, 1}
    )
    for lane in ("embb", "urllc"):
        again = data[f"{lane}_retransmission"].values
        assert again.any() and np.all(data[f"{lane}_owner"].values[again] >= 0)
    is_hit = data["embb_punctured"].any(("tti", "embb_prb"))
    assert is_hit.any() and np.all(
        (data["urllc_owner"] >= 0).any(("mini_slot", "urllc_prb")) >= is_hit
    )
    jaxran.plot_timeline(data, tmp_path / "timeline.png", cell=1, first=5)
    assert (tmp_path / "timeline.png").stat().st_size > 10_000
    data.to_netcdf(tmp_path / "data.nc", engine="h5netcdf")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quantities": ["DRB.UEThpDL"]}, "DRB.UEThpDl"),
        ({"cells": 10**6, "slots": 10**6}, "cells x slots"),
    ],
)
def test_a_bad_rollout_is_refused(arguments, message):
    with pytest.raises(jaxran.InputError, match=message):
        jaxran.rollout(KEY, PAPER, **arguments)


def test_compare_gives_students_paired_interval(tmp_path):
    rivals = {
        "fair": "round_robin",
        "$greedy": schedulers.max_rate,
        "twin": {"embb": "round_robin"},
    }
    env = jaxran.SchedulingEnv(PAPER, slots=20)
    result = jaxran.compare(KEY, env, rivals, cells=8)
    fair, greedy = (
        jaxran.simulate_cells(KEY, PAPER, SliceConfig(), 8, 20, embb=x).embb_throughput_mbps
        for x in (schedulers.round_robin, schedulers.max_rate)
    )
    wanted = stats.ttest_rel(greedy, fair).confidence_interval()
    row = result.table.loc["flows.embb.throughput_mbps", "$greedy"]
    np.testing.assert_allclose(row, [greedy.mean(), np.mean(greedy - fair), *wanted], rtol=1e-4)
    np.testing.assert_allclose(result.table.loc["reward", "$greedy"], row / 1000, rtol=1e-4)
    assert not result.table.xs("twin", level="policy")["difference"].any()
    result.plot(tmp_path / "paired.png")
    assert "$greedy" in str(result) and (tmp_path / "paired.png").exists()


def test_compare_plays_actions_and_functions_of_a_controller():
    configs = [SliceConfig(embb_power_share=share) for share in (0.01, 0.9)]
    env = jaxran.SlicingEnv(PAPER, configs=configs, slots=5, intervals=2)
    rivals = {"weak": 0, "strong": 1, "rule": lambda key, seen: (seen[0] >= 0) * 1}
    table = jaxran.compare(KEY, env, rivals, cells=8, baseline="strong").table
    assert table.loc["embb_throughput_mbps", "weak"]["high"] < 0
    assert not table.xs("rule", level="policy")["difference"].any()
    with pytest.raises(jaxran.InputError, match="action"):
        jaxran.compare(KEY, env, {"a": 0, "b": 2}, cells=8)


class Settling(radio.Shannon):
    def settling_slots(self):
        return 130


def test_every_way_to_play_counts_from_the_end_of_the_same_warm_up():
    """The one packet comes in slot 150, so it is the run's if the warm-up takes 130 slots."""
    once = Flow(users=1, traffic=radio.Periodic(offset_ms=150), packets_per_ms=1e-3, deadline_ms=5)
    scenario, how = Scenario(flows={"once": once}, phy=Settling(), blocks=1), {"embb": "max_rate"}
    arrived = jaxran.rollout(KEY, scenario, "arrived", **how)["arrived"]
    assert np.flatnonzero(arrived).tolist() == [20]
    env = jaxran.SchedulingEnv(scenario, slots=100, reward=lambda x: x["once"].arrived.sum(), **how)
    curve = jaxran.evolution_trainer(env, jaxran.Evolution(steps=1, pairs=1, width=1)).run(KEY)[1]
    assert curve["reward"] == pytest.approx([0.01])
