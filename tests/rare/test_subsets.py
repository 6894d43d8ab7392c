"""Subset simulation on normal values, whose tails are known, and the tapes that it moves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxran.ops import draws
from jaxran.rare import tapes
from jaxran.rare.subsets import Samples, climb


def climbed(scores_of, value_of, seed, size=6000):
    """The estimate, and its standard error by families."""
    random = np.random.default_rng(seed)

    def samples(x):
        value = 1.0 * value_of(x)
        return Samples(x, np.column_stack([value, *scores_of(x)]), value, value.copy())

    def move(x, kinds, angle):
        noise = random.normal(size=x.shape)
        return samples(np.cos(angle)[:, None] * x + np.sin(angle)[:, None] * noise)

    sums, first = np.zeros(size), samples(random.normal(size=(size, 20)))
    for stratum in climb(first, move, np.ones(1), np.inf, 0.0, random):
        np.add.at(sums, stratum.family, stratum.weight * stratum.results)
    return sums.mean(), np.sqrt(np.sum(sums**2)) / size


def test_two_causes_beside_a_score_that_leads_nowhere():
    def scores(x):
        return x[:, :9].sum(axis=1) / 3, -np.hypot(x[:, 10], x[:, 11]), x[:, 12]

    def value(x):
        first, second, _ = scores(x)
        return (first > 4.5) | (second > -2.6e-3)

    exact = stats.norm.sf(4.5) + 2.6e-3**2 / 2
    mean, error = np.transpose([climbed(scores, value, seed) for seed in range(40)])
    assert mean.mean() == pytest.approx(exact, rel=0.15)
    assert np.mean(abs(mean - exact) < 2.5 * error) > 0.85


def test_a_cause_that_no_score_knows_still_counts():
    found = [climbed(lambda x: x.T[:2], lambda x: x[:, 5] > 3, seed)[0] for seed in range(40)]
    assert np.mean(found) == pytest.approx(stats.norm.sf(3), rel=0.2)


def test_a_climb_that_finds_nothing_ends():
    assert climbed(lambda x: [x[:, 0] > 0], lambda x: x[:, 0] > 99, 0) == (0, 0)


@pytest.mark.parametrize(
    "draw", [draws.uniform, draws.fine_uniform, draws.exponential, draws.complex_normal]
)
def test_a_tape_gives_the_law_of_a_key(draw):
    tape = draws.Tape(jax.random.normal(jax.random.key(0), (40_000,)))
    first, second = (draw(part, 100, 100).ravel() for part in draws.slot_keys(tape, 0, 2))
    assert stats.ks_2samp(first, draw(jax.random.key(1), 100, 100).ravel()).pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_a_move_keeps_the_law_and_changes_only_what_it_names():
    normals = jax.random.normal(jax.random.key(0), (2, 1, 4, 5000, 1))
    slots = {("urllc", "fading"): normals[0], ("urllc", "traffic"): normals[1]}
    old = tapes.Chance(jnp.zeros(2, jnp.uint32), jnp.zeros((1, 16, 2), jnp.uint32), {}, slots)
    move = tapes.Move(jax.random.key(1), 0.6, np.equal(tapes.PARTS, "fading"), jnp.array([1, 3]), 1)
    new = tapes.moved(old, move, 4)
    assert not new.keys.any() and (new.slots["urllc", "traffic"] == normals[1]).all()
    both = zip(new.slots["urllc", "fading"][0, ..., 0], normals[0, 0, ..., 0], strict=True)
    kept = [np.corrcoef(*each)[0, 1] for each in both]
    np.testing.assert_allclose(kept, [1, np.cos(0.6), np.cos(0.6), 1], atol=0.02)
    assert stats.kstest(new.slots["urllc", "fading"].ravel(), "norm").pvalue > 0.01
