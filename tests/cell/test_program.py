"""The slot's program: its size, and its results under the compiler settings that ship."""

import json
import os
from pathlib import Path

import jax
import pytest

import jaxran
from jaxran import Flow, Scenario, SliceConfig, radio, schedulers

ROOT = Path(__file__).parent.parent.parent
SHIPPED = """
import json, re, jax, jaxran
preset = jaxran.load("examples/downlink.toml")
def run(key):
    rules = {"embb": preset.embb, "urllc": preset.urllc}
    got = jaxran.simulate(key, preset.scenario, preset.config, 30, **rules)
    return got.embb_user_mbps.sum(), got.urllc_delivered.sum()
keys = jax.random.split(jax.random.key(0), 2)
compiled = jax.jit(jax.vmap(run)).lower(keys).compile()
text = compiled.as_text()
kept_apart = len(re.findall(r" call\\(.*inlineable", text))
print(json.dumps([text.count(" fusion("), kept_apart, *(x.tolist() for x in compiled(keys))]))
"""


@pytest.mark.slow
def test_the_shipped_compiler_gives_the_same_results_from_a_program_of_bounded_size(python):
    usual = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    loops, kept_apart, *optimised = json.loads(python("-c", SHIPPED, env=usual, cwd=ROOT))
    plain = json.loads(python("-c", SHIPPED, cwd=ROOT))[2:]
    assert optimised[0] == pytest.approx(plain[0], rel=0.02) and optimised[1] == plain[1]
    assert loops < 1100 and kept_apart > 10


def operations(kinds, deadline_ms=4.0):
    """In the program of 16 users in so many flows, half of them in mini-slots."""
    flows = {
        f"kind{number}": Flow(
            users=16 // kinds,
            packets_per_ms=1 + number,
            packet_bytes=32 + number,
            deadline_ms=deadline_ms,
            mini_slots=bool(number % 2),
        )
        for number in range(kinds)
    }
    scenario = Scenario(flows=flows, phy=radio.Nr(ideal=True))
    rules = {"embb": schedulers.mlwdf, "urllc": schedulers.earliest_deadline}
    run = jax.jit(lambda key: jaxran.simulate(key, scenario, SliceConfig(), 3, **rules))
    return run.lower(jax.random.key(0)).as_text().count("stablehlo.")


def test_more_kinds_of_flow_and_longer_deadlines_hardly_lengthen_the_program():
    two = operations(2)
    assert operations(8) < 1.1 * two
    assert operations(2, deadline_ms=400.0) < 1.15 * operations(2, deadline_ms=40.0)
