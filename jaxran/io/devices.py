"""A list of devices, read as a list of stations is: each one's flow, place and measured gains."""

import csv
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError
from jaxran.flows import LISTED, MAX_NETWORK_USERS, PLACINGS
from jaxran.io import model_tables, stations
from jaxran.io.delimited import number, read_text
from jaxran.io.flow_tables import ByName
from jaxran.io.stations import places
from jaxran.io.stations.cells import MISSING, CellError, Cells, Row
from jaxran.io.stations.columns import bare, listed, may_matter, position_of

MAX_BYTES, MAX_DEVICES = 50_000_000, 5 * MAX_NETWORK_USERS
UNHEARD_DB = -250.0  # the gain of a station that a device's row leaves empty
_FLOW = ("flow", "kind", "devicetype", "type", "class", "role", "service")  # by preference
_GAIN = re.compile(
    r"(?:path|coupling)?(gain|loss)(?:db)?(?:to)?(?:station|cell|bs|ap)?(\d+)(?:db)?"
)


class DeviceList(NamedTuple):
    """What a list gives each flow, and the account of it."""

    fields: ByName
    sentences: list[str]


def placed(flows: ByName, table: Mapping[str, Any], layout: Any, logs: dict[str, Any]) -> ByName:
    """The flows with the users of the file that `table` names. `lists` finds it in `logs`.

    A flow's own `network_users` stands. It takes the list's first devices, or adds random ones.
    """
    checks.require("file" in table, 'devices need file = "list.csv" under [devices]')
    checks.require(layout is not None, "devices need a layout, such as inf_dh, or --stations")
    path, own = Path(table["file"]), [name for name in flows if "devices" not in flows[name]]
    origins: dict[bool, Any] = {False: ((0.0, 0.0), (0.0, 0.0))}
    for found in (x for x in model_tables.station_lists(logs) if x.layout is layout):
        first = np.array([layout.x_m[0], layout.y_m[0]])
        origins = {is_degrees: (place, first) for is_degrees, place in found.origins.items()}
    if (key := repr((dict(table), own, origins, layout.cells))) not in logs:
        try:
            logs[key] = _read(path, dict(table.get("column_names", {})), own, origins, layout.cells)
        except OSError as error:
            raise InputError(f"cannot read the devices in {path}: {error.strerror}") from error
        except (InputError, csv.Error) as error:
            raise InputError(f"{path}: {error}") from error

    def with_list(flow: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
        kept = {k: v for k, v in flow.items() if k not in (*PLACINGS, *LISTED)}
        return kept | {"network_users": flow.get("network_users", len(fields["x_m"]))} | fields

    return flows | {name: with_list(flows[name], x) for name, x in logs[key].fields.items()}


def lists(logs: Mapping[str, Any]) -> list[DeviceList]:
    """The lists that were read by the calls of `placed` that shared `logs`."""
    return [each for each in logs.values() if isinstance(each, DeviceList)]


def _read(
    path: Path, names: dict[str, Any], flows: list[str], origins: Any, cells: int
) -> DeviceList:
    flow_column = names.pop("flow", None)
    picking = stations.Picking(column_names=names).checked()
    reader, header, every_row = stations.opened(read_text(path, MAX_BYTES), picking)
    rows = list(itertools.islice(every_row, MAX_DEVICES + 1))
    checks.require(len(rows) <= MAX_DEVICES, f"it has over {MAX_DEVICES:,} devices, the limit")
    stations.refuse_totals(rows)
    at_flow, gains = _flow_column(header, flow_column, flows), _gain_columns(header, cells)
    has_heights = reader.has(rows, "height")
    by_flow: dict[str, list[list[float]]] = {}
    for row in rows:
        flow = flows[0] if at_flow is None else _flow(reader, row, header, at_flow, flows)
        place = reader.tried(row, lambda row: _place(reader, row, origins, has_heights))
        if flow is not None and place is not None:
            by_flow.setdefault(flow, []).append([*place, *_gains(reader, row, header, gains)])
    if reader.faults.causes or not by_flow:
        raise InputError("\n".join(reader.faults.sentences()) or "it has no devices")

    def fields(values: np.ndarray) -> dict[str, Any]:
        own = dict(zip(LISTED, values.T[: 2 + has_heights].tolist(), strict=False))
        return own | ({"gains_db": values[:, 3:].ravel().tolist()} if gains else {})

    counts = ", ".join(f"{len(each):,} of {name}" for name, each in by_flow.items())
    lines = [f"{len(rows):,} devices: {counts}" + ", with their own gains" * bool(gains)]
    read = ("x", "y", "latitude", "longitude", "position", "height")
    used = {at_flow, *gains, *(x.at for k, x in reader.columns.items() if k.split()[0] in read)}
    if unused := [name for at, name in enumerate(header) if at not in used and may_matter(name)]:
        lines.append(f"columns not used: {listed(unused)}")
    found = {name: fields(np.array(each)) for name, each in by_flow.items()}
    return DeviceList(found, [f"{path.name}: {line}" for line in lines])


def _flow_column(header: list[str], named: Any, flows: list[str]) -> int | None:
    if named is not None:
        return position_of(str(named), header)
    names = list(map(bare, header))
    found = next((names.index(name) for name in _FLOW if name in names), None)
    checks.require(
        found is not None or len(flows) == 1,
        f"no column says which flow a device has ({listed(flows)}): name one flow, or set "
        'column_names = { flow = "NAME" } under [devices]',
    )
    return found


def _flow(reader: Cells, row: Row, header: list[str], at: int, flows: list[str]) -> str | None:
    """The flow of that name; or else the only one that differs by spelling or by a plural."""
    text = row.fields[at].strip()
    alike = [name for name in flows if bare(name).rstrip("s") == bare(text).rstrip("s")]
    if text in flows or len(alike) == 1:
        return text if text in flows else alike[0]
    words = f": {header[at]} is {text[:40]!r}, and the flows with users are {listed(flows)}"
    reader.faults.add(row.line, f"flow {text}" if len(reader.faults.causes) < 20 else "flow", words)
    return None


def _place(reader: Cells, row: Row, origins: Any, has_heights: bool) -> tuple[float, ...]:
    """Metres east and north on the layout's plane, and the height."""
    is_degrees = places.in_degrees(reader) and (True in origins or not places.has_both(reader))
    if is_degrees not in origins:
        raise InputError(
            "its places are in degrees, and the stations' are not: give both in the same way"
            if is_degrees
            else "its places are x and y, and the stations' are degrees: give both in the same way"
        )
    place = places.place(reader, row) if is_degrees else places.on_map(reader, row)
    origin, origin_m = origins[is_degrees]
    height_m = reader.value(row, "height") if has_heights else 0.0
    if not 0 <= height_m <= 200:
        raise CellError("height", ", not from 0 to 200 m")
    return *np.add(origin_m, places.offset_m(place, origin, is_degrees)), height_m


def _gain_columns(header: list[str], cells: int) -> dict[int, bool]:
    """The column of each station in turn, and whether it holds losses."""
    found = ((at, _GAIN.fullmatch(bare(name))) for at, name in enumerate(header))
    columns = sorted((int(match[2]), at, match[1] == "loss") for at, match in found if match)
    numbers = [column[0] for column in columns]
    checks.require(
        numbers in ([], [*range(cells)], [*range(1, cells + 1)]),
        f"its gains are to stations {listed([*map(str, numbers)], 20)}, and the layout has "
        f"{cells}: give one column for each, as gain_1 to gain_{cells}",
    )
    return {at: is_loss for _, at, is_loss in columns}


def _gains(reader: Cells, row: Row, header: list[str], columns: dict[int, bool]) -> list[float]:
    """A device with no gain at all keeps the model's."""
    texts, gains = {at: row.fields[at].strip().lower() for at in columns}, []
    for at, is_loss in columns.items():
        gain_db = number(texts[at].removesuffix("db")) * (-1 if is_loss else 1)
        if texts[at] in MISSING or gain_db == -math.inf:
            gain_db = UNHEARD_DB * (not MISSING.issuperset(texts.values()))
        elif not -300 <= gain_db < 0:
            wanted = (
                "a loss is above 0 dB, up to 300" if is_loss else "a gain is under 0 dB, to -300"
            )
            words = f": {header[at]} is {row.fields[at].strip()[:40]!r}, and {wanted}"
            reader.faults.add(row.line, wanted, words)
        gains.append(gain_db)
    return gains
