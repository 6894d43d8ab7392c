"""The recipe of the shipped `learned` scheduler. Copy it, and edit it for cells of your own.

python train/scheduler.py      # run it again to resume
"""

import jax

import jaxran
from jaxran import Flow, radio

jaxran.use_every_core()
SEED = 0
RECIPE = jaxran.Evolution(steps=250, pairs=32)


def cells(mhz: int, pattern: str | None, video_ms: int, voice_ms: int) -> jaxran.SchedulingEnv:
    """Up to 16 users of four flows. Loads are drawn as shares of the band."""
    phy = radio.Nr(bandwidth_mhz=mhz, tdd_pattern=pattern)
    flows = {
        "video": Flow(users=1, traffic="xr", rate_mbps=1, deadline_ms=video_ms),
        "voice": Flow(users=1, rate_mbps=1, deadline_ms=voice_ms),
        "files": Flow(users=1, rate_mbps=1, packet_bytes=4000, deadline_ms=200),
        "phones": Flow(users=1, min_rate_mbps=1),
    }
    scenario = jaxran.Scenario(flows=flows, phy=phy, fading=radio.Tdl(), antennas=2, shadowing_db=6)
    mbps = tuple(share * mhz * phy.sending_share(False) for share in (0.08, 0.8))
    ranges = {f"flows.{name}.users": (0, 4) for name in flows}
    ranges |= {f"flows.{name}.rate_mbps": mbps for name in ("video", "voice", "files")}
    ranges |= {"flows.phones.min_rate_mbps": mbps, "flows.voice.packet_bytes": (150, 1500)}
    ranges |= {"flows.files.buffer_bytes": (2e4, 2e5), "flows.voice.loss_target": (3e-3, 3e-2)}
    ranges |= {"radius_m": (120, 500), "fading.speed_kmh": (3, 30)}
    return jaxran.SchedulingEnv(
        scenario,
        slots=400,
        config=jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0),
        distribution=jaxran.Distribution(ranges),
    )


envs = [cells(10, None, 25, 8), cells(20, "DDDSU", 15, 30), cells(40, None, 10, 15)]
trainer = jaxran.evolution_trainer(envs, RECIPE)
notes = {"recipe": RECIPE, "seed": SEED}
jaxran.train_in_folder(trainer, jax.random.key(SEED), "results/scheduler", notes)
