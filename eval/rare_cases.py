"""Cells whose loss is known exactly, each limited by another cause.

The exact values use NumPy and SciPy alone, apart from NR's block sizes and its curve of errors.
"""

import itertools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import integrate, special, stats

import jaxran
from jaxran import radio
from jaxran.schedulers import earliest_deadline, serve_first


class Case(NamedTuple):
    """A cell, its URLLC scheduler and its mean loss."""

    scenario: jaxran.Scenario
    config: jaxran.SliceConfig
    urllc: Any
    exact: float  # its unavailability, if it has a survival time


def flat(key: Any, state: Any, link: radio.Link) -> tuple[Any, Any]:
    """No fading."""
    return state, jnp.ones((link.users, len(link.prb_center_mhz)))


flat.memory_ms = 0  # type: ignore[attr-defined]


def cell(snr_db: float, blocks: int, **fields: Any) -> tuple[jaxran.Scenario, jaxran.SliceConfig]:
    """URLLC alone on `blocks` blocks, where 1 W on one PRB gives every user that mean SNR."""
    ring = {"radius_m": 1000, "min_distance_m": 1000, "shadowing_db": 0, "embb_users": 0}
    link = {"pathloss_db_at_1km": 140 - snr_db, "block_error": 1e-15, "blocks": blocks}
    config = jaxran.SliceConfig(embb_blocks=0, shared_blocks=0, embb_power_share=0)
    return jaxran.Scenario.paper(**ring, **link, **fields), config


# At this threshold a PRB of 720 kHz carries one such packet, and n PRBs up to 12 carry n.
ONE_PER_PRB = {"snr_threshold_db": 50, "packet_bytes": 185}


def bursts(load: float = 0.135, users: int = 4, prbs: int = 8, on_share: float = 0.1) -> Case:
    """On-off sources with no queue: what passes the PRBs in a mini-slot is lost."""
    models = {"traffic": radio.Bursts(on_share=on_share), "fading": flat}
    made = cell(80, prbs, urllc_users=users, urllc_packets_per_ms=load, **models, **ONE_PER_PRB)
    on, packets = np.arange(1, users + 1), np.arange(prbs, 200)[:, None]
    chances = stats.binom.pmf(on, users, on_share) * stats.poisson.pmf(
        packets, on * load / on_share / 7
    )
    return Case(*made, earliest_deadline, np.sum(chances * (packets - prbs)) / (users * load / 7))


def queue(load: float = 2.93, users: int = 2, prbs: int = 2, ages: int = 7) -> Case:
    """Poisson packets that wait for up to `ages` mini-slots, by the chain of those waiting."""
    fields = {"urllc_users": users, "urllc_packets_per_ms": load, "deadline_ms": ages / 7}
    made = cell(80, prbs, fading=flat, **fields, **ONE_PER_PRB)
    room, arrived = prbs * ages, np.arange(200)
    pmf, waiting = stats.poisson.pmf(arrived, users * load / 7), np.arange(room - prbs + 1)
    present = waiting[:, None] + arrived
    moves = np.zeros((len(waiting), len(waiting)))
    np.add.at(moves, (waiting[:, None], np.clip(present, prbs, room) - prbs), pmf)
    for _ in range(16):
        moves = moves @ moves
        moves /= moves.sum(axis=1, keepdims=True)
    lost = moves[0] @ np.maximum(present - room, 0) @ pmf
    return Case(*made, earliest_deadline, lost / (users * load / 7))


def fades(snr_db: float = 82.0) -> Case:
    """A packet a ms that needs two of four PRBs under Rayleigh fading, within 1 W."""
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 1, "traffic": radio.Periodic(jitter_ms=0)}
    made = cell(snr_db, 4, snr_threshold_db=50, packet_bytes=370, **fields)
    least = 10 ** ((50 - snr_db) / 10)  # the fade at which one PRB costs all the power

    def second_best_at(fade: float) -> float:
        best = least * fade / (fade - least) if fade > least else math.inf
        return 12 * math.expm1(-fade) ** 2 * math.exp(-fade) * (math.exp(-fade) - math.exp(-best))

    ends = least * np.array([0, 1, 1.001, 1.01, 1.1, 2])
    parts = (
        integrate.quad(second_best_at, *span, epsabs=0)[0] for span in itertools.pairwise(ends)
    )
    return Case(*made, serve_first, sum(parts))


def slow_fades(snr_db: float = 95.0, speed_kmh: float = 30.0) -> Case:
    """Packets with a deadline of 2 ms, on one PRB whose fades last. A good slot sends them.

    The period is just over a slot, so they come in every mini-slot alike.
    """
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 0.971, "deadline_ms": 2}
    models = {
        "traffic": radio.Periodic(jitter_ms=0),
        "fading": radio.GaussMarkov(speed_kmh=speed_kmh),
    }
    made = cell(snr_db, 1, **fields, **models, **ONE_PER_PRB)
    kept = special.j0(2 * math.pi * speed_kmh / 3.6 * 3.5 / 0.299792458 / 1000) ** 2
    nodes, weights = np.polynomial.legendre.leggauss(64)
    least = 10 ** ((50 - snr_db) / 10)
    fade, weights = (nodes + 1) / 2 * least, weights / 2 * least
    stays = stats.ncx2.cdf(2 * least / (1 - kept), 2, 2 * kept * fade / (1 - kept))
    two, three = (np.sum(weights * np.exp(-fade) * stays**others) for others in (1, 2))
    return Case(*made, earliest_deadline, (two + 6 * three) / 7)


def harq(snr_db: float = 10.75) -> Case:
    """A lone packet on four PRBs of a flat NR channel. Two attempts fail like one at 3 dB more."""
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 1, "packet_bytes": 8, "fading": flat}
    # The margin gives the lowest MCS.
    phy = radio.Nr(urllc_margin_db=40, report_period_ms=1, report_delay_ms=0, ideal=True)
    made = cell(snr_db, 2, phy=phy, traffic=radio.Periodic(jitter_ms=0), **fields)
    block = {"table": 3, "prbs": 4, "symbols": 2, "dmrs_per_prb": 6}
    sizes = (int(radio.nr.transport_block_bits(mcs=mcs, **block)) for mcs in range(15))  # QPSK's
    bits = next(size for size in sizes if size >= 64) + 16
    twice_db = snr_db + 10 * math.log10(2 / 4)
    return Case(*made, earliest_deadline, float(radio.nr.block_error(twice_db, bits, 4 * 18, 2)))


def crawl(snr_db: float = 12.9) -> Case:
    """A packet a ms on one PRB, with four antennas whose fades last for seconds."""
    fields = {"urllc_users": 1, "urllc_packets_per_ms": 1, "traffic": radio.Periodic(jitter_ms=0)}
    fading = radio.Tdl(speed_kmh=0.1)
    made = cell(snr_db + 56, 1, fading=fading, antennas=4, **fields, **ONE_PER_PRB)
    return Case(*made, earliest_deadline, stats.gamma.cdf(10 ** (-(snr_db + 6) / 10), 4))


def outages(loss: float = 1e-3, survived: int = 2) -> Case:
    """A packet a ms that a fade of its own loses, in a service that survives some in a row."""
    clocked = {"traffic": radio.Periodic(jitter_ms=0), "packets_per_ms": 1, "deadline_ms": 1 / 7}
    whole = {"mini_slots": True, "whole_packets": True, "packet_bytes": 185}
    flows = {"plc": jaxran.Flow(users=1, survival_ms=survived, **clocked, **whole)}
    scenario, config = cell(50 - 10 * math.log10(-math.log1p(-loss)), 1, snr_threshold_db=50)
    return Case(scenario.replace(flows=flows), config, earliest_deadline, loss ** (survived + 1))


CASES = {
    "Bursts": bursts,
    "A queue with a deadline": queue,
    "Deep fades": fades,
    "Deep fades that last": slow_fades,
    "Decoding after HARQ": harq,
    "A slow fade": crawl,
    "Unavailability": outages,
}
