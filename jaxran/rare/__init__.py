"""Each user's loss in the full cell: counted first, and below that by subset simulation."""

from jaxran.rare.evidence import Estimates
from jaxran.rare.results import Losses
from jaxran.rare.study import estimate_losses

__all__ = ["Estimates", "Losses", "estimate_losses"]
