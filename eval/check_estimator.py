"""Check the estimator alone on scenarios that nobody picked, against counts of 30 separate events.

python eval/check_estimator.py --counts counts.json

Each scenario is drawn at random. Its power (or its bursts' load, or its station's noise) is set so
that it counts a loss from 1e-6 to 1e-4, or near 1e-7. Short estimates with other seeds only say
where to start. A scenario that no power brings into range is drawn again.
"""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from check_verdicts import (
    CONFIG,
    Random,
    delay_line,
    ring,
    slow_fades,
    spread,
    stale_reports,
)

import jaxran
from jaxran import Flow, network, radio
from jaxran.cell.batch import Batch, cell_keys
from jaxran.ops import draws
from jaxran.rare.evidence import Estimates, Evidence
from jaxran.rare.runner import Runner
from jaxran.rare.study import Study
from jaxran.rare.sums import added
from jaxran.schedulers import UrllcAllocation, earliest_deadline, serve_first

DROPS, USERS, EVENTS = 2, 3, 30
MOST_ESTIMATED, TUNING, TUNING_STEPS = 2e6, 3e4, 6  # slots, and halvings of the range


def at_random(key: Any, problem: Any) -> UrllcAllocation:
    """Users take PRBs from a random one on, whatever their fades, and skip those that cost much."""
    prbs = jnp.arange(len(problem.usable))
    place = (prbs + jnp.int32(draws.uniform(key, 1, 1)[0, 0] * len(prbs))) % len(prbs)
    turn = jnp.sum(place[:, None] >= jnp.cumsum(problem.prbs_needed), axis=1)
    is_cheap = problem.power_w[turn, prbs] <= problem.budget_w / len(prbs)
    return UrllcAllocation(jnp.where((turn < len(problem.prbs_needed)) & is_cheap, turn, -1))


def bursts(random: Random) -> dict[str, Any]:
    """Bursts of any length, which overflow a queue."""
    traffic = radio.Bursts(on_share=spread(random, 0.05, 0.5), burst_ms=spread(random, 0.5, 50))
    load = {"urllc_packets_per_ms": 0.5, "deadline_ms": 0.5, "blocks": 6, "traffic": traffic}
    return ring(random, 70, 100) | load


def multipath(random: Random) -> dict[str, Any]:
    """Fades that the first state decides for ever."""
    rays = {"speed_kmh": spread(random, 1, 60), "delay_spread_ns": spread(random, 30, 1000)}
    load = {"urllc_packets_per_ms": 2, "deadline_ms": 0.5, "blocks": 4, "traffic": radio.Periodic()}
    return ring(random, 80, 300) | load | {"fading": radio.Multipath(**rays)}


def random_scheduler(random: Random) -> dict[str, Any]:
    """A scheduler with draws of its own, under Rayleigh fading."""
    load = {"urllc_packets_per_ms": spread(random, 2, 5), "deadline_ms": 0.5, "blocks": 6}
    return ring(random, 100, 300) | load | {"traffic": radio.Periodic(), "antennas": 2}


def real_link(random: Random) -> dict[str, Any]:
    """NR with control that can fail, under TDD."""
    phy = radio.Nr(bandwidth_mhz=10, tdd_pattern="DDDSU", urllc_margin_db=random.uniform(0, 5))
    taps = {"speed_kmh": spread(random, 3, 60), "delay_spread_ns": spread(random, 100, 500)}
    load = {"urllc_packets_per_ms": spread(random, 0.5, 1), "deadline_ms": 2, "antennas": 2}
    models = {"phy": phy, "fading": radio.Tdl(**taps), "traffic": radio.Periodic()}
    return ring(random, 100, 200) | load | models


def blockage(random: Random) -> dict[str, Any]:
    """The same link, which something blocks now and then."""
    depth_db, rate_hz = random.uniform(5, 20), spread(random, 0.05, 2)
    model = radio.Blockage(depth_db=depth_db, rate_hz=rate_hz, duration_ms=spread(random, 3, 30))
    return real_link(random) | {"blockage": model}


def uplink(random: Random) -> dict[str, Any]:
    """Periodic packets on configured grants."""
    fields = real_link(random)
    own = {"packets_per_ms": fields.pop("urllc_packets_per_ms"), "traffic": fields.pop("traffic")}
    own |= {"deadline_ms": fields.pop("deadline_ms"), "direction": "up", "grant": "configured"}
    flows = {"status": Flow(users=USERS, mini_slots=True, whole_packets=True, **own)}
    return fields | {"flows": flows, "phy": fields["phy"].replace(tdd_pattern=None)}


def coupled(random: Random) -> dict[str, Any]:
    """Two cells of a hall, whose Poisson packets interfere."""
    hall = network.FactoryDH(columns=2, rows=1, length_m=random.uniform(60, 120), width_m=40)
    phy = radio.Nr(bandwidth_mhz=10, urllc_margin_db=random.uniform(4, 8))
    load = {"urllc_packets_per_ms": spread(random, 0.2, 0.5), "deadline_ms": 3, "antennas": 4}
    fading = radio.Tdl(speed_kmh=spread(random, 15, 60))
    return load | {"layout": hall, "phy": phy, "fading": fading, "power_w": 1e-4}


SCHEDULERS: dict[Callable[[Random], dict[str, Any]], Any] = {
    slow_fades: serve_first,
    bursts: earliest_deadline,
    multipath: serve_first,
    **dict.fromkeys((stale_reports, delay_line), earliest_deadline),
    random_scheduler: at_random,
    **dict.fromkeys((real_link, blockage, uplink, coupled), earliest_deadline),
}
NEAR_1E_7 = (slow_fades, stale_reports, delay_line)  # which are the cheapest to count


def weakened(fields: dict[str, Any], by_db: float) -> jaxran.Scenario:
    """The scenario with SINRs lower by so much, or with larger bursts."""
    users = {} if "flows" in fields else {"embb_users": 0, "urllc_users": USERS}
    is_nr = "phy" in fields
    scenario = jaxran.Scenario(**users, **fields, **{} if is_nr else {"block_error": 1e-15})
    if isinstance(scenario.traffic, radio.Bursts):
        return scenario.replace(urllc_packets_per_ms=min(0.3 * 10 ** (by_db / 20), 10))
    if "flows" in fields:
        return scenario.replace(
            **{"uplink.station_noise_figure_db": 30 + by_db, "uplink.p0_dbm": -60}
        )
    return scenario.replace(power_w=scenario.power_w * 10 ** (-by_db / 10))


def study(key: Any, scenario: jaxran.Scenario, urllc: Any, seed: int = 0) -> Study:
    """Of the drops of that key. The seed changes nothing but the estimator's draws."""
    runner = Runner(Batch(cell_keys(key, 0, DROPS), scenario, CONFIG, urllc=urllc))
    made = Study(runner, 1e-2, 2e9)
    for estimator in made.estimators.values():
        estimator.random = np.random.default_rng([seed, *np.asarray(jax.random.key_data(key))])
    return made


def estimated(made: Study, slots: float) -> Estimates:
    """The estimator's own interval, with no count before it."""
    (estimator,) = made.estimators.values()
    estimator.run(slots, slots, lambda: np.zeros(estimator.count.loads.shape, bool))
    return estimator.mean


def tuned(key: Any, fields: dict[str, Any], urllc: Any, wanted: float) -> float | None:
    """The weakening that seems to give that loss, or None if none from -30 to 30 dB does."""
    low, high, tried = -30.0, 30.0, {}
    for step in range(TUNING_STEPS):
        middle = (low + high) / 2
        loss = estimated(study(key, weakened(fields, middle), urllc, 1000 + step), TUNING).mean
        tried[middle] = np.log10(max(loss, 1e-30) / wanted)
        low, high = (low, middle) if loss > wanted else (middle, high)
    if low not in tried or high not in tried:
        return None
    return float(np.interp(0, [max(tried[low], -2), min(tried[high], 2)], [low, high]))


def counted(made: Study, most: float, least: float) -> dict[str, float]:
    """Plain runs until `EVENTS` have a loss, `most` slots are spent or it is under `least`."""
    runner, slots, total, runs, more = made.runner, made.counter.played.slots, None, 0, 16
    while True:
        each = np.ones(DROPS, int)
        (new,) = runner.count(runs * each, more * each, slots).values()
        total, runs = new.late if total is None else added(total, new.late), runs + more
        events = total.hits[:, -1].sum()
        loss = Evidence.of(total, runs, unseen=3).pooled().estimates().at(-1)
        if events >= EVENTS or runner.slots_run >= most or loss.high < least:
            ends = dict(zip(("mean", "low", "high"), map(float, loss), strict=False))
            return ends | {"events": float(events), "slots": runner.slots_run}
        more = max(int(runs * min(EVENTS / max(events, 1) - 1, 1) / 2), 4)


def set_and_counted(
    key: Any, fields: dict[str, Any], urllc: Any, wanted: float, most: float
) -> dict[str, float] | None:
    """A count in the range of the loss that is wanted, with the weakening that gave it."""
    low, high = (1e-6, 1e-4) if wanted > 1e-6 else (wanted / 3, 3 * wanted)
    by_db, last = tuned(key, fields, urllc, wanted) or 0.0, None
    for _ in range(TUNING_STEPS):
        count = counted(study(key, weakened(fields, by_db), urllc), most, low) | {"by_db": by_db}
        if low <= count["mean"] <= high:
            return count
        decades, slope = np.log10(max(count["mean"], low / 3) / wanted), 0.5  # decades a dB
        if last is not None:
            slope = max((decades - last[1]) / (by_db - last[0]), 0.15)
        last, by_db = (by_db, decades), float(np.clip(by_db - decades / slope, -30, 40))
        if by_db == last[0]:
            break
    return None


def main(
    seed: int = 0,
    each: int = 3,
    counts: Path | None = None,
    only: tuple[str, ...] = (),
    repeats: int = 1,
    most: float = 1.5e8,
) -> None:
    """Print a row for each scenario, and the totals.

    Args:
        seed: Of the scenarios and their drops.
        each: Scenarios of each of the ten kinds.
        counts: A file that keeps the counts, so that a second run only estimates.
        only: Some of the kinds.
        repeats: Estimates of each scenario.
        most: Slots of a count.
    """
    jaxran.use_every_core()
    kept, flags = json.loads(counts.read_text()) if counts and counts.exists() else {}, []
    print("| Kind | Counted | Events | Slots | Estimated | Slots |\n|---|---|---|---|---|---|")
    for number, (kind, urllc) in enumerate(SCHEDULERS.items()):
        done = each * (bool(only) and kind.__name__ not in only)
        for draw in itertools.takewhile(lambda _: done < each, itertools.count()):  # noqa: B023
            random, name = np.random.default_rng([seed, number, draw]), f"{seed} {number} {draw}"
            fields, key = kind(random), jax.random.key(random.integers(2**31))
            wanted = 1e-7 if kind in NEAR_1E_7 and not done else spread(random, 2e-6, 1e-4)
            if name not in kept:
                kept[name] = set_and_counted(key, fields, urllc, wanted, most)
                if counts:
                    counts.write_text(json.dumps(kept))
            if (count := kept[name]) is None:
                continue
            done += 1
            for repeat in range(repeats):
                made = study(key, weakened(fields, count["by_db"]), urllc, repeat)
                mean, low, high, _ = estimated(made, min(MOST_ESTIMATED, count["slots"] / 10))
                overlaps = low <= count["high"] and count["low"] <= high
                is_near = count["mean"] / 2 <= mean <= 2 * count["mean"]
                flags.append([overlaps, is_near, high < count["mean"] / 2])
                print(
                    f"| {kind.__name__.replace('_', ' ').capitalize()} |",
                    "{mean:.1e} ({low:.1e} to {high:.1e}) | {events:.0f} | {slots:,} |".format(
                        **count
                    ),
                    f"{mean:.1e} ({low:.1e} to {high:.1e}) | {made.runner.slots_run:,} |",
                    flush=True,
                )
    overlap, near, under = np.sum(flags, axis=0)
    print(
        f"\nOf {len(flags)} estimates, {overlap} overlap the count and {near} are within 2 times."
    )
    print(f"{under} have an upper limit under half of the count.")


if __name__ == "__main__":
    tyro.cli(main)
