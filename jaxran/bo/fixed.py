"""The method of Zhang's Algorithm 1: a zero-mean process whose kernel never changes."""

from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.bo import gp
from jaxran.bo.guided import Belief, GuidedSearch, incumbent, smoothed, stand_in
from jaxran.bo.method import Observations

# The least noise variance at which the factor stays accurate, by the size of a float in bytes.
_JITTER = {4: 1e-5, 8: 1e-10}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FixedGP(GuidedSearch):
    """A process of zero mean and unit variance on the values as they are, which suits those near 1.

    A step costs O(n^2). It ranks 64 candidates, and climbs the best for 8 evaluations.

    Args:
        acquisition: As for `FittedGP`.
        xi: How far to lean towards exploring. For "ei" and "pi" it is in the objective's units.
        lengthscale: Of the squared-exponential kernel, as a share of each side of the box.
        noise_variance: In the objective's units, squared.
        revisits: Whether it may evaluate a point again, as Zhang's algorithm does.

    Example:
        method = bo.FixedGP(lengthscale=0.3)
    """

    xi: ArrayLike = 0.01
    lengthscale: ArrayLike = 1.0
    noise_variance: ArrayLike = 0.0
    revisits: bool = field(default=False, metadata={"static": True})

    effort: ClassVar[dict[str, int]] = {"candidates": 64, "starts": 1, "evaluations": 8}

    def check(self) -> checks.Flag:
        return (
            super().check()
            & checks.in_range("lengthscale", self.lengthscale, 1e-6)
            & checks.in_range("noise_variance", self.noise_variance, 0)
        )

    def init(self, empty: Observations) -> Belief:
        belief, dtype = super().init(empty), empty.x.dtype
        lengthscale = jnp.full(empty.x.shape[1], self.lengthscale, dtype)
        noise = jnp.maximum(jnp.asarray(self.noise_variance, dtype), self.jitter(empty))
        posterior = belief.posterior._replace(lengthscale=lengthscale)
        return belief._replace(posterior=posterior, noise_variance=noise)

    def jitter(self, seen: Observations) -> float:
        """The least noise variance that is taken."""
        return _JITTER[seen.x.dtype.itemsize]

    def update(self, model: Belief, seen: Observations) -> Belief:
        row = seen.size - 1
        point, y = seen.x[row], seen.values[row]
        y = jnp.where(jnp.isnan(y), stand_in(model.posterior, point, model.incumbent), y)
        posterior = gp.extend(model.posterior, row, point, y, model.noise_variance)
        values = smoothed(posterior, seen) if seen.noisy else seen.values
        best_x, best = incumbent(seen, values)
        return model._replace(posterior=posterior, incumbent_x=best_x, incumbent=best)
