"""The statistics and the searches of a plan, on cells made up to have a known answer."""

import numpy as np
import pytest
from scipy import stats

import jaxran
from jaxran.cell.metrics import Metrics
from jaxran.plan.choices import usual_configs
from jaxran.plan.ladder import last_true
from jaxran.plan.race import race
from jaxran.plan.sla import Sla, cell_share
from jaxran.run.intervals import binomial_limits

CONFIGS, CELLS = 216, 256


def made_up(seed):
    """Cells differ far more than configs do, and throughput is bought with loss."""
    random = np.random.default_rng(seed)
    greed, quality = random.random((2, CONFIGS, 1))
    luck, noise = random.normal(size=CELLS), random.normal(size=(2, CONFIGS, CELLS))
    throughput = (20 + 25 * greed + 15 * quality) * np.exp(0.3 * luck + 0.02 * noise[0])
    lost = 100 * (luck + 0.2 * noise[1] < greed - 1.5 * quality)
    ones = np.ones_like(throughput)
    metrics = Metrics(throughput, ones, ones, ones, 1000 * ones, lost, *[0 * ones] * 4)
    return metrics._replace(errors_drawn=0 * ones, network_cells=ones)


@pytest.mark.parametrize("share", [0.7, 0.99])
def test_the_race_agrees_with_brute_force_within_its_budget(share):
    agreed = 0
    for seed in range(20):
        table, runs = made_up(seed), []

        def measure(chosen, cells, table=table, runs=runs):
            runs.append(len(chosen) * len(cells))
            complies = table.urllc_lost == 0
            values = np.array([complies, complies, table.embb_throughput_mbps])
            return values[:, chosen][..., cells]

        needed = np.array([Sla(cell_share=share).cells_needed(CELLS) - 0.5]) / CELLS
        winner = race(measure, np.arange(CONFIGS), CELLS, needed, 29 * CELLS).ranked[0]
        assert sum(runs) <= 29 * CELLS
        counts = (table.urllc_lost == 0).sum(axis=1)
        shown = stats.binom.sf(counts - 1, CELLS, share) <= 0.025
        if shown.any():
            means = table.embb_throughput_mbps.mean(axis=1)
            best = np.argmax(means * shown)
            error = stats.sem(table.embb_throughput_mbps[best])
            agreed += shown[winner] and means[winner] >= means[best] - 1.97 * error
        else:
            agreed += counts[winner] >= CELLS * binomial_limits(counts.max(), CELLS)[1]
    assert agreed >= 19


def test_too_few_cells_can_never_show_a_high_share():
    assert Sla(cell_share=0.95).cells_needed(40) == 41


def test_last_true_finds_every_edge_from_every_guess():
    for edge in range(-8, 13):
        for guess in range(-7, 13):
            assert last_true(lambda n, edge=edge: n <= edge, guess, -7, 12) == edge


def test_candidates_are_distinct_and_include_the_users_own():
    own = jaxran.SliceConfig(embb_power_share=0.6)
    assert (
        len(
            usual_configs(
                jaxran.Scenario(), (0.25, 0.5, 0.75), jaxran.SliceConfig(), own
            ).embb_blocks
        )
        == 217
    )
    assert len(usual_configs(jaxran.Scenario(blocks=1), (0.5,)).embb_blocks) == 3 * 6


def test_coupled_cells_count_by_network():
    together = np.repeat(np.arange(8) < 6, 20)  # each network's cells agree
    alone, coupled = (cell_share(together, made_up(0)._replace(network_cells=n)) for n in (1, 20))
    assert alone.mean == coupled.mean == 0.75 and alone.low > 0.65
    assert coupled[1:] == pytest.approx(stats.binomtest(6, 8).proportion_ci(), abs=0.01)
