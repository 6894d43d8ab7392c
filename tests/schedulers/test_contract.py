"""What every scheduler promises. A batch of 64 problems of all kinds is compiled once for each."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxran.ops.compiler import as_accelerator
from jaxran.schedulers import EmbbProblem, UrllcProblem, catalog
from tests.schedulers.oracles import embb_problem, held, rates_mbps, urllc_outcome, urllc_problem

KEY = jax.random.key(0)
EMBB, URLLC = ([(s, name) for name in catalog.NAMES[s]] for s in catalog.NAMES)
PADDED, TIGHT = 10, 7  # the first problems of a batch use only their first PRBs
BURST = PADDED  # the place of a burst of three packets in the URLLC batch


def each(schedulers):
    return pytest.mark.parametrize("which", schedulers, ids=" ".join)


def find(which):
    return catalog.find(*which)


@functools.cache
def problems(slice_name):
    rng, make = np.random.default_rng(0), {"embb": any_embb, "urllc": any_urllc}[slice_name]
    drawn = [make(rng, trial) for trial in range(64)]
    drawn = [with_embb(problem, rng) for problem in drawn] if slice_name == "urllc" else drawn
    return [jax.device_get(problem.complete()) for problem in drawn]


def any_embb(rng, trial):
    if trial < PADDED:
        return embb_problem(rng, usable=np.arange(12) < TIGHT)
    problem = embb_problem(
        rng,
        usable=rng.random(12) < rng.choice([0, 0.5, 1]),
        budget_w=rng.choice([0, 1e-6, 0.75, 1e4]),
        min_rate_mbps=rng.choice([0, 4, 1e5]),
        margin=0.5 * (rng.random(12) < 0.3),
    )
    return problem._replace(gain=problem.gain * [1, 0, 1e-20, 1e15][trial % 4])


def any_urllc(rng, trial):
    carried = np.arange(13)
    if trial < PADDED:
        problem = urllc_problem(rng, prbs=12, usable=np.arange(12) < TIGHT)
    elif trial == BURST:
        carried = np.array([0, 0, 1, 1, 2, *[3] * 8])
        needed, usable = np.array([0, 5, 0, 0]), np.arange(12) < 4
        problem = UrllcProblem(np.full((4, 12), 0.1), needed, np.zeros(12, bool), 0.45, usable)
        return problem._replace(packets=np.array([0, 3, 0, 0]), packets_carried=carried)
    else:
        usable, budget_w = rng.random(12) < rng.choice([0, 0.6, 1]), rng.choice([0, 0.02, 0.25, 9])
        problem = urllc_problem(rng, 4, 12, (0, 1, 2, 8, 10**6), usable=usable, budget_w=budget_w)
        problem.power_w[rng.random((4, 12)) < 0.1] = np.inf
    return problem._replace(packets=problem.prbs_needed, packets_carried=carried)


def with_embb(problem, rng):
    """Three eMBB users beneath a URLLC problem, over two TTIs."""
    beneath = problem.occupied & (rng.integers(3, size=12) == np.arange(3)[:, None])
    cost_mbps, slack_mbps = rng.random((2, 3, 12)) * beneath, rng.normal(1, 1, (2, 3))
    return problem._replace(puncture_mbps=cost_mbps, slack_mbps=slack_mbps)


def solve(which):
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *problems(which[0]))
    answers = jax.device_get(jax.jit(jax.vmap(find(which), (None, 0)))(KEY, batch))
    return [jax.tree.map(lambda leaf, row=row: leaf[row], answers) for row in range(64)]


solved = functools.cache(solve)


@each(EMBB)
def test_embb_is_legal_on_any_problem(which):
    for problem, allocation in zip(problems("embb"), solved(which), strict=True):
        assert np.all(np.isfinite(rates_mbps(problem, allocation)))
        assert set(allocation.owner.tolist()) <= set(range(-1, 6))
        assert np.all(allocation.owner[~problem.usable] == -1)


@each(URLLC)
def test_urllc_is_legal_on_any_problem(which):
    for problem, (owner,) in zip(problems("urllc"), solved(which), strict=True):
        assert urllc_outcome(problem, owner)[2] <= problem.budget_w * (1 + 1e-5)
        assert np.all(owner[~problem.usable] == -1) and owner.min() >= -1 and owner.max() < 4
        assert np.all(held(owner, 4).sum(axis=1) <= problem.prbs_needed)


@each(URLLC)
def test_a_burst_of_three_keeps_the_two_that_fit(which):
    assert np.sum(solved(which)[BURST].owner == 1) == 4


@each(EMBB + URLLC)
def test_neither_padding_nor_batching_changes_anything(which):
    def tight(leaf):
        cut = {12: TIGHT, 13: TIGHT + 1}.get(leaf.shape[-1] if leaf.ndim else None)
        return leaf[..., :cut] if cut else leaf

    scheduler = find(which)
    for problem, padded in zip(problems(which[0])[:PADDED], solved(which), strict=False):
        for wide, exact in zip(padded, scheduler(KEY, jax.tree.map(tight, problem)), strict=True):
            np.testing.assert_allclose(wide[:TIGHT], exact, atol=2e-5)


@each(EMBB + URLLC)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_nobody_or_nothing(which, shape):
    embb = EmbbProblem(np.ones(shape), 0.72, 1.0, 4.0)
    urllc = UrllcProblem(np.ones(shape), np.ones(shape[0], int), np.ones(shape[1], bool), 1.0)
    allocation = find(which)(KEY, embb if which[0] == "embb" else urllc)
    assert allocation.owner.tolist() == [-1] * shape[1]


@each([("embb", "guarantee"), ("urllc", "serve_first")])
def test_an_accelerators_branches_give_the_same(which):
    with as_accelerator(True):
        others = solve(which)
    for ours, theirs in zip(solved(which), others, strict=True):
        for own, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(own, other, rtol=1e-3, atol=1e-5)


@each(EMBB)
def test_the_rates_gradient_in_power_is_finite_and_matches_differences(which):
    scheduler = find(which)

    @jax.jit
    @jax.value_and_grad
    def nats(budget_w, problem):
        owner, power_w = scheduler(KEY, problem._replace(budget_w=budget_w))
        return jnp.sum(jnp.log1p(power_w * problem.gain) * (owner == jnp.arange(6)[:, None]))

    matches = 0
    for trial, problem in enumerate(problems("embb")):
        slope = nats(problem.budget_w, problem)[1]
        assert np.isfinite(slope), trial
        if trial < PADDED:
            above, below = (nats(problem.budget_w + step, problem)[0] for step in (2e-3, -2e-3))
            matches += np.isclose(slope, (above - below) / 4e-3, rtol=0.01)
    assert matches >= PADDED - 1  # a difference may straddle a change of owners
