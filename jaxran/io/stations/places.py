"""Where the stations of a list stand: degrees or map coordinates, made metres on a plane.

With degrees, the first station is the origin. Coordinates beyond 100 km are shifted to the origin
by whole kilometres, and an x and a y that look like degrees are refused. So is a list with both
kinds whose distances differ by more than 20 m and 1 %, unless x and y are the same places in Web
Mercator.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxran.errors import InputError
from jaxran.io.delimited import number
from jaxran.io.stations.cells import CellError, Cells, Row
from jaxran.network.own_stations import ONE_MAST_M, REACH_M

Place = tuple[float, float]  # east and north: longitude and latitude, or metres

_EARTH_RADIUS_M, _EARTH_ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438  # WGS 84
_AXES = {"longitude": ("E", "W", 180), "latitude": ("N", "S", 90)}
_NUMBER = r"\d+(?:[.,]\d+)?"
_MARK = r"""[-\s:*'"`\u00b0\u02da\u00b4\u2019\u201d\u2032\u2033]"""
_SEXAGESIMAL = re.compile(
    rf"({_NUMBER})(?:{_MARK}+({_NUMBER})(?:{_MARK}+({_NUMBER}))?)?{_MARK}*(?<!-)"
)
_PACKED = re.compile(r"(\d{1,3})([NSEW])(\d\d)(\d\d)[.,]?(\d*)")  # 47N123600 is 47 12' 36.00"
_EAST_IN_THE_MIDDLE = re.compile(r"\s*\d+[Ee]\d")  # and so no exponent
_POINT = re.compile(r"(?i)(?:.*;)?point\s*z?\s*\(\s*(\S+)\s+([^\s)]+).*")
_PAIR = re.compile(r"[(\[]?(.+?[NS]|[^\s;]+?)(?:\s*;\s*|\s*,\s+|\s+|,(?=[^,]*$))(.+?)[)\]]?")


def in_degrees(cells: Cells) -> bool:
    """Whether `place` gives degrees."""
    return "x" not in cells.columns or cells.columns["x"].unit == "mercator" or has_both(cells)


def has_both(cells: Cells) -> bool:
    """Whether the list has both degrees and map coordinates."""
    return "x" in cells.columns and bool(cells.columns.keys() & {"latitude", "position"})


def place(cells: Cells, row: Row) -> Place:
    """A row's position, in degrees if the list has them."""
    if "latitude" in cells.columns:
        return _angle(cells, row, "longitude"), _angle(cells, row, "latitude")
    if "position" in cells.columns:
        text = cells.text(row, "position")[:100]
        if point := _POINT.fullmatch(text):
            east, north = point.groups()
        elif pair := _PAIR.fullmatch(text):
            north, east = pair.groups()
        else:
            raise CellError("position", ", not a latitude and a longitude")
        return degrees(east, "longitude", "position"), degrees(north, "latitude", "position")
    x, y = on_map(cells, row)
    return _from_mercator(x, y) if cells.columns["x"].unit == "mercator" else (x, y)


def degrees(text: str, axis: str, quantity: str) -> float:
    """An angle in decimal degrees, or with minutes, seconds and the letter of a hemisphere."""
    positive, negative, limit = _AXES[axis]
    if math.isnan(value := number(text)) or _EAST_IN_THE_MIDDLE.match(text):
        text = (
            text[:100]
            .strip()
            .upper()
            .replace("\uff0e", ".")
            .replace("\u2212", "-")
            .replace("\u00ba", " ")
        )
        text = re.sub(r"(?<=\d)D\s*(\d+)M\s*([\d.]+)S", r" \1 \2 ", text)
        if packed := _PACKED.fullmatch(text):
            text = packed.expand(r"\1 \3 \4.\g<5>0\2")
        signs = re.findall("^-|[NSEW]", text)
        parts = _SEXAGESIMAL.fullmatch(re.sub("^[-+]|[NSEW]", " ", text).strip())
        if not parts or (len(signs) > 1 and signs != ["-", negative]):
            raise CellError(quantity, ", not a number of degrees")
        if signs and signs[0] not in ("-", positive, negative):
            raise CellError(quantity, f", but a {axis} is {positive} or {negative}")
        whole, minutes, seconds = (number(part or "0") for part in parts.groups())
        if minutes >= 60 or seconds > 60 or (minutes and whole % 1) or (seconds and minutes % 1):
            raise CellError(quantity, ", not degrees, minutes and seconds")
        value = (whole + minutes / 60 + seconds / 3600) * (1 if signs in ([], [positive]) else -1)
    if abs(value) > limit:
        raise CellError(quantity, f", beyond {limit} degrees")
    return value


def refuse_degrees_as_metres(cells: Cells, sample: list[Row]) -> None:
    """Refuse an x and a y that could be degrees, and would put most masts on top of another."""
    if in_degrees(cells) or cells.columns["x"].is_named or cells.columns["x"].unit == "km":
        return
    points = np.array([[number(cells.text(row, axis)) for axis in "xy"] for row in sample])
    points = np.unique(points[np.isfinite(points).all(axis=1)], axis=0)
    if len(points) < 2 or abs(points).max() > 180 or abs(points).max(axis=0).min() > 90:
        return
    spots = points @ [1, 1j]
    crowded = np.mean((abs(spots - spots[:, None]) < ONE_MAST_M).sum(axis=1) > 1) > 0.5
    # Sectors a few decimetres apart on their masts are crowded too, but have few decimals.
    is_fine = not np.allclose(points, points.round(2), rtol=0, atol=1e-9)
    is_one_spot = np.ptp(points, axis=0).max() < ONE_MAST_M and abs(points).max() > ONE_MAST_M
    if is_one_spot or (crowded and is_fine and not cells.columns["x"].unit):
        x, y = (cells.columns[axis].name for axis in "xy")
        raise InputError(
            f"{x} and {y} look like degrees: as metres, most masts would be in one spot. "
            f"Set column_names longitude={x!r} latitude={y!r}, or for metres column_names x={x!r}"
        )


def distance_m(point: Place, centre: Place, is_degrees: bool) -> float:
    """How far a place is from the centre of an area."""
    return math.hypot(*offset_m(point, centre, is_degrees))


def offset_m(point: Place, centre: Place, is_degrees: bool) -> Place:
    """The way from the centre to a place, east and north."""
    east, north = point[0] - centre[0], point[1] - centre[1]
    if is_degrees:
        east_m, north_m = _metres_per_degree(point[1] / 2 + centre[1] / 2)
        east, north = east_m * _wrapped(east), north_m * north
    return east, north


def on_plane(cells: Cells, rows: list[Row], places: Sequence[Place]) -> tuple[np.ndarray, bool]:
    """[rows, 2] metres east and north, and whether they are the list's own x and y."""
    points = np.array(places)
    if not in_degrees(cells):
        return _near_origin(points), True
    offsets = np.column_stack([_wrapped(points[:, 0] - points[0, 0]), points[:, 1] - points[0, 1]])
    metres = offsets * _metres_per_degree(points[:, 1].mean())
    if not has_both(cells):
        return _near_origin(metres), False
    try:
        mapped = np.array([on_map(cells, row) for row in rows])
    except CellError:
        return _near_origin(metres), False
    unprojected = np.array([_from_mercator(*point) for point in mapped])
    if any(np.allclose(each, points, atol=1e-3) for each in (unprojected, mapped, mapped[:, ::-1])):
        return _near_origin(metres), False
    by_degrees, by_map = (np.hypot(*(each - each[0]).T) for each in (metres, mapped))
    if len(apart := np.flatnonzero(~np.isclose(by_map, by_degrees, rtol=0.01, atol=20))):
        lines, first = cells.faults.named([rows[at].line for at in apart]), apart[0]
        raise InputError(
            f"{lines}: the degrees disagree with x and y, as in {by_degrees[first]:.0f} m "
            f"against {by_map[first]:.0f} m from the first station. Set column_names x=none, "
            f"or {'latitude' if 'latitude' in cells.columns else 'position'}=none"
        )
    if np.allclose(mapped[:, ::-1] - mapped[0, ::-1], metres, atol=0.1 * by_map.max()):
        return _near_origin(metres), False  # some surveys call the northing x
    return _near_origin(mapped), True


def _angle(cells: Cells, row: Row, axis: str) -> float:
    text = cells.text(row, axis)
    if cells.columns[axis].unit.startswith("rad"):
        text = str(cells.value(row, axis))
    if f"{axis} minutes" in cells.columns:
        parts = (cells.text(row, f"{axis} {part}") or "0" for part in ("minutes", "seconds"))
        text = text and " ".join([text, *parts])
    return degrees(text + cells.text(row, f"{axis} hemisphere")[:1], axis, axis)


def on_map(cells: Cells, row: Row) -> Place:
    """A row's x and y."""
    return cells.value(row, "x"), cells.value(row, "y")


def _from_mercator(x: float, y: float) -> Place:
    return math.degrees(x / _EARTH_RADIUS_M), math.degrees(
        math.asin(math.tanh(y / _EARTH_RADIUS_M))
    )


def _wrapped(east_deg: Any) -> Any:
    return (east_deg + 180) % 360 - 180


def _metres_per_degree(latitude: float) -> tuple[float, float]:
    """Towards the east and the north, with the Earth's curvature at a latitude."""
    flattening = 1 - _EARTH_ECCENTRICITY_SQUARED * math.sin(math.radians(latitude)) ** 2
    across_m = math.radians(_EARTH_RADIUS_M / math.sqrt(flattening))
    along_m = across_m * (1 - _EARTH_ECCENTRICITY_SQUARED) / flattening
    return across_m * math.cos(math.radians(latitude)), along_m


def _near_origin(metres: np.ndarray) -> np.ndarray:
    """Map coordinates, such as UTM's, are too large for 32-bit floats: drop whole kilometres."""
    middle = np.round(metres.min(axis=0) / 2 + metres.max(axis=0) / 2, -3)
    return metres - middle * (abs(metres).max(axis=0) > REACH_M)
