"""A list of stations, as a register or a planning tool publishes it, read as a layout."""

import csv
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxran.errors import InputError
from jaxran.io.delimited import Faults, find_table, plain, read_text
from jaxran.io.stations import bands, geojson, places
from jaxran.io.stations.antennas import Antennas, first_of_each
from jaxran.io.stations.cells import Cells, Row
from jaxran.io.stations.columns import (
    count_found,
    find_columns,
    listed,
    may_matter,
    position_of,
    under_units,
)
from jaxran.io.stations.picking import PICK_AN_AREA, Picking, pick
from jaxran.network.layout import MAX_CELLS
from jaxran.network.own_stations import REACH_M, OwnStations

__all__ = ["Picking", "StationList", "load_stations", "read_stations"]

MAX_BYTES = 500_000_000
_SAMPLE = 1000  # rows that show how the file writes its numbers
_SUMMARIES = ("total", "totals", "sum", "average", "mean")
_NOUNS = {"height_m": "height", "tilts_deg": "tilt", "powers_w": "power", "array": "array"}


class StationList(NamedTuple):
    """A layout, and the account of the list that it came from."""

    layout: OwnStations
    lines: tuple[int, ...]  # of each cell; in GeoJSON, its feature's number
    summary: str
    notes: tuple[str, ...]  # what was left out or assumed
    chosen_by_carrier: bool  # whether `carrier_ghz` chose one of several carriers
    origins: dict[bool, places.Place]  # where the list puts its first cell: in degrees, or not

    def sentences(self) -> list[str]:
        """The account as lines of text."""
        return [self.summary, *self.notes]

    def warned(self) -> OwnStations:
        """The layout, after a warning for each note."""
        for note in self.notes:
            warnings.warn(note, stacklevel=3)
        return self.layout


def load_stations(path: str | Path, **options: Any) -> OwnStations:
    """The layout that a CSV or GeoJSON file describes. It warns of what it leaves out or assumes.

    Args:
        path: A file with positions and, if it has them, heights, bearings, tilts, powers, arrays
            and frequencies. Lengths are in metres unless a name says otherwise, as in `x (km)`.
        **options: Fields of `OwnStations`, which override the file, and what to take from it.

    Other Parameters:
        near (tuple): A latitude and a longitude, or x and y in metres if the list has no degrees.
            Rows with no position are then named and left out.
        within_m (float): The radius around it, 1000 by default.
        band_mhz (float | tuple): A carrier, or the two ends of a range.
        where (dict): The value or values to keep, by column, in any letter case. `*` is any text.
        column_names (dict): A column's name or "none", by quantity.
        power_unit (str): W, mW, kW, dBm or dBW, for powers that state none.
        skip_faulty (bool): Leave out the rows that cannot be read, and name them.

    Returns:
        A layout whose lists are [cells], in the order of the rows.

    Example:
        layout = load_stations("examples/stations.csv", environment="umi")
    """
    found = read_stations(path, **options)
    idle = found.layout.without_effect().items()
    notes = [f"{name} has no effect {reason}" for name, reason in idle if name in options]
    return found._replace(notes=(*found.notes, *notes)).warned()


def read_stations(
    path: str | Path, *, defaults: Mapping[str, Any] | None = None, **options: Any
) -> StationList:
    """`load_stations`, with an account in place of warnings. The file overrides `defaults`.

    Returns:
        The `layout`, each cell's number among the `lines`, a `summary`, and the `notes`.

    Example:
        found = read_stations("examples/stations.csv")
        print(found.layout.cells, found.summary)
    """
    path = Path(path)
    picking = Picking(**{key: options.pop(key) for key in Picking._fields if key in options})
    picking = picking.checked()
    try:
        found = _read(read_text(path, MAX_BYTES), picking, dict(defaults or {}), options)
    except OSError as error:
        raise InputError(f"cannot read the stations in {path}: {error.strerror}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error
    summary, *notes = (f"{path.name}: {line}" for line in found.sentences())
    return found._replace(summary=summary, notes=tuple(notes))


def _read(
    text: str, picking: Picking, defaults: dict[str, Any], fields: dict[str, Any]
) -> StationList:
    settings = defaults | fields
    known = {key: settings[key] for key in ("environment", "carrier_ghz") if key in settings}
    array = settings.get("array")
    blank = OwnStations(x_m=[0], y_m=[0], array=array and str(array).split(",")[0], **known)
    cells, header, every_row = opened(text, picking)
    faults = cells.faults
    picked = pick(cells, header, every_row, picking)
    refuse_totals(picked.rows)
    carrier_mhz = 1000 * np.asarray(blank.carrier_ghz).item(0) if "carrier_ghz" in known else None
    rows, mhz, on_others = bands.choose(cells, picked.rows, picking.band_mhz, carrier_mhz)
    filtered = {position_of(name, header) for name in picking.where}
    bands.refuse_several_networks(cells, rows, mhz, filtered)
    antennas = Antennas(cells, rows, blank, picking.power_unit, fields)
    series, faulty = antennas.read(), faults.lines()
    sound = np.array([row.line not in faulty for row in rows], bool)
    rows, series = list(itertools.compress(rows, sound)), {k: v[sound] for k, v in series.items()}
    if not rows:
        causes = [*faults.sentences(), *picked.notes]
        raise InputError("\n".join(causes) or "it has no stations under its header")

    metres, on_map = places.on_plane(cells, rows, [picked.places[row.line] for row in rows])
    kept = np.arange(len(rows))
    if "bearing_deg" not in fields:
        kept = _distinct(rows, metres, series, faults)
    _check_size(metres[kept])
    if faults.causes and not picking.skip_faulty:
        raise InputError("\n".join([*faults.sentences(), "Mend these, or set skip_faulty."]))
    own = _fields(metres[kept], {name: values[kept] for name, values in series.items()})
    own |= {"array": antennas.spelled(own["array"])} if "array" in own else {}
    notes = [*picked.notes, *(f"left out: {each}" for each in faults.sentences()), *antennas.notes]
    if mhz is not None:
        own["carrier_ghz"] = mhz / 1000
        if "carrier_ghz" in fields and not math.isclose(mhz, carrier_mhz or 0, rel_tol=0.01):
            notes.append(f"its cells are at {mhz:g} MHz, and carrier_ghz overrides that")
    layout = OwnStations(**own).replace(
        **{k: v for k, v in defaults.items() if k not in own} | fields
    )

    used = {"active", *antennas.used, *(("x", "y") if on_map or not places.has_both(cells) else ())}
    used |= {"latitude", "longitude", "position", "operator", "role", "frequency"}
    used |= {"band"} if mhz is not None else set()
    taken = {column.at for key, column in cells.columns.items() if key.split()[0] in used}
    if unused := _unused(header, rows, taken | filtered):
        notes.append(f"columns not used: {listed(unused, 1000)}")
    left = {"on other carriers": on_others, "repeating an antenna": len(rows) - len(kept)}
    read = [column.name for key, column in cells.columns.items() if key in antennas.used]
    summary = _summary(layout, picked.total, mhz, left, read)
    lines = tuple(rows[at].line for at in kept)
    first = rows[kept[0]]
    origins = {places.in_degrees(cells): picked.places[first.line]}
    origins |= {False: places.on_map(cells, first)} if on_map else {}
    by_carrier = bool(on_others and not picking.band_mhz)
    return StationList(layout, lines, summary, tuple(notes), by_carrier, origins)


def opened(text: str, picking: Picking) -> tuple[Cells, list[str], Iterator[Row]]:
    """The reader of a list's cells, its header, and an iterator of its rows."""
    if geojson.is_json(text):
        table = geojson.table_of(text, faults := Faults("feature"))
    else:
        table = find_table(
            text, lambda names: count_found(names, picking.column_names), faults := Faults()
        )
    header, columns = table.header, find_columns(table.header, picking.column_names)

    def is_station(row: Row) -> bool:
        is_comment = row.fields[0].startswith(("#", "```")) and not any(row.fields[1:])
        return not is_comment and row.fields != header

    rows = filter(is_station, map(Row._make, table.rows))
    top = list(itertools.islice(rows, _SAMPLE))
    if top and (with_units := under_units(columns, top[0].fields)):
        columns, top = with_units, top[1:]
    cells = Cells(columns, top, faults)
    if top:
        places.refuse_degrees_as_metres(cells, top)
    return cells, header, itertools.chain(top, rows)


def refuse_totals(rows: list[Row]) -> None:
    """Refuse a last row that sums up the others."""
    if rows and plain(rows[-1].fields[0]) in _SUMMARIES:
        raise InputError(
            f"line {rows[-1].line} looks like a row of totals: delete it, or rename it"
        )


def _distinct(
    rows: list[Row], metres: np.ndarray, series: dict[str, np.ndarray], faults: Faults
) -> np.ndarray:
    """The first row of each antenna. A later one that says otherwise of it is a fault."""
    first = first_of_each(metres, series.get("bearing_deg", np.full(len(rows), np.nan)))
    for name, noun in _NOUNS.items():
        values = series.get(name, np.zeros(len(rows)))
        for at in np.flatnonzero(~np.isclose(values, values[first], rtol=1e-3, atol=0)):
            words = f" has the spot and bearing of {faults.noun} {rows[first[at]].line}"
            faults.add(rows[at].line, f"repeated {noun}", f"{words}, but another {noun}")
    return np.unique(first)


def _check_size(metres: np.ndarray) -> None:
    if len(metres) > MAX_CELLS:
        raise InputError(
            f"{len(metres):,} cells are left, past the limit of {MAX_CELLS} cells: {PICK_AN_AREA}"
        )
    if abs(metres).max() > REACH_M:
        span_km = np.ptp(metres, axis=0).max() / 1000
        raise InputError(f"the stations are up to {span_km:,.0f} km apart: {PICK_AN_AREA}")


def _fields(metres: np.ndarray, series: dict[str, np.ndarray]) -> dict[str, Any]:
    """The fields of `OwnStations`."""
    own = {"x_m": metres[:, 0], "y_m": metres[:, 1], **series}
    if (isotropic := np.isnan(series.get("bearing_deg", 0))).any():
        own |= {
            "isotropic": isotropic.astype(int),
            "bearing_deg": np.nan_to_num(own["bearing_deg"]),
        }
    return own


def _unused(header: list[str], rows: list[Row], taken: set[int]) -> list[str]:
    """The columns that may matter, have something in these rows and are not read."""
    return [
        name
        for at, name in enumerate(header)
        if at not in taken and may_matter(name) and any(row.fields[at].strip() for row in rows)
    ]


def _summary(
    layout: OwnStations, total: int, mhz: float | None, left: dict[str, int], read: list[str]
) -> str:
    kind = "isotropic cells" if layout.bearing_deg is None else "cells"
    causes = ", ".join(f"{cause}: {rows:,}" for cause, rows in left.items() if rows)
    return (
        f"{layout.cells} {kind}{f' at {mhz:g} MHz' if mhz else ''} from {total:,} rows"
        f"{f' ({causes})' if causes else ''}, under {layout.environment}"
        + (f"; antennas from {listed(read)}" if read else "")
    )
