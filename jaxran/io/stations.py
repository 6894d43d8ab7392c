"""A CSV file of stations, with one row for each cell, read as a layout."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxran.errors import InputError
from jaxran.io.delimited import find_table, number, plain
from jaxran.network.own_stations import REACH_M, OwnStations

MAX_BYTES = 1_000_000
_EARTH_RADIUS_M, _EARTH_ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438  # WGS 84

_LENGTHS = {"": 1.0, "km": 1000.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "feet": 0.3048}
_LENGTHS |= dict.fromkeys(("m", "metres", "meters"), 1.0)
_ANGLES = dict.fromkeys(("", "deg", "degree", "degrees"), 1.0)
_ANGLES |= dict.fromkeys(("rad", "radians"), 180 / math.pi)
_NO_BEARING = ("", "-", "omni", "na", "n/a", "none")
_SUMMARIES = ("total", "totals", "sum", "average", "mean")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")


class _Quantity(NamedTuple):
    names: str  # a pattern
    units: dict[str, float]
    limit: float = math.inf


_QUANTITIES = {
    "x": _Quantity("x|east|easting", _LENGTHS),
    "y": _Quantity("y|north|northing", _LENGTHS),
    "longitude": _Quantity("lon|long|lng|longitude", _ANGLES, 180),
    "latitude": _Quantity("lat|latitude", _ANGLES, 90),
    "height": _Quantity("height|heightagl|heightaboveground|h|z", _LENGTHS),
    "bearing": _Quantity("bearing|azimuth|azi?|direction|heading|orientation", _ANGLES, 360),
}


class _Column(NamedTuple):
    at: int
    name: str
    unit: str


def load_stations(path: str | Path, **fields: Any) -> OwnStations:
    """The layout that a CSV file describes.

    Args:
        path: A file with the columns x and y (or latitude and longitude), height and, for sectors,
            bearing. Lengths are in metres unless a name says otherwise, as in `x (km)`.
        **fields: Other fields of `OwnStations`, such as `environment` and `carrier_ghz`.

    Example:
        layout = load_stations("examples/stations.csv", environment="umi")
    """
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        return OwnStations(**_read(text)).replace(**fields)
    except OSError as error:
        raise InputError(f"cannot read the stations in {path}: {error.strerror}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def _read(text: str) -> dict[str, Any]:
    """The series of `OwnStations`."""
    header, lazy_rows = find_table(
        io.StringIO(text, newline=""),
        lambda names: sum(bool(_matches(names, quantity)) for quantity in _QUANTITIES),
    )
    columns, rows = _columns(header), list(lazy_rows)
    if rows and (with_units := _under_units(columns, rows[0][1])):
        columns, rows = with_units, rows[1:]
    if not rows:
        raise InputError("it has no stations under its header")
    last_line, (label, *_) = rows[-1]
    if plain(label) in _SUMMARIES:
        raise InputError(f"line {last_line} looks like a row of totals: delete it, or rename it")
    cells = {
        quantity: {line: _without_unit(row[column.at], column.unit) for line, row in rows}
        for quantity, column in columns.items()
    }
    if all(cell.lower() in _NO_BEARING for cell in cells.get("bearing", {}).values()):
        cells.pop("bearing", None)
    _settle_thousands(cells, columns)
    values = {name: _numbers(name, columns[name], texts) for name, texts in cells.items()}
    if "x" in values:
        x_m, y_m = _near_origin(values["x"]), _near_origin(values["y"])
    else:
        x_m, y_m = _flattened(values["longitude"], values["latitude"])
    bearing_deg = values.get("bearing")
    return {"x_m": x_m, "y_m": y_m, "height_m": values["height"], "bearing_deg": bearing_deg}


def _matches(header: list[str], quantity: str) -> list[_Column]:
    names, units, _ = _QUANTITIES[quantity]
    pattern = re.compile(
        f"(?:antenna|ant|mast|site|station|sector|cell|pos|position|utm)?(?:{names})"
        f"(?:pos|position|coordinate)?(?:in)?({'|'.join(units)})"
    )
    found = ((at, name, pattern.fullmatch(plain(name))) for at, name in enumerate(header))
    return [_Column(at, name, match[1]) for at, name, match in found if match]


def _columns(header: list[str]) -> dict[str, _Column]:
    found = {quantity: _matches(header, quantity) for quantity in _QUANTITIES}
    in_degrees = found["latitude"] and found["longitude"] and not (found["x"] and found["y"])
    wanted = [*(("longitude", "latitude") if in_degrees else ("x", "y")), "height"]
    if found["bearing"] or re.search("bearing|azimuth", " ".join(header).lower()):
        wanted.append("bearing")
    for quantity in wanted:
        if len(found[quantity]) > 1:
            names = ", ".join(repr(column.name) for column in found[quantity][:10])
            raise InputError(f"several columns could be the {quantity} ({names}): keep one")
        if not found[quantity]:
            names = ", ".join(repr(name[:30]) for name in header[:40])
            raise InputError(
                f"no {quantity} column found among {names}: "
                "name the columns x_m, y_m, height_m and, for sectors, bearing_deg"
            )
    return {quantity: found[quantity][0] for quantity in wanted}


def _under_units(columns: dict[str, _Column], row: list[str]) -> dict[str, _Column] | None:
    """The columns with the units that `row` gives them, or None if it is no row of units."""
    units = {quantity: plain(row[column.at]) for quantity, column in columns.items()}
    if not any(units.values()) or any(units[name] not in _QUANTITIES[name].units for name in units):
        return None
    return {name: old._replace(unit=units[name] or old.unit) for name, old in columns.items()}


def _without_unit(cell: str, unit: str) -> str:
    """A cell without a degree sign, its column's own unit, or gaps between thousands."""
    bare = re.sub(rf"(?<=\d)\s?([\u00b0\ufffd]|{unit or 'm'})$", "", cell.strip())
    return re.sub(r"(?<=\d)[\s'](?=\d{3}\b)", "", bare)


def _settle_thousands(cells: dict[str, dict[int, str]], columns: dict[str, _Column]) -> None:
    """Take thousands marks out of positions. In 1,250 the file's other numbers say which it is."""
    unsure: list[tuple[str, int, str]] = []
    decimal_marks: set[str] = set()
    for quantity, texts in cells.items():
        can_be_thousands = quantity in ("x", "y") and columns[quantity].unit != "km"
        for line, text in texts.items():
            if can_be_thousands and _THOUSANDS_OR_DECIMALS.fullmatch(text):
                unsure.append((quantity, line, text))
                continue
            grouped = re.fullmatch(r"\D?\d{1,3}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", text)
            if grouped and (grouped[2] or grouped[3]):
                texts[line] = text.replace(grouped[1], "")
                decimal_marks.add("." if grouped[1] == "," else ",")
            else:
                decimal_marks.update(re.findall("[.,]", text))
    for quantity, line, text in unsure:
        if len(decimal_marks) != 1:
            raise InputError(
                f"line {line}: {columns[quantity].name} is {text!r}, which could hold thousands or "
                "decimals; save it without a thousands mark, or with two or four decimals"
            )
        if (mark := text[-4]) not in decimal_marks:
            cells[quantity][line] = text.replace(mark, "")


def _numbers(quantity: str, column: _Column, texts: dict[int, str]) -> np.ndarray:
    _, units, limit = _QUANTITIES[quantity]
    values = [number(text) * units[column.unit] for text in texts.values()]
    for (line, text), value in zip(texts.items(), values, strict=True):
        start = f"line {line}: {column.name} is {repr(text[:40]) if text else 'empty'}"
        if quantity == "bearing" and text.lower() in _NO_BEARING:
            raise InputError(f"{start}; give every station a bearing, or none")
        if not math.isfinite(value):
            raise InputError(f"{start}, not a number")
        if abs(value) > limit:
            raise InputError(f"{start}, beyond {limit:g} degrees")
    return np.array(values)


def _near_origin(metres: np.ndarray) -> np.ndarray:
    """Map coordinates, such as UTM's, are too large for 32-bit floats: drop whole kilometres."""
    if np.abs(metres).max() <= REACH_M:
        return metres
    return metres - np.round(metres.min() / 2 + metres.max() / 2, -3)


def _flattened(longitude: np.ndarray, latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres east and north of the first station, with the Earth's curvature at their middle."""
    middle = math.radians(latitude.mean())
    flattening = 1 - _EARTH_ECCENTRICITY_SQUARED * math.sin(middle) ** 2
    across_m = _EARTH_RADIUS_M / math.sqrt(flattening)
    along_m = across_m * (1 - _EARTH_ECCENTRICITY_SQUARED) / flattening
    east = np.radians((longitude - longitude[0] + 180) % 360 - 180)
    return across_m * math.cos(middle) * east, along_m * np.radians(latitude - latitude[0])
