import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from jaxran import Scenario
from jaxran.ops import draws
from jaxran.radio.channel import log_distance as channel
from jaxran.radio.fading import rayleigh as fading
from jaxran.radio.model import Link
from jaxran.radio.traffic import poisson as traffic

KEY = jax.random.key(7)


def test_generator_is_threefry():
    counters = np.random.default_rng(0).integers(0, 2**32, (2, 50), dtype=np.uint32)
    expected = threefry_2x32(jax.random.key_data(KEY), counters.ravel()).reshape(2, -1)
    np.testing.assert_array_equal(draws.threefry(KEY, *counters), expected)


def test_a_narrow_grid_is_a_corner_of_a_wide_one():
    np.testing.assert_array_equal(draws.uniform(KEY, 3, 5), draws.uniform(KEY, 6, 48)[:3, :5])


def test_fading_is_exponential_and_uncorrelated():
    link = Link(Scenario(), "embb", 200, prb_center_mhz=np.arange(500))
    gains = np.asarray(fading.Rayleigh()(KEY, (), link)[1])
    assert stats.kstest(gains.ravel(), "expon").pvalue > 0.01
    assert abs(np.corrcoef(gains[:, 1:].ravel(), gains[:, :-1].ravel())[0, 1]) < 0.01
    assert abs(np.corrcoef(gains[1:].ravel(), gains[:-1].ravel())[0, 1]) < 0.01


def test_users_are_uniform_over_the_ring_with_normal_shadowing():
    distance_m, normal = channel.drop(KEY, Link(Scenario(), "embb", 20_000))
    area = (np.asarray(distance_m) ** 2 - 35**2) / (500**2 - 35**2)
    assert stats.kstest(area, "uniform").pvalue > 0.01
    assert stats.kstest(normal, "norm").pvalue > 0.01


def poisson_counts(key, mean, users):
    return traffic.inverted(key, traffic.upper_tails(mean), users)


@pytest.mark.parametrize("mean", [0.0, 0.2, 7.0, 200 / 7])
def test_poisson_counts_invert_the_exact_tail(mean):
    counts = jax.jit(poisson_counts, static_argnums=2)(KEY, mean, 20_000)
    draw = np.asarray(draws.fine_uniform(KEY, 7, 20_000), float)
    expected = np.sum(draw[..., None] < stats.poisson.sf(np.arange(120), mean), axis=-1)
    assert np.mean(counts != expected) < 1e-3
    assert np.abs(counts - expected).max() <= 1


@pytest.mark.parametrize("mean", [0.2, 200 / 7])
def test_the_rarest_draw_reaches_far_into_the_poisson_tail(monkeypatch, mean):
    monkeypatch.setattr(draws, "fine_uniform", lambda _, *shape: jnp.full(shape, 2.0**-65))
    expected = np.sum(stats.poisson.sf(np.arange(200), mean) > 2.0**-65)
    assert abs(poisson_counts(KEY, mean, 1)[0, 0] - expected) <= 1


def test_draws_in_one_long_row_keep_their_addresses():
    uniform = np.asarray(draws.uniform(KEY, 3, 5), float)
    np.testing.assert_allclose(draws.exponential(KEY, 3, 5), -np.log(uniform), rtol=1e-6)
    words = draws.threefry(KEY, *np.indices((3, 5), np.uint32))[1]
    normal = np.sqrt(-np.log(uniform)) * np.exp(2j * np.pi * np.asarray(words >> 8) / 2**24)
    np.testing.assert_allclose(
        draws.complex_normal(KEY, 3, 5), [normal.real, normal.imag], atol=1e-5
    )
