"""What to take from a station list, and the one pass over its rows that takes it."""

import fnmatch
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError
from jaxran.io.delimited import Faults
from jaxran.io.stations import places
from jaxran.io.stations.cells import CellError, Cells, Row
from jaxran.io.stations.columns import listed, position_of
from jaxran.network.own_stations import REACH_M
from jaxran.settings import chosen

MAX_ROWS = 50_000  # in the area
PICK_AN_AREA = "pick an area with near and within_m"
_WITHIN_M = 1000.0
_POWER_UNITS = ("w", "mw", "kw", "dbm", "dbw")
_OFF = ("false", "no", "n", "0", "off", "inactive", "faux", "falsch")


class Picking(NamedTuple):
    """How to read a station list. Whatever is unset is found from the file."""

    near: Any = None  # latitude and longitude, or x and y in metres if the list has no degrees
    within_m: Any = None
    band_mhz: Any = None  # a frequency, or the two ends of a range
    where: Any = None  # the value, or the values, to keep, by column
    column_names: Any = None  # the column's name, or "none", by quantity
    power_unit: Any = None  # of powers that state none
    skip_faulty: Any = False

    def checked(self) -> "Picking":
        """The same choices, each in one form."""
        near, band_mhz = _numbers("near", self.near, 2), _numbers("band_mhz", self.band_mhz, 1, 2)
        checks.in_range("band_mhz", np.array(band_mhz), 100, 100_000)
        (within_m,) = _numbers("within_m", self.within_m, 1) or [_WITHIN_M]
        checks.in_range("within_m", within_m, 1, REACH_M)
        checks.require(
            bool(near) or self.within_m is None, "within_m needs near, the area's centre"
        )
        checks.require(self.skip_faulty in (True, False), "skip_faulty must be true or false")
        where = {
            name: [str(each) for each in (value if isinstance(value, list | tuple) else [value])]
            for name, value in _table("where", self.where).items()
        }
        columns = {
            key.lower(): str(name)
            for key, name in _table("column_names", self.column_names).items()
        }
        unit = self.power_unit and chosen("power_unit", self.power_unit, _POWER_UNITS)
        return Picking(near, within_m, band_mhz, where, columns, unit, self.skip_faulty)


class Picked(NamedTuple):
    """The rows that were asked for."""

    rows: list[Row]
    places: dict[int, places.Place]  # by line
    total: int  # rows in the file
    notes: list[str]


def pick(cells: Cells, header: Sequence[str], rows: Iterable[Row], picking: Picking) -> Picked:
    """The rows that `where` keeps, that transmit and that are in the area."""
    tests = [_test(position_of(name, header), values) for name, values in picking.where.items()]
    is_degrees, centre = places.in_degrees(cells), tuple(picking.near)
    if centre and is_degrees:
        checks.in_range("the latitude in near", centre[0], -90, 90)
        checks.in_range("the longitude in near", centre[1], -180, 180)
        centre = centre[::-1]
    # A row that cannot be placed stops a small list. In a country's, it is most likely elsewhere.
    unplaced = Faults(cells.faults.noun) if centre else cells.faults
    kept, found, total, silent, nearest_m = [], {}, 0, 0, math.inf
    seen: dict[str, None] = {}
    for row in rows:
        total += 1
        if refused := [at for at, test in tests if not test(row.fields[at])]:
            if len(seen) < 30:
                seen[row.fields[refused[0]]] = None
            continue
        try:
            place = places.place(cells, row)
        except CellError as error:
            cells.refuse(row, error, unplaced)
            continue
        if centre:
            apart_m = places.distance_m(place, centre, is_degrees)
            nearest_m = min(nearest_m, apart_m)
            if apart_m > picking.within_m:
                continue
        if cells.text(row, "active").lower() in _OFF or cells.text(row, "role").upper() == "R":
            silent += 1
            continue
        kept.append(row)
        found[row.line] = place
        if len(kept) > MAX_ROWS:
            raise InputError(f"more than the limit of {MAX_ROWS:,} rows are left: {PICK_AN_AREA}")
    if picking.within_m < nearest_m < math.inf:
        order = "a latitude and a longitude" if is_degrees else "an x and a y in metres"
        raise InputError(
            f"no station is within {picking.within_m:g} m of near, which is {order}: the nearest "
            f"is {nearest_m:,.0f} m away"
        )
    if not (kept or silent or unplaced.causes) and seen:
        raise InputError(f"where keeps no row: the values include {listed(list(seen))}")
    notes = [f"rows left out as inactive or receivers: {silent:,}"] if silent else []
    if centre:
        notes += [f"left out, with no position: {each}" for each in unplaced.sentences()]
    return Picked(kept, found, total, notes)


def _test(at: int, values: list[str]) -> tuple[int, Callable[[str], bool]]:
    patterns = [_folded(value).replace("[", "[[]") for value in values]
    return at, lambda text: any(fnmatch.fnmatchcase(_folded(text), p) for p in patterns)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _numbers(name: str, value: Any, *counts: int) -> list[float]:
    if value is None:
        return []
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    is_real = all(isinstance(each, int | float | np.number) for each in values)
    amount = " or ".join({1: "one number", 2: "two numbers"}[count] for count in counts)
    checks.require(is_real and len(values) in counts, f"{name} must be {amount}, got {value!r:.80}")
    checks.in_range(name, values)
    return [float(each) for each in values]


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f'{name} must be a table, as in {name} = {{ a = "b" }}; got {value!r:.80}')
    return {str(key): item for key, item in (value or {}).items()}
