"""eMBB throughput on a flat channel: jaxran's NR link beside Sionna SYS.

Both send one user's block on 24 PRBs with 144 data resource elements each, from MCS table 2, with
an outer loop that holds 10 % errors in steps of 0.5 dB. Needs `pip install ".[benchmark]"`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sionna.phy import config
from sionna.sys import OuterLoopLinkAdaptation, PHYAbstraction

import jaxran
from jaxran import radio, schedulers
from jaxran.report import console

SNR_DB, FINE_DB = np.arange(0, 26, 2.5), np.arange(-1, 26.1, 0.25)
ELEMENTS, TABLE, DOWNLINK = 24 * 144, 2, 1
SETTLING_TTIS, TTIS, RUNS = 200, 400, 8


def at_snr(snr_db: Any, key: Any, state: Any, link: radio.Link) -> tuple[Any, jax.Array]:
    """The mean gain that gives this SNR at even power."""
    prb_dbw = 10 * jnp.log10(link.scenario.power_w / len(link.prb_center_mhz))
    return state, jnp.full(link.users, snr_db + link.band.noise_dbw - prb_dbw)


def flat(key: Any, state: Any, link: radio.Link) -> tuple[Any, jax.Array]:
    """No fading."""
    return state, jnp.ones((link.users, len(link.prb_center_mhz)))


def ours_mbps(snr_db: Any, key: jax.Array) -> jax.Array:
    """One run of jaxran."""
    channel = jax.tree_util.Partial(at_snr, snr_db)
    phy = radio.Nr(bandwidth_mhz=10, mcs_table=TABLE, ideal=True)
    scenario = jaxran.Scenario(embb_users=1, urllc_users=0, phy=phy, channel=channel, fading=flat)
    state, whole = jaxran.init(key, scenario), jaxran.SliceConfig(embb_blocks=scenario.blocks)
    for ttis in (SETTLING_TTIS, TTIS):
        slots = jnp.int32(ttis // 2)
        state = jaxran.advance(
            state.clear_metrics(), scenario, whole, slots, embb=schedulers.nr_fair
        )
    return state.metrics().embb_throughput_mbps


def sionna_mbps() -> np.ndarray:
    """[SNRs] Sionna's mean over the runs."""
    config.seed = 0
    phy = PHYAbstraction()
    loop = OuterLoopLinkAdaptation(phy, num_ut=len(SNR_DB), delta_up=0.5, batch_size=[RUNS])
    sinr = torch.tensor(10 ** (SNR_DB / 10), dtype=torch.float32).repeat(RUNS, 1)
    link = {"num_allocated_re": torch.full(sinr.shape, ELEMENTS), "sinr_eff": sinr}
    link |= {"mcs_table_index": TABLE, "mcs_category": DOWNLINK}
    feedback, received = None, []
    for _ in range(SETTLING_TTIS + TTIS):
        bits, feedback, *_ = phy(loop(harq_feedback=feedback, **link), **link)
        received.append(bits.numpy())
    return np.mean(received[SETTLING_TTIS:], axis=(0, 1)) * 2 / 1000


if __name__ == "__main__":
    keys = jax.random.split(jax.random.key(0), RUNS)
    runs = jax.jit(jax.vmap(jax.vmap(ours_mbps, (None, 0)), (0, None)))(FINE_DB, keys)
    curve, theirs = np.mean(np.asarray(runs), axis=1), sionna_mbps()
    ours = np.interp(SNR_DB, FINE_DB, curve)
    # Throughput rises in steps, one an MCS, so a small shift in SNR can be a large share of it.
    matches = [FINE_DB[np.abs(curve / each - 1) <= 0.1] for each in theirs]
    shift_db = [min(near - snr_db, key=abs) for near, snr_db in zip(matches, SNR_DB, strict=True)]
    rows = zip(SNR_DB, ours, theirs, 100 * (ours / theirs - 1), shift_db, strict=True)
    header = ("SNR dB", "jaxran Mbit/s", "Sionna Mbit/s", "Difference %", "dB to be within 10 %")
    console.show_table(header, rows)
