"""Zhang's additive process (eqs. 40 to 44): a sum of independent ones, seen only as their sum."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.bo import gp
from jaxran.bo.fixed import FixedGP
from jaxran.bo.guided import Belief, incumbent
from jaxran.bo.method import Observations, uniform_point

MAX_GROUPS = 1024


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdditiveGP(FixedGP):
    """A `FixedGP` for each of `groups` equal runs of the axes. The objective is their sum.

    Each group maximises its own acquisition, and the objective is evaluated once at all their
    choices together. A group's own value is never seen, so its best so far is its posterior mean.
    With one group it is `FixedGP`.

    Example:
        method = bo.AdditiveGP(groups=4)  # in a box of 12 axes, 3 in each
    """

    groups: int = field(default=1, metadata={"static": True})

    def check(self) -> checks.Flag:
        checks.size("groups", self.groups, 1, MAX_GROUPS)
        return super().check()

    def init(self, empty: Observations) -> Belief:
        dims = empty.x.shape[1]
        message = f"the box's {dims} axes do not divide into {self.groups} groups"
        checks.require(dims % self.groups == 0, message)
        belief = super().init(empty)
        return belief._replace(
            noise_variance=jnp.maximum(belief.noise_variance, self.groups * self.jitter(empty)),
            incumbent=jnp.zeros(self.groups, empty.x.dtype),
        )

    def update(self, model: Belief, seen: Observations) -> Belief:
        row = seen.size - 1
        point, y = seen.x[row], seen.values[row]
        mean, std = gp.predict_sum(model.posterior, point, self.groups)
        y = jnp.where(jnp.isnan(y), jnp.minimum(mean, model.incumbent.sum()) - 2 * std, y)
        posterior = gp.extend(model.posterior, row, point, y, model.noise_variance, self.groups)

        # No group's value is ever seen. It is taken as its mean, plus an equal share of what the
        # means leave unexplained.
        means = gp.means_at_own_points(posterior, self.groups)
        total = means.sum(axis=0)
        values = jnp.where(jnp.isnan(seen.values), jnp.nan, total) if seen.noisy else seen.values
        own = (means - total / self.groups) + values / self.groups
        best_x, best = jax.vmap(incumbent, (None, 0))(seen, own)  # each group's best row, whole
        group_of_axis = jnp.arange(point.size) // (point.size // self.groups)
        best_x = best_x[group_of_axis, jnp.arange(point.size)]
        return model._replace(posterior=posterior, incumbent_x=best_x, incumbent=best)

    def propose(self, key: Array, model: Belief, seen: Observations, first: Array) -> Array:
        def in_group(key: Array, posterior: gp.Posterior, best_x: Array, best: Array) -> Array:
            belief = model._replace(posterior=posterior, incumbent_x=best_x, incumbent=best)
            return self.most_promising(key, belief)

        def chosen() -> Array:
            others = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(2, self.groups + 1))
            return jax.vmap(in_group, (0, gp.GROUP_AXES, 0, 0))(
                jnp.concatenate([key[None], others]),
                gp.in_groups(model.posterior, self.groups),
                model.incumbent_x.reshape(self.groups, -1),
                model.incumbent,
            ).ravel()

        return jax.lax.cond(first, lambda: uniform_point(key, seen), chosen)

    def estimate(self, model: Belief, seen: Observations) -> Array:
        means = gp.means_at_own_points(model.posterior, self.groups).sum(axis=0)
        return jnp.where(jnp.isnan(seen.values), jnp.nan, means)
