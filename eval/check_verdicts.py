"""Check `reliability` on scenarios that nobody picked, against long counts of the same drops.

python eval/check_verdicts.py

The long count shares no code with the study's. It draws every failure, plays each trace from end to
end, and keeps the traffic's clock from `init`.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro

import jaxran
from jaxran import radio
from jaxran.cell.batch import cell_keys
from jaxran.run.chunks import as_key, key_words, on_devices
from jaxran.run.intervals import Interval, rare_mean_interval
from jaxran.schedulers import earliest_deadline, serve_first

CELLS, USERS, LANES = 2, 3, 32  # a batch runs each cell on this many lanes
WARM_UP, SLOTS = 100, 1000  # of a lane; a trace lasts `SLOTS`
LEAST, MOST = 1e-5, 1e-2
CONFIG = jaxran.SliceConfig(embb_blocks=0, shared_blocks=0, embb_power_share=0)
Random = np.random.Generator


def spread(random: Random, low: float, high: float) -> float:
    """Uniform on a log scale."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def ring(random: Random, near_m: float, far_m: float) -> dict[str, Any]:
    """Users with some shadowing, up to a random radius."""
    radius_m = spread(random, near_m, far_m)
    return {"radius_m": radius_m, "min_distance_m": radius_m / 2, "shadowing_db": 3.0}


def trace(random: Random, low_db: float, high_db: float) -> radio.Trace:
    """Ten rows of random lengths, one of them a dip."""
    ends = np.sort(random.choice(np.arange(1, SLOTS), 9, replace=False))
    snr_db = random.uniform(low_db, high_db) + random.normal(0, 2, 10)
    snr_db[random.integers(10)] -= random.uniform(0, 12)
    return radio.Trace(snr_db=snr_db, row_ms=np.diff(ends, prepend=0, append=SLOTS))


def slow_fades(random: Random) -> dict[str, Any]:
    """Periodic packets that wait out fades, under the papers' link."""
    fading = radio.GaussMarkov(speed_kmh=spread(random, 0.3, 30))
    traffic = radio.Periodic(jitter_ms=random.uniform(0, 0.3))
    load = {"urllc_packets_per_ms": float(random.integers(1, 5)), "deadline_ms": 1, "blocks": 4}
    return ring(random, 200, 600) | load | {"fading": fading, "traffic": traffic}


def bursts_on_a_trace(random: Random) -> dict[str, Any]:
    """Bursts of any length on a measured channel."""
    traffic = radio.Bursts(on_share=spread(random, 0.05, 0.5), burst_ms=spread(random, 0.5, 50))
    load = {"urllc_packets_per_ms": spread(random, 0.2, 1.5), "deadline_ms": 0.5, "blocks": 6}
    return load | {"traffic": traffic, "channel": trace(random, 8, 25)}


def multipath(random: Random) -> dict[str, Any]:
    """Fades that no tilt reaches, and no queue."""
    rays = {"speed_kmh": spread(random, 1, 60), "delay_spread_ns": spread(random, 30, 1000)}
    load = {"urllc_packets_per_ms": spread(random, 0.2, 1), "blocks": 8}
    return ring(random, 80, 300) | load | {"fading": radio.Multipath(**rays)}


def stale_reports(random: Random) -> dict[str, Any]:
    """NR under FDD, with Poisson packets and any margin."""
    phy = radio.Nr(bandwidth_mhz=10, ideal=True, urllc_margin_db=random.uniform(-2, 5))
    fading = radio.GaussMarkov(speed_kmh=spread(random, 3, 120))
    load = {"urllc_packets_per_ms": spread(random, 0.5, 3)}
    return ring(random, 100, 300) | load | {"phy": phy, "fading": fading}


def tdd(random: Random) -> dict[str, Any]:
    """NR under TDD, with periodic packets on a measured channel."""
    phy = radio.Nr(
        bandwidth_mhz=10, ideal=True, tdd_pattern="DDDSU", urllc_margin_db=random.uniform(-2, 5)
    )
    models = {"fading": radio.GaussMarkov(speed_kmh=spread(random, 1, 60)), "phy": phy}
    load = {"urllc_packets_per_ms": float(random.choice([0.4, 0.5, 1, 2])), "deadline_ms": 1.25}
    return models | load | {"traffic": radio.Periodic(), "channel": trace(random, 10, 25)}


def delay_line(random: Random) -> dict[str, Any]:
    """NR with its own fading, which is alike over much of the band."""
    taps = {"speed_kmh": spread(random, 0.5, 60), "delay_spread_ns": spread(random, 30, 300)}
    return stale_reports(random) | {"fading": radio.Tdl(**taps)}


KINDS: dict[Callable[[Random], dict[str, Any]], Any] = {
    slow_fades: serve_first,
    bursts_on_a_trace: earliest_deadline,
    multipath: serve_first,
    stale_reports: earliest_deadline,
    tdd: earliest_deadline,
    delay_line: earliest_deadline,
}


def lanes(urllc: Any) -> Callable[[Any, Any], Any]:
    """What gives each lane's packets lost and arrived, by user."""

    def lane(words: tuple[Any, Any], scenario: jaxran.Scenario) -> Any:
        drop = jaxran.init(as_key(words[0]), scenario)
        state = jaxran.redraw(drop, as_key(words[1]), scenario)
        if isinstance(scenario.traffic, radio.Periodic):
            old, new = drop.dynamics.lanes["urllc"], state.dynamics.lanes["urllc"]
            new = new._replace(traffic=(old.traffic[0]._replace(key=new.traffic[0].key),))
            state = state._replace(dynamics=state.dynamics._replace(lanes={"urllc": new}))

        def stretch(state: Any, slots: Any) -> tuple[Any, None]:
            return jaxran.advance(state.clear_metrics(), scenario, CONFIG, slots, urllc=urllc), None

        metrics = jax.lax.scan(stretch, state, jnp.array([WARM_UP, SLOTS]))[0].metrics()
        return metrics.urllc_user_lost, metrics.urllc_user_arrived

    return on_devices(lane)


def long_count(play: Any, key: Any, scenario: Any, batches: int) -> np.ndarray | None:
    """[lost or arrived, lanes, cells, users], or None if the first batch is out of range."""
    drops, counts = np.tile(key_words(cell_keys(key, 0, CELLS)), (LANES, 1)), []
    for batch in range(batches):
        runs = key_words(cell_keys(key, CELLS + batch * len(drops), len(drops)))
        counts.append(np.reshape(play((drops, runs), scenario), (2, LANES, CELLS, USERS)))
        if not batch and not 0 < counts[0][0].sum() < 2 * MOST * counts[0][1].sum():
            return None
    return np.concatenate(counts, axis=1)


def loss_of(lost: np.ndarray, arrived: np.ndarray, scenario: Any) -> Interval:
    """From [lanes] counts."""
    loss = rare_mean_interval(lost / arrived.mean(), 1 / arrived.mean())
    return Interval(*(x + scenario.undrawn_error() * (1 - x) for x in loss))


def check(key: Any, scenario: Any, urllc: Any, counts: np.ndarray) -> tuple[str, list[bool]]:
    """A row of the table, and whether it overlaps, holds 20 events, is tight and passes wrongly."""
    lost, arrived = counts.sum(axis=(2, 3))
    counted, budget = loss_of(lost, arrived, scenario), len(lost) * CELLS * (WARM_UP + SLOTS) / 10
    by_user = counts.reshape(2, len(lost), -1).transpose(2, 0, 1)
    lows = np.reshape([loss_of(*user, scenario).low for user in by_user], (CELLS, USERS))
    # The default target, and the highest that the count shows some user to miss
    usual, hardest = (
        jaxran.estimate_losses(key, scenario, CONFIG, CELLS, target, budget, urllc=urllc)
        for target in (1e-5, max(0.99 * lows.max(), 1e-5))
    )
    passes_wrongly = any((each.meets & (lows > each.target)).any() for each in (usual, hardest))
    mean, low, high, _ = usual.mean
    events = np.count_nonzero(counts[0].sum(axis=2)) / 10  # at the least
    overlaps = low <= counted.high and counted.low <= high
    row = "{:.1e} ({:.1e} to {:.1e})".format(*counted)
    row += f" | {events:.0f} | {mean:.1e} ({low:.1e} to {high:.1e}) | {usual.mean_method}"
    is_tight = events >= 20 and high <= 5 * counted.mean
    return row, [overlaps, events >= 20, is_tight, passes_wrongly]


def main(seed: int = 0, each: int = 4, batches: int = 16) -> None:
    """Check `reliability`, on a tenth of the slots, against long counts.

    Args:
        seed: Of the scenarios and their drops.
        each: Scenarios of each of the six kinds, with a counted loss from 1e-5 to 1e-2.
        batches: Of each long count, with 70,400 slots in each.
    """
    jaxran.use_every_core()
    flags = []
    print("| Kind | Counted | Events in a tenth | `reliability` | Method |\n|---|---|---|---|---|")
    for number, (kind, urllc) in enumerate(KINDS.items()):
        random, play, wanted = (
            np.random.default_rng([seed, number]),
            lanes(urllc),
            len(flags) + each,
        )
        for draw in itertools.count():
            scenario = jaxran.Scenario(embb_users=0, urllc_users=USERS, **kind(random))
            key = jax.random.fold_in(jax.random.key(seed), draw)
            counts = long_count(play, key, scenario, batches)
            if counts is not None and LEAST <= counts[0].sum() / counts[1].sum() <= MOST:
                row, found = check(key, scenario, urllc, counts)
                flags.append(found)
                print(f"| {kind.__name__.replace('_', ' ').capitalize()} | {row} |", flush=True)
            if len(flags) == wanted:
                break
    overlap, rich, tight, wrong = np.sum(flags, axis=0)
    print(f"\nThe intervals overlap in {overlap} of {len(flags)}.")
    print(f"Of {rich} with 20 events in a tenth, {tight} have a limit within 5 times the count.")
    print(f"In {wrong}, a user passes whom the count fails.")


if __name__ == "__main__":
    tyro.cli(main)
