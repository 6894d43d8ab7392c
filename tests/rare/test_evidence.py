"""Limits from runs and from weighted episodes, on plain NumPy draws."""

import numpy as np
from scipy import stats

from jaxran.rare.evidence import Estimates, Evidence
from jaxran.rare.sums import Sums
from jaxran.rare.verdicts import combined


def estimates(lost, packets, unseen=0):
    """From [..., samples] weighted packets."""
    packets = np.broadcast_to(packets, lost.shape)
    terms = lost, packets, lost**2, lost * packets, packets**2, lost > 0
    sums = Sums(*(np.sum(term, axis=-1) for term in terms), lost.max(axis=-1))
    return Evidence.of(sums, lost.shape[-1], unseen).estimates(tails=(0.0125, 0.0125))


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
    assert loss.mean < 1e-7 and not loss.settled


def test_a_run_of_losses_is_one_event():
    random, exact = np.random.default_rng(0), 3e-3
    lost = 100.0 * (random.random((400, 1000)) < exact)  # a run loses all its 100 packets, or none
    loss = estimates(lost, 100.0, unseen=100)
    assert np.mean((loss.low <= exact) & (exact <= loss.high)) > 0.97


def test_limits_when_nothing_is_seen():
    poisson = stats.gamma.ppf(0.9875, 1) / 1000
    np.testing.assert_allclose(estimates(np.zeros(1000), 1.0, 1)[:3], [0, 0, poisson])
    np.testing.assert_allclose(estimates(np.full(1000, 1e-20), 1.0, 1).high, poisson)
    np.testing.assert_allclose(estimates(np.ones(1000), 1.0, 1)[:3], [1, 1 - poisson, 1])
    assert estimates(np.zeros(1000), 0.0)[:3] == (0, 0, 1)


def test_an_estimate_counts_only_below_the_count_and_in_agreement_with_it():
    def both(counted, estimate):
        loss, is_estimated = combined(*(Estimates(*map(np.array, x)) for x in (counted, estimate)))
        return (*map(float, loss[:3]), bool(is_estimated))

    nothing, a_few, many = (0, 0, 1e-5, False), (8e-6, 2e-6, 3e-5, False), (8e-6, 6e-6, 1e-5, True)
    assert both(nothing, (1e-9, 8e-10, 2e-9, True)) == (1e-9, 8e-10, 2e-9, True)
    assert both(nothing, (1e-9, 0, 1, False)) == (0, 0, 1e-5, False)  # it has found nothing
    assert both(a_few, (1e-9, 8e-10, 2e-9, True)) == (8e-6, 2e-6, 3e-5, False)
    assert both(many, (6e-6, 5e-6, 7e-6, True)) == (8e-6, 6e-6, 1e-5, False)
    assert both(nothing, (1e-3, 8e-4, 2e-3, True)) == (0, 0, 2e-3, False)
