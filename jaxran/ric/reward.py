"""What an interval is worth to a controller."""

from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxran.cell.metrics import Metrics, pooled, urllc_loss
from jaxran.radio.grid import BLOCK_MHZ
from jaxran.scenario import Scenario
from jaxran.settings import Settings, number


class Reward(Settings):
    """eMBB's throughput, less penalties for unsatisfied users and for lost URLLC packets.

        efficiency_weight x Mbit/s for each MHz + throughput_weight x Mbit/s
        - embb_weight x [embb_target - eMBB SSR]+ - urllc_weight x [urllc_target - URLLC SSR]+
        - loss_weight x log10(1 + URLLC loss / loss_target)
        - excess_weight x [URLLC loss - loss_target]+

    With other flows, eMBB stands for all that go by slot, and the loss is that of all packets.

    Example:
        Reward(loss_target=1e-4).of(jaxran.simulate(key, scenario, config), scenario)
    """

    throughput_weight: Any = number(0.0, 0, 1e6, doc="Reward for each Mbit/s of eMBB")
    embb_weight: Any = number(5.0, 0, 1e6, doc="Weight of eMBB's shortfall in SSR")
    embb_target: Any = number(0.9, 0, 1, doc="The eMBB SSR that brings no penalty")
    urllc_weight: Any = number(0.0, 0, 1e6, doc="Weight of URLLC's shortfall in SSR")
    urllc_target: Any = number(0.99, 0, 1, doc="The URLLC SSR that brings no penalty")
    efficiency_weight: Any = number(0.2, 0, 1e6, doc="Reward for each Mbit/s of eMBB in a MHz")
    loss_weight: Any = number(1.0, 0, 1e6, doc="Penalty for each tenfold of URLLC's loss target")
    loss_target: Any = number(1e-3, 1e-9, 1, doc="The URLLC loss below which the penalty fades")
    excess_weight: Any = number(100.0, 0, 1e6, doc="Penalty for the loss above that target")

    @classmethod
    def paper(cls, **fields: Any) -> Self:
        """Setayesh et al.'s eq. 7, which prices URLLC's SSR and not its loss."""
        unpriced = dict.fromkeys(("efficiency_weight", "loss_weight", "excess_weight"), 0.0)
        return cls(**{"throughput_weight": 0.01, "urllc_weight": 5.0} | unpriced | fields)

    @classmethod
    def noted(cls, notes: Mapping[str, Any]) -> Self:
        """The reward in a stored file's notes. What they do not state is as in eq. 7."""
        table = notes["reward"] if isinstance(notes.get("reward"), dict) else notes
        return cls.paper(**{name: table[name] for name in cls().values() if name in table})

    def of(self, metrics: Metrics, scenario: Scenario) -> Array:
        """The reward of each cell.

        Args:
            metrics: Of one cell, or of many along a leading axis.
            scenario: The one that was run. It gives the bandwidth and the block error.

        Returns:
            One number, or [cells].
        """
        metrics = pooled(metrics) if metrics.flows else metrics
        return self(
            metrics.embb_throughput_mbps,
            metrics.embb_ssr,
            metrics.urllc_ssr,
            urllc_loss(metrics, scenario.block_error),
            BLOCK_MHZ * scenario.blocks,
        )

    def __call__(
        self, throughput_mbps: Any, embb_ssr: Any, urllc_ssr: Any, loss: Any, mhz: Any
    ) -> Array:
        """The reward of these values."""
        reward = (
            self.throughput_weight * throughput_mbps
            - self.embb_weight * jnp.maximum(self.embb_target - embb_ssr, 0)
            - self.urllc_weight * jnp.maximum(self.urllc_target - urllc_ssr, 0)
        )
        penalty = self.loss_weight * jnp.log10(1 + loss / self.loss_target)
        penalty += self.excess_weight * jnp.maximum(loss - self.loss_target, 0)
        return reward + self.efficiency_weight * throughput_mbps / mhz - penalty
