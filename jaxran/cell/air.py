"""What is on the air: punctures within the cell, and interference between cells.

Arrays end in an axis of cells. It runs through the networks for a network's first cell, then for
its second, and so on. A cell's neighbours are then at fixed distances along that axis.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.cells import MaybeNone, on_cells, shared, take, widened
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import add_up, greatest, selected
from jaxran.radio import Coupled
from jaxran.radio.grid import MINI_SLOTS, Band, Grid
from jaxran.radio.model import Link
from jaxran.schedulers.problems import NOBODY

_FEW_CELLS = 12  # up to here a sum of shifted powers is faster than a product of matrices


def owner_beneath(grid: Grid, embb_owner: Array) -> Array:
    """[urllc prbs] the highest-numbered eMBB user sending beneath each URLLC PRB, or -1."""
    return jnp.where(grid.urllc.shared, greatest(take(embb_owner, grid.embb_beneath)), NOBODY)


@kernel
def hit_shares(grid: Grid, urllc_owner: Array) -> Array:
    """[7, embb prbs] the share of each PRB's width that [7, urllc prbs] owners lie above."""
    bits = shared([[1 << mini] for mini in range(MINI_SLOTS)])
    pattern = kernel(take)(add_up(jnp.where(urllc_owner >= 0, bits, 0)), grid.urllc_above)
    shares = add_up(jnp.where(pattern & bits[:, None], grid.above_share, 0), 1)
    return jnp.where(grid.embb.shared, shares, 0)


@kernel
def punctured_shares(hit: Array, overlap: Array, embb_owner: Array) -> Array:
    """[ttis, embb prbs] the share of each TTI that URLLC took from each PRB.

    `overlap` is [ttis, 7], and the owners are [ttis or 1, embb prbs].
    """
    return jnp.where(embb_owner >= 0, jnp.minimum(add_up(overlap[:, :, None] * hit, 1), 1), 0)


def on_carrier(band: Band, power_w: Array) -> Array:
    """[subbands] a lane's power by PRB, laid on the carrier."""
    if _is_carrier(band):
        return power_w
    is_inside, usual = band.prb_at >= 0, math.prod(band.subbands.shape[:2])
    if band.widths is not None and usual < len(is_inside):
        is_inside &= shared(np.arange(len(is_inside)) < usual) | (band.widths[-1] > 1)
    return jnp.where(is_inside, take(power_w, jnp.maximum(band.prb_at, 0)), 0) / band.width


def on_band(band: Band, carrier_w: Array) -> Array:
    """[prbs, ...] the power on each of a lane's PRBs, given [subbands, ...]."""
    if _is_carrier(band):
        return carrier_w
    return add_up(take(carrier_w, band.subbands)) * (band.width / len(band.subbands))


def arranged(neighbours: Array, cells: int) -> Array:
    """A network's [users, cells] gains, as `listener` needs them."""
    users, _, lanes = neighbours.shape
    if cells > _FEW_CELLS:
        by_network = neighbours.reshape(users, cells, cells, -1).transpose(3, 2, 0, 1)
        return by_network.reshape(-1, cells * users, cells)
    other = (jnp.arange(lanes) // (lanes // cells) + jnp.arange(1, cells)[:, None]) % cells
    return jnp.take_along_axis(neighbours, other[None], axis=1)


class Listener(NamedTuple):
    """What a lane's users hear of the cells that are coupled, within a slot."""

    key: Array
    state: Any  # of the model of interference
    link: Link
    gains: Array | MaybeNone  # what `arranged` gave
    cells: int

    def passed_on(self, sent_w: Array) -> Array:
        """[subbands] what a cell's own powers leave for the listeners: in the downlink, those."""
        return sent_w

    def __call__(self, sent_w: Array) -> Array:
        """[users, prbs] watts, from each cell's [subbands] power."""
        band = self.link.band
        if type(self.link.scenario.interferers) is not Coupled:
            return self._by_model(told(self.link, sent_w, self.cells))
        if band.subbands.shape[-1] == 1:  # every cell has the same PRBs
            return _heard(self.cells)(self.gains, on_band(band, sent_w))
        return on_band(band, _heard(self.cells)(self.gains, sent_w).swapaxes(0, 1)).swapaxes(0, 1)

    def heard(self, sent_w: Array) -> tuple[Any, Array]:
        """The model's next state, and what calling this gives."""
        if type(model := self.link.scenario.interferers) is Coupled:
            return self.state, self(sent_w)
        return on_cells(
            model, "__call__", self.key, self.state, told(self.link, sent_w, self.cells)
        )

    def over_time(self, sent_w: Array, shares: Array) -> list[Array]:
        """[users, prbs] watts in each period, where each listener has periods of its own.

        `sent_w` is [stretches, subbands], and `shares` is [periods, stretches].
        """
        every_w = jnp.stack([told(self.link, each, self.cells).power_w for each in sent_w])
        means_w = (add_up(share[:, None, None] * every_w) for share in shares)
        return [self._by_model(self.link._replace(power_w=mean_w)) for mean_w in means_w]

    def _by_model(self, link: Link) -> Array:
        return on_cells(link.scenario.interferers, "__call__", self.key, self.state, link)[1]

    def is_light(self) -> bool:
        """Whether it pays to work out only what each PRB's owner hears."""
        return is_plain(self.link.scenario, self.link.band) and self.cells <= _FEW_CELLS


def is_plain(scenario: Any, band: Band) -> bool:
    """Whether coupling is the built-in one, among cells that have the same PRBs."""
    return type(scenario.interferers) is Coupled and band.subbands.shape[-1] == 1


def sinr_at(
    owner: Array,
    power_w: Array,
    gain: Array,
    heard_w: Any,
    listen: Any,
    sent_w: Any,
    own: Any,
    beneath: Any = None,
) -> Array:
    """[prbs] the SINR at each PRB's owner, in the lane whose setup is `own`.

    The interference is what `listen` makes of each cell's `sent_w`, or else `heard_w`. With arrays,
    a PRB that has no owner in the lane is on the beam that `beneath` gives, or on an unknown one.
    """
    per_noise_w = own.per_noise_w
    if listen is not None and own.steering is not None:
        used = own.steering.used(owner, beneath), on_band(own.link.band, sent_w)
        heard_w, listen = own.steering.heard_w(owner, *used), None
    if listen is not None and listen.is_light():
        twice_w = _twice(widened(on_band(listen.link.band, sent_w), gain.shape[-1]))
        return _sinr_among_few(owner, power_w, gain, listen.gains, twice_w, per_noise_w)
    return _sinr(owner, power_w, gain, heard_w if listen is None else listen(sent_w), per_noise_w)


def told(link: Link, sent_w: Array, cells: int) -> Link:
    """The link with every cell's power on the lane's PRBs, for a model of one's own."""
    subbands, lanes = sent_w.shape
    every_w = sent_w.reshape(subbands, cells, 1, lanes // cells)
    every_w = jnp.broadcast_to(every_w, (subbands, cells, cells, lanes // cells))
    every_w = on_band(link.band, every_w.reshape(subbands, cells, lanes))
    return link._replace(power_w=every_w.swapaxes(0, 1))


def remembered(before_w: Array, now_w: Array, slots: int) -> Array:
    """[2, ...] a moving mean and a fading peak. Senders come and go, so one slot would mislead."""
    if slots == 1:
        return now_w
    mean_w = before_w[0] + (now_w[0] - before_w[0]) / slots
    return jnp.stack([mean_w, jnp.maximum(now_w[1], before_w[1] * (1 - 1 / slots))])


def with_interference(snr: Array, interference_w: Array | None, per_noise_w: Array) -> Array:
    """An SNR, or an SNR per watt, as an SINR."""
    return snr if interference_w is None else snr / (1 + interference_w * per_noise_w)


@functools.cache
def _heard(cells: int) -> Callable[[Array, Array], Array]:
    def by_matrices(gains: Array, power_w: Array) -> Array:
        prbs = len(power_w)
        power_w = power_w.reshape(prbs, cells, -1).transpose(2, 1, 0)
        heard_w = jnp.matmul(gains, power_w, precision="highest")
        heard_w = heard_w.reshape(len(gains), cells, -1, prbs).transpose(2, 3, 1, 0)
        return heard_w.reshape(-1, prbs, cells * len(gains))

    def by_shifts(gains: Array, power_w: Array) -> Array:
        users, _, lanes = gains.shape
        heard_w = _shifted_sum(gains[:, :, None].swapaxes(0, 1), _twice(widened(power_w, lanes)))
        return jnp.broadcast_to(heard_w, (users, len(power_w), lanes))  # the sum may be of no cells

    return kernel(by_matrices if cells > _FEW_CELLS else by_shifts)


def _shifted_sum(gains: Any, twice_w: Array) -> Array:
    """The sum over the other cells, in the order of their distance along the axis of cells."""
    lanes, heard_w = twice_w.shape[-1] // 2, jnp.zeros((1, 1), twice_w.dtype)
    for step, gain in enumerate(gains, 1):
        first = step * lanes // (len(gains) + 1)
        heard_w += gain * lax.slice_in_dim(twice_w, first, first + lanes, axis=1)
    return heard_w


@kernel
def _sinr(owner: Array, power_w: Array, gain: Array, heard_w: Any, per_noise_w: Array) -> Array:
    if heard_w is not None:
        heard_w = heard_w[0] if len(heard_w) == 1 else selected(heard_w, owner)
    return with_interference(power_w * selected(gain, owner), heard_w, per_noise_w)


@kernel
def _sinr_among_few(
    owner: Array, power_w: Array, gain: Array, gains: Array, twice_w: Array, per_noise_w: Array
) -> Array:
    own = [
        selected(lax.slice_in_dim(gains, n, n + 1, axis=1), owner) for n in range(gains.shape[1])
    ]
    return with_interference(
        power_w * selected(gain, owner), _shifted_sum(own, twice_w), per_noise_w
    )


@kernel
def _twice(values: Array) -> Array:
    return jnp.concatenate([values, values], axis=-1)


def _is_carrier(band: Band) -> bool:
    return band.subbands.shape[:2] == (1, len(band.prb_at))
