import jax
import numpy as np
import pytest

from jaxran import InputError, Scenario, radio
from jaxran.radio.model import init_state
from tests.radio.helpers import link_of


@jax.jit
def arrivals(scenario, loads):
    """[cells, mini-slots, users], at one load a slot."""

    def link(load):
        return link_of(scenario.replace(urllc_packets_per_ms=load), "urllc")

    def cell(key):
        def slot(state, inputs):
            return scenario.traffic(inputs[0], state, link(inputs[1]))

        keys = jax.random.split(key, len(loads) + 1)
        state = init_state(scenario.traffic, keys[0], link(loads[0]))
        return jax.lax.scan(slot, state, (keys[1:], loads))[1].reshape(-1, scenario.urllc_users)

    return jax.vmap(cell)(jax.random.split(jax.random.key(0), 1000))


def steady(traffic, load, factors=(1, 1, 1, 0.5)):
    """The packets, and each user's mean a mini-slot."""
    packets = arrivals(Scenario(traffic=traffic, load_factors=factors), np.full(30, float(load)))
    return np.asarray(packets), load * np.array(factors) / 7


def assert_moments(packets, mean, variance, rtol):
    np.testing.assert_allclose(packets.mean(axis=(0, 1)), mean, rtol=rtol)
    np.testing.assert_allclose(packets.var(axis=(0, 1)), variance, rtol=1.5 * rtol)


@pytest.mark.parametrize("load", [1.5, 200])
def test_poisson_gives_each_user_its_own_load(load):
    packets, mean = steady(radio.Poisson(), load)
    assert_moments(packets, mean, mean, rtol=0.02)


@pytest.mark.parametrize(("load", "jitter_ms"), [(1.5, 0), (1.5, 0.1), (4, 0.2), (45, 1), (199, 0)])
def test_periodic_has_its_stated_mean_and_variance(load, jitter_ms):
    packets, mean = steady(radio.Periodic(jitter_ms=jitter_ms), load)
    grid = np.linspace(0, 1, 200)
    jitter = np.minimum(7 * mean * jitter_ms, 1)
    spread = np.subtract.outer(grid, grid).reshape(-1, 1) * jitter
    pairs = sum(2 * np.maximum(mean - np.abs(k + spread), 0).mean(axis=0) for k in range(1, 31))
    assert_moments(packets, mean, mean - mean**2 + pairs, rtol=0.015)


def test_periodic_packets_keep_their_period_and_can_start_together():
    packets, _ = steady(radio.Periodic(jitter_ms=0, together_share=0.5), 0.5, (1, 1, 1, 0))
    assert set(np.diff(np.flatnonzero(packets[0, :, 0]))) == {14}
    assert (
        (packets[..., 0] == packets[..., 1]).mean()
        == 1
        > (packets[..., 0] == packets[..., 2]).mean()
    )
    assert not packets[..., 3].any()


def test_periodic_follows_a_changing_load_without_losing_or_repeating_a_packet():
    loads = np.random.default_rng(0).choice([0, 0.1, 0.7, 3, 40], 30)
    scenario = Scenario(traffic=radio.Periodic(jitter_ms=0.5), load_factors=[1] * 4)
    packets = np.asarray(arrivals(scenario, loads))
    so_far = packets.cumsum(axis=1)[:, 6::7]
    assert packets.min() == 0 and np.abs(so_far - loads.cumsum()[:, None]).max() < 2


@pytest.mark.parametrize(
    ("load", "on_share", "burst_ms"), [(3, 0.25, 0.5), (60, 0.4, 1), (3, 1, 1)]
)
def test_bursts_have_their_stated_mean_variance_and_covariances(load, on_share, burst_ms):
    traffic = radio.Bursts(on_share=on_share, burst_ms=burst_ms, together_share=0.5)
    packets, mean = steady(traffic, load)
    excess = mean**2 * (1 - on_share) / on_share
    assert_moments(packets, mean, mean + excess, rtol=0.04)
    off = packets - mean
    close = {"abs": 0.03 * (mean + excess)[0]}
    assert np.mean(off[..., 0] * off[..., 1]) == pytest.approx(excess[0], **close)
    assert np.mean(off[..., 0] * off[..., 2]) == pytest.approx(0, **close)
    decay = np.exp(-3 / 7 / (burst_ms * (1 - on_share))) if on_share < 1 else 0
    assert np.mean(off[:, 3:, 2] * off[:, :-3, 2]) == pytest.approx(excess[2] * decay, **close)


def test_no_users_peak_may_pass_the_limit():
    scenario = Scenario(traffic=radio.Bursts(on_share=0.1), load_factors=[1, 2, 1, 1])
    assert scenario.highest_load() == pytest.approx(10)
    with pytest.raises(InputError, match="urllc_packets_per_ms"):
        scenario.replace(urllc_packets_per_ms=10.1)
    valid = jax.vmap(lambda share: scenario.replace(**{"traffic.on_share": share}).check())
    assert valid(np.array([0.1, 0.01, 2])).tolist() == [True, False, False]
