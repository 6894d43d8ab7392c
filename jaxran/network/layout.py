"""What every layout offers: its stations, and drops of users attached to their strongest cells."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.network import arrays
from jaxran.network.candidates import Antennas, Listed, Stations, draw_candidates
from jaxran.network.drop import Drop, collect
from jaxran.network.propagation import Indoor, Office, Propagation
from jaxran.ops import draws
from jaxran.settings import Real, Settings, number, text

MAX_CELLS = 256
MAX_GAINS = 2**25  # in one drop: cells x users x cells
MAX_USERS = 10_000  # of one cell in one drop

# `check_coverage` wants each cell to win about a hundredth of an even share of the users. A drop
# tries five times as long as such a cell needs, and longer still for few users.
_CHECK_USERS, _CHECK_TRIES_PER_CELL = 10, 1000
_TRIES_PER_USER, _SPARE_USERS = 500, 8

jit_for_users: Any = functools.partial(jax.jit, static_argnames="users")


def array_field(default: str | None) -> Any:
    """A layout's field `array`."""
    return text(default, doc="Rows x columns x polarisations / ports, as 8x8x2/32; or none")


class Layout(Settings):
    """Base class of layouts. Each method that takes a key is pure, and suits `jit` and `vmap`.

    Real-valued fields can be traced. A subclass gives `cells`, `propagation`, `stations` and
    `place`.

    - `layout(key, users)` is a `Drop`, in which each cell has `users` who chose it.
    - `layout.one_cell(key, users, cell)` is the same for one cell, without the first axis.
    - `layout.anywhere(key, users)` spreads users evenly, whichever cells they choose.
    - `layout.stations()` gives each cell's `position_m`, `height_m`, `bearing_deg` and `site`.
    - `layout.check_coverage()` refuses a cell that wins under about 1 % of an even share of users.

    A drop tries a bounded number of users. If a cell is still short after that, its `filled` is
    false and the missing users' gains are NaN. One drop holds at most 10,000 users a cell, and 2^25
    gains.

    Example:
        drop = FactoryDH(columns=4, rows=2)(jax.random.key(0), users=5)
        drop.gain_db.shape  # (8, 5, 8): cell, user, and the cell that sends
    """

    carrier_ghz: Real = number(3.5, 0.5, 100, doc="Carrier frequency")
    array: str | None = array_field(None)
    row_spacing: Real = number(
        None, 0.1, 4, doc="Of an array, in wavelengths; unset, 0.8 outdoors and 0.5 indoors"
    )

    @property
    def cells(self) -> int:
        """The number of cells, which sets array shapes."""
        raise NotImplementedError

    @property
    def propagation(self) -> Propagation:
        """The model of losses."""
        raise NotImplementedError

    @property
    def antennas(self) -> Antennas | None:
        """The sectors, or None if antennas are isotropic."""
        return None

    @property
    def power_w(self) -> Any:
        """The strongest cell's power, or None if the scenario gives every cell its `power_w`."""
        return None

    def power_offsets_db(self) -> Any:
        """[cells] each cell's power less the strongest's, which is part of its gains; or None."""
        return None

    def without_effect(self) -> dict[str, str]:
        """The fields that cannot change a drop, each with the reason."""
        return {} if self.panels else {"row_spacing": "with no array"}

    @property
    def panels(self) -> arrays.Panel | None:
        """[cells or 1] the sizes of the arrays, or None if the antennas are fixed."""
        is_fixed = self.array is None or self.array.strip().lower() == "none"
        return None if is_fixed else arrays.panels_of(self.array)

    def steered(self) -> arrays.Arrays | None:
        """Each cell's array. Indoors with no bearings, they face down from the ceiling."""
        if (panel := self.panels) is None:
            return None
        model, sectors = self.propagation, self.antennas
        is_indoors, element = isinstance(model, Indoor), arrays.ISOTROPIC
        if sectors is not None:
            is_omni = False if sectors.isotropic is None else sectors.isotropic > 0
            element = jax.tree.map(functools.partial(jnp.where, is_omni), element, arrays.SECTOR)
        elif isinstance(model, Office):
            element = arrays.CEILING
        spacing = (0.5 if is_indoors else 0.8) if self.row_spacing is None else self.row_spacing
        tilt_deg = 0.0 if sectors is None else sectors.tilt_deg
        by_cell = {"panel": panel, "element": element, "tilt_deg": tilt_deg, "row_spacing": spacing}
        return arrays.Arrays(
            **jax.tree.map(lambda values: jnp.broadcast_to(values, self.cells), by_cell),
            spread_deg=model.spread_deg,
            direct_share=1 / (1 + 10 ** (-model.k_factor_db / 10)),
            faces_down=is_indoors and sectors is None,
            grid=(int(panel.port_rows.max()), int(panel.columns.max())),
        )

    def beams(self, key: Array, drop: Drop, cell: Array, antennas: int | None = None) -> Any:
        """The `Beams` of one group of users, whose cells are [users] or []; None with no arrays.

        With no `antennas`, the gains are means over the fades.
        """
        if (each := self.steered()) is None:
            return None
        own = jnp.arange(users := len(drop.gain_db)), jnp.broadcast_to(cell, users)
        each, in_sight = each.of(own[1]), drop.in_sight[own]
        uniform = draws.uniform(key, arrays.DRAWS, users)
        beams = arrays.own_beams(uniform[1:], each, drop.direction_deg[own], in_sight)
        return arrays.precoded(uniform[0], beams, each, in_sight, antennas) if antennas else beams

    def check(self) -> checks.Flag:
        count = 1 if self.panels is None else len(self.panels.rows)
        checks.require(count in (1, self.cells), f"array lists {count} for {self.cells} cells")
        return super().check()

    def delay_spread_ns(self) -> Any:
        """The RMS delay spread of scattered paths. A hall of no stated size is 120 x 60 m."""
        floor_m = getattr(self, "length_m", 120.0), getattr(self, "width_m", 60.0)
        return self.propagation.delay_spread_ns(self.carrier_ghz, floor_m)

    def stations(self) -> Stations:
        """Each cell's position, height, bearing and site."""
        raise NotImplementedError

    def place(self, uniform: Array) -> tuple[Array, Any]:
        """Points [2, n] from uniform draws [3, n], and which to keep to be even over the area."""
        raise NotImplementedError

    def floor(self) -> Array | None:
        """[2, 2] the south-west and the north-east corner of the users' area, if it has corners."""
        return None

    def shortest(self, east_m: Array, north_m: Array) -> tuple[Array, Array]:
        """The path that a signal takes for an offset from its mast."""
        return east_m, north_m

    def __call__(self, key: Array, users: int) -> Drop:
        """Drop users until every cell has `users` of them, each attached to its strongest cell.

        Example:
            drop = MacroSites(sites=7)(jax.random.key(0), users=10)  # gain_db is [21, 10, 21]
        """
        return self._checked(self._every_cell(key, self._count(users, self.cells)))

    def one_cell(self, key: Array, users: int, cell: Any) -> Drop:
        """`users` users whose strongest cell is `cell`, which can be traced.

        Example:
            drop = MacroSites(sites=7).one_cell(key, users=10, cell=4)  # gain_db is [10, 21]
        """
        exists = checks.in_range("cell", cell, 0, self.cells - 1, whole=True)
        cell = jnp.clip(jnp.asarray(cell, int), 0, self.cells - 1)
        drop = self._one_cell(key, self._count(users, 1), cell)
        return self._checked(drop, exists)

    def anywhere(self, key: Array, users: int) -> Drop:
        """`users` users spread evenly over the area, whichever cells they choose."""
        return self._checked(self._anywhere(key, self._count(users, 1)))

    def at(self, key: Array, listed: Listed) -> Drop:
        """Users at given places. The key draws their shadowing and their lines of sight."""
        serials = jnp.arange(self._count(len(listed.position_m), 1), dtype=jnp.uint32)
        drop = Drop(*draw_candidates(self, key, serials, listed))
        return self._checked(drop._replace(filled=jnp.bool_(True)))

    def scattered(
        self, key: Array, users: int, most: int, listed: Listed | None = None, active: Any = None
    ) -> tuple[Drop, Array]:
        """`users` users by cell, and [cells, most] which rows hold one.

        The first are those `listed`, and the others are spread over the area. A user takes its
        strongest cell among those that have fewer than `most`. Those past `active` take none.
        """
        if listed is None:
            drop = self.anywhere(key, users)
        else:
            drop = self.at(jax.random.fold_in(key, 1), jax.tree.map(lambda x: x[:users], listed))
            if more := users - len(drop.gain_db):
                rest = self.anywhere(key, more)
                both = (each._replace(filled=None) for each in (drop, rest))  # type: ignore[arg-type]
                drop = jax.tree.map(lambda *x: jnp.concatenate(x), *both)._replace(
                    filled=rest.filled
                )

        def attach(counts: Array, user: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            gain_db, is_active = user
            cell = jnp.argmax(jnp.where(counts < most, gain_db, -jnp.inf))
            return counts.at[cell].add(is_active), (cell, jnp.where(is_active, counts[cell], most))

        is_active = jnp.int32(jnp.arange(users) < (users if active is None else active))
        none = jnp.zeros(self.cells, jnp.int32)
        counts, place = jax.lax.scan(attach, none, (drop.gain_db, is_active))
        user = (
            jnp.zeros((self.cells, most), jnp.int32)
            .at[place]
            .set(jnp.arange(users, dtype=jnp.int32), mode="drop")
        )
        by_cell = jax.tree.map(lambda values: values[user], drop._replace(filled=None))  # type: ignore[arg-type]
        filled = jnp.broadcast_to(drop.filled, self.cells)
        return by_cell._replace(filled=filled), jnp.arange(most) < counts[:, None]

    def check_coverage(self) -> None:
        """Raise `InputError` if hardly any user would choose some cell. It must not be traced."""
        chosen = _cells_chosen.lower(self).compile()(self)  # runs now, even if a caller is tracing
        starved = np.flatnonzero(~np.asarray(chosen))
        if len(starved) == self.cells:
            raise InputError(
                "the layout leaves no room for users, who keep "
                f"{self.propagation.nearest_m:g} m from every station: widen its area"
            )
        if len(starved):
            with jax.ensure_compile_time_eval():
                east_m, north_m = np.asarray(self.stations().position_m)[starved[0]]
            others = f", nor {len(starved) - 1} more" if len(starved) > 1 else ""
            raise InputError(
                f"hardly any user would choose station {starved[0] + 1} of {self.cells} "
                f"(x {east_m:g} m, y {north_m:g} m){others}: it is the strongest for under about "
                "1 % of an even share of the users; move it, turn it, remove it or narrow the area"
            )

    @jit_for_users
    def _every_cell(self, key: Array, users: int) -> Drop:
        return self._by_cell(key, users, _tries(users))

    def _by_cell(self, key: Array, users: int, tries_per_cell: int) -> Drop:
        return collect(
            functools.partial(draw_candidates, self, key),
            lambda strongest: strongest,
            groups=self.cells,
            users=users,
            batch=self.cells * (users // 2 + 2),
            tries=self.cells * tries_per_cell,
        )

    @jit_for_users
    def _one_cell(self, key: Array, users: int, cell: Array) -> Drop:
        drop = collect(
            functools.partial(draw_candidates, self, key),
            lambda strongest: jnp.where(strongest == cell, 0, 1),
            groups=1,
            users=users,
            batch=min(self.cells * (users // 2 + 2), MAX_USERS),
            tries=self.cells * _tries(users),
        )
        return jax.tree.map(lambda values: values[0], drop)

    @jit_for_users
    def _anywhere(self, key: Array, users: int) -> Drop:
        drop = collect(
            functools.partial(draw_candidates, self, key),
            jnp.zeros_like,
            groups=1,
            users=users,
            batch=users + users // 8 + 4,
            tries=_tries(users),
        )
        return jax.tree.map(lambda values: values[0], drop)

    def _count(self, users: int, groups: int) -> int:
        users = checks.size("users", users, 0, MAX_USERS)
        checks.require(
            groups * users * self.cells <= MAX_GAINS,
            f"{self.cells} cells of {users} users pass the limit of {MAX_GAINS:,} for "
            "cells x users x cells",
        )
        return users

    def _checked(self, drop: Drop, valid: checks.Flag = True) -> Drop:
        valid &= self.check()
        return checks.nan_unless(valid, drop._replace(filled=drop.filled & valid))


def check_cells(what: str, cells: int) -> None:
    """Refuse a network past the size limit."""
    checks.require(cells <= MAX_CELLS, f"{what} is {cells}, past the limit of {MAX_CELLS} cells")


def _tries(users: int) -> int:
    return _TRIES_PER_USER * (users + _SPARE_USERS)


@jax.jit
def _cells_chosen(layout: Layout) -> Array:
    return layout._by_cell(jax.random.key(0), _CHECK_USERS, _CHECK_TRIES_PER_CELL).filled
