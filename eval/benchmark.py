"""Slots per second beside NVIDIA's Sionna SYS, with compile time and peak memory stated apart.

    pip install ".[benchmark]"      # Sionna is optional
    python eval/benchmark.py
    python eval/benchmark.py --rows sionna fair --release ../jaxran-0.1.0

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
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import benchmark_rows
import tyro
from benchmark_rows import FEW_CELLS, ROWS, YARDSTICKS, Job

TIMED_S = 1.0
RELEASE_CELLS = 1024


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


def run_row(name: str, cells: int, repeats: int) -> Result:
    """Measure one row at one batch."""
    start_jax()
    return measure(ROWS[name].case().job(cells), repeats)


def run_sionna(name: str, compiled: bool, repeats: int) -> list[Result]:
    """Measure one of Sionna's jobs at each of its batches."""
    return [measure(job, repeats) for job in YARDSTICKS[name].jobs(compiled)]


def memory_mb(cells: int, slots: int) -> float:
    """The peak memory of a run of the default cell."""
    start_jax()
    benchmark_rows.default_cell().job(cells).run(slots)
    return peak_mb()


def compile_s(checkout: Path | None) -> float:
    """The time that the default cell's first run spends compiling."""
    start_jax(checkout)
    job = benchmark_rows.default_cell().job(RELEASE_CELLS)
    return timed(job, job.least_slots) - timed(job, job.least_slots)


def fused_loops(checkout: Path | None) -> int:
    """The fusions in the optimised HLO of the program that plays the default cell's slots."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_dump_to={folder}"
        compile_s(checkout)
        programs = Path(folder).glob("*after_optimizations.txt")
        return max(program.read_text().count(" fusion(") for program in programs)


@dataclasses.dataclass
class Benchmark:
    """Measure jaxran's speed and memory."""

    rows: tuple[str, ...] = (*YARDSTICKS, *ROWS, "compile", "memory")
    """Which rows to run."""
    release: Path | None = None
    """A checkout of another version, whose compile time and fused loops are shown too."""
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
            for cells in sizes:
                yardstick = _yardstick(theirs, few=len(sizes) > 1 and cells == FEW_CELLS)
                result = in_new_process(run_row, name, cells, self.repeats)
                _show(f"{name}: {row.title}", result, row.pairs, yardstick)
        if "compile" in self.rows:
            for checkout in (None, self.release)[: 1 + bool(self.release)]:
                seconds, loops = (in_new_process(f, checkout) for f in (compile_s, fused_loops))
                which = checkout or "this version"
                print(f"compile: default config, {which}: {seconds:.1f} s, {loops} fused loops")
        if "memory" in self.rows:
            for cells, slots in ((1024, 100), (1024, 1000), (10240, 100)):
                peak = in_new_process(memory_mb, cells, slots)
                print(f"memory: default config, {cells} cells x {slots} slots: {peak:.0f} MB")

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
