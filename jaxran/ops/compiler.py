"""What differs between the CPU and an accelerator."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` apart from its callers on the CPU, with its inputs and results stored.

    XLA's CPU backend inlines cheap operations into each use until loops are too tangled to
    vectorise, and `optimization_barrier` does not stop it. A branch that it cannot resolve does.
    """
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if jax.default_backend() != "cpu":
            return compiled(*args)
        shapes = compiled.eval_shape(*args)

        def never(*_: Any) -> Any:
            return jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes)

        return lax.cond(lax.optimization_barrier(True), compiled, never, *args)

    return call
