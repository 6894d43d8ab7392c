"""Slots per second beside NVIDIA's Sionna SYS, with compile time and peak memory stated apart.

    pip install ".[benchmark]"      # Sionna is optional
    python eval/benchmark.py
    python eval/benchmark.py --rows factory compile --release ../jaxran-0.2.0

Every run has a process of its own, on all cores or GPUs, with no compilation cache. Its rate is the
best of several timed runs of about a second, after one that compiles. On the CPU a row runs at the
batch that fills the cores. On a GPU it runs at 256 cells too, and at larger batches up to the one
that fills the device. Sionna is tried at several batches and under `torch.compile`, and its
best rate is the yardstick.
"""

import dataclasses
import importlib.util
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import benchmark_rows
import gpu_counts
import tyro
from benchmark_rows import DOWNLINK, FEW_CELLS, ROWS, YARDSTICKS, Job

TIMED_S = 1.0


class Result(NamedTuple):
    """One run's figures."""

    cells: int
    slots_per_s: float
    compile_s: float
    peak_mb: float


def timed(job: Job, slots: int) -> float:
    """Seconds."""
    began = time.perf_counter()
    job.run(slots)
    return time.perf_counter() - began


def measure(job: Job, repeats: int) -> Result:
    """Time a job. What its first run takes beyond a second one counts as compiling."""
    slots = job.least_slots
    first_s, seconds = timed(job, slots), timed(job, slots)
    compile_s = first_s - seconds
    while seconds < TIMED_S / 2:
        slots *= int(TIMED_S / seconds)
        seconds = timed(job, slots)
    seconds = min([seconds, *(timed(job, slots) for _ in range(repeats - 1))])
    return Result(job.cells, job.cells * slots / seconds, compile_s, peak_mb())


def peak_mb() -> float:
    """This process's peak memory on the host."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, with peak memory and devices of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def start_jax(checkout: Path | None = None) -> None:
    """Use every core and no cache, and the jaxran in `checkout` if one is given."""
    if checkout:
        sys.path.insert(0, str(checkout.resolve()))
    import jax

    import jaxran

    if checkout and not Path(jaxran.__file__).is_relative_to(checkout.resolve()):
        raise SystemExit(f"--release {checkout} holds no jaxran")
    jaxran.use_every_core()
    jax.config.update("jax_enable_compilation_cache", False)


def batches(name: str) -> list[int]:
    """The numbers of cells at which to run a row on this machine."""
    start_jax()
    import jax

    full = ROWS[name].case().cells_that_fill_the_devices()
    if jax.default_backend() == "cpu":
        return [full]
    return sorted({FEW_CELLS, *(cells for cells in (full // 8, full) if cells > FEW_CELLS)})


def run_row(name: str, cells: int, repeats: int, checkout: Path | None) -> Result:
    """Measure one row at one batch."""
    start_jax(checkout)
    return measure(ROWS[name].case().job(cells), repeats)


def run_sionna(name: str, compiled: bool, repeats: int) -> list[Result]:
    """Measure one of Sionna's jobs at each of its batches."""
    return [measure(job, repeats) for job in YARDSTICKS[name].jobs(compiled)]


def memory_mb(cells: int, slots: int) -> float:
    """The peak memory of a run of the default cell."""
    start_jax()
    benchmark_rows.default_cell().job(cells).run(slots)
    return peak_mb()


def program(name: str, checkout: Path | None) -> str:
    """The time to trace and to compile a batch of runs, and the size of the program."""
    start_jax(checkout)
    import jax

    import jaxran

    scenario, config, chosen, _ = ROWS[name].case()
    keys = jax.random.split(jax.random.key(0), 32 // max(scenario.network_cells, 1))
    states = jax.eval_shape(jax.vmap(lambda key: jaxran.init(key, scenario)), keys)
    advance = jax.vmap(lambda x, n: jaxran.advance(x, scenario, config, n, **chosen), (0, None))
    began = time.perf_counter()
    traced = jax.jit(advance).trace(states, 1)
    trace_s = time.perf_counter() - began
    loops = traced.lower().compile().as_text().count(" fusion(")
    compile_s = time.perf_counter() - began - trace_s
    return f"traced in {trace_s:.2f} s, compiled in {compile_s:.1f} s, {loops} fused loops"


def warm_starts_s(checkouts: list[Path | None], repeats: int) -> list[float]:
    """The least time that a short run of each version's command takes, with its program cached.

    The versions take turns, so that a slow spell of the machine meets them alike.
    """

    def run(checkout: Path | None, cache: str) -> float:
        hall = ["--preset", "factory"] if checkout else [str(DOWNLINK), "--ideal"]
        words = ["simulate", *hall, "--cells", "12", "--slots", "10"]
        began, told = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        command = [sys.executable, "-m", "jaxran", *words]  # the folder's own jaxran comes first
        subprocess.run(command, cwd=checkout, env=told, check=True, capture_output=True)
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as cache:
        turns = [
            [run(checkout, f"{cache}/{number}") for number, checkout in enumerate(checkouts)]
            for _ in range(repeats + 1)
        ]
    return [min(seconds) for seconds in zip(*turns, strict=True)]


def gpu_cost(name: str, checkout: Path | None) -> gpu_counts.Cost:
    """What a row's slot would take of an H100."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    start_jax(checkout)
    return gpu_counts.slot_cost(*ROWS[name].case()[:3])


@dataclasses.dataclass
class Benchmark:
    """Measure jaxran's speed and memory."""

    rows: tuple[str, ...] = (*YARDSTICKS, *ROWS, "compile", "gpu", "memory")
    """Which rows to run."""
    release: Path | None = None
    """A checkout of another version, whose factory is measured too."""
    repeats: int = 3

    def run(self) -> None:
        """Print a line for each run as it ends."""
        if unknown := set(self.rows) - set(Benchmark.rows):
            raise SystemExit(f"--rows: no {', '.join(unknown)} among {', '.join(Benchmark.rows)}")
        header = ("cells", "slots/s", "ns a pair", "x Sionna", "compile s", "peak MB")
        print(f"{'':64}" + "".join(f"{title:>11}" for title in header))
        yardsticks = {name: list(self._sionna(name)) for name in YARDSTICKS if name in self.rows}
        for name in (name for name in ROWS if name in self.rows):
            row, theirs = ROWS[name], yardsticks.get(ROWS[name].beside, [])
            sizes = in_new_process(batches, name)
            for checkout in self._versions(name):
                for cells in sizes:
                    yardstick = _yardstick(theirs, few=len(sizes) > 1 and cells == FEW_CELLS)
                    result = in_new_process(run_row, name, cells, self.repeats, checkout)
                    title = f"{name}: {checkout or row.title}"
                    _show(title, result, row.pairs, yardstick and yardstick / row.decisions)
        if "compile" in self.rows:
            self._compile()
        if "gpu" in self.rows:
            self._gpu()
        if "memory" in self.rows:
            for cells, slots in ((1024, 100), (1024, 1000), (10240, 100)):
                peak = in_new_process(memory_mb, cells, slots)
                print(f"memory: default config, {cells} cells x {slots} slots: {peak:.0f} MB")

    def _versions(self, name: str) -> list[Path | None]:
        return [None, self.release] if self.release and ROWS[name].of_release else [None]

    def _compile(self) -> None:
        for name in ("factory", "ideal", "flows-2", "flows-8"):
            for checkout in self._versions(name):
                print(f"compile: {checkout or name}: {in_new_process(program, name, checkout)}")
        versions = self._versions("factory")
        for checkout, seconds in zip(versions, warm_starts_s(versions, self.repeats), strict=True):
            print(f"compile: {checkout or 'ideal'}: a warm command takes {seconds:.1f} s")

    def _gpu(self) -> None:
        if importlib.util.find_spec("jax_cuda12_plugin") is None:
            print('gpu: the counts need no card, but they need: pip install "jax[cuda12]"')
            return
        for name in ("factory", "ideal"):
            for checkout in self._versions(name):
                launches, moved = in_new_process(gpu_cost, name, checkout)
                print(f"gpu: {checkout or name}: {launches:.0f} launches a slot, ", end="")
                print(f"{moved / 1e3:.0f} kB a cell and slot")

    def _sionna(self, name: str) -> Iterator[Result]:
        if importlib.util.find_spec("sionna") is None:
            print(f'{name}: Sionna is not installed: pip install ".[benchmark]"')
            return
        for compiled in (False, True):
            for result in in_new_process(run_sionna, name, compiled, self.repeats):
                _show(f"{name}: {YARDSTICKS[name].title}{', torch.compile' * compiled}", result)
                yield result


def _yardstick(theirs: list[Result], few: bool) -> float | None:
    """Sionna's best rate, or with `few` its best at its smallest batch."""
    smallest = min((result.cells for result in theirs), default=0)
    rates = (result.slots_per_s for result in theirs if result.cells == smallest or not few)
    return max(rates, default=None)


def _show(title: str, result: Result, pairs: int = 0, yardstick: float | None = None) -> None:
    figures = (
        f"{result.cells:,}",
        f"{result.slots_per_s:,.0f}",
        f"{1e9 / result.slots_per_s / pairs:.1f}" if pairs else "",
        f"{result.slots_per_s / yardstick:.2f}" if yardstick else "",
        f"{result.compile_s:.1f}",
        f"{result.peak_mb:.0f}",
    )
    print(f"{title:64}" + "".join(f"{figure:>11}" for figure in figures), flush=True)


if __name__ == "__main__":
    tyro.cli(Benchmark).run()
