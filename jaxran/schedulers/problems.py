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
PUNCTURE_PRICE, UNSERVED_PRICE = 2, 10  # in watts, in Setayesh's eq. 20
MEAN_RATE_SLOTS = 100  # the window of the mean rates that eMBB schedulers see


class EmbbProblem(NamedTuple):
    """One decision for the flows that go by slot.

    A PRB carries prb_mhz x log2(1 + power x gain) Mbit/s. A problem that you build needs only the
    first four fields.

    Attributes:
        gain: [users, prbs] the SNR for each watt.
        prb_mhz: The width of a PRB.
        budget_w: The most that the powers may add up to.
        min_rate_mbps: [users], or one number for all.
        usable: [prbs] false where the slice has no PRB.
        shared: [prbs] true where URLLC may puncture.
        margin: [prbs] the share of a PRB's rate to set aside for punctures, below 1.
        mean_rate_mbps: [users] a moving average of the rate received.
        slot: The slots since the run began.
        turn: It counts like `slot`, but never falls into step with a TDD frame.
        backlog_bits: [users] waiting to be sent; infinite for a full buffer.
        oldest_ms: [users] how long the oldest packet has waited.
        deadline_ms: [users] infinite where there is none.
        loss_target: [users] the share of its packets that each may lose.
        priority: [users] a lower number goes first.
        allowed: [users, prbs] false where a PRB would be taken back; the gain is 0 there.
        duration_ms: The time for which a rate that is granted now carries bits.
        full_power_prbs: [users] the PRBs beyond which its power is spread; None in the downlink.
        most_prbs: [users] the PRBs beyond which it would not be decoded; None in the downlink.
        cces: [users] the CCEs that each one's grant takes; None if control is free.
        spare_cces: The CCEs for all the grants together; None if control is free.
        load_mbps: [users] the mean rate of each one's packets; 0 for a full buffer.

    Example:
        gain = jnp.array([[90.0, 10.0, 40.0], [5.0, 30.0, 20.0]])
        problem = EmbbProblem(gain, prb_mhz=0.36, budget_w=1.0, min_rate_mbps=0.5)
    """

    gain: Any
    prb_mhz: Any
    budget_w: Any
    min_rate_mbps: Any
    usable: Any = None
    shared: Any = None
    margin: Any = None
    mean_rate_mbps: Any = None
    slot: Any = None
    turn: Any = None
    backlog_bits: Any = None
    oldest_ms: Any = None
    deadline_ms: Any = None
    loss_target: Any = None
    priority: Any = None
    allowed: Any = None
    duration_ms: Any = None
    full_power_prbs: Any = None
    most_prbs: Any = None
    cces: Any = None
    spare_cces: Any = None
    load_mbps: Any = None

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
    """Who holds each PRB for the slot, and with how much power.

    Attributes:
        owner: [prbs] a user's number, or -1 for nobody.
        power_w: [prbs] the power on each.
    """

    owner: Array
    power_w: Array


class UrllcProblem(NamedTuple):
    """One mini-slot of the flows that go by them. A user is served by any `prbs_needed` PRBs.

    A problem that you build needs only the first four fields.

    Attributes:
        power_w: [users, prbs] what each PRB costs each user.
        prbs_needed: [users] 0 for a user with no packets.
        occupied: [prbs] true where sending punctures eMBB.
        budget_w: The most that the costs may add up to.
        usable: [prbs] false where the slice has no PRB.
        packets: [users] packets to send; if left out, users are served whole or not.
        packets_carried: [prbs + 1] packets that 0, 1, 2 ... PRBs carry for any user.
        embb_owner: [prbs] an eMBB user beneath each PRB, or -1.
        capacity: [users, prbs + 1] each user's own `packets_carried`.
        waiting: [ages, users] packets that have waited at least 0, 1, 2 ... mini-slots.
        prbs_by_age: [ages, users] PRBs that carry those packets.
        prepared: What the scheduler's `prepare` returned in this slot.
        mini_slot: From 0 to 6, within the slot.
        embb_beneath: [embb users, prbs] true where the user sends beneath the PRB.
        puncture_mbps: [ttis, embb users, prbs] the rate that sending on it would puncture.
        slack_mbps: [ttis, embb users] what may still be punctured; below 0 if it is short.
        backlog_bits: [users] waiting to be sent.
        oldest_ms: [users] how long the oldest packet has waited.
        deadline_ms: [users] infinite where there is none.
        sizing: `capacity` as a `Sizing`, for a rule that takes many cells at once.
        runs: A `runs.Runs`, if each user's PRBs must be one run of interleaved ones.

    Example:
        power_w = jnp.array([[0.1, 0.2, 0.1], [0.3, 0.1, 0.2]])
        problem = UrllcProblem(power_w, [1, 1], [True, False, False], budget_w=1.0)
    """

    power_w: Any
    prbs_needed: Any
    occupied: Any
    budget_w: Any
    usable: Any = None
    packets: Any = None
    packets_carried: Any = None
    embb_owner: Any = None
    capacity: Any = None
    waiting: Any = None
    prbs_by_age: Any = None
    prepared: Any = None
    mini_slot: Any = None
    embb_beneath: Any = None
    puncture_mbps: Any = None
    slack_mbps: Any = None
    backlog_bits: Any = None
    oldest_ms: Any = None
    deadline_ms: Any = None
    sizing: Any = None
    runs: Any = None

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
    """Who holds each PRB for the mini-slot.

    Attributes:
        owner: [prbs] a user's number, or -1 for nobody. The problem sets each PRB's power.
    """

    owner: Array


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
