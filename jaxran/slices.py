"""How the band and the power are sliced (`SliceConfig`), and the standard sets of configs."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, Self

import jax
import numpy as np

from jaxran import checks
from jaxran.flows import Slice
from jaxran.radio.grid import Grid, Shape
from jaxran.radio.phy.base import Phy
from jaxran.radio.site import Site
from jaxran.settings import Real, Settings, derived, number, table, whole

MAX_BLOCKS = 275
COUNTS = {"embb_blocks": 8, "shared_blocks": 2, "urllc_blocks": 2}  # the default proportions


class Cell(Site, Protocol):
    """What a config must fit. A `Scenario` is one."""

    @property
    def phy(self) -> Phy: ...
    @property
    def is_pair(self) -> bool: ...
    @property
    def slices(self) -> Any: ...


class SliceConfig(Settings):
    """The band, laid out as eMBB | shared | URLLC, and the power split. All can be traced.

    Each slice sees its own blocks of 720 kHz and the shared ones. Counts that are left out share
    the rest of the band as 8 : 2 : 2, so blocks stay idle only if all three are given. Such counts
    read as those proportions until `fitted(scenario)` puts them in a band.

    Example:
        SliceConfig(shared_blocks=6, embb_power_share=0.5).fitted(Scenario())
    """

    embb_numerology: Real = whole(1, 0, 2, doc="eMBB's PRBs are 180, 360 or 720 kHz wide")
    urllc_numerology: Real = whole(2, 0, 2, doc="URLLC's numerology, no less than eMBB's")
    embb_blocks: Real = whole(None, 0, MAX_BLOCKS, doc="Blocks for eMBB alone")
    shared_blocks: Real = whole(None, 0, MAX_BLOCKS, doc="Blocks where URLLC may puncture eMBB")
    urllc_blocks: Real = whole(None, 0, MAX_BLOCKS, doc="Blocks for URLLC alone")
    embb_power_share: Real = number(0.75, 0, 1, doc="eMBB's share of the power; URLLC has the rest")
    left_out: Any = derived(doc="One bit for each count of blocks that was not given")

    def __post_init__(self) -> None:
        bits = 0 if self.left_out is None else self.left_out
        for bit, (name, share) in enumerate(COUNTS.items()):
            if getattr(self, name) is None:
                vars(self)[name], bits = share, bits | 1 << bit
        vars(self)["left_out"] = bits if checks.is_traced(bits) or np.any(bits) else None
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        given = sum(1 << bit for bit, name in enumerate(COUNTS) if name in changes)
        bits = None if self.left_out is None or given == 7 else self.left_out & (7 - given)
        return super().replace(**{"left_out": bits, **changes})

    def fitted(self, scenario: Cell) -> Self:
        """The same config with every count given: those left out fill the scenario's band.

        Beyond the papers' two flows, shared blocks that are left out take all the rest.
        """
        if self.left_out is None:
            return self
        counts = _counts(self)
        xp = jax.numpy if checks.is_traced([counts, self.left_out]) else np
        is_open = (xp.asarray(self.left_out)[..., None] >> np.arange(3)) & 1 > 0
        given = xp.where(is_open, 0, counts)
        rest = xp.maximum(scenario.blocks - given.sum(axis=-1, keepdims=True), 0)
        step, shares = scenario.phy.blocks_per_step(scenario.blocks), xp.where(is_open, counts, 0)
        if not scenario.is_pair:
            shares = xp.where(is_open[..., 1:2], np.array([0, 1, 0]), shares)
        return self._with(given + _in_steps(shares, rest, step))

    def rescaled(self, old_blocks: int, new_blocks: int) -> Self:
        """The same proportions in another band, if the counts fill the old one."""
        counts = _counts(self)
        fills = counts.sum(axis=-1) == old_blocks
        fills &= self.left_out is None or self.left_out == 0
        scaled = np.where(fills[..., None], apportion(counts, new_blocks), counts)
        return self._with(scaled).replace(left_out=self.left_out)

    def _with(self, counts: Any) -> Self:
        return self.replace(**{name: counts[..., i] for i, name in enumerate(COUNTS)})

    def check(self) -> checks.Flag:
        return super().check() & checks.at_most(
            "embb_numerology", self.embb_numerology, "urllc_numerology", self.urllc_numerology
        )

    def check_fits(self, scenario: Cell) -> checks.Flag:
        """Like `check`, for the rule that the three parts fit in the scenario's band."""
        used = _counts(self.fitted(scenario)).sum(axis=-1)
        names = "embb_blocks + shared_blocks + urllc_blocks"
        return checks.at_most(names, used, "blocks", scenario.blocks)

    def slices_in(self, scenario: Cell) -> Mapping[str, Slice]:
        """The shares in force."""
        return scenario.slices


class ShareConfig(SliceConfig):
    """A config that also sets the shares of all the scenario's slices, as an action may."""

    slices: Any = table(Slice, doc="In place of the scenario's, with the same names")

    def check(self) -> checks.Flag:
        return super().check() & checks.require(
            sum(each.least() for each in self.slices.values()) <= 1 + 1e-6,
            "the slices' minimum and dedicated shares add up to more than 1",
        )

    def check_fits(self, scenario: Cell) -> checks.Flag:
        checks.require(
            set(self.slices) == set(scenario.slices or ()),
            f"the configs have shares for the slices {', '.join(self.slices)}, and the scenario "
            f"has {', '.join(scenario.slices or ()) or 'none'}",
        )
        return super().check_fits(scenario)

    def slices_in(self, scenario: Cell) -> Mapping[str, Slice]:
        return {name: self.slices[name] for name in scenario.slices}


def shape_of(config: SliceConfig, scenario: Cell) -> Shape:
    """The smallest arrays that hold `config`, or every config of a stack."""
    return scenario.phy.shape(scenario, config.fitted(scenario))


def make_grid(scenario: Cell, config: SliceConfig, shape: Shape) -> Grid:
    """Lay out both clocks' bands in arrays of the given shape."""
    return scenario.phy.grid(scenario, config.fitted(scenario), shape)


def _counts(config: SliceConfig) -> Any:
    """[..., 3] the config's counts of blocks."""
    counts = [getattr(config, name) for name in COUNTS]
    xp = jax.numpy if checks.is_traced(counts) else np
    return xp.stack(xp.broadcast_arrays(*counts), axis=-1).astype(int)


def _in_steps(shares: Any, total: Any, step: int) -> Any:
    """`apportion` in multiples of `step`. What is left over goes to the last with a share."""
    later = (shares[..., None, :] * np.tri(3, k=-1, dtype=int).T).sum(axis=-1)
    return step * apportion(shares, total // step) + total % step * ((shares > 0) & (later == 0))


def apportion(shares: Any, total: Any) -> Any:
    """[..., 3] whole numbers that sum to `total`, by largest remainders. No shares get nothing."""
    whole = shares.sum(axis=-1, keepdims=True)
    counts, remainders = divmod(shares * total, whole + (whole == 0))
    claim = 3 * remainders - np.arange(3)  # ties go to the first
    place = (claim[..., None, :] > claim[..., None]).sum(axis=-1)
    return counts + ((place < total - counts.sum(axis=-1, keepdims=True)) & (whole > 0))


NUMEROLOGY_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
POWER_SHARES = (0.25, 0.5, 0.75)
SPLITS = (
    *((6, 0, 6), (8, 0, 4), (4, 0, 8), (0, 12, 0), (4, 8, 0), (0, 8, 4)),
    *((0, 4, 8), (8, 2, 2), (2, 8, 2), (2, 2, 8), (8, 4, 0), (4, 4, 4)),
)


def config_grid(
    blocks: int = 12,
    *,
    numerology_pairs: Iterable[tuple[int, int]] = NUMEROLOGY_PAIRS,
    splits: Iterable[Sequence[int]] = SPLITS,
    power_shares: Iterable[float] = POWER_SHARES,
) -> SliceConfig:
    """Every combination of the choices, stacked for `vmap`: 216 configs by default.

    Of the twelve default splits, ten are those of Setayesh et al. The other two, (8, 4, 0) and (4,
    4, 4), are jaxran's choice.

    Args:
        blocks: The band, in blocks of 720 kHz.
        numerology_pairs: eMBB's and URLLC's numerologies. By default all six pairs.
        splits: Proportions eMBB : shared : URLLC, each scaled to fill `blocks`.
        power_shares: eMBB's shares of the power. By default 0.25, 0.5 and 0.75.

    Returns:
        One `SliceConfig` whose fields are [configs].

    Example:
        configs = config_grid(power_shares=[0.5])  # configs.embb_blocks is [72]
    """
    scaled = [scale_split(split, blocks) for split in splits]
    return stack(
        [
            SliceConfig(
                embb_numerology=pair[0],
                urllc_numerology=pair[1],
                embb_blocks=split[0],
                shared_blocks=split[1],
                urllc_blocks=split[2],
                embb_power_share=share,
            )
            for pair, split, share in itertools.product(numerology_pairs, scaled, power_shares)
        ]
    )


def standard_configs(
    scenario: Cell,
    *,
    numerology_pairs: Iterable[tuple[int, int]] = NUMEROLOGY_PAIRS,
    splits: Iterable[Sequence[int]] = SPLITS,
    power_shares: Iterable[float] = POWER_SHARES,
) -> SliceConfig:
    """The configs that controllers and plans choose from, stacked.

    Under the papers' link they are `config_grid`'s. A link that fixes the numerology and spreads
    its power evenly leaves the distinct splits, in whole groups of PRBs.

    Args:
        scenario: It gives the band and the link. The other arguments are those of `config_grid`.

    Returns:
        One `SliceConfig` whose fields are [configs].

    Example:
        configs = standard_configs(Scenario(phy=radio.Nr(bandwidth_mhz=100)))
    """
    blocks, numerology = scenario.blocks, scenario.phy.fixed_numerology()
    if numerology is None:
        return config_grid(
            blocks, numerology_pairs=numerology_pairs, splits=splits, power_shares=power_shares
        )
    step = scenario.phy.blocks_per_step(blocks)
    return config_grid(
        blocks,
        numerology_pairs=[(numerology, numerology)],
        splits=dict.fromkeys(scale_split(split, blocks, step) for split in splits),
        power_shares=[SliceConfig.embb_power_share],
    )


def scale_split(split: Sequence[int], blocks: int, step: int = 1) -> tuple[int, ...]:
    """Whole numbers of blocks in the proportions of `split`, by largest remainders."""
    checks.require(sum(split) > 0, f"a split must have some blocks, got {tuple(split)}")
    return tuple(_in_steps(np.array(split), blocks, step).tolist())


def stack(trees: Sequence[checks.Tree]) -> checks.Tree:
    """Stack configs, or scenarios of equal sizes, along a new leading axis.

    Args:
        trees: Pytrees that agree in their static fields, and in which fields they set.

    Returns:
        One of their kind, in which each number has become [len(trees), ...].

    Example:
        scenarios = stack([Scenario(power_w=watts) for watts in (1, 2, 4)])
    """

    def join(*leaves: Any) -> Any:
        if all(leaf is None for leaf in leaves):
            return None
        if isinstance(trees[0], SliceConfig):  # only some of them may have left counts out
            return np.stack([0 if leaf is None else leaf for leaf in leaves])
        checks.require(
            all(leaf is not None for leaf in leaves), "a field that one entry sets, all must set"
        )
        return np.stack(leaves)

    return jax.tree.map(join, *trees, is_leaf=lambda node: node is None)


def pick(stacked: checks.Tree, index: Any) -> checks.Tree:
    """One entry, or several, of what `stack` or `config_grid` made.

    Args:
        stacked: Any pytree whose arrays share their first axis, such as many cells' `Metrics`.
        index: An integer or an array of them, which can be traced.

    Example:
        config = pick(config_grid(), 17)
    """
    convert = jax.numpy.asarray if checks.is_traced(index) else np.asarray
    return jax.tree.map(lambda leaf: convert(leaf)[index], stacked)
