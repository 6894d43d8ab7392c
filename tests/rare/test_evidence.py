"""Limits from weighted episodes, on plain NumPy draws."""

import numpy as np
from scipy import stats

from jaxran.rare.evidence import Evidence
from jaxran.rare.sampling import Sums


def estimates(lost, packets, reach=1):
    """From [..., episodes] weighted packets, with weights of 3 at most."""
    packets = np.broadcast_to(packets, lost.shape)
    terms = lost, packets, lost**2, lost * packets, packets**2, lost > 0
    sums = Sums(*(np.sum(term, axis=-1) for term in terms), lost.max(axis=-1))
    return Evidence.of(sums, lost.shape[-1], 3).estimates(reach)


def test_limits_cover_a_normal_tail_from_few_episodes_or_many():
    random, exact = np.random.default_rng(0), stats.norm.sf(6)
    for episodes in (60, 3000):
        x = random.normal(size=(400, episodes)) + 6 * (random.random((400, episodes)) > 1 / 3)
        weight = 1 / (1 / 3 + 2 / 3 * np.exp(6 * x - 18))
        loss = estimates(weight * (x > 6), weight)
        assert np.mean((loss.low <= exact) & (exact <= loss.high)) > 0.93
        assert loss.settled.all() if episodes > 1000 else loss.settled.mean() < 0.2
    assert loss.within(0.25).mean() > 0.9


def test_a_few_large_weights_settle_nothing():
    lost = np.append([1e-4, 2e-4], np.full(9998, 1e-12))
    loss = estimates(lost, 1.0)
    assert loss.mean < 1e-7 and not loss.settled and (loss.low, loss.high) == (0, 2e-4)


def test_limits_when_little_is_seen():
    counting = 3 * stats.gamma.ppf(0.9875, 1) / 1000
    limits = [estimates(np.zeros(1000), 1.0, reach).high for reach in (0.9, 1, 4)]
    np.testing.assert_allclose(limits, [counting, 1e-9, 1e-13])
    np.testing.assert_allclose(estimates(1e-20 * np.eye(1000)[0], 1.0).high, counting)
    untilted = estimates(np.full(1000, 1e-9), 1.0, reach=0)
    np.testing.assert_allclose([untilted.mean, untilted.high], [1e-9, counting], rtol=1e-3)
    np.testing.assert_allclose(estimates(np.ones(1000), 1.0)[:3], [1, 1 - counting, 1])
    assert estimates(np.zeros(1000), 0.0)[:3] == (0, 0, 1)
