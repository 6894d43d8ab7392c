"""Each URLLC user's loss in the full cell: counted first, and below that by importance sampling.

`estimate_losses` does both and gives intervals. `sample` is the pure function beneath its estimate.
"""

from jaxran.rare.evidence import Estimates
from jaxran.rare.results import Losses
from jaxran.rare.sampling import Tally, sample
from jaxran.rare.study import estimate_losses

__all__ = ["Estimates", "Losses", "Tally", "estimate_losses", "sample"]
