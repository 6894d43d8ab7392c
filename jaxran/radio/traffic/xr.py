"""Video frames, as 3GPP's studies of extended reality model them (TR 38.838, clause 5).

Frames are periodic. Their sizes and their delays are normal and truncated, and a delay does not
carry over to the next frame.
"""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.radio.model import Link
from jaxran.radio.traffic.periodic import Periodic
from jaxran.settings import Real, number

_JITTER_DEVIATIONS = 2.0  # on either side, at which a delay is cut off
_SIZE_RANGE = 0.5  # likewise, as a share of the mean size


class Xr(Periodic):
    """A flow's `rate_mbps` in frames. A frame is one packet, which arrives with its last bit.

    Frames are periodic, and their sizes and delays are normal and truncated, as in TR 38.838.

    Example:
        Flow(users=4, rate_mbps=30, deadline_ms=10, traffic=Xr(frames_per_s=90))
    """

    frames_per_s: Real = number(60.0, 1, 240, doc="The frame rate")
    jitter_ms: Real = number(2.0, 0, 1e3, doc="Deviation of a frame's delay, cut off at twice this")
    size_deviation: Real = number(
        0.105, 0, 1, doc="Of a frame's size over the mean, cut off at 50 % and 150 %"
    )

    def delay(self, uniform: Array, link: Link) -> Any:
        half = jnp.minimum(_JITTER_DEVIATIONS * self.jitter_ms * link.load_per_ms, 0.5)
        return half * (1 + _truncated(uniform, _JITTER_DEVIATIONS) / _JITTER_DEVIATIONS)

    @cells_last
    def sizes(self, key: Array, link: Link) -> Array:
        """[ticks, users] the size of a frame that arrives then, over the mean."""
        deviation = jnp.maximum(self.size_deviation, 1e-6)
        uniform = draws.uniform(key, link.ticks, link.users)
        return 1 + deviation * _truncated(uniform, _SIZE_RANGE / deviation)


def _truncated(uniform: Array, limit: Any) -> Array:
    """A standard normal draw between -`limit` and `limit`."""
    inside = lax.erf(jnp.asarray(limit / math.sqrt(2), uniform.dtype))
    return math.sqrt(2) * lax.erf_inv(jnp.minimum(inside, 1 - 1e-7) * (2 * uniform - 1))
