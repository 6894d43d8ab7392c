"""How a function is laid out for the compiler. Nothing here changes what it computes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

# Inside `with as_accelerator(True):` the CPU takes the branches that a GPU or a TPU takes.
as_accelerator = jax.make_user_context(default_value=False)


def on_cpu() -> bool:
    """Whether work should be sized and laid out for a CPU."""
    return jax.default_backend() == "cpu" and not as_accelerator.value


def by_platform(*args: Any, cpu: Callable[..., Any], accelerator: Callable[..., Any]) -> Any:
    """Call the form that suits the platform for which the code is lowered."""
    if as_accelerator.value:
        return accelerator(*args)
    return lax.platform_dependent(*args, cpu=cpu, default=accelerator)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` apart from its callers on the CPU, with its inputs and results stored.

    XLA's CPU backend inlines cheap operations into each use until loops are too tangled to
    vectorise, and `optimization_barrier` does not stop it. A call that it may not inline does.
    """
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not on_cpu():
            return compiled(*args)
        return set_xla_metadata(compiled(*args), inlineable="false")

    return call


def in_turn(
    step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any
) -> tuple[Any, Any]:
    """`lax.scan` over a few steps.

    A loop copies each array that it carries or returns, in a kernel of its own. So an accelerator
    gets no loop.
    """
    steps = len(jax.tree.leaves(inputs)[0])
    if steps > 1:
        return lax.scan(step, carry, inputs, unroll=not on_cpu())
    carry, outputs = step(carry, jax.tree.map(lambda leaf: leaf[0], inputs))
    return carry, jax.tree.map(lambda leaf: leaf[None], outputs)


def rarely(needed: Array, work: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`work()`. A CPU skips it while no entry of `needed` is true, and then both must agree."""
    return lax.cond(needed.any(), work, otherwise) if on_cpu() else work()


def choose(flag: Any, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over whole pytrees."""
    return jax.tree.map(functools.partial(jnp.where, flag), if_true, if_false)


def only_if(flag: Array, change: Callable[[Any], Any], state: Any) -> Any:
    """`change(state)` if `flag`, and else `state`. Unlike a `cond`, a loop does not copy it."""
    return lax.fori_loop(0, jnp.int32(flag), lambda _, state: change(state), state)


@jax.custom_batching.custom_vmap
def anywhere(flag: Array) -> Array:
    """Whether `flag` holds in any entry of the batches that `vmap` makes.

    The answer is one value for them all, so a `cond` or a loop on it can still skip its work.
    """
    return flag


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: Any, flag: Array) -> tuple[Array, bool]:
    return anywhere(flag.any(axis=0) if batched[0] else flag), False


def renewed(flag: Array, make: Callable[..., Any], old: Any, *args: Any) -> Any:
    """`make(*args)` if `flag`, and else `old`.

    Under `vmap` nothing is made until some flag holds, and a batch that is on the last axis of
    `old` stays there.
    """

    def rarely_changed(needed: Array, change: Callable[[Any], Any], old: Any) -> Any:
        # Without the `cond`, XLA would lift `make` out of the loop, and always run it.
        return only_if(needed, lambda old: lax.cond(needed, change, lambda old: old, old), old)

    @jax.custom_batching.custom_vmap
    def either(flag: Array, old: Any, args: Any) -> Any:
        return rarely_changed(flag, lambda _: make(*args), old)

    @either.def_vmap
    def in_batch(size: int, batched: Any, flag: Array, old: Any, args: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, batched)

        def last(function: Callable[..., Any], axes: Any, *args: Any) -> Any:
            return jax.vmap(function, axes, -1, axis_size=size)(*args)

        def change(old: Any) -> Any:
            return choose(flag, last(make, axes[2], *args), old)

        new = rarely_changed(anywhere(flag.any()), change, last(lambda x: x, (axes[1],), old))
        first = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), new)
        return first, jax.tree.map(lambda _: True, new)

    return either(flag, old, args)


def column(values: Any, like: Array) -> Array:
    """Constant `values` along a new first axis, to broadcast against arrays such as `like`."""
    return jnp.asarray(np.reshape(values, (-1, *[1] * like.ndim)), like.dtype)
