"""A meter of one's own, with an axis and a share."""

from typing import ClassVar

import jax
import pytest

import jaxran
from jaxran import Field, schedulers
from jaxran.cell import summary


class Holdings(jaxran.Meter):
    fields: ClassVar = {
        "prbs": Field("PRBs", "PRBs held", axes=("embb_user",)),
        "first": Field("PRBs", "PRBs of user 0", "count"),
        "all": Field("PRBs", "PRBs in use", "count"),
        "first_share": Field("1", "User 0's share", "share", of=("first", "all")),
    }

    def tally(self, slot):
        held = (slot.embb.owner == jax.numpy.arange(4)[:, None]).sum(axis=1)
        return {"prbs": held, "first": held[0], "all": held.sum()}


def test_its_results_come_with_the_metrics_and_get_intervals():
    scenario = jaxran.Scenario(embb_users=4, urllc_users=0, meter=Holdings())
    key, config = jax.random.key(0), jaxran.SliceConfig()
    got = jaxran.simulate_cells(key, scenario, config, 2, 8, embb=schedulers.round_robin)
    assert got.extra["prbs"].tolist() == [[5] * 4] * 2 and got.extra["all"].tolist() == [160] * 2
    share = summary.estimates(got, 0, scenario.meter)["first_share"]
    assert share.low < share.mean == pytest.approx(0.25) and share.mean < share.high
