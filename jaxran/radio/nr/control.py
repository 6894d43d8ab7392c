"""The control channel (PDCCH): how many CCEs a grant takes, and how often it is missed.

A CCE is 6 PRBs for one symbol (TS 38.211, 7.3.2). No published curve for its polar code reaches
1e-5, so a grant counts as an LDPC block of 64 bits, on 54 QPSK symbols for each CCE. It is spread
over the user's whole band. Arrays end in an axis of cells.

A TTI has control_symbols x PRBs / 6 CCEs, and the uplink gets its share of them by its TTIs. Slots
and mini-slots are each sure of half of a direction's CCEs, and mini-slots also get what the slots
leave. A grant takes 1, 2, 4, 8 or 16: the fewest at which the reported SINR meets an error of 1 %,
or of `block_error` in mini-slots. The true SINR decides whether it is missed.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops.cells import shared
from jaxran.ops.sums import count
from jaxran.radio.nr import errors
from jaxran.radio.nr.carrier import Carrier
from jaxran.radio.nr.frame import Frame
from jaxran.radio.nr.sizes import SYMBOLS_PER_SLOT

USUAL_ERROR = 0.01  # of a grant for a TTI, as in the conformance tests of TS 38.101-4, 5.3
_LEVELS = (1, 2, 4, 8, 16)
_PRBS_PER_CCE, _SYMBOLS_PER_CCE, _BITS, _QPSK = 6, 54, 64.0, 2


def pool(carrier: Carrier, frame: Frame, has_uplink: bool) -> int:
    """The CCEs for one TTI of one direction. The downlink's TTIs carry the grants of both."""
    down, up = (way.reshape(-1, SYMBOLS_PER_SLOT).any(axis=1).sum() for way in frame.directions())
    cces = frame.control_symbols * carrier.prbs // _PRBS_PER_CCE
    return int(cces * down // (down + up * has_uplink))


def required_sinr(target: Array) -> Array:
    """[levels] at which a grant of each aggregation level is missed so often."""
    return errors.required_sinr(target, 1, _BITS, _SYMBOLS_PER_CCE * shared(_LEVELS, float), _QPSK)


def level(believed: Array, required: Array, most: int) -> Array:
    """[users] the fewest CCEs that meet the target, or else the highest level within `most`."""
    return 1 << count(believed < required[: len(levels(most)) - 1, None], 0)


def levels(most: int) -> np.ndarray:
    """The numbers of CCEs that a grant can take, where a TTI has so many."""
    return np.array([each for each in _LEVELS if each <= max(most, 1)])


def missed(sinr: Array, cces: Array) -> Array:
    """[users] the chance of missing a grant."""
    uses = _SYMBOLS_PER_CCE * cces.astype(sinr.dtype)
    return errors.code_block_error(jnp.maximum(sinr, 0), _BITS, uses, _QPSK)
