import numpy as np
import pytest
import xarray as xr
from scipy import stats

from jaxran.report import sweep_summary
from jaxran.run.intervals import (
    binomial_interval,
    mean_interval,
    pooled_limits,
    share_interval,
    share_limits,
)


def test_the_mean_interval_is_students():
    samples = np.random.default_rng(0).normal(size=9)
    expected = stats.ttest_1samp(samples, 0).confidence_interval()
    assert mean_interval(samples)[1:] == pytest.approx(expected)
    assert np.isnan(mean_interval([1.0]).low)


@pytest.mark.parametrize("cells", [16, 64, 1024])
@pytest.mark.parametrize("bad_share", [0.003, 0.02, 0.3])
def test_the_share_interval_covers_when_losses_bunch_in_a_few_cells(bad_share, cells):
    rng, shape, floor = np.random.default_rng(1), (400, cells), 1e-3
    packets = rng.poisson(100, shape)
    lost = rng.binomial(packets, np.where(rng.random(shape) < bad_share, rng.random(shape), floor))
    truth = bad_share / 2 + (1 - bad_share) * floor
    _, low, high = share_limits(lost, packets)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93


@pytest.mark.parametrize("cells", [2, 5, 64])
def test_fewer_losses_never_raise_a_limit(cells):
    rng = np.random.default_rng(cells)
    packets = 1 + rng.poisson(rng.choice([2, 100], (1000, 1)), (1000, cells))
    lost = rng.binomial(packets, rng.beta(*10 ** rng.uniform(-2, 1, (2, 1000, 1)), packets.shape))
    fewer = lost - (np.arange(cells) == 0) * (lost > 0)
    assert np.all(share_limits(fewer, packets) <= share_limits(lost, packets) + 1e-9)


def test_the_share_interval_matches_drawn_weights():
    rng = np.random.default_rng(2)
    packets = rng.poisson(100, 40)
    lost = rng.binomial(packets, rng.beta(0.3, 2, 40))
    weights, added = rng.exponential(size=(41, 100_000)), packets @ packets / packets.sum()
    total = np.append(packets, added) @ weights
    low = np.quantile(np.append(lost, 0) @ weights / total, 0.025)
    high = np.quantile(np.append(lost, added) @ weights / total, 0.975)
    assert share_interval(lost, packets)[1:] == pytest.approx((low, high), rel=0.02)


def test_pooled_limits_shrink_with_the_root_of_the_count():
    pooled = pooled_limits(np.full(4, 0.2), np.full(4, 0.1), np.full(4, 0.6))
    assert pooled == pytest.approx([0.2, 0.15, 0.4])


@pytest.mark.parametrize("count", [0, 7, 40])
def test_the_binomial_interval_is_exact(count):
    expected = stats.binomtest(count, 40).proportion_ci()
    assert binomial_interval(np.arange(40) < count)[1:] == pytest.approx(expected, abs=1e-9)


def test_a_sweep_shows_a_loss_that_no_seed_saw_as_a_bound(capsys):
    lost = np.array([[0, 0], [0, 30]])[..., None] * (np.arange(64) == 0)  # [power, seed, cell]
    limits = 1e-6 + share_limits(lost, np.full(lost.shape, 100))
    values = dict(zip(("urllc_loss", "urllc_loss_low", "urllc_loss_high"), limits, strict=True))
    values["urllc_lost"] = lost.mean(axis=-1)
    results = xr.Dataset(
        {name: (("power_w", "seed"), each) for name, each in values.items()},
        {"power_w": [2.0, 1.0], "seed": [0, 1]},
    )
    sweep_summary.show_results(results, ("urllc_loss",))
    unseen, seen = capsys.readouterr().out.splitlines()[2:4]
    assert "< 0.03" in unseen and "1e-06" not in unseen and "0.002345 (" in seen
    high = sweep_summary.over_seeds(results, "urllc_loss")["high"].values
    assert 3 / 128 < high[0] < high[1]


def test_no_events_give_an_upper_bound_from_the_number_of_samples():
    assert share_interval(np.zeros(1000), np.full(1000, 50)).high == pytest.approx(3e-3, rel=0.01)
