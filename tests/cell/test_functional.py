import chex
import jax
import numpy as np
import pytest

import jaxran
from jaxran import Scenario, SliceConfig, schedulers
from jaxran.cell.batch import cell_keys

KEY = jax.random.key(0)
SLOTS = 20


def assert_same(got, expected):
    chex.assert_trees_all_close(got, expected, rtol=2e-5, atol=1e-6)


@pytest.fixture(scope="module")
def run_216():
    """Every field traced and mapped. A second trace is an error."""

    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(n=1)
    def run(key, scenario, config):
        return jaxran.simulate(key, scenario, config, SLOTS)

    def call(scenarios, configs):
        keys = jax.vmap(lambda _: KEY)(np.arange(216))
        return run(keys, jaxran.stack(np.resize(scenarios, 216)), configs)

    return call


def test_traced_configs_match_concrete_ones_and_meet_the_same_arrivals(run_216):
    configs = jaxran.config_grid()
    results = run_216([Scenario()], configs)
    assert not results.violations.any() and len(set(results.urllc_arrived.tolist())) == 1
    index = [jaxran.pick(configs, i) for i in range(216)].index(SliceConfig().fitted(Scenario()))
    assert_same(jaxran.pick(results, index), jaxran.simulate(KEY, Scenario(), SliceConfig(), SLOTS))


def test_extreme_settings_give_sensible_results(run_216):
    cases = {
        "no traffic": (Scenario(urllc_packets_per_ms=0), SliceConfig()),
        "overload": (Scenario(urllc_packets_per_ms=50), SliceConfig()),
        "no power": (Scenario(power_w=0), SliceConfig()),
        "no embb power": (Scenario(), SliceConfig(embb_power_share=0)),
        "no urllc power": (Scenario(), SliceConfig(embb_power_share=1)),
        "no embb blocks": (Scenario(), SliceConfig(embb_blocks=0, shared_blocks=0)),
        "no urllc blocks": (Scenario(), SliceConfig(urllc_blocks=0, shared_blocks=0)),
        "no minimum": (Scenario(min_rate_mbps=0), SliceConfig()),
        "far": (Scenario(radius_m=1e5, pathloss_exponent=10, shadowing_db=30), SliceConfig()),
        "near": (Scenario(pathloss_db_at_1km=0, power_w=1e4, shadowing_db=30), SliceConfig()),
    }
    scenarios, configs = zip(*cases.values(), strict=True)
    results = run_216(
        scenarios, jaxran.stack(np.resize([c.fitted(Scenario()) for c in configs], 216))
    )
    assert all(np.isfinite(values).all() for values in jax.tree.leaves(results))
    assert not results.violations.any()
    got = {name: jaxran.pick(results, i) for i, name in enumerate(cases)}
    assert (got["no traffic"].urllc_ssr, got["no traffic"].punctured_share) == (1, 0)
    assert 0.8 < got["overload"].urllc_lost / got["overload"].urllc_arrived < 1
    for name in ("no power", "no embb power", "no embb blocks"):
        assert (got[name].embb_throughput_mbps, got[name].embb_ssr) == (0, 0)
    for name in ("no power", "no urllc power", "no urllc blocks"):
        assert got[name].urllc_lost == got[name].urllc_arrived > 0
    assert got["no minimum"].embb_ssr == got["near"].embb_ssr == 1


def test_a_bad_traced_value_gives_nan_in_that_cell_alone(run_216):
    scenarios = [jax.tree.map(lambda x: x, Scenario()) for _ in range(216)]
    configs = jaxran.config_grid()
    for cell, (name, value) in enumerate([("power_w", -1.0), ("urllc_packets_per_ms", np.nan)]):
        vars(scenarios[cell])[name] = value
    configs.embb_blocks[2], configs.embb_numerology[3], configs.embb_power_share[4] = 13, 2, 1.5
    results = run_216(scenarios, configs)
    assert np.flatnonzero(np.isnan(results.embb_ssr)).tolist() == [0, 1, 2, 3, 4]
    assert np.isnan(jaxran.urllc_loss(results, 1e-6)[:5]).all()


def test_a_cell_is_the_same_alone_in_a_batch_and_in_pieces():
    scenario, config = Scenario(), SliceConfig()
    batch = jaxran.simulate_cells(KEY, scenario, config, cells=5, slots=260)
    assert len(set(batch.embb_throughput_mbps)) == 5
    for cell in (0, 4):
        key = cell_keys(KEY, cell, 1)[0]
        alone = jaxran.simulate(key, scenario, config, 260)
        assert_same(jaxran.pick(batch, cell), alone)
    state = jaxran.init(key, scenario)
    for slots in (1, 0, 200, 59):
        state = jaxran.advance(state, scenario, config, slots)
    assert_same(state.metrics(), alone)


def test_the_margin_protects_users_from_punctures():
    def scaled(factor, key, problem):
        return schedulers.guarantee(key, problem._replace(margin=factor * problem.margin))

    scenario, config = Scenario(), SliceConfig(embb_blocks=0, shared_blocks=12, urllc_blocks=0)
    ssr = [
        jaxran.simulate(KEY, scenario, config, 300, embb=jax.tree_util.Partial(scaled, on)).embb_ssr
        for on in (0.0, 1.0)
    ]
    assert ssr[1] > ssr[0] + 0.1


def test_a_slice_with_no_users_is_satisfied():
    got = jaxran.simulate(KEY, Scenario(embb_users=0, urllc_users=0), SliceConfig(), 3)
    assert got[:10] == (0, 1, 1, 1, 0, 0, 0, 0, 0, 0)


def test_a_wide_band_in_64_bit_mode():
    scenario = Scenario(embb_users=32, urllc_users=32, blocks=135)
    config = SliceConfig(embb_blocks=90, shared_blocks=23, urllc_blocks=22)
    with jax.enable_x64(True):
        got = jax.device_get(jaxran.simulate(jax.random.PRNGKey(0), scenario, config, 3))
    assert got.embb_ssr.dtype == np.float64 and got.violations == 0
    assert got.embb_ssr > 0.5 and got.urllc_lost < 0.5 * got.urllc_arrived


def test_importing_changes_no_jax_setting_and_help_needs_no_jax(python):
    python(
        "-c",
        """
import sys, jaxran
from jaxran.cli.main import main
assert main(["--help"]) == 0 and "jax" not in sys.modules
import jax
before = dict(jax.config.values)
for name in jaxran.__all__: getattr(jaxran, name)
assert before.items() <= jax.config.values.items()
jax.config.update("jax_num_cpu_devices", 3)  # fails once a device is in use
assert len(jax.devices("cpu")) == 3
""",
    )


def test_a_scheduler_may_capture_a_value_that_vmap_maps_over():
    scenario = jaxran.Scenario(embb_users=3, urllc_users=0, blocks=2)

    def rates(user):
        def all_to_one(key, problem):
            owner = jax.numpy.where(problem.usable, user, -1)
            return jaxran.schedulers.water_fill(problem, owner)

        key, config = jax.random.key(0), jaxran.SliceConfig()
        return jaxran.simulate(key, scenario, config, 2, embb=all_to_one).embb_user_mbps

    np.testing.assert_array_equal(jax.vmap(rates)(np.arange(3)) > 0, np.eye(3))
