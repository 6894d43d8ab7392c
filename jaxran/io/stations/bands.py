"""The rows of a station list that share a carrier, and so interfere."""

import collections
import functools
import re
from typing import NamedTuple

from jaxran.errors import InputError
from jaxran.io.stations.cells import CellError, Cells, Row
from jaxran.io.stations.columns import MEGAHERTZ, listed

_SAME_MHZ = 0.5
_NEAR = 0.12  # of a frequency: a band's name, such as 700, is within this of its carriers
_MOST_LISTED = 30
# The usual names in MHz of 3GPP's operating bands, such as B20 and n78
_BANDS = {1: 2100, 2: 1900, 3: 1800, 4: 2100, 5: 850, 7: 2600, 8: 900, 12: 700, 13: 700, 20: 800}
_BANDS |= {25: 1900, 28: 700, 32: 1500, 38: 2600, 40: 2300, 41: 2600, 42: 3500, 43: 3700, 48: 3600}
_BANDS |= {66: 2100, 71: 600, 77: 3700, 78: 3500, 79: 4700, 257: 28000, 258: 26000, 260: 39000}


class Choice(NamedTuple):
    """The rows of one carrier."""

    rows: list[Row]
    mhz: float | None
    others: int = 0  # rows on other carriers


def choose(
    cells: Cells, rows: list[Row], band_mhz: list[float], carrier_mhz: float | None
) -> Choice:
    """The rows at a frequency or in a range. Without one, `carrier_mhz` chooses among several."""
    quantity = next((each for each in ("frequency", "band") if cells.has(rows, each)), None)
    if quantity == "band" and not any(_in_label(cells.text(row, "band"), "") for row in rows):
        quantity = "band" if any(_is_number(cells, row) for row in rows) else None
    if quantity is None:
        if band_mhz and rows:
            raise InputError(
                "band_mhz is set, and no column gives frequencies: see column_names and where"
            )
        return Choice(rows, None)
    each = [cells.tried(row, lambda row: _megahertz(cells, row, quantity)) or () for row in rows]
    counts = collections.Counter(mhz for own in each for mhz in own)
    if not counts:
        return Choice([], None)
    wanted = band_mhz or ([carrier_mhz] if carrier_mhz and len(counts) > 1 else [])
    chosen = list(counts)
    if len(wanted) == 2:
        chosen = [mhz for mhz in counts if min(wanted) <= mhz <= max(wanted)]
    elif wanted:
        chosen = [mhz for mhz in counts if abs(mhz - wanted[0]) < _SAME_MHZ]
        chosen = chosen or [mhz for mhz in counts if abs(mhz / wanted[0] - 1) <= _NEAR]
    if not chosen or (len(wanted) < 2 and max(chosen) - min(chosen) >= 2 * _SAME_MHZ):
        common = sorted(counts.most_common(_MOST_LISTED))
        found = ", ".join(f"{mhz:g} MHz ({count:,} rows)" for mhz, count in common)
        asked = " to ".join(f"{mhz:g}" for mhz in wanted)
        cause = "there are several carriers" if chosen else f"no carrier is at {asked} MHz"
        raise InputError(
            f"{cause}: {cells.columns[quantity].name} has {found}"
            f"{' and more' * (len(counts) > len(common))}. Set band_mhz to one of them, or to the "
            "two ends of a range whose carriers interfere"
        )
    taken = set(chosen)
    kept = [row for row, own in zip(rows, each, strict=True) if taken.intersection(own)]
    return Choice(kept, (min(chosen) + max(chosen)) / 2, sum(map(bool, each)) - len(kept))


def refuse_several_networks(
    cells: Cells, rows: list[Row], mhz: float | None, kept: set[int]
) -> None:
    """Ask for one operator, and for one channel or technology where no frequency tells them apart.

    `kept` has the columns by which the user has already chosen.
    """
    quantities = ["operator", *["channel"] * (not cells.has(rows, "frequency"))]
    asks = []
    for quantity in quantities + (["band", "technology"] if mhz is None else []):
        if (column := cells.columns.get(quantity)) and column.at not in kept:
            texts = {
                cells.text(row, quantity).casefold(): cells.text(row, quantity) for row in rows
            }
            if len(values := [text for text in texts.values() if text]) > 1:
                asks.append(
                    f"{column.name} has {listed(values, _MOST_LISTED)}, which may not share a "
                    f"carrier: choose as in where {column.name + '=' + values[0][:80]!r}, or take "
                    f"them all with column_names {quantity}=none"
                )
    if asks:
        raise InputError("\n".join(asks))


def _is_number(cells: Cells, row: Row) -> bool:
    try:
        return bool(_megahertz(cells, row, "band"))
    except CellError:
        return False


def _megahertz(cells: Cells, row: Row, quantity: str) -> tuple[float, ...]:
    """A row's carriers. A number with no unit has the one that puts it from 0.3 to 300 GHz."""
    text = cells.text(row, quantity)
    try:
        value, unit = cells.measure(row, quantity)
    except CellError:
        if found := _in_label(text, cells.columns[quantity].unit):
            return found
        if quantity == "band" and text:
            return ()  # another service, such as a microwave link
        raise CellError(quantity, ", not a frequency") from None
    if unit not in MEGAHERTZ:
        raise CellError(f"{quantity} unit", ", not a unit of frequency")
    if unit == "mhz" and re.fullmatch(r"[1-9]\d?[.,]\d{3}\D*", text):  # as in 3,500
        return (round(value * 1000, 3),)
    if unit:
        return (round(value * MEGAHERTZ[unit], 3),)
    if quantity == "band" and value < 300 and value.is_integer():
        return _in_label(f"n{value:.0f}", "")
    scale = 1e3 if value < 100 else 1 if value < 3e5 else 1e-3 if value < 1e8 else 1e-6
    return (round(value * scale, 3),)


@functools.lru_cache(maxsize=1024)
def _in_label(text: str, unit: str) -> tuple[float, ...]:
    """The frequencies in words such as "LTE 800", "n78", "3400-3500" and "800/1800"."""
    text = text[:100].lower()
    numbers = [int(each) for each in re.findall(r"(?<![a-z])(?:n|b|band ?)(\d{1,3})(?!\d)", text)]
    if known := [float(_BANDS[each]) for each in numbers if each in _BANDS]:
        return tuple(dict.fromkeys(known))
    in_ghz = "ghz" in text + unit
    pattern = r"\d+(?:[.,]\d+)?(?![\d.,]*g(?!hz))" if in_ghz else r"(?<!\d)\d{3,5}(?:\.\d+)?(?!\d)"
    values = [
        float(each.replace(",", ".")) * (1e3 if in_ghz else 1) for each in re.findall(pattern, text)
    ]
    if (
        len(values) == 2
        and re.search(r"\d\s*[-\u2013]\s*\d", text)
        and values[1] < 1.15 * values[0]
    ):
        values = [sum(values) / 2]
    return tuple(dict.fromkeys(round(value, 3) for value in values if value >= 300))
