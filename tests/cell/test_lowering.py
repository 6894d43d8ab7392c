"""No test has a GPU or a TPU, but the slot can be lowered for both on the CPU."""

import jax
import pytest

import jaxran
from jaxran import radio, schedulers


def default():
    return jaxran.Scenario(), jaxran.SliceConfig(), {}


def nr():
    scenario = jaxran.Scenario(phy=radio.Nr(), fading=radio.GaussMarkov(), deadline_ms=1.0)
    rules = {"embb": schedulers.nr_guarantee, "urllc": schedulers.earliest_deadline}
    return scenario, jaxran.SliceConfig(), rules


def coupled():
    urban = jaxran.preset("urban")
    scenario = urban.scenario.replace(layout=urban.scenario.layout.replace(sites=7))
    return scenario, urban.config, {"embb": urban.embb, "urllc": urban.urllc}


@pytest.mark.parametrize("case", [default, nr, coupled])
def test_a_batch_of_runs_lowers_for_cuda_and_tpu_with_no_call_to_the_host(case):
    scenario, config, rules = case()
    runs = jax.jit(jax.vmap(lambda key: jaxran.simulate(key, scenario, config, 3, **rules)))
    traced = runs.trace(jax.random.split(jax.random.key(0), 8 if case is default else 1))
    for platform in ("cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.while" in text and "callback" not in text
        assert "stablehlo.custom_call" not in text  # such as a solver that one platform lacks
        assert "stablehlo.sort" in text or case is not default  # an accelerator's form of ordering
