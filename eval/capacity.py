"""Published capacities, from end to end: XR users in a cell, and spectral efficiency.

python eval/capacity.py --cases indoor urban uplink efficiency

The XR figures are the companies' in TR 38.835, annex B.1. Capacity is the most users in a cell of
whom 90 % are satisfied, interpolated between whole numbers.
"""

from typing import Any, Literal

import jax
import numpy as np
import tyro

import jaxran
from jaxran import network, radio
from jaxran.cell import spectrum
from jaxran.io.presets import Preset

MOST_USERS = 12
# Rate, deadline, and the companies' range. Powers are 44 and 49 dBm in each 20 MHz.
INDOOR = [(30, 10, "5.3 to 10.3"), (45, 10, "3.1 to 6.1"), (30, 15, "6.3 to 10.2")]
DENSE = [(30, 10, "5.5 to 10.6"), (45, 10, "3.7"), (30, 15, "7.5")]
MACRO = [(30, 10, "5.6 to 8.8"), (30, 15, "7.3 to 9.0")]
DENSE_SITES = {"layout": network.DenseUrban(sites=7, array="8x8x2/64"), "power_w": 126.0}
MACRO_SITES = {
    "layout": network.MacroSites(sites=7, array="8x8x2/64", carrier_ghz=4),
    "power_w": 400.0,
}
# The grant and its first size in bytes, and one company's figures at 30 and 15 ms
UPLINK = [
    ("dynamic", 36, 6.42, 0.68),
    ("dynamic", 14_625, 6.8, 2.06),
    ("configured", 36, 7.1, 5.02),
]


def run(preset: Preset, scenario: jaxran.Scenario, networks: int, slots: int, seed: int) -> Any:
    """Some networks, after a warm-up."""
    how = {"embb": preset.embb, "urllc": preset.urllc, "warm_up": True}
    cells = networks * scenario.network_cells
    return jaxran.simulate_cells(jax.random.key(seed), scenario, preset.config, cells, slots, **how)


def capacity(changes: dict, start: int, networks: int, slots: int, seed: int) -> str:
    """Step from `start` users to the crossing. Loads share their drops, and one compilation."""
    xr, shares = jaxran.preset("xr"), {0: 1.0}
    scenario, users = xr.scenario.replace(**{"flows.xr.users": MOST_USERS} | changes), start
    while users not in shares and users <= MOST_USERS:
        loaded = scenario.replace(**{"flows.xr.active_users": users})
        flow = run(xr, loaded, networks, slots, seed).flows["xr"]
        shares[users] = float(flow.satisfied.sum() / flow.present.sum())
        users += 1 if shares[users] >= 0.9 else -1
    last = max(users for users, share in shares.items() if share >= 0.9)
    steps = ", ".join(f"{users}: {shares[users]:.3f}" for users in sorted(shares)[1:])
    if last == MOST_USERS:
        return f"over {last} ({steps})"
    return f"{np.interp(0.9, [shares[last + 1], shares[last]], [last + 1, last]):.1f} ({steps})"


def efficiency(networks: int, slots: int, seed: int) -> None:
    """Full buffers under proportional fairness, in the urban preset at 53 dBm."""
    urban = jaxran.preset("urban")._replace(embb=jaxran.schedulers.nr_fair)
    plain = {"urllc_users": 0, "power_w": 200.0, "phy.implementation_loss_db": 0.0}
    for name, more in (("32 x 4", {}), ("No array", {"layout.array": "none"})):
        scenario = urban.scenario.replace(**plain | more)
        found = spectrum.describe(run(urban, scenario, networks, slots, seed), scenario)["downlink"]
        print(name, {key: value for key, value in found.items() if key != "mcs"}, flush=True)


def main(
    cases: tuple[Literal["indoor", "urban", "uplink", "efficiency"], ...] = ("indoor",),
    seed: int = 0,
) -> None:
    """Print each figure beside the published one."""
    jaxran.use_every_core()
    sites = {"indoor": [("Indoor", {}, INDOOR, 16, 10_000)]}
    sites["urban"] = [
        ("Dense urban", DENSE_SITES, DENSE, 4, 5000),
        ("Urban macro", MACRO_SITES, MACRO, 4, 5000),
    ]
    for name, site, rows, *size in (each for case in cases for each in sites.get(case, ())):
        for rate, deadline, theirs in rows:
            flow = {"flows.xr.rate_mbps": rate, "flows.xr.deadline_ms": deadline}
            ours = capacity(site | flow, 180 // rate, *size, seed)
            print(f"{name}, {rate} Mbit/s in {deadline} ms: {ours}; they {theirs}", flush=True)
    for column, deadline in enumerate((30, 15) if "uplink" in cases else ()):
        for grant, first, *theirs in UPLINK:
            flow = {"direction": "up", "grant": grant, "rate_mbps": 10, "deadline_ms": deadline}
            uplink = radio.Uplink(request_period_ms=5, first_grant_bytes=first, embb_up="nr_fair")
            changes = {f"flows.xr.{key}": value for key, value in flow.items()} | {"uplink": uplink}
            ours = capacity(DENSE_SITES | changes, 3, 4, 5000, seed)
            print(
                f"Up, {grant}, {first} B, {deadline} ms: {ours}; they {theirs[column]}", flush=True
            )
    if "efficiency" in cases:
        efficiency(4, 500, seed)


if __name__ == "__main__":
    tyro.cli(main)
