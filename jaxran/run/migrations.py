"""The steps that bring a stored file from each format version to the next.

A leaf that is merely new needs no step: in a file of an earlier release it takes its initial value.
A leaf that is renamed, reshaped or removed does. To change a format, add a step to its list, which
raises its version, then name the version in docs/api.md and keep a file of the old one in
tests/fixtures.
"""

from collections.abc import Callable, Mapping

import numpy as np

Arrays = dict[str, np.ndarray]  # by path, such as "0/at/env_state/cell/dynamics/slot"
# From the stored arrays, and the arrays that a fresh run starts with, to the next version's arrays
Step = Callable[[Arrays, Mapping[str, np.ndarray]], Arrays]


def _checkpoint_1_to_2(stored: Arrays, initial: Mapping[str, np.ndarray]) -> Arrays:
    """Drop a cell's totals, which every interval clears, and count its backlog by age.

    An observation gains the newer entries, which the stored agent does not read.
    """
    arrays = {name: array for name, array in stored.items() if "/cell/totals/" not in name}
    for name in [name for name in arrays if name.endswith("/dynamics/backlog")]:
        waiting = name.removesuffix("backlog") + "waiting"
        arrays[waiting] = np.broadcast_to(arrays.pop(name)[..., None, :], initial[waiting].shape)
    for name in [name for name in arrays if name.endswith("/at/observation") and name in initial]:
        newer = initial[name][..., arrays[name].shape[-1] :]
        arrays[name] = np.concatenate([arrays[name], newer], axis=-1)
    return arrays


def _checkpoint_2_to_3(stored: Arrays, initial: Mapping[str, np.ndarray]) -> Arrays:
    """Drop a cell's totals, which every interval clears."""
    return {name: array for name, array in stored.items() if "/cell/totals/" not in name}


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
