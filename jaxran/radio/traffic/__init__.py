"""Models of the arrival of packets."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.radio.model import Link
from jaxran.settings import Settings

MAX_PACKETS_PER_MS = 200


class Traffic(Settings):
    """Base class of the built-in models. Each field may have one value for each user.

    So all the flows of a lane that have one kind of traffic share one call of its model.
    """

    packet_bytes: ClassVar[float | None] = None  # for a flow that sets none


class FullBuffer(Traffic):
    """There is always more to send.

    Example:
        Flow(users=3, traffic=FullBuffer(), min_rate_mbps=2)
    """


def leaders(link: Link, together_share: Any) -> Array:
    """[users] whose timing each user follows: the first of its flow, or else its own."""
    counts = link.flow_users or (link.users,)
    columns = (
        range(link.users),
        *(np.repeat(x, counts) for x in (np.cumsum(counts) - counts, counts)),
    )
    user, first, count = np.array(columns, np.int32).reshape(3, -1, *[1] * np.ndim(link.slot))
    return jnp.where(user - first + 0.5 <= together_share * count, first, user)
