"""The steps that bring a stored file from each format version to the next.

A leaf that is merely new needs no step: in a file of an earlier release it takes its initial value.
A leaf that is renamed, reshaped or removed does. To change a format, add a step to its list, which
raises its version, then name the version in docs/api.md and keep a file of the old one in
tests/fixtures.
"""

import re
from collections.abc import Callable, Mapping

import numpy as np

Arrays = dict[str, np.ndarray]  # by path, such as "0/at/env_state/cell/dynamics/slot"
# From the stored arrays, and the arrays that a fresh run starts with, to the next version's arrays
Step = Callable[[Arrays, Mapping[str, np.ndarray]], Arrays]

# The names of stored tables, and the checkpoints made from them, hold digests of all the settings
# that 0.2.0 had. List here each later field of a class that it had: it counts only when it
# differs from what 0.2.0 did, which is its default unless `FORMERLY` says otherwise. A training of
# 0.2.0 resumes under those former values.
LATER_SETTINGS = {
    "Scenario": (
        "embb_active_users",
        "urllc_active_users",
        "flows",
        "slices",
        "uplink",
        "blockage",
    ),
    "Nr": (
        *("fixed_mcs", "ideal", "urllc_grants", "cqi", "preemption", "control"),
        *("code_block_groups", "nack_error", "silence_error", "max_layers", "interference_ms"),
    ),
    "Periodic": ("offset_ms",),
    "Reward": ("excess_weight",),
    "Layout": ("array", "row_spacing"),
    "OwnStations": ("tilts_deg", "powers_w", "isotropic", "floor_m"),
}
FORMERLY = {("Nr", "ideal"): True, ("Reward", "excess_weight"): 0.0}
_WAITING = "/cell/dynamics/waiting"
_MOVED_IN_3 = {
    r"^dynamics/(embb|urllc)/(channel|fading)": r"dynamics/users/\1/\2",
    r"^dynamics/(embb|urllc)/": r"dynamics/lanes/\1/",
    r"^dynamics/traffic": "dynamics/lanes/urllc/traffic/0",
    r"^dynamics/mean_rate_mbps": "dynamics/lanes/embb/mean_rate_mbps",
}


def _checkpoint_1_to_2(stored: Arrays, initial: Mapping[str, np.ndarray]) -> Arrays:
    """Drop a cell's totals, which every interval clears, and count its backlog by age.

    An observation gains the newer entries, which the stored agent does not read.
    """
    arrays = {name: array for name, array in stored.items() if "/cell/totals/" not in name}
    for name in [name for name in arrays if name.endswith("/dynamics/backlog")]:
        waiting = name.removesuffix("backlog") + "waiting"
        arrays[waiting] = np.stack([arrays.pop(name)] * 2, axis=-2)  # none waited longer
    for name in [name for name in arrays if name.endswith("/at/observation") and name in initial]:
        newer = initial[name][..., arrays[name].shape[-1] :]
        arrays[name] = np.concatenate([arrays[name], newer], axis=-1)
    return arrays


def _checkpoint_2_to_3(stored: Arrays, initial: Mapping[str, np.ndarray]) -> Arrays:
    """Part a cell's state into users and lanes, and number its packets.

    Its totals go, since every interval clears them, and so does the checksum of its settings. A
    slice with no users has no state now.
    """
    arrays = {}
    for name, array in stored.items():
        home, within, path = name.partition("/env_state/cell/")
        for pattern, replacement in _MOVED_IN_3.items():
            path = re.sub(pattern, replacement, path)
        if not within or home + within + path in initial:
            arrays[home + within + path] = array
    for home in [name.removesuffix("waiting") for name in stored if name.endswith(_WAITING)]:
        old, new = _under(home, stored), _under(lane := home + "lanes/urllc/", initial)
        if new:
            arrays |= {lane + name: array for name, array in _numbered(old, new).items()}
    return {name: array for name, array in arrays.items() if "/cell/totals/" not in name}


def _numbered(old: Arrays, new: Arrays) -> Arrays:
    """A lane's queue, ledger and pending blocks, from counts of packets by age.

    Those are [..., ages, users] packets that will be at least 0, 1, 2 ... mini-slots old in the
    next one. Numbers start at 0 with the oldest pending block, and end with the unsent packets.
    """
    lane, by_age, head = {}, old["waiting"], np.zeros_like(new["queue/head"])
    if "pending/packets" in old and "pending/size" in new:
        axis = new["pending/wait"].ndim - 1
        rows = new["pending/wait"].shape[axis]
        kept = {k: _resized(v, rows, axis) for k, v in old.items() if k.startswith("pending/")}
        packets = kept.pop("pending/packets")
        size = packets[..., 0, :]
        # The ages of a block's oldest and youngest packets, which order the blocks of a user
        seniority = (packets > 0).sum(axis=-2) + (packets == size[..., None, :]).sum(axis=-2)
        order = np.argsort(-seniority, axis=axis, kind="stable")
        ends = np.take_along_axis(size, order, axis).cumsum(axis=axis)
        end = np.take_along_axis(ends, np.argsort(order, axis=axis), axis)
        lane = kept | {"pending/size": size, "pending/first": end - size, "pending/end": end}
        lane["pending/prbs"] = np.where(size > 0, kept["pending/prbs"], 0)
        by_age, head = by_age + packets.sum(axis=axis), size.sum(axis=axis)
    arrived = _resized(by_age[..., 1:, :], new["queue/arrived"].shape[-2], axis=-2)
    if "ledger/oldest" in new:
        lane["ledger/oldest"] = (arrived > 0).sum(axis=-2) - 1
    return lane | {"queue/arrived": arrived, "queue/head": head}


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def _resized(array: np.ndarray, length: int, axis: int) -> np.ndarray:
    """Cut short along an axis, or padded with zeros."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, length)
    return np.pad(array, widths).take(np.arange(length), axis)


def _same_arrays(stored: Arrays, initial: Mapping[str, np.ndarray]) -> Arrays:
    """Only the settings changed, and their reader knows what an earlier file means."""
    return stored


# The first step of a kind leads from version 1 to 2, the second from 2 to 3, and so on.
STEPS: dict[str, list[Step]] = {
    "checkpoint": [_checkpoint_1_to_2, _checkpoint_2_to_3],
    "controller": [_same_arrays],
}


def version_of(kind: str) -> int:
    """The format version in which files of that kind are written."""
    return 1 + len(STEPS.get(kind, ()))
