import chex
import jax
import numpy as np
import pytest

from jaxran import InputError, bounds, schedulers
from jaxran.run import store
from jaxran.schedulers import EmbbProblem
from jaxran.schedulers.attention import Attention
from jaxran.schedulers.attention.network import Decoder
from tests.schedulers import oracles

KEY = jax.random.key(0)
PROBLEMS = {"embb": oracles.embb_problem, "urllc": oracles.urllc_problem}


@pytest.fixture(params=PROBLEMS, scope="module")
def shipped(request):
    return Attention.load(request.param)


def test_shipped_urllc_weights_are_near_the_optimum_and_random_ones_are_not():
    rng = np.random.default_rng(0)
    problems = [oracles.urllc_problem(rng, needs=(0, 2, 2, 4, 5)) for _ in range(80)]
    best = sum(bounds.urllc_optimum(problem).served for problem in problems)
    trained, untrained = (
        sum(oracles.urllc_outcome(p, scheduler(KEY, p).owner)[0] for p in problems)
        for scheduler in (schedulers.attention_urllc(), Attention.untrained(KEY, "urllc"))
    )
    assert untrained < 0.95 * best < trained <= best


def test_shipped_embb_weights_are_near_guarantee_and_random_ones_are_not():
    rng = np.random.default_rng(0)
    problems = [oracles.embb_problem(rng) for _ in range(60)]
    classic, trained, untrained = (
        np.sum([oracles.embb_outcome(p, scheduler(KEY, p)) for p in problems], axis=0)
        for scheduler in (
            schedulers.guarantee,
            Attention.load("embb"),
            Attention.untrained(KEY, "embb"),
        )
    )
    assert np.all(trained > 0.96 * classic) and untrained[0] < 0.8 * classic[0]


def test_reordering_users_reorders_the_answer(shipped):
    rng = np.random.default_rng(1)
    for _ in range(20):
        problem = PROBLEMS[shipped.slice](rng).complete()
        users = len(problem[0])
        order = rng.permutation(users)
        by_user = ("gain", "min_rate_mbps", "power_w", "prbs_needed", "packets")
        moved = {name: value[order] for name, value in problem._asdict().items() if name in by_user}
        first, second = shipped(KEY, problem), shipped(KEY, problem._replace(**moved))
        np.testing.assert_array_equal(first.owner, np.append(order, -1)[second.owner])
        np.testing.assert_allclose(first[1:], second[1:], atol=1e-5)


def sampled(scheduler, weights, problem):
    encoding = scheduler.policy.encode(weights, problem)
    keys = jax.random.split(KEY)
    return encoding, jax.vmap(lambda k: scheduler.policy.sample(weights, k, problem, encoding)[1])(
        keys
    )


def test_the_gradient_by_blocks_is_that_of_all_steps_at_once():
    scheduler = Attention.untrained(KEY, "embb", 8, 1)
    problem = PROBLEMS["embb"](np.random.default_rng(3), 3, 11).complete()
    problem, credit = problem._replace(usable=np.arange(11) < 6), np.float32([1, -2])

    @jax.jit
    def both(weights):
        encoding, steps = sampled(scheduler, weights, problem)

        def plain(decoder, pairs):
            def of_step(view, last, credited):
                own = encoding._replace(pairs=pairs)
                logits = Decoder().apply({"params": decoder}, own, view, last)
                return (credited * jax.nn.log_softmax(logits, axis=(0, 1))).sum()

            return credit @ jax.vmap(jax.vmap(of_step))(*steps).sum(axis=1)

        value, (decoder, encoded) = scheduler.policy.score(weights, encoding, steps, credit)
        expected = jax.value_and_grad(plain, (0, 1))(weights["decoder"], encoding.pairs)
        return (value, (decoder, encoded.pairs)), expected, steps.credited.sum(axis=(1, 2, 3))

    ours, expected, picks = both(scheduler.weights)
    chex.assert_trees_all_close(ours, expected, atol=1e-4)
    assert picks.tolist() == [6, 6]


def test_empty_and_masked_problems_have_finite_gradients(shipped):
    problem = PROBLEMS[shipped.slice](np.random.default_rng(2)).complete()

    @jax.jit
    def log_probability(weights, problem):
        encoding, steps = sampled(shipped, weights, problem)
        value, gradient = shipped.policy.score(weights, encoding, steps, np.ones(2, "f"))
        encoded = jax.grad(lambda w: shipped.policy.encode(w, problem).pairs.sum())(weights)
        return value, (gradient, encoded)

    demand = "prbs_needed" if shipped.slice == "urllc" else "min_rate_mbps"
    for name in ("usable", "budget_w", demand, problem._fields[0]):
        empty = problem._replace(**{name: np.zeros_like(getattr(problem, name))})
        value, gradient = log_probability(shipped.weights, empty)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((value, gradient))), name
        assert value == 0 or name not in ("usable", "budget_w", "prbs_needed")
    assert log_probability(shipped.weights, problem)[0] < 0


def test_a_problem_too_large_is_refused_with_its_memory():
    with pytest.raises(InputError, match=r"256 users x 1100 PRBs would need \d+ MB"):
        schedulers.attention_embb()(KEY, EmbbProblem(np.ones((256, 1100)), 0.18, 1.0, 4.0))


def test_weights_survive_a_file_even_if_not_contiguous(tmp_path):
    original = Attention.load("urllc")
    jax.tree.map(np.asfortranarray, original).save(tmp_path / "w")
    assert jax.tree.all(
        jax.tree.map(np.array_equal, schedulers.attention_urllc(tmp_path / "w"), original)
    )


def test_bad_weight_files_get_clear_errors(tmp_path):
    path, good = tmp_path / "w", Attention.load("urllc")
    good.save(path)
    whole = path.read_bytes()
    with pytest.raises(InputError, match=r"holds jaxran\.attention\.urllc, not"):
        schedulers.attention_embb(path)
    for content, cause in [
        (whole[:-100], "truncated"),
        (b"", "truncated"),
        (whole[:-4] + b"junk", "damaged"),
        (whole.replace(b'"format_version":"1"', b'"format_version":"9"'), "version 9"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            schedulers.attention_urllc(path)
    store.save(path, "attention.urllc", good, {"width": 16, "layers": 2, "power": "admit"})
    with pytest.raises(InputError, match=r"does not match: .* should be \(16,\)"):
        schedulers.attention_urllc(path)
    with pytest.raises(InputError, match="cannot be read"):
        schedulers.attention_urllc(tmp_path / "missing")
