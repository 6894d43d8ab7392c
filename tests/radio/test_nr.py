"""NR's formulas and tables."""

import math
from fractions import Fraction

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxran
from jaxran import InputError, Scenario, SliceConfig, radio
from jaxran.radio import nr
from jaxran.radio.nr import errors, tables
from jaxran.slices import make_grid, shape_of
from tests.radio.helpers import link_of


def size_by_the_standard(table, mcs, elements):
    order, rate, _ = (column[mcs] for column in tables.mcs_table(table))
    rate = Fraction(float(rate)) / 1024
    bits = int(elements) * rate * int(order)
    if bits <= 3824:
        step = 2 ** max(3, math.floor(math.log2(bits)) - 6)
        return min(size for size in tables.SMALL_SIZES if size >= bits // step * step)
    step = 2 ** (math.floor(math.log2(bits - 24)) - 5)
    bits = max(3840, step * math.floor((bits - 24) / step + Fraction(1, 2)))
    parts = (
        math.ceil((bits + 24) / (3816 if rate <= 0.25 else 8424))
        if rate <= 0.25 or bits > 8424
        else 1
    )
    return 8 * parts * math.ceil((bits + 24) / (8 * parts)) - 24


@pytest.mark.parametrize("table", [1, 2, 3])
def test_block_sizes_match_exact_fractions_on_the_host_and_traced(table):
    rng = np.random.default_rng(table)
    highs = {"mcs": 28, "prbs": 276, "symbols": 15, "layers": 5}
    given = {name: rng.integers(name != "mcs", high, 2000) for name, high in highs.items()}
    elements = given["prbs"] * np.minimum(12 * given["symbols"] - 6, 156) * given["layers"]
    expected = [
        size_by_the_standard(table, *case) for case in zip(given["mcs"], elements, strict=True)
    ]

    def sizes(given):
        return nr.transport_block_bits(table=table, dmrs_per_prb=6, **given)

    assert sizes(given).tolist() == expected == jax.jit(sizes)(given).tolist()


@pytest.mark.parametrize(
    ("code", "snr_db"),
    [
        ((272, 2400, 2), -6.26),
        ((272, 288, 2), 3.92),
        ((272, 144, 4), 9.30),
        ((8448, 1600, 8), 18.89),
    ],
)
def test_errors_of_1e_minus_9_are_right_in_float32(code, snr_db):
    bits, uses, order = code
    rate, snr = bits / (uses * order), 10 ** (snr_db / 10)
    if rate < 0.2:
        snr, uses, rate = snr * 0.2 / rate, uses * rate / 0.2, 0.2
    y = snr / 10 ** ((0.85 + 0.47 * (order - 2) * (1 - rate) + rate**4 * (2.2 - 42 / bits)) / 10)
    spread = (1.33 - 9.2 * rate / bits) * np.sqrt(uses * y * (2 + y) / (1 + y) ** 2)
    exact = stats.norm.sf((uses * np.log1p(y) - bits * np.log(2)) / spread)
    assert exact == pytest.approx(1e-9, rel=0.3)
    assert float(nr.block_error(snr_db, *code)) == pytest.approx(exact, rel=2e-3)
    assert 10 * np.log10(errors.required_sinr(exact, 1, *code)) == pytest.approx(snr_db, abs=1e-3)
    assert float(errors.any_fails(np.float32(exact), 7)) == pytest.approx(7 * exact, rel=1e-5)


def test_a_rate_past_the_limit_is_never_decoded():
    assert nr.block_error(60, 100, 52, 2) == 1 and nr.block_error(60, 100, 53, 2) == 0


@pytest.mark.parametrize(
    ("numerology", "worst_ms", "round_trip_ms"), [(0, 0.57, 0.86), (1, 0.32, 0.5), (2, 0.25, 0.43)]
)
def test_timing_is_within_a_mini_slot_of_the_symbol_count(numerology, worst_ms, round_trip_ms):
    timing = radio.Nr(numerology=numerology).timing()
    assert -0.005 < timing.first_ms - worst_ms < 1 / 7
    assert -0.005 < timing.retry_after[0] / 7 - round_trip_ms < 1 / 7


def test_a_carrier_fixes_the_band_and_its_groups():
    scenario = Scenario(phy=radio.Nr(bandwidth_mhz=100), power_w=17)
    assert scenario.blocks == 136 and scenario.replace(**{"phy.bandwidth_mhz": 20}).blocks == 25
    configs = jaxran.standard_configs(scenario)
    assert len(configs.embb_blocks) == 12 and not np.any(configs.embb_blocks % 8)
    config = jaxran.SliceConfig()
    grid = make_grid(scenario, config, shape_of(config, scenario))
    assert [int(mask.sum()) for mask in (grid.embb.usable, grid.embb.shared)] == [14, 3]
    assert [int(mask.sum()) for mask in (grid.urllc.usable, grid.urllc.shared)] == [24, 12]
    assert (grid.embb.budget_w, grid.urllc.budget_w) == pytest.approx(
        17 * np.array([224, 96]) / 273
    )
    # URLLC takes symbols 0, 1, 4, 5, 8, 9, 12 and 13 of the first TTI, whose symbol 0 is control.
    np.testing.assert_allclose(13 * grid.overlap[0, 0], [1, 2, 2, 2, 0, 0, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"bandwidth_mhz": 12}, "bandwidth_mhz"),
        ({"bandwidth_mhz": 100, "numerology": 0}, "bandwidth_mhz"),
        ({"tdd_pattern": "UUU"}, "tdd_pattern 'UUU' has no downlink"),
        ({"tdd_pattern": "DDX"}, "tdd_pattern"),
        ({"tdd_pattern": "DS", "special_uplink_symbols": 0}, "no uplink"),
        ({"urllc_symbols": 5}, "urllc_symbols"),
        ({"embb_group_prbs": 6, "urllc_group_prbs": 4}, "urllc_group_prbs"),
    ],
)
def test_what_is_not_nr_is_refused_by_name(fields, named):
    with pytest.raises(InputError, match=named):
        Scenario(phy=radio.Nr(**fields))


def test_gauss_markov_fading_is_rayleigh_with_jakes_correlation():
    model = radio.GaussMarkov(speed_kmh=40, carrier_ghz=3)
    link = radio.Link(Scenario(), "embb", 256, prb_center_mhz=np.arange(48), most_prbs=48)
    first_key, *keys = jax.random.split(jax.random.key(0), 3)
    state, before = model(keys[0], model.init(first_key, link), link)
    after = model(keys[1], state, link)[1]
    assert stats.kstest(np.ravel(after), "expon").pvalue > 0.01
    rho = special.j0(2 * np.pi * 40 / 3.6 * 3e9 / 299792458 * 1e-3)
    assert np.corrcoef(np.ravel(before), np.ravel(after))[0, 1] == pytest.approx(rho**2, abs=0.02)


def test_the_tables_serve_both_precisions_in_one_process():
    scenario, found = Scenario(phy=radio.Nr()), []

    def bound(scenario):
        band = make_grid(scenario, SliceConfig(), None).embb
        return scenario.phy.tables(link_of(scenario, "embb", band=band)).blocks.bound

    for wide in (True, False):
        with jax.enable_x64(wide):
            found.append(jax.jit(bound)(scenario.as_floats()))
    np.testing.assert_allclose(*found, rtol=1e-3)
