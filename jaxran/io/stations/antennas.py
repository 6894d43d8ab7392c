"""Each station's height, bearing, tilt, power and array, and the rows that repeat one antenna.

A `tilt` that is mostly negative is refused until the user names it as `tilt` or `elevation`. An
EIRP or an ERP is taken less the gain of the model's antenna: 18 dBi for a fixed sector, or an
element's times an array's rows and columns.
"""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from jaxran.errors import InputError
from jaxran.io.stations.cells import CellError, Cells, Row
from jaxran.io.stations.columns import WATTS
from jaxran.network.arrays import SECTOR, Panel, panel_of
from jaxran.network.own_stations import ONE_BEARING_DEG, ONE_MAST_M, OwnStations
from jaxran.network.propagation import SECTOR_DBI, Factory

_DIPOLE_DBI = 2.15
_OMNI = ("omni", "omnidirectional", "isotropic", "nd")
_YES = ("o", "y", "yes", "true", "1", *_OMNI)
_TILTS = (("tilt",), ("mechanical_tilt", "electrical_tilt"), ("elevation",))
_POWERS = ("power", "eirp", "erp")


class Antennas:
    """Reads those series of `OwnStations` that some rows give and that are not `given` already."""

    def __init__(
        self,
        cells: Cells,
        rows: list[Row],
        blank: OwnStations,
        power_unit: str | None,
        given: Collection[str],
    ) -> None:
        """`blank` has the surroundings, and the array of stations that give none."""
        self.cells, self.rows, self.power_unit = cells, rows, power_unit or ""
        self.model = model = blank.propagation
        self.usual = blank.panels and Panel(*(sizes[0] for sizes in blank.panels))
        self.readers: dict[str, Callable[[Row], float]] = {}
        self.panels: dict[Panel, int] = {}  # each with the number that stands for it in a series
        self.used: set[str] = set()  # quantities
        self.notes: list[str] = []
        if "height_m" not in given and cells.has(rows, "height"):
            self._use("height_m", self._height_m, "height")
        elif "height_m" not in given:
            self.notes.append(f"it gives no heights, so every antenna is {model.mast_m:g} m high")
        self.used |= {each for each in ("bearing", "omni") if cells.has(rows, each)}
        sectors = [row for row in rows if not self._is_omni(row)]
        if cells.has(sectors, "bearing"):
            self._use("bearing_deg", self._bearing_deg)
            if not {"tilt_deg", "tilts_deg"}.intersection(given):
                self._find_tilts(sectors)
        if "array" not in given and cells.has(rows, "array"):
            self._use("array", self._array, "array", "ports")
        if "powers_w" not in given:
            self._find_powers()

    def read(self) -> dict[str, np.ndarray]:
        """[rows] of each series. A value with a fault is NaN, and so is an isotropic bearing."""
        return {
            name: np.array([self.cells.tried(row, read) for row in self.rows], float)
            for name, read in self.readers.items()
        }

    def spelled(self, numbers: np.ndarray) -> str:
        """The field `array`, from its series."""
        panels = list(self.panels)
        each = (panels[int(number)] for number in numbers)
        return ",".join(f"{x.rows}x{x.columns}x{x.polarisations}/{x.ports}" for x in each)

    def _use(self, field: str, read: Callable[[Row], float], *quantities: str) -> None:
        self.readers[field] = read
        self.used.update(quantities)

    def _find_tilts(self, sectors: list[Row]) -> None:
        groups = [[each for each in group if self.cells.has(sectors, each)] for group in _TILTS]
        if groups[0] and len(groups[1]) == 1:  # beside one part, "tilt" may be the other or the sum
            names = [self.cells.columns[each].name for each in (*groups[0], *groups[1])]
            if not self.cells.columns["tilt"].is_named:
                raise InputError(
                    f"{names[0]} may or may not include {names[1]}: if it is the whole tilt, set "
                    f"column_names tilt={names[0]!r}, or else name it as the other part"
                )
        if not (parts := next(filter(None, groups), [])):
            return
        self._use("tilts_deg", functools.partial(self._tilt_deg, parts), *parts)
        column = self.cells.columns[parts[0]]
        texts = [self.cells.text(row, parts[0]) for row in sectors]
        below = sum(text.startswith(("-", "\u2212")) for text in texts)
        above = sum(bool(text.strip("0.,")) for text in texts) - below
        upwards = above > below if parts == ["elevation"] else below > above
        says_which = column.is_named or "down" in column.name.lower() or len(parts) > 1
        if upwards and not says_which:
            raise InputError(
                f"by {column.name}, most antennas would point above the horizon. Set column_names "
                f"tilt={column.name!r} if positive is down, or elevation={column.name!r} if up"
            )

    def _find_powers(self) -> None:
        for quantity in (each for each in _POWERS if self.cells.has(self.rows, each)):
            column = self.cells.columns[quantity]
            in_cells = any(
                self.cells.text(row, quantity)[-1:] in ("W", "w", "m") for row in self.rows
            )
            if (
                column.unit
                or self.power_unit
                or in_cells
                or self.cells.has(self.rows, f"{quantity} unit")
            ):
                self._use("powers_w", functools.partial(self._power_w, quantity), quantity)
                return
            self.notes.append(f"{column.name} has no unit: to use it, set power_unit")

    def _is_omni(self, row: Row) -> bool:
        text = self.cells.text
        if text(row, "bearing").lower() in _OMNI or text(row, "omni").lower() in _YES:
            return True
        return text(row, "beamwidth")[:3] == "360"

    def _height_m(self, row: Row) -> float:
        height_m = _within("height", self.cells.value(row, "height"), "height_m", "m")
        model = self.model
        if isinstance(model, Factory) and model.above_clutter and height_m < model.clutter.height_m:
            raise CellError(
                "height", f", under this hall's clutter of {model.clutter.height_m:g} m"
            )
        return height_m

    def _bearing_deg(self, row: Row) -> float:
        if self._is_omni(row):
            return math.nan
        if not self.cells.text(row, "bearing"):
            raise CellError("bearing", "; give every station a bearing, or omni")
        return _within("bearing", self.cells.value(row, "bearing"), "bearing_deg", "degrees")

    def _tilt_deg(self, parts: list[str], row: Row) -> float:
        if self._is_omni(row):
            return 0.0
        given = [part for part in parts if self.cells.text(row, part)] or parts
        tilt_deg = sum(self.cells.value(row, part) for part in given)
        tilt_deg *= -1 if parts == ["elevation"] else 1
        return _within(given[0], tilt_deg, "tilts_deg", "degrees below the horizon")

    def _array(self, row: Row) -> float:
        return self.panels.setdefault(self._panel(row), len(self.panels))

    def _panel(self, row: Row) -> Panel:
        text, ports = (self.cells.text(row, quantity) for quantity in ("array", "ports"))
        if not text:
            raise CellError("array", "; give every station one. A fixed sector is about 8x1x1/1")
        if ports and "/" not in text:
            text += f"/{self.cells.value(row, 'ports'):g}"
        try:
            return panel_of(text)
        except InputError as error:
            raise CellError("array", f": {str(error).partition(', got')[0]}") from error

    def _power_w(self, quantity: str, row: Row) -> float:
        value, unit = self.cells.measure(row, quantity)
        if (unit := unit or self.power_unit) not in WATTS or not unit:
            raise CellError(quantity, ", with no unit of power such as W, dBm or dBW")
        power_w = WATTS[unit] * (10 ** (min(value, 300) / 10) if unit.startswith("db") else value)
        if quantity != "power":
            is_sector = "bearing_deg" in self.readers and not self._is_omni(row)
            peak_dbi = SECTOR_DBI * is_sector
            if panel := self._panel(row) if "array" in self.readers else self.usual:
                peak_dbi = SECTOR.peak_dbi * is_sector + 10 * math.log10(panel.rows * panel.columns)
            power_w *= 10 ** ((_DIPOLE_DBI * (quantity == "erp") - peak_dbi) / 10)
        return _within(quantity, power_w, "powers_w", "W into the antenna")


def first_of_each(metres: np.ndarray, bearing_deg: np.ndarray) -> np.ndarray:
    """[rows] the first row that has the same spot and bearing."""
    first = np.arange(len(metres))
    squares: dict[tuple[int, int], list[int]] = {}
    points, bearings = metres.tolist(), bearing_deg.tolist()

    def is_same(one: int, other: int) -> bool:
        turn_deg = (bearings[one] - bearings[other] + 180) % 360 - 180
        both_omni = math.isnan(bearings[one]) and math.isnan(bearings[other])
        close = math.dist(points[one], points[other]) < ONE_MAST_M
        return close and (both_omni or abs(turn_deg) < ONE_BEARING_DEG)

    for at, point in enumerate(points):
        east, north = (int(each // ONE_MAST_M) for each in point)
        around = (squares.get((east + i, north + j), ()) for i in (-1, 0, 1) for j in (-1, 0, 1))
        first[at] = min(
            (old for square in around for old in square if is_same(at, old)), default=at
        )
        if first[at] == at:
            squares.setdefault((east, north), []).append(at)
    return first


def _within(quantity: str, value: float, field: str, unit: str) -> float:
    limits: Any = OwnStations.__dataclass_fields__[field].metadata
    if not limits["low"] <= value <= limits["high"]:
        raise CellError(quantity, f", and must give {limits['low']:g} to {limits['high']:g} {unit}")
    return value
