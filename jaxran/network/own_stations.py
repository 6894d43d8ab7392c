"""A layout of stations at given places, under one of the standard's propagation models."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.network.layout import MAX_CELLS, Antennas, Layout, Stations, check_cells
from jaxran.network.propagation import PROPAGATION, Factory, Indoor, Propagation
from jaxran.radio.channel.urban import FARTHEST_M, USER_HEIGHT_M
from jaxran.settings import Real, choice, number, series

REACH_M = 100_000  # from the origin; 32-bit floats still resolve a centimetre there
ONE_MAST_M, ONE_BEARING_DEG = 1.0, 1.0  # any closer counts as the same


class OwnStations(Layout):
    """Stations at given places. `jaxran.io.stations.load_stations` reads them from a list.

    Under an outdoor model users are within `margin_m` of a mast. Under an indoor one they are in a
    rectangular hall whose walls are `margin_m` beyond the outermost stations. `floor_m` gives
    another rectangle, indoors or out.

    Each list is [cells], and `array` may name one for each cell with commas between them. Stations
    under 1 m apart share a mast, and are refused unless their bearings differ. Messages count
    stations from 1.

    With `powers_w`, the scenario's `power_w` becomes the strongest cell's, and each other cell's
    shortfall is part of its gains. So users attach to the cell that they receive best, and powers
    in the results are on the strongest cell's scale.

    Example:
        OwnStations(x_m=[0, 400], y_m=[0, 0], bearing_deg=[90, 270], environment="umi")
    """

    x_m: Any = series(-REACH_M, REACH_M, doc="Each station's position towards the east")
    y_m: Any = series(-REACH_M, REACH_M, doc="Each station's position towards the north")
    height_m: Any = series(USER_HEIGHT_M, 200, doc="Each antenna's height; unset, the model's own")
    bearing_deg: Any = series(
        -360, 360, doc="Each sector's bearing, clockwise from north; unset, antennas are isotropic"
    )
    environment: str = choice(
        "uma",
        PROPAGATION,
        doc="The layout whose losses hold. inf_sh and inf_dh need stations above the clutter, "
        "which is 2 and 6 m high",
    )
    margin_m: Real = number(
        None,
        1,
        FARTHEST_M,
        doc="How far users stand from the stations; unset, 0.75 outdoors and 0.5 indoors of the "
        "median distance to the next mast",
    )
    floor_m: Any = series(
        -REACH_M,
        REACH_M,
        doc="West, south, east and north edges of the users' area, if it is known",
    )
    indoor_share: Real = number(0.8, 0, 1, doc="Share of users inside buildings, if urban")
    tilt_deg: Real = number(12.0, -30, 60, doc="Electrical tilt of sectors below the horizon")
    tilts_deg: Any = series(-30, 60, doc="Each sector's own tilt, in place of tilt_deg")
    powers_w: Any = series(1e-6, 1e4, doc="Each cell's own power, in place of power_w")
    isotropic: Any = series(0, 1, whole=True, doc="1 for each isotropic antenna among sectors")

    @property
    def cells(self) -> int:
        return np.shape(self.x_m)[-1]

    @property
    def propagation(self) -> Propagation:
        return PROPAGATION[self.environment]

    @property
    def antennas(self) -> Antennas | None:
        tilt_deg = self.tilt_deg if self.tilts_deg is None else self.tilts_deg
        return None if self.bearing_deg is None else Antennas(1, tilt_deg, self.isotropic)

    @property
    def power_w(self) -> Any:
        return None if self.powers_w is None else self.powers_w.max(axis=-1)

    def power_offsets_db(self) -> Any:
        return None if self.powers_w is None else 10 * jnp.log10(self.powers_w / self.power_w)

    def without_effect(self) -> dict[str, str]:
        reasons = super().without_effect()
        if self.bearing_deg is None:
            reason = "on isotropic stations, which have no bearings"
            reasons |= dict.fromkeys(("tilt_deg", "tilts_deg"), reason)
        elif self.tilts_deg is not None:
            reasons["tilt_deg"] = "while each sector has its own tilt"
        if isinstance(self.propagation, Indoor):
            reasons["indoor_share"] = (
                "in a factory" if isinstance(self.propagation, Factory) else "in an office"
            )
        return reasons

    def check(self) -> checks.Flag:
        if self.x_m is None or self.y_m is None or self.cells == 0:
            raise InputError("the layout has no stations: give a file of them, or x_m and y_m")
        check_cells("the number of stations", self.cells)
        for name in ("y_m", "height_m", "bearing_deg", "tilts_deg", "powers_w", "isotropic"):
            if (values := getattr(self, name)) is not None and values.shape[-1] != self.cells:
                raise InputError(f"{name} has {values.shape[-1]} values, and x_m has {self.cells}")
        valid, model = super().check(), self.propagation
        if self.floor_m is not None:
            edges = "floor_m must be 4 numbers: west, south, and then east and north beyond them"
            checks.require(self.floor_m.shape[-1] == 4, edges)
            valid &= checks.require(self.floor_m[..., :2] < self.floor_m[..., 2:], edges)
        if isinstance(model, Factory) and model.above_clutter and self.height_m is not None:
            name = f"height_m (above the clutter, under {self.environment})"
            valid &= checks.in_range(name, self.height_m, model.clutter.height_m)
        return valid & self._check_apart()

    def stations(self) -> Stations:
        height_m = self.propagation.mast_m if self.height_m is None else self.height_m
        bearing_deg = jnp.nan if self.bearing_deg is None else self.bearing_deg
        if self.isotropic is not None:
            bearing_deg = jnp.where(self.isotropic, jnp.nan, bearing_deg)
        first = jnp.argmax(self._apart_m() < ONE_MAST_M, axis=1)
        for _ in range(MAX_CELLS.bit_length()):  # a chain of close stations is one mast
            first = first[first]
        return Stations(
            position_m=jnp.stack([self.x_m, self.y_m], axis=-1, dtype=float),
            height_m=jnp.full(self.cells, height_m, float),
            bearing_deg=jnp.full(self.cells, bearing_deg, float),
            site=jnp.cumsum(first == jnp.arange(self.cells))[first] - 1,
        )

    def user_margin_m(self) -> Array:
        """`margin_m`, or if that is unset a share of the median distance to the next mast.

        A hall's walls are half of it away, as in the standard. Outdoors, three quarters of it leave
        no gap in a square or hexagonal grid. Masts too close to have users between count as one.
        """
        if self.margin_m is not None:
            return jnp.asarray(self.margin_m)
        model, apart_m = self.propagation, self._apart_m()
        next_m = jnp.where(apart_m < 2 * max(model.nearest_m, ONE_MAST_M), jnp.inf, apart_m).min(
            axis=1
        )
        spacing_m = jnp.median(jnp.where(jnp.isinf(next_m), model.spacing_m, next_m))
        return jnp.minimum(spacing_m * (0.5 if isinstance(model, Indoor) else 0.75), FARTHEST_M)

    def floor(self) -> Array | None:
        if self.floor_m is not None:
            return jnp.asarray(self.floor_m, float).reshape(2, 2)
        return self.around() if isinstance(self.propagation, Indoor) else None

    def around(self) -> Array:
        """[2, 2] the corners of the rectangle that lies `user_margin_m` beyond the stations."""
        station_m, margin_m = self.stations().position_m, self.user_margin_m()
        return jnp.stack([station_m.min(axis=0) - margin_m, station_m.max(axis=0) + margin_m])

    def place(self, uniform: Array) -> tuple[Array, Any]:
        if (floor_m := self.floor()) is not None:
            low_m, high_m = floor_m[..., None]
            return low_m + uniform[1:] * (high_m - low_m), True
        stations, margin_m = self.stations(), self.user_margin_m()
        station_m = stations.position_m.T
        # Take a point in one mast's disc. Where discs overlap, it counts for the nearest mast only.
        which, area, turn = uniform
        site = (which * (stations.site.max() + 1)).astype(int)
        centre_m = station_m[:, jnp.argmax(stations.site[:, None] == site, axis=0)]
        direction = jnp.stack([jnp.cos(2 * jnp.pi * turn), jnp.sin(2 * jnp.pi * turn)])
        point_m = centre_m + margin_m * jnp.sqrt(area) * direction
        nearest = jnp.argmin(((point_m[:, None] - station_m[..., None]) ** 2).sum(axis=0), axis=0)
        return point_m, stations.site[nearest] == site

    def _apart_m(self) -> Any:
        return (_differences(self.x_m) ** 2 + _differences(self.y_m) ** 2) ** 0.5

    def _check_apart(self) -> checks.Flag:
        same = (self._apart_m() < ONE_MAST_M) & np.tri(self.cells, k=-1, dtype=bool)
        if self.bearing_deg is not None:
            turn_deg = (_differences(self.bearing_deg) + 180) % 360 - 180
            alike = abs(turn_deg) < ONE_BEARING_DEG
            if self.isotropic is not None:
                alike = (alike | (self.isotropic[..., None] > 0)) & (
                    _differences(self.isotropic) == 0
                )
            same = same & alike
        if checks.is_traced(same):
            return ~same.any()
        if same.any():
            *_, second, first = np.argwhere(same)[0] + 1
            raise InputError(
                f"stations {first} and {second} are in one spot (under {ONE_MAST_M:g} m apart): "
                "remove one, or give sectors on one mast different bearings"
            )
        return True


def _differences(values: Any) -> Any:
    return values[..., :, None] - values[..., None, :]
