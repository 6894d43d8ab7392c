"""Results of one's own: a meter adds up what it likes of each slot's record."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from jax import Array

from jaxran.cell.record import Slot
from jaxran.settings import Settings


class Field(NamedTuple):
    """One result of a meter.

    Attributes:
        unit: As tables and files show it, such as "Mbit/s".
        label: Its name in tables and plots.
        kind: How slots and cells are combined. A "mean" is averaged over a cell's slots and a
            "count" is summed, and both get Student's interval across cells. A "share" is not
            tallied: it is one count over another, pooled over cells, with an interval that suits
            rare events.
        axes: Each is "embb_user", "urllc_user", "age", "cause", or a length.
        of: The two counts of a share, or the count that weights a mean.

    Example:
        fields = {"prbs": Field("PRBs", "PRBs held", axes=("embb_user",))}
    """

    unit: str
    label: str
    kind: Literal["mean", "count", "share"] = "mean"
    axes: tuple[str | int, ...] = ()
    of: tuple[str, ...] = ()


class Meter(Settings):
    """Base class of meters. A subclass lists its `fields` and gives `tally`."""

    fields: ClassVar[Mapping[str, Field]]

    def tally(self, slot: Slot) -> dict[str, Any]:
        """One slot's value of each field that is a mean or a count.

        Args:
            slot: The record of one cell's slot, as `next_slot` gives it.

        Returns:
            An array for each such field by its name, with the field's `axes`.
        """
        raise NotImplementedError

    @staticmethod
    def finish(totals: dict[str, Array]) -> dict[str, Array]:
        """The results, from each field's mean or sum over the slots. Cells may lead the axes."""
        return totals
