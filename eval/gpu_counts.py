"""The kernels that an H100 would launch for one slot, and the bytes that they would move.

XLA can compile for a card from its description alone, so this needs `jax[cuda12]` and no GPU.
Nothing is run: the counts are read from the optimised program.
"""

import math
import re
from typing import Any, NamedTuple

SLOTS, SAMPLES = 200, 1024
# The H100 SXM, as OpenXLA lists it
_CARD = {
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_942_979_072,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "cuda_compute_capability": "{ major: 9 }",
}
_NO_WORK = re.compile(r"parameter|constant|(get-)?tuple.*|bitcast|opt-barrier|after-all|.*-done")


class Cost(NamedTuple):
    """Of some instructions."""

    launches: float = 0
    bytes: float = 0

    def plus(self, other: "Cost", times: float = 1) -> "Cost":
        return Cost(*(mine + times * theirs for mine, theirs in zip(self, other, strict=True)))


def slot_cost(scenario: Any, config: Any, schedulers: dict[str, Any]) -> Cost:
    """A slot's launches, and its bytes for each cell."""
    import jax
    from jax.experimental import topologies

    import jaxran
    from jaxran.ops.compiler import as_accelerator

    seeds = jax.numpy.arange(SAMPLES)  # the first array starts JAX, which loads the CUDA compiler
    fields = " ".join(f"{name}: {value}" for name, value in _CARD.items())
    described = f'gpu_device_info {{ {fields} }} platform_name: "CUDA" '
    described += "dnn_version_info { major: 9 minor: 10 }"
    machine = topologies.get_topology_desc("", "cuda", target_config=described, topology="1x1x1")
    on_card = jax.sharding.SingleDeviceSharding(machine.devices[0])

    def run(seed: Any) -> Any:
        return jaxran.simulate(jax.random.key(seed), scenario, config, SLOTS, **schedulers)

    with as_accelerator(True):
        lowered = jax.jit(jax.vmap(run)).lower(
            jax.ShapeDtypeStruct(seeds.shape, seeds.dtype, sharding=on_card)
        )
    whole = program_cost(lowered.compile().as_text())
    cells = SAMPLES * max(scenario.network_cells, 1)
    return Cost(whole.launches / SLOTS, whole.bytes / SLOTS / cells)


def program_cost(text: str) -> Cost:
    """Of optimised HLO. A branch counts as its dearest arm, and a loop of unknown length once."""
    costs: dict[str, Cost] = {}
    for computation in text.split("\n}")[:-1]:  # callees are printed first, and the entry last
        header, *lines = computation[computation.rindex("\n\n") + 2 :].splitlines()
        total, sizes = Cost(), {}
        for line in lines:
            found = re.match(r"\s*(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)", line)
            if not found:
                continue
            name, result, operation, operands, attributes = found.groups()
            sizes[name] = _bytes(result)
            if operation == "while":
                turns = re.search(r"known_trip_count\D+(\d+)", attributes)
                body = _names(attributes[attributes.index("body=") :])[0]
                total = total.plus(costs[body], int(turns[1]) if turns else 1)
            elif operation in ("call", "conditional"):
                total = total.plus(max(costs[x] for x in _names(attributes) if x in costs))
            elif not _NO_WORK.fullmatch(operation):
                moved = sum(sizes.get(x, 0) for x in (name, *_names(operands)))
                total = total.plus(Cost(1, moved))
        costs[_names(header)[0]] = total
    return total


def _names(text: str) -> list[str]:
    return re.findall(r"%([\w.-]+)", text)


def _bytes(shapes: str) -> int:
    """Of an array or a tuple of them, such as `(f32[4,8]{1,0}, pred[])`."""
    total = 0
    for bits, lengths in re.findall(r"[a-z](\d*)\[([\d,]*)\]", shapes):
        total += int(bits or 8) // 8 * math.prod(int(x) for x in lengths.split(",") if x)
    return total
