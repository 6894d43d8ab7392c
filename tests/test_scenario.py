import jax
import numpy as np
import pytest

import jaxran
from jaxran import InputError, Scenario, SliceConfig
from jaxran.slices import SPLITS, scale_split


@pytest.mark.parametrize("name", Scenario.paper().numbers())
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e6, 1e9, 10**400, "1", True])
def test_every_number_is_checked_by_name(name, value):
    with pytest.raises(InputError, match=name):
        Scenario(**{name: value})


@pytest.mark.parametrize(
    ("make", "fields"),
    [
        (Scenario, {"embb_users": 257}),
        (Scenario, {"urllc_users": 1.5}),
        (Scenario, {"blocks": 276}),
        (Scenario, {"min_distance_m": 600}),
        (Scenario, {"power_w": np.array([1, -1])}),
        (Scenario, {"traffic": "poisson"}),
        (SliceConfig, {"embb_numerology": 2, "urllc_numerology": 1}),
        (SliceConfig, {"shared_blocks": 0.5}),
    ],
)
def test_bad_settings_are_refused_by_name(make, fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        make(**fields)


def test_blocks_must_fit_the_band():
    with pytest.raises(InputError, match=r"at most blocks \(11\), got 12"):
        jaxran.simulate(jax.random.key(0), Scenario(blocks=11), SliceConfig(embb_blocks=12))


def test_the_grid_has_216_distinct_configs():
    rows = np.stack(jax.tree.leaves(jaxran.config_grid()), axis=1)
    assert len(np.unique(rows, axis=0)) == 216


@pytest.mark.parametrize("blocks", [1, 5, 12, 135, 275])
def test_splits_scale_to_any_band(blocks):
    for split in SPLITS:
        scaled = np.array(scale_split(split, blocks))
        assert scaled.sum() == blocks
        assert np.abs(scaled - np.array(split) * blocks / 12).max() < 1


def test_a_stack_without_vmap_is_refused():
    with pytest.raises(InputError, match=r"power_w .* vmap"):
        jaxran.init(jax.random.key(0), Scenario(power_w=np.ones(6)))


def counts(config):
    return [np.asarray(getattr(config, f"{part}_blocks")).tolist() for part in PARTS]


PARTS = ("embb", "shared", "urllc")


@pytest.mark.parametrize(
    ("given", "blocks", "expected"),
    [
        ({}, 12, [8, 2, 2]),
        ({}, 135, [90, 23, 22]),
        ({"shared_blocks": 4}, 135, [105, 4, 26]),
        ({"embb_blocks": 0, "shared_blocks": 0}, 7, [0, 0, 7]),
        ({"embb_blocks": 12}, 12, [12, 0, 0]),
        ({"embb_blocks": 1, "shared_blocks": 2, "urllc_blocks": 3}, 135, [1, 2, 3]),
    ],
)
def test_counts_left_out_fill_the_band(given, blocks, expected):
    scenario = Scenario(blocks=blocks)
    for config in (SliceConfig(**given), SliceConfig().replace(**given)):
        assert counts(config.fitted(scenario)) == expected
        assert counts(jax.jit(SliceConfig.fitted)(config, scenario)) == expected
        mixed = jaxran.stack([jaxran.pick(jaxran.config_grid(blocks), 0), config])
        assert counts(jaxran.pick(mixed.fitted(scenario), 1)) == expected


def test_only_a_config_that_fills_its_band_is_rescaled():
    assert counts(SliceConfig().fitted(Scenario()).rescaled(12, 24)) == [16, 4, 4]
    idle = SliceConfig(embb_blocks=1, shared_blocks=2, urllc_blocks=3)
    assert idle.rescaled(12, 24) == idle


def test_settings_without_effect_are_named():
    assert Scenario().without_effect() == {}
    assert set(Scenario.paper().without_effect()) == {"noise_figure_db"}
    placed = Scenario(embb_users=1, embb_distances_m=[50], urllc_users=0)
    assert {"radius_m", "packet_bytes"} <= set(placed.without_effect())
