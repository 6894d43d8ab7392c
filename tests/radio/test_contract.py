"""What every built-in model of channel, fading and traffic must do."""

import chex
import jax
import numpy as np
import pytest

from jaxran import Scenario
from jaxran.models import MODELS
from jaxran.radio.model import init_state
from tests.radio.helpers import link_of

USERS = 200
CASES = [(table, name) for table in ("channel", "fading", "traffic") for name in MODELS[table]]
CASES = [case for case in CASES if case[1] not in ("full_buffer", "xr", "files")]  # with no load


@pytest.mark.parametrize(("table", "name"), CASES)
def test_a_model_keeps_its_state_its_mean_and_its_draws_on_a_wider_grid(table, name):
    fields = {"snr_db": [3, 9], "row_ms": [2, 1]} if name == "trace" else {}
    scenario = Scenario(urllc_users=USERS, **{table: MODELS[table][name](**fields)})

    def run(scenario, prbs):
        model, link = getattr(scenario, table), link_of(scenario, "urllc")
        keys = jax.random.split(jax.random.key(0), 21)
        in_slot = link._replace(prb_center_mhz=(np.arange(prbs) + 0.5) * 0.72)
        start = init_state(model, keys[0], link)
        return jax.lax.scan(lambda state, key: model(key, state, in_slot), start, keys[1:])[1]

    narrow, wide = jax.device_get(jax.jit(lambda s: (run(s, 5), run(s, 12)))(scenario.as_floats()))
    shapes = {"channel": (USERS,), "fading": (USERS, 12), "traffic": (7, USERS)}
    assert wide.shape == (20, *shapes[table]) and np.isfinite(wide).all()
    chex.assert_trees_all_close(narrow, wide[..., : narrow.shape[-1]], rtol=1e-4)
    if table != "channel":
        mean = 1 if table == "fading" else 1.5 / 7
        assert wide.min() >= 0 and wide.mean() == pytest.approx(mean, rel=0.1)
