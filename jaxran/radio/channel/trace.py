"""A channel that replays measured SNR. `jaxran.io.traces.load_trace` makes one from CSV.

A logged value is taken as the user's mean SNR when the base station spreads all its power evenly
over the whole band, on PRBs of 180 kHz. The fading model multiplies it.
"""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.ops import draws
from jaxran.radio.grid import BLOCK_MHZ, noise_dbw
from jaxran.radio.model import Link
from jaxran.settings import Real, Settings, flag, label, number, series

MAX_MS = 2_000_000_000  # of all logs together: 23 days


class Cursor(NamedTuple):
    """Where each user is in its log. Every field is [users]."""

    row: Array
    played_ms: Array  # of that row
    first: Array  # the log's first row
    last: Array


class Trace(Settings):
    """Logs laid end to end. A user stays in one log, and starts it again when it ends.

    `snr_db` and `row_ms` are [rows]. `jaxran.io.traces.load_trace` reads them from CSV files. If
    the scenario sets `noise_dbm_per_prb`, an SNR is that of a PRB of 180 kHz. With `in_order`, the
    eMBB users are dealt their logs first, and cells differ only in fading and traffic.

    Example:
        Scenario(channel=Trace(snr_db=[20, 5], row_ms=[900, 100]))
    """

    snr_db: Any = series(-100, 100, doc="Each row's SNR")
    row_ms: Any = series(1, MAX_MS, whole=True, doc="How long each row lasts")
    log_rows: Any = series(1, MAX_MS, whole=True, doc="Rows in each log; if unset, there is one")
    offset_db: Real = number(0.0, -100, 100, doc="Added to every SNR")
    in_order: bool = flag(False, doc="Deal the logs to users in turn, each from its first row")
    source: Any = label(doc="The files that the rows came from")

    ignores: ClassVar = (
        *("power_w", "radius_m", "min_distance_m", "embb_distances_m", "urllc_distances_m"),
        *("pathloss_db_at_1km", "pathloss_exponent", "shadowing_db", "noise_figure_db"),
    )

    def check(self) -> checks.Flag:
        rows = np.shape(self.snr_db)[-1:]
        paired = rows > (0,) and np.shape(self.row_ms)[-1:] == rows
        checks.require(paired, "a trace needs snr_db and row_ms, as lists of one length")
        total_ms = self.row_ms.astype(float).sum(axis=-1)
        valid = checks.require(total_ms <= MAX_MS, "a trace may last 23 days at most")
        if self.log_rows is not None:
            counted = self.log_rows.sum(axis=-1) == rows[0]
            valid &= checks.require(counted, f"log_rows must add up to the {rows[0]} rows")
        return super().check() & valid

    def init(self, key: Array, link: Link) -> Cursor:
        row_ms = jnp.asarray(self.row_ms, jnp.int32)
        rows = jnp.asarray([len(row_ms)] if self.log_rows is None else self.log_rows, jnp.int32)
        log_ends, ends_ms = jnp.cumsum(rows), jnp.cumsum(row_ms)
        if self.in_order:
            log = (link.first_user + jnp.arange(link.users)) % len(rows)
            start_ms = (ends_ms - row_ms)[(log_ends - rows)[log]]
        else:
            start_ms = (draws.uniform(key, 1, link.users)[0] * ends_ms[-1]).astype(jnp.int32)
        row = jnp.searchsorted(ends_ms[:-1], start_ms, side="right")
        log = jnp.searchsorted(log_ends, row, side="right")
        played_ms = start_ms - (ends_ms - row_ms)[row]
        return Cursor(*jnp.int32([row, played_ms, (log_ends - rows)[log], log_ends[log] - 1]))

    def __call__(self, key: Array, at: Cursor, link: Link) -> tuple[Cursor, Array]:
        scenario = link.scenario
        prb_dbw = 10 * jnp.log10(scenario.power_w / (4 * scenario.blocks))
        snr_db = jnp.asarray(self.snr_db)[at.row] + self.offset_db
        over = at.played_ms + 1 >= jnp.asarray(self.row_ms)[at.row]
        following = jnp.where(at.row == at.last, at.first, at.row + 1)
        at = at._replace(
            row=jnp.where(over, following, at.row), played_ms=jnp.where(over, 0, at.played_ms + 1)
        )
        return at, snr_db + noise_dbw(scenario, BLOCK_MHZ / 4) - prb_dbw
