"""What `benchmark.py` measures. A new row is one entry of `ROWS`.

JAX and torch are imported on use, so that each process holds the device for one of them alone.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

DOWNLINK = Path(__file__).resolve().parents[1] / "examples" / "downlink.toml"
FEW_CELLS = 256  # as in a training run, which leaves most of a GPU idle


class Job(NamedTuple):
    """Something to time."""

    run: Callable[[int], Any]  # plays so many slots of every cell, and waits for them
    cells: int
    least_slots: int = 2  # longer runs need no new compilation


class Cells(NamedTuple):
    """`simulate_cells`, as `jaxran simulate` runs it."""

    scenario: Any
    config: Any
    schedulers: dict[str, Any]
    least_slots: int = 2  # more where the drop of users would outweigh a short run

    def cells_that_fill_the_devices(self) -> int:
        import jax

        from jaxran.cell.batch import cells_per_device, cells_per_sample
        from jaxran.slices import shape_of

        shape = shape_of(self.config.fitted(self.scenario), self.scenario)
        each = cells_per_device(self.scenario, shape) * cells_per_sample(self.scenario)
        return each * jax.local_device_count()

    def job(self, cells: int) -> Job:
        import jax

        import jaxran

        whole = max(getattr(self.scenario, "network_cells", 0), 1)
        cells = -(-cells // whole) * whole
        given = (jax.random.key(0), self.scenario, self.config, cells)
        run = functools.partial(jaxran.simulate_cells, *given, **self.schedulers)
        return Job(run, cells, max(self.least_slots, 2 if jax.default_backend() == "cpu" else 25))


class Environment:
    """Steps of `SlicingEnv`, each cell with a random action of the 216."""

    SLOTS = 25  # a step

    def cells_that_fill_the_devices(self) -> int:
        import jax

        import jaxran
        from jaxran.cell.batch import cells_per_device

        env = jaxran.SlicingEnv(slots=self.SLOTS)
        return cells_per_device(env.default_params.scenario, env.shape) * jax.local_device_count()

    def job(self, cells: int) -> Job:
        import jax

        import jaxran
        from jaxran.cell.batch import cell_keys
        from jaxran.run.chunks import as_key, key_words, on_devices

        env = jaxran.SlicingEnv(slots=self.SLOTS)

        def episode(words: jax.Array, common: tuple[Any, int]) -> Any:
            key, (params, steps) = as_key(words), common

            def step(number: jax.Array, last: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
                step_key = jax.random.fold_in(key, number)
                action = jax.random.randint(step_key, (), 0, env.num_actions)
                state, reward = env.step(step_key, last[0], action, params)[1:3]
                return state, last[1] + reward

            return jax.lax.fori_loop(0, steps, step, (env.reset(key, params)[1], 0.0))[1]

        many, keys = on_devices(episode), key_words(cell_keys(jax.random.key(0), 0, cells))

        def run(slots: int) -> None:
            jax.block_until_ready(many(keys, (env.default_params, -(-slots // self.SLOTS))))

        return Job(run, cells, self.SLOTS)


def default_cell(attention: bool = False) -> Cells:
    """The default scenario and config."""
    import jaxran
    from jaxran import schedulers

    learned = {"embb": schedulers.attention_embb, "urllc": schedulers.attention_urllc}
    chosen = {name: load() for name, load in learned.items() if attention}
    return Cells(jaxran.Scenario(), jaxran.SliceConfig(), chosen)


def shared_band(embb: int, urllc: int, blocks: int, scheduler: str = "guarantee") -> Cells:
    """The papers' link on a band that is all shared, with four PRBs a block."""
    import jaxran

    config = jaxran.SliceConfig(
        embb_numerology=0,
        urllc_numerology=0,
        embb_blocks=0,
        shared_blocks=blocks,
        urllc_blocks=0,
        embb_power_share=0.75 if urllc else 1,
    )
    scenario = jaxran.Scenario(embb_users=embb, urllc_users=urllc, blocks=blocks)
    return Cells(scenario, config, {"embb": getattr(jaxran.schedulers, scheduler)})


def nr_cell() -> Cells:
    """A cell of 100 MHz with late reports, a deadline and HARQ."""
    import jaxran
    from jaxran import radio, schedulers

    scenario = jaxran.Scenario(
        embb_users=20,
        urllc_users=50,
        phy=radio.Nr(bandwidth_mhz=100, ideal=True),
        deadline_ms=1.0,
    )
    chosen = {"embb": schedulers.nr_guarantee, "urllc": schedulers.earliest_deadline}
    return Cells(scenario, jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0), chosen)


def urban(array: str = "8x8x2/32") -> Cells:
    """The preset: 57 coupled sectors, with beams and four layers unless the array is "none"."""
    return _with_array("urban", array)


def xr(array: str = "4x4x2") -> Cells:
    """The preset: 12 coupled cells with queues, likewise."""
    return _with_array("xr", array)


def _with_array(name: str, array: str) -> Cells:
    import jaxran

    preset = jaxran.preset(name)
    return _of_file(preset, **{"layout.array": array})._replace(least_slots=300)


def factory() -> Cells:
    """The preset: six coupled NR cells, with HARQ and deadlines on both clocks."""
    import jaxran

    return _of_file(jaxran.preset("factory"))


def downlink(ideal: bool = True, **changes: Any) -> Cells:
    """The same hall with a downlink alone, which was the preset in 0.2.0."""
    import jaxran

    return _of_file(jaxran.load(DOWNLINK), **changes, **{"phy.ideal": ideal})


def _of_file(preset: Any, **changes: Any) -> Cells:
    chosen = {"embb": preset.embb, "urllc": preset.urllc}
    return Cells(preset.scenario.replace(**changes), preset.config, chosen)


def mixed(kinds: int) -> Cells:
    """32 users on NR, in so many flows. Half are in mini-slots, and each has its own settings."""
    import jaxran

    def flow(number: int) -> Any:
        step, users = number // 2, 32 // kinds
        if number % 2:
            needs = {"packets_per_ms": 0.5 + step / 8, "deadline_ms": 2 - step / 4}
            return jaxran.Flow(users=users, mini_slots=True, packet_bytes=32 + 8 * step, **needs)
        return jaxran.Flow(users=users, rate_mbps=2 + step, deadline_ms=10 - step)

    phy = jaxran.radio.Nr(bandwidth_mhz=40, ideal=True)
    flows = {f"kind{number}": flow(number) for number in range(kinds)}
    scenario = jaxran.Scenario(flows=flows, phy=phy, power_w=20)
    chosen = {"embb": jaxran.schedulers.mlwdf, "urllc": jaxran.schedulers.earliest_deadline}
    return Cells(scenario, jaxran.SliceConfig(), chosen)


def network(sites: int) -> Cells:
    """The urban preset's coupled sectors, with one antenna, fast fading and eMBB alone."""
    import jaxran

    urban = jaxran.preset("urban")
    layout = urban.scenario.layout.replace(sites=sites, array=None)
    scenario = urban.scenario.replace(
        layout=layout,
        urllc_users=0,
        antennas=1,
        fading=jaxran.radio.Rayleigh(),
        phy=jaxran.radio.Nr(bandwidth_mhz=100, ideal=True),  # as Sionna's: FDD, with no control
    )
    return Cells(scenario, urban.config, {"embb": jaxran.schedulers.nr_fair})


class Row(NamedTuple):
    """One line of the benchmark."""

    title: str
    case: Callable[[], Cells | Environment]
    beside: str = ""  # one of `YARDSTICKS`
    pairs: int = 0  # users x PRBs, if the cost of one is to be shown
    decisions: int = 1  # of the scheduler in a slot of 1 ms. Sionna's slot is one decision.
    of_release: bool = False  # whether `--release` runs it too


ROWS = {
    "fair": Row(
        "proportional fair, no URLLC, 48 PRBs",
        lambda: shared_band(6, 0, 12, "proportional_fair"),
        "sionna",
    ),
    "shared": Row("whole slot, 48 shared PRBs", lambda: shared_band(6, 4, 12), "sionna", 10 * 48),
    "default": Row("whole slot, default config", default_cell),
    "wide": Row("32 + 32 users, 272 PRBs", lambda: shared_band(32, 32, 68), pairs=64 * 272),
    "largest": Row("256 + 256 users, 1100 PRBs", lambda: shared_band(256, 256, 275), pairs=563_200),
    "nr": Row("20 + 50 users, 100 MHz, deadline and HARQ", nr_cell),
    "factory": Row("the preset, in both directions", factory, of_release=True),
    "downlink": Row("its hall as in 0.2.0", lambda: downlink(ideal=False)),
    "ideal": Row("and on the ideal link", downlink),
    "urban-fixed": Row("the urban preset with no arrays", lambda: urban("none")),
    "urban": Row("and with beams and four layers", urban),
    "xr-fixed": Row("the XR preset with no arrays", lambda: xr("none")),
    "xr": Row("and with beams and four layers", xr),
    "deadline-2": Row("that, with a deadline of 2 ms", lambda: downlink(deadline_ms=2)),
    "deadline-100": Row("and with one of 100 ms", lambda: downlink(deadline_ms=100)),
    "flows-2": Row("32 users with queues on NR, in two flows", lambda: mixed(2)),
    "flows-8": Row("and in eight", lambda: mixed(8)),
    "sectors-57": Row(
        "coupled, nr_fair, no URLLC", lambda: network(19), "sionna-sectors", decisions=2
    ),
    "sectors-21": Row("coupled, nr_fair, no URLLC", lambda: network(7)),
    "env": Row("environment steps, mixed actions", Environment),
    "attention": Row("both attention schedulers, default config", lambda: default_cell(True)),
}


class Yardstick(NamedTuple):
    """A job for Sionna, in `sionna_cell.py`."""

    title: str
    maker: str
    cpu_cells: tuple[int, ...]
    gpu_cells: tuple[int, ...]
    to_compile: slice = slice(None)  # the batches that are tried under `torch.compile` too

    def jobs(self, compiled: bool) -> Iterator[Job]:
        import sionna_cell

        batches = self.gpu_cells if sionna_cell.on_gpu() else self.cpu_cells
        for cells in batches[self.to_compile] if compiled else batches:
            yield Job(getattr(sionna_cell, self.maker)(cells, compiled), cells)


YARDSTICKS = {
    "sionna": Yardstick(
        "eMBB alone, 48 PRBs", "make_cells", (1024, 4096, 16384), (256, 4096, 65536, 262144)
    ),
    "sionna-sectors": Yardstick(
        "57 coupled sectors", "make_networks", (57, 456, 1824), (285, 3648, 58368), slice(1, 2)
    ),
}
