"""Does a plan for the flows' own targets choose what brute force does, and with how many slots?

python eval/check_site_plan.py

The brute force judges every candidate on the plan's fresh drops, as the plan judges its winner. Of
those that meet the SLA it takes the fewest stations, and then the most throughput.
"""

import jax
import numpy as np
import tyro

import jaxran
from jaxran import Flow, Slice, network
from jaxran.plan.search import planner

CHOICES = jaxran.Choices(stations=[1, 2], min_shares=[0, 0.2, 0.4, 0.6, 0.8])


def site(random: np.random.Generator) -> jaxran.Scenario:
    """A hall on a narrow band, with video and tablets in slices of their own."""
    video = {"rate_mbps": random.uniform(1.5, 4), "deadline_ms": 10, "loss_target": 0.05}
    flows = {
        "video": Flow(network_users=4, slice="video", user_share=0.7, **video),
        "tablets": Flow(
            network_users=4, min_rate_mbps=random.uniform(0.5, 2), slice="tablets", user_share=0.7
        ),
    }
    hall = {"layout": network.FactoryDH(columns=1, rows=1), "blocks": 5, "power_w": 0.01}
    return jaxran.Scenario(flows=flows, slices={"video": Slice(), "tablets": Slice()}, **hall)


def main(seeds: int = 5) -> None:
    """Print a row for each random site."""
    jaxran.use_every_core()
    print(
        "| Candidates | Plan | Mbit/s | Brute force | Mbit/s | Agree | Slots |\n" + "|---" * 7 + "|"
    )
    for seed in range(seeds):
        options = {"choices": CHOICES, "slots": 200, "embb": jaxran.schedulers.proportional_fair}
        scenario = site(np.random.default_rng(seed))
        plan = planner(jax.random.key(seed), scenario, **options).plan()
        steps = planner(jax.random.key(seed), scenario, **options)
        judged = [
            (x.choices, steps.judge.confirm(scenario, k))
            for k, x in enumerate(steps.runner.candidates)
        ]
        met = [
            (choices, found.score.embb_throughput_mbps)
            for choices, found in judged
            if found.verdict == "met"
        ]
        ours, agrees, best = (
            plan.confirmed.embb_throughput_mbps.mean,
            plan.verdict != "met",
            "none |",
        )
        if met:
            choices, mbps = min(met, key=lambda each: (each[0]["stations"], -each[1].mean))
            agrees = plan.verdict == "met" and plan.choices["stations"] == choices["stations"]
            agrees &= mbps.low <= ours <= mbps.high
            best = f"{[*choices.values()]} | " + "{:.1f} ({:.1f} to {:.1f})".format(*mbps)
        print(
            f"| {len(judged)} | {plan.verdict}, {[*plan.choices.values()]} | {ours:.1f} | {best} |",
            f"{agrees} | {plan.slots_run / steps.runner.slots_run:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    tyro.cli(main)
