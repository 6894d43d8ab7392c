"""What commands print: tables and JSON on stdout, progress on stderr."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxran.io.files import plain as plain
from jaxran.io.files import to_json as to_json
from jaxran.run.intervals import Interval


class Grid(NamedTuple):
    """The arguments of `show_table`."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""


Blocks = list[str | Grid]  # what is said of a result, for the terminal and for a report


def show(blocks: Blocks) -> None:
    """Print lines and tables."""
    for block in blocks:
        say(block) if isinstance(block, str) else show_table(*block)


def say(line: str = "") -> None:
    """Print a line of a report."""
    print(line, flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Print a table. Text stays text, numbers get four digits, and nothing is cut to fit."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="right" if index else "left", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(cell if isinstance(cell, str) else digits(cell)) for cell in row))
    if title:
        say(title)
    Console(width=400).print(table)
    say()


def digits(value: float) -> str:
    """A number to four significant digits, or all of its whole part."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def bound(high: float) -> str:
    """A loss that was not seen, as its upper limit. That is 1 only if no packet arrived."""
    return f"< {high:.2g}" if high < 1 else "no packets"


def span(interval: Interval) -> str:
    """An interval's limits as text."""
    if math.isnan(interval.low):
        return "n/a"
    return f"{digits(interval.low)} to {digits(interval.high)}"


def with_limits(mean: float, low: float, high: float) -> str:
    """An estimate as text, with any limits in brackets."""
    return digits(mean) + ("" if math.isnan(low) else f" ({digits(low)} to {digits(high)})")


@contextlib.contextmanager
def progress_bar(label: str, total: float, done: float = 0) -> Iterator[Callable[[float], None]]:
    """A bar on stderr; call what this yields with each amount done."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, completed=int(done))
        yield lambda amount: bar.advance(task, amount)
