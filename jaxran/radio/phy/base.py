"""What every link offers the slot."""

from collections.abc import Collection
from typing import Any

from jax import Array

from jaxran import checks
from jaxran.ops.cells import cells_last
from jaxran.radio.fading.rayleigh import Rayleigh
from jaxran.radio.grid import Grid, Shape
from jaxran.radio.model import Link, Model
from jaxran.radio.phy import (
    EmbbBlocks,
    EmbbDecoded,
    EmbbOffer,
    EmbbSent,
    Rules,
    UrllcOffer,
    UrllcSent,
)
from jaxran.radio.site import Site, Split
from jaxran.radio.timing import Timing
from jaxran.settings import Settings


class Phy(Settings):
    """Base class of links. A link of your own subclasses `Shannon` or `Nr`.

    Every lane calls `report` once a slot. One that is scheduled by slot then calls the three eMBB
    methods, and one of mini-slots the two URLLC ones. `jaxran.radio.phy` defines the values that
    they take and give.

    - `init(key, link)` is optional, and gives one lane's state. `link.most_prbs` sizes one by PRB.
    - `report(state, gain, link)` gives the state, and the believed [users, prbs] SINR per watt.
    - `embb_offer(state, gain, link)` gives the `gain` and `prb_mhz` of eMBB's problem.
    - `embb_blocks(state, owner, sinr, link)` gives each user's block, or None if rates are fluid.
    - `decode_embb(key, state, sent, link)` gives the state, and each user's rate in each TTI.
    - `urllc_offer(gain, link)` gives what PRBs cost each user, and the packets that they carry.
    - `urllc_error(sent, link)` gives [users] the chance that each block fails, at its true SINR.
    """

    @cells_last
    def report(self, state: Any, gain: Array, link: Link) -> tuple[Any, Array]:
        """[users, prbs] the SINR per watt that is believed, given the measured one."""
        return state, gain

    def embb_offer(self, state: Any, gain: Array, link: Link) -> EmbbOffer:
        """What eMBB schedulers are told, given the reported gain."""
        raise NotImplementedError

    @cells_last
    def embb_blocks(self, state: Any, owner: Array, sinr: Array, link: Link) -> EmbbBlocks | None:
        """The blocks that go on PRBs with these reported SINRs, or None if rates are fluid."""
        return None

    def decode_embb(
        self, key: Array, state: Any, sent: EmbbSent, link: Link
    ) -> tuple[Any, EmbbDecoded]:
        """The next state, and what arrived."""
        raise NotImplementedError

    def urllc_offer(self, gain: Array, link: Link) -> UrllcOffer:
        """What URLLC schedulers are told, given the reported gain."""
        raise NotImplementedError

    def urllc_error(self, sent: UrllcSent, link: Link) -> Array:
        """[users] the chance that each block fails, at its true SINR."""
        raise NotImplementedError

    @cells_last
    def tables(self, link: Link) -> Any:
        """What is worked out once for a lane and a config, and comes back as `link.tables`."""
        return None

    def timing(self, mini_slots: bool = True) -> Timing:
        """The clock of a lane."""
        raise NotImplementedError

    def rules(self, site: Site, lane: tuple[bool, bool], lanes: Collection[Any]) -> Rules:
        """Those of one of a cell's lanes, each given as (by mini-slot, in the uplink)."""
        return Rules()

    def grid(self, site: Site, config: Split, shape: Shape) -> Grid:
        """Lay out both clocks' bands, in arrays of that shape."""
        raise NotImplementedError

    def largest_shape(self, site: Site) -> Shape:
        """Arrays that hold any config."""
        raise NotImplementedError

    def shape(self, site: Site, config: Split) -> Shape:
        """The smallest arrays that hold `config`, or every config of a stack."""
        return self.largest_shape(site)

    def check_holds(self, config: Split, shape: Shape) -> checks.Flag:
        """Whether arrays of that shape have room for the config."""
        return True

    def is_tdd(self) -> bool:
        """Whether both directions take turns on the same frequencies."""
        return False

    def sending_share(self, up: bool) -> float:
        """The share of the time that belongs to one direction."""
        return 1.0

    def remembered_slots(self, up: bool) -> int:
        """Over which a receiver averages what it hears of coupled cells."""
        return 1

    def has_free_control(self) -> bool:
        """Whether grants cost nothing and never fail."""
        return True

    def without_effect(self) -> dict[str, str]:
        """The link's own settings that its others leave no part for, each with the reason."""
        return {}

    def usual_fading(self) -> Model:
        """The fading of a scenario that names none."""
        return Rayleigh()

    def errs_at_target(self) -> bool:
        """Whether a lone cell's URLLC blocks all fail with the chance `block_error`."""
        return False

    def settling_slots(self) -> int:
        """The slots after which link adaptation has forgotten how it started."""
        return 0

    def fixed_blocks(self) -> int | None:
        """The scenario's `blocks`, if the link decides them."""
        return None

    def fixed_numerology(self) -> int | None:
        """The numerology of all lanes, if the link decides it. Then no config moves a PRB."""
        return None

    def blocks_per_step(self, blocks: int) -> int:
        """Slices of a band of `blocks` waste nothing if their edges are multiples of this."""
        return 1
