"""The points of a GeoJSON file as a table: their properties, and then their coordinates."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jaxran.errors import InputError
from jaxran.io.delimited import Faults, Table

MAX_CHARACTERS = 200_000_000
MAX_PROPERTIES = 1000
GEOMETRY = "geometry "  # starts the names of the coordinates' columns
_IN_DEGREES = r"CRS:*8[34]|\b4\d{3}\b"  # EPSG numbers its geographic systems from 4000


def is_json(text: str) -> bool:
    """Whether a file's text starts as a JSON object, or is meant to be GeoJSON."""
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', text)) or '"FeatureCollection"' in text[:500]


def table_of(text: str, faults: Faults) -> Table:
    """A row for each feature, numbered from 1. Those that are not one point go to `faults`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it is larger than GeoJSON's limit of {MAX_CHARACTERS:,} characters")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from error
    features = [document] if _member(document, "geometry") else _member(document, "features")
    if not isinstance(features, list):
        raise InputError('it is JSON but not GeoJSON: it has no list of "features"')
    names = list({name: None for feature in features for name in _properties(feature)})
    if len(names) > MAX_PROPERTIES:
        raise InputError(f"its features have more than the limit of {MAX_PROPERTIES:,} properties")
    axes = _axes(str(_member(document, "crs", "properties", "name") or "CRS84"))

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, feature in enumerate(features, 1):
            point = _member(feature, "geometry", "coordinates")
            if isinstance(point, list) and len(point) == 1:  # a MultiPoint of one
                point = point[0]
            if isinstance(point, list) and len(point) > 1 and not isinstance(point[0], list):
                values = map(_properties(feature).get, names)
                yield number, [*map(_as_text, (*values, *point[:3], None))][: len(names) + 3]
            else:
                faults.add(number, "geometry", ": its geometry is not one point")

    return Table([*names, *(GEOMETRY + axis for axis in (*axes, "altitude"))], rows())


def _axes(system: str) -> tuple[str, str]:
    if re.search(_IN_DEGREES, system):
        return "longitude", "latitude"
    is_mercator = re.search(r"\b(3857|900913|102100)\b", system)
    return ("mercator x", "mercator y") if is_mercator else ("x", "y")


def _member(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _properties(feature: Any) -> dict[str, Any]:
    properties = _member(feature, "properties")
    return properties if isinstance(properties, dict) else {}


def _as_text(value: Any) -> str:
    """Numbers get four decimals or more, so that none looks as if it held thousands."""
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", str(value)):
        return f"{value}0"
    return "" if value is None else str(value)
