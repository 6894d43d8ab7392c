"""The learned scheduler against the best built-in one, on NR scenarios that nobody picked.

python eval/check_scheduler.py      # prints the table of docs/benchmarks.md

Every built-in scheduler plays each scenario, and `mlwdf` also does under random priorities of the
flows. The best of them all then meets the learned one on other cells.
"""

import itertools
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import jaxran
from jaxran import Flow, network, radio
from jaxran.cell import flow_summary
from jaxran.cell.batch import Batch, cell_keys
from jaxran.run.intervals import mean_interval
from jaxran.schedulers import catalog

SEED = 20270102  # fixed before any training
BUILT_IN = (
    *("mlwdf", "nr_fair", "nr_guarantee", "guarantee"),
    *("proportional_fair", "round_robin", "max_rate"),
)
CONFIG = jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0)
PRIORITIES = (1, 4, 16, 64, 127)


def drawn(random: np.random.Generator) -> jaxran.Scenario:
    """Two to four kinds of flow by slot, which ask for 1 to 3 bit/s/Hz, and maybe commands."""
    mhz, pattern = int(random.choice([10, 20, 40, 100])), random.choice(["D", "DDDSU"])
    phy = radio.Nr(bandwidth_mhz=mhz, tdd_pattern=None if pattern == "D" else str(pattern))
    kinds = random.permutation(["video", "voice", "files", "phones"])[: random.integers(2, 5)]
    total_mbps = random.uniform(1, 3) * mhz * phy.sending_share(False)
    flows = {}
    for kind, share in zip(kinds, random.dirichlet([4] * len(kinds)), strict=True):
        users = int(random.integers(2, 8))
        mbps = round(total_mbps * share / users, 2)
        needs: dict[str, dict[str, Any]] = {
            "video": {"traffic": "xr", "deadline_ms": int(random.integers(10, 31))},
            "voice": {"packet_bytes": 500, "deadline_ms": int(random.integers(5, 41))},
            "files": {"packet_bytes": 6000, "buffer_bytes": 4000 * mbps + 30_000},
        }
        load = {"min_rate_mbps": mbps} if kind == "phones" else {"rate_mbps": mbps} | needs[kind]
        flows[str(kind)] = Flow(users=users, **load)
    if random.random() < 0.4:
        cycle = {"traffic": "periodic", "packets_per_ms": 0.25, "deadline_ms": 4}
        flows["commands"] = Flow(users=3, mini_slots=True, loss_target=1e-2, **cycle)
    place: dict[str, Any] = {"radius_m": round(random.uniform(150, 450)), "shadowing_db": 6}
    if random.random() < 0.4:
        neighbours = radio.Loaded(load=round(random.uniform(0.2, 0.8), 1))
        place = {"layout": network.UrbanMacro(), "interference": neighbours, "power_w": mhz}
    fading = radio.Tdl(speed_kmh=int(random.choice([3, 10, 30])))
    antennas = int(random.choice([2, 4]))
    return jaxran.Scenario(flows=flows, phy=phy, fading=fading, antennas=antennas, **place)


def played(keys: Any, scenario: jaxran.Scenario, embb: Any, slots: int, **options: Any) -> Any:
    """[2, cells] the share of users satisfied, and the Mbit/s."""
    urllc = jaxran.schedulers.earliest_deadline
    metrics = Batch(keys, scenario, CONFIG, embb, urllc, **options).simulate(slots, warm_up=True)
    values = flow_summary.per_cell(metrics, scenario)
    satisfied, present, mbps = (
        sum(values[flow_summary.full_name(name, metric)] for name in scenario.flows)
        for metric in ("satisfied", "present", "throughput_mbps")
    )
    return np.stack([satisfied / present, mbps])


def best_built_in(
    random: np.random.Generator, scenario: jaxran.Scenario, cells: int, slots: int, trials: int
) -> tuple[str, dict[str, Any]]:
    """Its name, and the priorities under which it did best."""
    keys = cell_keys(jax.random.key(random.integers(2**31)), 0, cells)
    names = [f"flows.{k}.priority" for k, flow in scenario.flows.items() if not flow.mini_slots]
    others = random.permutation([*itertools.product(PRIORITIES, repeat=len(names))])[:trials]
    rivals = [(name, {}) for name in BUILT_IN]
    rivals += [("mlwdf", dict(zip(names, map(float, each), strict=True))) for each in others]
    scores = [
        played(keys, scenario.replace(**changes), catalog.find("embb", name), slots)[0].mean()
        for name, changes in rivals
    ]
    return rivals[np.argmax(scores)]


def main(
    weights: Path | None = None,
    seed: int = SEED,
    scenarios: int = 5,
    cells: int = 256,
    slots: int = 2000,
    tuning_cells: int = 64,
    trials: int = 16,
) -> None:
    """Print a row for each scenario.

    Args:
        weights: From `jaxran train scheduler`; by default the shipped ones.
        seed: Of the scenarios and their cells.
        scenarios: How many.
        cells: On which the two are compared.
        slots: Of each run.
        tuning_cells: On which the best built-in scheduler is chosen.
        trials: Of priorities for `mlwdf`.
    """
    jaxran.use_every_core()
    learned = jaxran.schedulers.learned(weights)
    print("| Cell | Users | Best built-in | Satisfied | Learned | Difference | Throughput |")
    print("|---|---|---|---|---|---|---|")
    for number in range(scenarios):
        scenario = drawn(random := np.random.default_rng([seed, number]))
        name, priorities = best_built_in(random, scenario, tuning_cells, slots, trials)
        keys = cell_keys(jax.random.key(random.integers(2**31)), 0, cells)
        rival = played(keys, scenario.replace(**priorities), catalog.find("embb", name), slots)
        own = played(keys, scenario, learned, slots)
        gain, phy = mean_interval(100 * (own[0] - rival[0])), scenario.phy
        place = "urban" if scenario.layout else f"{scenario.radius_m:.0f} m"
        row = (
            f"{phy.bandwidth_mhz} MHz, {phy.tdd_pattern or 'FDD'}, {place}",
            ", ".join(f"{flow.users} {kind}" for kind, flow in scenario.flows.items()),
            f"`{name}`{', priorities' * bool(priorities)}",
            *(f"{100 * each[0].mean():.1f} %" for each in (rival, own)),
            f"{gain.mean:+.1f} ± {gain.high - gain.mean:.1f}",
            f"{100 * (own[1].sum() / rival[1].sum() - 1):+.0f} %",
        )
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
