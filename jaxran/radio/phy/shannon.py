"""The papers' link: Shannon's rate for eMBB, short packets at a fixed SNR for URLLC.

eMBB counts its PRBs from the lower edge of the band and URLLC from the start of the shared part.
A traced config gets arrays for the finest numerology over the whole band, with the PRBs it does
not have masked at the end.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from jaxran import checks
from jaxran.ops.cells import cells_last, on_cells, shared
from jaxran.ops.sums import total_by_user
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS, Band, Grid, Shape, noise_dbw
from jaxran.radio.harm import Harm
from jaxran.radio.model import Link
from jaxran.radio.phy import EmbbDecoded, EmbbOffer, EmbbSent, UrllcOffer, UrllcSent
from jaxran.radio.phy.base import Phy
from jaxran.radio.phy.short_packets import PacketLink
from jaxran.radio.site import Site, Split
from jaxran.radio.timing import Timing

_BY_SLOT = Timing(first_ms=1.0, can_send=(True,), retry_after=(1,), ticks=1)


class Shannon(Phy):
    """Perfect knowledge of the channel, and rates at the limits of information theory.

    Example:
        Scenario(phy=Shannon(), snr_threshold_db=8)
    """

    @cells_last
    def embb_offer(self, state: Any, gain: Array, link: Link) -> EmbbOffer:
        return EmbbOffer(gain, link.band.prb_mhz)

    @cells_last
    def urllc_offer(self, gain: Array, link: Link) -> UrllcOffer:
        """Each PRB is sent at exactly the threshold SNR (Setayesh, eq. 17)."""
        power_w = 10 ** (link.scenario.snr_threshold_db / 10) / gain
        needed = jax.tree_util.Partial(PacketLink.prbs_needed, _packet_link(link))
        return UrllcOffer(power_w, link.tables, needed, jnp.zeros((link.users, 1), jnp.int32))

    @cells_last
    def urllc_error(self, sent: UrllcSent, link: Link) -> Array:
        """The normal approximation. Where the link is told the truth, it meets `block_error`."""
        nats = jnp.log1p(sent.sinr)
        both = jnp.stack([nats, -jnp.expm1(-2 * nats)])[:, None]
        by_user = total_by_user(sent.owner, both, link.users)
        capacity, dispersion = _packet_link(link).symbols_per_prb() * by_user
        wanted = sent.packets * link.packet_bytes * 8 * math.log(2)
        return ndtr((wanted - capacity) / jnp.sqrt(dispersion + 1e-20))

    @cells_last
    def decode_embb(
        self, key: Array, state: Any, sent: EmbbSent, link: Link
    ) -> tuple[Any, EmbbDecoded]:
        """Shannon's rate, less what the scenario's harm model makes of the punctures."""
        both = sent_and_spared_mbps(sent, link.band.prb_mhz, link.users)
        none = jnp.zeros(1, jnp.int32)
        return state, EmbbDecoded(on_cells(link.scenario.harm, "__call__", *both), none, none)

    @cells_last
    def tables(self, link: Link) -> Any:
        """[users or 1, prbs + 1] the packets that 0, 1, 2 ... PRBs carry in a mini-slot."""
        if link.slice != "urllc":
            return None
        prbs = shared(np.arange(len(link.band.usable) + 1)[:, None])
        return jnp.swapaxes(_packet_link(link).packets_carried(prbs), 0, 1)

    def timing(self, mini_slots: bool = True) -> Timing:
        """A block takes one tick and has one attempt."""
        return Timing() if mini_slots else _BY_SLOT

    def errs_at_target(self) -> bool:
        steps = ("report", "urllc_offer", "urllc_error")
        return all(getattr(type(self), name) is getattr(Shannon, name) for name in steps)

    def largest_shape(self, site: Site) -> Shape:
        return Shape(4 * site.blocks, 4 * site.blocks, 4)

    def shape(self, site: Site, config: Split) -> Shape:
        sizes = _sizes(config)
        if checks.is_traced(sizes):
            return self.largest_shape(site)
        return Shape(*(int(np.max(size, initial=1)) for size in sizes))

    def check_holds(self, config: Split, shape: Shape) -> checks.Flag:
        fits = (size <= room for size, room in zip(_sizes(config), shape, strict=True))
        return checks.all_hold(
            checks.require(each, "shape is too small for config") for each in fits
        )

    def grid(self, site: Site, config: Split, shape: Shape) -> Grid:
        """A subband is a quarter of a block."""
        start, shared = jnp.int32(config.embb_blocks), jnp.int32(config.shared_blocks)
        end = start + shared + jnp.int32(config.urllc_blocks)
        embb_mu, urllc_mu = jnp.int32(config.embb_numerology), jnp.int32(config.urllc_numerology)
        subband = jnp.arange(4 * site.blocks)

        def band(prbs: int, numerology: Array, first: Any, last: Array, share: Array) -> Band:
            index = jnp.arange(prbs)
            block = first + (index >> (2 - numerology))
            prb_mhz = BLOCK_MHZ / (4 >> numerology).astype(float)
            inside = (subband >= 4 * first) & (subband < 4 * last)
            quarters = 4 * first + (((4 * index + jnp.arange(4)[:, None]) << numerology) >> 2)
            return Band(
                usable=block < last,
                shared=(block >= start) & (block < start + shared),
                center_mhz=first * BLOCK_MHZ + (index + 0.5) * prb_mhz,
                prb_mhz=prb_mhz,
                noise_dbw=noise_dbw(site, prb_mhz),
                budget_w=jnp.asarray(share * site.power_w, float),
                numerology=numerology,
                prb_at=jnp.where(inside, (subband - 4 * first) >> numerology, -1),
                subbands=jnp.minimum(quarters, len(subband) - 1),
                width=1 << numerology,
                portion=prb_mhz / (site.blocks * BLOCK_MHZ),
            )

        embb = band(shape.embb_prbs, embb_mu, 0, start + shared, config.embb_power_share)
        urllc = band(shape.urllc_prbs, urllc_mu, start, end, 1 - config.embb_power_share)
        ttis = 1 << embb_mu
        tti, mini = jnp.arange(shape.ttis)[:, None], jnp.arange(MINI_SLOTS)
        # In ticks of 1 / (7 ttis) of a slot, a TTI lasts 7 and a mini-slot lasts `ttis`.
        ends = jnp.minimum((tti + 1) * MINI_SLOTS, (mini + 1) * ttis)
        ticks = jnp.maximum(ends - jnp.maximum(tti * MINI_SLOTS, mini * ttis), 0)
        tti_weight = (tti[:, 0] < ttis) / ttis.astype(float)
        return Grid(
            embb=embb,
            urllc=urllc,
            urllc_above=jnp.clip(urllc.prb_at[embb.subbands[:1]], 0, shape.urllc_prbs - 1),
            above_share=jnp.ones((1, shape.embb_prbs)),
            embb_beneath=jnp.clip(embb.prb_at[urllc.subbands], 0, shape.embb_prbs - 1),
            tti_weight=tti_weight,
            overlap=ticks[None].astype(float) / MINI_SLOTS,
            embb_time=tti_weight[None],
            urllc_time=jnp.ones(()),
        )


def sent_and_spared_mbps(sent: EmbbSent, prb_mhz: Array, users: int) -> tuple[Array, Array]:
    """What a harm model takes: Shannon's rates with no punctures, and their untouched parts."""
    prb_mbps = jnp.log1p(sent.sinr) * (prb_mhz / math.log(2))

    def by_user(mbps: Array) -> Array:
        return total_by_user(sent.owner, jnp.expand_dims(mbps, -sent.owner.ndim - 1), users)

    whole_mbps = by_user(prb_mbps[0] if len(prb_mbps) == 1 else prb_mbps)
    return whole_mbps, by_user(prb_mbps * (1 - sent.punctured))


def user_rates_mbps(sent: EmbbSent, prb_mhz: Array, users: int, harm: Harm) -> Array:
    """[ttis, users] one cell's Shannon rates after the punctures."""
    return harm(*sent_and_spared_mbps(sent, prb_mhz, users))


def packet_link(site: Site, numerology: Any, packet_bytes: Any) -> PacketLink:
    """The conversion between PRBs and packets under the papers' link."""
    return PacketLink(numerology, site.snr_threshold_db, site.block_error, packet_bytes)


def _packet_link(link: Link) -> PacketLink:
    return packet_link(link.scenario, link.band.numerology, link.packet_bytes)


def _sizes(config: Split) -> tuple[Any, Any, Any]:
    """The eMBB PRBs, URLLC PRBs and TTIs that a config has."""
    layout = [config.embb_blocks, config.shared_blocks, config.urllc_blocks]
    layout += [config.embb_numerology, config.urllc_numerology]
    xp = jnp if checks.is_traced(layout) else np
    embb, shared, urllc, embb_mu, urllc_mu = (xp.asarray(x).astype(int) for x in layout)
    return (embb + shared) * (4 >> embb_mu), (urllc + shared) * (4 >> urllc_mu), 1 << embb_mu
