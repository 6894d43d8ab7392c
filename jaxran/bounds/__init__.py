"""The best that any scheduler could do on one problem, by mixed-integer programming with HiGHS.

These run on the host in float64, and are not for use under `jit`.
"""

from jaxran.bounds.embb import EmbbBound, embb_bound, embb_penalty_bound
from jaxran.bounds.program import MAX_PAIRS, PenaltyBound
from jaxran.bounds.urllc import UrllcOptimum, urllc_optimum, urllc_penalty_bound

__all__ = [
    "MAX_PAIRS",
    "EmbbBound",
    "PenaltyBound",
    "UrllcOptimum",
    "embb_bound",
    "embb_penalty_bound",
    "urllc_optimum",
    "urllc_penalty_bound",
]
