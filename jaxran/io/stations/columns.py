"""Which column of a station list holds what, and in which unit, going by the names."""

import functools
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxran.errors import InputError, unknown
from jaxran.io.delimited import plain
from jaxran.io.log_columns import NO_COLUMN
from jaxran.io.stations.geojson import GEOMETRY

LENGTHS = {"": 1.0, "km": 1000.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "feet": 0.3048}
LENGTHS |= dict.fromkeys(("m", "metres", "meters"), 1.0)
ANGLES = dict.fromkeys(("", "deg", "degs", "degree", "degrees", "grad", "graus", "dd", "dms"), 1.0)
ANGLES |= {"degminsec": 1.0} | dict.fromkeys(("rad", "radians"), 180 / math.pi)
MEGAHERTZ = {"": 1.0, "hz": 1e-6, "khz": 1e-3, "mhz": 1.0, "ghz": 1e3}
WATTS = {"": 1.0, "w": 1.0, "watt": 1.0, "watts": 1.0, "mw": 1e-3, "kw": 1e3}
WATTS |= {"dbm": 1e-3, "dbw": 1.0}  # at 0 dB
_NO_UNIT = {"": 1.0}


class Quantity(NamedTuple):
    """What a column can hold."""

    names: tuple[str, ...]  # patterns: the usual names, and then those to fall back on
    units: Mapping[str, float] = _NO_UNIT


_HEIGHT = "(?:height|ht|hgt|hoe?he|hauteur|altura|altezza|hoogte|wysokosc)"
_TILT = "(?:down)?tilt"
_BEARING = "bearing|azimuth?|azimute|azymut|acimut|azi?m?|aernbazimut"
_POWER = "(?:power|pwr|leistung|sendeleistung|puissance|potencia|potenciatransmissor|potenza|moc)"
QUANTITIES = {
    "x": Quantity(("x|east|easting|rechtswert|ostwert",), LENGTHS),
    "y": Quantity(("y|north|northing|hochwert|nordwert",), LENGTHS),
    "longitude": Quantity(
        ("lon|long|lng|longitude?|longitudine|lae?ngengrad|d.?geogr?(?:stacji)?|dlugosc\\w*",),
        ANGLES,
    ),
    "latitude": Quantity(
        ("lat|latitude?|latitudine|breitengrad|szer(?:okosc)?geogr\\w*|szerokosc",), ANGLES
    ),
    "position": Quantity(
        ("lat(?:itude)?(?:lon|long|lng|longitude)|coordonnees|wkt|geom(?:etry)?",)
    ),
    "height": Quantity(
        (
            f"(?:antennen?|ant(?:enna)?){_HEIGHT}|{_HEIGHT}anten\\w{{1,2}}|aernbaltbas",
            f"(?<!mast)(?<!site){_HEIGHT}|agl",
            f"{_HEIGHT}|h|z|(?:structure|stuct|tower|support){_HEIGHT}|supnmhaut",
        ),
        LENGTHS,
    ),
    "bearing": Quantity(
        (
            f"(?:mechanical)?(?:{_BEARING})",
            "direction|heading|orientation|(?:haupt)?(?:strahl)?richtung",
        ),
        ANGLES,
    ),
    "beamwidth": Quantity(
        ("(?:h|horiz|horizontal)?beamwidth|hbw|angulomeiapotenciaantena",), ANGLES
    ),
    "array": Quantity(("array(?:size)?|panel",)),
    "ports": Quantity(("(?:num)?(?:ports|txrus?|trx)",)),
    "omni": Quantity(("omni(?:indicator)?",)),
    "tilt": Quantity((f"(?:total)?{_TILT}|neigung|inclinaison",), ANGLES),
    "mechanical_tilt": Quantity((f"m(?:ech|echanical)?{_TILT}|mdt|tiltmec\\w*",), ANGLES),
    "electrical_tilt": Quantity(
        (f"e(?:l|lec|lectrical)?{_TILT}|edt|ret|tiltel\\w*", f"additionalelectrical{_TILT}"), ANGLES
    ),
    "elevation": Quantity(("elev(?:ation)?angle|anguloelevacao",), ANGLES),
    "power": Quantity(
        (f"(?:total|output|transmission)?{_POWER}", f"max(?:tx|transmit)?{_POWER}"), WATTS
    ),
    "eirp": Quantity(("(?:max)?(?:eirp|pire)",), WATTS),
    "erp": Quantity(("(?:max)?erp",), WATTS),
    "frequency": Quantity(
        (
            "(?:cent(?:er|re))?(?:freq|frequency|frequenz|frequence|frequencia|frecuencia)",
            "carrier(?:freq|frequency)?|f(?=[kmg]hz)|czestotliwosc",
        ),
        MEGAHERTZ,
    ),
    "band": Quantity(
        ("(?:freq|frequency|frequenz|nr|lte)?band[ae]?|pasmo|emrlbsysteme",), MEGAHERTZ
    ),
    "channel": Quantity(("(?:nr|e|u)?arfcn|channel(?:number)?",)),
    "technology": Quantity(("radio|rat|tech|technolog(?:y|ie|ia)|tecnologia|generation",)),
    "operator": Quantity(
        (
            "operator(?:name)?|operateur|operadora?|betreiber|netzbetreiber|admlbnom|nomeentidade"
            "|nazwaoperatora|licen[cs]ee(?:name|company)?",
            "mnc|net|plmn",
        )
    ),
    "active": Quantity(("(?:is)?active|onair|inservice",)),
    "role": Quantity(("devicetype|stationtype",)),
}
_BEFORE = (
    "(?:antenna|ant|mast|site|station|sector|cell|pos|position|coord|utm|gps|wgs84|tx|transmit"
    "|transmitter|dl|downlink)*"
)
_AFTER = (
    "(?:pos|position|coord|coordinate|decimal|wgs84|agl|aboveground|angle|antena|tx|dl)*(?:in)?"
)
_PARTS = {  # of an angle that is spread over columns
    "degrees": "deg|dg|grad",
    "minutes": "min|mn",
    "seconds": "sec|sc|sek",
    "hemisphere": "(?:ns|ew|hem|hemisphere|dir|ref)(?:lat|lon|$)",
}
_HARMLESS = re.compile(
    r"(site|cell|station|sector|transmitter|object|f)?(id|name|no|number|code)?|pci|tac|lac|mcc"
    r"|address|city|comments?|notes?|remarks?|description|created|updated|date"
)


class Column(NamedTuple):
    """A column in use."""

    at: int
    name: str
    unit: str = ""
    is_named: bool = False  # by the user


Columns = dict[str, Column]  # by quantity; "latitude minutes" and "power unit" are parts of one


def count_found(header: Sequence[str], named: Mapping[str, str]) -> int:
    """How many of some names are those of a station list's columns."""
    wanted = set(map(bare, named.values()))
    return sum(bare(name) in wanted or _is_known(name) for name in header[:1000])


def find_columns(header: Sequence[str], named: Mapping[str, str]) -> Columns:
    """The columns of a list. `named` gives some of them, or "none", by quantity."""
    given: Columns = {}
    for quantity, name in named.items():
        if quantity not in QUANTITIES:
            raise unknown("quantity in column_names", quantity, QUANTITIES)
        if name.lower() != NO_COLUMN:
            at = position_of(name, header)
            units = "|".join(QUANTITIES[quantity].units)
            unit = re.search(rf"(?:(?<![^\W_])({units}))?\W*$", header[at].lower())
            usual = _matches([header[at]], quantity)
            stated = usual[0].unit if usual else (unit and unit[1]) or ""
            given[quantity] = Column(at, header[at], stated, is_named=True)
    taken = {column.at for column in given.values()}
    free = ["" if at in taken else name for at, name in enumerate(header)]
    found = {each: _matches(free, each) for each in QUANTITIES if each not in named}
    for axis in {"latitude", "longitude"} - named.keys():
        found |= _parts(free, axis, found[axis])
    if geometry := _geometry(free, given):
        found = {
            k: v for k, v in found.items() if not re.match("x|y|lat|lon|position", k)
        } | geometry
    several = [
        f"several columns could be the {quantity} ({listed([each.name for each in columns])}): "
        f"name one, as in column_names {quantity}={columns[0].name!r}"
        for quantity, columns in found.items()
        if len(columns) > 1
    ]
    if several:
        raise InputError("\n".join(several))
    columns = {quantity: each[0] for quantity, each in found.items() if each} | given
    if "sitengr" in map(bare, header) and "power" in columns.keys() - named.keys():
        columns["eirp"] = columns.pop("power")  # Ofcom's Sitefinder lists radiated power
    for quantity in columns.keys() & {"power", "eirp", "erp", "frequency"}:
        for at, name in enumerate(header):
            if bare(name) in (bare(columns[quantity].name) + end for end in ("unit", "units")):
                columns[f"{quantity} unit"] = Column(at, name)
    return _complete(columns, free, named)


def position_of(name: str, header: Sequence[str]) -> int:
    """Where the column is that the user has named."""
    found = [at for at, each in enumerate(header) if each == name]
    found = found or [at for at, each in enumerate(header) if bare(each) == bare(name)]
    if not found:
        raise InputError(f"no column {name!r}: the columns are {listed(header)}")
    return found[0]


def under_units(columns: Columns, row: list[str]) -> Columns | None:
    """The columns with the units that `row` gives them, or None if it is no row of units."""
    units = {name: plain(row[columns[name].at]) for name in columns.keys() & QUANTITIES}
    if not any(row[columns[name].at].strip() for name in units):
        return None
    if any(units[name] not in QUANTITIES[name].units for name in units):
        return None
    return {name: old._replace(unit=units.get(name) or old.unit) for name, old in columns.items()}


def may_matter(name: str) -> bool:
    """Whether a column could be more than a label."""
    return not _HARMLESS.fullmatch(bare(name))


def listed(names: Sequence[str], most: int = 100) -> str:
    """Some names or values for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


@functools.lru_cache(maxsize=4096)
def bare(name: str) -> str:
    """A name without letter case, spaces, punctuation and accents."""
    return plain(unicodedata.normalize("NFKD", name[:100].replace("\u00ba", ""))).replace("ł", "l")


def _is_known(name: str) -> bool:
    return any(_matches([name], quantity) for quantity in QUANTITIES)


@functools.cache
def _patterns(quantity: str) -> list[re.Pattern[str]]:
    names, units = QUANTITIES[quantity]
    return [re.compile(f"{_BEFORE}(?:{each}){_AFTER}({'|'.join(units)})") for each in names]


def _matches(header: Sequence[str], quantity: str) -> list[Column]:
    for pattern in _patterns(quantity):
        each = ((at, name, pattern.fullmatch(bare(name))) for at, name in enumerate(header))
        if found := [Column(at, name, match[1]) for at, name, match in each if match]:
            return found
    return []


def _parts(header: Sequence[str], axis: str, whole: list[Column]) -> dict[str, list[Column]]:
    """The columns of an angle's degrees, minutes, seconds and hemisphere, where it has them."""
    word = rf"(?i)(?<![a-z])({axis}|{axis[:3]}g?)(?![a-z])|^({axis}|{axis[:3]}g?)(deg|min|sec|hem)"
    named = (Column(at, name) for at, name in enumerate(header) if re.search(word, name[:100]))
    own = [column for column in named if "degmin" not in bare(column.name)]
    parts = {
        f"{axis} {part}": [column for column in own if re.search(pattern, bare(column.name))]
        for part, pattern in _PARTS.items()
    }
    degrees, minutes = parts.pop(f"{axis} degrees"), parts[f"{axis} minutes"]
    if not minutes:
        return {f"{axis} hemisphere": parts[f"{axis} hemisphere"]}
    stem = re.sub("min(ute)?s?|mn", "", bare(minutes[0].name))
    degrees = [c for c in degrees if re.sub("deg(ree)?s?|dg|grad", "", bare(c.name)) == stem]
    if others := [column for column in whole if column.at not in {c.at for c in degrees}]:
        return {axis: others} if degrees else parts
    return parts | {axis: degrees}


def _geometry(header: Sequence[str], given: Columns) -> dict[str, list[Column]]:
    """The coordinates of GeoJSON's points, unless the user has named others."""
    if given.keys() & {"x", "latitude", "position"} or header[-1] != f"{GEOMETRY}altitude":
        return {}
    found = {}
    for at in (len(header) - 3, len(header) - 2):
        *words, axis = header[at].split()
        found[axis] = [Column(at, header[at], "mercator" if "mercator" in words else "")]
    return found


def _complete(columns: Columns, free: Sequence[str], named: Mapping[str, str]) -> Columns:
    """The columns less any half of a position, if they place the stations."""
    for pair in ({"x", "y"}, {"latitude", "longitude"}):
        if not pair <= columns.keys():
            columns = {k: v for k, v in columns.items() if k.split()[0] not in pair}
    if "latitude" in columns:
        columns.pop("position", None)
    if not columns.keys() & {"x", "latitude", "position"}:
        raise InputError(
            f"no columns of positions found among {listed(free)}: name them x and y, or latitude "
            "and longitude, or set column_names latitude=NAME longitude=NAME"
        )
    like = [name for name in free if re.search("^(?!rx).*(bearing|azimut)", bare(name))]
    if like and "bearing" not in {*columns, *named}:
        raise InputError(
            f"no bearing column found, though there is {listed(like)}: if it holds degrees from "
            f"north, set column_names bearing={like[0]!r}, and otherwise column_names bearing=none"
        )
    return columns
