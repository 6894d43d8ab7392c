"""Slots in NVIDIA's Sionna SYS, as the speed benchmark's yardsticks.

Where there is a choice, Sionna gets the cheaper one: one OFDM symbol a slot, one subcarrier a PRB
or group of PRBs, fading drawn directly as power, no autograd.
"""

from collections.abc import Callable

import torch
from sionna.phy import config
from sionna.sys import (
    EESM,
    OuterLoopLinkAdaptation,
    PFSchedulerSUMIMO,
    PHYAbstraction,
    downlink_fair_power_control,
)

USERS, PRBS, PRB_MHZ, POWER_W = 6, 48, 0.18, 1.0
NOISE_DBM = -174 + 9 + 52.55  # thermal, noise figure, 180 kHz
SECTORS, SECTOR_USERS, GROUPS, GROUP_ELEMENTS = 57, 10, 17, 16 * 144
TABLE, DOWNLINK = 2, 1


def on_gpu() -> bool:
    """Whether Sionna runs on a GPU."""
    return str(config.device) != "cpu"


def make_cells(cells: int, compiled: bool) -> Callable[[int], float]:
    """Drop `cells` cells. The result advances them by some slots and returns the last Mbit/s.

    A slot draws Rayleigh fading, schedules with `PFSchedulerSUMIMO`, sets one power a user with
    `downlink_fair_power_control` and computes the Shannon rates.
    """
    device = config.device
    distance_m = torch.sqrt(35**2 + (500**2 - 35**2) * torch.rand(cells, USERS, device=device))
    loss_db = 128.1 + 37.6 * torch.log10(distance_m / 1000) + 10 * torch.randn_like(distance_m)
    snr_per_w = 10 ** ((30 - loss_db - NOISE_DBM) / 10)
    scheduler = PFSchedulerSUMIMO(USERS, PRBS, 1, batch_size=[cells])

    def slot(last_mbps: torch.Tensor) -> torch.Tensor:
        fading = -torch.log(1 - torch.rand(cells, PRBS, USERS, device=device))
        gain = snr_per_w[:, None, :] * fading
        achievable = PRB_MHZ * torch.log2(1 + gain * (POWER_W / PRBS))
        held = scheduler(last_mbps, achievable[:, None])[:, 0, :, :, 0]
        prbs = held.sum(dim=1)
        power_w, _ = downlink_fair_power_control(1 / snr_per_w, 1.0, prbs, bs_max_power_dbm=30.0)
        snr = gain * held * (power_w / prbs.clamp(min=1))[:, None, :]
        return PRB_MHZ * torch.log2(1 + snr).sum(dim=1)

    step = torch.compile(slot) if compiled else slot

    @torch.no_grad()
    def advance(slots: int) -> float:
        rate_mbps = torch.ones(cells, USERS, device=device)
        for _ in range(slots):
            rate_mbps = step(rate_mbps)
        return float(rate_mbps.sum(dim=1).mean())

    return advance


def make_networks(cells: int, compiled: bool) -> Callable[[int], float]:
    """Like `make_cells`, for networks of 57 sectors whose slots have two TTIs.

    A slot draws Rayleigh fading and sums the interference in one matrix product. It schedules with
    `PFSchedulerSUMIMO`, and goes through the outer loop, EESM and the tables of block errors once
    for both TTIs. The mean gains are random, as they do not affect the time.
    """
    device, networks = config.device, cells // SECTORS
    size = (cells, GROUPS, SECTOR_USERS)
    snr = 10 ** (1.5 + torch.randn(cells, 1, SECTOR_USERS, device=device))
    coupling = 0.1 * torch.rand(networks, SECTORS * SECTOR_USERS, SECTORS, device=device)
    scheduler, phy = (
        PFSchedulerSUMIMO(SECTOR_USERS, GROUPS, 1, batch_size=[cells]),
        PHYAbstraction(),
    )
    loop = OuterLoopLinkAdaptation(phy, num_ut=SECTOR_USERS, batch_size=[cells])
    tables = {"mcs_table_index": TABLE, "mcs_category": DOWNLINK}

    def slot(*last: torch.Tensor) -> tuple[torch.Tensor, ...]:
        bits, feedback, effective, sending = last
        heard = coupling @ sending.reshape(networks, SECTORS, GROUPS)
        heard = heard.reshape(cells, SECTOR_USERS, GROUPS).transpose(1, 2)
        sinr = snr * -torch.log(1 - torch.rand(size, device=device)) / (1 + heard)
        held = scheduler(bits, torch.log2(1 + sinr)[:, None])
        elements = held.sum(dim=(1, 2, 4), dtype=torch.int32) * GROUP_ELEMENTS
        mcs = loop(elements, harq_feedback=feedback, sinr_eff=effective, **tables)
        effective = eesm(sinr[:, None, :, :, None] * held, mcs, mcs_table_index=TABLE)
        link = {"sinr_eff": effective, "num_allocated_re": elements, **tables}
        bits, feedback, _, error, _ = phy(mcs, check_mcs_index_validity=False, **link)
        bits = bits + bits * (torch.rand_like(error) >= error)  # the second TTI's luck
        return bits.float(), feedback, effective, held.any(dim=3).float()

    eesm, step = EESM(), torch.compile(slot) if compiled else slot

    @torch.no_grad()
    def advance(slots: int) -> float:
        ones = torch.ones(cells, SECTOR_USERS, device=device)
        last = (ones, -ones.int(), ones, torch.ones(cells, 1, GROUPS, 1, device=device))
        for _ in range(slots):
            last = step(*last)
        return float(last[0].sum(dim=1).mean()) / 1000

    return advance
