"""The recipe of the shipped `learned` scheduler. Copy it, and edit it for cells of your own.

python train/scheduler.py      # run it again to resume
"""

from typing import Any

import jax

import jaxran
from jaxran import Flow, network, radio

jaxran.use_every_core()
SEED, RECIPE = 0, jaxran.Evolution(steps=380, learning_rate=0.02)
COMMANDS = Flow(users=3, mini_slots=True, traffic="periodic", packets_per_ms=0.25, deadline_ms=3)


def cells(
    mhz: int, pattern: str | None, deadlines_ms: tuple[int, int], urban: bool = False, **more: Flow
) -> jaxran.SchedulingEnv:
    """Up to 16 users of four flows by slot. Loads are drawn as shares of the band."""
    phy = radio.Nr(bandwidth_mhz=mhz, tdd_pattern=pattern)
    flows = {
        "video": Flow(users=1, traffic="xr", rate_mbps=1, deadline_ms=deadlines_ms[0]),
        "voice": Flow(users=1, rate_mbps=1, deadline_ms=deadlines_ms[1]),
        "files": Flow(users=1, rate_mbps=1, packet_bytes=4000, deadline_ms=200),
        "phones": Flow(users=1, min_rate_mbps=1),
    }
    mbps = tuple(share * mhz * phy.sending_share(False) for share in (0.08, 0.8))
    ranges: dict[str, Any] = {f"flows.{name}.users": (0, 4) for name in flows}
    ranges |= {f"flows.{name}.rate_mbps": mbps for name in ("video", "voice", "files")}
    ranges |= {"flows.phones.min_rate_mbps": mbps, "flows.voice.packet_bytes": (150, 1500)}
    ranges |= {"flows.files.buffer_bytes": (2e4, 2e5), "flows.voice.loss_target": (3e-3, 3e-2)}
    ranges |= {"interference.load": (0.1, 0.9)} if urban else {"radius_m": (120, 500)}
    ranges |= {"fading.speed_kmh": (3, 30)} | {f"flows.{name}.users": (0, 3) for name in more}
    place: dict[str, Any] = {"shadowing_db": 6}
    if urban:
        place = {"layout": network.MacroSites(), "interference": radio.Loaded(), "power_w": mhz}
    return jaxran.SchedulingEnv(
        jaxran.Scenario(flows=flows | more, phy=phy, fading=radio.Tdl(), antennas=2, **place),
        slots=400,
        config=jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0),
        distribution=jaxran.Distribution(ranges),
        urllc="earliest_deadline",
    )


envs = [
    cells(10, None, (20, 12), urban=True, commands=COMMANDS),
    cells(20, "DDDSU", (12, 25), urban=True),
    cells(20, None, (28, 7)),
]
trainer, notes = jaxran.evolution_trainer(envs, RECIPE), {"recipe": RECIPE, "seed": SEED}
jaxran.train_in_folder(trainer, jax.random.key(SEED), "results/scheduler", notes)
