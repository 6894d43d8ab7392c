"""The papers' link: Shannon's rate for eMBB, short packets at a fixed SNR for URLLC.

eMBB counts its PRBs from the lower edge of the band and URLLC from the start of the shared part.
A traced config gets arrays for the finest numerology over the whole band, with the PRBs it does
not have masked at the end.
"""

import math
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from jaxran import checks
from jaxran.ops.sums import total_by_user
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS, Band, Grid, Shape, noise_dbw
from jaxran.radio.harm import Harm
from jaxran.radio.model import Link
from jaxran.radio.phy import EmbbDecoded, EmbbOffer, EmbbSent, UrllcOffer, UrllcSent
from jaxran.radio.phy.short_packets import PacketLink
from jaxran.radio.timing import Timing
from jaxran.settings import Settings

if TYPE_CHECKING:
    from jaxran.scenario import Scenario
    from jaxran.slices import SliceConfig


class Shannon(Settings):
    """Perfect knowledge of the channel, and rates at the limits of information theory.

    The slot calls `report`, `embb_offer`, `urllc_offer`, `urllc_error` and `decode_embb` in that
    order. The state is one slice's own; it is empty unless a subclass has `init(key, link)`.
    """

    def report(self, state: Any, gain: Array, link: Link) -> tuple[Any, Array]:
        """[users, prbs] the SINR per watt that is believed, given the measured one."""
        return state, gain

    def embb_offer(self, state: Any, gain: Array, link: Link) -> EmbbOffer:
        """What eMBB schedulers are told, given the reported gain."""
        return EmbbOffer(gain, link.band.prb_mhz)

    def urllc_offer(self, gain: Array, link: Link) -> UrllcOffer:
        """Each PRB is sent at exactly the threshold SNR (Setayesh, eq. 17)."""
        power_w = 10 ** (link.scenario.snr_threshold_db / 10) / gain
        needed = packet_link(link.scenario, link.band.numerology).prbs_needed
        return UrllcOffer(power_w, link.tables[None], needed, jnp.zeros(link.users, jnp.int32))

    def urllc_error(self, sent: UrllcSent, link: Link) -> Array:
        """[users] the chance that each block fails, by the normal approximation at its true SINR.

        Where this link is told the truth, that is at most `block_error`. The slot then draws
        nothing, and `urllc_loss` adds `block_error` for each packet delivered.
        """
        symbols = packet_link(link.scenario, link.band.numerology).symbols_a_prb()
        nats = jnp.log1p(sent.sinr)
        both = jnp.stack([nats, -jnp.expm1(-2 * nats)])[:, None]
        capacity, dispersion = symbols * total_by_user(sent.owner, both, link.users)
        wanted = sent.packets * link.scenario.packet_bytes * 8 * math.log(2)
        return ndtr((wanted - capacity) / jnp.sqrt(dispersion + 1e-20))

    def decode_embb(
        self, key: Array, state: Any, sent: EmbbSent, link: Link
    ) -> tuple[Any, EmbbDecoded]:
        """Shannon's rate, less what the scenario's harm model makes of the punctures."""
        rates_mbps = user_rates_mbps(sent, link.band.prb_mhz, link.users, link.scenario.harm)
        return state, EmbbDecoded(rates_mbps)

    def tables(self, scenario: "Scenario", grid: Grid) -> Any:
        """What is worked out once for a config, and comes back as `link.tables`."""
        prbs = jnp.arange(len(grid.urllc.usable) + 1)
        return packet_link(scenario, grid.urllc.numerology).packets_carried(prbs)

    def timing(self) -> Timing:
        """A packet takes one mini-slot and has one attempt."""
        return Timing()

    def fixed_blocks(self) -> int | None:
        """The scenario's `blocks`, if the link decides them."""
        return None

    def fixed_numerology(self) -> int | None:
        """Both slices' numerology, if the link decides it."""
        return None

    def blocks_a_step(self, blocks: int) -> int:
        """Slices of a band of `blocks` waste nothing if their edges are multiples of this."""
        return 1

    def largest_shape(self, scenario: "Scenario") -> Shape:
        """Arrays that hold any config."""
        return Shape(4 * scenario.blocks, 4 * scenario.blocks, 4)

    def shape(self, scenario: "Scenario", config: "SliceConfig") -> Shape:
        """The smallest arrays that hold `config`, or every config of a stack."""
        sizes = _sizes(config)
        if checks.is_traced(sizes):
            return self.largest_shape(scenario)
        return Shape(*(int(np.max(size, initial=1)) for size in sizes))

    def grid(self, scenario: "Scenario", config: "SliceConfig", shape: Shape) -> Grid:
        """Lay out both slices. A subband is a quarter of a block."""
        start, shared = jnp.int32(config.embb_blocks), jnp.int32(config.shared_blocks)
        end = start + shared + jnp.int32(config.urllc_blocks)
        embb_mu, urllc_mu = jnp.int32(config.embb_numerology), jnp.int32(config.urllc_numerology)
        subband = jnp.arange(4 * scenario.blocks)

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
                noise_dbw=noise_dbw(scenario, prb_mhz),
                budget_w=jnp.asarray(share * scenario.power_w, float),
                numerology=numerology,
                prb_at=jnp.where(inside, (subband - 4 * first) >> numerology, -1),
                subbands=jnp.minimum(quarters, len(subband) - 1),
                width=1 << numerology,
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
            embb_beneath=jnp.clip(embb.prb_at[urllc.subbands], 0, shape.embb_prbs - 1),
            tti_weight=tti_weight,
            overlap=ticks[None].astype(float) / MINI_SLOTS,
            embb_time=tti_weight[None],
            urllc_time=jnp.ones(()),
            holds=jnp.all(jnp.array(_sizes(config)) <= jnp.array(shape)),
        )


def user_rates_mbps(sent: EmbbSent, prb_mhz: Array, users: int, harm: Harm) -> Array:
    """[ttis, users] Shannon's rates after the punctures."""
    prb_mbps = jnp.log1p(sent.sinr) * prb_mhz / math.log(2)

    def by_user(mbps: Array) -> Array:
        return total_by_user(sent.owner, mbps[..., None, :], users)

    whole_mbps = by_user(prb_mbps[0] if len(prb_mbps) == 1 else prb_mbps)
    return harm(whole_mbps, by_user(prb_mbps * (1 - sent.punctured)))


def packet_link(scenario: "Scenario", numerology: Any) -> PacketLink:
    """The scenario's conversion between PRBs and packets under the papers' link."""
    return PacketLink(
        numerology, scenario.snr_threshold_db, scenario.block_error, scenario.packet_bytes
    )


def _sizes(config: "SliceConfig") -> tuple[Any, Any, Any]:
    """The eMBB PRBs, URLLC PRBs and TTIs that a config has."""
    layout = [config.embb_blocks, config.shared_blocks, config.urllc_blocks]
    layout += [config.embb_numerology, config.urllc_numerology]
    xp = jnp if checks.is_traced(layout) else np
    embb, shared, urllc, embb_mu, urllc_mu = (xp.asarray(x).astype(int) for x in layout)
    return (embb + shared) * (4 >> embb_mu), (urllc + shared) * (4 >> urllc_mu), 1 << embb_mu
