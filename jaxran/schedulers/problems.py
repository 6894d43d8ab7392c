"""What a scheduler is given and what it returns.

A scheduler is any callable `(key, problem) -> allocation`. The timeline fills in every field of
a problem. In one built by hand, `complete()` fills in those left out.

`jaxran.schedulers.calling` has what else a scheduler may declare, and how the timeline calls it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.flows import MAX_USERS, USUAL_PRIORITY
from jaxran.slices import MAX_BLOCKS

NOBODY = -1
BUDGET_SLACK = 1 + 1e-5  # allows for float32 rounding in a sum of powers
SATISFIED_AT = 0.999  # of the minimum rate
MEAN_RATE_SLOTS = 100  # the window of the mean rates that eMBB schedulers see


class EmbbProblem(NamedTuple):
    """One decision for the flows that go by slot.

    A PRB carries prb_mhz x log2(1 + power x gain) Mbit/s.
    """

    gain: Any  # [users, prbs] SNR per watt
    prb_mhz: Any  # []
    budget_w: Any  # []
    min_rate_mbps: Any  # [users], or [] for all
    usable: Any = None  # [prbs] false where the slice has no PRB
    shared: Any = None  # [prbs] true where URLLC may puncture
    margin: Any = None  # [prbs] the share of a PRB's rate to set aside for punctures, below 1
    mean_rate_mbps: Any = None  # [users] moving average of the rate received
    slot: Any = None  # [] slots since the run began
    turn: Any = None  # [] counts like `slot`, but never falls into step with a TDD frame
    backlog_bits: Any = None  # [users] waiting to be sent; infinite for a full buffer
    oldest_ms: Any = None  # [users] how long the oldest of them has waited
    deadline_ms: Any = None  # [users] infinite where there is none
    loss_target: Any = None  # [users]
    priority: Any = None  # [users] a lower number goes first
    allowed: Any = None  # [users, prbs] false where a PRB would be taken back; the gain is 0 there
    duration_ms: Any = None  # [] a rate that is granted now carries this long a stretch of bits
    full_power_prbs: Any = None  # [users] on more, its power is spread; None in the downlink
    most_prbs: Any = None  # [users] on more, it would not be decoded; likewise
    cces: Any = None  # [users] that each one's grant takes; None if control is free
    spare_cces: Any = None  # [] for all the grants together; likewise
    load_mbps: Any = None  # [users] the mean rate of each one's packets; 0 for a full buffer

    def complete(self) -> "EmbbProblem":
        """The same problem with every field an array of its full shape."""
        gain = _matrix("gain", self.gain)
        (users, prbs), real = gain.shape, gain.dtype
        slot = _field("slot", self.slot, (), jnp.int32, default=0)
        return EmbbProblem(
            gain=gain,
            prb_mhz=_field("prb_mhz", self.prb_mhz, (), real),
            budget_w=_field("budget_w", self.budget_w, (), real),
            min_rate_mbps=_field("min_rate_mbps", self.min_rate_mbps, (users,), real),
            usable=_field("usable", self.usable, (prbs,), bool, default=True),
            shared=_field("shared", self.shared, (prbs,), bool, default=False),
            margin=_field("margin", self.margin, (prbs,), real, default=0),
            mean_rate_mbps=_field("mean_rate_mbps", self.mean_rate_mbps, (users,), real, default=1),
            slot=slot,
            turn=_field("turn", self.turn, (), jnp.int32, default=slot),
            backlog_bits=_unbounded("backlog_bits", self.backlog_bits, users, real),
            oldest_ms=_field("oldest_ms", self.oldest_ms, (users,), real, default=0),
            deadline_ms=_unbounded("deadline_ms", self.deadline_ms, users, real),
            loss_target=_field("loss_target", self.loss_target, (users,), real, default=0.01),
            priority=_field("priority", self.priority, (users,), real, default=USUAL_PRIORITY),
            allowed=_field("allowed", self.allowed, (users, prbs), bool, default=True),
            duration_ms=_field("duration_ms", self.duration_ms, (), real, default=1),
            **{
                name: _field(name, values, (users,), real)
                for name in ("full_power_prbs", "most_prbs")
                if (values := getattr(self, name)) is not None
            },
            load_mbps=_field("load_mbps", self.load_mbps, (users,), real, default=0),
            cces=self.cces,
            spare_cces=self.spare_cces,
        )

    def is_open(self) -> bool:
        """Whether every user can fill any number of PRBs, in a problem from the timeline."""
        return self.backlog_bits is None and self.full_power_prbs is None


class EmbbAllocation(NamedTuple):
    """Who holds each PRB for the slot, and with how much power."""

    owner: Array  # [prbs] a user, or -1 for nobody
    power_w: Array  # [prbs]


class UrllcProblem(NamedTuple):
    """One mini-slot of the flows that go by them. A user is served by any `prbs_needed` PRBs."""

    power_w: Any  # [users, prbs] what each PRB costs each user
    prbs_needed: Any  # [users] 0 for a user with no packets
    occupied: Any  # [prbs] true where sending punctures eMBB
    budget_w: Any  # []
    usable: Any = None  # [prbs] false where the slice has no PRB
    packets: Any = None  # [users] packets to send; if left out, users are served whole or not
    packets_carried: Any = None  # [prbs + 1] packets that 0, 1, 2 ... PRBs carry for any user
    embb_owner: Any = None  # [prbs] an eMBB user beneath each PRB, or -1
    capacity: Any = None  # [users, prbs + 1] each user's own `packets_carried`
    waiting: Any = None  # [ages, users] packets that have waited at least 0, 1, 2 ... mini-slots
    prbs_by_age: Any = None  # [ages, users] PRBs that carry those packets
    prepared: Any = None  # what the scheduler's `prepare` returned in this slot
    mini_slot: Any = None  # [] 0 to 6, within the slot
    embb_beneath: Any = None  # [embb users, prbs] true where the user sends beneath the PRB
    puncture_mbps: Any = None  # [ttis, embb users, prbs] the rate that sending on it would puncture
    slack_mbps: Any = None  # [ttis, embb users] what may still be punctured; below 0 if it is short
    backlog_bits: Any = None  # [users] waiting to be sent
    oldest_ms: Any = None  # [users] how long the oldest of them has waited
    deadline_ms: Any = None  # [users] infinite where there is none
    sizing: Any = None  # `capacity` as a `Sizing`, for a rule that takes many cells at once
    runs: Any = None  # a `runs.Runs`, if each user's PRBs must be one run of interleaved ones

    def complete(self) -> "UrllcProblem":
        """The same problem with every field an array of its full shape."""
        power_w = _matrix("power_w", self.power_w)
        (users, prbs), count = power_w.shape, jnp.int32
        needed = _field("prbs_needed", self.prbs_needed, (users,), count)
        occupied = _field("occupied", self.occupied, (prbs,), bool)
        carried = _field("packets_carried", self.packets_carried, (prbs + 1,), count, default=0)
        packets = _field("packets", self.packets, (users,), count, default=needed > 0)
        by_age = (1 if self.waiting is None else len(self.waiting), users)
        embb = (1, 0) if self.slack_mbps is None else np.shape(self.slack_mbps)
        checks.require(len(embb) == 2, f"slack_mbps must have shape [ttis, embb users], got {embb}")
        real = power_w.dtype
        cost_mbps = _field("puncture_mbps", self.puncture_mbps, (*embb, prbs), real, default=0)
        is_hit = jnp.any(cost_mbps > 0, axis=0) if self.embb_beneath is None else None
        return UrllcProblem(
            power_w=power_w,
            prbs_needed=needed,
            occupied=occupied,
            budget_w=_field("budget_w", self.budget_w, (), power_w.dtype),
            usable=_field("usable", self.usable, (prbs,), bool, default=True),
            packets=packets,
            packets_carried=carried,
            embb_owner=_field("embb_owner", self.embb_owner, (prbs,), count, occupied - 1, low=-1),
            capacity=_field("capacity", self.capacity, (users, prbs + 1), count, default=carried),
            waiting=_field("waiting", self.waiting, by_age, count, default=packets),
            prbs_by_age=_field("prbs_by_age", self.prbs_by_age, by_age, count, default=needed),
            prepared=self.prepared,
            mini_slot=_field("mini_slot", self.mini_slot, (), count, default=0),
            embb_beneath=_field("embb_beneath", self.embb_beneath, (embb[1], prbs), bool, is_hit),
            puncture_mbps=cost_mbps,
            slack_mbps=_field("slack_mbps", self.slack_mbps, embb, real, default=0, low=-math.inf),
            backlog_bits=_field("backlog_bits", self.backlog_bits, (users,), real, 256 * packets),
            oldest_ms=_field("oldest_ms", self.oldest_ms, (users,), real, default=0),
            deadline_ms=_unbounded("deadline_ms", self.deadline_ms, users, real),
            runs=self.runs,
        )

    def slack_after(self, owner: Array) -> Array:
        """[ttis, embb users] a complete problem's slack, once the PRBs with an owner are sent."""
        return self.slack_mbps - jnp.where(owner >= 0, self.puncture_mbps, 0).sum(axis=-1)


class UrllcAllocation(NamedTuple):
    """Who holds each PRB for the mini-slot."""

    owner: Array  # [prbs] a user, or -1 for nobody


EmbbScheduler = Callable[[Array, EmbbProblem], EmbbAllocation]
UrllcScheduler = Callable[[Array, UrllcProblem], UrllcAllocation]
Problem = TypeVar("Problem", EmbbProblem, UrllcProblem)


def idle(problem: EmbbProblem | UrllcProblem) -> Any:
    """The allocation that sends nothing."""
    nobody = jnp.full(problem.usable.shape, NOBODY, jnp.int32)
    if isinstance(problem, UrllcProblem):
        return UrllcAllocation(nobody)
    return EmbbAllocation(nobody, jnp.zeros_like(nobody, problem.gain.dtype))


def costs(problem: EmbbProblem | UrllcProblem) -> Array:
    """The problem's matrix of [users, prbs]."""
    return problem.power_w if isinstance(problem, UrllcProblem) else problem.gain


def _matrix(name: str, value: Any) -> Array:
    if not checks.is_traced(value):
        checks.require(np.asarray(value) >= 0, f"{name} must not be negative or NaN")
    matrix = jnp.asarray(value)
    checks.require(matrix.ndim == 2, f"{name} must have shape [users, prbs], got {matrix.shape}")
    fits = len(matrix) <= MAX_USERS and matrix.shape[1] <= 4 * MAX_BLOCKS
    checks.require(
        fits, f"{name} is {matrix.shape}, past {MAX_USERS} users or {4 * MAX_BLOCKS} PRBs"
    )
    return matrix.astype(jnp.result_type(matrix, 0.0))


def _unbounded(name: str, value: Any, users: int, dtype: Any) -> Any:
    """A field that may be infinite. Left out, it is a constant, which a scheduler can see it is."""
    if value is None:
        return np.full(users, np.inf, dtype)
    if checks.is_traced(value):
        return _field(name, value, (users,), dtype)
    checks.require(np.asarray(value) >= 0, f"{name} must not be negative or NaN")
    fits = np.shape(value) in ((users,), ())
    checks.require(fits, f"{name} must have shape {(users,)}, got {np.shape(value)}")
    return np.broadcast_to(np.asarray(value, dtype), users)


def _field(
    name: str, value: Any, shape: tuple[int, ...], dtype: Any, default: Any = None, low: float = 0
) -> Array:
    if value is not None and dtype is not bool and not checks.is_traced(value):
        checks.in_range(name, value, low)
    array = jnp.asarray(default if value is None else value, dtype)
    fits = value is None or array.shape in (shape, ())
    checks.require(fits, f"{name} must have shape {shape}, got {array.shape}")
    return jnp.broadcast_to(array, shape)
