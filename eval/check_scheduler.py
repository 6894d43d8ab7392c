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
from jaxran.cell.batch import Batch, cell_keys
from jaxran.comparison import measures
from jaxran.ops.cells import cells_last, for_all_cells, widened, width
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
        place = {"layout": network.MacroSites(), "interference": neighbours, "power_w": mhz}
    fading = radio.Tdl(speed_kmh=int(random.choice([3, 10, 30])))
    antennas = int(random.choice([2, 4]))
    return jaxran.Scenario(flows=flows, phy=phy, fading=fading, antennas=antennas, **place)


@cells_last
def one_of(number: Any, learned: Any, key: Any, problem: Any) -> Any:
    """The built-in scheduler of that number, or after those the learned one: one compilation."""

    def branch(scheduler: Any) -> Any:
        return lambda: widened(for_all_cells(scheduler)(key, problem), width(key))

    built_in = (catalog.find("embb", name) for name in BUILT_IN)
    return jax.lax.switch(number[0], [*map(branch, [*built_in, learned])])


def played(
    keys: Any, scenario: jaxran.Scenario, learned: Any, slots: int, rival: tuple[str, Any]
) -> np.ndarray:
    """[2, cells] the share of users satisfied and the Mbit/s, under a scheduler and priorities."""
    names = [f"flows.{k}.priority" for k, flow in scenario.flows.items() if not flow.mini_slots]
    scenario = scenario.replace(**dict(zip(names, rival[1] or itertools.repeat(90), strict=False)))
    embb = jax.tree_util.Partial(one_of, (*BUILT_IN, "learned").index(rival[0]), learned)
    batch = Batch(keys, scenario, CONFIG, embb, jaxran.schedulers.earliest_deadline, per_device=64)
    found = measures(batch.simulate(slots, warm_up=True), scenario)
    return np.stack([found[name].values for name in ("users_satisfied", "throughput_mbps")])


def rivals(random: np.random.Generator, scenario: jaxran.Scenario, trials: int) -> list[Any]:
    """Each built-in scheduler, and `mlwdf` under so many priorities."""
    flows = sum(not flow.mini_slots for flow in scenario.flows.values())
    others = random.permutation([*itertools.product(PRIORITIES, repeat=flows)])[:trials]
    return [(name, []) for name in BUILT_IN] + [("mlwdf", each) for each in others.tolist()]


def main(
    weights: Path | None = None,
    seed: int = SEED,
    scenarios: int = 5,
    cells: int = 256,
    slots: int = 1000,
    tuning_cells: int = 64,
    trials: int = 12,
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
        tuning = cell_keys(jax.random.key(random.integers(2**31)), 0, tuning_cells)
        each = rivals(random, scenario, trials)
        scores = [played(tuning, scenario, learned, slots, rival)[0].mean() for rival in each]
        name, priorities = best = each[np.argmax(scores)]
        keys = cell_keys(jax.random.key(random.integers(2**31)), 0, cells)
        rival, own = (played(keys, scenario, learned, slots, x) for x in (best, ("learned", [])))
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
