"""The environment of one decision a step, against `advance` and plain NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import Flow, Scenario, SchedulingEnv, network, radio, schedulers
from jaxran.cell.referee import judge_embb, judge_urllc
from jaxran.schedulers import catalog
from jaxran.scheduling.policy import PolicyScheduler, as_given, usual_observation

KEY = jax.random.key(0)
PAPER = Scenario(embb_users=3, urllc_users=2, blocks=6)
VIDEO = Flow(users=3, traffic="xr", rate_mbps=6, deadline_ms=20)
NR = Scenario(
    flows={"video": VIDEO, "phones": Flow(users=2, min_rate_mbps=1)},
    phy=radio.Nr(bandwidth_mhz=5, tdd_pattern="DDDSU"),
    radius_m=250,
)
COMMANDS = Flow(users=3, mini_slots=True, packets_per_ms=2, deadline_ms=2)
HALL = network.FactoryDH(columns=2, rows=1)
ENV = SchedulingEnv(PAPER, slots=3)


def played(env, policy, key=KEY):
    """The last state of an episode, and each step's reward and info."""

    def step(at, _):
        seen, state, reward, _, info = env.step_env(key, at[1], policy(*at), env.default_params)
        return (seen, state), (reward, info)

    steps = env.default_params.max_steps_in_episode
    (_, state), (rewards, info) = jax.lax.scan(step, env.reset(key), length=steps)
    return state, rewards, info


def advanced(env, key=KEY, **own):
    params = env.default_params
    settings = params.scenario, params.config
    warm = jaxran.warm_up(jaxran.init(key, params.scenario), *settings, **params.schedulers)
    return jaxran.advance(warm, *settings, env.slots, **params.schedulers | own).metrics()


def assert_same(first, second):
    for (path, a), b in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6, err_msg=jax.tree_util.keystr(path))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("scenario", "lane", "own"),
    [
        (PAPER.replace(deadline_ms=0.5), "urllc", {"urllc": "slack_first"}),
        (NR, "embb", {}),
        slow(PAPER, "embb", {"urllc": "slack_first"}),
        slow(NR.replace(flows={**NR.flows, "commands": COMMANDS}), "urllc", {}),
        slow(NR.replace(flows={**NR.flows, "commands": COMMANDS}, layout=HALL), "embb", {}),
        slow(
            NR.replace(flows={**NR.flows, "up": VIDEO.replace(direction="up", rate_mbps=0.1)}),
            "embb_up",
            {},
        ),
        slow(
            NR.replace(flows={"up": COMMANDS.replace(direction="up", deadline_ms=8)}),
            "urllc_up",
            {},
        ),
    ],
)
def test_its_own_scheduler_gives_what_advance_gives(scenario, lane, own):
    env = SchedulingEnv(scenario, lane=lane, slots=40, **own)
    state, rewards, info = played(env, lambda _, state: env.ask(state))
    wanted = advanced(env)
    assert_same(env.metrics(state), wanted)
    flows = [wanted.flows[member.name] for member in env.lane.members]
    bits = sum(
        np.sum(x.delivered_bits if member.has_packets else 40_000 * x.throughput_mbps)
        for x, member in zip(flows, env.lane.members, strict=True)
    )
    assert bits > 0 and rewards.sum() * max(env.cell_axes, default=1) == pytest.approx(
        float(bits) / 1e6, rel=1e-4
    )
    for name, flow in wanted.flows.items():
        assert info[f"flows.{name}.lost"].sum() == flow.lost.sum()
    assert info["slot_ended"].sum() == 40 * max(env.cell_axes, default=1)


def strongest(key, seen):
    return jnp.pad(seen["efficiency"].T, [(0, 0), (0, 1)], constant_values=1e-9).argmax(axis=-1)


def test_a_policy_plays_alike_as_actions_as_a_scheduler_and_from_its_file(tmp_path, jaxran_cli):
    state, _, _ = played(ENV, lambda seen, _: strongest(KEY, seen))
    assert_same(ENV.metrics(state), advanced(ENV, embb=ENV.scheduler(strongest)))
    exported = ENV.export(strongest, path := tmp_path / "mine.safetensors")
    assert isinstance(exported, jax.export.Exported) and "cuda" in exported.platforms
    loaded = catalog.find("embb", str(path))
    problems = jax.vmap(lambda key: ENV.problem(ENV.reset(key)[1]))(
        keys := jax.random.split(KEY, 3)
    )
    owners = jax.vmap(loaded)(keys, problems).owner
    assert np.array_equal(owners, np.where(problems.usable, problems.gain.argmax(axis=1), -1))

    sizes = "--blocks", 6, "--urllc-users", 2, "--cells", 2, "--slots", 2, "--embb", path
    assert jaxran_cli("simulate", "--embb-users", 3, *sizes)[0] == 0
    code, _, error = jaxran_cli("simulate", "--embb-users", 4, *sizes)
    assert code == 2 and "exported for 3 users" in error
    with pytest.raises(jaxran.InputError, match="not urllc's"):
        catalog.find("urllc", str(path))


@pytest.mark.parametrize("seed", range(3))
def test_any_action_is_projected_to_one_that_stands(seed):
    random = np.random.default_rng(seed)
    usable, costs = random.random(9) < 0.8, random.exponential(size=(4, 9))
    owner, power_w = random.integers(-3, 7, 9), random.normal(1, 1, 9)
    power_w[0] = np.nan

    def project(problem, action):
        return PolicyScheduler(lambda *_: action, usual_observation, as_given, ())(KEY, problem)

    gain = costs * (random.random(costs.shape) < 0.7)
    problem = schedulers.EmbbProblem(gain, 1.0, 2.0, 0.0, usable).complete()
    is_legal = usable & (owner >= 0) & (owner < 4) & (gain[owner % 4, range(9)] > 0)
    even = project(problem, owner)
    assert np.array_equal(even.owner, np.where(is_legal, owner, -1))
    np.testing.assert_allclose(even.power_w, is_legal * 2 / usable.sum(), rtol=1e-6)
    sent = judge_embb(problem, project(problem, schedulers.EmbbAllocation(owner, power_w)))
    asked = np.where(is_legal & (power_w > 0), np.minimum(power_w, 2), 0)
    np.testing.assert_allclose(sent.power_w, asked / max(asked.sum() / 2, 1), rtol=1e-5)

    problem = schedulers.UrllcProblem(costs, [2, 0, 1, 3], usable, 1.5, usable).complete()
    is_legal = usable & np.isin(owner, [0, 2, 3]) & ((cost := costs[owner % 4, range(9)]) <= 1.5)
    sent = judge_urllc(problem, project(problem, owner))
    assert np.array_equal(
        sent.owner, np.where(is_legal & (np.cumsum(cost * is_legal) <= 1.5), owner, -1)
    )


def test_batches_and_gymnax_play_each_cell_as_it_plays_alone_and_start_anew():
    wrappers = pytest.importorskip("gymnax.wrappers")
    logged, keys = wrappers.LogWrapper(ENV), jax.random.split(KEY, 3)

    def episodes(reset, step, keys):
        def one(at, _):
            seen, state, reward, _, ended, info = step(
                keys, at[1], jax.vmap(strongest)(keys, at[0])
            )
            return (seen, state), (reward, ended, info)

        return jax.lax.scan(one, reset(keys), length=6)[1]

    rewards, ended, _ = episodes(ENV.batched().reset, ENV.batched().step, keys)
    assert np.array_equal(ended[:, 0], [0, 0, 1, 0, 0, 1])
    np.testing.assert_allclose(rewards[3:], rewards[:3], rtol=1e-5)  # the same keys drop anew
    alone = played(ENV, lambda seen, _: strongest(KEY, seen), keys[1])[1]
    np.testing.assert_allclose(rewards[:3, 1], alone, rtol=1e-5)
    info = episodes(jax.vmap(logged.reset), jax.vmap(logged.step), keys)[2]
    np.testing.assert_allclose(info["returned_episode_returns"][-1], rewards[3:].sum(0), rtol=1e-5)
    seen = ENV.reset(KEY)[0]
    assert ENV.observation_space().contains(seen) and seen["legal"][:, -1].all()
    assert ENV.action_space().sample(KEY).shape == seen["legal"].shape[:-1]


def test_cells_at_different_ticks_give_nan_and_not_a_wrong_number():
    env = ENV.but(lane="urllc", urllc=schedulers.earliest_deadline)
    seen, first = env.reset(KEY)
    action, params = seen["legal"].argmax(axis=-1), env.default_params
    both = jax.tree.map(lambda *x: jnp.stack(x), first, env.step_env(KEY, first, action, params)[1])
    rewards = jax.vmap(lambda state: env.step_env(KEY, state, action, params)[2])(both)
    assert np.isfinite(rewards[0]) and np.isnan(rewards[1])


def test_own_functions_and_a_distribution():
    spread = jaxran.Distribution(
        {"embb_users": (1, 3), "power_w": (0.1, 10)},
        {"traffic": [radio.Poisson(), radio.Periodic()], "min_rate_mbps": [1, 5]},
    )
    env = ENV.but(
        distribution=spread,
        observation=lambda problem: {"wanted": problem.min_rate_mbps, "budget": problem.budget_w},
        action=lambda problem, scores: schedulers.by_weights(problem, jnp.exp(scores)),
        action_bounds=(np.full(3, -9), 9),
        reward=lambda flows: flows["embb"].throughput_mbps[1:].sum(),
    )
    cells, keys = env.batched(), jax.random.split(KEY, 64)
    seen, state = cells.reset(keys)
    users = (seen["wanted"] > 0).sum(axis=1)
    assert set(users.tolist()) == {1, 2, 3} and set(seen["wanted"][:, 0].tolist()) == {1, 5}
    assert np.array_equal(seen["legal"][:, 0, :-1].sum(axis=1), users)
    assert 0.3 < np.mean(state.drawn["power_w"] < 1) < 0.7  # on a log scale
    np.testing.assert_allclose(
        *(x / x[0] for x in (seen["budget"], state.drawn["power_w"])), rtol=1e-5
    )
    rewards = cells.step_env(
        keys, state, jnp.tile(jnp.array([-9.0, 9, 9]), (64, 1)), env.default_params
    )[2]
    assert np.array_equal(rewards > 0, users > 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lane": "embb_up"}, "lane must be one with users: embb, urllc"),
        ({"slots": 0}, "slots"),
        ({"emb": "mlwdf"}, "embb"),
        ({"reward": 3}, "reward is a int"),
        ({"action_bounds": ([1.0], [0.0])}, "action_bounds"),
        ({"distribution": jaxran.Distribution({"blocks": (4, 8)})}, "blocks cannot vary"),
        ({"distribution": jaxran.Distribution({"power_w": (2, 1)})}, "low to high"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jaxran.InputError, match=message):
        ENV.but(**arguments)


@pytest.mark.parametrize("action", [0, np.zeros(99, int), np.zeros(ENV.shape.embb_prbs)])
def test_an_action_of_another_shape_or_type_is_refused(action):
    with pytest.raises(jaxran.InputError, match="action must give"):
        ENV.step(KEY, ENV.reset(KEY)[1], action)


def test_gymnasium_and_pettingzoo_accept_it():
    gymnasium = pytest.importorskip("gymnasium")
    from gymnasium.utils.env_checker import check_env
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    from jaxran.zoo import Parallel

    single = gymnasium.make("jaxran.gym:Scheduling-v0", scenario=PAPER, slots=3)
    check_env(single.unwrapped)
    many = gymnasium.make_vec("jaxran.gym:Scheduling-v0", 2, scenario=PAPER, slots=3)
    many.reset(seed=[7, 8])
    action = single.reset(seed=8)[0]["legal"].argmax(axis=-1)
    steps = [many.step(np.stack([action] * 2)) for _ in range(4)]
    assert steps[0][1][1] == pytest.approx(single.step(action)[1])
    assert [bool(step[3][0]) for step in steps] == [False, False, True, False]

    coupled = PAPER.replace(layout=HALL, urllc_users=0)
    for env in (
        SchedulingEnv(coupled, slots=3),
        jaxran.SlicingEnv(coupled, slots=1, intervals=3, configs=[jaxran.SliceConfig()] * 2),
    ):
        parallel_api_test(agents := Parallel(env), num_cycles=5)
        parallel_seed_test(lambda agents=agents: copy_of(agents), num_cycles=2)
        agents.reset(seed=0)
        rewards = agents.step({x: agents.action_space(x).sample() for x in agents.agents})[1]
        assert list(rewards) == ["cell_0", "cell_1"] and rewards["cell_0"] != rewards["cell_1"]


def copy_of(agents):
    """Another of the same, which need not compile again."""
    new = type(agents)(agents._episodes.env)
    new._episodes._compiled = agents._episodes._compiled
    return new
