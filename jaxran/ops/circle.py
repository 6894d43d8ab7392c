"""Cosines and sines that vectorise."""

import math

import jax.numpy as jnp
from jax import Array


def unit_circle(turns: Array) -> tuple[Array, Array]:
    """The cosine and sine of 2 pi turns, to 1e-6: Taylor series of half the angle, then doubled.

    Unlike `jnp.cos`, this vectorises on the CPU.
    """
    half = math.pi * (turns - jnp.floor(turns + 0.5))
    cosine = sine = jnp.ones_like(half)
    for order in range(12, 0, -2):
        cosine = 1 - cosine * (half * half * (1 / (order * (order - 1))))
        sine = 1 - sine * (half * half * (1 / (order * (order + 1))))
    sine *= half
    return 1 - 2 * sine * sine, 2 * sine * cosine
