"""Results of one's own: a meter adds up what it likes of each slot's record."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from jax import Array

from jaxran.cell.record import Slot
from jaxran.settings import Settings


class Field(NamedTuple):
    """One result of a meter.

    `kind` says how slots and cells are combined. A "mean" is averaged over a cell's slots and a
    "count" is summed; both get Student's interval across cells, and a mean is weighted by the
    count that `of` names, if any. A "share" is not tallied: it is one count over another, both
    named in `of` and pooled over cells, with an interval that suits rare events.
    """

    unit: str
    label: str
    kind: Literal["mean", "count", "share"] = "mean"
    axes: tuple[str | int, ...] = ()  # "embb_user", "urllc_user", "age", "cause", or a length
    of: tuple[str, ...] = ()


class Meter(Settings):
    """Base class of meters. A subclass lists its `fields` and gives `tally`."""

    fields: ClassVar[Mapping[str, Field]]

    def tally(self, slot: Slot) -> dict[str, Any]:
        """One slot's value of each field that is a mean or a count."""
        raise NotImplementedError

    @staticmethod
    def finish(totals: dict[str, Array]) -> dict[str, Array]:
        """The results, from each field's mean or sum over the slots. Cells may lead the axes."""
        return totals
