"""Dedicated, minimum and maximum shares, and what is lent."""

import jax
import numpy as np
import pytest

import jaxran
from jaxran import Flow, Slice, SliceConfig, radio, schedulers
from tests.flows.helpers import KEY, nr, steady

BUSY, IDLE = 150.0, 0.0
# Each slice's load and shares, then the PRBs that each should get. The second has three users.
CASES = {
    "a dedicated share is not lent": (IDLE, {"dedicated_share": 0.3}, BUSY, {}, 0, 0.7),
    "a minimum share is lent": (IDLE, {"min_share": 0.3}, BUSY, {}, 0, 1),
    "a minimum share is there on demand": (BUSY, {"min_share": 0.7}, BUSY, {}, 0.7, 0.3),
    "a dedicated share is a minimum": (BUSY, {"dedicated_share": 0.6}, BUSY, {}, 0.6, 0.4),
    "a maximum share holds when alone": (IDLE, {}, BUSY, {"max_share": 0.45}, 0, 0.45),
    "two caps leave nothing idle": (
        BUSY,
        {"max_share": 0.55},
        BUSY,
        {"max_share": 0.55},
        0.45,
        0.55,
    ),
}


def shares(phy, cases, first=None, second=None, **rules):
    def scenario(load, own, other_load, others):
        common = {"packets_per_ms": 0, "packet_bytes": 500, "deadline_ms": 3}
        flows = {
            "a": Flow(users=1, slice="A", **common | {"packets_per_ms": load}, **first or {}),
            "b": Flow(
                users=3, slice="B", **common | {"packets_per_ms": other_load}, **second or {}
            ),
        }
        return steady(flows, phy=phy, slices={"A": Slice(**own), "B": Slice(**others)})

    scenarios = jaxran.stack([scenario(*case[:4]) for case in cases])
    got = jax.vmap(lambda each: jaxran.simulate(KEY, each, SliceConfig(), 400, **rules))(scenarios)
    assert not got.violations.any()
    return np.transpose([got.flows[name].prb_share.sum(axis=-1) for name in "ab"])


def greedy(key, problem):
    """All for the last user that may have it, which no built-in rule would do."""
    owner = jax.numpy.max(jax.numpy.where(problem.allowed, np.arange(4)[:, None], 0), axis=0)
    power_w = problem.usable * problem.budget_w / problem.usable.sum()
    return schedulers.EmbbAllocation(jax.numpy.where(problem.usable, owner, -1), power_w)


@pytest.mark.parametrize(
    ("phy", "embb"),
    [(nr(), schedulers.nr_fair), (radio.Shannon(), schedulers.round_robin), (nr(), greedy)],
)
def test_each_kind_of_share_under_any_scheduler(phy, embb):
    got = shares(phy, CASES.values(), embb=embb)
    for (name, case), found in zip(CASES.items(), got, strict=True):
        if embb is schedulers.round_robin and case[0] and "max_share" not in case[1]:
            assert found[0] >= case[4] - 0.01, name  # it shares the pool by turns, whatever else
            assert found.sum() == pytest.approx(1, abs=0.01), name
        else:
            np.testing.assert_allclose(found, case[4:], atol=0.03, err_msg=name)


def test_what_a_light_load_does_not_need_of_its_minimum_is_lent():
    (own, lent), (unprotected, _) = shares(
        nr(), [(2.0, {"min_share": 0.8}, BUSY, {}), (2.0, {}, BUSY, {})], embb=greedy
    )
    assert 0.1 < own < 0.5
    assert own + lent > 0.9
    assert unprotected < 0.02


def test_flows_in_mini_slots_keep_to_the_shares_when_they_pre_empt():
    cases = [(BUSY, {"min_share": 0.7}, BUSY, {}), (BUSY, {}, BUSY, {"max_share": 0.25})]
    cases += [(IDLE, {"dedicated_share": 0.4}, BUSY, {}), (IDLE, {"min_share": 0.4}, BUSY, {})]
    rules = {"embb": schedulers.nr_fair, "urllc": schedulers.earliest_deadline}
    got = shares(nr(urllc_symbols=4), cases, second={"mini_slots": True}, **rules)
    # A block holds whole segments, so it may leave a few of its slice's PRBs to the others.
    # A TTI has room for three blocks, which cover 11 of its 13 symbols of data.
    unused = np.array([0.3, 0.25, 0.6, 1]) - got[:, 1] * 13 / 11
    assert ((unused > -0.01) & (unused < 0.12)).all()
    np.testing.assert_allclose(got[:2].sum(axis=1), 1, atol=0.01)
