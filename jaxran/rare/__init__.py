"""Losses too rare to count, by importance sampling in the full cell.

`estimate_losses` tunes itself and gives intervals. `sample` is the pure function beneath it.
"""

from jaxran.rare.evidence import Estimates
from jaxran.rare.results import Losses
from jaxran.rare.sampling import Tally, sample
from jaxran.rare.study import estimate_losses

__all__ = ["Estimates", "Losses", "Tally", "estimate_losses", "sample"]
