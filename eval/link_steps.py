"""What each step from the ideal link costs the factory. Each row keeps the steps above it.

python eval/link_steps.py

A loss has the chances of last attempts in place of their draws. The packets counted follow it.
"""

import jax
import tyro

import jaxran

IDEAL = {"phy.ideal": True, "phy.implementation_loss_db": 0.0}
STEPS = {
    "The ideal link": {},
    "Grants in runs": {"phy.urllc_grants": "runs"},
    "CQIs, and averaged interference": {"phy.cqi": "two_bit", "phy.interference_ms": 16},
    "Punctures by code block": {"phy.preemption": "ignore"},
    "Control": {"phy.control": "cces"},
    "A receiver's loss of 2 dB (the preset)": {"phy.implementation_loss_db": 2.0},
    "Blockage": {"blockage": jaxran.radio.Blockage()},
}


def main(cells: int = 96, slots: int = 2000, seed: int = 0) -> None:
    """Print the table."""
    jaxran.use_every_core()
    factory = jaxran.preset("factory")
    scenario, how = (
        factory.scenario.replace(**IDEAL),
        {"embb": factory.embb, "urllc": factory.urllc},
    )
    for name, changes in STEPS.items():
        scenario, key = scenario.replace(**changes), jax.random.key(seed)
        flows = jaxran.simulate_cells(
            key, scenario, factory.config, cells, slots, warm_up=True, **how
        ).flows
        losses = (
            f"{flows[x].expected_lost.sum() / flows[x].arrived.sum():.1e} ({flows[x].lost.sum()})"
            for x in ("urllc", "status", "cameras")
        )
        mbps = flows["embb"].throughput_mbps.sum(axis=1).mean()
        print(f"| {name} | {mbps:.1f} | {' | '.join(losses)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
