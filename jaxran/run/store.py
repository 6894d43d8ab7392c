"""Pytrees of arrays on disk, as safetensors with their settings in the metadata. No pickle."""

import contextlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
from safetensors import numpy as safetensors_numpy

import jaxran
from jaxran.errors import InputError
from jaxran.run import migrations
from jaxran.run.atomic import replacing


def save(path: Path, kind: str, tree: Any, settings: Mapping[str, Any]) -> None:
    """Write the leaves of `tree`, and `settings` as JSON."""
    # The writer silently scrambles arrays that are not C-contiguous.
    arrays = {name: np.array(leaf, order="C") for name, leaf in _by_name(keyless(tree)).items()}
    header = {
        "format": f"jaxran.{kind}",
        "format_version": str(migrations.version_of(kind)),
        "jaxran_version": jaxran.__version__,
        "settings": json.dumps(settings),
        "crc32": _checksum(arrays),
    }
    with replacing(path) as draft:
        draft.write_bytes(safetensors_numpy.save(arrays, header))


def save_weights(path: Path | str, weights: Any, notes: Mapping[str, Any] | None = None) -> None:
    """Write any pytree of arrays, such as a network's weights, as safetensors.

    Args:
        path: The file. It is replaced only once the new one is whole.
        weights: Each array is stored under its path in the pytree.
        notes: Anything that JSON can hold, for the file's metadata.

    Example:
        save_weights("policy.safetensors", {"bias": jnp.zeros(3)}, {"seed": 0})
    """
    save(Path(path), "weights", weights, notes or {})


def load_weights(path: Path | str, like: Any) -> Any:
    """The pytree in a file of `save_weights`. A file that is damaged or does not fit is refused.

    Args:
        path: The file.
        like: A pytree with the same structure and shapes, such as a network's first weights.

    Returns:
        That structure, with the stored values as NumPy arrays.

    Example:
        weights = load_weights("policy.safetensors", {"bias": jnp.ones(3)})
    """
    return load(Path(path), "weights", lambda _: jax.eval_shape(lambda: like))[0]


def shipped(name: str) -> Path:
    """The weights file of that name in the package."""
    return Path(str(resources.files("jaxran") / "weights" / f"{name}.safetensors"))


def load(
    path: Path, kind: str, like: Callable[[dict[str, Any]], Any]
) -> tuple[Any, dict[str, Any]]:
    """Read a tree and its settings. `like(settings)` gives a tree of the shapes that it must have.

    A file of an earlier version passes through `migrations.STEPS`. A leaf that it still lacks takes
    the value in `like`'s tree, unless that tree gives only a shape.
    """
    header, arrays = _read(path, kind)
    try:
        settings = json.loads(header["settings"])
        template = like(settings)
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} has settings that do not fit a {kind} file: {error}") from error
    steps = migrations.STEPS.get(kind, [])[int(header["format_version"]) - 1 :]
    if steps or header.get("jaxran_version") != jaxran.__version__:
        known = {k: v for k, v in _by_name(template).items() if type(v) is not jax.ShapeDtypeStruct}
        initial = jax.device_get(keyless(known))
        for step in steps:
            arrays = step(arrays, initial)
        arrays = {name: np.asarray(leaf) for name, leaf in initial.items()} | arrays
    wanted = _by_name(jax.eval_shape(keyless, template))
    for name in sorted(wanted.keys() | arrays.keys()):
        need, have = (getattr(side.get(name), "shape", "nothing") for side in (wanted, arrays))
        if need != have:
            raise InputError(f"{path} does not match: {name} should be {need} but is {have}")
    leaves = [arrays[name].astype(leaf.dtype) for name, leaf in wanted.items()]
    plain = jax.tree.unflatten(jax.tree.structure(template), leaves)

    def restore(like: Any, leaf: Any) -> Any:
        if not _is_key(like):
            return leaf
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like))

    return jax.tree.map(restore, template, plain), settings


def read_settings(path: Path, kind: str | None) -> dict[str, Any]:
    """The settings that were saved with a tree of that kind, or else of any."""
    return json.loads(_read(path, kind)[0]["settings"])


def kind_of(path: Path) -> str:
    """The kind of tree that a file holds, from its header alone."""
    with _opened(path) as file:
        return (file.metadata() or {}).get("format", "").removeprefix("jaxran.")


def _read(path: Path, kind: str | None) -> tuple[dict[str, str], migrations.Arrays]:
    with _opened(path) as file:
        header = file.metadata() or {}
        if kind is not None:
            _check_header(path, header, kind)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if header.get("crc32") != _checksum(arrays):
        raise InputError(f"{path} is damaged: its arrays do not match their checksum")
    return header, arrays


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is truncated or not a safetensors file: {error}") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _check_header(path: Path, header: Mapping[str, str], kind: str) -> None:
    if header.get("format") != f"jaxran.{kind}":
        raise InputError(f"{path} holds {header.get('format', 'other data')}, not jaxran.{kind}")
    found, newest = header.get("format_version"), migrations.version_of(kind)
    if found not in [str(version + 1) for version in range(newest)]:
        raise InputError(f"{path} has format version {found}; this jaxran reads up to {newest}")


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def keyless(tree: Any) -> Any:
    """The tree with the words of its keys in their place."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return str(checksum)
